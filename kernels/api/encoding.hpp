#pragma once

// How both policies turn a raw value and its bin into the number that a trained model takes.

#include <cstdint>
#include <limits>
#include <quantbin/api/cuts_view.hpp>
#include <type_traits>

namespace quantbin::detail {

/// LightGBM takes a value within this of zero as zero.
inline constexpr double lightgbm_zero_range = 1e-35F;

/// What the encoded values of one bin are kept within. A category's range is its code alone.
template <class Real>
struct EncodedRange {
  Real low;
  Real high;
  bool zero_is_absent = false;  ///< The cuts' sparse table left its zeros out, and they are missing.
};

/// `ranges` are those of the feature's bins.
template <class Real>
[[gnu::always_inline]] QUANTBIN_PORTABLE inline Real encoded(const EncodedRange<Real>* ranges, std::uint32_t bin,
                                                             Real value) {
  if (bin == missing_bin) return std::numeric_limits<Real>::quiet_NaN();
  const EncodedRange<Real>& range = ranges[bin];
  value = value < range.low ? range.low : value;
  value = range.high < value ? range.high : value;
  if constexpr (std::is_same_v<Real, double>) {
    if (range.zero_is_absent && value <= lightgbm_zero_range && value >= -lightgbm_zero_range) {
      // LightGBM would take this stored value as missing.
      const auto beyond_zero = from_key<double>(to_key(double{lightgbm_zero_range}) + 1);
      if (range.high >= beyond_zero) return beyond_zero;
      return range.low < -beyond_zero ? -beyond_zero : range.low;
    }
  }
  return value;
}

/// The same for a cell of a dense row, whose zero may stand for one that a sparse row leaves out.
template <class Real>
[[gnu::always_inline]] QUANTBIN_PORTABLE inline Real encoded_cell(const EncodedRange<Real>* ranges, std::uint32_t bin,
                                                                  Real value) {
  return encoded(ranges, bin != missing_bin && ranges[bin].zero_is_absent && value == 0 ? missing_bin : bin, value);
}

}  // namespace quantbin::detail
