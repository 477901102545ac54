#pragma once

// Vector loops that lay out bins as a page's symbols, and read them back. Each call picks the best instruction set of
// the running processor. `Symbol` is an unsigned integer of 8, 16 or 32 bits.

#include <cstddef>
#include <cstdint>
#include <span>

namespace quantbin::host {

template <class Symbol>
void narrow_bins(std::span<const std::uint32_t> bins, Symbol* symbols);

/// The bytes that `columns_to_rows` moves at a time.
inline constexpr std::size_t symbol_block_bytes = 16;

/// Turns columns that are `pitch` symbols apart into rows. It works in whole square blocks, so it reads up to a block
/// past the last column and the last row, and writes up to a block of rows past the end.
template <class Symbol>
void columns_to_rows(const Symbol* columns, std::size_t pitch, std::size_t rows, std::size_t cols, Symbol* out);

/// Lays out rows of `stride` symbols, each filled up with `filler`. Row r has the symbols from `offsets[r]` up to the
/// next offset. It reads up to `stride` + `spare_lanes` past the last, and writes up to `spare_lanes` past the end.
/// Returns whether no row has a symbol below the one before it.
bool pad_rows(const std::uint32_t* symbols, std::span<const std::uint64_t> offsets, std::size_t stride,
              std::uint32_t filler, std::uint32_t* out);

/// The reverse of `pack_in_place`, for `bits` of at most 14. It reads up to 8 bytes past the last symbol.
template <class Symbol>
void unpack_symbols(const std::byte* packed, std::uint32_t bits, std::span<Symbol> symbols);

/// Packs the low `bits` of each symbol of 8 or 16 bits, in place and lowest first. The count is a multiple of 32.
template <class Symbol>
void pack_in_place(std::span<Symbol> symbols, std::uint32_t bits);

}  // namespace quantbin::host
