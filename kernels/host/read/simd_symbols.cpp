#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <quantbin/api/array.hpp>
#include <quantbin/host/read/simd_symbols.hpp>
#include <quantbin/host/runtime/simd_targets.hpp>

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "quantbin/host/read/simd_symbols.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace quantbin::host::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

bool fill_rows(const std::uint32_t* HWY_RESTRICT symbols, const std::uint64_t* HWY_RESTRICT offsets, std::size_t rows,
               std::size_t stride, std::uint32_t filler, std::uint32_t* HWY_RESTRICT out) {
  const hn::CappedTag<std::uint32_t, 16> tag;
  auto falls = hn::MaskFalse(tag);
  for (std::size_t row = 0; row < rows; ++row, out += stride) {
    const auto length = hn::Set(tag, static_cast<std::uint32_t>(offsets[row + 1] - offsets[row]));
    const std::uint32_t* own = symbols + offsets[row];
    auto places = hn::Iota(tag, 0);
    for (std::size_t i = 0; i < stride; i += hn::Lanes(tag)) {
      const auto some = hn::LoadU(tag, own + i);
      hn::StoreU(hn::IfThenElse(hn::Lt(places, length), some, hn::Set(tag, filler)), tag, out + i);
      const auto has_next = hn::Lt(hn::Add(places, hn::Set(tag, 1)), length);
      falls = hn::Or(falls, hn::And(has_next, hn::Lt(hn::LoadU(tag, own + i + 1), some)));
      places = hn::Add(places, hn::Set(tag, static_cast<std::uint32_t>(hn::Lanes(tag))));
    }
  }
  return hn::AllFalse(tag, falls);
}

template <class Symbol>
void narrow(const std::uint32_t* bins, std::size_t count, Symbol* symbols) {
  std::size_t i = 0;
#if HWY_TARGET != HWY_SCALAR
  if constexpr (sizeof(Symbol) < 4) {
    const hn::ScalableTag<std::int32_t> tag;
    const hn::ScalableTag<std::uint16_t> halves;
    const std::size_t lanes = hn::Lanes(tag);
    const auto two = [&](std::size_t at) HWY_ATTR {
      const auto* words = reinterpret_cast<const std::int32_t*>(bins) + at;
      return hn::OrderedDemote2To(halves, hn::LoadU(tag, words), hn::LoadU(tag, words + lanes));
    };
    for (; i + 4 * lanes <= count; i += 4 * lanes) {
      if constexpr (sizeof(Symbol) == 2) {
        hn::StoreU(two(i), halves, symbols + i);
        hn::StoreU(two(i + 2 * lanes), halves, symbols + i + 2 * lanes);
      } else {
        const hn::ScalableTag<std::uint8_t> bytes;
        const hn::ScalableTag<std::int16_t> signed_halves;
        hn::StoreU(hn::OrderedDemote2To(bytes, hn::BitCast(signed_halves, two(i)),
                                        hn::BitCast(signed_halves, two(i + 2 * lanes))),
                   bytes, symbols + i);
      }
    }
  }
#endif
  for (; i < count; ++i) symbols[i] = static_cast<Symbol>(bins[i]);
}

#if HWY_TARGET != HWY_SCALAR
/// Transposes a square block. Interleaving the first half of its lines with the second, log2(side) times, does that.
template <class Symbol>
HWY_INLINE void transpose_block(const Symbol* from, std::size_t from_pitch, Symbol* to, std::size_t to_pitch) {
  constexpr std::size_t side = symbol_block_bytes / sizeof(Symbol);
  const hn::Full128<Symbol> tag;
  // Not arrays of vectors, which some instruction sets lack. The compiler keeps these in registers.
  HWY_ALIGN std::array<Symbol, 2 * side * side> stages;  // NOLINT(*-member-init)
  HWY_UNROLL(4)
  for (std::size_t round = 1; round <= std::size_t{std::countr_zero(side)}; ++round) {
    const bool last = std::size_t{1} << round == side;
    Symbol* out = last ? to : stages.data() + round % 2 * side * side;
    const std::size_t pitch = last ? to_pitch : side;
    HWY_UNROLL(8)
    for (std::size_t i = 0; i < side / 2; ++i) {
      const auto one = hn::LoadU(tag, from + i * from_pitch);
      const auto two = hn::LoadU(tag, from + (i + side / 2) * from_pitch);
      hn::StoreU(hn::InterleaveLower(tag, one, two), tag, out + 2 * i * pitch);
      hn::StoreU(hn::InterleaveUpper(tag, one, two), tag, out + (2 * i + 1) * pitch);
    }
    from = out;
    from_pitch = side;
  }
}
#endif

