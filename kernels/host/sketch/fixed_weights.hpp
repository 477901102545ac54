#pragma once

#include <quantbin/api/policy.hpp>
#include <quantbin/host/host.hpp>
#include <quantbin/host/read/chunked_batch.hpp>
#include <span>

namespace quantbin::host {

/// Reads a batch's weights as whole numbers of a small unit, rounded up, so that they add up the same in any order.
/// The unit is about 2^-38 of the mean, and the batch adds up to less than 2^62 of them.
class FixedWeights {
 public:
  /// More rows would need too coarse a unit.
  static constexpr std::uint64_t most_rows = std::uint64_t{1} << 22U;

  explicit FixedWeights(const Host& policy) : before_(policy) {}

  /// Chooses the unit, and is false if the weights are too extreme for one. It keeps the last batch's unit if that
  /// will do, so that counts can go on.
  bool fit(const ChunkedBatch& batch);

  /// Writes the units of at most `TileReader::piece_rows` rows of a chunk, from `first`.
  void load(const BatchView& chunk, std::uint64_t first, std::span<std::uint64_t> units) const;

  [[nodiscard]] double unit() const { return unit_; }
  [[nodiscard]] bool has_zeros() const { return has_zeros_; }

  /// How many rows of equal weight would vary as much: Kish's effective sample size.
  [[nodiscard]] double effective_rows() const { return effective_rows_; }

  /// The heaviest row's part of the total weight.
  [[nodiscard]] double heaviest_part() const { return heaviest_part_; }

  /// Draws a row of the fitted batch from each of so many equal stretches of its weight.
  void sample(const ChunkedBatch& batch, std::span<std::uint32_t> rows) const;

 private:
  static constexpr std::size_t group_rows = 16;

  Buffer<double, Host> before_;  ///< For each group of rows and the end: the weight of the groups before.
  double unit_ = 0;
  double effective_rows_ = 0;
  double heaviest_part_ = 0;
  bool has_zeros_ = false;
};

}  // namespace quantbin::host
