// Keys and their crossings between domains, against long double arithmetic.

#include <bit>
#include <cfloat>
#include <random>

#include "support/test.hpp"

using namespace testing;

namespace {

template <class T>
std::vector<T> awkward_values() {
  using Limits = std::numeric_limits<T>;
  std::vector<T> values{0, 1, Limits::lowest(), Limits::max(), Limits::min(), Limits::denorm_min(), Limits::infinity()};
  std::mt19937_64 random(sizeof(T));
  for (int bit = 0; bit < 64; ++bit) {
    for (const int step : {-1, 0, 1}) values.push_back(static_cast<T>((std::uint64_t{1} << bit) + step));
  }
  for (int i = 0; i < 300; ++i) {
    const T value =
        std::bit_cast<T>(static_cast<std::conditional_t<sizeof(T) == 8, std::uint64_t, std::uint32_t>>(random()));
    if (!std::isnan(value)) values.push_back(value);
  }
  if constexpr (std::is_floating_point_v<T>) {
    values.insert(values.end(), {0.5, 2.5, FLT_MAX, FLT_MIN, FLT_TRUE_MIN, static_cast<T>(0x1p-150)});
    for (const T value : std::vector(values)) values.push_back(-value);
  }
  return values;
}

/// The largest `To` that is not above the value, or the lowest of all.
template <class To>
oracle::Value rounded_down(oracle::Value value) {
  using Limits = std::numeric_limits<To>;
  if constexpr (std::is_floating_point_v<To>) {
    const auto nearest = static_cast<To>(value);
    return nearest > value ? std::nextafter(nearest, -Limits::infinity()) : nearest;
  } else {
    return std::clamp<oracle::Value>(std::floor(value), Limits::lowest(), Limits::max());
  }
}

template <class From, class... To>
void check_crossings() {
  std::size_t wrong = 0;
  const auto check = [&]<class T>(T) {
    const std::vector<T> others = awkward_values<T>();
    for (const From value : awkward_values<From>()) {
      const auto exact = static_cast<oracle::Value>(value);
      wrong += static_cast<oracle::Value>(qb::Scalar(value).as<T>()) != rounded_down<T>(exact);
      for (std::size_t i = 0; i < others.size(); i += 7) {
        wrong += (qb::Scalar(value) < others[i]) != (exact < static_cast<oracle::Value>(others[i]));
        wrong += (qb::Scalar(value) == others[i]) != (exact == static_cast<oracle::Value>(others[i]));
      }
    }
  };
  (check(To()), ...);
  CHECK(wrong == 0);
}

}  // namespace

TEST_CASE_TEMPLATE("scalars convert and compare by value", T, float, double, std::int32_t, std::uint32_t, std::int64_t,
                   std::uint64_t) {
  check_crossings<T, float, double, std::int32_t, std::uint32_t, std::int64_t, std::uint64_t>();
}

TEST_CASE("narrow types saturate, zeros are equal and NaN stays NaN") {
  CHECK(qb::Scalar(1000).as<std::int8_t>() == 127);
  CHECK(qb::Scalar(-1000.5).as<std::int8_t>() == -128);
  CHECK(qb::Scalar(-3).as<std::uint16_t>() == 0);
  CHECK(qb::Scalar(-0.0F).key == qb::Scalar(0.0F).key);
  CHECK(std::isnan(qb::Scalar(-std::nanf("")).as<double>()));
  CHECK(qb::to_string(0.1F) == "0.1");
  CHECK(qb::to_string(~std::uint64_t{0}) == "18446744073709551615");
}

TEST_CASE("every half-precision number has its value") {
  std::size_t wrong = 0;
  for (unsigned bits = 0; bits <= 0xffff; ++bits) {
    const int exponent = static_cast<int>((bits >> 10U) & 31U);
    const unsigned fraction = bits & 1023U;
    double expected = exponent == 0 ? std::ldexp(fraction, -24) : std::ldexp(1024 + fraction, exponent - 25);
    if (exponent == 31) expected = fraction == 0 ? HUGE_VAL : std::nan("");
    wrong += qb::Scalar(qb::Float16{static_cast<std::uint16_t>(bits)}) != (bits >> 15U == 0 ? expected : -expected);
  }
  CHECK(wrong == 0);
}

TEST_CASE("the columns of a matrix without rows or memory have none either") {
  CHECK(qb::MatrixView::row_major<float>(nullptr, 0, 3).column(2).data == nullptr);
}

TEST_CASE("a row of any type gets the oracle's bins, in features of any kind and size") {
  constexpr std::size_t cols = 37;
  std::vector<float> cells = samples::table<float>(900, cols, 8);
  for (std::size_t row = 0; row < 900; ++row) cells[row * cols + 20] = static_cast<float>(row % 7);
  const qb::Cuts cuts =
      qb::quantize(qb::dense(cells.data(), 600, cols),
                   {.missing = {qb::Scalar(3)}, .categorical = {20}, .per_feature = {{.feature = 1, .max_bin = 500}}})
          .cuts();
  const auto check = [&]<class T>(const std::vector<T>& values) {
    std::vector<float> marked(values.begin(), values.end());  // Doubles meet these cuts as floats.
    std::ranges::replace(marked, 3.0F, std::nanf(""));
    testing::Bins found(values.size());
    for (std::size_t at = 0; at < values.size(); at += cols) cuts.view().bin_row(&values[at], &found[at]);
    testing::Bins expected = testing::Truth(marked, cols).bins(cuts);
    const testing::Bins of_category{0, 1, 2, qb::missing_bin, 3, 4, 5};
    for (std::size_t at = 20; at < values.size(); at += cols) {
      expected[at] = of_category[static_cast<std::size_t>(values[at])];
    }
    CHECK((found == expected));
  };
  check(cells);
  std::vector<double> doubles(cells.begin(), cells.end());
  std::vector<int> integers(cells.size());
  for (std::size_t cell = 0; cell < cells.size(); ++cell) {
    if (cell % cols != 20) doubles[cell] = cell % 101 == 0 ? -1e300 : doubles[cell] * (1 - 1e-12);
    integers[cell] = static_cast<int>(cell % 7);
  }
  check(doubles);
  check(integers);
}
