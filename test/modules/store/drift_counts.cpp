// Each feature's unseen categories and values beyond its range, wherever the rows are.

#include "tables.hpp"

using namespace testing;

namespace {

using Counts = std::vector<std::uint64_t>;

/// What plain comparisons find in two row-major tables.
struct Expected {
  template <class T, class U>
  Expected(const std::vector<T>& before, const std::vector<U>& now, std::size_t cols, const Counts& categorical = {})
      : missing(cols), unseen(cols), below(cols), above(cols) {
    for (std::size_t f = 0; f < cols; ++f) {
      std::vector<long double> known;
      for (std::size_t at = f; at < before.size(); at += cols) {
        if (!std::isnan(static_cast<long double>(before[at]))) known.push_back(before[at]);
      }
      std::ranges::sort(known);
      for (std::size_t at = f; at < now.size(); at += cols) {
        const auto value = static_cast<long double>(now[at]);
        if (std::isnan(value)) {
          ++missing[f];
        } else if (std::ranges::count(categorical, f) != 0) {
          unseen[f] += std::ranges::binary_search(known, value) ? 0 : 1;
        } else if (!known.empty()) {
          below[f] += value < known.front() ? 1 : 0;
          above[f] += value > known.back() ? 1 : 0;
        }
      }
    }
  }

  void check(const qb::BinCounts& table) const {
    CHECK(table.unseen_apart);
    CHECK(table.missing == missing);
    CHECK(table.unseen == unseen);
    CHECK(table.below == below);
    CHECK(table.above == above);
  }

