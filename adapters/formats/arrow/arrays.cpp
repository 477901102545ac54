#include "arrays.hpp"

#include <arrow/array/array_binary.h>
#include <arrow/array/array_decimal.h>
#include <arrow/array/array_dict.h>
#include <arrow/array/array_nested.h>
#include <arrow/array/builder_primitive.h>
#include <arrow/array/concatenate.h>
#include <arrow/compute/api_vector.h>
#include <arrow/extension_type.h>
#include <new>
#include <type_traits>

#include <array>
#include <cstddef>
#include <quantbin/api/error.hpp>

namespace quantbin::detail::files {

using ::arrow::Type;

namespace {

std::shared_ptr<::arrow::Array> array_of(::arrow::Result<std::shared_ptr<::arrow::Array>> result) {
  if (!result.ok()) throw FormatError(result.status().message());
  return std::move(result).ValueUnsafe();
}

template <class Visit>
std::invoke_result_t<Visit, const ::arrow::ListArray&> visit_lists(const ::arrow::Array& lists, const Visit& visit) {
  switch (lists.type_id()) {
    case Type::EXTENSION: return visit_lists(*static_cast<const ::arrow::ExtensionArray&>(lists).storage(), visit);
    case Type::LIST: return visit(static_cast<const ::arrow::ListArray&>(lists));
    case Type::LARGE_LIST: return visit(static_cast<const ::arrow::LargeListArray&>(lists));
    default: return visit(static_cast<const ::arrow::FixedSizeListArray&>(lists));
  }
}

}  // namespace

const ::arrow::DataType& value_type(const ::arrow::DataType& type) {
  if (type.id() == Type::EXTENSION) return value_type(*static_cast<const ::arrow::ExtensionType&>(type).storage_type());
  if (type.id() == Type::DICTIONARY) return *static_cast<const ::arrow::DictionaryType&>(type).value_type();
  return type;
}

std::optional<ElementType> element_type(Type::type id) {
  switch (id) {
    case Type::HALF_FLOAT: return ElementType::f16;
    case Type::FLOAT: return ElementType::f32;
    case Type::DOUBLE: return ElementType::f64;
    case Type::INT8: return ElementType::i8;
    case Type::INT16: return ElementType::i16;
    case Type::UINT8: return ElementType::u8;
    case Type::UINT16: return ElementType::u16;
    case Type::UINT32: return ElementType::u32;
    case Type::UINT64: return ElementType::u64;
    case Type::INT32:
    case Type::DATE32:
    case Type::TIME32: return ElementType::i32;
    case Type::INT64:
    case Type::DATE64:
    case Type::TIME64:
    case Type::TIMESTAMP:
    case Type::DURATION: return ElementType::i64;
    default: return std::nullopt;
  }
}

std::int64_t tick_of(const ::arrow::DataType& type) {
  const auto of_unit = [](::arrow::TimeUnit::type unit) {
    return std::array<std::int64_t, 4>{1'000'000'000, 1'000'000, 1'000, 1}[static_cast<std::size_t>(unit)];
  };
  switch (type.id()) {
    case Type::DATE32: return 86'400'000'000'000;
    case Type::DATE64: return 1'000'000;
    case Type::TIME32:
    case Type::TIME64: return of_unit(static_cast<const ::arrow::TimeType&>(type).unit());
    case Type::TIMESTAMP: return of_unit(static_cast<const ::arrow::TimestampType&>(type).unit());
    case Type::DURATION: return of_unit(static_cast<const ::arrow::DurationType&>(type).unit());
    default: return 0;
  }
}

TimeKind time_kind_of(const ::arrow::DataType& type) {
  if (type.id() == Type::TIME32 || type.id() == Type::TIME64) return TimeKind::time_of_day;
  if (type.id() == Type::DURATION) return TimeKind::duration;
  return tick_of(type) == 0 ? TimeKind::none : TimeKind::instant;
}

const ::arrow::DataType* item_type(const ::arrow::DataType& type) {
  const ::arrow::DataType& lists = value_type(type);
  const bool is_list =
      lists.id() == Type::LIST || lists.id() == Type::LARGE_LIST || lists.id() == Type::FIXED_SIZE_LIST;
  return is_list && type.id() != Type::DICTIONARY ? &value_type(*lists.field(0)->type()) : nullptr;
}

std::optional<OddList> find_odd_list(const ::arrow::Array& lists, std::int64_t length) {
  return visit_lists(lists, [length](const auto& typed) -> std::optional<OddList> {
    for (std::int64_t row = 0; row < typed.length(); ++row) {
      if (typed.IsValid(row) && typed.value_length(row) != length) return OddList{row, typed.value_length(row)};
    }
    return std::nullopt;
  });
}

std::shared_ptr<::arrow::Array> elements_of(const ::arrow::Array& lists, std::int64_t element) {
  return visit_lists(lists, [element](const auto& typed) {
    ::arrow::Int64Builder places;
    if (!places.Reserve(typed.length()).ok()) throw std::bad_alloc();
    for (std::int64_t row = 0; row < typed.length(); ++row) {
      typed.IsValid(row) ? places.UnsafeAppend(typed.value_offset(row) + element) : places.UnsafeAppendNull();
    }
    return array_of(::arrow::compute::Take(*typed.values(), *array_of(places.Finish())));
  });
}

ColumnView view_of(const ::arrow::Array& array, ElementType element) {
  const ::arrow::ArrayData& data = *array.data();
  const auto size = static_cast<std::int64_t>(size_of(element));
  return {
      .values = {data.buffers[1]->data() + data.offset * size, static_cast<std::uint64_t>(data.length), size, element},
      .validity = array.null_count() == 0 ? nullptr : data.buffers[0]->data(),
      .validity_offset = static_cast<std::uint64_t>(data.offset)};
}

std::shared_ptr<::arrow::Array> expanded(const ::arrow::Array& coded) {
  const auto& array = static_cast<const ::arrow::DictionaryArray&>(coded);
  return array_of(::arrow::compute::Take(*array.dictionary(), *array.indices()));
}

std::shared_ptr<::arrow::Array> joined(const ::arrow::ArrayVector& chunks) {
  return chunks.size() == 1 ? chunks[0] : array_of(::arrow::Concatenate(chunks));
}

std::string_view text_at(const ::arrow::Array& array, std::int64_t row) {
  if (array.IsNull(row)) return {};
  std::string_view text;
  if (::arrow::is_binary_like(array.type_id())) {
    text = static_cast<const ::arrow::BinaryArray&>(array).GetView(row);
  } else if (::arrow::is_large_binary_like(array.type_id())) {
    text = static_cast<const ::arrow::LargeBinaryArray&>(array).GetView(row);
  } else if (::arrow::is_binary_view_like(array.type_id())) {
    text = static_cast<const ::arrow::BinaryViewArray&>(array).GetView(row);
  } else {
    text = static_cast<const ::arrow::FixedSizeBinaryArray&>(array).GetView(row);
  }
  return text.empty() ? "" : text;
}

std::string decimal_at(const ::arrow::Array& array, std::int64_t row) {
  switch (array.type_id()) {
    case Type::DECIMAL32: return static_cast<const ::arrow::Decimal32Array&>(array).FormatValue(row);
    case Type::DECIMAL64: return static_cast<const ::arrow::Decimal64Array&>(array).FormatValue(row);
    case Type::DECIMAL128: return static_cast<const ::arrow::Decimal128Array&>(array).FormatValue(row);
    default: return static_cast<const ::arrow::Decimal256Array&>(array).FormatValue(row);
  }
}

}  // namespace quantbin::detail::files
