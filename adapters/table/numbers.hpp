#pragma once

// Text to numbers, for the readers' implementation units.

#include <fast_float/fast_float.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstdint>
#include <quantbin/api/message.hpp>
#include <quantbin/host/runtime/simd_text.hpp>
#include <string>
#include <string_view>
#include <system_error>
#include <type_traits>

namespace quantbin::detail::files {

/// False unless all of `text` is a `T`. Floating types round to nearest, and overflow to infinity.
template <class T>
bool parse_number(std::string_view text, T& value, char decimal = '.') {
  using Format = fast_float::chars_format;
  const char* first = text.data();
  const char* last = first + text.size();
  const fast_float::parse_options options(Format::general | Format::allow_leading_plus, decimal);
  const auto [end, status] = fast_float::from_chars_advanced(first, last, value, options);
  return end == last &&
         (status == std::errc() || (std::is_floating_point_v<T> && status == std::errc::result_out_of_range));
}

inline bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }

/// Up to here, doubles hold every integer.
inline constexpr double dense_integers = 0x1p53;

/// Whether `text` is an integer that its nearest double, `value`, does not give back when written to as many digits.
inline bool loses_digits(std::string_view text, double value) {
  if (std::abs(value) < dense_integers) return false;
  text.remove_prefix(std::min(text.size(), text.find_first_not_of("+-0")));
  if (text.empty() || !std::ranges::all_of(text, is_digit)) return false;
  text = text.substr(0, text.find_last_not_of('0') + 1);
  std::string kept(text.size() + 8, '\0');  // The digits, a point and an exponent.
  std::to_chars(kept.data(), kept.data() + kept.size(), std::abs(value), std::chars_format::scientific,
                static_cast<int>(text.size() - 1));
  std::erase(kept, '.');
  return !kept.starts_with(text);
}

/// The lines that `text` ends, whether with LF, CRLF or CR.
inline std::uint64_t count_lines(std::string_view text) {
  const std::size_t line_feeds = host::count_byte(text, '\n');
  return line_feeds != 0 ? line_feeds : host::count_byte(text, '\r');
}

/// The length of the first line, with its ending.
inline std::size_t line_length(std::string_view text) {
  const auto end = std::ranges::find_if(text, [](char letter) { return letter == '\n' || letter == '\r'; });
  const auto length = static_cast<std::size_t>(end - text.begin());
  return std::min(text.size(), length + (text.substr(length).starts_with("\r\n") ? 2 : 1));
}

}  // namespace quantbin::detail::files
