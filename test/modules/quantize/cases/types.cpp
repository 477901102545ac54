// Every element type, and cuts carried from one type to another.

#include <type_traits>

#include "table.hpp"

using namespace testing;

namespace {

template <class... T, class Visit>
void for_types(const Visit& visit) {
  (visit(T{}), ...);
}

template <class Visit>
void for_number_types(const Visit& visit) {
  for_types<std::int8_t, std::uint8_t, std::int16_t, std::uint16_t, std::int32_t, std::uint32_t, std::int64_t,
            std::uint64_t, float, double>(visit);
}

/// The ends of the type, and its values near the ends of every other type's range and precision.
template <class T>
std::vector<T> edge_values() {
  using Limits = std::numeric_limits<T>;
  std::vector<T> values{Limits::lowest(), Limits::max(), Limits::min()};
  if constexpr (std::is_floating_point_v<T>) {
    values.insert(values.end(), {Limits::infinity(), -Limits::infinity(), Limits::denorm_min(), Limits::quiet_NaN()});
  }
  for (const int power : {-160, 0, 7, 8, 15, 16, 24, 31, 32, 53, 63, 64, 128}) {
    for (const oracle::Value step : {-1.0L, -0.5L, 0.0L, 1.0L}) {
      const oracle::Value near = std::ldexp(1.0L, power) + step;
      for (const oracle::Value value : {near, -near}) {
        if (value < static_cast<oracle::Value>(Limits::lowest())) continue;
        if (value <= static_cast<oracle::Value>(Limits::max())) values.push_back(static_cast<T>(value));
      }
    }
  }
  return values;
}

/// Values are compared as they are, but floats of two widths in the narrower. The cuts' table had few enough rows for
/// each bin to be represented by its least value.
template <class T>
Bins bins_by_rule(const qb::Cuts& cuts, const std::vector<T>& values) {
  const qb::Domain domain = cuts.type(0).domain;
  if (std::is_same_v<T, double> && domain == qb::Domain::f32)
    return Truth(std::vector<float>(values.begin(), values.end()), 1).bins(cuts);
  if (!std::is_same_v<T, float> || domain != qb::Domain::f64) return Truth(values, 1).bins(cuts);
  std::vector<oracle::Value> narrow;
  for (const double cut : cuts.values<double>(0)) narrow.push_back(static_cast<float>(cut));
  const std::vector<oracle::Value> cells = Truth(values, 1).cells;
  Bins bins = oracle::bins(cells, narrow);
  for (std::uint32_t bin = 0; bin < cuts.bins(0); ++bin) {
    for (std::size_t row = 0; row < cells.size(); ++row) {
      if (cells[row] == value_of(cuts.view().representative(0, bin))) bins[row] = bin;
    }
  }
  return bins;
}

double half_value(std::uint32_t bits) {
  const int exponent = static_cast<int>((bits >> 10U) & 31U);
  const double fraction = bits & 1023U;
  if (exponent == 31 && fraction != 0) return cases::nan;
  const double finite = exponent == 0 ? std::ldexp(fraction, -24) : std::ldexp(1024 + fraction, exponent - 25);
  return (exponent == 31 ? std::numeric_limits<double>::infinity() : finite) * (bits >= 0x8000U ? -1 : 1);
}

}  // namespace

TEST_CASE_TEMPLATE("every type keeps its values apart, and its cuts apply to every other", P, POLICIES) {
  std::vector<qb::Cuts> all_cuts;
  for_number_types([&]<class T>(T) {
    const std::vector<T> values = edge_values<T>();
    for (const std::uint32_t max_bin : {5, 256}) {
      all_cuts.push_back(cases::column<P>(values, {.max_bin = max_bin}).cuts());
      CHECK(Truth(values, 1).departure_from_rule(all_cuts.back()) == "");
    }
  });
  for_number_types([&]<class T>(T) {
    const std::vector<T> values = edge_values<T>();
    for (std::size_t index = 0; index < all_cuts.size(); ++index) {
      INFO("cuts ", index, " on values of ", sizeof(T), " bytes");
      const Bins expected = bins_by_rule(all_cuts[index], values);
      CHECK(bins_of(cases::under<P>(all_cuts[index], values)) == expected);
      Bins one_by_one;
      one_by_one.reserve(values.size());
      for (const T value : values) one_by_one.push_back(all_cuts[index].bin(0, value));
      CHECK(one_by_one == expected);
    }
  });
}

TEST_CASE_TEMPLATE("every float16 is read as its value", P, POLICIES) {
  std::vector<qb::Float16> halves;
  std::vector<double> values;
  for (std::uint32_t bits = 0; bits < 65'536; ++bits) {
    halves.push_back({static_cast<std::uint16_t>(bits)});
    values.push_back(half_value(bits));
  }
  const auto page = cases::column<P>(halves, {.max_bin = 65'536});
  CHECK(Truth(values, 1).departure_from_rule(page.cuts()) == "");
  CHECK((bins_of(page) == Truth(values, 1).bins(page.cuts())));
}

TEST_CASE_TEMPLATE("batches of one table may differ in type", P, POLICIES) {
  const std::vector<std::int32_t> whole{16'777'217, 3};
  const std::vector<float> fractions{2.5F, 16'777'216};
  const std::vector batches{qb::dense(whole, 2, 1), qb::dense(fractions, 2, 1)};
  CHECK(bins_of(qb::quantize(make_policy<P>(), batches)) == Bins{3, 1, 0, 2});
}

TEST_CASE("the user's own cuts get representatives that are not missing, and a max_bin that holds them") {
  const qb::Cuts cuts = qb::Cuts::from_values({{0, 10}, {}}, {.max_bin = 2, .missing = {-1, 0, 10}});
  CHECK(cuts.max_bin() == 3);
  for (std::uint32_t f = 0; f < 2; ++f) {
    for (std::uint32_t bin = 0; bin < cuts.bins(f); ++bin)
      CHECK(cuts.bin(f, cuts.view().representative(f, bin)) == bin);
  }
}
