module;
#include <algorithm>
#include <array>
#include <charconv>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <limits>
#include <memory>
#include <memory_resource>
#include <optional>
#include <quantbin/api/arrow_batches.hpp>
#include <quantbin/api/key.hpp>
#include <quantbin/api/message.hpp>
#include <quantbin/api/source.hpp>
#include <quantbin/host/host.hpp>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "distinct_strings.hpp"

module quantbin.frames;

import quantbin.core;
import quantbin.files;
import :arrow_column;

namespace quantbin::detail::files {
namespace {

constexpr float null_number = std::numeric_limits<float>::quiet_NaN();
constexpr std::int64_t dictionary_is_ordered = 1;  ///< A flag of the schema.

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
class ColumnImport : ArrowRows {
 public:
  ColumnImport(const ArrowRows& cells, const ColumnRequest& request, const BatchPlace& place, Arena& arena)
      : ArrowRows(cells), request_(&request), place_(place), arena_(&arena) {}

  [[nodiscard]] ColumnView read(const Host* coders = nullptr) const {
    ColumnView column = format == "n" ? nulls() : validity();
    if (const std::optional<ElementType> type = number_type(format)) {
      const auto stride = static_cast<std::int64_t>(size_of(*type));
      column.values = ArrayView{buffer(1, rows != 0), rows == 0 ? 0 : first + rows, stride, *type}.slice(first, rows);
      if (const std::int64_t tick = tick_of(format); tick > 1)
        column = arena_->make<NanosecondColumn>(1).front().convert(column, static_cast<double>(tick));
      if (format[0] == 't')
        column.time = format[1] == 't'   ? TimeKind::time_of_day
                      : format[1] == 'D' ? TimeKind::duration
                                         : TimeKind::instant;
    } else if (format == "b") {
      const ColumnView bits{.validity = static_cast<const std::uint8_t*>(buffer(1, rows != 0)),
                            .validity_offset = first};
      column.values = each_valid<std::uint8_t>(column, [&](std::uint64_t row) { return bits.is_valid(row) ? 1 : 0; });
    } else if (const TextLayout layout = text_layout(format); layout != TextLayout::none) {
      if (coders == nullptr || !code_text(column, layout, *coders))
        column.values = each_valid<std::string_view>(column, [&](std::uint64_t row) { return text(layout, row); });
    } else if (format.starts_with("d:")) {
      column.values = digits(column);
      ColumnRequest number{.position = request_->position, .domain = request_->domain};
      if (request_->kind != CellKind::text) column = read_text(column, number, name, place_, *arena_);
    }
    return schema->dictionary == nullptr ? column : through_dictionary(column);
  }

 private:
  template <class T, class Read>
  [[nodiscard]] ArrayView each_valid(const ColumnView& column, const Read& read_row) const {
    const auto values = arena_->make<T>(rows);
    for (std::uint64_t row = 0; row < rows; ++row) {
      if (column.is_valid(row)) values[row] = read_row(row);
    }
    return ArrayView::of(values);
  }

  [[nodiscard]] ColumnView nulls() const {
    static constexpr std::string_view no_text;
    return {.values = request_->kind == CellKind::text ? ArrayView::of(&no_text, rows, 0)
                                                       : ArrayView::of(&null_number, rows, 0),
            .validity = arena_->make<std::uint8_t>(divide_up(rows, 8)).data()};
  }

  [[nodiscard]] ArrayView digits(const ColumnView& column) const {
    const std::array<int, 3> parameters = parameters_of(format);  // Precision, scale and bits.
    const auto width = static_cast<std::size_t>(parameters[2] == 0 ? 16 : parameters[2] / 8);
    if (width < 4 || width > 32 || parameters[1] < -200 || parameters[1] > 200)
      refuse_malformed(name, "its decimals have no usable width or scale");
    const auto* bytes = static_cast<const std::byte*>(buffer(1, rows != 0));
    const auto texts = arena_->make<std::string>(rows);
    return each_valid<std::string_view>(column, [&](std::uint64_t row) {
      return std::string_view(texts[row] = decimal_digits({bytes + (first + row) * width, width}, parameters[1]));
    });
  }

