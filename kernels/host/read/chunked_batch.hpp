#pragma once

#include <algorithm>
#include <cstdint>
#include <quantbin/api/batch.hpp>
#include <span>
#include <vector>

namespace quantbin::host {

/// Some rows of one chunk.
struct ChunkRows {
  const BatchView* batch;
  std::uint64_t first;  ///< In the chunk.
  std::uint64_t count;
  std::uint64_t first_of_all;  ///< The same row in the chunked batch.
};

/// Borrowed batches, read as one. They have the same domains. All or none have weights, and all or none are sparse.
class ChunkedBatch {
 public:
  explicit ChunkedBatch(std::span<const BatchView> chunks) : chunks_(chunks), rows_(chunks.front().rows) {
    for (const BatchView& chunk : chunks.subspan(1)) {
      later_starts_.push_back(rows_);
      rows_ += chunk.rows;
    }
  }

  explicit ChunkedBatch(const BatchView& batch) : ChunkedBatch({&batch, 1}) {}

  [[nodiscard]] const BatchView& front() const { return chunks_.front(); }
  [[nodiscard]] std::size_t chunks() const { return chunks_.size(); }
  [[nodiscard]] std::uint64_t rows() const { return rows_; }
  [[nodiscard]] std::uint64_t cols() const { return front().cols; }
  [[nodiscard]] Domain domain(std::uint64_t col) const { return front().domain(col); }
  [[nodiscard]] bool weighted() const { return front().weighted(); }

  [[nodiscard]] ChunkedBatch slice(std::uint64_t first, std::uint64_t count) const {
    ChunkedBatch part = *this;
    part.skipped_ += first;
    part.rows_ = count;
    return part;
  }

  /// Calls `visit(ChunkRows)` for each chunk that has some of these rows, in order.
  template <class Visit>
  void for_each_chunk(std::uint64_t first, std::uint64_t count, const Visit& visit) const {
    auto at =
        static_cast<std::size_t>(std::ranges::upper_bound(later_starts_, skipped_ + first) - later_starts_.begin());
    for (const std::uint64_t end = first + count; first < end; ++at) {
      const std::uint64_t within = skipped_ + first - (at == 0 ? 0 : later_starts_[at - 1]);
      const ChunkRows part{&chunks_[at], within, std::min(chunks_[at].rows - within, end - first), first};
      if (part.count != 0) visit(part);
      first += part.count;
    }
  }

 private:
  std::span<const BatchView> chunks_;
  std::vector<std::uint64_t> later_starts_;  ///< The first row of each chunk but the first.
  std::uint64_t skipped_ = 0;
  std::uint64_t rows_;
};

}  // namespace quantbin::host
