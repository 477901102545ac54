module;
#include <algorithm>
#include <charconv>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <quantbin/api/batch.hpp>
#include <quantbin/api/error.hpp>
#include <quantbin/api/message.hpp>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

module quantbin.store;

import quantbin.core;

namespace quantbin::detail {
namespace {

enum class KeptCell : std::uint8_t { missing, number, text };

/// The integer that `to_string` writes as exactly this text, if there is one.
std::optional<std::int64_t> as_integer(std::string_view text) {
  std::int64_t integer = 0;
  const auto [end, status] = std::from_chars(text.data(), text.data() + text.size(), integer);
  const bool plain = status == std::errc() && end == text.data() + text.size() && !text.starts_with("-0") &&
                     (text.size() == 1 || text.front() != '0');
  return plain ? std::optional(integer) : std::nullopt;
}

std::string_view kept_text(const KeptColumnView& kept, std::uint64_t row) {
  const ColumnView& cells = kept.cells;
  if (cells.dictionary.empty()) return cells.values.at<std::string_view>(row);
  const auto code = cells.values.as<std::uint64_t>(row);
  if (code < cells.dictionary.size()) return cells.dictionary[code];
  throw DataError(message("the kept column \"{}\" has a code outside its dictionary", kept.name));
}

}  // namespace

std::optional<Domain> common_kept_domain(Domain one, Domain two) {
  if (one == two) return one;
  if (is_floating(one) && is_floating(two)) return Domain::f64;
  const bool integers = !is_floating(one) && !is_floating(two) && one != Domain::u64 && two != Domain::u64;
  return integers ? std::optional(Domain::i64) : std::nullopt;
}

void KeptWriter::put(std::size_t column, Scalar number) {
  std::optional<Domain>& domain = infos_[column].domain;
  if (!typed_[column] || domain) domain = common_kept_domain(domain.value_or(number.domain), number.domain);
  typed_[column] = true;
  cells_.put(KeptCell::number);
  cells_.put_scalar(number);
}

void KeptWriter::put(std::size_t column, std::string_view text) {
  infos_[column].domain.reset();
  typed_[column] = true;
  cells_.put(KeptCell::text);
  cells_.put_array(text);
}

void KeptWriter::push(const BatchView& batch, std::uint64_t first, std::uint64_t rows) {
  if (!std::exchange(started_, true)) {
    for (const KeptColumnView& kept : batch.kept) infos_.push_back({.name = std::string(kept.name)});
    typed_.resize(infos_.size());
  }
  if (!std::ranges::equal(infos_, batch.kept, {}, &KeptInfo::name, &KeptColumnView::name)) {
    throw DataError("the batches differ in their kept columns");
  }
  for (std::uint64_t row = first; !infos_.empty() && row < first + rows; ++row) {
    for (std::size_t column = 0; column < infos_.size(); ++column) {
      const KeptColumnView& kept = batch.kept[column];
      const ColumnView& cells = kept.cells;
      if (cells.is_valid(row) && cells.holds_text()) {
        const std::string_view text = kept_text(kept, row);
        const std::optional<std::int64_t> integer = kept.untyped ? as_integer(text) : std::nullopt;
        integer ? put(column, Scalar(*integer)) : put(column, text);
        continue;
      }
      const auto read = [&]<class T>(T) { return Scalar(cells.values.at<T>(row)); };
      const Scalar number = cells.is_valid(row) ? visit_type(cells.values.type, read) : Scalar();
      if (number.is_nan()) {
        cells_.put(KeptCell::missing);
      } else if (cells.time != TimeKind::none && is_floating(number.domain)) {
        put(column, to_string(number, cells.time));
      } else {
        infos_[column].time = cells.time;
        put(column, number);
      }
    }
  }
}

void encode_kept(ByteWriter& out, std::span<const KeptColumn> columns, std::span<const std::uint64_t> rows) {
  for (const std::uint64_t row : rows) {
    for (const KeptColumn& column : columns) {
      if (!column.numbers.empty() && !column.numbers[row].is_nan()) {
        out.put(KeptCell::number);
        out.put_scalar(column.numbers[row]);
      } else if (const std::optional<std::string>* text = column.strings.empty() ? nullptr : &column.strings[row];
                 text != nullptr && text->has_value()) {
        out.put(KeptCell::text);
        out.put_array(**text);
      } else {
        out.put(KeptCell::missing);
      }
    }
  }
}

std::vector<KeptColumn> decode_kept(ByteReader& in, std::span<const KeptInfo> infos, std::uint64_t rows) {
  std::vector<KeptColumn> columns(infos.size());
  for (std::uint64_t row = 0; row < rows; ++row) {
    for (std::size_t column = 0; column < infos.size(); ++column) {
      const KeptCell cell = in.get_enum(KeptCell::text);
      const Scalar number = cell == KeptCell::number ? in.get_scalar() : Scalar();
      if (infos[column].domain) {
        require_sound(cell != KeptCell::text, "a kept column of numbers holds text");
        columns[column].numbers.push_back(number);
        continue;
      }
      std::optional<std::string>& text = columns[column].strings.emplace_back();
      if (cell == KeptCell::number) text = to_string(number, infos[column].time);
      if (cell == KeptCell::text) text = in.get_text();
    }
  }
  require_sound(in.left() == 0, "its kept columns do not match its rows");
  return columns;
}

}  // namespace quantbin::detail
