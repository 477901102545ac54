#pragma once

#include <quantbin/api/batch.hpp>
#include <quantbin/api/policy.hpp>
#include <quantbin/host/host.hpp>

namespace quantbin::host {

/// A batch's weights as whole numbers of a small unit, rounded up, so that they add up the same in any order.
/// The unit is about 2^-38 of the mean, and the batch adds up to less than 2^62 of them.
class FixedWeights {
 public:
  /// More rows would take too much memory, and need too coarse a unit.
  static constexpr std::uint64_t most_rows = std::uint64_t{1} << 22U;

  explicit FixedWeights(const Host& policy) : before_(policy) {}

  /// False if the weights are too extreme. It keeps the last batch's unit if that will do, so that counts can go on.
  bool load(const BatchView& batch);

  /// For each row and the end: the units in the rows before.
  [[nodiscard]] const std::uint64_t* before() const { return before_.data(); }
  [[nodiscard]] double unit() const { return unit_; }

  /// How many rows of equal weight would vary as much: Kish's effective sample size.
  [[nodiscard]] double effective_rows() const { return effective_rows_; }

 private:
  Buffer<std::uint64_t, Host> before_;
  double unit_ = 0;
  double effective_rows_ = 0;
};

}  // namespace quantbin::host
