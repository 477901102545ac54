module;
#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <quantbin/api/batch.hpp>
#include <quantbin/api/error.hpp>
#include <span>
#include <string>
#include <utility>
#include <vector>

module quantbin.files;

import quantbin.store;
import :batch_cache;

namespace quantbin::detail::files {
namespace {

/// Every array of a batch but its columns. Labels and base margins are row-major doubles.
template <class Visit>
void visit_arrays(BatchView& batch, const Visit& visit) {
  RowData& data = batch.row_data;
  for (ArrayView* array :
       {&batch.sparse.offsets, &batch.sparse.indices, &batch.sparse.values, &data.weights, &data.groups})
    visit(*array);
  for (MatrixView* matrix : {&data.labels, &data.base_margins}) {
    ArrayView cells{matrix->first_column.data, matrix->first_column.size * matrix->columns, sizeof(double),
                    ElementType::f64};
    visit(cells);
    matrix->first_column.data = cells.data;
  }
}

std::size_t count_of(const ArrayView& array) { return array.stride == 0 && !array.empty() ? 1 : array.size; }

std::size_t validity_bytes(const ColumnView& column) { return (column.validity_offset + column.values.size + 7) / 8; }

template <class From, class To>
void convert(ArrayView from, std::size_t count, std::byte* to) {
  for (std::size_t i = 0; i < count; ++i) {
    const auto value = static_cast<To>(from.at<From>(i));
    std::memcpy(to + i * sizeof(To), &value, sizeof(To));
  }
}

/// Calls `visit(Wide{}, Narrow{})` for the signed types of these sizes, which differ.
template <class Visit>
void visit_sizes(std::size_t wide, std::size_t narrow, const Visit& visit) {
  const auto from = [&](auto zero) {
    narrow == 1 ? visit(zero, std::int8_t{}) : narrow == 2 ? visit(zero, std::int16_t{}) : visit(zero, std::int32_t{});
  };
  wide == 8 ? from(std::int64_t{}) : from(std::int32_t{});
}

/// The size of the narrowest signed integer that holds each of these.
template <class T>
std::size_t needed_size(ArrayView values, std::size_t count) {
  T bits = 0;
  for (std::size_t i = 0; i < count; ++i) {
    const T value = values.at<T>(i);
    bits |= value < 0 ? ~value : value;
  }
  return bits <= INT8_MAX ? 1 : bits <= INT16_MAX ? 2 : bits <= INT32_MAX ? 4 : 8;
}

}  // namespace

void BatchCache::rewind() {
  next_ = position_ = offset_ = 0;
  if (!complete_) entries_.clear();
}

void BatchCache::give_up() {
  limit_ = 0;
  complete_ = false;
  file_.reset();
  entries_.clear();
}

void BatchCache::put(const void* data, std::size_t size) {
  if (offset_ + size > limit_) give_up();
  if (file_) file_->write(std::exchange(offset_, offset_ + size), {static_cast<const std::byte*>(data), size});
}

// Most integers and codes are small, and writing costs by the byte.
void BatchCache::put(const ArrayView& array) {
  const std::size_t count = count_of(array);
  const std::size_t wide = size_of(array.type);
  std::size_t narrow = wide;
  if (is_integer(array.type) && wide >= 4)
    narrow = wide == 8 ? needed_size<std::int64_t>(array, count) : needed_size<std::int32_t>(array, count);
  put(&narrow, sizeof(narrow));
  if (narrow == wide && std::cmp_equal(array.stride, wide)) return put(array.data, count * wide);
  narrowed_.resize(std::max(narrowed_.size(), count * narrow));
  if (narrow == wide) {
    for (std::size_t i = 0; i < count; ++i) std::memcpy(&narrowed_[i * wide], array.address(i), wide);
  } else {
    visit_sizes(wide, narrow,
                [&]<class Wide, class Narrow>(Wide, Narrow) { convert<Wide, Narrow>(array, count, narrowed_.data()); });
  }
  put(narrowed_.data(), count * narrow);
}

void BatchCache::write(const BatchView& batch, std::uint64_t position) {
  if (limit_ == 0) return;
  entries_.push_back({batch, position});
  try {
    if (!file_) file_.emplace(File::scratch(folder_));
    put_batch(batch);
  } catch (const IoError&) {
    give_up();
  }
}

void BatchCache::put_batch(const BatchView& batch) {
  BatchView arrays = batch;
  visit_arrays(arrays, [this](const ArrayView& array) { put(array); });
  put(batch.columns.data(), batch.columns.size_bytes());
  for (const ColumnView& column : batch.columns) {
    put(column.values);
    if (column.validity != nullptr) put(column.validity, validity_bytes(column));
    std::string text;
    std::vector<std::uint64_t> ends;
    for (const std::string_view entry : column.dictionary) ends.push_back(text.append(entry).size());
    put(ends.data(), ends.size() * sizeof(std::uint64_t));
    put(text.data(), text.size());
  }
}

void BatchCache::finish(std::uint64_t position) {
  complete_ = file_.has_value();
  next_ = entries_.size();
  position_ = end_position_ = position;
}

std::byte* BatchCache::room(std::size_t size) {
  if (buffers_used_ == buffers_.size()) buffers_.emplace_back();
  std::vector<std::byte>& buffer = buffers_[buffers_used_++];
  buffer.resize(size);
  return buffer.data();
}

void BatchCache::get(void* data, std::size_t size) {
  file_.value().read(std::exchange(offset_, offset_ + size), {static_cast<std::byte*>(data), size});
}

std::byte* BatchCache::get(std::size_t size) {
  std::byte* data = room(size);
  get(data, size);
  return data;
}

void BatchCache::get(ArrayView& array) {
  const std::size_t count = count_of(array);
  const std::size_t wide = size_of(array.type);
  std::size_t narrow = 0;
  get(&narrow, sizeof(narrow));
  std::byte* values = room(count * wide);
  array.data = values;
  if (array.stride != 0) array.stride = static_cast<std::int64_t>(wide);
  if (narrow == wide) return get(values, count * wide);
  narrowed_.resize(std::max(narrowed_.size(), count * narrow));
  get(narrowed_.data(), count * narrow);
  visit_sizes(wide, narrow, [&]<class Wide, class Narrow>(Wide, Narrow) {
    convert<Narrow, Wide>({narrowed_.data(), count, sizeof(Narrow)}, count, values);
  });
}

std::optional<BatchView> BatchCache::read() {
  position_ = next_ == entries_.size() ? end_position_ : entries_[next_].position;
  if (next_ == entries_.size()) return std::nullopt;
  BatchView batch = entries_[next_++].batch;
  buffers_used_ = 0;
  visit_arrays(batch, [this](ArrayView& array) { get(array); });
  columns_.resize(batch.columns.size());
  dictionaries_.resize(columns_.size());
  get(columns_.data(), batch.columns.size_bytes());
  for (std::size_t col = 0; col < columns_.size(); ++col) {
    ColumnView& column = columns_[col];
    get(column.values);
    // Each column takes the same buffers in every batch, so that none grows to the size of another's.
    const std::byte* validity = get(column.validity == nullptr ? 0 : validity_bytes(column));
    if (column.validity != nullptr) column.validity = reinterpret_cast<const std::uint8_t*>(validity);
    if (column.dictionary.empty()) continue;
    std::vector<std::uint64_t> ends(column.dictionary.size());
    get(ends.data(), ends.size() * sizeof(std::uint64_t));
    const auto* text = reinterpret_cast<const char*>(get(ends.back()));
    dictionaries_[col].clear();
    for (std::uint64_t begin = 0; const std::uint64_t end : ends) {
      dictionaries_[col].emplace_back(text + begin, end - begin);
      begin = end;
    }
    column.dictionary = dictionaries_[col];
  }
  batch.columns = columns_;
  return batch;
}

}  // namespace quantbin::detail::files
