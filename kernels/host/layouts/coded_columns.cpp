#include <algorithm>
#include <array>
#include <quantbin/api/layout_views.hpp>
#include <quantbin/host/layouts/coded_columns.hpp>
#include <quantbin/host/read/tile.hpp>

namespace quantbin::detail {
namespace {

/// Writes the codes of `count` rows of a dense page, from `first`.
template <class Code>
void read_member(const EllpackView& page, const CodedFeature& column, std::uint64_t first, std::size_t count,
                 Code* __restrict out) {
  const std::uint32_t* codes = column.codes.data();
  const std::uint64_t missing = column.codes.size() - 1;
  const std::uint64_t bits = page.format.bits;
  const std::uint64_t row_bits = page.format.stride * bits;
  // The null symbol is beyond every feature's bins.
  const std::uint32_t* words = page.words;
  if (bits == 8) {
    const std::uint64_t stride = page.format.stride;
    const auto* symbols = reinterpret_cast<const std::uint8_t*>(words) + first * stride + column.feature;
#pragma GCC unroll 8
    for (std::size_t i = 0; i < count; ++i)
      out[i] = static_cast<Code>(codes[std::min<std::uint64_t>(symbols[i * stride], missing)]);
    return;
  }
  const std::uint64_t mask = (std::uint64_t{1} << bits) - 1;
  std::uint64_t bit = first * row_bits + column.feature * bits;
#pragma GCC unroll 4
  for (std::size_t i = 0; i < count; ++i, bit += row_bits) {
    out[i] = static_cast<Code>(codes[std::min((load<std::uint64_t>(words + bit / 32) >> (bit % 32)) & mask, missing)]);
  }
}

constexpr std::size_t coded_block_rows = 256;

/// The same for a whole column of any page, and at most `coded_block_rows`.
template <class Code>
void read_codes(const EllpackView& page, const CodedColumn& column, const SymbolCodes& symbols, std::uint64_t first,
                std::size_t count, Code* out) {
  const CodedFeature& front = column.members.front();
  if (!page.format.is_sparse()) {
    read_member(page, front, first, count, out);
    for (const CodedFeature& member : std::span(column.members).subspan(1)) {
      std::array<Code, coded_block_rows> more{};
      read_member(page, member, first, count, more.data());
      for (std::size_t i = 0; i < count; ++i) out[i] |= more[i];
    }
    return;
  }
  const std::uint32_t least = page.first_symbol(front.feature);
  const std::uint32_t end = page.first_symbol(column.members.back().feature + 1);
  const std::uint32_t absent = front.code(page.absent_bin(front.feature));
  for (std::size_t i = 0; i < count; ++i) {
    const auto symbol = [&](std::uint64_t slot) { return page.symbol(first + i, static_cast<std::uint32_t>(slot)); };
    const std::uint64_t start =
        first_where(0, page.format.stride, [&](std::uint64_t at) { return symbol(at) >= least; });
    std::uint64_t slot = start;
    std::uint32_t code = 0;
    for (; slot < page.format.stride && symbol(slot) < end; ++slot) code |= symbols[symbol(slot)].code;
    out[i] = static_cast<Code>(slot == start ? absent : code);
  }
}

}  // namespace

void SymbolCodes::prepare(const EllpackView& page) {
  if (!page.format.is_sparse() || !entries_.empty()) return;
  entries_.resize(std::size_t{page.format.null_symbol} + 1);
  for (std::uint32_t column = 0; column < columns_.size(); ++column) {
    for (const CodedFeature& own : columns_[column].members) {
      const std::uint32_t first = page.first_symbol(own.feature);
      for (std::uint32_t symbol = first; symbol < page.first_symbol(own.feature + 1); ++symbol)
        entries_[symbol] = {column, own.codes[symbol - first]};
    }
  }
}

// A task takes a few columns down many rows, so that its writes are long, and reads them in blocks that stay in cache.
void DenseColumns::add(const Host& policy, const EllpackView& page, Write write) {
  if (page.rows == 0 || columns_.empty()) return;
  symbols_.prepare(page);
  const host::RowBlocks stripes(page.rows + rows_ % 2, 1, 131'072);  // From an even row of the table.
  const host::RowBlocks groups(columns_.size(), 1, 16);
  const std::uint32_t most_bits = std::ranges::max_element(columns_, {}, &CodedColumn::bits)->bits;
  // One more byte pairs the last of an odd number of nibbles.
  const std::size_t pitch = host::column_pitch(stripes.size(0) * divide_up(most_bits, 8) + 1);
  using Bytes = Buffer<std::byte, Host>;
  host::PerThread<Bytes>(policy).parallel_for(stripes.count() * groups.count(), [&](std::size_t task, Bytes& scratch) {
    const std::size_t stripe = task / groups.count();
    const std::size_t first_column = groups.first(task % groups.count());
    const std::span<const CodedColumn> group = columns_.subspan(first_column, groups.size(task % groups.count()));
    const std::size_t carried = stripe == 0 ? rows_ % 2 : 0;  // The last row of the page before.
    const std::size_t rows = stripes.size(stripe);
    std::byte* bytes = scratch.ensure(groups.size(0) * pitch);
    for (std::size_t done = carried; done < rows; done += coded_block_rows) {
      for (std::size_t c = 0; c < group.size(); ++c) {
        visit_width(std::max(group[c].bits / 8, 1U), [&]<class Code>(Code) {
          auto* codes = reinterpret_cast<Code*>(bytes + c * pitch);
          if (done == 1) codes[0] = static_cast<Code>(last_codes_[first_column + c]);
          read_codes(page, group[c], symbols_, stripes.first(stripe) + done - rows_ % 2,
                     std::min(coded_block_rows, rows - done), codes + done);
        });
      }
    }
    for (std::size_t c = 0; c < group.size(); ++c) {
      std::byte* codes = bytes + c * pitch;
      if (group[c].bits == 4) {
        codes[rows] = {};
        for (std::size_t i = 0; i < rows; i += 2) codes[i / 2] = codes[i] | (codes[i + 1] << 4U);
      }
      write(group[c].codes_at + (rows_ - rows_ % 2 + stripes.first(stripe)) * group[c].bits / 8,
            {codes, divide_up(rows * group[c].bits, 8)});
    }
  });
  for (std::size_t c = 0; c < columns_.size(); ++c)
    read_codes(page, columns_[c], symbols_, page.rows - 1, 1, &last_codes_[c]);
  rows_ += page.rows;
}

void SparseColumns::add(const Host& policy, const EllpackView& page, Write write) {
  if (columns_.empty()) return;
  symbols_.prepare(page);
  constexpr std::uint64_t longest_step = 255;
  const host::RowBlocks groups(columns_.size(), 1, page.format.is_sparse() ? columns_.size() : 64);
  policy.parallel_for(groups.count(), [&](std::size_t group, unsigned) {
    const std::size_t first = groups.first(group);
    for (std::uint64_t row = rows_; row < rows_ + page.rows; ++row) {
      symbols_.for_each_code(page, row - rows_, first, first + groups.size(group),
                             [&](std::size_t column, std::uint32_t code) {
                               State& state = states_[column];
                               for (; row - state.last_row > longest_step; state.last_row += longest_step) {
                                 state.steps.push_back(longest_step);
                                 state.codes.push_back(0);
                               }
                               state.steps.push_back(static_cast<std::uint8_t>(row - state.last_row));
                               state.codes.push_back(code);
                               state.last_row = row;
                             });
    }
  });
  rows_ += page.rows;
  for (std::size_t column = 0; column < states_.size(); ++column) {
    State& state = states_[column];
    if (state.steps.empty()) continue;
    write(columns_[column], state.entries, state.steps, state.codes);
    state = {state.entries + state.steps.size(), state.last_row, {}, {}};
  }
}

}  // namespace quantbin::detail
