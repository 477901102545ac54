#include <quantbin/api/internals.hpp>
#include <sstream>

#include "modules/store/tables.hpp"

namespace {

using Features = std::vector<std::uint32_t>;
using Floats = std::vector<float>;
constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr double no_value = std::numeric_limits<double>::quiet_NaN();

template <class T>
qb::Cuts cuts_of(const std::vector<T>& values, std::size_t cols = 1, const qb::Options& options = {}) {
  return qb::make_cuts(qb::sketch(qb::dense(values, values.size() / cols, cols), options));
}

template <class T>
std::uint32_t count_below(const std::vector<T>& limits, T value, bool inclusive) {
  return static_cast<std::uint32_t>(
      std::ranges::count_if(limits, [&](T limit) { return inclusive ? limit <= value : limit < value; }));
}

}  // namespace

TEST_CASE("float cuts cross unchanged") {
  const qb::Cuts cuts = cuts_of(samples::table<float>(6000, 13, 1), 13, {.max_bin = 32});
  const qb::Float32Cuts rounded = qb::float32_cuts(cuts);
  for (std::uint32_t f = 0; f < 13; ++f) CHECK(rounded.values[f] == cuts.values<float>(f));
  CHECK(rounded.losses.merged.empty());
  CHECK(rounded.losses.not_finite.empty());
}

