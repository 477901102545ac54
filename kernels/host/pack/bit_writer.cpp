#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <quantbin/host/host.hpp>
#include <quantbin/host/pack/bit_writer.hpp>
#include <quantbin/host/read/simd_symbols.hpp>
#include <utility>

namespace quantbin::host {
namespace {

static_assert(std::endian::native == std::endian::little, "narrow symbols are written as bytes of 32-bit words");

/// So many symbols of any width fill whole words.
constexpr std::size_t group_symbols = 32;

/// Packs a few symbols from symbol number `first`. Other threads may be writing to their first and last words.
template <class Symbol>
void write_shared(std::span<Symbol> symbols, std::uint32_t* words, std::uint32_t bits, std::uint64_t first) {
  if (symbols.empty()) return;
  std::uint32_t* word = words + first * bits / 32;
  auto filled = static_cast<std::uint32_t>(first * bits % 32);
  std::uint32_t own_bits = ~std::uint32_t{0} << filled;
  std::uint64_t pending = 0;
  const auto store = [&](std::uint32_t mask) {
    if (mask == ~std::uint32_t{0}) return void(*word = static_cast<std::uint32_t>(pending));
    const std::atomic_ref shared(*word);
    shared &= ~mask;
    shared |= static_cast<std::uint32_t>(pending) & mask;
  };
  for (const Symbol symbol : symbols) {
    pending |= (symbol & ((std::uint64_t{1} << bits) - 1)) << filled;
    filled += bits;
    if (filled < 32) continue;
    store(std::exchange(own_bits, ~std::uint32_t{0}));
    ++word;
    pending >>= 32U;
    filled -= 32;
  }
  if (filled > 0) store(own_bits & ((std::uint32_t{1} << filled) - 1));
}

/// Packs whole groups of symbols of more than 16 bits. With the width known, every shift is a constant.
template <std::uint32_t Bits>
void write_wide(std::span<const std::uint32_t> symbols, std::uint32_t* __restrict words) {
  static constexpr std::uint64_t mask = (std::uint64_t{1} << Bits) - 1;
  for (; !symbols.empty(); symbols = symbols.subspan(group_symbols), words += Bits) {
#pragma GCC unroll 32
    for (std::uint32_t word = 0; word < Bits; ++word) {
      const std::uint32_t* own = symbols.data() + 32 * word / Bits;
      const std::uint32_t filled = Bits - 32 * word % Bits;
      std::uint64_t packed = (own[0] & mask) >> (Bits - filled);
      if (filled < 32) packed |= (own[1] & mask) << filled;
      if (filled + Bits < 32) packed |= std::uint64_t{own[2]} << (filled + Bits) % 64;
      words[word] = static_cast<std::uint32_t>(packed);
    }
  }
}

template <class Symbol>
  requires(sizeof(Symbol) < 4)
void write_groups(std::span<Symbol> symbols, std::uint32_t* words, std::uint32_t bits) {
  pack_in_place(symbols, bits);
  Host::copy(words, symbols.data(), symbols.size() / 8 * bits);
}

void write_groups(std::span<const std::uint32_t> symbols, std::uint32_t* words, std::uint32_t bits) {
  static constexpr auto wide = []<std::uint32_t... More>(std::integer_sequence<std::uint32_t, More...>) {
    return std::array{&write_wide<17 + More>...};
  }(std::make_integer_sequence<std::uint32_t, 16>());
  if (bits > 16) return wide[bits - 17](symbols, words);
  std::array<std::uint16_t, 64 * group_symbols> narrow;  // NOLINT(*-member-init)
  for (std::size_t done = 0; done < symbols.size(); done += narrow.size()) {
    const std::size_t count = std::min(narrow.size(), symbols.size() - done);
    narrow_bins(symbols.subspan(done, count), narrow.data());
    write_groups(std::span(narrow).first(count), words + done / group_symbols * bits, bits);
  }
}

}  // namespace

template <class Symbol>
void write_symbols(std::span<Symbol> symbols, const detail::PackTarget& target, std::uint64_t row, std::uint64_t col) {
  const std::uint32_t bits = target.format.bits;
  const std::uint64_t first = (target.first_row + row) * target.format.stride + col;
  if (sizeof(Symbol) == 1 && bits == 8)
    return Host::copy(reinterpret_cast<std::byte*>(target.words) + first, symbols.data(), symbols.size());
  const std::size_t head = std::min<std::size_t>((0 - first) % group_symbols, symbols.size());
  const std::size_t body = (symbols.size() - head) / group_symbols * group_symbols;
  write_shared(symbols.first(head), target.words, bits, first);
  write_shared(symbols.subspan(head + body), target.words, bits, first + head + body);
  if (body != 0) write_groups(symbols.subspan(head, body), target.words + (first + head) / group_symbols * bits, bits);
}

template void write_symbols(std::span<std::uint8_t>, const detail::PackTarget&, std::uint64_t, std::uint64_t);
template void write_symbols(std::span<std::uint16_t>, const detail::PackTarget&, std::uint64_t, std::uint64_t);
template void write_symbols(std::span<std::uint32_t>, const detail::PackTarget&, std::uint64_t, std::uint64_t);

}  // namespace quantbin::host
