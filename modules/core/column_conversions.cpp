module;
#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <map>
#include <quantbin/api/batch.hpp>
#include <quantbin/api/function_ref.hpp>
#include <quantbin/api/message.hpp>
#include <quantbin/host/runtime/strings.hpp>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

module quantbin.core;

namespace quantbin::detail {
namespace {

/// Gathers one column's strings into blocks, and delivers each one's code.
class TextQueue {
 public:
  TextQueue(std::uint64_t feature, TextCoder::CodeBlock code) : feature_(feature), code_(code) {}

  /// The code is in place after `flush` at the latest.
  void push(std::string_view text, std::uint64_t row, std::uint32_t* place) {
    texts_[size_] = text;
    rows_[size_] = row;
    places_[size_] = place;
    if (++size_ == capacity) flush();
  }

  void flush() {
    std::array<std::uint32_t, capacity> codes{};
    if (size_ != 0) code_({feature_, std::span(texts_).first(size_), rows_.data(), codes.data()});
    for (std::size_t i = 0; i < size_; ++i) *places_[i] = codes[i];
    size_ = 0;
  }

 private:
  static constexpr std::size_t capacity = host::StringIndex::block_size;

  std::uint64_t feature_;
  TextCoder::CodeBlock code_;
  std::array<std::string_view, capacity> texts_{};
  std::array<std::uint64_t, capacity> rows_{};
  std::array<std::uint32_t*, capacity> places_{};
  std::size_t size_ = 0;
};

template <class Index>
void encode_dictionary(const BatchView& batch, std::uint64_t col, std::uint64_t first_row, TextQueue& queue,
                       std::uint32_t* out) {
  const ColumnView column = batch.columns[col];  // Copies, which no store can change, stay in registers.
  const std::uint64_t rows = batch.rows;
  const std::size_t entries = column.dictionary.size();
  // A few rows of a large dictionary are coded one by one, so that they do not pay for all its entries.
  const bool by_row = rows < entries;
  std::vector<std::uint32_t> codes(by_row ? 0 : entries);
  std::vector<std::uint8_t> queued(codes.size());
  for (std::uint64_t row = 0; row < rows; ++row) {
    if (!column.is_valid(row)) continue;
    const auto index = column.values.at<Index>(row);
    if (std::cmp_less(index, 0) || std::cmp_greater_equal(index, entries)) {
      throw DataError(message("{}, row {}: code {} is outside its dictionary of {} strings",
                              describe_feature(batch.names, col), first_row + row, index, entries));
    }
    const auto entry = static_cast<std::size_t>(index);
    if (by_row || std::exchange(queued[entry], 1) == 0)
      queue.push(column.dictionary[entry], first_row + row, by_row ? &out[row] : &codes[entry]);
  }
  queue.flush();
  for (std::uint64_t row = 0; !by_row && row < rows; ++row) {
    if (column.is_valid(row)) out[row] = codes[static_cast<std::size_t>(column.values.at<Index>(row))];
  }
}

}  // namespace

bool is_untyped(const BatchView& batch, std::uint64_t col) {
  if (batch.layout == BatchLayout::sparse || batch.space != MemorySpace::host) return false;
  const ColumnView column = batch.column(col);
  for (std::uint64_t row = 0; row < batch.rows; ++row) {
    if (column.is_valid(row) && (column.holds_text() || !Scalar(column.values.as<double>(row)).is_nan())) return false;
  }
  return true;
}

void TextCoder::make_missing(std::uint64_t col) {
  static constexpr float nan = std::numeric_limits<float>::quiet_NaN();
  columns_[col] = {.values = ArrayView::of(&nan, columns_[col].values.size, 0)};
}

BatchView TextCoder::encode(const BatchView& batch, std::uint64_t first_row, Code code) {
  return encode_blocks(batch, first_row, [code](const TextBlock& block) {
    for (std::size_t i = 0; i < block.texts.size(); ++i) {
      block.codes[i] = code(block.feature, block.rows[i], block.texts[i]);
    }
  });
}

BatchView TextCoder::encode_blocks(const BatchView& batch, std::uint64_t first_row, CodeBlock code) {
  const auto text_columns = static_cast<std::size_t>(std::ranges::count_if(batch.columns, &ColumnView::holds_text));
  if (text_columns == 0) return batch;
  columns_.assign(batch.columns.begin(), batch.columns.end());
  codes_.assign(text_columns * batch.rows, 0);
  std::uint32_t* out = codes_.data();
  for (std::uint64_t col = 0; col < batch.cols; ++col) {
    ColumnView& column = columns_[col];
    if (!column.holds_text()) continue;
    TextQueue queue(col, code);
    if (column.values.type == ElementType::string) {
      for (std::uint64_t row = 0; row < batch.rows; ++row) {
        if (column.is_valid(row)) queue.push(column.values.at<std::string_view>(row), first_row + row, out + row);
      }
      queue.flush();
    } else {
      visit_type(column.values.type, [&]<class Index>(Index) {
        if constexpr (std::is_integral_v<Index>) encode_dictionary<Index>(batch, col, first_row, queue, out);
      });
    }
    column.values = ArrayView::of(out, batch.rows);
    column.dictionary = {};
    column.categorical = column.literal = true;
    out += batch.rows;
  }
  BatchView coded = batch;
  coded.columns = columns_;
  return coded;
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

const char* kind_name(bool text, TimeKind time) {
  constexpr std::array names{"numbers", "timestamps", "times of day", "durations"};
  return text ? "text" : names.at(static_cast<std::size_t>(time));
}

}  // namespace quantbin::detail
