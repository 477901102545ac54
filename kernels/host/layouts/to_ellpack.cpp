#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <quantbin/algebra/symbols.hpp>
#include <quantbin/host/layouts/layouts.hpp>
#include <quantbin/host/layouts/slots.hpp>
#include <quantbin/host/pack/bit_writer.hpp>
#include <span>
#include <utility>
#include <vector>

namespace quantbin::detail {
namespace {

/// A dense index gives a dense page, slot for slot.
void copy_slots(const GradientIndexView& source, std::uint64_t first_slot, std::uint32_t null_symbol,
                std::span<std::uint32_t> symbols) {
  const MissingBitmap missing = source.missing;
  source.bins.visit([=](const auto* bins) {
    for (std::size_t i = 0; i < symbols.size(); ++i) {
      const std::uint64_t slot = first_slot + i;
      symbols[i] = static_cast<std::uint32_t>(bins[slot]) | (null_symbol * static_cast<std::uint32_t>(missing[slot]));
    }
  });
}

}  // namespace

Buffer<std::uint32_t, Host> make_ellpack_words(const Host& policy, const GradientIndexView& index, Absent absent,
                                               const EllpackFormat& format) {
  Buffer<std::uint32_t, Host> words(policy, format.words(index.rows));
  Host::zero(words.data(), words.bytes());
  if (!index.is_sparse() && format.layout == EllpackLayout::dense && format.bits == 8 * index.bins.width) {
    Host::copy(words.data(), index.bins.data, index.first_slot(index.rows) * index.bins.width);
  } else {
    const EllpackView target{.format = format, .cuts = index.cuts};
    const std::vector<std::uint32_t> default_bins = absent_bins(index.cuts, absent);
    const SlotBlocks blocks(index.rows, format.stride);
    policy.parallel_for(blocks.count(), [&](std::size_t block, unsigned) {
      const std::uint64_t first = blocks.first(block);
      const std::uint64_t rows = blocks.first(block + 1) - first;
      Buffer<std::uint32_t, Host> symbols(policy, rows * format.stride);
      if (!index.is_sparse()) copy_slots(index, index.first_slot(first), format.null_symbol, symbols.span());
      for (std::uint64_t row = 0; index.is_sparse() && row < rows; ++row) {
        RowWriter writer(target, default_bins.data(), symbols.data() + row * format.stride);
        index.for_each_stored(first + row, [&](std::uint32_t feature, std::uint32_t bin) { writer.put(feature, bin); });
      }
      host::write_symbols(symbols.span(), {words.data(), format, 0}, first);
    });
  }
  return words;
}

}  // namespace quantbin::detail
