#pragma once

#include <cstdint>
#include <quantbin/api/cuts_view.hpp>

namespace quantbin {

enum class EllpackLayout : std::uint8_t {
  dense,               ///< Slot f holds feature f's bin.
  dense_with_missing,  ///< The same, or the null symbol.
  sparse,              ///< A row's global bins in rising order, then null symbols. An absent cell is missing.
  /// As `sparse`, but an absent cell is zero. Each feature has one more symbol after its bins, for a
  /// missing cell, so feature f's symbols start at offsets[f] + f.
  sparse_zero,
};

/// How a page's symbols are laid out. Symbol i takes `bits` bits from bit i x `bits`, counted from
/// the lowest bit of the first 32-bit word; rows are not padded.
struct EllpackFormat {
  EllpackLayout layout = EllpackLayout::dense;
  std::uint32_t bits = 1;
  std::uint32_t stride = 0;  ///< Symbols in a row.
  std::uint32_t null_symbol = 0;

  [[nodiscard]] QUANTBIN_PORTABLE bool is_sparse() const { return layout >= EllpackLayout::sparse; }

  /// The words that hold `rows` rows, with one spare so that any symbol can be read from a pair.
  [[nodiscard]] QUANTBIN_PORTABLE std::uint64_t words(std::uint64_t rows) const {
    return detail::divide_up(rows * stride * bits, 32) + 1;
  }

  friend bool operator==(const EllpackFormat&, const EllpackFormat&) = default;
};

/// A packed page for host or device code. Trivially copyable; rows count from the page's first.
struct EllpackView {
  const std::uint32_t* words = nullptr;
  EllpackFormat format{};
  std::uint64_t rows = 0;
  std::uint64_t first_row = 0;  ///< The page's place in the whole table.
  CutsView cuts{};

  [[nodiscard]] QUANTBIN_PORTABLE std::uint32_t symbol(std::uint64_t row, std::uint32_t slot) const {
    const std::uint64_t bit = (row * format.stride + slot) * format.bits;
    const std::uint64_t pair = words[bit / 32] | (std::uint64_t{words[bit / 32 + 1]} << 32U);
    return static_cast<std::uint32_t>((pair >> (bit % 32)) & ((std::uint64_t{1} << format.bits) - 1));
  }

  /// In the sparse layouts, the symbol of the feature's first bin.
  [[nodiscard]] QUANTBIN_PORTABLE std::uint32_t first_symbol(std::uint32_t feature) const {
    return cuts.offsets[feature] + (format.layout == EllpackLayout::sparse_zero ? feature : 0);
  }

  /// The bin of a cell that a sparse row leaves out.
  [[nodiscard]] QUANTBIN_PORTABLE std::uint32_t absent_bin(std::uint32_t feature) const {
    return format.layout == EllpackLayout::sparse_zero ? cuts.bin(feature, 0) : missing_bin;
  }

  /// The cell's bin within its feature, or `missing_bin`. A binary search in the sparse layouts.
  [[nodiscard]] QUANTBIN_PORTABLE std::uint32_t bin(std::uint64_t row, std::uint32_t feature) const {
    if (!format.is_sparse()) return dense_bin(symbol(row, feature));
    const std::uint32_t first = first_symbol(feature);
    const std::uint64_t slot = detail::first_where(
        0, format.stride, [&](std::uint64_t at) { return symbol(row, static_cast<std::uint32_t>(at)) >= first; });
    const std::uint32_t found = slot < format.stride ? symbol(row, static_cast<std::uint32_t>(slot)) : missing_bin;
    return found < first_symbol(feature + 1) ? sparse_bin(found, feature) : absent_bin(feature);
  }

  /// Calls `visit(feature, bin)` for each cell that the row stores, in feature order. The bin may be
  /// `missing_bin`; cells not visited have `absent_bin(feature)`.
  template <class Visit>
  QUANTBIN_PORTABLE void for_each_stored(std::uint64_t row, Visit&& visit) const {
    std::uint32_t feature = 0;
    for (std::uint32_t slot = 0; slot < format.stride; ++slot) {
      const std::uint32_t stored = symbol(row, slot);
      if (!format.is_sparse()) {
        visit(slot, dense_bin(stored));
        continue;
      }
      if (stored == format.null_symbol) return;
      feature = static_cast<std::uint32_t>(detail::first_where(feature, cuts.features, [&](std::uint64_t at) {
        return first_symbol(static_cast<std::uint32_t>(at) + 1) > stored;
      }));
      visit(feature, sparse_bin(stored, feature));
    }
  }

  /// Calls `visit(feature, bin)` for each cell of the row that is not missing, in feature order.
  template <class Visit>
  QUANTBIN_PORTABLE void for_each_present(std::uint64_t row, Visit&& visit) const {
    const auto offer = [&](std::uint32_t feature, std::uint32_t its_bin) {
      if (its_bin != missing_bin) visit(feature, its_bin);
    };
    if (format.layout != EllpackLayout::sparse_zero) return for_each_stored(row, offer);
    std::uint32_t next = 0;
    const auto offer_through = [&](std::uint32_t feature, std::uint32_t its_bin) {
      for (; next < feature; ++next) offer(next, absent_bin(next));
      offer(next++, its_bin);
    };
    for_each_stored(row, offer_through);
    for (; next < cuts.features; ++next) offer(next, absent_bin(next));
  }

 private:
  [[nodiscard]] QUANTBIN_PORTABLE std::uint32_t dense_bin(std::uint32_t stored) const {
    return format.layout == EllpackLayout::dense_with_missing && stored == format.null_symbol ? missing_bin : stored;
  }

  [[nodiscard]] QUANTBIN_PORTABLE std::uint32_t sparse_bin(std::uint32_t stored, std::uint32_t feature) const {
    const std::uint32_t local = stored - first_symbol(feature);
    return local == cuts.bins(feature) ? missing_bin : local;
  }
};

namespace detail {

/// The least and the greatest key within a feature's range, in the domain of the cells that are compared with it.
struct KeyRange {
  std::uint64_t low;
  std::uint64_t high;

  [[nodiscard]] QUANTBIN_PORTABLE bool is_below(std::uint64_t key) const { return key < low; }
  [[nodiscard]] QUANTBIN_PORTABLE bool is_above(std::uint64_t key) const { return key > high; }
};

/// Asks a packer to count, for each feature, the cells that lie outside what the cuts were made from. Both arrays are
/// in the policy's memory, and are null if that is not wanted.
///
/// Where absent cells are zero, a packer does not visit them. If zero is outside a feature, it subtracts 1 from zero's
/// counter, modulo 2^64, for each cell that a sparse row does store there, and the caller adds the number of rows.
struct OutsideTarget {
  const KeyRange* ranges = nullptr;   ///< For each feature. That of a categorical one holds every key.
  std::uint64_t* counters = nullptr;  ///< From `first_counter`: cells that are unseen or below, then those above.
};

QUANTBIN_PORTABLE inline std::uint64_t first_counter(std::uint64_t feature) { return 2 * feature; }

/// Where packed rows go: row `first_row` onward of a page with room for them.
struct PackTarget {
  std::uint32_t* words = nullptr;
  EllpackFormat format{};
  std::uint64_t first_row = 0;
  OutsideTarget outside{};
};

/// What packing a batch came across. If `missing` is set and the layout is `dense`, the rows
/// written, and what was added to the counters, are unusable and must be packed again in a wider format.
struct PackReport {
  bool missing = false;
  std::uint64_t unseen = 0;  ///< Cells whose category the cuts lack.
};

}  // namespace detail
}  // namespace quantbin