  /// Writes the positions of some rows' strings among `distinct`, and any position for a null.
  void code_rows(const ColumnView& column, TextLayout layout, std::uint64_t from, std::uint64_t to,
                 DistinctStrings& distinct, std::uint32_t* codes) const {
    const auto* slots = static_cast<const char*>(buffer(1, true));
    const auto code = [&](const auto& short_form) {
      distinct.code(
          from, to, short_form,
          [&](std::uint64_t row) { return column.is_valid(row) ? std::optional(text(layout, row)) : std::nullopt; },
          codes);
    };
    if (layout == TextLayout::views) {
      return code([views = slots + 16 * first](std::uint64_t row) {
        __builtin_prefetch(views + 16 * (row + 128));
        const auto view = load<ShortString>(views + 16 * row);  // A short string is in its view, after its length.
        return static_cast<std::uint32_t>(view.low) <= 12 ? view : ShortString::none();
      });
    }
    visit_key(layout == TextLayout::offsets64, [&]<class Offset>(Offset) {
      const char* offsets = slots + sizeof(Offset) * first;
      const auto end = static_cast<std::make_signed_t<Offset>>(load<Offset>(offsets + sizeof(Offset) * rows));
      const auto* bytes = static_cast<const char*>(buffer(2, false));
      const std::uint64_t starts = bytes == nullptr || end < 16 ? 0 : static_cast<std::uint64_t>(end) - 15;
      code([=](std::uint64_t row) {
        const std::uint64_t start = load<Offset>(offsets + sizeof(Offset) * row);
        const std::uint64_t size = load<Offset>(offsets + sizeof(Offset) * (row + 1)) - start;
        return size < 16 && start < starts ? ShortString::read(bytes + start, size) : ShortString::none();
      });
    });
  }

  /// Makes the column one of codes, unless a sample shows that its strings seldom repeat. Each part of the rows has
  /// entries of its own in the dictionary, so that threads share nothing. The parts do not depend on the threads.
  bool code_text(ColumnView& column, TextLayout layout, const Host& coders) const {
    if (layout == TextLayout::fixed || rows < 256 || rows > std::numeric_limits<std::int32_t>::max() ||
        buffer(1, false) == nullptr) {
      return false;
    }
    const std::uint64_t part_rows = divide_up(rows, std::clamp<std::uint64_t>(rows >> 16U, 1, 32));
    const std::uint64_t sampled = std::min<std::uint64_t>(rows / 32, 1024);
    std::array<std::uint32_t, 1024> unused;  // NOLINT(*-member-init)
    DistinctStrings sample;
    code_rows(column, layout, 0, sampled, sample, unused.data());
    std::uint64_t valid = 0;
    for (std::uint64_t row = 0; row < sampled; ++row) valid += column.is_valid(row) ? 1 : 0;
    // Of n draws from k strings, about n * n / 2k repeat. This asks that k be below a sixteenth of a part's rows.
    if ((valid - sample.strings.size()) * part_rows <= 8 * valid * valid) return false;
    const auto parts = arena_->make<DistinctStrings>(divide_up(rows, part_rows));
    const auto memory = std::make_shared<Buffer<std::uint32_t, Host>>(Host(std::pmr::new_delete_resource()), rows);
    arena_->owned.push_back(memory);
    const auto codes_of = [&](std::size_t part) {
      return memory->span().subspan(part * part_rows, std::min(part_rows, rows - part * part_rows));
    };
    coders.parallel_for(parts.size(), [&](std::size_t part, unsigned) {
      code_rows(column, layout, part * part_rows, part * part_rows + codes_of(part).size(), parts[part],
                memory->data());
    });
    std::vector<std::uint32_t> starts{0};
    for (const DistinctStrings& part : parts)
      starts.push_back(starts.back() + static_cast<std::uint32_t>(part.strings.size()));
    const auto dictionary = arena_->make<std::string_view>(starts.back());
    coders.parallel_for(parts.size(), [&](std::size_t part, unsigned) {
      const std::uint32_t start = starts[part];
      std::ranges::copy(parts[part].strings, dictionary.begin() + start);
#pragma GCC unroll 8
      for (std::uint32_t& code : start == 0 ? std::span<std::uint32_t>() : codes_of(part)) code += start;
    });
    column.values = ArrayView::of(memory->data(), rows);
    column.dictionary = dictionary;
    return true;
  }

  [[noreturn]] void refuse_offsets(std::uint64_t row, std::int64_t begin, std::int64_t end) const {
    refuse_malformed(name,
                     message("the string offsets of row {} run from {} to {}", place_.first_row + row, begin, end));
  }

  [[noreturn]] void refuse_view(std::uint64_t row) const {
    refuse_malformed(name, message("the string of row {} lies outside its buffers", place_.first_row + row));
  }

  /// For a row that is not null.
  [[nodiscard, gnu::always_inline]] inline std::string_view text(TextLayout layout, std::uint64_t row) const {
    if (layout == TextLayout::views) return viewed_text(row);
    const std::uint64_t at = first + row;
    std::array<std::int64_t, 2> ends{};
    if (layout == TextLayout::fixed) {
      const std::int64_t width = parameters_of(format)[0];
      ends = {static_cast<std::int64_t>(at) * width, static_cast<std::int64_t>(at + 1) * width};
    } else if (layout == TextLayout::offsets64) {
      ends = load<std::array<std::int64_t, 2>>(static_cast<const char*>(buffer(1, true)) + 8 * at);
    } else {
      const auto narrow = load<std::array<std::int32_t, 2>>(static_cast<const char*>(buffer(1, true)) + 4 * at);
      ends = {narrow[0], narrow[1]};
    }
    const auto [begin, end] = ends;
    if (begin < 0 || end < begin) refuse_offsets(row, begin, end);
    if (end == begin) return "";
    return {static_cast<const char*>(buffer(layout == TextLayout::fixed ? 1 : 2, true)) + begin,
            static_cast<std::size_t>(end - begin)};
  }

