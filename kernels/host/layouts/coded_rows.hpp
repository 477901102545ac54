#pragma once

// A dense page's rows as XGBoost holds them, under codes of its own.

#include <cstddef>
#include <cstdint>
#include <quantbin/api/ellpack_view.hpp>
#include <quantbin/api/function_ref.hpp>
#include <quantbin/host/host.hpp>
#include <quantbin/host/layouts/coded_columns.hpp>
#include <span>
#include <vector>

namespace quantbin::detail {

struct RowCoding {
  std::span<const CodedColumn> columns;    ///< One for each feature.
  std::span<const std::uint32_t> offsets;  ///< Of each feature's codes among all, and then their total.
  /// No page of the table has a missing cell, so rows hold codes as wide as the columns'. Otherwise they hold each
  /// present cell's place among all codes, in 32 bits.
  bool complete = true;
};

struct CellCounts {
  std::vector<std::uint64_t> by_code;  ///< By their places among all codes.
  std::vector<std::uint32_t> missing;  ///< A bit for each cell, a column at a time, highest first.
};

/// It borrows its arguments, and holds only a block of rows for each thread.
class CodedRows {
 public:
  using Write = FunctionRef<void(std::uint64_t offset, std::span<const std::byte> bytes)>;

  CodedRows(const Host& policy, const EllpackView& page, const RowCoding& coding);

  [[nodiscard]] std::uint64_t present() const { return block_starts_.back(); }

  /// Writes where each row's present cells end, in 64 bits, and those cells. Threads call `write` at once.
  [[nodiscard]] CellCounts write(std::uint64_t ends_at, std::uint64_t cells_at, Write write) const;

 private:
  const Host& policy_;
  EllpackView page_;
  RowCoding coding_;
  std::vector<std::uint64_t> block_starts_;  ///< The present cells before each block, and then in all.
};

}  // namespace quantbin::detail
