module;
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <quantbin/api/cuts_view.hpp>
#include <quantbin/api/encoding.hpp>
#include <quantbin/api/error.hpp>
#include <quantbin/api/message.hpp>
#include <range/v3/range/conversion.hpp>
#include <range/v3/view/join.hpp>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

module quantbin.exports;

import quantbin.core;
import quantbin.sketch;
import quantbin.pages;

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

/// A feature's values in an anchor. Those of a numeric one are one below its cuts, the cuts, and one above all data,
/// which XGBoost needs to place its own last cut.
class AnchorColumn {
 public:
  AnchorColumn(const Cuts& all, std::uint32_t its_feature, std::span<const float> cuts)
      : feature(its_feature), cuts_(cuts) {
    constexpr float usual_top = 1e38F;  // XGBoost doubles it.
    if (all.kind(feature) == FeatureKind::categorical) {
      top_ = all.bins(feature) == 0 ? 0 : static_cast<float>(category_codes(all, feature).back());
    } else {
      const bool huge =
          (!cuts.empty() && cuts.back() >= usual_top) || nearest<float>(all.stats(feature).maximum) >= usual_top;
      top_ = huge ? Limits<float>::max() : usual_top;
    }
  }

  [[nodiscard]] std::size_t size() const { return cuts_.empty() ? 1 : cuts_.size() + (cuts_.back() < top_ ? 2 : 1); }

  [[nodiscard]] float operator[](std::size_t row) const {
    if (cuts_.empty() || row > cuts_.size()) return top_;
    return row == 0 ? std::min(step(cuts_.front(), -1), cuts_.front() - 1) : cuts_[row - 1];
  }

  std::uint32_t feature;

 private:
  float top_ = 0;
  std::span<const float> cuts_;
};

constexpr double zero_range = detail::lightgbm_zero_range;

}  // namespace

std::vector<float> detail::as_floats(std::span<const double> values, const char* role, const char* trainer) {
  const auto beyond = std::ranges::find_if(values, [](double value) { return std::abs(value) > 1e38; });
  if (beyond != values.end())
    throw DataError(message("the {} {} is too large for {}'s float32", role, *beyond, trainer));
  return {values.begin(), values.end()};
}

Float32Cuts float32_cuts(const Cuts& cuts) {
  Float32Cuts result{.values = std::vector<std::vector<float>>(cuts.features())};
  for (std::uint32_t f = 0; f < cuts.features(); ++f) {
    if (cuts.kind(f) == FeatureKind::numeric && cuts.bins(f) > 1)
      result.values[f] = detail::TrainerBins<float>(cuts, f, result.losses).cuts;
  }
  return result;
}

SparseXgboostAnchor to_sparse_xgboost(const Cuts& cuts) {
  SparseXgboostAnchor anchor{.max_bin = cuts.max_bin(), .cuts = float32_cuts(cuts)};
  std::vector<AnchorColumn> columns;
  columns.reserve(cuts.features());
  std::size_t cells = 0;
  for (std::uint32_t f = 0; f < cuts.features(); ++f) {
    const std::vector<float>& own = anchor.cuts.values[f];
    anchor.max_bin = std::max(anchor.max_bin, static_cast<std::uint32_t>(own.size() + 1));
    cells += columns.emplace_back(cuts, f, own).size();
  }
  SparseValues<float>& table = anchor.table;
  table.indices.reserve(cells);
  table.values.reserve(cells);
  table.offsets.push_back(0);
  for (std::size_t row = 0; !columns.empty(); ++row) {
    for (const AnchorColumn& column : columns) {
      table.indices.push_back(column.feature);
      table.values.push_back(column[row]);
    }
    table.offsets.push_back(table.values.size());
    std::erase_if(columns, [row](const AnchorColumn& column) { return column.size() == row + 1; });
  }
  return anchor;
}

XgboostAnchor to_xgboost(const Cuts& cuts) {
  SparseXgboostAnchor sparse = to_sparse_xgboost(cuts);
  XgboostAnchor anchor{
      .rows = std::uint64_t{sparse.max_bin} + 1, .max_bin = sparse.max_bin, .cuts = std::move(sparse.cuts)};
  anchor.values.assign(anchor.rows * cuts.features(), Limits<float>::quiet_NaN());
  const SparseValues<float>& table = sparse.table;
  for (std::size_t row = 0; row + 1 < table.offsets.size(); ++row) {
    for (std::uint64_t at = table.offsets[row]; at < table.offsets[row + 1]; ++at)
      anchor.values[row * cuts.features() + table.indices[at]] = table.values[at];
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
