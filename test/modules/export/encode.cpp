#include <chrono>

#include "modules/store/tables.hpp"

using namespace testing;

namespace {

/// With NaN as -1, so that rows compare.
template <class Real>
std::vector<Real> comparable(std::vector<Real> rows) {
  std::ranges::replace_if(rows, [](Real value) { return std::isnan(value); }, Real{-1});
  return rows;
}

}  // namespace

TEST_CASE("encoded rows have numbers as they are, categories as codes, times as nanoseconds and NaN for the rest") {
  const std::vector<double> scores{0.7, -999, 2.5};
  const std::vector<std::string> towns{"Rye", "Ely", "Ayr"};
  const std::vector<int> desks{30, 7, 30};
  const std::vector<std::chrono::seconds> waits{std::chrono::seconds(2), std::chrono::seconds(0),
                                                std::chrono::seconds(1)};
  qb::Columns table;
  table.add(scores).add(towns).add(desks, {.categorical = true}).add(waits);
  const qb::Cuts cuts =
      qb::quantize(table, {.per_feature = {{.missing = {-999}}, {.feature = 1, .missing_words = {"Ely"}}}}).cuts();
  const std::vector<double> expected{0.7, 1, 30, 2e9, -1, -1, 7, 0, 2.5, 0, 30, 1e9};
  CHECK(comparable(qb::Encoder<double>(cuts).encode(table)) == expected);
  CHECK(comparable(qb::Encoder<float>(cuts).encode(table)) == std::vector<float>(expected.begin(), expected.end()));
  CHECK(qb::category_codes(cuts, 2) == std::vector<std::uint32_t>{7, 30});
  CHECK_REFUSED(qb::Encoder<float>(cuts).encode(qb::dense(scores, 1, 3)), qb::DataError, "the cuts have 4 features");
  std::vector<float> room(11);
  CHECK_REFUSED(qb::Encoder<float>(cuts).encode_rows(qb::Host(), table.view(), room), qb::UsageError, "room for 11");
}

TEST_CASE_TEMPLATE("a batch is encoded where it is, in either layout and as sparse rows", P, POLICIES) {
  const P policy = make_policy<P>();
  constexpr std::size_t rows = 1003;
  constexpr std::size_t cols = 11;
  // The second column has categories that stand for themselves, and the third others, which are numbered.
  const auto cell = [](std::size_t row, std::size_t col) {
    if ((row + col) % 7 == 0) return -999.0;
    return col == 1   ? static_cast<double>(row % 5)
           : col == 2 ? static_cast<double>(row % 3) - 0.5
                      : static_cast<double>(row * col) / 4;
  };
  std::vector<double> by_row;
  std::vector<double> by_column(rows * cols);
  std::vector<double> expected;
  std::vector<int> offsets{0};
  std::vector<int> indices;
  for (std::size_t row = 0; row < rows; ++row) {
    for (std::size_t col = 0; col < cols; ++col) {
      const double value = by_column[col * rows + row] = by_row.emplace_back(cell(row, col));
      expected.push_back(value == -999 ? -1 : col == 2 ? value + 0.5 : value);
      indices.push_back(static_cast<int>(col));
    }
    offsets.push_back(static_cast<int>(indices.size()));
  }
  const qb::Cuts cuts = qb::quantize(qb::dense(by_row, rows, cols), {.missing = {-999}, .categorical = {1, 2}}).cuts();
  const auto check = [&]<class Real>(const auto& batch, Real) {
    qb::Buffer<Real, P> out(policy, rows * cols);
    const qb::Encoder<Real> encoder(cuts);
    encoder.encode_rows(policy, resident(policy, batch).view(), out.span());
    CHECK(comparable(out.to_vector()) == std::vector<Real>(expected.begin(), expected.end()));
    CHECK_REFUSED(encoder.encode_rows(policy, resident(policy, batch).view(), out.span().subspan(1)), qb::UsageError,
                  "room for");
  };
  const auto values = place(policy, by_row);
  const auto columns = place(policy, by_column);
  const auto placed_offsets = place(policy, offsets);
  const auto placed_indices = place(policy, indices);
  check(qb::dense(values.data(), rows, cols), 0.0F);
  check(qb::dense(values.data(), rows, cols), 0.0);
  check(qb::dense(columns.data(), rows, cols, {1, rows}), 0.0F);
  check(qb::csr(placed_offsets.span(), placed_indices.span(), values.span(), cols), 0.0F);
}

TEST_CASE("times that float32 would merge are encoded into the bins of the exported cuts") {
  std::vector<std::chrono::sys_time<std::chrono::milliseconds>> times;
  for (std::int64_t tick = 0; tick < 3000; ++tick)
    times.emplace_back(std::chrono::milliseconds(1'714'564'800'000 + tick));
  qb::Columns table;
  const auto page = qb::quantize(table.add(times));
  const std::vector<float> cuts = qb::float32_cuts(page.cuts()).values[0];
  const std::vector<float> rows = qb::Encoder<float>(page.cuts()).encode(table);
  CHECK((oracle::bins(Truth(rows, 1).cells, Truth(cuts, 1).cells) == bins_of(page)));
  CHECK(std::abs(rows.back() / 1.7145648e18 - 1) < 1e-4);
}

TEST_CASE("a sparse table keeps its pattern, and its categories their values") {
  const std::array offsets{0, 2, 2, 4};
  const std::array indices{1, 0, 0, 1};
  const std::array<float, 4> values{40, 1.5, -999, 7};
  const auto table = qb::csr(offsets, indices, values, 2);
  for (const qb::Absent absent : {qb::Absent::missing, qb::Absent::zero}) {
    const qb::Cuts made = qb::quantize(table, {.missing = {-999}, .absent = absent, .categorical = {1}}).cuts();
    const qb::Encoder<double> encoder(qb::cuts_from_bytes(qb::to_bytes(made)));
    std::vector<double> entries(4);
    encoder.encode_entries(qb::Host(), table.view(), entries);
    CHECK(comparable(entries) == std::vector<double>{40, 1.5, -1, 7});
    const double left_out = absent == qb::Absent::zero ? 0 : -1;
    CHECK(comparable(encoder.encode(table)) == std::vector<double>{1.5, 40, left_out, left_out, -1, 7});
    CHECK((encoder.can_stay_sparse() && qb::Encoder<float>(made).can_stay_sparse() == (absent == qb::Absent::missing)));
  }
  CHECK(!qb::Encoder<double>(qb::quantize(qb::dense(values, 2, 2)).cuts()).can_stay_sparse());
}

TEST_CASE("bins are encoded as the ends of their ranges") {
  const std::vector<double> cells{1, 2, std::numeric_limits<double>::quiet_NaN(), 3};
  const auto page = qb::quantize(qb::dense(cells, 4, 1));
  const std::vector<float> lowest = qb::BinEncoder<float>(page.cuts()).rows(page, 1, 3);
  CHECK((lowest[0] == 2 && std::isnan(lowest[1]) && lowest[2] == 3));
  const qb::BinEncoder<double> highest(page.cuts(), qb::BinEnd::highest);
  CHECK(std::abs(highest.rows(page, 0, 1)[0] - 2) < 1e-6);
  CHECK(highest.sparse_rows(page, 0, 4).offsets == std::vector<std::uint64_t>{0, 1, 2, 2, 3});
  CHECK_REFUSED(highest.rows(page, 2, 3), qb::UsageError, "4 rows");
}
