#pragma once

// The plain answers that the library is checked against: sort everything, then follow the written rule.
// It shares no code with the library. A long double holds every float, double and 64-bit integer.

#include <cstdint>
#include <span>
#include <vector>

namespace oracle {

using Value = long double;

inline constexpr std::uint32_t missing = 0xffff'ffffU;

/// A column's distinct values of positive weight, rising. NaN is left out.
class Distribution {
 public:
  /// Empty `weights` means 1 each.
  explicit Distribution(std::span<const Value> column, std::span<const double> weights = {});

  std::vector<Value> values;
  std::vector<Value> below;  ///< The weight before each value, then the total.

  [[nodiscard]] Value weight(std::size_t index) const { return below[index + 1] - below[index]; }
  [[nodiscard]] Value total() const { return below.back(); }
  [[nodiscard]] Value rank(Value value) const;

  /// 0 if there are at most `max_bin` values.
  [[nodiscard]] Value even_share(std::uint32_t max_bin) const;

  /// The rule for cuts.
  [[nodiscard]] std::vector<Value> cuts(std::uint32_t max_bin) const;

  /// The weight in each bin.
  [[nodiscard]] std::vector<Value> bin_weights(std::span<const Value> cuts) const;

  /// The farthest that a cut is from its aim, beyond the weight of one value, as a share of the total.
  /// Runs are read off the cuts: they end at the values that outweigh the even share by more than `tolerance`
  /// (a share of the total), and at those within `tolerance` of it that suit the cuts best.
  /// It is infinite if a value that is surely heavy shares its bin with another such.
  [[nodiscard]] double cut_error(std::span<const Value> cuts, std::uint32_t max_bin, double tolerance) const;
};

/// The number of cuts at or below each value, or `missing` for NaN.
std::vector<std::uint32_t> bins(std::span<const Value> column, std::span<const Value> cuts);

}  // namespace oracle
