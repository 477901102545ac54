#pragma once

// What a count needs before it starts: its sample, and its weights as integers, which add up in any order.

#include <cmath>
#include <optional>
#include <quantbin/algebra/summary_ops.hpp>

namespace quantbin::detail {

/// The unit in which weights of this mean are counted, if they are not too extreme. At 2^-24 of the mean,
/// rounding is far below the allowance, yet 32-bit counters seldom carry.
inline std::optional<double> weight_unit(double mean) {
  if (mean > 1e-250 && mean < 1e250) return std::ldexp(1.0, std::ilogb(mean) - 24);
  return std::nullopt;
}

/// Rounds up, so that no positive weight vanishes.
QUANTBIN_PORTABLE inline std::uint64_t whole_units(double weight, double units_per_weight) {
  const auto whole = static_cast<std::int64_t>(weight * units_per_weight);
  const bool more = static_cast<double>(whole) < weight * units_per_weight || (whole == 0 && weight > 0);
  return static_cast<std::uint64_t>(whole) + (more ? 1 : 0);
}

/// Rank `index` of `count` below `total`, one from each equal stretch, at a pseudo-random place in it so that periodic
/// data cannot fool the sample.
QUANTBIN_PORTABLE inline std::uint64_t sample_rank(std::uint64_t index, std::uint64_t count, std::uint64_t total) {
  const double place = static_cast<double>(index) + static_cast<double>(scramble(index) >> 11U) * 0x1p-53;
  return smaller(static_cast<std::uint64_t>(place / static_cast<double>(count) * static_cast<double>(total)),
                 total - 1);
}

/// The row at that rank. `weight_before` has an element for each row and the end, or is null.
QUANTBIN_PORTABLE inline std::uint32_t sample_row(std::uint64_t index, std::uint64_t count, std::uint64_t rows,
                                                  const std::uint64_t* weight_before) {
  const std::uint64_t rank = sample_rank(index, count, weight_before != nullptr ? weight_before[rows] : rows);
  const auto passes = [&](std::uint64_t row) { return weight_before[row + 1] > rank; };
  return static_cast<std::uint32_t>(weight_before != nullptr ? first_where(0, rows - 1, passes) : rank);
}

}  // namespace quantbin::detail
