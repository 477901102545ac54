#include <cstddef>
#include <quantbin/api/internals.hpp>

#include <quantbin/host/layouts/layouts.hpp>

#include "support/test.hpp"

using namespace testing;

namespace {

constexpr float no_value = std::numeric_limits<float>::quiet_NaN();

template <class View>
Bins looked_up(const View& view) {
  Bins bins;
  for (std::uint64_t row = 0; row < view.rows; ++row) {
    for (std::uint32_t f = 0; f < view.cuts.features; ++f) bins.push_back(view.bin(row, f));
  }
  return bins;
}

Bins walked(const qb::GradientIndexView& view) {
  Bins bins(view.rows * view.cuts.features, M);
  for (std::uint64_t row = 0; row < view.rows; ++row) {
    view.for_each_present(row, [&](std::uint32_t f, std::uint32_t bin) { bins[row * view.cuts.features + f] = bin; });
  }
  return bins;
}

Bins walked(const qb::ColumnMatrixView& view) {
  Bins bins(view.rows * view.cuts.features);
  for (std::uint32_t f = 0; f < view.cuts.features; ++f) {
    for (std::uint64_t row = 0; row < view.rows; ++row) bins[row * view.cuts.features + f] = view.absent_bin(f);
    view.for_each_in_column(f, [&](std::uint64_t row, std::uint32_t bin) { bins[row * view.cuts.features + f] = bin; });
  }
  return bins;
}

std::vector<std::uint64_t> hits_of(const Bins& bins, const qb::Cuts& cuts) {
  std::vector<std::uint64_t> hits(cuts.total_bins());
  for (std::size_t cell = 0; cell < bins.size(); ++cell) {
    if (bins[cell] != M) ++hits[cuts.offsets()[cell % cuts.features()] + bins[cell]];
  }
  return hits;
}

/// Unpacks into an array that starts `lead` elements after an aligned address, and has guards on both sides.
template <class Bin, class P>
void check_unpacked(const qb::Ellpack<P>& page, const Bins& expected, std::size_t lead) {
  std::vector<Bin> wanted(lead + expected.size() + 20, 77);
  auto array = place(page.policy(), wanted);
  qb::unpack(page, array.span().subspan(lead, expected.size()));
  for (std::size_t i = 0; i < expected.size(); ++i) {
    wanted[lead + i] = expected[i] == M ? static_cast<Bin>(-1) : static_cast<Bin>(expected[i]);
  }
  CHECK((array.to_vector() == wanted));
}

/// Takes the page through every conversion, and returns its gradient index.
template <class P>
qb::GradientIndex check_layouts(const qb::Ellpack<P>& page, const Bins& expected) {
  const qb::Cuts& cuts = page.cuts();
  check_unpacked<std::int32_t>(page, expected, 1);
  qb::GradientIndex index = qb::to_gradient_index(page);
  CHECK(index.first_row() == page.first_row());
  CHECK((looked_up(index.view()) == expected));
  CHECK((walked(index.view()) == expected));
  CHECK(std::ranges::equal(index.hits(), hits_of(expected, cuts)));
  const qb::Ellpack<P> back = qb::to_ellpack(index, page.policy());
  CHECK(back.first_row() == page.first_row());
  CHECK(back.bytes() <= page.bytes());
  CHECK((bins_of(back) == expected));
  for (const double threshold : {0.0, 0.2, 1.0}) {
    const qb::ColumnMatrix columns = qb::to_column_matrix(index, {threshold});
    CHECK(columns.first_row() == page.first_row());
    CHECK((walked(columns.view()) == expected));
    if (threshold != 0.2) continue;
    CHECK((looked_up(columns.view()) == expected));
    CHECK((bins_of(qb::quantize(qb::dense(qb::to_values(columns).data(), page.rows(), cuts.features()), cuts)) ==
           expected));
  }
  const qb::SparseValues<double> sparse = qb::to_sparse_values(page);
  CHECK((bins_of(qb::quantize(qb::csr(sparse.offsets, sparse.indices, sparse.values, cuts.features()), cuts)) ==
         expected));
  return index;
}

template <class T>
bool same(const qb::Buffer<T, qb::Host>& one, const qb::Buffer<T, qb::Host>& two) {
  return one.to_vector() == two.to_vector();
}

}  // namespace