  /// A view is a length, then up to 12 bytes of text or else a prefix, a buffer number and an offset.
  /// The last buffer lists the sizes of the text buffers.
  [[nodiscard, gnu::always_inline]] inline std::string_view viewed_text(std::uint64_t row) const {
    const char* view = static_cast<const char*>(buffer(1, true)) + 16 * (first + row);
    const auto [length, prefix, index, offset] = load<std::array<std::int32_t, 4>>(view);
    if (length >= 0 && length <= 12) return {view + 4, static_cast<std::size_t>(length)};
    if (length < 0 || offset < 0 || index < 0 || index >= array->n_buffers - 3 ||
        std::int64_t{offset} + length >
            static_cast<const std::int64_t*>(buffer(static_cast<std::size_t>(array->n_buffers - 1), true))[index]) {
      refuse_view(row);
    }
    return {static_cast<const char*>(buffer(2 + static_cast<std::size_t>(index), true)) + offset,
            static_cast<std::size_t>(length)};
  }

  void check_codes(const ColumnView& codes, std::uint64_t entries) const {
    if (!is_integer(codes.values.type)) refuse_malformed(name, "its dictionary codes are not integers");
    visit_type(codes.values.type, [&]<class T>(T) {
      if constexpr (std::is_integral_v<T>) {
        for (std::uint64_t row = 0; row < rows; ++row) {
          const T code = codes.values.at<T>(row);
          if ((std::cmp_greater_equal(code, 0) && std::cmp_less(code, entries)) || !codes.is_valid(row)) continue;
          refuse_malformed(name, message("the code {} of row {} is outside its dictionary of {} entries", +code,
                                         place_.first_row + row, entries));
        }
      }
    });
  }

  /// A dictionary of strings is passed on, unless it is longer than the column and has no order. Any other is decoded.
  [[nodiscard]] ColumnView through_dictionary(ColumnView codes) const {
    const ColumnImport dictionary({schema->dictionary, array->dictionary, name}, *request_, {place_.path}, *arena_);
    const bool ordered = (schema->flags & dictionary_is_ordered) != 0;
    check_codes(codes, dictionary.rows);
    const TextLayout layout = text_layout(dictionary.format);
    const bool by_row = layout != TextLayout::none && !ordered && rows < dictionary.rows;
    ColumnView entries = by_row ? dictionary.validity() : dictionary.read();
    const auto code_of = [from = codes.values](std::uint64_t row) { return from.as<std::uint64_t>(row); };
    if (entries.validity != nullptr)
      arena_->mask(codes, [&](std::uint64_t row) { return entries.is_valid(code_of(row)); });
    if (ordered && request_->keeps_order && !entries.holds_text() && entries.validity == nullptr) keep_order(entries);
    if (by_row) {
      codes.values =
          each_valid<std::string_view>(codes, [&](std::uint64_t row) { return dictionary.text(layout, code_of(row)); });
    } else if (entries.holds_text() && entries.values.stride != 0 && !entries.values.empty()) {
      codes.dictionary = {static_cast<const std::string_view*>(entries.values.data), entries.values.size};
      codes.ordered = ordered;
    } else {
      codes = gather(entries, codes, 0, *arena_);
    }
    codes.categorical = true;
    return codes;
  }

  /// The bins of numbers always rise, so an ordered dictionary of numbers in another order is read as text.
  void keep_order(ColumnView& entries) const {
    std::vector<Scalar> values(entries.values.size);
    visit_type(entries.values.type, [&]<class T>(T) {
      for (std::size_t i = 0; i < values.size(); ++i) values[i] = Scalar(entries.values.at<T>(i));
    });
    if (std::ranges::is_sorted(values, [](Scalar one, Scalar two) { return one < two; })) return;
    const auto texts = arena_->make<std::string>(values.size());
    const auto views = arena_->make<std::string_view>(values.size());
    for (std::size_t i = 0; i < values.size(); ++i) views[i] = texts[i] = to_string(values[i], entries.time);
    entries = {.values = ArrayView::of(views)};
  }

