module;
#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <limits>
#include <memory>
#include <optional>
#include <quantbin/api/message.hpp>
#include <quantbin/api/source.hpp>
#include <span>
#include <string>
#include <string_view>
#include <vector>

module quantbin.adapters;

import quantbin.core;
import :arrow_column;

namespace quantbin::detail {
namespace {

constexpr float null_number = std::numeric_limits<float>::quiet_NaN();

/// The nanoseconds in one tick of a date, time, timestamp or duration; 0 for other formats.
std::int64_t tick_of(std::string_view format) {
  if (format == "tdD") return 86'400'000'000'000;
  if (format.size() < 3 || format[0] != 't' || format[1] == 'i') return 0;
  switch (format[2]) {
    case 's': return 1'000'000'000;
    case 'm': return 1'000'000;
    case 'u': return 1'000;
    case 'n': return 1;
    default: return 0;
  }
}

/// The element type of a format that is stored as plain numbers.
std::optional<ElementType> number_type(std::string_view format) {
  using enum ElementType;
  constexpr std::string_view letters = "efgcsilCSIL";  // In the order of `ElementType`.
  if (format.size() == 1 && letters.find(format) != std::string_view::npos) {
    return static_cast<ElementType>(letters.find(format));
  }
  if (tick_of(format) == 0) return std::nullopt;
  return format == "tdD" || format == "tts" || format == "ttm" ? i32 : i64;
}

/// Reads some rows of one array.
class ColumnImport {
 public:
  ColumnImport(ArrowImport& out, const ArrowNode& node, const std::string& name, std::int64_t skip, std::int64_t rows)
      : out_(&out), node_(&node), name_(&name), rows_(static_cast<std::uint64_t>(rows)) {
    if (node.offset < 0 || node.length < 0) refuse("its length or offset is negative");
    if (node.length - skip < rows) refuse(message("it has {} values, too few for {} from {}", node.length, rows, skip));
    first_ = static_cast<std::uint64_t>(node.offset) + static_cast<std::uint64_t>(skip);
  }

  [[nodiscard]] ColumnView validity() const {
    const auto* bits = node_->null_count == 0 || node_->buffers.empty() ? nullptr : node_->buffers[0];
    if (bits == nullptr && node_->null_count > 0) refuse("it has nulls but no validity bitmap");
    return {.validity = static_cast<const std::uint8_t*>(bits), .validity_offset = first_};
  }

  [[nodiscard]] ColumnView read(std::uint64_t first_row) const {
    const std::string& format = node_->format;
    if (format == "n") return {.values = ArrayView::of(&null_number, rows_, 0)};
    ColumnView column = validity();
    if (const std::optional<ElementType> type = number_type(format)) {
      column.values = numbers(*type, rows_);
      if (const std::int64_t tick = tick_of(format); tick > 1) {
        column = out_->make<NanosecondColumn>(1).front().convert(column, static_cast<double>(tick));
      }
      if (format[0] == 't')
        column.time = format[1] == 't'   ? TimeKind::time_of_day
                      : format[1] == 'D' ? TimeKind::duration
                                         : TimeKind::instant;
    } else if (format == "b") {
      column.values = booleans();
    } else if (format == "u" || format == "z" || format == "U" || format == "Z") {
      column.values = strings(format == "u" || format == "z" ? ElementType::i32 : ElementType::i64, first_row);
    } else if (format == "vu" || format == "vz") {
      column.values = string_views(column, first_row);
    } else {
      throw DataError(message(R"(Arrow column "{}" has the format "{}", which is not a plain number, a time or a )"
                              "string; cast it or ignore it",
                              *name_, format));
    }
    if (!node_->dictionary.empty()) apply_dictionary(column, first_row);
    return column;
  }

 private:
  [[noreturn]] void refuse(const std::string& fault) const { throw_malformed_arrow(name_->c_str(), fault.c_str()); }

  [[nodiscard]] const void* buffer(std::size_t index, bool needed) const {
    const void* data = index < node_->buffers.size() ? node_->buffers[index] : nullptr;
    if (data == nullptr && needed) refuse(message("buffer {} is absent", index));
    return data;
  }

  [[nodiscard]] ArrayView numbers(ElementType type, std::uint64_t count) const {
    const auto stride = static_cast<std::int64_t>(size_of(type));
    if (rows_ == 0) return {nullptr, 0, stride, type};
    return ArrayView{buffer(1, true), first_ + count, stride, type}.slice(first_, count);
  }

