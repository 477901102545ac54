#include <algorithm>
#include <atomic>
#include <cstddef>
#include <numeric>
#include <quantbin/algebra/unpack.hpp>
#include <quantbin/api/layout_views.hpp>
#include <quantbin/host/layouts/rows_and_columns.hpp>
#include <quantbin/host/read/tile.hpp>
#include <vector>

namespace quantbin::detail {
namespace {

/// Small enough for its rows to stay in the cache while they are read a column at a time.
host::RowBlocks cached_rows(const EllpackView& page) {
  return {page.rows, 1, std::clamp<std::uint64_t>(32'768 / page.cuts.features, 64, 4096)};
}

/// Writes one feature's cells in the rows from `first`. `next` has each of those rows' place for its next present cell.
template <class Code>
void write_feature(const EllpackView& page, const RowsAndColumns& out, std::uint32_t feature, std::uint64_t first,
                   std::span<std::uint64_t> next, std::uint64_t* __restrict counts) {
  const DenseCells cells(page);
  const std::uint64_t features = page.cuts.features;
  const std::uint32_t* codes = out.features[feature].codes.data();
  const std::uint32_t offset = out.offsets[feature];
  const std::uint64_t start = feature * page.rows + first;
  Code* __restrict column = static_cast<Code*>(out.columns) + start;
  std::uint64_t cell = first * features + feature;
  if (out.complete) {
    Code* __restrict rows = static_cast<Code*>(out.rows);
    for (std::size_t i = 0; i < next.size(); ++i, cell += features) {
      const std::uint32_t code = codes[cells.bin(cell)];
      rows[cell] = column[i] = static_cast<Code>(code);
      ++counts[offset + code];
    }
    return;
  }
  auto* __restrict rows = static_cast<std::uint32_t*>(out.rows);
  std::uint32_t missing = 0;
  for (std::size_t i = 0; i < next.size(); ++i, cell += features) {
    const std::uint64_t bit = start + i;
    if (const std::uint32_t bin = cells.bin(cell); bin == missing_bin) {
      missing |= 0x8000'0000U >> (bit % 32);
    } else {
      column[i] = static_cast<Code>(codes[bin]);
      ++counts[rows[next[i]++] = offset + codes[bin]];
    }
    if (bit % 32 != 31 && i + 1 != next.size()) continue;
    std::atomic_ref(out.missing[bit / 32]).fetch_or(missing, std::memory_order_relaxed);
    missing = 0;
  }
}

}  // namespace

void find_row_starts(const Host& policy, const EllpackView& page, std::span<std::uint64_t> starts) {
  const host::RowBlocks blocks = cached_rows(page);
  const std::uint64_t features = page.cuts.features;
  starts[0] = 0;
  policy.parallel_for(blocks.count(), [&](std::size_t block, unsigned) {
    const DenseCells cells(page);
    for (std::uint64_t row = blocks.first(block); row < blocks.first(block) + blocks.size(block); ++row) {
      std::uint64_t present = features;
      for (std::uint64_t f = 0; page.format.layout != EllpackLayout::dense && f < features; ++f)
        present -= cells.bin(row * features + f) == missing_bin ? 1 : 0;
      starts[row + 1] = present;
    }
  });
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
}

void write_rows_and_columns(const Host& policy, const EllpackView& page, const RowsAndColumns& out) {
  const host::RowBlocks blocks = cached_rows(page);
  std::vector<std::vector<std::uint64_t>> counts(policy.concurrency());
  policy.parallel_for(blocks.count(), [&](std::size_t block, unsigned thread) {
    counts[thread].resize(out.counts.size());
    const auto starts = out.row_starts.subspan(blocks.first(block), blocks.size(block));
    std::vector<std::uint64_t> next(starts.begin(), starts.end());
    visit_width(out.width, [&]<class Code>(Code) {
      for (std::uint32_t f = 0; f < page.cuts.features; ++f)
        write_feature<Code>(page, out, f, blocks.first(block), next, counts[thread].data());
    });
  });
  for (const std::vector<std::uint64_t>& own : counts) {
    for (std::size_t at = 0; at < own.size(); ++at) out.counts[at] += own[at];
  }
}

}  // namespace quantbin::detail
