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

/// A block of rows of 16 neighbouring features, from a dense page of bytes. Its loops are vectorized.
class ByteTile {
 public:
  /// False if the page is of another kind, or ends before the block or with it.
  bool load(const EllpackView& page, std::uint64_t first_row, std::uint32_t first_feature) {
    const std::uint64_t stride = page.format.stride;
    const std::uint64_t start = first_row * stride + first_feature;
    if (page.format.is_sparse() || page.format.bits != 8 ||
        start + coded_block_rows * stride + features > page.rows * stride) {
      return false;
    }
    first_feature_ = first_feature;
    host::transpose_cells(reinterpret_cast<const std::byte*>(page.words) + start, sizeof(std::uint32_t),
                          static_cast<std::int64_t>(stride), coded_block_rows, words_.size(),
                          reinterpret_cast<std::byte*>(words_.data()), sizeof(words_[0]));
    return true;
  }

  [[nodiscard]] bool has(const CodedFeature& own) const { return own.feature - first_feature_ < features; }

  /// For a feature whose codes exceed its bins by a constant.
  void read(const CodedFeature& own, std::uint8_t* __restrict out) const {
    const std::uint32_t* __restrict words = words_[(own.feature - first_feature_) / 4].data();
    const std::uint32_t low_bit = (own.feature - first_feature_) % 4 * 8;
    const auto last_bin = static_cast<std::uint8_t>(own.codes.size() - 2);
    const auto shift = static_cast<std::uint8_t>(own.codes.front());
    const auto missing = static_cast<std::uint8_t>(own.codes.back());
    for (std::size_t i = 0; i < coded_block_rows; ++i) {
      const auto symbol = static_cast<std::uint8_t>(words[i] >> low_bit);
      const auto code = static_cast<std::uint8_t>(symbol + shift);
      out[i] = symbol <= last_bin ? code : missing;
    }
  }

 private:
  static constexpr std::uint32_t features = 16;

  std::array<std::array<std::uint32_t, coded_block_rows>, features / 4> words_{};
  std::uint32_t first_feature_ = 0;
};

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

DenseColumns::DenseColumns(std::span<const CodedColumn> columns)
    : columns_(columns), symbols_(columns), last_codes_(columns.size()) {
  for (const CodedColumn& column : columns) {
    const auto codes = std::span(column.members[0].codes).first(column.members[0].codes.size() - 1);
    const auto jumps = [](std::uint32_t code, std::uint32_t next) { return next != code + 1; };
    is_shifted_.push_back(column.bits <= 8 && column.members.size() == 1 && !codes.empty() &&
                          std::ranges::adjacent_find(codes, jumps) == codes.end());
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
    ByteTile tile;
    for (std::size_t done = carried; done < rows; done += coded_block_rows) {
      const std::uint64_t first = stripes.first(stripe) + done - rows_ % 2;
      const std::size_t count = std::min(coded_block_rows, rows - done);
      const bool has_tile = count == coded_block_rows && tile.load(page, first, group[0].members[0].feature);
      for (std::size_t c = 0; c < group.size(); ++c) {
        visit_width(std::max(group[c].bits / 8, 1U), [&]<class Code>(Code) {
          auto* codes = reinterpret_cast<Code*>(bytes + c * pitch);
          if (done == 1) codes[0] = static_cast<Code>(last_codes_[first_column + c]);
          if (has_tile && is_shifted_[first_column + c] && tile.has(group[c].members[0]))
            return tile.read(group[c].members[0], reinterpret_cast<std::uint8_t*>(codes + done));
          read_codes(page, group[c], symbols_, first, count, codes + done);
        });
      }
    }
    for (std::size_t c = 0; c < group.size(); ++c) {
      std::byte* codes = bytes + c * pitch;
      if (group[c].bits == 4) {
        codes[rows] = {};
        for (std::size_t i = 0; i < rows; i += 2) codes[i / 2] = codes[i] | (codes[i + 1] << 4U);
      }
      write(group[c], group[c].codes_at + (rows_ - rows_ % 2 + stripes.first(stripe)) * group[c].bits / 8,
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
