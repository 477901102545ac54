module;
#include <algorithm>
#include <charconv>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <quantbin/api/message.hpp>
#include <quantbin/api/source.hpp>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <unordered_set>
#include <utility>
#include <vector>

module quantbin.adapters;

import quantbin.core;
import :arrow_column;

namespace quantbin::detail {
namespace {

/// Reads the columns of a struct array, or a lone column.
class TableImport {
 public:
  TableImport(ArrowImport& out, const ArrowNode& table, const ArrowRoles& roles, std::uint64_t first_row)
      : out_(&out),
        table_(&table),
        first_row_(first_row),
        columns_(&table, 1),
        text_(roles.text.begin(), roles.text.end()) {
    if (table.format == "+s") {
      columns_ = table.children;
      skip_ = table.offset;
      whole_rows_ = arrow_validity(out, table);
    }
    for (const ArrowNode& node : columns_) by_name_.emplace(node.name, &node);
  }

  [[nodiscard]] std::span<const ArrowNode> columns() const { return columns_; }

  [[nodiscard]] const ArrowNode& find(const std::string& name) const {
    const auto count = by_name_.count(name);
    if (count != 1) throw UsageError(message("the Arrow table has {} columns named \"{}\"", count, name));
    return *by_name_.find(name)->second;
  }

  [[nodiscard]] ColumnView read(const ArrowNode& node, bool as_text = false) const {
    ColumnView column =
        read_arrow_column(*out_, node, skip_, table_->length, first_row_, as_text || text_.contains(node.name));
    if (whole_rows_.validity != nullptr) {
      out_->mask(column, [this](std::uint64_t row) { return whole_rows_.is_valid(row); });
    }
    return column;
  }

  /// A column, or each element of its lists.
  void add_features(const ArrowNode& node) {
    if (!node.is_list()) return add(read(node), node.name);
    for (std::uint64_t element = 0, size = list_size(node); element < size; ++element) add_element(node, element);
  }

  /// The name may also be that of one element.
  void add_features(const std::string& name) {
    const auto parts = split_element_name(name);
    if (parts && !by_name_.contains(name)) {
      const auto list = by_name_.find(parts->first);
      if (list != by_name_.end() && list->second->is_list() && parts->second < list_size(*list->second))
        return add_element(*list->second, parts->second);
    }
    add_features(find(name));
  }

  [[nodiscard]] ArrayView row_numbers(const std::string& name, std::string_view role) const {
    const ColumnView column = read(find(name));
    if (column.holds_text()) throw DataError(message("the {} column \"{}\" holds strings, not numbers", role, name));
    for (std::uint64_t row = 0; column.validity != nullptr && row < column.values.size; ++row) {
      if (column.is_valid(row)) continue;
      throw DataError(message("the {} column \"{}\" is null in row {}", role, name, first_row_ + row));
    }
    return column.values;
  }

  /// Several labels must share a type, so they are copied as doubles.
  [[nodiscard]] MatrixView labels(std::span<const std::string> names) const {
    if (names.size() == 1) return {row_numbers(names.front(), "label"), 1, 0};
    const auto rows = static_cast<std::uint64_t>(table_->length);
    const auto values = out_->make<double>(rows * names.size());
    for (std::size_t target = 0; target < names.size(); ++target) {
      const ArrayView own = row_numbers(names[target], "label");
      for (std::uint64_t row = 0; row < rows; ++row) values[row * names.size() + target] = own.as<double>(row);
    }
    return MatrixView::row_major(values.data(), rows, names.size());
  }

 private:
  static std::uint64_t list_size(const ArrowNode& list) {
    std::uint32_t size = 0;
    std::from_chars(list.format.data() + 3, list.format.data() + list.format.size(), size);
    if (size == 0 || size > max_features || list.children.size() != 1)
      throw_malformed_arrow(list.name.c_str(), "its lists have no usable size");
    return size;
  }

  void add(const ColumnView& column, std::string name) {
    out_->columns.push_back(column);
    out_->names.push_back(std::move(name));
  }

