// Our bins as a trainer has them, which reads floats or doubles and knows of no missing values but NaN and zero.

module;
#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstdint>
#include <limits>
#include <numeric>
#include <quantbin/api/cuts_view.hpp>
#include <quantbin/api/encoding.hpp>
#include <quantbin/api/internals.hpp>
#include <string>
#include <type_traits>
#include <vector>

module quantbin.exports;

import quantbin.core;
import quantbin.sketch;

namespace quantbin::detail {
namespace {

void note_loss(std::vector<std::uint32_t>& features, std::uint32_t feature) {
  if (features.empty() || features.back() != feature) features.push_back(feature);
}

/// The least `Real` in a bin that is not the first, for a trainer that rounds each value to the nearest.
template <class Real>
Real rounded_cut(const CutsView& cuts, std::uint32_t feature, std::uint32_t bin) {
  const Scalar cut = cuts.bounds(feature, bin).lower;
  const Scalar inside = cuts.representative(feature, bin);
  if (std::uint64_t key = 0; is_floating(cut.domain) && cut_key(cuts, feature, bin, domain_of<Real>(), key)) {
    // The trainer rounds the bin's own values too, and they must not fall below it.
    return std::min(from_key<Real>(key), nearest<Real>(inside));
  }
  if (!(cut < inside) || cut.key == lowest_key(cut.domain)) return nearest<Real>(cut);
  // The cut is no value of the data, so the integer before it may be one, which must stay below it.
  const Real after_value = step(nearest<Real>({cut.key - 1, cut.domain}), 1);
  return std::max(nearest<Real>(cut), std::min(after_value, nearest<Real>(inside)));
}

/// The power of ten of the last digit in the shortest decimal that reads back as `value`.
int last_digit_of(double value) {
  std::string text(32, '\0');
  const char* end =
      std::to_chars(text.data(), text.data() + text.size(), std::abs(value), std::chars_format::scientific).ptr;
  const std::size_t mark = text.find('e');
  int exponent = 0;
  std::from_chars(text.data() + mark + (text[mark + 1] == '+' ? 2 : 1), end, exponent);
  return exponent - (mark == 1 ? 0 : static_cast<int>(mark) - 2);
}

/// Half the step between the decimals that a feature of doubles holds, judging by those that represent its bins. It is
/// 0 if they have more digits than a float32 keeps.
double room_between_decimals(const CutsView& cuts, std::uint32_t feature) {
  int finest_digit = 0;
  for (std::uint32_t bin = 0; bin < cuts.bins(feature); ++bin) {
    const auto inside = cuts.representative(feature, bin).as<double>();
    if (!std::isfinite(inside)) continue;
    const int digit = last_digit_of(inside);
    if (std::abs(inside) > std::pow(10.0, digit + 12)) return 0;
    finest_digit = std::min(finest_digit, digit);
  }
  return std::pow(10.0, finest_digit) / 2;
}

/// LightGBM compares a float32 with a cut of doubles as it is, and 0.7 as a float32 is less than 0.7. So the cut is
/// moved, by less than `room`, to where float32 values are on their right side too.
double cut_for_both_widths(const CutsView& cuts, std::uint32_t feature, std::uint32_t bin, double cut, double room) {
  const auto of_floats = rounded_cut<float>(cuts, feature, bin);
  if (!std::isfinite(of_floats)) return cut;
  const double moved = std::clamp<double>(cut, step<double>(step(of_floats, -1), 1), of_floats);
  return std::abs(moved - cut) < room ? moved : cut;
}

bool is_near_zero(double value) { return std::abs(value) <= lightgbm_zero_range; }

}  // namespace

template <class Real>
TrainerBins<Real>::TrainerBins(const Cuts& our_cuts, std::uint32_t feature, BridgeLosses& losses) : bin_of{0} {
  constexpr bool for_lightgbm = std::is_same_v<Real, double>;
  const CutsView& view = our_cuts.view();
  const bool is_time = our_cuts.time_kind(feature) != TimeKind::none;
  const bool from_data = our_cuts.stats(feature).present != 0;
  const bool has_decimals =
      for_lightgbm && view.types[feature].domain == Domain::f64 && !is_time && view.bins(feature) > 1;
  const double room = has_decimals ? room_between_decimals(view, feature) : 0;
  std::vector<std::uint32_t> near_zero;  // Our bins whose every value LightGBM takes as zero.
  bool last_was_near_zero = false;
  cuts.reserve(view.bins(feature));
  bin_of.reserve(view.bins(feature) + 1);  // Callers add that of a missing cell.
  for (std::uint32_t bin = 1; bin < view.bins(feature); ++bin) {
    Real cut = rounded_cut<Real>(view, feature, bin);
    if (!std::isfinite(cut) || cut <= std::numeric_limits<Real>::lowest()) {
      note_loss(losses.not_finite, feature);
      bin_of.push_back(bin_of.back());
      continue;
    }
    // XGBoost bins raw rows itself, so a cut that is moved would part a model from the plain numbers that it scores.
    bool may_move = for_lightgbm || is_time;
    const auto below = nearest<Real>(view.representative(feature, bin - 1));
    if constexpr (for_lightgbm) {
      if (room > 0) cut = cut_for_both_widths(view, feature, bin, cut, room);
      const bool is_near = is_near_zero(step(cut, -1));
      if (is_near) cut = step(cut <= 0 ? -lightgbm_zero_range : lightgbm_zero_range, 1);
      if (is_near && last_was_near_zero) near_zero.push_back(bin - 1);
      if (from_data && is_near_zero(below) && is_near_zero(nearest<double>(view.representative(feature, bin))))
        note_loss(losses.merged, feature);
      last_was_near_zero = is_near;
      may_move = !is_near;
    }
    const bool repeated = !cuts.empty() && cut <= cuts.back();
    if (repeated || (from_data && cut <= below && !last_was_near_zero)) note_loss(losses.merged, feature);
    if (!repeated || may_move) cuts.push_back(repeated ? step(cuts.back(), 1) : cut + Real{0});
    bin_of.push_back(static_cast<std::uint32_t>(cuts.size()));
  }
  if (!for_lightgbm && !is_time && from_data) {
    // Plain numbers are scored as they are rounded, so a bin whose values round up to a cut goes above it with them.
    for (std::uint32_t bin = 0; bin + 1 < view.bins(feature); ++bin) {
      const auto inside = nearest<Real>(view.representative(feature, bin));
      if (bin_of[bin] < cuts.size() && cuts[bin_of[bin]] <= inside) ++bin_of[bin];
    }
  }
  if (near_zero.empty()) return;
  // Where LightGBM takes zero as missing, no number can reach the bin of zero, so these join the one above.
  const bool zero_is_missing = lightgbm_missing(our_cuts, feature) == LightgbmMissing::as_zero;
  const double joined = zero_is_missing ? step(lightgbm_zero_range, 1) : 0;
  for (const std::uint32_t bin : near_zero)
    bin_of[bin] = static_cast<std::uint32_t>(std::ranges::upper_bound(cuts, joined) - cuts.begin());
}

template struct TrainerBins<float>;
template struct TrainerBins<double>;

bool has_missing_absent_cells(const Cuts& cuts) { return cuts.made_from_sparse() && cuts.absent() == Absent::missing; }

LightgbmMissing lightgbm_missing(const Cuts& cuts, std::uint32_t feature) {
  const std::uint32_t bin_of_zero = cuts.view().bin(feature, 0);
  if (bin_of_zero == missing_bin) return LightgbmMissing::as_zero;
  if (!has_missing_absent_cells(cuts)) return LightgbmMissing::as_nan;
  const bool stores_zeros = cuts.view().representative(feature, bin_of_zero) == 0 &&
                            !(0 < cuts.stats(feature).minimum) && !(cuts.stats(feature).maximum < 0);
  return stores_zeros ? LightgbmMissing::in_bin_of_zero : LightgbmMissing::as_zero;
}

bool codes_are_values(const Cuts& cuts, std::uint32_t feature) {
  if (!internals(cuts).notes.own_codes || cuts.pooled(feature) || cuts.type(feature).text ||
      cuts.time_kind(feature) != TimeKind::none) {
    return false;
  }
  // XGBoost has a bin for every number up to the greatest code, and sorts them all at each node of each tree. Sparse
  // rows can be scored only as they are, so they are worth that at any size.
  const std::uint64_t affordable = std::max<std::uint64_t>(4096, 8 * std::uint64_t{cuts.bins(feature)});
  return std::ranges::all_of(cuts.values(feature), [&](Scalar category) {
    const auto code = category.as<std::uint32_t>();
    return category == code && code < max_categories && (code < affordable || cuts.made_from_sparse());
  });
}

}  // namespace quantbin::detail

namespace quantbin {

std::vector<std::uint32_t> category_codes(const Cuts& cuts, std::uint32_t feature) {
  if (cuts.kind(feature) == FeatureKind::numeric) return {};
  if (detail::codes_are_values(cuts, feature)) return cuts.values<std::uint32_t>(feature);
  std::vector<std::uint32_t> positions(cuts.bins(feature));
  std::iota(positions.begin(), positions.end(), 0U);
  return positions;
}

}  // namespace quantbin
