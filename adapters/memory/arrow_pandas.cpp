// The one thing that is needed of the JSON that pandas leaves in an Arrow schema. The core links no JSON parser.

module;
#include <charconv>
#include <cstddef>
#include <cstdint>
#include <quantbin/api/batch.hpp>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

module quantbin.adapters;

import :arrow_data;

namespace quantbin {
namespace {

/// Metadata is a count, and then each key and value after its length. All are 32-bit integers.
std::string_view metadata_value(const char* metadata, std::string_view key) {
  const auto take_length = [&] { return detail::load<std::int32_t>(std::exchange(metadata, metadata + 4)); };
  const auto take_text = [&] {
    const auto length = static_cast<std::size_t>(take_length());
    return std::string_view(std::exchange(metadata, metadata + length), length);
  };
  for (std::int32_t left = metadata == nullptr ? 0 : take_length(); left > 0; --left) {
    const bool wanted = take_text() == key;
    if (const std::string_view value = take_text(); wanted) return value;
  }
  return {};
}

void append_utf8(std::string& text, std::uint32_t code) {
  if (code < 0x80) return text.push_back(static_cast<char>(code));
  unsigned tail = code < 0x800 ? 1 : code < 0x1'0000 ? 2 : 3;
  text += static_cast<char>((0xff80U >> tail) | (code >> (6 * tail)));
  while (tail-- > 0) text += static_cast<char>(0x80U | ((code >> (6 * tail)) & 0x3fU));
}

/// Reads the JSON string whose opening quote is at `at`, and leaves that at its closing quote.
std::string take_json_string(std::string_view json, std::size_t& at) {
  const auto take_hex = [&] {
    std::uint32_t unit = 0;
    if (at + 5 <= json.size()) std::from_chars(json.data() + at + 1, json.data() + at + 5, unit, 16);
    at += 4;
    return unit;
  };
  std::string text;
  for (++at; at + 1 < json.size() && json[at] != '"'; ++at) {
    if (json[at] != '\\') {
      text += json[at];
    } else if (json[++at] != 'u') {
      const std::size_t control = std::string_view("bfnrt").find(json[at]);
      text += control == std::string_view::npos ? json[at] : "\b\f\n\r\t"[control];
    } else if (const std::uint32_t unit = take_hex(); unit >> 10U != 0xd800U >> 10U) {
      append_utf8(text, unit);
    } else {
      at += 2;  // The second half of a surrogate pair follows.
      append_utf8(text, 0x1'0000 + ((unit & 0x3ffU) << 10U) + (take_hex() & 0x3ffU));
    }
  }
  return text;
}

}  // namespace

std::vector<std::string> pandas_index_columns(const char* metadata) {
  // As in {"index_columns": ["id", {"kind": "range"}], ...}, where only a string is a stored column.
  const std::string_view json = metadata_value(metadata, "pandas");
  std::vector<std::string> names;
  bool inside = false;
  int depth = 0;
  for (std::size_t at = 0; at < json.size(); ++at) {
    if (json[at] == '{' || json[at] == '[') ++depth;
    if ((json[at] == '}' || json[at] == ']') && --depth == 1 && inside) break;
    if (json[at] != '"') continue;
    std::string text = take_json_string(json, at);
    if (depth == 1) inside = text == "index_columns";
    if (depth == 2 && inside) names.push_back(std::move(text));
  }
  return names;
}

}  // namespace quantbin
