// Arrow's decimals. They go through their digits, so that they round exactly as they do from a CSV file.

module;
#include <algorithm>
#include <array>
#include <charconv>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <quantbin/api/batch.hpp>
#include <quantbin/api/error.hpp>
#include <quantbin/api/message.hpp>
#include <span>
#include <string>
#include <string_view>

module quantbin.adapters;

import :arrow_column;

namespace quantbin::detail {
namespace {

/// Nothing unless every cell that is not null is a `T`.
template <class T>
std::optional<ArrayView> parse_decimals(ArrowImport& out, const ColumnView& digits) {
  const auto numbers = out.make<T>(digits.values.size);
  for (std::uint64_t row = 0; row < numbers.size(); ++row) {
    if (!digits.is_valid(row)) continue;
    const auto text = digits.values.at<std::string_view>(row);
    const auto [end, status] = std::from_chars(text.data(), text.data() + text.size(), numbers[row]);
    if (status != std::errc() || end != text.data() + text.size()) return std::nullopt;
  }
  return ArrayView::of(numbers);
}

bool is_spelt(double number, std::string_view integer) {
  std::array<char, 320> text{};
  const char* end = std::to_chars(text.begin(), text.end(), number, std::chars_format::fixed, 0).ptr;
  return std::string_view(text.cbegin(), end) == integer;
}

}  // namespace

std::string decimal_digits(std::span<const std::byte> integer, int scale) {
  const bool negative = (integer.back() & std::byte{0x80}) != std::byte{0};
  std::array<std::uint32_t, 8> words{};
  words.fill(negative ? ~0U : 0U);
  std::memcpy(words.data(), integer.data(), integer.size());
  for (bool carry = true; std::uint32_t& word : std::span(words).first(negative ? words.size() : 0)) {
    word = ~word + (carry ? 1 : 0);
    carry = carry && word == 0;
  }
  std::string text;  // Lowest digit first.
  for (std::size_t used = words.size();;) {
    while (used > 0 && words[used - 1] == 0) --used;
    if (used == 0) break;
    std::uint64_t rest = 0;
    for (std::size_t i = used; i-- > 0; rest %= 1'000'000'000) {
      rest = (rest << 32U) | words[i];
      words[i] = static_cast<std::uint32_t>(rest / 1'000'000'000);
    }
    for (int digit = 0; digit < 9; ++digit, rest /= 10) text += static_cast<char>('0' + rest % 10);
  }
  const auto places = static_cast<std::size_t>(std::max(scale, 0));
  if (scale < 0) text.insert(0, static_cast<std::size_t>(-scale), '0');
  text.resize(std::max(text.find_last_not_of('0') + 1, places + 1), '0');
  if (places != 0) text.insert(places, 1, '.');
  if (negative) text += '-';
  std::ranges::reverse(text);
  return text;
}

ArrayView decimals_as_numbers(ArrowImport& out, const ColumnView& digits, const std::string& name,
                              std::uint64_t first_row) {
  if (const std::optional<ArrayView> integers = parse_decimals<std::int64_t>(out, digits)) return *integers;
  if (const std::optional<ArrayView> integers = parse_decimals<std::uint64_t>(out, digits)) return *integers;
  const std::optional<ArrayView> doubles = parse_decimals<double>(out, digits);
  if (!doubles) throw_malformed_arrow(name.c_str(), "a decimal is beyond the range of doubles");
  for (std::uint64_t row = 0; row < doubles->size; ++row) {
    const auto text = digits.values.at<std::string_view>(row);
    if (!digits.is_valid(row) || text.find('.') != std::string_view::npos) continue;
    if (is_spelt(doubles->at<double>(row), text)) continue;
    throw DataError(
        message("Arrow column \"{}\", row {}: a double would lose the last digits of {}, and no 64-bit "
                "integer holds the column; cast it to text or to doubles",
                name, first_row + row, text));
  }
  return *doubles;
}

}  // namespace quantbin::detail