  Counts missing;
  Counts unseen;
  Counts below;
  Counts above;
};

/// Counts the rows as they come, as a matrix whose ELLPACK is made anew, and in a file of several pages.
template <class P, class S>
void check_everywhere(const P& policy, const S& source, const qb::Cuts& cuts, const Expected& expected) {
  const qb::BinCounts raw = qb::count_bins(policy, source, cuts);
  expected.check(raw);
  auto matrix = qb::quantize_matrix(policy, source, cuts);
  static_cast<void>(matrix.gradient_index());
  matrix.drop(qb::Layout::ellpack);
  const TempFolder folder;
  qb::quantize_paged(policy, source, {.path = folder / "t.qbin", .page_bytes = 20'000}, cuts);
  for (const qb::BinCounts& table :
       {qb::count_bins(matrix), qb::count_bins(qb::PagedQuantizedMatrix::open(folder / "t.qbin"))}) {
    expected.check(table);
    CHECK(table.counts == raw.counts);
  }
}

template <class P, class T, class U>
void check_dense(const std::vector<T>& before, const std::vector<U>& now, std::size_t cols,
                 const qb::Options& options = {}) {
  const P policy = make_policy<P>();
  const qb::Cuts cuts = qb::quantize(qb::dense(before, before.size() / cols, cols), options).cuts();
  const auto cells = place(policy, now);
  check_everywhere(policy, resident(policy, qb::dense(cells.span(), now.size() / cols, cols)), cuts,
                   Expected(before, now, cols, options.categorical));
}

}  // namespace

TEST_CASE_TEMPLATE("dense rows have the same counts as they come, in memory and in a file", P, POLICIES) {
  constexpr std::size_t cols = 39;
  // The missing cells of the last shape make the builder pack its first rows again.
  const auto floats = samples::table<float>(300, cols, 1);
  const auto later = samples::table<float>(40'001, cols, 2);
  check_dense<P>(floats, later, cols);
  check_dense<P>(floats, later, cols, {.max_bin = 20, .categorical = {4, 6, 19}});
  check_dense<P>(samples::table<double>(300, cols, 1), samples::table<double>(5001, cols, 2), cols);
}

TEST_CASE_TEMPLATE("sparse rows have the same counts as they come, in memory and in a file", P, POLICIES) {
  constexpr std::size_t cols = 26;
  const P policy = make_policy<P>();
  // Many of these columns have no zero within their range.
  auto before = samples::table<float>(200, cols, 1);
  for (std::size_t row = 0; row < 200; ++row) {
    before[row * cols] += 9;
    before[row * cols + 13] -= 9;
  }
  for (const qb::Absent absent : {qb::Absent::missing, qb::Absent::zero}) {
    const qb::Options options{.absent = absent, .categorical = {4, 6}};
    const qb::Cuts cuts = qb::quantize(qb::dense(before, 200, cols), options).cuts();
    for (const double density : {0.1, 0.95}) {
      const auto now = samples::sparse_table(5000, cols, density, absent == qb::Absent::zero ? 0 : NAN, 2);
      check_everywhere(policy, qb::csr(now.offsets, now.indices, now.values, cols), cuts,
                       Expected(before, now.dense, cols, options.categorical));
    }
  }
}

TEST_CASE_TEMPLATE("a range applies to other number types by value", P, POLICIES) {
  using Wide = std::numeric_limits<std::int64_t>;
  check_dense<P>(std::vector{1, 5}, std::vector<float>{0.5, 1, 5, 5.5, INFINITY, -INFINITY, NAN}, 1);
  check_dense<P>(std::vector{0.25, 0.75}, std::vector{0, 1, 1}, 1);
  check_dense<P>(std::vector{-2, -1}, std::vector{0U, 0U, 7U}, 1);
  check_dense<P>(std::vector{1e30, 2e30}, std::vector{Wide::min(), std::int64_t{0}, Wide::max()}, 1);
  check_dense<P>(std::vector{std::int64_t{0}, Wide::max() - 1}, std::vector{Wide::max() - 1, Wide::max()}, 1);
}

TEST_CASE_TEMPLATE("a decimal at an end of the range is within it as a float and as a double", P, POLICIES) {
  // As floats 0.1 and 0.3 round up, and 0.7 and 0.9 down.
  const std::vector<double> doubles{0.1, 0.7, 0.3, 0.9, 0.05, 0.6, 0.4, 1};
  const std::vector<float> floats(doubles.begin(), doubles.end());
  const auto check = [](const auto& before, const auto& now) {
    const qb::Cuts cuts = qb::quantize(qb::dense(before.data(), 2, 2)).cuts();
    const qb::BinCounts table = qb::count_bins(make_policy<P>(), qb::dense(now, 4, 2), cuts);
    CHECK(table.below == Counts{1, 1});
    CHECK(table.above == Counts{1, 1});
  };
  check(doubles, floats);
  check(floats, doubles);
}

TEST_CASE_TEMPLATE("a double that is missing as a float is not beyond the range", P, POLICIES) {
  const std::vector<float> floats{1, 2};
  const qb::Cuts cuts = qb::quantize(qb::dense(floats, 2, 1), {.missing = {-9.9F}}).cuts();
  const std::vector<double> doubles{-9.9, -9, 3};
  const std::vector offsets{0, 1, 2, 3};
  const std::vector indices{0, 0, 0};
  const P policy = make_policy<P>();
  for (const qb::BinCounts& table : {qb::count_bins(policy, qb::dense(doubles, 3, 1), cuts),
                                     qb::count_bins(policy, qb::csr(offsets, indices, doubles, 1), cuts)})
    CHECK((table.missing == Counts{1} && table.below == Counts{1} && table.above == Counts{1}));
}

TEST_CASE_TEMPLATE("a builder's counts follow its batches' types, and leave out rows that it refused", P, POLICIES) {
  const std::vector<int> first{1, 7, 3, 8};
  const qb::Cuts cuts = qb::quantize(qb::dense(first, 2, 2), {.categorical = {1}}).cuts();
  qb::EllpackBuilder builder(make_policy<P>(), cuts, {.unseen = qb::Unseen::error});
  const std::vector<double> doubles{0.5, 7, 3.5, 8};
  const std::vector<int> refused{9, 7, 9, 9};
  builder.append(qb::dense(doubles, 2, 2));
  CHECK_REFUSED(builder.append(qb::dense(refused, 2, 2)), qb::DataError, "no category 9");
  builder.append(qb::dense(refused.data(), 1, 2));
  const auto page = builder.finish();
  builder.append(page);
  builder.append(page);
  const qb::BinCounts twice = qb::count_bins(builder.finish());
  CHECK((twice.below == Counts{2, 0} && twice.above == Counts{4, 0} && twice.unseen == Counts{0, 0}));
}

TEST_CASE_TEMPLATE("a row of weight 0 can be beyond the range of its own table's cuts", P, POLICIES) {
  const std::vector<float> values{1, 2, 50, 60};
  const std::vector<float> weights{1, 1, 0, 0};
  const tables::Rows rows{{.rows = 4,
                           .cols = 1,
                           .dense = qb::MatrixView::row_major(values.data(), 4, 1),
                           .row_data = {.weights = qb::ArrayView::of(weights)}}};
  const TempFolder folder;
  qb::quantize_paged(make_policy<P>(), rows, {.path = folder / "t.qbin"});
  CHECK(qb::count_bins(qb::PagedQuantizedMatrix::open(folder / "t.qbin")).above == Counts{2});
  CHECK(qb::count_bins(qb::quantize(make_policy<P>(), rows)).above == Counts{2});
}

TEST_CASE("a table with no cell outside its cuts has none in its subsets and its file") {
  const std::vector<float> values{1, 2, 3, 4};
  const auto matrix = qb::quantize_matrix(qb::dense(values, 4, 1));
  CHECK(qb::count_bins(matrix.subset(std::vector<std::uint64_t>{3})).above == Counts{0});
  const TempFolder folder;
  qb::quantize_paged(qb::dense(values, 4, 1), {.path = folder / "own.qbin"});
  qb::quantize_paged(qb::dense(values.data(), 3, 1), {.path = folder / "part.qbin"}, matrix.cuts());
  for (const char* name : {"own.qbin", "part.qbin"})
    CHECK(qb::count_bins(qb::PagedQuantizedMatrix::open(folder / name)).above == Counts{0});
}
