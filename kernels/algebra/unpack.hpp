#pragma once

// What both policies need to write a page's bins as plain integers, in which a missing cell has all bits set.

#include <cstdint>
#include <quantbin/api/ellpack_view.hpp>

namespace quantbin::detail {

/// `missing_bin` is -1, and no bin reaches 2^31.
template <class Bin>
QUANTBIN_PORTABLE Bin unpacked(std::uint32_t bin) {
  return static_cast<Bin>(static_cast<std::int32_t>(bin));
}

/// The cells of a page in a dense layout, numbered row-major.
class DenseCells {
 public:
  explicit DenseCells(const EllpackView& page)
      : words_(page.words),
        bits_(page.format.bits),
        null_symbol_(page.format.layout == EllpackLayout::dense ? missing_bin : page.format.null_symbol) {}

  [[nodiscard]] QUANTBIN_PORTABLE std::uint32_t bin(std::uint64_t cell) const {
    const std::uint32_t symbol = EllpackView{words_, {.bits = bits_, .stride = 1}}.symbol(cell, 0);
    return symbol | (symbol == null_symbol_ ? missing_bin : 0);
  }

 private:
  const std::uint32_t* words_;
  std::uint32_t bits_;
  std::uint32_t null_symbol_;
};

}  // namespace quantbin::detail
