#pragma once

// What a tree learner sums, and how it divides rows.

#include <cmath>
#include <cstdint>
#include <optional>
#include <quantbin/api/cuts_view.hpp>
#include <span>

namespace quantbin {

/// The first and second derivative of a row's loss, or their sums over rows.
struct alignas(16) GradientPair {
  double gradient = 0;
  double hessian = 0;

  QUANTBIN_PORTABLE GradientPair& operator+=(GradientPair other) { return *this = *this + other; }
  QUANTBIN_PORTABLE GradientPair& operator-=(GradientPair other) { return *this = *this - other; }

  QUANTBIN_PORTABLE GradientPair operator+(GradientPair other) const {
    return {gradient + other.gradient, hessian + other.hessian};
  }

  QUANTBIN_PORTABLE GradientPair operator-(GradientPair other) const {
    return {gradient - other.gradient, hessian - other.hessian};
  }

  bool operator==(const GradientPair&) const = default;
};

/// Sends each row left or right by its bin in one feature.
struct Split {
  std::uint32_t feature = 0;
  std::uint32_t bin = 0;  ///< Bins below this go left.
  bool missing_goes_left = false;
  std::span<const std::uint32_t> categories{};  ///< More bins that go left, in any order.
};

namespace detail {

/// Rows of a page, which never fall and count from the table's first. Nothing stands for all of them.
using RowList = std::optional<std::span<const std::uint64_t>>;

/// Rising features, or nothing for all of them.
using FeatureList = std::optional<std::span<const std::uint32_t>>;

/// The greatest magnitude of a gradient or hessian, so that no sum of them overflows.
inline constexpr double largest_gradient = 1e280;

/// Adding the result to a value, and taking it off again, rounds the value to the finest power of two at which doubles
/// hold every sum of `rows` such values. That unit is the result's last bit. No magnitude exceeds `greatest`.
inline double rounding_shift(double greatest, std::uint64_t rows) {
  return std::ldexp(3.0, std::ilogb(std::fmax(greatest, 1 / largest_gradient) * static_cast<double>(rows + 2)));
}

/// Rounded gradients from a page's first row on, and the shifts that rounded them.
struct RoundedGradients {
  const GradientPair* pairs;
  GradientPair shifts;
};

}  // namespace detail
}  // namespace quantbin
