#pragma once

#include <memory>
#include <quantbin/api/batch.hpp>
#include <quantbin/api/policy.hpp>
#include <quantbin/host/host.hpp>
#include <vector>

namespace quantbin::host {

/// Copies of short sparse batches, held back until they have enough entries to be worth a sweep of the features.
class SparseBuffer {
 public:
  explicit SparseBuffer(const Host& policy) : policy_(policy) {}

  /// Its rows and their entries.
  [[nodiscard]] std::uint64_t size() const { return size_; }

  /// Whether the batch has the same type of values as those held, and weights only if they do.
  [[nodiscard]] bool suits(const BatchView& batch) const;

  /// Takes a checked batch that suits it, of a size below 2^32. It changes nothing if it throws.
  void append(const BatchView& batch, const detail::MissingKeys& its_missing);

  /// The rows in order, in a few batches that borrow from this object.
  [[nodiscard]] std::vector<BatchView> batches() const;

  /// What is missing in them.
  [[nodiscard]] const detail::MissingKeys& missing() const { return *missing_; }

  void clear();

 private:
  /// Compressed rows, with room for more.
  struct Chunk {
    Buffer<std::uint32_t, Host> offsets;
    Buffer<std::uint32_t, Host> indices;
    Buffer<std::byte, Host> values;
    Buffer<double, Host> weights;
    std::uint64_t rows = 0;
    std::uint64_t entries = 0;
  };

  Chunk& chunk_for(std::uint64_t rows, std::uint64_t entries);

  Host policy_;
  std::vector<Chunk> chunks_;
  std::unique_ptr<const detail::MissingKeys> missing_;
  ElementType type_{};
  bool weighted_ = false;
  std::uint64_t cols_ = 0;
  std::uint64_t rows_ = 0;
  std::uint64_t size_ = 0;
};

}  // namespace quantbin::host
