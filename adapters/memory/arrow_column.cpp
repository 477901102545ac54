module;
#include <algorithm>
#include <array>
#include <charconv>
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
#include <utility>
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

/// How an array of text lies in its buffers.
enum class TextLayout : std::uint8_t { none, offsets32, offsets64, views, fixed };

TextLayout text_layout(std::string_view format) {
  if (format == "u" || format == "z") return TextLayout::offsets32;
  if (format == "U" || format == "Z") return TextLayout::offsets64;
  if (format == "vu" || format == "vz") return TextLayout::views;
  return format.starts_with("w:") ? TextLayout::fixed : TextLayout::none;
}

/// The integers after a format's colon, as in `d:9,2`, and then zeros.
std::array<int, 3> parameters_of(std::string_view format) {
  std::array<int, 3> parameters{};
  const char* at = format.data() + format.find(':');
  const char* end = format.data() + format.size();
  for (int& parameter : parameters) {
    if (at != end) at = std::from_chars(at + 1, end, parameter).ptr;
  }
  return parameters;
}

/// Reads some rows of one array.
class ColumnImport {
 public:
  ColumnImport(ArrowImport& out, const ArrowNode& node, const std::string& name, std::int64_t skip, std::int64_t rows,
               bool as_text = false)
      : out_(&out), node_(&node), name_(&name), rows_(static_cast<std::uint64_t>(rows)), as_text_(as_text) {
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
    } else if (const TextLayout layout = text_layout(format); layout != TextLayout::none) {
      const auto views = out_->make<std::string_view>(rows_);
      for (std::uint64_t row = 0; row < rows_; ++row) {
        if (column.is_valid(row)) views[row] = text(layout, row, first_row);
      }
      column.values = ArrayView::of(views);
    } else if (format.starts_with("d:")) {
      column.values = digits(column);
      if (!as_text_) column.values = decimals_as_numbers(*out_, column, *name_, first_row);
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

  [[nodiscard]] ArrayView digits(const ColumnView& column) const {
    const auto [precision, scale, bits] = parameters_of(node_->format);
    const auto width = static_cast<std::size_t>(bits == 0 ? 16 : bits / 8);
    if (width < 4 || width > 32 || scale < -200 || scale > 200) refuse("its decimals have no usable width or scale");
    const auto* bytes = static_cast<const std::byte*>(buffer(1, rows_ != 0));
    const auto texts = out_->make<std::string>(rows_);
    const auto views = out_->make<std::string_view>(rows_);
    for (std::uint64_t row = 0; row < rows_; ++row) {
      if (column.is_valid(row))
        views[row] = texts[row] = decimal_digits({bytes + (first_ + row) * width, width}, scale);
    }
    return ArrayView::of(views);
  }

  /// For a row that is not null.
  [[nodiscard]] std::string_view text(TextLayout layout, std::uint64_t row, std::uint64_t first_row) const {
    if (layout == TextLayout::views) return viewed_text(row, first_row);
    const std::uint64_t at = first_ + row;
    std::array<std::int64_t, 2> ends{};
    if (layout == TextLayout::fixed) {
      const std::int64_t width = parameters_of(node_->format)[0];
      ends = {static_cast<std::int64_t>(at) * width, static_cast<std::int64_t>(at + 1) * width};
    } else if (layout == TextLayout::offsets64) {
      ends = load<std::array<std::int64_t, 2>>(static_cast<const char*>(buffer(1, true)) + 8 * at);
    } else {
      const auto narrow = load<std::array<std::int32_t, 2>>(static_cast<const char*>(buffer(1, true)) + 4 * at);
      ends = {narrow[0], narrow[1]};
    }
    const auto [begin, end] = ends;
    if (begin < 0 || end < begin)
      refuse(message("the string offsets of row {} run from {} to {}", first_row + row, begin, end));
    if (end == begin) return {};
    return {static_cast<const char*>(buffer(layout == TextLayout::fixed ? 1 : 2, true)) + begin,
            static_cast<std::size_t>(end - begin)};
  }

  /// A view is a length, then up to 12 bytes of text or else a prefix, a buffer number and an offset.
  /// The last buffer lists the sizes of the text buffers.
  [[nodiscard]] std::string_view viewed_text(std::uint64_t row, std::uint64_t first_row) const {
    const char* view = static_cast<const char*>(buffer(1, true)) + 16 * (first_ + row);
    const auto [length, prefix, index, offset] = load<std::array<std::int32_t, 4>>(view);
    if (length >= 0 && length <= 12) return {view + 4, static_cast<std::size_t>(length)};
    if (length < 0 || offset < 0 || index < 0 || index >= std::ssize(node_->buffers) - 3 ||
        std::int64_t{offset} + length >
            static_cast<const std::int64_t*>(buffer(node_->buffers.size() - 1, true))[index]) {
      refuse(message("the string of row {} lies outside its buffers", first_row + row));
    }
    return {static_cast<const char*>(buffer(2 + static_cast<std::size_t>(index), true)) + offset,
            static_cast<std::size_t>(length)};
  }

  /// Calls `use(row, code)` for each row that is not null, and makes missing those whose entry is.
  template <class Use>
  void for_each_code(ColumnView& column, const ColumnView& entries, std::uint64_t first_row, const Use& use) const {
    const auto size = static_cast<std::uint64_t>(node_->dictionary.front().length);
    out_->mask(column, [&](std::uint64_t row) {
      const auto code = column.values.as<std::uint64_t>(row);
      if (code >= size) {
        refuse(message("the code {} of row {} is outside its dictionary of {} entries",
                       column.values.as<std::int64_t>(row), first_row + row, size));
      }
      if (!entries.is_valid(code)) return false;
      use(row, code);
      return true;
    });
  }

  /// A dictionary of strings is passed on, unless it is longer than the column and has no order. Any other is decoded.
  void apply_dictionary(ColumnView& column, std::uint64_t first_row) const {
    const ArrowNode& node = node_->dictionary.front();
    if (!is_integer(column.values.type)) refuse("its dictionary codes are not integers");
    if (!node.dictionary.empty()) refuse("its dictionary is itself dictionary-encoded");
    const ColumnImport dictionary(*out_, node, *name_, 0, node.length, as_text_);
    column.categorical = true;
    if (const TextLayout layout = text_layout(node.format);
        layout != TextLayout::none && !node_->ordered && rows_ < dictionary.rows_) {
      const auto views = out_->make<std::string_view>(rows_);
      for_each_code(column, dictionary.validity(), first_row,
                    [&](std::uint64_t row, std::uint64_t code) { views[row] = dictionary.text(layout, code, 0); });
      column.values = ArrayView::of(views);
      return;
    }
    ColumnView entries = dictionary.read(0);
    if (node_->ordered && !entries.holds_text() && entries.validity == nullptr) keep_order(entries);
    column.time = entries.time;
    if (entries.holds_text() && !entries.values.empty()) {
      if (entries.validity != nullptr) for_each_code(column, entries, first_row, [](std::uint64_t, std::uint64_t) {});
      column.dictionary = {static_cast<const std::string_view*>(entries.values.data), entries.values.size};
      column.ordered = node_->ordered;
      return;
    }
    const std::size_t width = size_of(entries.values.type);
    const auto decoded = out_->make<std::byte>(rows_ * width);
    for_each_code(column, entries, first_row, [&](std::uint64_t row, std::uint64_t code) {
      std::memcpy(&decoded[row * width], entries.values.address(code), width);
    });
    column.values = {decoded.data(), rows_, static_cast<std::int64_t>(width), entries.values.type};
  }

  /// The bins of numbers always rise, so an ordered dictionary of numbers in another order is read as text.
  void keep_order(ColumnView& entries) const {
    std::vector<Scalar> values(entries.values.size);
    visit_type(entries.values.type, [&]<class T>(T) {
      for (std::size_t i = 0; i < values.size(); ++i) values[i] = Scalar(entries.values.at<T>(i));
    });
    if (std::ranges::is_sorted(values, [](Scalar one, Scalar two) { return one < two; })) return;
    const auto texts = out_->make<std::string>(values.size());
    const auto views = out_->make<std::string_view>(values.size());
    for (std::size_t i = 0; i < values.size(); ++i) views[i] = texts[i] = to_string(values[i], entries.time);
    entries = {.values = ArrayView::of(views)};
  }

  ArrowImport* out_;
  const ArrowNode* node_;
  const std::string* name_;
  std::uint64_t rows_;
  bool as_text_;
  std::uint64_t first_ = 0;  ///< Within the buffers.
};

}  // namespace

ColumnView arrow_validity(ArrowImport& out, const ArrowNode& node) {
  return ColumnImport(out, node, node.name, 0, node.length).validity();
}

ColumnView read_arrow_column(ArrowImport& out, const ArrowNode& node, std::int64_t skip, std::int64_t rows,
                             std::uint64_t first_row, bool as_text) {
  return ColumnImport(out, node, node.name, skip, rows, as_text).read(first_row);
}

}  // namespace quantbin::detail
