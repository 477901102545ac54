// Floats of two widths are compared in the narrower, so a decimal has one bin whichever type holds it.

#include <bit>
#include <cfloat>
#include <quantbin/api/key.hpp>
#include <random>

#include "table.hpp"

using namespace testing;

namespace {

std::vector<float> as_floats(const std::vector<double>& values) { return {values.begin(), values.end()}; }

/// The bins of one column by every route, which must agree: a page of dense or sparse rows, a value, and a row.
template <class P, class T>
Bins bins_by_every_route(const qb::Cuts& cuts, const std::vector<T>& values) {
  const Bins bins = bins_of(cases::under<P>(cuts, values));
  std::vector<int> offsets(values.size() + 1);
  std::iota(offsets.begin(), offsets.end(), 0);
  const std::vector<int> indices(values.size());
  CHECK((bins_of(qb::quantize(make_policy<P>(), qb::csr(offsets, indices, values, 1), cuts)) == bins));
  Bins of_values(values.size());
  Bins of_rows(values.size());
  for (std::size_t row = 0; row < values.size(); ++row) {
    of_values[row] = cuts.bin(0, values[row]);
    cuts.view().bin_row(&values[row], &of_rows[row]);
  }
  CHECK((of_values == bins && of_rows == bins));
  return bins;
}

/// Makes cuts in each width, and requires of each the same bins for the decimals, their floats, and those as doubles.
template <class P>
void check_both_widths(const std::vector<double>& decimals, const qb::Options& options) {
  const std::vector<float> floats = as_floats(decimals);
  const auto of_doubles = cases::column<P>(decimals, options);
  CHECK((bins_by_every_route<P>(of_doubles.cuts(), floats) == bins_of(of_doubles)));
  const auto of_floats = cases::column<P>(floats, options);
  CHECK((bins_by_every_route<P>(of_floats.cuts(), decimals) == bins_of(of_floats)));
  CHECK((bins_by_every_route<P>(of_floats.cuts(), std::vector<double>(floats.begin(), floats.end())) ==
         bins_of(of_floats)));
}

}  // namespace

TEST_CASE("a double's nearest float32, and the doubles of a float32, are those that a cast gives") {
  std::mt19937_64 random(1);
  std::vector<float> floats{0, FLT_TRUE_MIN, 2 * FLT_TRUE_MIN, FLT_MIN, 1, FLT_MAX, HUGE_VALF};
  while (floats.size() < 20'000)
    floats.push_back(std::bit_cast<float>(static_cast<std::uint32_t>(random() % 0x7f80'0000)));
  std::size_t wrong = 0;
  for (const float magnitude : floats) {
    for (const float value : {magnitude, -magnitude}) {
      if (value == -HUGE_VALF) continue;
      const auto first = qb::Scalar(qb::detail::first_double_of(qb::Scalar(value).key), qb::Domain::f64).as<double>();
      wrong += static_cast<float>(first) != value || static_cast<float>(std::nextafter(first, -HUGE_VAL)) >= value;
      for (const double near : {first, std::nextafter(first, -HUGE_VAL), first * 1.3, first * 1e-30, first * 1e30})
        wrong += qb::detail::nearest_float(qb::Scalar(near).key) != qb::Scalar(static_cast<float>(near)).key;
    }
  }
  CHECK(wrong == 0);
}

TEST_CASE_TEMPLATE("a few decimals have the same bins in both widths, whatever the settings", P, POLICIES) {
  const std::vector<double> decimals{0.1, 0.2, 0.3, 0.7, 0.9, -0.1, -0.7, 0};
  CHECK(bins_by_every_route<P>(cases::column<P>(decimals).cuts(), as_floats(decimals)) == Bins{3, 4, 5, 6, 7, 1, 0, 2});
  check_both_widths<P>(decimals, {});
  check_both_widths<P>(decimals, {.categorical = {0}});
  const auto check_settings = [&](qb::Scalar low, qb::Scalar high) {
    check_both_widths<P>(decimals, {.missing = {low, high}});
    check_both_widths<P>(decimals, {.per_feature = {{.missing = {low, high}}}});
    for (const bool special : {true, false}) {
      qb::Options options{.max_bin = special ? 5U : 3U, .per_feature = {{}}};
      (special ? options.per_feature[0].special : options.per_feature[0].forced_cuts) = {low, high};
      check_both_widths<P>(decimals, options);
      const Bins expected = special ? Bins{1, 2, 2, 3, 4, 0, 0, 0} : Bins{1, 1, 1, 2, 2, 0, 0, 0};
      CHECK(bins_of(cases::column<P>(decimals, options)) == expected);
      CHECK(bins_of(cases::column<P>(as_floats(decimals), options)) == expected);
    }
    CHECK(bins_of(cases::column<P>(decimals, {.missing = {low, high}})) == Bins{M, 3, 4, M, 5, 1, 0, 2});
  };
  check_settings(0.1, 0.7);
  check_settings(0.1F, 0.7F);
}

TEST_CASE_TEMPLATE("many decimals, some of them heavy, have the same bins in both widths", P, POLICIES) {
  std::mt19937_64 random(2);
  std::vector<double> decimals(thinned(150'000));
  for (double& value : decimals) {
    const auto thousandths = static_cast<double>(random() % 3 == 0 ? random() % 12 * 7'300 : random() % 90'000);
    value = (thousandths - 30'000) / 1000;
  }
  for (const std::uint32_t max_bin : {40U, 256U, 5000U}) check_both_widths<P>(decimals, {.max_bin = max_bin});
}

TEST_CASE_TEMPLATE("a float32 keeps the bin of the double that equals it, though another rounds to it", P, POLICIES) {
  const qb::Cuts cuts = cases::column<P>(std::vector<double>{-1e-60, 0, 1e-60, 16'777'216, 16'777'217}).cuts();
  CHECK(bins_by_every_route<P>(cuts, std::vector<float>{0, 1, 16'777'216, 16'777'218}) == Bins{1, 2, 3, 4});
}
