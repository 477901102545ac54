#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <numeric>
#include <quantbin/algebra/unpack.hpp>
#include <quantbin/api/layout_views.hpp>
#include <quantbin/host/layouts/coded_rows.hpp>
#include <quantbin/host/read/simd_symbols.hpp>
#include <quantbin/host/read/tile.hpp>
#include <vector>

namespace quantbin::detail {
namespace {

/// Long enough for a write to a file, and short enough to stay in the cache.
host::RowBlocks cached_rows(const EllpackView& page) {
  return {page.rows, 1, 32 * divide_up(4096, page.cuts.features)};
}

/// Among some cells of a dense page, from a multiple of 32.
std::uint64_t count_nulls(const EllpackView& page, std::uint64_t first, std::uint64_t count) {
  if (page.format.layout == EllpackLayout::dense) return 0;
  const std::uint32_t bits = page.format.bits;
  const auto null_symbol = static_cast<std::uint16_t>(page.format.null_symbol);
  std::array<std::uint16_t, 1024> symbols;  // NOLINT(*-member-init)
  std::uint64_t nulls = 0;
  std::uint64_t cell = first;
  // The last cells are read one by one, so that no load goes beyond the page.
  for (; bits <= 14 && cell + symbols.size() + 64 <= first + count; cell += symbols.size()) {
    host::unpack_symbols<std::uint16_t>(reinterpret_cast<const std::byte*>(page.words) + cell / 8 * bits, bits,
                                        symbols);
    std::uint16_t own = 0;
    for (const std::uint16_t symbol : symbols) own += symbol == null_symbol ? 1 : 0;
    nulls += own;
  }
  for (const DenseCells cells(page); cell < first + count; ++cell) nulls += cells.bin(cell) == missing_bin ? 1 : 0;
  return nulls;
}

/// An entry for each bin of each feature, and after those one for its missing cells.
struct CellTable {
  CellTable(const CutsView& cuts, const RowCoding& coding) {
    for (std::uint32_t f = 0; f < cuts.features; ++f) {
      const std::vector<std::uint32_t>& codes = coding.columns[f].members[0].codes;
      for (std::size_t bin = 0; bin <= cuts.bins(f); ++bin)
        cells.push_back(codes[bin] + (coding.complete ? 0 : coding.offsets[f]));
      starts.push_back(cells.size());
    }
  }

  std::vector<std::uint64_t> starts{0};  ///< Of each feature's entries, and then their total.
  std::vector<std::uint32_t> cells;      ///< What a row holds.
};

/// What one thread needs to code rows.
struct RowCoder {
  explicit RowCoder(const Host& policy) : cells(policy) {}

  /// Appends a row's cells, with no branch that depends on them, and returns where they end.
  template <bool Complete, class Code>
  Code* code(const EllpackView& page, std::uint64_t row, const CellTable& table, Code* __restrict out) {
    const std::uint32_t* words = page.words;
    const std::uint64_t* starts = table.starts.data();
    const std::uint32_t* table_cells = table.cells.data();
    const std::uint64_t bits = page.format.bits;
    const std::uint64_t mask = (std::uint64_t{1} << bits) - 1;
    const std::uint64_t features = page.cuts.features;
    std::uint64_t* __restrict own_counts = counts.data();
    std::uint32_t* __restrict own_missing = missing.data();
    for (std::uint64_t f = 0, bit = row * features * bits; f < features; ++f, bit += bits) {
      std::uint64_t entry = starts[f] + ((load<std::uint64_t>(words + bit / 32) >> (bit % 32)) & mask);
      std::uint32_t is_missing = 0;
      if constexpr (!Complete) {
        const std::uint64_t last = starts[f + 1] - 1;  // The null symbol is beyond every feature's bins.
        entry = std::min(entry, last);
        is_missing = entry == last ? 1 : 0;
        own_missing[f] = 2 * own_missing[f] + is_missing;
      }
      ++own_counts[entry];
      *out = static_cast<Code>(table_cells[entry]);
      out += 1 - is_missing;
    }
    return out;
  }

