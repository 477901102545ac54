module;
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <memory>
#include <quantbin/api/source.hpp>
#include <ranges>
#include <string>
#include <utility>
#include <vector>

export module quantbin.adapters:csc;

import :csr;
import :shared_batch;

export namespace quantbin {

struct CscOptions {
  RowData row_data{};                ///< Borrowed, as in `{.weights = ArrayView::of(weights)}`.
  std::vector<std::string> names{};  ///< Empty, or one per column.
  /// About how many entries are transposed at a time. It is raised to the column count, and to a sixteenth of
  /// the table if a column's indices are out of order, so that reading stays linear in time.
  std::uint64_t block_entries = std::uint64_t{1} << 22U;
};

namespace detail {

/// One pass over a CSC table. Making one checks the offsets and indices.
class CscCursor {
 public:
  CscCursor() = default;
  CscCursor(const SparseView& cells, std::uint64_t rows, const CscOptions& options);

  std::shared_ptr<const BatchView> next();

 private:
  struct Plan;
  struct Block;
  std::shared_ptr<const Plan> plan_;
  std::shared_ptr<Block> block_;
  std::size_t next_block_ = 0;
};

}  // namespace detail

/// Compressed sparse columns in host memory, read as blocks of compressed rows. See `csc`.
class Csc {
 public:
  static constexpr bool stable = true;
  using Iterator = detail::CursorIterator<detail::CscCursor, true>;

  /// The offsets of `cells` are the columns', and its indices are rows.
  Csc(const SparseView& cells, std::uint64_t rows, CscOptions options = {})
      : cells_(cells), rows_(rows), options_(std::move(options)) {}

  [[nodiscard]] std::uint64_t rows() const { return rows_; }
  [[nodiscard]] Iterator begin() const { return Iterator(detail::CscCursor(cells_, rows_, options_)); }
  [[nodiscard]] std::default_sentinel_t end() const { return {}; }

 private:
  SparseView cells_;
  std::uint64_t rows_;
  CscOptions options_;
};

/// Column c holds entries offsets[c] to offsets[c + 1] of `indices` and `values`, which are borrowed.
/// A column's row indices may come in any order but may not repeat. They are checked when the table is read.
template <IndexArray Offsets, IndexArray Indices, BorrowedArray Values>
  requires Element<std::ranges::range_value_t<Values>>
[[nodiscard]] Csc csc(Offsets&& offsets, Indices&& indices, Values&& values, std::uint64_t rows,
                      CscOptions options = {}) {
  return {{ArrayView::of(offsets), ArrayView::of(indices), ArrayView::of(values)}, rows, std::move(options)};
}

}  // namespace quantbin
