#include <algorithm>
#include <limits>
#include <numeric>

#include "tables.hpp"

using namespace testing;

namespace {

using RowNumbers = std::vector<std::uint64_t>;

Bins picked(const Bins& bins, std::size_t width, const RowNumbers& rows, const RowNumbers& features) {
  Bins result;
  for (const std::uint64_t row : rows) {
    for (const std::uint64_t feature : features) result.push_back(bins[row * width + feature]);
  }
  return result;
}

RowNumbers first_numbers(std::size_t count) {
  RowNumbers numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0U);
  return numbers;
}

}  // namespace

TEST_CASE("rows are taken in any order from any number of pages") {
  const tables::Dense table(1501, 5);
  const auto whole = qb::quantize_matrix(table.batches(3));
  const Bins bins = bins_of(*whole.ellpack());
  RowNumbers rows;
  for (std::uint64_t at = 0; at < 1700; ++at) rows.push_back(at * at % 1501);
  for (const std::uint64_t page_bytes : {900U, 9000U, 900'000U}) {
    const auto paged = qb::quantize_paged(table.batches(3), {.page_bytes = page_bytes}, whole.cuts());
    CHECK((paged.page_infos().size() > 64) == (page_bytes == 900));
    const auto taken = qb::subset(paged, rows, {});
    taken.verify();
    CHECK((tables::all_bins(taken.pages()) == picked(bins, 5, rows, first_numbers(5))));
    CHECK((taken.metadata().arrays() == whole.metadata().subset(rows).arrays()));
    CHECK(qb::subset(paged, {}, {}).rows() == 0);
    CHECK_REFUSED(qb::subset(paged, RowNumbers{1501}, {}), qb::UsageError, "no row 1501");
  }
}

TEST_CASE("matrices in memory and in files are saved, joined, narrowed and relabelled alike") {
  const TempFolder folder;
  const tables::Dense table(701, 5);
  const auto whole = qb::quantize_matrix(table.batches(2));
  qb::save(folder / "a.qbin", whole);
  const auto saved = qb::PagedQuantizedMatrix::open(folder / "a.qbin");
  CHECK(table.is_described_by(saved.metadata()));

  const RowNumbers features{4, 1};
  const Bins narrow = picked(bins_of(*whole.ellpack()), 5, first_numbers(701), features);
  const auto in_file = qb::select_features(saved, features, {.page_bytes = 2000});
  const auto in_memory = qb::select_features(whole, features);
  CHECK((in_file.cuts() == qb::select_features(whole.cuts(), features) && in_file.page_infos().size() > 1));
  Bins twice = narrow;
  twice.insert(twice.end(), narrow.begin(), narrow.end());
  const std::vector<qb::MatrixRef> parts{in_file, in_memory};
  CHECK((bins_of(*qb::concat(parts).ellpack()) == twice));
  CHECK((tables::all_bins(qb::concat(parts, {}).pages()) == twice));
  CHECK_REFUSED(qb::concat(std::vector<qb::MatrixRef>{whole, in_file}, {}), qb::UsageError, "other cuts");

  const qb::Metadata weighted(qb::RowArrays{.rows = 701, .weights = table.weights});
  CHECK((qb::with_metadata(in_file, weighted, {}).metadata().arrays() == weighted.arrays()));
  CHECK_REFUSED(qb::with_metadata(saved, qb::Metadata(), {}), qb::DataError, "701 rows");
}

TEST_CASE("the pages and shares of a saved matrix are not given unseen cells that they cannot have") {
  const TempFolder folder;
  const std::vector<float> known{0, 1};
  const qb::Cuts cuts = qb::quantize(qb::dense(known, 2, 1), {.categorical = {0}}).cuts();
  std::vector<float> cells(1000);
  std::fill_n(cells.begin(), 10, std::numeric_limits<float>::quiet_NaN());
  std::fill_n(cells.end() - 30, 30, 7);
  const auto whole = qb::quantize_matrix(qb::dense(cells, 1000, 1), cuts);
  const qb::MatrixRef ref = whole;
  const auto saved = qb::concat({&ref, 1}, {.path = folder / "a.qbin", .page_bytes = 3230});
  REQUIRE(saved.page_infos()[0].extent.rows == 100);
  CHECK(qb::count_bins(saved).unseen[0] == 30);
  for (const auto& page : saved.pages()) CHECK_NOTHROW(static_cast<void>(qb::count_bins(*page)));
  const qb::BinCounts first = qb::count_bins(qb::PagedQuantizedMatrix::open(folder / "a.qbin", {.parts = 2}));
  CHECK((first.unseen[0] == 0 && first.missing[0] == 10));
}