  /// Sets the bits of the last `count` rows, which start at `first`.
  void mark_missing(std::uint64_t first, std::uint64_t count, std::uint64_t page_rows, std::uint32_t* bitmap) {
    for (std::uint64_t f = 0, bit = first; f < missing.size(); ++f, bit += page_rows) {
      const std::uint64_t pair = std::uint64_t{missing[f]} << (64 - count) >> (bit % 32);
      if (const auto high = static_cast<std::uint32_t>(pair >> 32U); high != 0)
        std::atomic_ref(bitmap[bit / 32]).fetch_or(high, std::memory_order_relaxed);
      if (const auto low = static_cast<std::uint32_t>(pair); low != 0)
        std::atomic_ref(bitmap[bit / 32 + 1]).fetch_or(low, std::memory_order_relaxed);
    }
  }

  Buffer<std::uint32_t, Host> cells;
  std::vector<std::uint64_t> ends;
  std::vector<std::uint64_t> counts;   ///< For each entry of the table.
  std::vector<std::uint32_t> missing;  ///< For each feature, a bit for each of the last 32 rows.
};

}  // namespace

CodedRows::CodedRows(const Host& policy, const EllpackView& page, const RowCoding& coding)
    : policy_(policy), page_(page), coding_(coding), block_starts_(cached_rows(page).count() + 1) {
  const host::RowBlocks blocks = cached_rows(page);
  policy.parallel_for(blocks.count(), [&](std::size_t block, unsigned) {
    const std::uint64_t count = blocks.size(block) * page.cuts.features;
    block_starts_[block + 1] = count - count_nulls(page, blocks.first(block) * page.cuts.features, count);
  });
  std::partial_sum(block_starts_.begin(), block_starts_.end(), block_starts_.begin());
}

CellCounts CodedRows::write(std::uint64_t ends_at, std::uint64_t cells_at, Write write) const {
  const host::RowBlocks blocks = cached_rows(page_);
  const std::uint64_t features = page_.cuts.features;
  const CellTable table(page_.cuts, coding_);
  CellCounts result{std::vector<std::uint64_t>(coding_.offsets.back()),
                    std::vector<std::uint32_t>(divide_up(page_.rows * features, 32))};
  host::PerThread<RowCoder> coders(policy_);
  coders.parallel_for(blocks.count(), [&](std::size_t block, RowCoder& coder) {
    coder.counts.resize(table.cells.size());
    coder.missing.resize(features);
    coder.ends.resize(blocks.size(block));
    visit_width(coding_.complete ? coding_.columns[0].bits / 8 : 4, [&]<class Code>(Code) {
      auto* const start = reinterpret_cast<Code*>(coder.cells.ensure(blocks.size(0) * features));
      Code* end = start;
      for (std::uint64_t at = 0, row = blocks.first(block); at < coder.ends.size(); ++at, ++row) {
        end = coding_.complete ? coder.code<true>(page_, row, table, end) : coder.code<false>(page_, row, table, end);
        coder.ends[at] = block_starts_[block] + static_cast<std::uint64_t>(end - start);
        if (!coding_.complete && (at % 32 == 31 || at + 1 == coder.ends.size()))
          coder.mark_missing(row - at % 32, at % 32 + 1, page_.rows, result.missing.data());
      }
      write(cells_at + block_starts_[block] * sizeof(Code), std::as_bytes(std::span(start, end)));
    });
    write(ends_at + blocks.first(block) * sizeof(std::uint64_t), std::as_bytes(std::span(coder.ends)));
  });
  coders.for_each_made([&](const RowCoder& coder) {
    for (std::size_t f = 0; f < features; ++f) {
      for (std::uint64_t entry = table.starts[f]; entry + 1 < table.starts[f + 1]; ++entry)
        result.by_code[table.cells[entry] + (coding_.complete ? coding_.offsets[f] : 0)] += coder.counts[entry];
    }
  });
  return result;
}

}  // namespace quantbin::detail