TEST_CASE_TEMPLATE("a large table under given cuts has the same bins in every layout", P, POLICIES) {
  struct Case {
    std::uint32_t max_bin;
    std::size_t cols;
  };
  for (const Case& given : {Case{256, 12}, Case{256, 13}, Case{7, 13}, Case{1000, 3}}) {
    INFO("max_bin ", given.max_bin, ", ", given.cols, " columns");
    const std::size_t rows = 20'001;
    const std::vector<float> sample = samples::table<float>(3000, given.cols, 1);
    const qb::Cuts cuts = qb::make_cuts(qb::sketch(qb::dense(sample, 3000, given.cols), {.max_bin = given.max_bin}));
    const std::vector<float> cells = samples::table<float>(rows, given.cols, 2);
    const auto page = qb::quantize(make_policy<P>(), qb::dense(cells, rows, given.cols), cuts, {.first_row = 99});
    const qb::GradientIndex index = check_layouts(page, Truth(cells, given.cols).bins(cuts));
    CHECK(index.layout() == qb::IndexLayout::dense);
    CHECK(index.view().bins.width == (given.max_bin > 256 ? 2 : 1));
    CHECK((index.view().missing.words != nullptr) == (given.cols == 13));
  }
}

TEST_CASE_TEMPLATE("sparse tables stay sparse, with absent cells missing or zero", P, POLICIES) {
  for (const qb::Absent absent : {qb::Absent::missing, qb::Absent::zero}) {
    for (const double density : {0.1, 0.9}) {
      INFO("density ", density, ", absent ", static_cast<int>(absent));
      const std::size_t rows = density < 0.5 ? 4000 : 6000;
      const std::size_t cols = density < 0.5 ? 65 : 13;
      const auto table = samples::sparse_table(rows, cols, density, absent == qb::Absent::zero ? 0 : no_value, 3);
      const auto source = qb::csr(table.offsets, table.indices, table.values, cols);
      const auto page = qb::quantize(make_policy<P>(), source, {.max_bin = 32, .absent = absent});
      const qb::GradientIndex index = check_layouts(page, Truth(table.dense, cols).bins(page.cuts()));
      CHECK(index.view().is_sparse() == (density < 0.5));
      if (density > 0.5) continue;
      CHECK(qb::detail::internals(index).bins.bytes() <= 2 * table.values.size());
      const qb::ColumnMatrix by_column = qb::to_column_matrix(index);
      CHECK(qb::detail::internals(by_column).bins.bytes() <= table.values.size());
      CHECK(qb::to_ellpack(index).format().is_sparse());
    }
  }
}

TEST_CASE("the index takes the smaller layout, whichever the page has") {
  const auto thin = samples::sparse_table(3000, 52, 0.1, no_value, 7);
  const auto dense_page = qb::quantize(qb::dense(thin.dense, 3000, 52));
  CHECK(!dense_page.format().is_sparse());
  CHECK(check_layouts(dense_page, Truth(thin.dense, 52).bins(dense_page.cuts())).view().is_sparse());
  for (const float absent : {no_value, 0.0F}) {
    const auto narrow = samples::sparse_table(3000, 6, 0.02, absent, 8);
    const auto page = qb::quantize(qb::csr(narrow.offsets, narrow.indices, narrow.values, 6),
                                   {.absent = std::isnan(absent) ? qb::Absent::missing : qb::Absent::zero});
    const qb::GradientIndex index = qb::to_gradient_index(page);
    CHECK(page.format().is_sparse());
    CHECK(!index.view().is_sparse());
    CHECK((walked(index.view()) == Truth(narrow.dense, 6).bins(page.cuts())));
  }
}

