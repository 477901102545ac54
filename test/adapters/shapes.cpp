// Matrices, ranges of rows, array members and bfloat16, which need no glue.

#include <Eigen/Core>
#include <array>
#include <bit>
#include <deque>
#include <experimental/mdspan>
#include <list>
#include <ranges>

#include "support/test.hpp"

using namespace testing;

namespace {

namespace md = std::experimental;

using Extents = md::dextents<std::size_t, 2>;
using Mdspan = md::mdspan<const float, Extents>;
using RowMajor = Eigen::Matrix<float, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

template <class T>
concept Dense = requires { qb::dense(std::declval<T>()); };

// A temporary is taken only if it is a view, and an expression has no cells to read.
static_assert(Dense<Mdspan> && !Dense<md::mdspan<float, md::dextents<std::size_t, 3>>>);
static_assert(Dense<Eigen::MatrixXf&> && !Dense<Eigen::MatrixXf> && !Dense<Eigen::Matrix3d>);
static_assert(Dense<Eigen::Map<const RowMajor>> && !Dense<decltype(Eigen::MatrixXf() + Eigen::MatrixXf())>);
static_assert(Dense<std::vector<std::vector<float>>&> && !Dense<std::vector<std::vector<float>>>);
static_assert(Dense<std::span<const std::array<int, 3>>> && !Dense<std::vector<float>&>);
static_assert(!qb::RowRange<std::list<std::vector<float>>> && !qb::RowRange<std::vector<std::vector<std::string>>>);

enum class Grade : std::uint8_t { low, high };

struct Reading {
  float first;
  std::array<float, 2> pair;
  Grade grades[2];  // NOLINT(*-avoid-c-arrays)
  char code[2];     // NOLINT(*-avoid-c-arrays)
};

}  // namespace

TEST_CASE_TEMPLATE("matrices and ranges of rows give the bins of the plain table", P, POLICIES) {
  constexpr std::size_t rows = 300;
  const std::vector<float> cells = samples::table<float>(rows, 13, 5);
  const Truth truth(cells, 13);
  const Eigen::Map<const RowMajor> mapped(cells.data(), rows, 13);
  const Eigen::MatrixXf columns = mapped;
  Eigen::MatrixXf padded = Eigen::MatrixXf::Zero(15, rows + 3);
  padded.block(1, 2, 13, rows) = mapped.transpose();
  std::vector<std::vector<float>> vectors(rows);
  std::deque<std::vector<std::optional<double>>> optionals(rows);
  std::vector<std::array<float, 13>> arrays(rows);
  for (std::size_t cell = 0; cell < cells.size(); ++cell) {
    arrays[cell / 13][cell % 13] = cells[cell];
    vectors[cell / 13].push_back(cells[cell]);
    optionals[cell / 13].push_back(std::isnan(cells[cell]) ? std::nullopt : std::optional<double>(cells[cell]));
  }
  const auto check = [&](const auto& source) {
    const auto page = qb::quantize(make_policy<P>(), source);
    CHECK(truth.departure_from_rule(page.cuts()) == "");
    CHECK((bins_of(page) == truth.bins(page.cuts())));
  };
  check(qb::dense(Mdspan(cells.data(), rows, 13)));
  check(qb::dense(md::mdspan<const float, Extents, md::layout_left>(columns.data(), rows, 13)));
  check(qb::dense(mapped));
  check(qb::dense(columns));
  check(qb::dense(padded.block(1, 2, 13, rows).transpose()));
  check(qb::dense(vectors));
  check(qb::dense(optionals));
  check(qb::dense(arrays));
  CHECK(qb::dense(arrays).view().dense.first_column.data == arrays.data());
  vectors[7].pop_back();
  CHECK_REFUSED(qb::dense(vectors), qb::DataError, "row 7 has 12 cells, but the rows before it have 13");
}

TEST_CASE_TEMPLATE("every bfloat16 is the float of which it is the upper half", P, POLICIES) {
  std::vector<qb::BFloat16> halves;
  std::vector<float> floats;
  for (const std::uint64_t bits : samples::permutation(65'536, 1)) {
    halves.push_back({static_cast<std::uint16_t>(bits)});
    floats.push_back(std::bit_cast<float>(static_cast<std::uint32_t>(bits << 16U)));
  }
  const P policy = make_policy<P>();
  const auto placed = place(policy, halves);
  const auto page = qb::quantize(policy, resident(policy, qb::dense(placed.span(), 16'384, 4)));
  const Truth truth(floats, 4);
  CHECK(truth.breach(page.cuts()) == "");
  CHECK((bins_of(page) == truth.bins(page.cuts())));
  const auto* native = reinterpret_cast<const __bf16*>(halves.data());
  CHECK((bins_of(qb::quantize(qb::dense(native, 16'384, 4), page.cuts())) == bins_of(page)));
}

TEST_CASE_TEMPLATE("an array member is a feature for each element, in place or gathered", P, POLICIES) {
  using enum Grade;
  const std::vector<Reading> readings{
      {1, {5, 9}, {low, high}, {'b', 'b'}}, {2, {4, 8}, {high, high}, {'a'}}, {3, {6, 7}, {low, low}, {'a'}}};
  const auto schema = qb::record_schema(qb::named("v", &Reading::pair), &Reading::code,
                                        qb::categorical(qb::named("g", &Reading::grades)), &Reading::first);
  static_assert(decltype(schema)::features == 6);
  const Bins expected{1, 2, 1, 0, 1, 0, 0, 1, 0, 1, 1, 1, 2, 0, 0, 0, 0, 2};
  const auto page = qb::quantize(make_policy<P>(), qb::records(readings, schema));
  CHECK(bins_of(page) == expected);
  CHECK(std::ranges::equal(page.cuts().names(), std::vector<std::string>{"v[0]", "v[1]", "2", "g[0]", "g[1]", "5"}));
  CHECK(page.cuts().kind(4) == qb::FeatureKind::categorical);
  CHECK(bins_of(qb::quantize(make_policy<P>(), qb::records(std::list(readings.begin(), readings.end()), schema))) ==
        expected);
  CHECK(std::ranges::equal(schema.bin(page.cuts(), readings[1]), std::span(expected).subspan(6, 6)));
  CHECK(qb::records(readings, &Reading::first, &Reading::pair).view().layout == qb::BatchLayout::dense);
}
