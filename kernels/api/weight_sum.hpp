#pragma once

#include <cstdint>
#include <quantbin/api/portable.hpp>

namespace quantbin::detail {

/// A sum of weights in two doubles. It is exact, and so the same in any order, unless the weights' digits span more
/// than 106 bits.
struct WeightSum {
  double high = 0;  ///< The nearest double.
  double low = 0;

  QUANTBIN_PORTABLE void add(double weight) {
    const WeightSum sum = two_sum(high, weight);
    *this = two_sum(sum.high, sum.low + low);
  }

  QUANTBIN_PORTABLE void add(WeightSum other) {
    add(other.high);
    add(other.low);
  }

 private:
  /// Knuth's two-sum: the rounded sum, and exactly what rounding took from it.
  QUANTBIN_PORTABLE static WeightSum two_sum(double one, double two) {
    const double sum = one + two;
    const double part = sum - one;
    return {sum, (one - (sum - part)) + (two - part)};
  }
};

/// The weight of some rows that have one value.
struct KeyWeight {
  std::uint64_t key = 0;
  WeightSum weight{};
};

}  // namespace quantbin::detail
