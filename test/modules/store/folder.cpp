#include <filesystem>

#include "tables.hpp"

using namespace testing;

namespace {

/// Writes each batch as a part, and returns their names.
std::vector<std::string> write_parts(const TempFolder& folder, const std::vector<tables::Rows>& batches,
                                     const qb::Cuts& cuts) {
  std::vector<std::string> names;
  for (const tables::Rows& batch : batches) {
    names.push_back(std::to_string(names.size()) + ".qbin");
    qb::quantize_paged(batch, {.path = folder / names.back(), .page_bytes = 2000}, cuts);
  }
  return names;
}

}  // namespace

TEST_CASE("a finished folder is one table, and its shares are even runs of whole groups") {
  const TempFolder folder;
  const tables::Dense table(1501, 5);
  const auto whole = qb::quantize_matrix(table.batches(1));
  const std::vector<std::string> names = write_parts(folder, table.batches(7), whole.cuts());
  CHECK_REFUSED(qb::PagedQuantizedMatrix::open(folder.path()), qb::FormatError, "unfinished");

  qb::finish_folder(folder.path(), names);
  const auto all = qb::PagedQuantizedMatrix::open(folder.path());
  const auto share = qb::PagedQuantizedMatrix::open(folder.path(), {.part = 1, .parts = 4});

  all.verify();
  CHECK((tables::all_bins(all.pages()) == bins_of(*whole.ellpack())));
  CHECK((table.is_described_by(all.metadata()) && qb::load_cuts(folder.path()) == whole.cuts()));
  CHECK(qb::count_bins(all).counts == qb::count_bins(*whole.ellpack()).counts);
  CHECK((share.first_row() == 420 && share.rows() == 350));  // Groups have 70 rows.

  qb::save(folder / "whole.qbin", whole);
  for (const std::string& path : {std::string(folder.path()), std::string(folder / "whole.qbin")}) {
    for (const std::uint32_t parts : {2U, 5U, 40U}) {
      Bins bins;
      qb::Metadata metadata;
      for (std::uint32_t part = 0; part < parts; ++part) {
        const auto own = qb::PagedQuantizedMatrix::open(path, {.part = part, .parts = parts});
        CHECK((own.first_row() == metadata.rows() && own.rows() <= 1501 / parts + 70));
        CHECK((own.first_row() % 70 == 0 || own.rows() == 0));
        own.verify();
        std::ranges::copy(tables::all_bins(own.pages()), std::back_inserter(bins));
        metadata.append(own.metadata());
      }
      CHECK((bins == bins_of(*whole.ellpack()) && table.is_described_by(metadata)));
    }
  }
  CHECK_REFUSED(qb::PagedQuantizedMatrix::open(folder.path(), {.part = 2, .parts = 2}), qb::UsageError, "part 2 of 2");
}

TEST_CASE("parts that do not make one table are refused, and so is one that changes later") {
  const TempFolder folder;
  const tables::Dense table(701, 5);
  const qb::Cuts cuts = qb::quantize(table.batches(1)).cuts();
  const std::vector<std::string> names = write_parts(folder, table.batches(3), cuts);
  const auto finish = [&](const std::vector<std::string>& listed) { qb::finish_folder(folder.path(), listed); };
  qb::quantize_paged(table.batches(1), {.path = folder / "own"}, {.max_bin = 4});
  qb::quantize_paged(qb::dense(table.cells, 701, 5), {.path = folder / "bare"}, cuts);
  qb::quantize_paged(table.batches(1), {.path = folder / "all"}, cuts);
  CHECK_REFUSED(finish({}), qb::UsageError, "at least one");
  CHECK_REFUSED(finish({"all", "all"}), qb::UsageError, "listed twice");
  CHECK_REFUSED(finish({"../all"}), qb::UsageError, "not the name");
  CHECK_REFUSED(finish({"all", "none"}), qb::IoError, "none");
  CHECK_REFUSED(finish({"all", "own"}), qb::UsageError, "other cuts");
  CHECK_REFUSED(finish({"all", "bare"}), qb::DataError, "labels, weights");
  CHECK_REFUSED(finish({"all", names[0]}), qb::DataError, "row 701: an earlier group's id comes back");
  CHECK_REFUSED(qb::stored_kind(folder.path()), qb::FormatError, "no manifest");

  finish(names);
  const auto opened = qb::PagedQuantizedMatrix::open(folder.path());
  std::filesystem::rename(folder / "all", folder / names[2]);
  CHECK_REFUSED(qb::PagedQuantizedMatrix::open(folder.path()), qb::FormatError, "was it replaced?");
  CHECK_REFUSED(opened.verify(), qb::FormatError, names[2]);
}
