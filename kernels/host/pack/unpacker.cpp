#include <algorithm>
#include <array>
#include <cstring>
#include <quantbin/algebra/unpack.hpp>
#include <quantbin/api/operations.hpp>
#include <quantbin/host/host.hpp>
#include <quantbin/host/layouts/slots.hpp>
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

template <class Bin>
void unpack_dense(const EllpackView& page, std::uint64_t first, std::uint64_t last, Bin* out) {
  std::uint64_t cell = first;
  if (page.format.bits == 8 && page.format.layout == EllpackLayout::dense) {
    const auto* bytes = reinterpret_cast<const std::uint8_t*>(page.words);
    // A step of fixed length, through a copy, is what compilers vectorize.
    for (std::array<std::uint8_t, 32> some{}; cell + some.size() <= last; cell += some.size()) {
      std::memcpy(some.data(), bytes + cell, some.size());
      for (std::size_t i = 0; i < some.size(); ++i) out[cell + i] = some[i];
    }
  }
  for (const detail::DenseCells cells(page); cell < last; ++cell) out[cell] = unpacked<Bin>(cells.bin(cell));
}

}  // namespace
}  // namespace quantbin::host

namespace quantbin::detail {

template <>
void Unpacker<Host>::unpack(const Host& policy, const EllpackView& page, void* out, std::uint32_t width) {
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
