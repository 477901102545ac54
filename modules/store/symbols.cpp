// A checksum shows that a page is as its writer left it, not that the writer was sound. Consumers index histograms
// by these symbols, so each is checked against the cuts.

module;
#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <quantbin/api/ellpack_view.hpp>
#include <vector>

module quantbin.store;

namespace quantbin::detail {
namespace {

/// Written without branches, for the vectorizer.
template <class Symbol, class Read>
bool rows_are_sound(const EllpackView& page, const Read& read) {
  const std::uint32_t stride = page.format.stride;
  const bool has_null = page.format.layout == EllpackLayout::dense_with_missing;
  // The null symbol is the largest allowed, and a feature with no bins has no other.
  const auto top = static_cast<Symbol>(page.format.null_symbol - (has_null ? 0 : 1));
  std::vector<Symbol> first_bad(stride);
  std::vector<Symbol> bad_count(stride);
  for (std::uint32_t f = 0; f < stride; ++f) {
    if (!has_null && page.cuts.bins(f) == 0) return false;
    first_bad[f] = static_cast<Symbol>(page.cuts.bins(f));
    bad_count[f] = static_cast<Symbol>(page.format.null_symbol - page.cuts.bins(f));
  }
  Symbol bad = 0;
  for (std::uint64_t first = 0; first < page.rows * stride; first += stride) {
    for (std::size_t f = 0; f < stride; ++f) {
      const Symbol symbol = read(first + f);
      bad |= static_cast<Symbol>(symbol > top);
      bad |= static_cast<Symbol>(static_cast<Symbol>(symbol - first_bad[f]) < bad_count[f]);
    }
  }
  return bad == 0;
}

bool dense_is_sound(const EllpackView& page) {
  const std::uint32_t bits = page.format.bits;
  const std::uint32_t mask = (1U << bits) - 1;
  if (page.cuts.offsets[page.cuts.features] == (std::uint64_t{page.cuts.features} << bits)) return true;
  const auto* bytes = reinterpret_cast<const std::uint8_t*>(page.words);
  if (bits == 8) return rows_are_sound<std::uint8_t>(page, [bytes](std::uint64_t at) { return bytes[at]; });
  // A dense symbol has at most 25 bits, so four bytes hold it; the spare word keeps them within the page.
  return rows_are_sound<std::uint32_t>(page, [bytes, bits, mask](std::uint64_t at) {
    return (load<std::uint32_t>(bytes + at * bits / 8) >> (at * bits % 8)) & mask;
  });
}

bool sparse_is_sound(const EllpackView& page) {
  const std::uint32_t null_symbol = page.format.null_symbol;
  std::vector<std::uint32_t> least_after(std::size_t{null_symbol} + 1, null_symbol);
  for (std::uint32_t f = 0; f < page.cuts.features; ++f) {
    const std::uint32_t next = page.first_symbol(f + 1);
    std::fill(least_after.begin() + page.first_symbol(f), least_after.begin() + next, next);
  }
  for (std::uint64_t row = 0; row < page.rows; ++row) {
    std::uint32_t least = 0;
    for (std::uint32_t slot = 0; slot < page.format.stride; ++slot) {
      const std::uint32_t symbol = page.symbol(row, slot);
      if (symbol < least || symbol > null_symbol) return false;
      least = least_after[symbol];
    }
  }
  return true;
}

}  // namespace

void check_symbols(const EllpackView& page) {
  require_sound(page.format.is_sparse() ? sparse_is_sound(page) : dense_is_sound(page),
                "a page holds a bin that the cuts lack");
}

}  // namespace quantbin::detail