template <class Symbol>
void to_rows(const Symbol* HWY_RESTRICT columns, std::size_t pitch, std::size_t rows, std::size_t cols,
             Symbol* HWY_RESTRICT out) {
#if HWY_TARGET != HWY_SCALAR
  constexpr std::size_t side = symbol_block_bytes / sizeof(Symbol);
  const hn::Full128<Symbol> tag;
  for (std::size_t row = 0; cols >= 2 && cols <= 4 && row < rows; row += side) {
    const auto column = [&](std::size_t col) HWY_ATTR { return hn::LoadU(tag, columns + col * pitch + row); };
    if (cols == 2) hn::StoreInterleaved2(column(0), column(1), tag, out + row * 2);
    if (cols == 3) hn::StoreInterleaved3(column(0), column(1), column(2), tag, out + row * 3);
    if (cols == 4) hn::StoreInterleaved4(column(0), column(1), column(2), column(3), tag, out + row * 4);
  }
  if (cols >= 2 && cols <= 4) return;
  // Bands of rows keep the columns' cache lines in use. The last block of a row spills into the next row, so it goes
  // first.
  for (std::size_t band = 0; band < rows; band += 4 * side) {
    for (std::size_t block = detail::divide_up(cols, side); block-- > 0;) {
      for (std::size_t row = band; row < std::min(band + 4 * side, rows); row += side) {
        transpose_block(columns + block * side * pitch + row, pitch, out + row * cols + block * side, cols);
      }
    }
  }
#else
  for (std::size_t i = 0; i < rows * cols; ++i) out[i] = columns[i % cols * pitch + i / cols];
#endif
}

/// The low `width` bits of every other field of `apart` bits.
constexpr std::uint64_t low_fields(std::uint32_t width, std::uint32_t apart) {
  const std::uint64_t ones = apart == 8 ? 0x0001'0001'0001'0001U : apart == 16 ? 0x1'0000'0001U : 1;
  return ((std::uint64_t{1} << width) - 1) * ones;
}

/// Neighbours are joined into pairs, and so on, until each word has its symbols in its low bits. Eight symbols, which
/// are one or two words, fill `bits` bytes.
template <class Symbol>
void pack_symbols(Symbol* symbols, std::size_t count, std::uint32_t bits) {
  const hn::CappedTag<std::uint64_t, 8> tag;
  const auto* in = reinterpret_cast<const std::byte*>(symbols);
  auto* out = reinterpret_cast<std::byte*>(symbols);
  HWY_ALIGN std::array<std::uint64_t, 128> words;  // NOLINT(*-member-init)
  for (std::size_t left = count * sizeof(Symbol) / 8, size = 0; left != 0; left -= size, in += size * 8) {
    size = std::min(left, words.size());
    std::memcpy(words.data(), in, size * 8);
    for (std::size_t i = 0; i < size; i += hn::Lanes(tag)) {
      auto lanes = hn::Load(tag, &words[i]);
      HWY_UNROLL(3)
      for (std::uint32_t apart = 8 * sizeof(Symbol), width = bits; apart < 64; apart *= 2, width *= 2) {
        const auto mask = hn::Set(tag, low_fields(width, apart));
        const auto high = hn::And(hn::ShiftRightSame(lanes, static_cast<int>(apart)), mask);
        lanes = hn::Or(hn::And(lanes, mask), hn::ShiftLeftSame(high, static_cast<int>(width)));
      }
      hn::Store(lanes, tag, &words[i]);
    }
    HWY_UNROLL(4)
    for (std::size_t i = 0; i < size; i += sizeof(Symbol), out += bits) {
      if constexpr (sizeof(Symbol) == 1) {
        std::memcpy(out, &words[i], 8);
      } else {
        const std::uint64_t low = words[i] | (words[i + 1] << (4 * bits));
        const std::uint64_t high = words[i + 1] >> (64 - 4 * bits);
        std::memcpy(out, &low, 8);
        std::memcpy(out + 8, &high, 8);
      }
    }
  }
}

