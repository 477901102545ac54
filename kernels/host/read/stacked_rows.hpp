#pragma once

// Reading a tile costs as much for each column as dozens of its cells do. So matrices of a few rows each are first
// copied one below another, a tile at a time.

#include <quantbin/api/function_ref.hpp>
#include <quantbin/api/policy.hpp>
#include <quantbin/host/host.hpp>
#include <quantbin/host/read/chunked_batch.hpp>

namespace quantbin::host {

struct TileRange {
  std::uint64_t first_row;
  std::size_t rows;
  std::uint64_t first_col;
  std::size_t cols;
};

/// One thread's scratch.
class StackedRows {
 public:
  /// Chunks that are this long on average are read as they are.
  static constexpr std::size_t long_chunk_rows = 96;

  explicit StackedRows(const Host& policy) : cells_(policy) {}

  /// Takes a batch, a range of it, and the number that the range's first row has in the chunked batch.
  using Visit = detail::FunctionRef<void(const BatchView&, TileRange, std::uint64_t)>;

  /// Visits parts that cover the range. A part is a chunk, or a copy of several in which the columns keep their
  /// numbers. A copy has no cells outside the part, and no weights.
  void for_each_part(const ChunkedBatch& batch, TileRange range, Visit visit);

 private:
  Buffer<std::byte, Host> cells_;
};

}  // namespace quantbin::host
