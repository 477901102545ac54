module;
#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <numeric>
#include <quantbin/api/message.hpp>
#include <quantbin/api/slice.hpp>
#include <quantbin/api/source.hpp>
#include <type_traits>
#include <vector>

module quantbin.adapters;

import quantbin.core;

namespace quantbin::detail {
namespace {

/// Entries are counted in at most 2^16 bands of rows, and blocks are made of whole bands.
constexpr int band_count_bits = 16;

template <class Visit>
void visit_integer(ElementType type, const Visit& visit) {
  visit_type(type, [&]<class T>(T zero) {
    if constexpr (std::is_integral_v<T>) visit(zero);
  });
}

/// Negative offsets wrap to values that are out of range.
std::vector<std::uint64_t> checked_offsets(const SparseView& cells) {
  std::vector<std::uint64_t> offsets(cells.offsets.size);
  for (std::uint64_t at = 0; at < offsets.size(); ++at) {
    offsets[at] = cells.offsets.as<std::uint64_t>(at);
    if (at == 0 || (offsets[at - 1] <= offsets[at] && offsets[at] <= cells.indices.size)) continue;
    throw DataError(message("column {}: its offsets run from {} to {}; they must rise and stay within the {} entries",
                            at - 1, cells.offsets.as<std::int64_t>(at - 1), cells.offsets.as<std::int64_t>(at),
                            cells.indices.size));
  }
  return offsets;
}

}  // namespace

struct CscCursor::Plan {
  SparseView cells;
  CscOptions options;
  BatchView whole;  ///< The table's shape, names and row data.
  std::vector<std::uint64_t> offsets;
  std::vector<std::uint64_t> block_starts{0};
  bool sorted = true;

  /// Checks every index, and returns the count of entries in each band of 2^shift rows.
  template <class Index>
  std::vector<std::uint64_t> count_bands(int shift) {
    std::vector<std::uint64_t> counts((whole.rows >> shift) + 1);
    for (std::uint64_t col = 0; col < whole.cols; ++col) {
      std::uint64_t previous = 0;
      for (std::uint64_t entry = offsets[col]; entry < offsets[col + 1]; ++entry) {
        const auto index = cells.indices.at<Index>(entry);
        const auto row = static_cast<std::uint64_t>(+index);
        if (row >= whole.rows) {
          throw DataError(message("column {}: row index {} is outside the {} rows", col, index, whole.rows));
        }
        sorted = sorted && previous <= row;
        previous = row;
        ++counts[row >> shift];
      }
    }
    return counts;
  }

  /// A row counts as an entry, since it takes an offset.
  void choose_blocks() {
    const int shift = std::max(static_cast<int>(std::bit_width(whole.rows)) - band_count_bits, 0);
    std::vector<std::uint64_t> counts;
    visit_integer(cells.indices.type, [&]<class Index>(Index) { counts = count_bands<Index>(shift); });
    const std::uint64_t limit =
        std::max({options.block_entries, whole.cols, sorted ? 1 : (cells.indices.size + whole.rows) / 16});
    std::uint64_t held = 0;
    for (std::uint64_t band = 0; band < counts.size() && (band + 1) << shift < whole.rows; ++band) {
      held += counts[band] + (std::uint64_t{1} << shift);
      if (held < limit) continue;
      block_starts.push_back((band + 1) << shift);
      held = 0;
    }
    block_starts.push_back(whole.rows);
  }

  /// Calls `visit(row - first, col, entry)` for the entries of `count` rows, column by column.
  template <class Index, class Visit>
  void for_each_entry(std::uint64_t first, std::uint64_t count, const Visit& visit) const {
    const auto row_of = [this](std::uint64_t at) { return static_cast<std::uint64_t>(+cells.indices.at<Index>(at)); };
    for (std::uint64_t col = 0; col < whole.cols; ++col) {
      std::uint64_t entry = offsets[col];
      const std::uint64_t last = offsets[col + 1];
      if (sorted) entry = first_where(entry, last, [&](std::uint64_t at) { return row_of(at) >= first; });
      for (; entry < last; ++entry) {
        const std::uint64_t row = row_of(entry) - first;
        if (row < count) {
          visit(row, col, entry);
        } else if (sorted) {
          break;
        }
      }
    }
  }
};

struct CscCursor::Block {
  std::shared_ptr<const Plan> plan;
  std::vector<std::uint64_t> offsets;
  std::vector<std::uint32_t> features;
  std::vector<std::byte> values;
  BatchView view;

  /// A counting sort by row. Counts start two places on, so that placing the entries leaves the offsets behind.
  template <class Index>
  void transpose(std::uint64_t first, std::uint64_t rows) {
    const ArrayView source = plan->cells.values;
    const std::size_t width = size_of(source.type);
    offsets.assign(rows + 2, 0);
    plan->for_each_entry<Index>(first, rows,
                                [this](std::uint64_t row, std::uint64_t, std::uint64_t) { ++offsets[row + 2]; });
    std::partial_sum(offsets.begin(), offsets.end(), offsets.begin());
    features.resize(offsets.back());
    values.resize(offsets.back() * width);
    plan->for_each_entry<Index>(first, rows, [&](std::uint64_t row, std::uint64_t col, std::uint64_t entry) {
      const std::uint64_t place = offsets[row + 1]++;
      features[place] = static_cast<std::uint32_t>(col);
      std::memcpy(&values[place * width], source.address(entry), width);
    });
    std::vector<ColumnView> no_columns;
    view = slice_rows(plan->whole, first, rows, no_columns);
    view.sparse = {ArrayView::of(offsets.data(), rows + 1),
                   ArrayView::of(features),
                   {values.data(), features.size(), static_cast<std::int64_t>(width), source.type}};
  }
};

CscCursor::CscCursor(const SparseView& cells, std::uint64_t rows, const CscOptions& options) {
  if (cells.offsets.size < 2) throw DataError("the table has no columns");
  const std::uint64_t cols = cells.offsets.size - 1;
  // The arrays are checked as the transpose's CSR, and the rest as a dense table of this shape.
  check_structure({.layout = BatchLayout::sparse, .rows = cols, .sparse = cells});
  check_structure({.rows = rows,
                   .cols = cols,
                   .dense = {.first_column = ArrayView::of(&cols, rows, 0), .columns = cols},
                   .row_data = options.row_data,
                   .names = options.names});
  if (!is_integer(cells.indices.type)) throw DataError("row indices must be integers");
  const auto plan = std::make_shared<Plan>();
  plan->cells = cells;
  plan->options = options;
  plan->whole = {.layout = BatchLayout::sparse,
                 .rows = rows,
                 .cols = cols,
                 .row_data = options.row_data,
                 .names = plan->options.names};
  plan->offsets = checked_offsets(cells);
  plan->choose_blocks();
  plan_ = plan;
}

std::shared_ptr<const BatchView> CscCursor::next() {
  if (next_block_ + 1 == plan_->block_starts.size()) return nullptr;
  if (block_.use_count() != 1) block_ = std::make_shared<Block>();
  block_->plan = plan_;
  const std::uint64_t first = plan_->block_starts[next_block_];
  const std::uint64_t rows = plan_->block_starts[++next_block_] - first;
  visit_integer(plan_->cells.indices.type, [&]<class Index>(Index) { block_->transpose<Index>(first, rows); });
  return {block_, &block_->view};
}

}  // namespace quantbin::detail
