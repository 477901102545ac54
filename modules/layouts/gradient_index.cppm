module;
#include <cstddef>
#include <cstdint>
#include <quantbin/api/cuts_view.hpp>
#include <quantbin/api/internals.hpp>
#include <quantbin/host/operations.hpp>
#include <span>

export module quantbin.layouts:gradient_index;

import quantbin.core;
import quantbin.policies;
import quantbin.cuts;
import quantbin.pages;
import :slots;

export namespace quantbin {

enum class IndexLayout : std::uint8_t {
  dense,        ///< Slot row x features + f holds feature f's own bin.
  sparse,       ///< A row's slots hold global bins, rising. An absent cell is missing.
  sparse_zero,  ///< The same, but an absent cell is in the bin of zero.
};

/// A gradient index, borrowed. Trivially copyable; rows count from the page's first.
/// A slot whose cell is missing holds its feature's first bin, and has its bit in `missing` set.
struct GradientIndexView {
  IndexLayout layout = IndexLayout::dense;
  std::uint64_t rows = 0;
  std::uint64_t first_row = 0;
  NarrowArray bins{};                          ///< Of 1, 2 or 4 bytes.
  const std::uint64_t* row_offsets = nullptr;  ///< Row r has slots [r] to [r + 1]. Null if dense.
  MissingBitmap missing{};
  const std::uint64_t* hits = nullptr;  ///< The rows in each global bin, absent zeros included.
  CutsView cuts{};

  [[nodiscard]] bool is_sparse() const { return layout != IndexLayout::dense; }

  /// Takes any row up to and including `rows`.
  [[nodiscard]] std::uint64_t first_slot(std::uint64_t row) const {
    return is_sparse() ? row_offsets[row] : row * cuts.features;
  }

  /// The bin of a cell that a sparse row leaves out.
  [[nodiscard]] std::uint32_t absent_bin(std::uint32_t feature) const {
    return layout == IndexLayout::sparse_zero ? cuts.bin(feature, 0) : missing_bin;
  }

  /// The cell's bin within its feature, or `missing_bin`. A binary search in the sparse layouts.
  [[nodiscard]] std::uint32_t bin(std::uint64_t row, std::uint32_t feature) const {
    if (!is_sparse()) return bin_in(first_slot(row) + feature, 0);
    const std::uint32_t first = cuts.offsets[feature];
    const std::uint64_t end = row_offsets[row + 1];
    const std::uint64_t slot =
        detail::first_where(row_offsets[row], end, [&](std::uint64_t at) { return bins[at] >= first; });
    return slot < end && bins[slot] < cuts.offsets[feature + 1] ? bin_in(slot, first) : absent_bin(feature);
  }

  /// Calls `visit(feature, bin)` for each cell that the row stores, in feature order. The bin may be
  /// `missing_bin`; cells not visited have `absent_bin(feature)`.
  template <class Visit>
  void for_each_stored(std::uint64_t row, Visit&& visit) const {
    std::uint32_t feature = 0;
    for (std::uint64_t slot = first_slot(row), end = first_slot(row + 1); slot < end; ++slot, ++feature) {
      if (is_sparse()) {
        feature = static_cast<std::uint32_t>(detail::first_where(
            feature, cuts.features - 1, [&](std::uint64_t at) { return cuts.offsets[at + 1] > bins[slot]; }));
      }
      visit(feature, bin_in(slot, is_sparse() ? cuts.offsets[feature] : 0));
    }
  }

  /// Calls `visit(feature, bin)` for each cell of the row that is not missing, in feature order.
  template <class Visit>
  void for_each_present(std::uint64_t row, Visit&& visit) const {
    std::uint32_t next = layout == IndexLayout::sparse_zero ? 0 : cuts.features;
    const auto offer = [&](std::uint32_t feature, std::uint32_t its_bin) {
      if (its_bin != missing_bin) visit(feature, its_bin);
    };
    const auto offer_through = [&](std::uint32_t feature, std::uint32_t its_bin) {
      for (; next < feature; ++next) offer(next, absent_bin(next));
      if (next == feature) ++next;
      offer(feature, its_bin);
    };
    for_each_stored(row, offer_through);
    for (; next < cuts.features; ++next) offer(next, absent_bin(next));
  }

 private:
  [[nodiscard]] std::uint32_t bin_in(std::uint64_t slot, std::uint32_t first_bin) const {
    return missing[slot] ? missing_bin : static_cast<std::uint32_t>(bins[slot]) - first_bin;
  }
};

namespace detail {

/// The memory of a gradient index; `GradientIndexView` says what it holds. Widths follow from the cuts.
struct GradientIndexParts {
  IndexLayout layout = IndexLayout::dense;
  Buffer<std::byte, Host> bins{Host()};
  Buffer<std::uint64_t, Host> row_offsets{Host()};  ///< Empty if dense.
  Buffer<std::uint32_t, Host> missing{Host()};      ///< Empty, or a bit for each slot.
  Buffer<std::uint64_t, Host> hits{Host()};
};

std::uint32_t bin_width(const Cuts& cuts, IndexLayout layout);

}  // namespace detail

/// Rows of 8, 16 or 32-bit bins in host memory, for building histograms. Move-only and immutable.
class GradientIndex {
 public:
  /// Adopts the parts. Throws `DataError` unless sizes, offsets and hits agree; the bins themselves are trusted.
  GradientIndex(Cuts cuts, PageExtent extent, detail::GradientIndexParts parts);

  /// Valid while the index lives, even if it is moved.
  [[nodiscard]] const GradientIndexView& view() const { return view_; }

  [[nodiscard]] const Cuts& cuts() const { return cuts_; }
  [[nodiscard]] const PageExtent& extent() const { return extent_; }
  [[nodiscard]] IndexLayout layout() const { return parts_.layout; }
  [[nodiscard]] std::uint64_t rows() const { return extent_.rows; }
  [[nodiscard]] std::uint64_t first_row() const { return extent_.first_row; }
  [[nodiscard]] std::uint64_t unseen() const { return extent_.unseen; }
  [[nodiscard]] std::uint32_t features() const { return cuts_.features(); }
  [[nodiscard]] std::span<const std::uint64_t> hits() const { return parts_.hits.span(); }
  [[nodiscard]] const Host& policy() const { return parts_.hits.policy(); }
  [[nodiscard]] std::size_t bytes() const;

  /// The cells that are not missing, in all features or in one.
  [[nodiscard]] std::uint64_t present() const;
  [[nodiscard]] std::uint64_t present(std::uint64_t feature) const;

 private:
  friend detail::Access;
  [[nodiscard]] const detail::GradientIndexParts& internals() const { return parts_; }

  Cuts cuts_;
  PageExtent extent_;
  detail::GradientIndexParts parts_;
  GradientIndexView view_;
};

}  // namespace quantbin
