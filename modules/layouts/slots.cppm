module;
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <quantbin/api/cuts_view.hpp>
#include <vector>

/// What the host layouts are made of: arrays of narrow integers, and a bitmap beside them.
export module quantbin.layouts:slots;

import quantbin.core;
import quantbin.cuts;

export namespace quantbin {

namespace detail {

/// Calls `visit(T{})` for the unsigned type of `width` bytes.
template <class Visit>
decltype(auto) visit_width(std::uint32_t width, Visit&& visit) {
  switch (width) {
    case 1: return visit(std::uint8_t{});
    case 2: return visit(std::uint16_t{});
    case 4: return visit(std::uint32_t{});
    default: return visit(std::uint64_t{});
  }
}

}  // namespace detail

/// Borrowed unsigned integers of 1, 2, 4 or 8 bytes each.
struct NarrowArray {
  const void* data = nullptr;
  std::uint32_t width = 1;

  /// Calls `use` with a pointer of the stored type, so that a hot loop resolves the width once.
  template <class Use>
  decltype(auto) visit(Use&& use) const {
    return detail::visit_width(width, [&](auto zero) { return use(static_cast<const decltype(zero)*>(data)); });
  }

  [[nodiscard]] std::uint64_t operator[](std::uint64_t index) const {
    return visit([index](const auto* values) { return std::uint64_t{values[index]}; });
  }
};

/// A bit for each slot of a layout, set if its cell is missing. Lowest bit first; null if no bit is set.
struct MissingBitmap {
  const std::uint32_t* words = nullptr;

  [[nodiscard]] bool operator[](std::uint64_t slot) const {
    return words != nullptr && ((words[slot / 32] >> (slot % 32)) & 1U) != 0;
  }
};

namespace detail {

/// The bytes of the narrowest type that holds every number below `count`.
std::uint32_t width_for(std::uint64_t count);

/// The same for every feature's own bins.
std::uint32_t local_bin_width(const Cuts& cuts);

/// For each feature, the bin of a cell that a sparse layout leaves out.
std::vector<std::uint32_t> absent_bins(const Cuts& cuts);

/// Threads may mark neighbouring slots at once.
inline void mark_missing(std::uint32_t& word, std::uint64_t slot, bool missing) {
  const std::uint32_t bit = std::uint32_t{1} << (slot % 32);
  if (missing) {
    std::atomic_ref(word).fetch_or(bit, std::memory_order_relaxed);
  } else {
    std::atomic_ref(word).fetch_and(~bit, std::memory_order_relaxed);
  }
}

/// Splits rows into tasks of some 64,000 slots, whatever the thread count.
struct RowBlocks {
  RowBlocks(std::uint64_t row_count, std::uint64_t slots_in_row)
      : rows(row_count), size(divide_up(65'536, slots_in_row + 1)) {}

  [[nodiscard]] std::size_t count() const { return divide_up(rows, size); }
  [[nodiscard]] std::uint64_t first(std::size_t block) const { return block * size < rows ? block * size : rows; }

  std::uint64_t rows;
  std::uint64_t size;
};

/// Calls `visit(feature, bin)` for each cell of the row that differs from what `absent_bins` implies.
template <class View, class Visit>
void for_each_unusual(const View& page, std::uint64_t row, const std::vector<std::uint32_t>& absent, Visit&& visit) {
  page.for_each_stored(row, [&](std::uint32_t feature, std::uint32_t bin) {
    if (bin != absent[feature]) visit(feature, bin);
  });
}

}  // namespace detail
}  // namespace quantbin
