#include <algorithm>
#include <quantbin/api/layout_views.hpp>
#include <quantbin/host/layouts/coded_columns.hpp>
#include <quantbin/host/read/tile.hpp>

namespace quantbin::detail {
namespace {

/// Writes the codes of `count` rows from `first`.
template <class Code>
void read_codes(const EllpackView& page, const CodedColumn& column, std::uint64_t first, std::size_t count,
                Code* __restrict out) {
  const std::uint32_t* codes = column.codes.data();
  const std::uint64_t missing = column.codes.size() - 1;
  const std::uint64_t bits = page.format.bits;
  const std::uint64_t row_bits = page.format.stride * bits;
  if (page.format.is_sparse()) {
    for (std::size_t i = 0; i < count; ++i)
      out[i] = static_cast<Code>(codes[std::min<std::uint64_t>(page.bin(first + i, column.feature), missing)]);
    return;
  }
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

}  // namespace

// A task takes a few columns down many rows, so that its writes are long, and reads them in blocks that stay in cache.
void DenseColumns::add(const Host& policy, const EllpackView& page, Write write) {
  if (page.rows == 0 || columns_.empty()) return;
  constexpr std::size_t block_rows = 256;
  const host::RowBlocks stripes(page.rows + rows_ % 2, 1, 32'768);  // From an even row of the table.
  const host::RowBlocks groups(columns_.size(), 1, 16);
  const std::size_t pitch = host::column_pitch(stripes.size(0) * sizeof(std::uint32_t));
  using Bytes = Buffer<std::byte, Host>;
  host::PerThread<Bytes>(policy).parallel_for(stripes.count() * groups.count(), [&](std::size_t task, Bytes& scratch) {
    const std::size_t stripe = task / groups.count();
    const std::size_t first_column = groups.first(task % groups.count());
    const std::span<const CodedColumn> group = columns_.subspan(first_column, groups.size(task % groups.count()));
    const std::size_t carried = stripe == 0 ? rows_ % 2 : 0;  // The last row of the page before.
    const std::size_t rows = stripes.size(stripe);
    std::byte* bytes = scratch.ensure(groups.size(0) * pitch);
    for (std::size_t done = carried; done < rows; done += block_rows) {
      for (std::size_t c = 0; c < group.size(); ++c) {
        visit_width(std::max(group[c].bits / 8, 1U), [&]<class Code>(Code) {
          auto* codes = reinterpret_cast<Code*>(bytes + c * pitch);
          if (done == 1) codes[0] = static_cast<Code>(last_codes_[first_column + c]);
          read_codes(page, group[c], stripes.first(stripe) + done - rows_ % 2, std::min(block_rows, rows - done),
                     codes + done);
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
  for (std::size_t c = 0; c < columns_.size(); ++c) read_codes(page, columns_[c], page.rows - 1, 1, &last_codes_[c]);
  rows_ += page.rows;
}

SparseColumns::SparseColumns(std::uint32_t features, std::span<const CodedColumn> columns)
    : columns_(columns), column_of_(features, ~0U), states_(columns.size()) {
  for (std::uint32_t column = 0; column < columns.size(); ++column) column_of_[columns[column].feature] = column;
}

void SparseColumns::add(const EllpackView& page, Write write) {
  if (columns_.empty()) return;
  constexpr std::uint64_t longest_step = 255;
  for (std::uint64_t row = 0; row < page.rows; ++row, ++rows_) {
    page.for_each_stored(row, [&](std::uint32_t feature, std::uint32_t bin) {
      const std::uint32_t column = column_of_[feature];
      if (column == ~0U) return;
      const std::uint32_t code = bin == missing_bin ? columns_[column].codes.back() : columns_[column].codes[bin];
      for (State& state = states_[column]; code != 0;) {
        const std::uint64_t step = std::min(rows_ - state.last_row, longest_step);
        state.last_row += step;
        state.steps.push_back(static_cast<std::uint8_t>(step));
        state.codes.push_back(state.last_row == rows_ ? code : 0);
        if (state.last_row == rows_) break;
      }
    });
  }
  for (std::size_t column = 0; column < states_.size(); ++column) {
    State& state = states_[column];
    if (state.steps.empty()) continue;
    write(columns_[column], state.entries, state.steps, state.codes);
    state = {state.entries + state.steps.size(), state.last_row, {}, {}};
  }
}

}  // namespace quantbin::detail
