#pragma once

// The types and cells of Arrow's arrays, in quantbin's terms.

#include <arrow/type_fwd.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <quantbin/api/batch.hpp>
#include <string>
#include <string_view>

namespace quantbin::detail::files {

/// The type of the values that a column's cells stand for.
const ::arrow::DataType& value_type(const ::arrow::DataType& type);

/// Nothing unless cells of this type can be read in place.
std::optional<ElementType> element_type(::arrow::Type::type id);

/// The nanoseconds in one tick of a date, time or duration; 0 for other types.
std::int64_t tick_of(const ::arrow::DataType& type);

TimeKind time_kind_of(const ::arrow::DataType& type);

/// The type of the values in a column's lists, or null if it has no lists.
const ::arrow::DataType* item_type(const ::arrow::DataType& type);

/// The first of these lists that is not null and has not this length, and the length that it has.
struct OddList {
  std::int64_t row;
  std::int64_t length;
};
std::optional<OddList> find_odd_list(const ::arrow::Array& lists, std::int64_t length);

/// One element of each list, all of which are null or long enough.
std::shared_ptr<::arrow::Array> elements_of(const ::arrow::Array& lists, std::int64_t element);

/// Borrows an array whose type has this `element_type`.
ColumnView view_of(const ::arrow::Array& array, ElementType element);

/// The values that a dictionary array's codes stand for.
std::shared_ptr<::arrow::Array> expanded(const ::arrow::Array& coded);

std::shared_ptr<::arrow::Array> joined(const ::arrow::ArrayVector& chunks);

/// A null pointer for a null cell.
std::string_view text_at(const ::arrow::Array& array, std::int64_t row);

std::string decimal_at(const ::arrow::Array& array, std::int64_t row);

}  // namespace quantbin::detail::files
