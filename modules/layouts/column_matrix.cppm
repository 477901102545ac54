module;
#include <cstddef>
#include <cstdint>
#include <quantbin/api/cuts_view.hpp>
#include <quantbin/api/internals.hpp>
#include <quantbin/host/operations.hpp>

export module quantbin.layouts:column_matrix;

import quantbin.core;
import quantbin.policies;
import quantbin.cuts;
import quantbin.pages;
import :slots;

export namespace quantbin {

/// A column matrix, borrowed. Trivially copyable; rows count from the page's first.
/// A dense column has a slot for each row. A sparse one has fewer, and a row id for each.
struct ColumnMatrixView {
  std::uint64_t rows = 0;
  std::uint64_t first_row = 0;
  Absent absent = Absent::missing;
  const std::uint64_t* slot_offsets = nullptr;    ///< Feature f has slots [f] to [f + 1].
  NarrowArray bins{};                             ///< Per slot: the feature's own bin, or 0 if the cell is missing.
  MissingBitmap missing{};                        ///< Per slot.
  const std::uint64_t* row_id_offsets = nullptr;  ///< Feature f has row ids [f] to [f + 1]; none if it is dense.
  NarrowArray row_ids{};                          ///< Rising within a column.
  CutsView cuts{};

  [[nodiscard]] std::uint64_t slots(std::uint32_t feature) const {
    return slot_offsets[feature + 1] - slot_offsets[feature];
  }

  [[nodiscard]] bool is_sparse(std::uint32_t feature) const { return slots(feature) < rows; }

  /// The bin of a cell that a sparse column leaves out.
  [[nodiscard]] std::uint32_t absent_bin(std::uint32_t feature) const {
    return absent == Absent::zero ? cuts.bin(feature, 0) : missing_bin;
  }

  /// The cell's bin within its feature, or `missing_bin`. A binary search in a sparse column.
  [[nodiscard]] std::uint32_t bin(std::uint64_t row, std::uint32_t feature) const {
    if (!is_sparse(feature)) return bin_in(slot_offsets[feature] + row);
    const std::uint64_t first = row_id_offsets[feature];
    const std::uint64_t at =
        detail::first_where(0, slots(feature), [&](std::uint64_t i) { return row_ids[first + i] >= row; });
    return at < slots(feature) && row_ids[first + at] == row ? bin_in(slot_offsets[feature] + at) : absent_bin(feature);
  }

  /// Calls `visit(row, bin)` for each cell that the column stores, in row order. The bin may be
  /// `missing_bin`; cells not visited have `absent_bin(feature)`.
  template <class Visit>
  void for_each_in_column(std::uint32_t feature, Visit&& visit) const {
    const bool sparse = is_sparse(feature);
    for (std::uint64_t at = 0, count = slots(feature); at < count; ++at) {
      visit(sparse ? row_ids[row_id_offsets[feature] + at] : at, bin_in(slot_offsets[feature] + at));
    }
  }

  /// Calls `visit(feature, bin)` for every cell of the row, at the cost of `bin` for each.
  template <class Visit>
  void for_each_stored(std::uint64_t row, Visit&& visit) const {
    for (std::uint32_t feature = 0; feature < cuts.features; ++feature) visit(feature, bin(row, feature));
  }

 private:
  [[nodiscard]] std::uint32_t bin_in(std::uint64_t slot) const {
    return missing[slot] ? missing_bin : static_cast<std::uint32_t>(bins[slot]);
  }
};

namespace detail {

/// The memory of a column matrix; `ColumnMatrixView` says what it holds. Widths follow from the cuts and rows.
struct ColumnMatrixParts {
  Buffer<std::uint64_t, Host> slot_offsets{Host()};
  Buffer<std::byte, Host> bins{Host()};
  Buffer<std::uint32_t, Host> missing{Host()};  ///< Empty, or a bit for each slot.
  Buffer<std::uint64_t, Host> row_id_offsets{Host()};
  Buffer<std::byte, Host> row_ids{Host()};
};

}  // namespace detail

/// Columns of bins in host memory, for partitioning rows by a split. Move-only and immutable.
class ColumnMatrix {
 public:
  /// Adopts the parts. Throws `DataError` unless sizes and offsets agree; bins and row ids are trusted.
  ColumnMatrix(Cuts cuts, PageExtent extent, detail::ColumnMatrixParts parts);

  /// Valid while the matrix lives, even if it is moved.
  [[nodiscard]] const ColumnMatrixView& view() const { return view_; }

  [[nodiscard]] const Cuts& cuts() const { return cuts_; }
  [[nodiscard]] const PageExtent& extent() const { return extent_; }
  [[nodiscard]] std::uint64_t rows() const { return extent_.rows; }
  [[nodiscard]] std::uint64_t first_row() const { return extent_.first_row; }
  [[nodiscard]] std::uint64_t unseen() const { return extent_.unseen; }
  [[nodiscard]] std::uint32_t features() const { return cuts_.features(); }
  [[nodiscard]] const Host& policy() const { return parts_.slot_offsets.policy(); }
  [[nodiscard]] std::size_t bytes() const;

 private:
  friend detail::Access;
  [[nodiscard]] const detail::ColumnMatrixParts& internals() const { return parts_; }

  Cuts cuts_;
  PageExtent extent_;
  detail::ColumnMatrixParts parts_;
  ColumnMatrixView view_;
};

}  // namespace quantbin
