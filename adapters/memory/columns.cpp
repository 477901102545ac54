module;
#include <memory>
#include <quantbin/api/message.hpp>
#include <quantbin/api/source.hpp>
#include <span>
#include <string>
#include <string_view>
#include <vector>

module quantbin.adapters;

namespace quantbin {
namespace {

constexpr std::string_view no_text;

}  // namespace

void detail::throw_ragged_row(std::uint64_t row, std::uint64_t length, std::uint64_t cols) {
  throw DataError(message("row {} has {} cells, but the rows before it have {}", row, length, cols));
}

void detail::mark_as_text(ColumnView& column, const std::string& title) {
  for (std::uint64_t row = 0; row < column.values.size; ++row) {
    if (column.is_valid(row)) throw DataError(message("{}, row {}: its dictionary is empty", title, row));
  }
  column.values = ArrayView::of(&no_text, column.values.size, 0);
}

Columns& Columns::add(const ArrayView& values, const ColumnSpec& spec) & {
  return append({.values = values}, false, spec);
}

BatchView Columns::view() const {
  return {.layout = layout,
          .rows = columns_.empty() ? 0 : columns_.front().values.size,
          .cols = columns_.size(),
          .columns = columns_,
          .names = std::span(names_).first(named_ ? names_.size() : 0)};
}

Columns::Strings Columns::keep(std::span<const std::string> strings) {
  return *string_views_.emplace_back(std::make_shared<std::vector<std::string_view>>(strings.begin(), strings.end()));
}

Columns& Columns::append(ColumnView column, bool coded, const ColumnSpec& spec) {
  const std::uint64_t rows = column.values.size;
  const std::string title = spec.name.empty() ? detail::message("column {}", columns_.size())
                                              : detail::message("column {} (\"{}\")", columns_.size(), spec.name);
  if (!columns_.empty() && rows != view().rows) {
    throw DataError(detail::message("{} has {} values, but those before it have {}", title, rows, view().rows));
  }
  if (const Validity& validity = spec.validity; !validity.bytes.empty()) {
    const std::uint64_t bits = validity.bytes.size() * 8;
    if (validity.offset > bits || rows > bits - validity.offset) {
      throw DataError(detail::message("{} has {} values from bit {}, but its validity bitmap has {} bits", title, rows,
                                      validity.offset, bits));
    }
    column.validity = validity.bytes.data();
    column.validity_offset = validity.offset;
  }
  if (coded && column.dictionary.empty()) detail::mark_as_text(column, title);
  column.categorical = spec.categorical;
  column.time = spec.time;
  column.tick = spec.tick;
  names_.push_back(spec.name.empty() ? std::to_string(columns_.size()) : spec.name);
  named_ = named_ || !spec.name.empty();
  columns_.push_back(column);
  return *this;
}

}  // namespace quantbin
