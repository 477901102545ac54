#pragma once

#include <quantbin/api/batch.hpp>
#include <quantbin/api/policy.hpp>
#include <quantbin/host/host.hpp>
#include <span>

namespace quantbin::host {

/// A batch's weights as whole numbers of a small unit, rounded up, so that they add up the same in any order.
/// The unit is about 2^-38 of the mean, and the batch adds up to less than 2^62 of them.
class FixedWeights {
 public:
  /// More rows would take too much memory, and need too coarse a unit.
  static constexpr std::uint64_t most_rows = std::uint64_t{1} << 22U;

  explicit FixedWeights(const Host& policy) : units_(policy), before_(policy) {}

  /// False if the weights are too extreme. It keeps the last batch's unit if that will do, so that counts can go on.
  bool load(const BatchView& batch);

  /// For each row.
  [[nodiscard]] const std::uint64_t* units() const { return units_.data(); }
  [[nodiscard]] double unit() const { return unit_; }
  [[nodiscard]] bool has_zeros() const { return has_zeros_; }

  /// How many rows of equal weight would vary as much: Kish's effective sample size.
  [[nodiscard]] double effective_rows() const { return effective_rows_; }

  /// Draws a row from each of so many equal stretches of the weight.
  void sample(std::span<std::uint32_t> rows) const;

 private:
  static constexpr std::size_t group_rows = 8;

  Buffer<std::uint64_t, Host> units_;
  Buffer<std::uint64_t, Host> before_;  ///< For each group of rows and the end: the units in the groups before.
  std::size_t groups_ = 0;
  double unit_ = 0;
  double effective_rows_ = 0;
  bool has_zeros_ = false;
};

}  // namespace quantbin::host
