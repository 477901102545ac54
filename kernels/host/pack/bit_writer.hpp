#pragma once

#include <atomic>
#include <cstdint>
#include <cstring>
#include <quantbin/api/ellpack_view.hpp>
#include <span>
#include <utility>

namespace quantbin::host {

/// Packs symbols of `bits` bits into words, from symbol number `first`. Threads may write neighbouring stretches at
/// once: the two words that can be shared are updated atomically.
inline void write_symbols(std::span<const std::uint32_t> symbols, std::uint32_t* words, std::uint32_t bits,
                          std::uint64_t first) {
  const std::uint64_t first_bit = first * bits;
  const std::uint64_t symbol_mask = (std::uint64_t{1} << bits) - 1;
  const auto blend = [](std::uint32_t& word, std::uint64_t value, std::uint32_t mask) {
    const std::atomic_ref shared(word);
    shared &= ~mask;
    shared |= static_cast<std::uint32_t>(value) & mask;
  };
  std::uint32_t* word = words + first_bit / 32;
  auto filled = static_cast<std::uint32_t>(first_bit % 32);
  std::uint32_t own_bits = ~std::uint32_t{0} << filled;
  std::uint64_t pending = 0;
  std::size_t i = 0;
  for (; i < symbols.size() && filled < 32; ++i, filled += bits) pending |= (symbols[i] & symbol_mask) << filled;
  if (filled >= 32) {
    blend(*word++, pending, std::exchange(own_bits, ~std::uint32_t{0}));
    pending >>= 32U;
    filled -= 32;
  }
  // Two or four symbols at a time, by overlapping stores that stay clear of the last word.
  if (bits <= 28 && i + 100 < symbols.size()) {
    auto* bytes = reinterpret_cast<std::byte*>(word);
    std::uint64_t position = filled;
    word[0] = static_cast<std::uint32_t>(pending);
    pending >>= filled - filled % 8;
    filled %= 8;
    const auto write_groups = [&]<std::uint32_t Count>() {
      for (; i + 100 < symbols.size(); i += Count) {
        std::uint64_t group = 0;
#pragma GCC unroll 4
        for (std::uint32_t k = 0; k < Count; ++k) group |= (symbols[i + k] & symbol_mask) << (k * bits);
        pending |= group << filled;
        filled += Count * bits;
        std::memcpy(bytes + position / 8, &pending, sizeof(pending));
        position += Count * bits;
        pending >>= filled - filled % 8;
        filled %= 8;
      }
    };
    bits <= 14 ? write_groups.operator()<4>() : write_groups.operator()<2>();
    word += position / 32;
    filled = position % 32;
    pending = detail::load<std::uint32_t>(word) & ((std::uint32_t{1} << filled) - 1);
  }
  for (; i < symbols.size(); ++i) {
    pending |= (symbols[i] & symbol_mask) << filled;
    filled += bits;
    if (filled >= 32) {
      *word++ = static_cast<std::uint32_t>(pending);
      pending >>= 32U;
      filled -= 32;
    }
  }
  if (filled > 0) blend(*word, pending, own_bits & ((std::uint32_t{1} << filled) - 1));
}

/// Packs whole rows of symbols into the target, from its row `row`.
inline void write_symbols(std::span<const std::uint32_t> symbols, const detail::PackTarget& target, std::uint64_t row) {
  write_symbols(symbols, target.words, target.format.bits, (target.first_row + row) * target.format.stride);
}

}  // namespace quantbin::host
