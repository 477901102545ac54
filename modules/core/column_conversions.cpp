module;
#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <quantbin/api/batch.hpp>
#include <quantbin/api/function_ref.hpp>
#include <quantbin/api/message.hpp>
#include <span>
#include <vector>

module quantbin.core;

namespace quantbin::detail {

bool is_untyped(const BatchView& batch, std::uint64_t col) {
  if (batch.layout == BatchLayout::sparse || batch.space != MemorySpace::host) return false;
  const ColumnView column = batch.column(col);
  static constexpr MissingKeys only_nan;
  return visit_type(column.holds_text() ? ElementType::u8 : column.values.type, [&]<class T>(T) {
    KeyOf<T> key{};
    for (std::uint64_t row = 0; row < batch.rows; ++row) {
      if (column.holds_text() ? column.is_valid(row) : read_key<T>(column, row, only_nan, key)) return false;
    }
    return true;
  });
}

ColumnView NanosecondColumn::convert(ColumnView column, double tick) {
  const auto whole_tick = static_cast<std::int64_t>(tick);
  overflowed_ = overflowed_ || !is_integer(column.values.type) || static_cast<double>(whole_tick) != tick;
  integers_.resize(overflowed_ ? 0 : column.values.size);
  visit_type(column.values.type, [&]<class T>(T) {
    if constexpr (std::is_integral_v<T>) {
      for (std::size_t row = 0; row < integers_.size(); ++row) {
        const T ticks = column.is_valid(row) ? column.values.at<T>(row) : T{0};
        overflowed_ = __builtin_mul_overflow(ticks, whole_tick, &integers_[row]) || overflowed_;
      }
    }
  });
  doubles_.resize(overflowed_ ? column.values.size : 0);
  for (std::size_t row = 0; row < doubles_.size(); ++row) doubles_[row] = column.values.as<double>(row) * tick;
  column.values = overflowed_ ? ArrayView::of(doubles_) : ArrayView::of(integers_);
  column.tick = 1;
  return column;
}

BatchView TimeColumns::apply(const BatchView& batch) {
  return apply(batch, [](std::uint64_t) { return false; });
}

BatchView TimeColumns::apply(const BatchView& batch, FunctionRef<bool(std::uint64_t)> stays) {
  const auto has_unit = [](const ColumnView& column) { return column.time != TimeKind::none && column.tick != 1; };
  if (batch.layout != BatchLayout::columns || std::ranges::none_of(batch.columns, has_unit)) return batch;
  columns_.assign(batch.columns.begin(), batch.columns.end());
  for (std::uint64_t col = 0; col < batch.cols; ++col) {
    ColumnView& column = columns_[col];
    if (!has_unit(column)) continue;
    if (batch.space != MemorySpace::host || column.holds_text() || !(column.tick > 0 && column.tick < 9e18)) {
      throw UsageError(message("{} has a tick of {} ns; that must be positive, and for numbers in host memory",
                               describe_feature(batch.names, col), column.tick));
    }
    if (stays(col)) {
      column.time = TimeKind::none;
    } else {
      column = converted_[col].convert(column, column.tick);
    }
  }
  BatchView result = batch;
  result.columns = columns_;
  return result;
}

std::optional<MatrixView> matrix_of_columns(std::span<const ColumnView> columns) {
  const auto address = [&](std::size_t col) { return reinterpret_cast<std::intptr_t>(columns[col].values.data); };
  const ArrayView& first = columns[0].values;
  const MatrixView matrix{first, columns.size(), columns.size() > 1 ? address(1) - address(0) : 0};
  for (std::size_t col = 0; col < columns.size(); ++col) {
    const ColumnView& own = columns[col];
    if (own.categorical || own.holds_text() || own.validity != nullptr || own.time != TimeKind::none ||
        own.values.type != first.type || own.values.stride != first.stride ||
        (col != 0 && address(col) - address(col - 1) != matrix.column_stride))
      return std::nullopt;
  }
  return matrix;
}

const char* kind_name(bool text, TimeKind time) {
  constexpr std::array names{"numbers", "timestamps", "times of day", "durations"};
  return text ? "text" : names.at(static_cast<std::size_t>(time));
}

}  // namespace quantbin::detail
