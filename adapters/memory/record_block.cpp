module;
#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <memory_resource>
#include <mutex>
#include <optional>
#include <quantbin/api/function_ref.hpp>
#include <quantbin/api/message.hpp>
#include <quantbin/api/source.hpp>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

module quantbin.adapters;

import quantbin.core;

namespace quantbin::detail {
namespace {

/// An odd number of cache lines keeps the columns out of each other's cache sets.
std::size_t padded(std::size_t bytes) { return (divide_up(bytes, 64) | 1U) * 64; }

/// Null if every cell is present, which spares kernels the bitmap.
const std::uint8_t* unless_full(const std::uint8_t* validity, std::size_t rows) {
  if (validity == nullptr) return nullptr;
  const bool full = std::all_of(validity, validity + rows / 8, [](std::uint8_t byte) { return byte == 0xff; }) &&
                    (rows % 8 == 0 || validity[rows / 8] == (1U << (rows % 8)) - 1);
  return full ? nullptr : validity;
}

}  // namespace

FieldNames feature_names(std::initializer_list<NamedRole> fields) {
  auto names = std::make_shared<std::vector<std::string>>();
  bool any = false;
  for (const NamedRole& field : fields) {
    if (!is_feature_role(field.role)) continue;
    for (std::size_t at = 0; at < std::max<std::size_t>(field.extent, 1); ++at) {
      const std::string name = field.extent == 0 ? std::string(field.name) : element_name(field.name, at);
      names->push_back(field.name.empty() ? std::to_string(names->size()) : name);
    }
    any = any || !field.name.empty();
  }
  if (!any) names->clear();
  return names;
}

void throw_record_width(std::uint64_t cuts_features, std::uint64_t record_features) {
  throw DataError(message("the cuts have {} features, but the record has {}", cuts_features, record_features));
}

void check_field_order(std::span<const std::string> cuts_names, std::span<const std::string> field_names) {
  for (std::size_t field = 0; field < std::min(cuts_names.size(), field_names.size()); ++field) {
    if (field_names[field] == cuts_names[field]) continue;
    const auto found = std::ranges::find(cuts_names, field_names[field]);
    if (found == cuts_names.end()) continue;
    throw DataError(
        message(R"("{}" is feature {} of the record, but {} of the cuts; list the fields in the cuts' order)", *found,
                field, found - cuts_names.begin()));
  }
}

struct RecordBlock::State {
  struct Field {
    FieldLayout layout;
    FieldSlot slot;
    ArrayView values;
  };

  std::vector<Field> fields;
  FieldNames names;
  std::unique_ptr<std::byte[]> storage;  // NOLINT(*-avoid-c-arrays): left uninitialised.
  std::pmr::monotonic_buffer_resource text;
  std::vector<ColumnView> columns;
  BatchView view;
  std::mutex following;
  const void* followed = nullptr;
};

RecordBlock::RecordBlock(std::span<const FieldLayout> fields, FieldNames names, std::size_t capacity)
    : state_(std::make_unique<State>()) {
  const auto value_bytes = [capacity](const FieldLayout& field) {
    return field.in_place ? 0 : padded(capacity * field.width * size_of(field.type));
  };
  const auto validity_bytes = [capacity](const FieldLayout& field) {
    return field.nullable ? padded(divide_up(capacity, 8)) : 0;
  };
  std::size_t bytes = 0;
  for (const FieldLayout& field : fields) bytes += value_bytes(field) + validity_bytes(field);
  state_->names = std::move(names);
  state_->storage = std::make_unique_for_overwrite<std::byte[]>(bytes);  // NOLINT(*-avoid-c-arrays)
  state_->fields.resize(fields.size());
  state_->columns.reserve(fields.size());
  std::byte* free = state_->storage.get();
  for (const bool labels : {true, false}) {  // Labels go side by side, to make a matrix.
    for (std::size_t index = 0; index < fields.size(); ++index) {
      const FieldLayout& field = fields[index];
      if ((field.role == FieldRole::label) != labels) continue;
      auto* validity = field.nullable ? reinterpret_cast<std::uint8_t*>(free + value_bytes(field)) : nullptr;
      state_->fields[index] = {
          field, {free, validity}, {free, 0, static_cast<std::int64_t>(field.width * size_of(field.type)), field.type}};
      free += value_bytes(field) + validity_bytes(field);
    }
  }
}

RecordBlock::~RecordBlock() = default;

FieldSlot RecordBlock::slot(std::size_t field) const { return state_->fields[field].slot; }

void RecordBlock::borrow(std::size_t field, const void* first, std::size_t record_bytes) {
  state_->fields[field].values.data = first;
  state_->fields[field].values.stride = static_cast<std::int64_t>(record_bytes);
}

std::string_view RecordBlock::keep(std::string_view text) {
  if (text.empty()) return {};
  auto* copy = static_cast<char*>(state_->text.allocate(text.size(), 1));
  std::ranges::copy(text, copy);
  return {copy, text.size()};
}

void RecordBlock::forget_text() { state_->text.release(); }

const BatchView& RecordBlock::seal(std::size_t rows) {
  std::vector<ColumnView>& columns = state_->columns;
  RowData data;
  columns.clear();
  for (auto& [layout, slot, values] : state_->fields) {
    values.size = rows;
    if (is_feature_role(layout.role)) {
      const MatrixView cells{values, layout.width, static_cast<std::int64_t>(size_of(layout.type))};
      for (std::size_t at = 0; at < layout.width; ++at) {
        columns.push_back({.values = cells.column(at),
                           .validity = unless_full(slot.validity, rows),
                           .categorical = layout.role == FieldRole::category,
                           .time = layout.time,
                           .tick = layout.tick});
      }
    } else if (layout.role != FieldRole::label) {
      (layout.role == FieldRole::weight ? data.weights : data.groups) = values;
    } else if (++data.labels.columns == 1) {
      data.labels.first_column = values;
    } else if (data.labels.columns == 2) {
      data.labels.column_stride = values.address(0) - data.labels.first_column.address(0);
    }
  }
  BatchView& view = state_->view;
  view = {.rows = rows, .cols = columns.size(), .row_data = data, .names = *state_->names};
  const auto cell_bytes = static_cast<std::int64_t>(size_of(columns[0].values.type));
  if (const auto matrix = matrix_of_columns(columns);
      matrix && (view.cols == 1 || matrix->column_stride == cell_bytes)) {
    view.dense = {matrix->first_column, view.cols, cell_bytes};  // Adjacent members of one type.
  } else {
    view.layout = BatchLayout::columns;
    view.columns = columns;
  }
  return view;
}

const BatchView& RecordBlock::follow(const void* array, std::size_t rows, FunctionRef<void()> borrow_all) {
  const std::scoped_lock lock(state_->following);
  if (state_->view.cols != 0 && state_->followed == array && state_->view.rows == rows) return state_->view;
  if (rows != 0) borrow_all();
  state_->followed = array;
  return seal(rows);
}

}  // namespace quantbin::detail