  void add_element(const ArrowNode& list, std::uint64_t element) {
    const auto size = static_cast<std::int64_t>(list_size(list));
    ColumnView lists = arrow_validity(*out_, list);
    lists.validity_offset += static_cast<std::uint64_t>(skip_);
    if (!items_.contains(&list)) {
      if (list.length - skip_ < table_->length || list.children[0].length / size - list.offset < list.length) {
        throw_malformed_arrow(list.name.c_str(), "it has too few values for its rows");
      }
      ArrowNode items = list.children[0];
      items.name = list.name;
      items_[&list] =
          read_arrow_column(*out_, items, (list.offset + skip_) * size, table_->length * size, first_row_, false);
    }
    const ColumnView& items = items_[&list];
    ColumnView column = items;
    column.values = {table_->length == 0 ? nullptr : items.values.address(element),
                     static_cast<std::uint64_t>(table_->length), items.values.stride * size, items.values.type};
    column.validity = nullptr;
    if (whole_rows_.validity != nullptr || lists.validity != nullptr || items.validity != nullptr) {
      out_->mask(column, [&](std::uint64_t row) {
        return whole_rows_.is_valid(row) && lists.is_valid(row) &&
               items.is_valid(row * static_cast<std::uint64_t>(size) + element);
      });
    }
    add(column, list.name.empty() ? "" : element_name(list.name, element));
  }

  ArrowImport* out_;
  const ArrowNode* table_;
  std::uint64_t first_row_;
  std::span<const ArrowNode> columns_;
  std::unordered_multimap<std::string_view, const ArrowNode*> by_name_;
  std::unordered_set<std::string_view> text_;
  std::int64_t skip_ = 0;
  ColumnView whole_rows_;
  std::map<const ArrowNode*, ColumnView> items_;  ///< Of each column of lists, end to end.
};

/// The columns that are no features unless `roles.features` names them.
std::unordered_set<std::string> set_aside(const ArrowNode& table, const ArrowRoles& roles) {
  const std::vector<std::string> index = pandas_index_columns(table.metadata);
  std::unordered_set<std::string> names{roles.weight, roles.group};
  names.erase("");
  for (const auto* list : {&roles.ignore, &roles.labels, &roles.keep, &index}) names.insert(list->begin(), list->end());
  return names;
}

}  // namespace

void throw_malformed_arrow(const char* column, const char* fault) {
  if (column == nullptr || *column == '\0') throw DataError(message("malformed Arrow data: {}", fault));
  throw DataError(message("malformed Arrow column \"{}\": {}", column, fault));
}

void throw_arrow_stream_error(int code, const char* text) {
  throw IoError(message("the Arrow stream failed with code {}: {}", code, text == nullptr ? "no message" : text));
}

SharedBatch import_arrow(const ArrowNode& table, const ArrowRoles& roles, std::uint64_t first_row,
                         std::shared_ptr<const void> owner) {
  const auto out = std::make_shared<ArrowImport>();
  out->owned.push_back(std::move(owner));
  TableImport source(*out, table, roles, first_row);
  for (const std::string& name : roles.ignore) static_cast<void>(source.find(name));
  for (const std::string& name : roles.features) source.add_features(name);
  if (roles.features.empty()) {
    const std::unordered_set<std::string> others = set_aside(table, roles);
    for (const ArrowNode& node : source.columns()) {
      if (!others.contains(node.name)) source.add_features(node);
    }
  }
  for (const std::string& name : roles.keep) {
    out->kept.push_back({out->make<std::string>(1).front() = name, source.read(source.find(name), true)});
  }
  if (std::ranges::all_of(out->names, [](const std::string& name) { return name.empty(); })) out->names.clear();
  out->view = {.layout = BatchLayout::columns,
               .rows = static_cast<std::uint64_t>(table.length),
               .cols = out->columns.size(),
               .columns = out->columns,
               .names = out->names,
               .kept = out->kept};
  RowData& data = out->view.row_data;
  if (!roles.weight.empty()) data.weights = source.row_numbers(roles.weight, "weight");
  if (!roles.group.empty()) data.groups = source.row_numbers(roles.group, "group");
  if (!roles.labels.empty()) data.labels = source.labels(roles.labels);
  return SharedBatch({out, &out->view});
}

}  // namespace quantbin::detail
