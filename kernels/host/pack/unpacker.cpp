#include <algorithm>
#include <array>
#include <quantbin/algebra/unpack.hpp>
#include <quantbin/api/operations.hpp>
#include <quantbin/host/host.hpp>
#include <quantbin/host/layouts/slots.hpp>
#include <quantbin/host/read/simd_symbols.hpp>
#include <quantbin/host/read/tile.hpp>
#include <quantbin/host/runtime/huge_pages.hpp>
#include <type_traits>
#include <vector>

namespace quantbin::host {
namespace {

using detail::unpacked;

template <class Bin>
void unpack_sparse(const Host& policy, const EllpackView& page, Bin* out) {
  std::vector<Bin> absent(page.cuts.features);
  for (std::uint32_t f = 0; f < absent.size(); ++f) absent[f] = unpacked<Bin>(page.absent_bin(f));
  const detail::SlotBlocks blocks(page.rows, absent.size());
  policy.parallel_for(blocks.count(), [&](std::size_t block, unsigned) {
    for (std::uint64_t row = blocks.first(block); row < blocks.first(block + 1); ++row) {
      Bin* own = out + row * absent.size();
      std::ranges::copy(absent, own);
      page.for_each_stored(row, [own](std::uint32_t f, std::uint32_t bin) { own[f] = unpacked<Bin>(bin); });
    }
  });
}

/// Unpacks whole groups of 32 symbols, from the start of one, and returns the first cell that is left. The last few are
/// left too, so that no load goes beyond the page.
template <class Symbol, class Bin>
std::uint64_t unpack_groups(const EllpackView& page, std::uint64_t cell, std::uint64_t last, Bin* out) {
  using Signed = std::make_signed_t<Symbol>;
  const std::uint32_t bits = page.format.bits;
  const auto null_symbol =
      static_cast<Signed>(page.format.layout == EllpackLayout::dense ? -1 : page.format.null_symbol);
  std::array<Symbol, 2048 / sizeof(Symbol)> symbols;  // NOLINT(*-member-init)
  while (cell + 96 <= last) {
    const std::span some(symbols.data(), std::min<std::uint64_t>(symbols.size(), (last - cell - 64) / 32 * 32));
    unpack_symbols(reinterpret_cast<const std::byte*>(page.words) + cell / 8 * bits, bits, some);
    convert_array<Signed>(ArrayView::of(some), out + cell, [null_symbol](Signed symbol) {
      return static_cast<Bin>(static_cast<Signed>(symbol | (symbol == null_symbol ? -1 : 0)));
    });
    cell += some.size();
  }
  return cell;
}

template <class Bin>
void unpack_dense(const EllpackView& page, std::uint64_t first, std::uint64_t last, Bin* out) {
  const detail::DenseCells cells(page);
  const std::uint32_t bits = page.format.bits;
  if (bits == 8 && page.format.layout == EllpackLayout::dense) {
    const ArrayView symbols{reinterpret_cast<const std::byte*>(page.words) + first, last - first, 1, ElementType::u8};
    return convert_array<std::uint8_t>(symbols, out + first,
                                       [](std::uint8_t symbol) { return static_cast<Bin>(symbol); });
  }
  std::uint64_t cell = first;
  for (; cell < last && cell % 32 != 0; ++cell) out[cell] = unpacked<Bin>(cells.bin(cell));
  if (bits < 8) cell = unpack_groups<std::uint8_t>(page, cell, last, out);
  if (bits >= 8 && bits <= 14) cell = unpack_groups<std::uint16_t>(page, cell, last, out);
  for (; cell < last; ++cell) out[cell] = unpacked<Bin>(cells.bin(cell));
}

}  // namespace
}  // namespace quantbin::host

namespace quantbin::detail {

template <>
void Unpacker<Host>::unpack(const Host& policy, const EllpackView& page, void* out, std::uint32_t width) {
  host::fault_in(policy, out, page.rows * page.cuts.features * width);
  visit_width(width, [&]<class Bin>(Bin) {
    if (page.format.is_sparse()) return host::unpack_sparse(policy, page, static_cast<Bin*>(out));
    const std::uint64_t features = page.cuts.features;
    const SlotBlocks blocks(page.rows, features);
    policy.parallel_for(blocks.count(), [&](std::size_t block, unsigned) {
      host::unpack_dense(page, blocks.first(block) * features, blocks.first(block + 1) * features,
                         static_cast<Bin*>(out));
    });
  });
}

}  // namespace quantbin::detail
