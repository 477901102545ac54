#pragma once

#include <cmath>
#include <cstdint>
#include <limits>
#include <quantbin/algebra/exact_counts.hpp>
#include <quantbin/api/array.hpp>

namespace quantbin::detail {

/// The binary places that a table's positive weights occupy.
struct WeightRange {
  int lowest_place = std::numeric_limits<int>::max();  ///< Of any set bit.
  double least = std::numeric_limits<double>::infinity();
  double greatest = 0;

  /// The range of one weight, which is empty unless that is positive.
  QUANTBIN_PORTABLE static WeightRange of(double weight) {
    if (!(weight > 0)) return {};
    const Magnitude exact = decode(bit_copy<std::uint64_t>(weight), Domain::f64);
    const std::uint64_t lowest_bit = exact.mantissa & (~exact.mantissa + 1);
    return {exact.exponent + bit_width(lowest_bit) - 1, weight, weight};
  }

  QUANTBIN_PORTABLE void include(const WeightRange& other) {
    if (other.lowest_place < lowest_place) lowest_place = other.lowest_place;
    if (other.least < least) least = other.least;
    if (other.greatest > greatest) greatest = other.greatest;
  }

  /// A scale in which the sum of any `rows` of these weights is exact.
  [[nodiscard]] WeightScale scale(std::uint64_t rows) const {
    if (greatest <= least) return {.all_one = least == 1};
    const int bits = std::ilogb(greatest) + 1 - lowest_place + bit_width(rows);
    return {lowest_place, static_cast<std::uint32_t>(divide_up(static_cast<std::uint64_t>(bits), 64))};
  }
};

}  // namespace quantbin::detail
