#pragma once

#include <quantbin/api/operations.hpp>
#include <quantbin/cuda/runtime/runtime.hpp>
#include <vector>

namespace quantbin::gpu {

/// Gathers the cells and weights of short dense or columnar batches, column by column, until they make a tall one.
/// Its memory grows with what it holds.
class InsertBuffer {
 public:
  explicit InsertBuffer(const Cuda& policy) : cells_(policy), validity_(policy), weights_(policy) {}

  /// How many rows like the batch's fill a quarter of the scratch.
  [[nodiscard]] static std::uint64_t rows_in_scratch(const Cuda& policy, const BatchView& batch);

  [[nodiscard]] std::uint64_t rows() const { return rows_; }

  /// Whether the batch has the same kinds of column, and weights or none, as what is held. True if nothing is.
  [[nodiscard]] bool matches(const BatchView& batch) const;

  /// Appends a matching batch. The rows must then be at most `most_rows`, which bounds the buffer's growth.
  void append(const BatchView& batch, const detail::MissingKeys& missing, detail::FingerprintTarget fingerprint,
              std::uint64_t most_rows);

  /// What is held, with the keys that it had. Missing cells are NaN or null, so no other missing value applies.
  [[nodiscard]] BatchView batch();

  /// Frees the memory too.
  void clear();

 private:
  void reserve(const BatchView& batch, std::uint64_t capacity);

  DeviceBuffer<std::byte> cells_;
  DeviceBuffer<std::uint8_t> validity_;
  DeviceBuffer<double> weights_;
  std::vector<ColumnView> columns_;
  std::uint64_t rows_ = 0;
  std::uint64_t capacity_ = 0;     ///< In rows; a multiple of 32, so that every column starts a sector.
  std::uint64_t rows_before_ = 0;  ///< What it held when last cleared, and will likely hold again.
};

}  // namespace quantbin::gpu