  const ColumnRequest* request_;
  BatchPlace place_;
  Arena* arena_;
};

}  // namespace

void refuse_malformed(std::string_view column, std::string_view fault) {
  throw DataError(message("malformed Arrow {}: {}", column.empty() ? "data" : "column " + quote(column), fault));
}

const CSchema& checked_schema(const CSchema* schema) {
  if (schema == nullptr) refuse_malformed("", "a child is a null pointer");
  if (schema->release == nullptr) refuse_malformed("", "it has been released");
  if (schema->format == nullptr || (schema->n_children > 0 && schema->children == nullptr))
    refuse_malformed(schema->name == nullptr ? "" : schema->name, "its format or list of children is a null pointer");
  return *schema;
}

ArrowRows::ArrowRows(const CSchema* its_schema, const CArray* its_array, std::string_view column)
    : schema(&checked_schema(its_schema)), array(its_array), format(schema->format), name(column) {
  if (array == nullptr || array->release == nullptr) refuse_malformed(name, "it is absent, or has been released");
  if (schema->n_children != array->n_children || (schema->dictionary == nullptr) != (array->dictionary == nullptr))
    refuse_malformed(name, "the array does not match its schema");
  if ((array->n_buffers > 0 && array->buffers == nullptr) || (array->n_children > 0 && array->children == nullptr))
    refuse_malformed(name, "its list of buffers or children is a null pointer");
  if (array->offset < 0 || array->length < 0) refuse_malformed(name, "its length or offset is negative");
  first = static_cast<std::uint64_t>(array->offset);
  rows = static_cast<std::uint64_t>(array->length);
}

ArrowRows::ArrowRows(ArrowRows parent, std::int64_t child, std::uint64_t skip, std::uint64_t count)
    : ArrowRows(parent.schema->children[child], parent.array->children[child], parent.name) {
  if (skip > rows || rows - skip < count)
    refuse_malformed(name, message("it has {} values, too few for {} from {}", rows, count, skip));
  first += skip;
  rows = count;
}

void ArrowRows::refuse_buffer(std::size_t index) const {
  refuse_malformed(name, message("buffer {} is absent", index));
}

ColumnView ArrowRows::validity() const {
  const void* bits = array->null_count == 0 ? nullptr : buffer(0, false);
  if (bits == nullptr && array->null_count > 0) refuse_malformed(name, "it has nulls but no validity bitmap");
  return {.validity = static_cast<const std::uint8_t*>(bits), .validity_offset = first};
}

std::optional<CellKind> arrow_kind(const CSchema& schema, const ColumnRequest& request) {
  const CSchema& values = schema.dictionary == nullptr ? schema : checked_schema(schema.dictionary);
  const std::string_view format = values.format;
  if (values.dictionary != nullptr) return std::nullopt;
  if (format == "n" || format.starts_with("d:"))
    return request.kind == CellKind::text ? CellKind::text : CellKind::number;
  if (format == "b") return CellKind::boolean;
  if (number_type(format)) return tick_of(format) == 0 ? CellKind::number : CellKind::time;
  return text_layout(format) == TextLayout::none ? std::nullopt : std::optional(CellKind::text);
}

ColumnView read_arrow_column(const ArrowRows& cells, const ColumnRequest& request, const BatchPlace& place,
                             Arena& arena, const Host* coders) {
  return ColumnImport(cells, request, place, arena).read(coders);
}

ColumnView gather(const ColumnView& from, const ColumnView& rows, std::uint64_t offset, Arena& arena) {
  const std::size_t width = size_of(from.values.type);
  const auto cells = arena.make<std::byte>(rows.values.size * width);
  ColumnView column = from;
  column.values = {cells.data(), rows.values.size, static_cast<std::int64_t>(width), from.values.type};
  column.validity = rows.validity;
  column.validity_offset = rows.validity_offset;
  arena.mask(column, [&](std::uint64_t row) {
    const std::uint64_t index = rows.values.as<std::uint64_t>(row) + offset;
    std::memcpy(&cells[row * width], from.values.address(index), width);
    return from.is_valid(index);
  });
  return column;
}

ColumnView read_text(const ColumnView& text, const ColumnRequest& request, std::string_view name,
                     const BatchPlace& place, Arena& arena) {
  static const FileOptions plain;
  static const CellParser parser(plain);
  std::vector<std::string_view> cells(text.values.size);
  for (std::uint64_t row = 0; row < cells.size(); ++row) {
    if (text.is_valid(row)) cells[row] = text.values.at<std::string_view>(row);
  }
  const auto reader = std::make_shared<CellColumn>(parser, request, true);
  arena.owned.push_back(reader);
  std::size_t row = 0;
  if (const std::optional<ColumnView> column = reader->read(cells, row)) return *column;
  throw DataError(message("{}, row {}, column {}: {} has more digits than a double keeps; `doubles = {}` rounds it",
                          place.path, place.first_row + row, quote(name), cells[row], quote(name)));
}

}  // namespace quantbin::detail::files
