// Batches as bytes, for raw pages and for the decoded rows that a file source keeps between passes.

module;
#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <quantbin/api/batch.hpp>
#include <quantbin/api/portable.hpp>
#include <quantbin/api/row_parts.hpp>
#include <span>
#include <string_view>
#include <vector>

module quantbin.store;

import quantbin.core;

namespace quantbin::detail {
namespace {

/// The size of the narrowest signed integer that holds each `T` in the bytes.
template <class T>
std::size_t needed_size(std::span<const std::byte> bytes) {
  T bits = 0;
#pragma GCC unroll 8
  for (std::size_t at = 0; at < bytes.size(); at += sizeof(T)) {
    const T value = load<T>(&bytes[at]);
    bits |= value < 0 ? ~value : value;
  }
  return bits <= INT8_MAX ? 1 : bits <= INT16_MAX ? 2 : bits <= INT32_MAX ? 4 : 8;
}

/// Copies signed integers of one size as those of another.
void resize_integers(std::span<const std::byte> from, std::size_t from_size, std::vector<std::byte>& to,
                     std::size_t to_size) {
  const auto visit_size = [](std::size_t size, const auto& visit) {
    size <= 2 ? (size == 1 ? visit(std::int8_t{}) : visit(std::int16_t{}))
              : (size == 4 ? visit(std::int32_t{}) : visit(std::int64_t{}));
  };
  const std::size_t count = from.size() / from_size;
  to.resize(count * to_size);
  visit_size(from_size, [&]<class From>(From) {
    visit_size(to_size, [count, in = from.data(), out = to.data()]<class To>(To) {
#pragma GCC unroll 8
      for (std::size_t i = 0; i < count; ++i) {
        const auto value = convert_to<To>(load<From>(in + i * sizeof(From)));
        std::memcpy(out + i * sizeof(To), &value, sizeof(To));
      }
    });
  });
}

}  // namespace

void put_aligned(ByteWriter& out, std::span<const std::byte> bytes) {
  constexpr std::array<std::byte, 8> padding{};
  out.put_array(std::span(padding).first((8 - out.size() % 8) % 8));
  out.put_array(bytes);
}

std::span<const std::byte> get_aligned(ByteReader& in) {
  in.get_bytes(in.get_count(1));
  return in.get_bytes(in.get_count(1));
}

void put_batch(ByteWriter& out, const BatchView& batch, bool narrow) {
  std::vector<std::byte> narrowed;
  const auto put_rows = [&](const MatrixView& rows) {
    const ElementType type = rows.first_column.type;
    const std::size_t wide = size_of(type);
    std::vector<std::byte> gathered;
    if (!is_one_piece(rows)) append_rows(gathered, rows);
    const std::span<const std::byte> bytes(gathered.empty() ? rows.first_column.address(0) : gathered.data(),
                                           rows.first_column.size * rows.columns * wide);
    std::size_t size = wide;
    if (narrow && is_integer(type) && wide >= 4)
      size = wide == 8 ? needed_size<std::int64_t>(bytes) : needed_size<std::int32_t>(bytes);
    if (size != wide) resize_integers(bytes, wide, narrowed, size);
    out.put(type);
    out.put(rows.columns);
    out.put(static_cast<std::uint8_t>(size));
    put_aligned(out, size == wide ? bytes : narrowed);
  };
  out.put(batch.layout);
  out.put(batch.rows);
  out.put(batch.cols);
  out.put<std::uint64_t>(batch.columns.size());
  for (const MatrixView& part : parts_of(batch.row_data)) put_rows(part);
  put_rows(batch.dense);
  for (const ArrayView& part : {batch.sparse.offsets, batch.sparse.indices, batch.sparse.values})
    put_rows(as_matrix(part));
  for (const ColumnView& column : batch.columns) {
    put_rows(as_matrix(column.values));
    const std::uint64_t bits = column.validity == nullptr ? 0 : column.validity_offset % 8 + batch.rows;
    out.put_array(std::span(bits == 0 ? nullptr : column.validity + column.validity_offset / 8, divide_up(bits, 8)));
    out.put(static_cast<std::uint8_t>(column.validity_offset % 8));
    out.put_strings(column.dictionary);
    for (const bool flag : {column.categorical, column.literal, column.ordered}) out.put_flag(flag);
    out.put(column.time);
    out.put(column.tick);
  }
}

MatrixView ScratchBatch::get_rows(ByteReader& in, std::size_t array) {
  const auto type = in.get<ElementType>();
  const auto width = in.get<std::uint64_t>();
  const std::size_t size = in.get<std::uint8_t>();
  const std::span<const std::byte> bytes = get_aligned(in);
  if (size == size_of(type)) return row_major(bytes, type, width);
  widened_.resize(std::max(widened_.size(), array + 1));
  resize_integers(bytes, size, widened_[array], size_of(type));
  return row_major(widened_[array], type, width);
}

BatchView ScratchBatch::read(ByteReader& in) {
  std::size_t arrays = 0;
  const auto rows = [&] { return get_rows(in, arrays++); };
  const auto array = [&] { return rows().first_column; };
  BatchView batch{.layout = in.get<BatchLayout>(), .rows = in.get<std::uint64_t>(), .cols = in.get<std::uint64_t>()};
  columns_.assign(in.get<std::uint64_t>(), {});
  dictionaries_.clear();
  std::array<MatrixView, row_parts> parts;
  std::ranges::generate(parts, rows);
  batch.row_data = row_data_of(parts);
  batch.dense = rows();
  batch.sparse = {array(), array(), array()};
  for (ColumnView& column : columns_) {
    column.values = array();
    const std::span<const std::byte> validity = in.get_bytes(in.get_count(1));
    if (!validity.empty()) column.validity = reinterpret_cast<const std::uint8_t*>(validity.data());
    column.validity_offset = in.get<std::uint8_t>();
    column.dictionary = dictionaries_.emplace_back(in.get_each(1, [&in] { return in.get_text(); }));
    for (bool* flag : {&column.categorical, &column.literal, &column.ordered}) *flag = in.get_flag();
    column.time = in.get<TimeKind>();
    column.tick = in.get<double>();
  }
  batch.columns = columns_;
  return batch;
}

}  // namespace quantbin::detail
