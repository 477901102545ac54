module;
#include <cstddef>
#include <cstdint>
#include <quantbin/api/batch.hpp>
#include <vector>

module quantbin.core;

namespace quantbin::detail {

ColumnView NanosecondColumn::convert(ColumnView column, std::int64_t tick) {
  integers_.resize(column.values.size);
  for (std::size_t row = 0; row < integers_.size(); ++row) {
    const std::int64_t ticks = column.is_valid(row) ? column.values.as<std::int64_t>(row) : 0;
    overflowed_ = __builtin_mul_overflow(ticks, tick, &integers_[row]) || overflowed_;
  }
  doubles_.resize(overflowed_ ? integers_.size() : 0);
  for (std::size_t row = 0; row < doubles_.size(); ++row) {
    doubles_[row] = column.values.as<double>(row) * static_cast<double>(tick);
  }
  column.values = overflowed_ ? ArrayView::of(doubles_) : ArrayView::of(integers_);
  return column;
}

}  // namespace quantbin::detail
