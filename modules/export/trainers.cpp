module;
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <quantbin/api/cuts_view.hpp>
#include <quantbin/api/error.hpp>
#include <quantbin/api/message.hpp>
#include <range/v3/range/conversion.hpp>
#include <range/v3/view/join.hpp>
#include <string>
#include <string_view>
#include <vector>

module quantbin.exports;

import quantbin.core;
import quantbin.sketch;

namespace quantbin {
namespace {

template <class Real>
using Limits = std::numeric_limits<Real>;

using detail::nearest;
using detail::step;

std::string joined(const std::vector<std::string>& parts, std::string_view separator) {
  return parts | ranges::views::join(separator) | ranges::to<std::string>();
}

std::vector<bool> may_be_missing(const Cuts& cuts, const BridgeOptions& options) {
  std::vector<bool> result(cuts.features(), true);
  for (const std::uint64_t feature : options.complete) {
    if (feature >= result.size()) {
      throw UsageError(detail::message("there is no feature {}; the cuts have {}", feature, result.size()));
    }
    result[feature] = false;
  }
  return result;
}

/// One value below the cuts, the cuts, and one above all data, which XGBoost needs to place its own last cut.
std::vector<float> anchor_column(const std::vector<float>& cuts, Scalar maximum) {
  constexpr float usual_top = 1e38F;  // XGBoost doubles it.
  const bool huge = nearest<float>(maximum) >= usual_top || (!cuts.empty() && cuts.back() >= usual_top);
  const float top = huge ? Limits<float>::max() : usual_top;
  std::vector<float> column;
  if (!cuts.empty()) column.push_back(std::min(step(cuts.front(), -1), cuts.front() - 1));
  column.insert(column.end(), cuts.begin(), cuts.end());
  if (column.empty() || column.back() < top) column.push_back(top);
  return column;
}

constexpr double zero_range = detail::lightgbm_zero_range;

}  // namespace

Float32Cuts float32_cuts(const Cuts& cuts) {
  Float32Cuts result;
  for (std::uint32_t f = 0; f < cuts.features(); ++f) {
    std::vector<float>& own = result.values.emplace_back();
    if (cuts.kind(f) == FeatureKind::numeric) own = detail::TrainerBins<float>(cuts, f, result.losses).cuts;
  }
  return result;
}

XgboostAnchor to_xgboost(const Cuts& cuts) {
  XgboostAnchor anchor{.max_bin = cuts.max_bin(), .cuts = float32_cuts(cuts)};
  for (const std::vector<float>& own : anchor.cuts.values) {
    anchor.max_bin = std::max(anchor.max_bin, static_cast<std::uint32_t>(own.size() + 1));
  }
  anchor.rows = std::uint64_t{anchor.max_bin} + 1;
  anchor.values.assign(anchor.rows * cuts.features(), Limits<float>::quiet_NaN());
  for (std::uint32_t f = 0; f < cuts.features(); ++f) {
    if (cuts.kind(f) == FeatureKind::categorical) {
      anchor.values[f] = cuts.bins(f) == 0 ? 0 : static_cast<float>(category_codes(cuts, f).back());
      continue;
    }
    const std::vector<float> column = anchor_column(anchor.cuts.values[f], cuts.stats(f).maximum);
    for (std::size_t row = 0; row < column.size(); ++row) anchor.values[row * cuts.features() + f] = column[row];
  }
  return anchor;
}

LightgbmBounds to_lightgbm(const Cuts& cuts, const BridgeOptions& options) {
  const std::vector<bool> missing = may_be_missing(cuts, options);
  LightgbmBounds result;
  std::vector<std::string> entries;
  for (std::uint32_t f = 0; f < cuts.features(); ++f) {
    if (cuts.kind(f) == FeatureKind::categorical) {
      result.max_bin_by_feature.push_back(std::max(cuts.bins(f) + 1, 2U));
      continue;
    }
    std::vector<std::string> bounds;
    const detail::TrainerBins<double> theirs(cuts, f, result.losses);
    for (const double cut : theirs.cuts) {
      const double bound = step(cut, -1);  // LightGBM's bins are closed on the right.
      if (std::abs(bound) > zero_range) bounds.push_back(detail::message("{}", bound));
    }
    auto bins = static_cast<std::uint32_t>(bounds.size() + (missing[f] ? 2 : 1));
    const FeatureStats& stats = cuts.stats(f);
    // LightGBM spends a bin on each side of zero that has values. An unknown range counts as both.
    if (stats.minimum.is_nan() || nearest<double>(stats.minimum) < -zero_range) ++bins;
    if (stats.maximum.is_nan() || nearest<double>(stats.maximum) > zero_range) ++bins;
    result.max_bin_by_feature.push_back(std::max(bins, 2U));
    entries.push_back(detail::message("\n{{\"feature\": {}, \"bin_upper_bound\": [{}]}}", f, joined(bounds, ", ")));
  }
  result.forced_bins = "[" + joined(entries, ",") + "\n]\n";
  return result;
}

CatboostBorders to_catboost(const Cuts& cuts, const BridgeOptions& options) {
  const std::vector<bool> missing = may_be_missing(cuts, options);
  CatboostBorders result{.cuts = float32_cuts(cuts)};
  for (std::uint32_t f = 0; f < cuts.features(); ++f) {
    if (cuts.kind(f) == FeatureKind::categorical) continue;
    const char* nan_mode = missing[f] ? "\tMin" : "";
    const auto add = [&](double border) { result.borders += detail::message("{}\t{}{}\n", f, border, nan_mode); };
    if (missing[f]) add(Limits<float>::lowest());
    for (const float cut : result.cuts.values[f]) add(step(cut, -1));  // A value equal to a border goes left.
  }
  return result;
}

}  // namespace quantbin