TEST_CASE("one missing cell costs at most a bit a cell in every layout") {
  const std::size_t rows = 2560;
  const std::size_t cols = 10;
  std::vector<float> cells(rows * cols);
  for (std::size_t cell = 0; cell < cells.size(); ++cell) cells[cell] = static_cast<float>(cell / cols % 256);
  const auto sizes = [&] {
    const auto page = qb::quantize(qb::dense(cells, rows, cols));
    const qb::GradientIndex index = qb::to_gradient_index(page);
    CHECK(qb::detail::internals(index).bins.bytes() == cells.size());
    return std::vector{page.bytes(), index.bytes(), qb::to_column_matrix(index).bytes()};
  };
  const std::vector<std::size_t> before = sizes();
  cells[77] = no_value;
  const std::vector<std::size_t> after = sizes();
  for (std::size_t layout = 0; layout < 3; ++layout) CHECK(after[layout] - before[layout] == cells.size() / 8);
}

TEST_CASE("many categories take 32 bits, and empty features and tables keep their place") {
  const std::size_t rows = 66'000;
  std::vector<double> cells(2 * rows, no_value);
  Bins expected(2 * rows, M);
  for (std::uint32_t row = 0; row < rows; ++row) cells[2 * row + 1] = expected[2 * row + 1] = row;
  const auto page = qb::quantize(qb::dense(cells, rows, 2), {.categorical = {0, 1}});
  CHECK(check_layouts(page, expected).view().bins.width == 4);
  CHECK(check_layouts(qb::quantize(qb::dense(cells.data(), 0, 2), page.cuts()), {}).present() == 0);
}

TEST_CASE("a column is sparse below the threshold") {
  std::vector<float> cells(30, no_value);
  cells[0] = cells[3] = cells[28] = 1;
  const qb::GradientIndex index = qb::to_gradient_index(qb::quantize(qb::dense(cells, 10, 3)));
  const qb::ColumnMatrix columns = qb::to_column_matrix(index);
  CHECK(!columns.view().is_sparse(0));
  CHECK(columns.view().slots(1) == 1);
  CHECK(columns.view().row_ids[0] == 9);
  CHECK(columns.view().slots(2) == 0);
  CHECK_REFUSED(qb::to_column_matrix(index, {1.5}), qb::UsageError, "sparse_threshold is 1.5");
}

