module;
#include <algorithm>
#include <cstdint>
#include <quantbin/api/batch.hpp>
#include <span>
#include <vector>

module quantbin.core;

namespace quantbin::detail {
namespace {

/// Its rows and, if it is sparse, its entries.
std::uint64_t pending_size(const BatchView& batch) {
  return batch.rows + (batch.layout == BatchLayout::sparse ? entries_in(batch) : 0);
}

/// About as much as `BatchLoader::feed` gives at once, which bounds the time that a call takes to stop. A sketch copies
/// sparse entries, so those are bounded by the memory that their features may take.
std::uint64_t most_pending(const BatchView& batch) {
  if (batch.layout == BatchLayout::sparse) return std::clamp<std::uint64_t>(batch.cols << 13U, 1U << 21U, 1U << 27U);
  return std::max<std::uint64_t>((5U << 25U) / batch.cols, 1U << 18U);
}

}  // namespace

bool PendingBatches::can_wait(const BatchView& given, const BatchView& converted) {
  if (converted.cols == 0 || pending_size(converted) > most_pending(converted) ||
      converted.row_data.weights.data != given.row_data.weights.data) {
    return false;
  }
  // Any conversion of sparse rows makes new offsets.
  if (converted.layout == BatchLayout::sparse) return converted.sparse.offsets.data == given.sparse.offsets.data;
  for (std::uint64_t col = 0; col < converted.columns.size(); ++col) {
    const ColumnView own = given.column(col);
    const ColumnView& read = converted.columns[col];
    // Text that a sketch has collected stands as a constant.
    const bool same_cells = read.values.data == own.values.data || (own.holds_text() && read.values.stride == 0);
    if (!same_cells || (read.validity != nullptr && read.validity != own.validity)) return false;
  }
  return true;
}

bool PendingBatches::can_take(const BatchView& batch) const {
  if (views_.empty()) return true;
  const BatchView& first = views_.front();
  if ((first.layout == BatchLayout::sparse) != (batch.layout == BatchLayout::sparse)) return false;
  const bool has_columns = first.layout == BatchLayout::columns || batch.layout == BatchLayout::columns;
  for (std::uint64_t col = 0; col < (has_columns ? batch.cols : 1); ++col) {
    if (batch.domain(col) != first.domain(col)) return false;
  }
  return batch.weighted() == first.weighted() && size_ + pending_size(batch) <= most_pending(batch);
}

void PendingBatches::add(BatchView batch) {
  const std::span<ColumnView> columns = columns_.emplace_back(batch.columns.begin(), batch.columns.end());
  for (ColumnView& column : columns) {
    if (column.missing_keys.empty()) continue;
    column.missing_keys = missing_keys_.emplace_back(column.missing_keys.begin(), column.missing_keys.end());
  }
  batch.columns = columns;
  views_.push_back(batch);
  rows_ += batch.rows;
  size_ += pending_size(batch);
}

}  // namespace quantbin::detail