TEST_CASE("rounded doubles keep their bins") {
  std::vector<double> values = samples::column(samples::Shape::normal, 40'000, 2);
  for (std::size_t row = 0; row < values.size(); ++row) {
    values[row] = row % 3 == 0 ? 0 : std::round(values[row] * 1e3) / 1e3;
  }
  const qb::Cuts cuts = cuts_of(values, 1, {.max_bin = 16});
  const qb::Float32Cuts rounded = qb::float32_cuts(cuts);
  CHECK(rounded.losses.merged.empty());
  CHECK(std::ranges::all_of(values, [&](double value) {
    return count_below(rounded.values[0], static_cast<float>(value), true) == cuts.bin(0, value);
  }));
}

TEST_CASE("a cut just after a value stays after it") {
  const qb::Cuts plain = cuts_of<double>({0, 0.1, 0.7});
  qb::detail::CutsData data = qb::detail::internals(plain);
  data.lower = {0, qb::Scalar(0.0).key + 1, qb::Scalar(0.1).key + 1};
  const qb::Cuts cuts(data);
  CHECK(qb::float32_cuts(cuts).values[0] == Floats{std::nextafter(0.0F, 1.0F), std::nextafter(0.1F, 1.0F)});
  CHECK(qb::float32_cuts(cuts).losses.merged.empty());
  // The float32 nearest to 0.1 is above it, and stays in its bin.
  CHECK(qb::to_lightgbm(cuts).forced_bins.find("[0.10000000149011612]") != std::string::npos);
  CHECK(qb::to_catboost(cuts, {.complete = {0}}).borders == "0\t0\n0\t0.10000000149011612\n");
}

TEST_CASE("features that float32 cannot keep are named") {
  const qb::Cuts cuts = cuts_of<double>({1, 1, 1, -1e300,            //
                                         2, 1 + 0x1p-52, 2, -1e200,  //
                                         3, 2, infinity, 0},
                                        4);
  const qb::Float32Cuts rounded = qb::float32_cuts(cuts);
  CHECK(rounded.losses.merged == Features{1});
  CHECK(rounded.losses.not_finite == Features{2, 3});
  CHECK(rounded.values[2] == Floats{2});
  CHECK(rounded.values[3] == Floats{0});
  CHECK(qb::to_lightgbm(cuts).losses.merged.empty());

  const qb::Cuts large = cuts_of<std::int64_t>({0, 1LL << 60, (1LL << 60) + 1});
  CHECK(qb::float32_cuts(large).values[0] == Floats{0x1p60F});
  CHECK(qb::float32_cuts(large).losses.merged == Features{0});
  CHECK(qb::to_lightgbm(large).losses.merged == Features{0});
  CHECK(qb::to_lightgbm(cuts_of<double>({0, 1e-40})).losses.merged == Features{0});
  CHECK(qb::float32_cuts(qb::Cuts::from_values({{0.1, 0.2}})).losses.merged.empty());
}

TEST_CASE("the anchor brackets each feature's cuts") {
  const qb::Cuts cuts = cuts_of<double>({1, 5, 70, 2, 5, 90, 3, 5, 80}, 3, {.max_bin = 4, .categorical = {2}});
  const qb::XgboostAnchor anchor = qb::to_xgboost(cuts);
  CHECK(anchor.max_bin == 4);
  REQUIRE(anchor.rows == 5);
  std::vector<Floats> columns(3);
  for (std::size_t at = 0; at < anchor.values.size(); ++at) {
    if (!std::isnan(anchor.values[at])) columns[at % 3].push_back(anchor.values[at]);
  }
  CHECK(columns == std::vector<Floats>{{1, 2, 3, 1e38F}, {1e38F}, {90}});
  const qb::Options wider{.max_bin = 2, .per_feature = {{.feature = 0, .max_bin = 3}}};
  CHECK(qb::to_xgboost(cuts_of<double>({1, 2, 3}, 1, wider)).max_bin == 3);
}

TEST_CASE("LightGBM's bounds lie just below the cuts, and its budget counts the bins it adds") {
  const qb::Cuts cuts = cuts_of<double>({-1, 1, 7, 0, 2, 8, 4, no_value, 9}, 3, {.categorical = {2}});
  const qb::LightgbmBounds bounds = qb::to_lightgbm(cuts, {.complete = {0, 2}});
  CHECK(bounds.forced_bins ==
        "[\n{\"feature\": 0, \"bin_upper_bound\": [3.9999999999999996]},\n"
        "{\"feature\": 1, \"bin_upper_bound\": [1.9999999999999998]}\n]\n");
  CHECK(bounds.max_bin_by_feature == Features{4, 4, 4});
  CHECK(qb::to_lightgbm(cuts).max_bin_by_feature[0] == 5);
  CHECK_REFUSED(qb::to_lightgbm(cuts, {.complete = {3}}), qb::UsageError, "no feature 3");
}

TEST_CASE("CatBoost's borders send every value to its bin") {
  const std::vector<float> values = samples::table<float>(500, 1, 3);
  const qb::Cuts cuts = cuts_of(values, 1, {.max_bin = 8});
  std::istringstream lines(qb::to_catboost(cuts, {.complete = {0}}).borders);
  Floats borders;
  int feature = 0;
  for (float border = 0; lines >> feature >> border;) borders.push_back(border);
  REQUIRE(borders.size() == 7);
  CHECK(std::ranges::all_of(values,
                            [&](float value) { return count_below(borders, value, false) == cuts.bin(0, value); }));
  CHECK(qb::to_catboost(cuts).borders.starts_with("0\t-3.4028234663852886e+38\tMin\n"));
}

TEST_CASE("LightGBM's bounds keep a decimal in its bin, as a float or as a double") {
  const auto bounds_of = [](const qb::Cuts& cuts) {
    std::string text = qb::to_lightgbm(cuts).forced_bins;
    std::ranges::replace(text, ',', ' ');
    std::istringstream numbers(text.substr(text.rfind('[') + 1));
    return std::vector<double>(std::istream_iterator<double>(numbers), {});
  };
  const auto check = [&]<class T>(const std::vector<double>& decimals, T, std::uint32_t max_bin) {
    const qb::Cuts cuts = cuts_of(std::vector<T>(decimals.begin(), decimals.end()), 1, {.max_bin = max_bin});
    const std::vector<double> bounds = bounds_of(cuts);
    for (const double value : decimals) {
      for (const double raw : {value, double{static_cast<float>(value)}}) {
        CHECK(std::ranges::lower_bound(bounds, raw) - bounds.begin() == cuts.bin(0, static_cast<T>(value)));
      }
    }
  };
  const std::vector<double> tenths{0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9};
  check(tenths, 0.0, 256);
  check(tenths, 0.0F, 256);
  check(tenths, 0.0, 4);
  // Doubles that are closer than floats keep their own bins.
  const std::vector<double> close{0.699999999, 0.7, 0.700000001};
  CHECK(bounds_of(cuts_of(close, 1)) == std::vector{std::nextafter(close[1], 0), std::nextafter(close[2], 0)});
}

TEST_CASE("a LightGBM dataset is the same from any pages, and what it cannot hold is refused") {
  const testing::TempFolder folder;
  const tables::Dense table(3001, 13);
  const auto rows =
      qb::dense(table.cells, table.rows, table.cols).with_weights(table.weights).with_groups(table.groups);
  for (const std::uint32_t max_bin : {9U, 256U}) {
    const auto matrix = qb::quantize_matrix(rows, {.max_bin = max_bin});
    const auto report = qb::save_lightgbm_dataset(folder / "whole", *matrix.ellpack(), matrix.metadata());
    CHECK(report.over_256_bins.empty() == (max_bin == 9));
    for (const std::uint64_t page_bytes : {900U, 1000U, 1100U}) {
      qb::save_lightgbm_dataset(folder / "paged", qb::quantize_paged(rows, {.page_bytes = page_bytes}, matrix.cuts()));
      CHECK((testing::read_file(folder / "paged") == testing::read_file(folder / "whole")));
    }
  }
  CHECK_REFUSED(qb::save_lightgbm_dataset(folder / "a", qb::quantize_paged(table.batches(2), {})), qb::UsageError,
                "2 labels");
  const std::vector<float> three{1, 2.5, 3};
  qb::save_lightgbm_dataset(folder / "a", qb::quantize_paged(qb::dense(three, 3, 1).with_base_margins(three), {}));
  CHECK(testing::read_file(folder / "a.init") == "1\n2.5\n3\n");
  CHECK_REFUSED(qb::save_lightgbm_dataset(folder / "a", qb::quantize_paged(qb::dense(three, 3, 1), {})), qb::IoError,
                "a.init");
}