TEST_CASE("conversions give the same bytes for any thread count") {
  for (const double density : {0.12, 0.8}) {
    const auto table = samples::sparse_table(40'000, 39, density, 0, 5);
    const auto page =
        qb::quantize(qb::csr(table.offsets, table.indices, table.values, 39), {.absent = qb::Absent::zero});
    const qb::GradientIndex one = qb::to_gradient_index(page, qb::Host::with_threads(1));
    const qb::GradientIndex many = qb::to_gradient_index(page, qb::Host::with_threads(5));
    CHECK(same(qb::detail::internals(one).bins, qb::detail::internals(many).bins));
    CHECK(same(qb::detail::internals(one).missing, qb::detail::internals(many).missing));
    CHECK(same(qb::detail::internals(one).hits, qb::detail::internals(many).hits));
    CHECK(std::ranges::equal(qb::to_ellpack(one).words(), qb::to_ellpack(many).words()));
    const qb::ColumnMatrix alone = qb::to_column_matrix(one, {0.11});
    const qb::ColumnMatrix shared = qb::to_column_matrix(many, {0.11});
    CHECK(qb::detail::internals(alone).row_ids.size() != 0);
    CHECK(same(qb::detail::internals(alone).bins, qb::detail::internals(shared).bins));
    CHECK(same(qb::detail::internals(alone).missing, qb::detail::internals(shared).missing));
    CHECK(same(qb::detail::internals(alone).row_ids, qb::detail::internals(shared).row_ids));
  }
}

TEST_CASE_TEMPLATE("bins decode to their values, in a type that can tell them apart", P, POLICIES) {
  const P policy = make_policy<P>();
  const std::vector<float> few{0, 5, 0, 5};
  CHECK((qb::to_values<float>(qb::quantize(policy, qb::dense(few, 4, 1))) == few));
  const std::vector<std::int64_t> large{16'777'216, 16'777'217, 16'777'218};
  const qb::GradientIndex index = qb::to_gradient_index(qb::quantize(policy, qb::dense(large, 3, 1)));
  CHECK((qb::to_values(index) == std::vector<double>{16'777'216, 16'777'217, 16'777'218}));
  CHECK((qb::to_values<qb::Scalar>(index) == std::vector<qb::Scalar>(large.begin(), large.end())));
  CHECK_REFUSED(qb::to_values<float>(index), qb::DataError, "no float near 16777217");
  const std::vector<double> tenths{0.1, 0.7, 0.9};
  const auto page = qb::quantize(policy, qb::dense(tenths, 3, 1));
  const std::vector<float> narrowed = qb::to_values<float>(page);
  CHECK((bins_of(qb::quantize(qb::dense(narrowed, 3, 1), page.cuts())) == Bins{0, 1, 2}));
}

TEST_CASE("a page that is given away becomes the gradient index, without a copy if its bins are bytes") {
  for (const std::uint32_t max_bin : {256U, 100U}) {
    const std::vector<double> cells = samples::column(samples::Shape::normal, 21'000, 4);
    auto page = qb::quantize(qb::dense(cells.data(), 3000, 7), {.max_bin = max_bin});
    const testing::Bins right = testing::Truth(cells, 7).bins(page.cuts());
    const void* words = page.words().data();
    const qb::GradientIndex index = qb::to_gradient_index(std::move(page));
    CHECK((index.view().bins.data == words) == (max_bin == 256));
    std::vector<std::uint64_t> hits(index.cuts().total_bins());
    for (std::size_t cell = 0; cell < right.size(); ++cell) ++hits[index.cuts().offsets()[cell % 7] + right[cell]];
    CHECK(std::ranges::equal(index.hits(), hits));
    CHECK((testing::bins_of(qb::to_ellpack(index)) == right));
  }
}

TEST_CASE_TEMPLATE("a page is unpacked into any integers that hold its bins, wherever they start", P, POLICIES) {
  const P policy = make_policy<P>();
  constexpr std::size_t rows = 25'601;
  constexpr std::size_t cols = 3;
  const auto table = [&](std::uint32_t values, bool with_missing, Bins& expected) {
    std::vector<float> cells;
    expected.clear();
    for (std::uint32_t cell = 0; cell < rows * cols; ++cell) {
      expected.push_back(with_missing && cell % 11 == 0 ? M : cell / cols * (1 + cell % cols * 6) % values);
      cells.push_back(expected.back() == M ? no_value : static_cast<float>(expected.back()));
    }
    return qb::quantize(policy, qb::dense(cells, rows, cols));
  };
  Bins expected;
  for (const bool with_missing : {false, true}) {
    const auto page = table(128, with_missing, expected);
    for (const std::size_t lead : {0, 1, 15}) {
      check_unpacked<std::int8_t>(page, expected, lead);
      check_unpacked<std::uint16_t>(page, expected, lead);
      check_unpacked<std::int64_t>(page, expected, lead);
    }
  }
  const auto full = table(256, false, expected);
  check_unpacked<std::uint8_t>(full, expected, 3);
  check_unpacked<std::int16_t>(full, expected, 3);
  qb::Buffer<std::int32_t, P> room(policy, rows * cols);
  using enum qb::ElementType;
  CHECK_REFUSED(qb::unpack(full, room.data(), i8, room.size()), qb::UsageError,
                "feature 0 has 256 bins, but signed 8-bit integers hold only 128");
  CHECK_REFUSED(qb::unpack(table(256, true, expected), room.data(), u8, room.size()), qb::UsageError,
                "only 255 besides the mark of a missing cell");
  CHECK_REFUSED(qb::unpack(full, room.data(), f32, room.size()), qb::UsageError, "must hold integers");
  CHECK_REFUSED(qb::unpack(full, room.span().first(5)), qb::UsageError, "has 5 elements");
  CHECK_REFUSED(qb::unpack(full, reinterpret_cast<char*>(room.data()) + 1, i16, room.size()), qb::UsageError,
                "aligned");
  if constexpr (P::space == qb::MemorySpace::device) {
    CHECK_REFUSED(qb::unpack(full, expected), qb::UsageError, "in host memory");
  }
}