/// The reverse of `pack_symbols`.
template <class Symbol>
void spread_symbols(const std::byte* packed, std::uint32_t bits, Symbol* symbols, std::size_t count) {
  const hn::CappedTag<std::uint64_t, 8> tag;
  auto* out = reinterpret_cast<std::byte*>(symbols);
  HWY_ALIGN std::array<std::uint64_t, 256> words;  // NOLINT(*-member-init)
  for (std::size_t left = count * sizeof(Symbol) / 8, size = 0; left != 0; left -= size, out += size * 8) {
    size = std::min(left, words.size());
    HWY_UNROLL(4)
    for (std::size_t i = 0; i < size; i += sizeof(Symbol), packed += bits) {
      words[i] = detail::load<std::uint64_t>(packed);
      if constexpr (sizeof(Symbol) == 2)
        words[i + 1] = detail::load<std::uint64_t>(packed + bits / 2) >> (bits % 2 * 4);
    }
    for (std::size_t i = 0; i < size; i += hn::Lanes(tag)) {
      auto lanes = hn::Load(tag, &words[i]);
      HWY_UNROLL(3)
      for (std::uint32_t apart = 32, width = bits * 4 / sizeof(Symbol); apart >= 8 * sizeof(Symbol);
           apart /= 2, width /= 2) {
        const auto mask = hn::Set(tag, low_fields(width, apart));
        const auto high = hn::And(hn::ShiftRightSame(lanes, static_cast<int>(width)), mask);
        lanes = hn::Or(hn::And(lanes, mask), hn::ShiftLeftSame(high, static_cast<int>(apart)));
      }
      hn::Store(lanes, tag, &words[i]);
    }
    std::memcpy(out, words.data(), size * 8);
  }
}

}  // namespace
}  // namespace quantbin::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace quantbin::host {

bool pad_rows(const std::uint32_t* symbols, std::span<const std::uint64_t> offsets, std::size_t stride,
              std::uint32_t filler, std::uint32_t* out) {
  HWY_EXPORT_T(table, fill_rows);
  return HWY_DYNAMIC_DISPATCH_T(table)(symbols, offsets.data(), offsets.size() - 1, stride, filler, out);
}

template <class Symbol>
void unpack_symbols(const std::byte* packed, std::uint32_t bits, std::span<Symbol> symbols) {
  HWY_EXPORT_T(table, spread_symbols<Symbol>);
  HWY_DYNAMIC_DISPATCH_T(table)(packed, bits, symbols.data(), symbols.size());
}

template <class Symbol>
void narrow_bins(std::span<const std::uint32_t> bins, Symbol* symbols) {
  HWY_EXPORT_T(table, narrow<Symbol>);
  HWY_DYNAMIC_DISPATCH_T(table)(bins.data(), bins.size(), symbols);
}

template <class Symbol>
void columns_to_rows(const Symbol* columns, std::size_t pitch, std::size_t rows, std::size_t cols, Symbol* out) {
  HWY_EXPORT_T(table, to_rows<Symbol>);
  HWY_DYNAMIC_DISPATCH_T(table)(columns, pitch, rows, cols, out);
}

template <class Symbol>
void pack_in_place(std::span<Symbol> symbols, std::uint32_t bits) {
  HWY_EXPORT_T(table, pack_symbols<Symbol>);
  if (bits < 8 * sizeof(Symbol)) HWY_DYNAMIC_DISPATCH_T(table)(symbols.data(), symbols.size(), bits);
}

using std::size_t, std::span, std::uint16_t, std::uint32_t, std::uint8_t;
template void pack_in_place(span<uint8_t>, uint32_t);
template void pack_in_place(span<uint16_t>, uint32_t);
template void unpack_symbols(const std::byte*, uint32_t, span<uint8_t>);
template void unpack_symbols(const std::byte*, uint32_t, span<uint16_t>);
template void narrow_bins(span<const uint32_t>, uint8_t*);
template void narrow_bins(span<const uint32_t>, uint16_t*);
template void narrow_bins(span<const uint32_t>, uint32_t*);
template void columns_to_rows(const uint8_t*, size_t, size_t, size_t, uint8_t*);
template void columns_to_rows(const uint16_t*, size_t, size_t, size_t, uint16_t*);
template void columns_to_rows(const uint32_t*, size_t, size_t, size_t, uint32_t*);

}  // namespace quantbin::host
#endif
