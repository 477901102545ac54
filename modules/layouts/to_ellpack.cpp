module;
#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <quantbin/algebra/symbols.hpp>
#include <quantbin/api/ellpack_view.hpp>
#include <quantbin/api/internals.hpp>
#include <quantbin/host/bit_writer.hpp>
#include <quantbin/host/operations.hpp>
#include <span>
#include <utility>
#include <vector>

module quantbin.layouts;

import quantbin.core;
import quantbin.policies;
import quantbin.cuts;
import quantbin.pages;

namespace quantbin {
namespace {

EllpackFormat format_for(const GradientIndex& index) {
  const GradientIndexView& view = index.view();
  PageShape shape{view.is_sparse() ? 0 : index.features(), index.present() < index.rows() * index.features()};
  for (std::uint64_t row = 0; view.is_sparse() && row < view.rows; ++row) {
    shape.longest_row = std::max(shape.longest_row, view.first_slot(row + 1) - view.first_slot(row));
  }
  return ellpack_format(index.cuts(), shape);
}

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

Ellpack<Host> to_ellpack(const GradientIndex& index) {
  const Host& host = index.policy();
  const GradientIndexView& source = index.view();
  const EllpackFormat format = format_for(index);
  Buffer<std::uint32_t, Host> words(host, format.words(source.rows));
  Host::zero(words.data(), words.bytes());
  if (!source.is_sparse() && format.layout == EllpackLayout::dense && format.bits == 8 * source.bins.width) {
    Host::copy(words.data(), source.bins.data, detail::internals(index).bins.bytes());
  } else {
    const EllpackView target{.format = format, .cuts = source.cuts};
    const std::vector<std::uint32_t> absent = detail::absent_bins(index.cuts());
    const detail::RowBlocks blocks(source.rows, format.stride);
    host.parallel_for(blocks.count(), [&](std::size_t block, unsigned) {
      const std::uint64_t first = blocks.first(block);
      const std::uint64_t rows = blocks.first(block + 1) - first;
      Buffer<std::uint32_t, Host> symbols(host, rows * format.stride);
      if (!source.is_sparse()) copy_slots(source, source.first_slot(first), format.null_symbol, symbols.span());
      for (std::uint64_t row = 0; source.is_sparse() && row < rows; ++row) {
        detail::RowWriter writer(target, absent.data(), symbols.data() + row * format.stride);
        source.for_each_stored(first + row,
                               [&](std::uint32_t feature, std::uint32_t bin) { writer.put(feature, bin); });
      }
      host::write_symbols(symbols.span(), {words.data(), format, 0}, first);
    });
  }
  return {ResidentCuts<Host>(host, index.cuts()), format, index.extent(), std::move(words)};
}

}  // namespace quantbin
