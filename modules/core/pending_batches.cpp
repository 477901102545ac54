module;
#include <algorithm>
#include <cstdint>
#include <quantbin/api/batch.hpp>
#include <span>
#include <vector>

module quantbin.core;

namespace quantbin::detail {
namespace {

/// About as many as `BatchLoader::feed` gives at once, which bounds the time that a call takes to stop.
std::uint64_t most_pending_rows(const BatchView& batch) {
  return std::max<std::uint64_t>((5U << 25U) / batch.cols, 1U << 18U);
}

}  // namespace

bool PendingBatches::can_wait(const BatchView& given, const BatchView& converted) {
  if (converted.layout == BatchLayout::sparse || converted.cols == 0 || converted.rows > most_pending_rows(converted) ||
      converted.row_data.weights.data != given.row_data.weights.data) {
    return false;
  }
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
  const bool both_dense = first.layout == BatchLayout::dense && batch.layout == BatchLayout::dense;
  for (std::uint64_t col = 0; col < (both_dense ? 1 : batch.cols); ++col) {
    if (batch.domain(col) != first.domain(col)) return false;
  }
  return batch.weighted() == first.weighted() && rows_ + batch.rows <= most_pending_rows(batch);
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
}

}  // namespace quantbin::detail