  [[nodiscard]] ArrayView booleans() const {
    const ColumnView bits{.validity = static_cast<const std::uint8_t*>(buffer(1, rows_ != 0)),
                          .validity_offset = first_};
    const auto bytes = out_->make<std::uint8_t>(rows_);
    for (std::uint64_t row = 0; row < rows_; ++row) bytes[row] = bits.is_valid(row) ? 1 : 0;
    return ArrayView::of(bytes);
  }

  [[nodiscard]] ArrayView strings(ElementType offset_type, std::uint64_t first_row) const {
    const ArrayView offsets = numbers(offset_type, rows_ + 1);
    const auto views = out_->make<std::string_view>(rows_);
    for (std::uint64_t row = 0; row < rows_; ++row) {
      const auto begin = offsets.as<std::int64_t>(row);
      const auto end = offsets.as<std::int64_t>(row + 1);
      if (begin < 0 || end < begin) {
        refuse(message("the string offsets of row {} run from {} to {}", first_row + row, begin, end));
      }
      if (end == begin) continue;
      views[row] = {static_cast<const char*>(buffer(2, true)) + begin, static_cast<std::size_t>(end - begin)};
    }
    return ArrayView::of(views);
  }

  /// A view is a length, then up to 12 bytes of text or else a prefix, a buffer number and an offset.
  /// The last buffer lists the sizes of the text buffers.
  [[nodiscard]] ArrayView string_views(const ColumnView& column, std::uint64_t first_row) const {
    const auto views = out_->make<std::string_view>(rows_);
    const auto text_buffers = static_cast<std::int64_t>(node_->buffers.size()) - 3;
    for (std::uint64_t row = 0; row < rows_; ++row) {
      if (!column.is_valid(row)) continue;
      const char* view = static_cast<const char*>(buffer(1, true)) + 16 * (first_ + row);
      const auto [length, prefix, index, offset] = load<std::array<std::int32_t, 4>>(view);
      const char* text = view + 4;
      if (length < 0 || length > 12) {
        if (length < 0 || offset < 0 || index < 0 || index >= text_buffers ||
            std::int64_t{offset} + length >
                static_cast<const std::int64_t*>(buffer(node_->buffers.size() - 1, true))[index]) {
          refuse(message("the string of row {} lies outside its buffers", first_row + row));
        }
        text = static_cast<const char*>(buffer(2 + static_cast<std::size_t>(index), true)) + offset;
      }
      views[row] = {text, static_cast<std::size_t>(length)};
    }
    return ArrayView::of(views);
  }

  /// A dictionary of strings without nulls is passed on; any other is decoded.
  void apply_dictionary(ColumnView& column, std::uint64_t first_row) const {
    const ArrowNode& node = node_->dictionary.front();
    if (!is_integer(column.values.type)) refuse("its dictionary codes are not integers");
    if (!node.dictionary.empty()) refuse("its dictionary is itself dictionary-encoded");
    const ColumnView entries = ColumnImport(*out_, node, *name_, 0, node.length).read(0);
    column.categorical = true;
    column.time = entries.time;
    if (entries.holds_text() && entries.validity == nullptr && !entries.values.empty()) {
      column.dictionary = {static_cast<const std::string_view*>(entries.values.data), entries.values.size};
      return;
    }
    const std::size_t width = size_of(entries.values.type);
    const auto decoded = out_->make<std::byte>(rows_ * width);
    out_->mask(column, [&](std::uint64_t row) {
      const auto code = column.values.as<std::uint64_t>(row);
      if (code >= entries.values.size) {
        refuse(message("the code {} of row {} is outside its dictionary of {} entries",
                       column.values.as<std::int64_t>(row), first_row + row, entries.values.size));
      }
      std::memcpy(&decoded[row * width], entries.values.address(code), width);
      return entries.is_valid(code);
    });
    column.values = {decoded.data(), rows_, static_cast<std::int64_t>(width), entries.values.type};
  }

  ArrowImport* out_;
  const ArrowNode* node_;
  const std::string* name_;
  std::uint64_t rows_;
  std::uint64_t first_ = 0;  ///< Within the buffers.
};

}  // namespace

ColumnView arrow_validity(ArrowImport& out, const ArrowNode& node) {
  return ColumnImport(out, node, node.name, 0, node.length).validity();
}

ColumnView read_arrow_column(ArrowImport& out, const ArrowNode& node, std::int64_t skip, std::int64_t rows,
                             std::uint64_t first_row) {
  return ColumnImport(out, node, node.name, skip, rows).read(first_row);
}

}  // namespace quantbin::detail
