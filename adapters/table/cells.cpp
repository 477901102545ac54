module;
#include <algorithm>
#include <cmath>
#include <cstring>
#include <memory>
#include <optional>
#include <quantbin/api/batch.hpp>
#include <quantbin/api/error.hpp>
#include <quantbin/api/policy.hpp>
#include <quantbin/host/host.hpp>
#include <quantbin/host/runtime/strings.hpp>
#include <span>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "numbers.hpp"
#include "parsers.hpp"
#include "type_inference.hpp"

module quantbin.files;

import quantbin.core;

namespace quantbin::detail::files {
namespace {

/// Bounds the memory of the search for a number that is typed in two ways.
constexpr std::size_t remembered_spellings = std::size_t{1} << 16U;

/// The common case, compiled into its loop.
template <class T>
[[gnu::always_inline, gnu::flatten]] inline bool parse_inline(std::string_view cell, T& value) {
  const auto [end, status] = fast_float::from_chars(cell.data(), cell.data() + cell.size(), value);
  return end == cell.data() + cell.size() && status == std::errc();
}

std::optional<bool> read_boolean(std::string_view cell) {
  if (same_letters(cell, "true")) return true;
  if (same_letters(cell, "false")) return false;
  return std::nullopt;
}

}  // namespace

CellParser::CellParser(const FileOptions& options)
    : options_(&options),
      missing_(options.missing.begin(), options.missing.end()),
      decimal_(options.decimal.value_or('.')),
      thousands_(options.thousands.value_or('\0')) {
  std::ranges::sort(missing_);
  if (options.date_format.empty()) return;
  if (writes_unordered_numbers(options.date_format)) {
    throw UsageError("dates under `date_format = " + quote(options.date_format) +
                     "` cannot be told from numbers; save them with a mark between the fields, or with the year, "
                     "month and day in that order");
  }
  read_formatted_ = time_parser(options.date_format);
}

bool CellParser::is_users_missing(std::string_view cell) const { return std::ranges::binary_search(missing_, cell); }

bool CellParser::is_missing(std::string_view cell, CellKind kind) const {
  return (kind == CellKind::text ? is_missing_text(cell) : is_missing_number(cell)) || is_users_missing(cell);
}

std::optional<Instant> CellParser::read_time(std::string_view cell) const {
  if (Instant instant; read_formatted_ && read_formatted_(cell, instant.seconds)) return instant;
  const std::optional<Instant> instant = parse_iso_time(cell);
  return instant || cell.empty() || !is_digit(cell[0]) ? instant : parse_iso_time(as_iso_time(cell));
}

template <class T>
bool CellParser::read(std::string_view cell, CellKind kind, T& value) const {
  if (kind == CellKind::time) {
    const std::optional<Instant> instant = read_time(cell);
    if (!instant || (std::is_integral_v<T> && !instant->fits_integer())) return false;
    value = instant->as<T>();
    return true;
  }
  if (const std::optional<bool> truth = kind == CellKind::boolean ? read_boolean(cell) : std::nullopt) {
    value = static_cast<T>(*truth);
    return true;
  }
  if (parse_number(cell, value, decimal_)) return true;
  return !is_missing_number(cell) && parse_number(as_plain_number(cell, decimal_, thousands_), value, decimal_);
}

CellKind CellParser::infer_kind(std::string_view cell) const {
  if (double number = 0; read(cell, CellKind::number, number)) return CellKind::number;
  if (read_boolean(cell).has_value()) return CellKind::boolean;
  if (read_time(cell) || looks_like_time(cell)) return CellKind::time;
  return looks_like_number(cell) ? CellKind::number : CellKind::text;
}

void CellParser::count(std::string_view cell, TypeCounts& type_counts) const {
  if (type_counts.settled() || is_missing(cell, CellKind::number) || std::ranges::count(type_counts.missing, cell) != 0)
    return;
  double number = 0;
  const bool readable = read(cell, CellKind::number, number);
  switch (readable ? CellKind::number : infer_kind(cell)) {
    case CellKind::number: ++type_counts.numbers; break;
    case CellKind::boolean: ++type_counts.booleans; break;
    case CellKind::time:
      ++type_counts.times;
      if (cell.find(':') <= 2 && cell.find_first_not_of("0123456789:. APMapm") == std::string_view::npos)
        ++type_counts.clock_times;
      break;
    case CellKind::text:
      if (++type_counts.words <= TypeCounts::sample_size)
        type_counts.hashes.push_back(std::hash<std::string_view>()(cell));
  }
  if (readable || starts_like_number(cell)) ++type_counts.numerals;
  // As categories, 007 and 7 differ, and so do identifiers too long for a double.
  std::int64_t integer = 0;
  const bool padded = cell.size() > 1 && cell[0] == '0' && is_digit(cell[1]);
  if (readable && !padded && (std::abs(number) < dense_integers || parse_number(cell, integer))) ++type_counts.plain;
  if (!type_counts.categorical || !readable || std::abs(number) >= dense_integers || !type_counts.warning.empty())
    return;
  const auto first = type_counts.spellings.find(number);
  if (first == type_counts.spellings.end()) {
    if (type_counts.spellings.size() < remembered_spellings) type_counts.spellings.emplace(number, cell);
  } else if (first->second != cell) {
    type_counts.warning = "has " + quote(first->second) + " and " + quote(cell) +
                          ", which are one number and so one category; `text` keeps them apart";
  }
}

bool CellParser::is_rounded(std::string_view cell, double value) const {
  return loses_digits(as_plain_number(cell, decimal_, thousands_), value);
}

std::string CellParser::complaint(std::string_view cell, CellKind kind, std::string_view column) const {
  const std::string as_text = "`categorical = " + std::string(column) + "` reads the column as text";
  if (double value = 0; read(cell, kind, value)) {
    return "has more digits than a double keeps, and no 64-bit integer type holds the whole column; `doubles = " +
           std::string(column) + "` rounds it";
  }
  if (kind == CellKind::time && looks_like_time(cell)) {
    if (read_formatted_) return "is not a date or time under `date_format = " + quote(options_->date_format) + "`";
    return "is not an ISO 8601 date or time, and other orders of day and month are not guessed; "
           "give its pattern, like `date_format = \"%d/%m/%Y\"` or `date_format = \"%m/%d/%Y %H:%M\"`";
  }
  if (kind == CellKind::number && looks_like_number(cell)) {
    const std::string marks = marks_that_read(cell);
    if (!marks.empty()) return "is a number spelled another way; use " + marks;
    return "is not a plain number; save it without currency or percent signs and brackets, or else " + as_text;
  }
  const char* expected = kind == CellKind::number ? "a number" : kind == CellKind::time ? "a date" : "true or false";
  return "is not " + std::string(expected) + "; `missing = " + quote(cell) + "` skips it, and " + as_text;
}

CellColumn::CellColumn(const CellParser& cell_parser, const ColumnRequest& request, bool stored)
    : cell_parser_(&cell_parser),
      kind_(request.kind),
      is_category_(request.is_category),
      own_missing_(request.missing),
      missing_cells_(stored ? nullptr : request.missing_cells),
      time_(request.time),
      kept_(request.kept),
      is_feature_(request.is_feature),
      stored_(stored),
      keeps_integers_(request.domain != Domain::f64) {
  if (request.domain == Domain::f64) type_ = ElementType::f64;
  if (request.domain == Domain::f32 && kind_ == CellKind::number) type_ = ElementType::f32;
  if (request.domain == Domain::u64 && kind_ == CellKind::number) type_ = ElementType::u64;
  if (kind_ == CellKind::text) type_ = ElementType::u32;
}

void CellColumn::resize(std::size_t rows) {
  present_.resize(rows);
  kind_ == CellKind::text ? texts_.resize(rows) : void(values_.ensure(rows));
}

template <class T>
std::size_t CellColumn::put_values(std::span<const std::string_view> cells, std::size_t first) {
  auto* out = reinterpret_cast<std::byte*>(values_.data()) + first * sizeof(T);
  std::uint8_t* present = present_.data() + first;
  const bool plain = kind_ == CellKind::number && cell_parser_->is_plain();
  for (std::size_t row = 0; row < cells.size(); ++row) {
    const std::string_view cell = cells[row];
    T value{};
    const auto is_own_missing = [&] { return std::ranges::count(own_missing_, cell) != 0; };
    const bool read = !cell.empty() && ((plain && parse_inline(cell, value)) ||
                                        (!(is_feature_ && cell_parser_->is_users_missing(cell)) && !is_own_missing() &&
                                         cell_parser_->read(cell, kind_, value)));
    if (!read && !cell.empty() && !cell_parser_->is_missing(cell, kind_) && !is_own_missing()) return row;
    if constexpr (std::is_same_v<T, double>) {
      if (std::abs(value) >= dense_integers && keeps_integers_ && cell_parser_->is_rounded(cell, value)) return row;
    }
    std::memcpy(out + row * sizeof(T), &value, sizeof(T));
    present[row] = read ? 1 : 0;
  }
  return cells.size();
}

std::size_t CellColumn::put(std::span<const std::string_view> cells, std::size_t first) {
  switch (type_) {
    case ElementType::i64: return put_values<std::int64_t>(cells, first);
    case ElementType::u64: return put_values<std::uint64_t>(cells, first);
    case ElementType::f32: return put_values<float>(cells, first);
    case ElementType::f64: return put_values<double>(cells, first);
    default: break;
  }
  for (std::size_t row = 0; row < cells.size(); ++row) {
    const std::string_view cell = cells[row];
    const bool missing = kept_ ? !stored_ && cell.empty()
                               : cell_parser_->is_users_missing(cell) ||
                                     (!stored_ && is_missing_text(cell) && !(is_category_ && is_category_(cell)));
    texts_[first + row] = cell;
    present_[first + row] = cell.data() == nullptr || missing ? 0 : 1;
  }
  return cells.size();
}

bool CellColumn::widen(std::string_view cell) {
  double number = 0;
  if ((type_ != ElementType::i64 && type_ != ElementType::u64) || !cell_parser_->read(cell, kind_, number))
    return false;
  std::uint64_t large = 0;
  const bool is_large =
      type_ == ElementType::i64 && kind_ == CellKind::number && cell_parser_->read(cell, kind_, large);
  type_ = is_large ? ElementType::u64 : ElementType::f64;
  return true;
}

ColumnView CellColumn::finish() {
  const std::size_t rows = present_.size();
  ColumnView view{.values = {values_.data(), rows, static_cast<std::int64_t>(size_of(type_)), type_}};
  if (rows != 0 && std::memchr(present_.data(), 0, rows) != nullptr) {
    validity_.assign((rows + 7) / 8, 0);
    for (std::size_t row = 0; row < rows; ++row)
      validity_[row / 8] |= static_cast<std::uint8_t>(present_[row] << (row % 8));
    view.validity = validity_.data();
    if (missing_cells_) note_missing_cells();
  }
  if (kind_ == CellKind::time) view.time = time_;
  if (kind_ == CellKind::text) {
    encode_texts();
    view.values = ArrayView::of(codes_);
    view.dictionary = dictionary_;
  }
  return view;
}

void CellColumn::note_missing_cells() {
  for (std::size_t row = 0; row < texts_.size(); ++row) {
    const std::string_view cell = texts_[row];
    if (present_[row] != 0) continue;
    if (cell.empty()) {
      missing_cells_->has_empty = true;
    } else if (missing_cells_->word.empty() && !cell_parser_->is_users_missing(cell) &&
               std::ranges::count(own_missing_, cell) == 0) {
      missing_cells_->word = cell;
    }
  }
}

void CellColumn::encode_texts() {
  constexpr std::size_t block = host::StringIndex::block_size;
  strings_.assign(1, "");  // The code of missing cells. It also keeps the dictionary from being empty.
  host::StringIndex index(strings_);
  codes_.resize(texts_.size());
  for (std::size_t row = 0; row < texts_.size(); ++row) {
    if (present_[row] == 0) texts_[row] = "";
  }
  for (std::size_t row = 0; row < texts_.size(); row += block) {
    const std::span<const std::string_view> rest = std::span(texts_).subspan(row);
    const std::size_t count = std::min(block, rest.size());
    // A column's cells lie a row apart, in text that has left the cache.
    for (const std::string_view next : rest.subspan(count, std::min(block, rest.size() - count)))
      __builtin_prefetch(next.data());
    index.add(strings_, rest.first(count), nowhere, &codes_[row]);
  }
  dictionary_.assign(strings_.begin(), strings_.end());
}

std::optional<ColumnView> CellColumn::read(std::span<const std::string_view> cells, std::size_t& bad_row) {
  resize(cells.size());
  while ((bad_row = put(cells, 0)) != cells.size()) {
    if (!widen(cells[bad_row])) return std::nullopt;
  }
  return finish();
}

}  // namespace quantbin::detail::files
