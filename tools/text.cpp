#include "text.hpp"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cmath>
#include <cstdio>
#include <cstring>
#include <quantbin/api/error.hpp>

namespace quantbin::tool {
namespace {

struct Character {
  std::size_t bytes;
  int columns;  ///< Negative if it must not reach a terminal.
};

/// Whether a terminal would act on the character, or could not show it.
bool is_unsafe(const utf8proc_property_t& character) {
  constexpr std::array controls{UTF8PROC_CATEGORY_CC, UTF8PROC_CATEGORY_CN, UTF8PROC_CATEGORY_ZL, UTF8PROC_CATEGORY_ZP};
  constexpr std::array directions{UTF8PROC_BIDI_CLASS_LRE, UTF8PROC_BIDI_CLASS_RLE, UTF8PROC_BIDI_CLASS_LRO,
                                  UTF8PROC_BIDI_CLASS_RLO, UTF8PROC_BIDI_CLASS_PDF, UTF8PROC_BIDI_CLASS_LRI,
                                  UTF8PROC_BIDI_CLASS_RLI, UTF8PROC_BIDI_CLASS_FSI, UTF8PROC_BIDI_CLASS_PDI};
  return std::ranges::count(controls, character.category) + std::ranges::count(directions, character.bidi_class) != 0;
}

Character first_character(std::string_view text) {
  utf8proc_int32_t code = 0;
  const utf8proc_ssize_t bytes =
      utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(text.data()), std::ssize(text), &code);
  if (bytes < 0) return {1, -1};
  return {static_cast<std::size_t>(bytes), is_unsafe(*utf8proc_get_property(code)) ? -1 : utf8proc_charwidth(code)};
}

std::size_t columns_of(std::string_view text) {
  std::size_t columns = 0;
  while (!text.empty()) {
    const Character next = first_character(text);
    columns += static_cast<std::size_t>(std::max(next.columns, 0));
    text.remove_prefix(next.bytes);
  }
  return columns;
}

}  // namespace

std::string format_with(std::string_view pattern, std::format_args arguments) {
  return std::vformat(pattern, arguments);
}

std::string csv_field(std::string_view text) {
  const std::size_t start = text.find_first_not_of(" \t\r\n");
  const bool formula = start != std::string_view::npos && text.find_first_of("=+-@") == start;
  if (!formula && text.find_first_of(",;\"\t\r\n") == std::string_view::npos) return std::string(text);
  std::string field = formula ? "\"'" : "\"";
  for (const char byte : text) field.append(byte == '"' ? 2 : 1, byte);
  return field + '"';
}

std::string printable(std::string_view text, std::size_t most_columns) {
  std::string result;
  std::size_t columns = 0;
  std::size_t before_ellipsis = 0;
  while (!text.empty()) {
    const Character next = first_character(text);
    if (next.columns >= 0) {
      result += text.substr(0, next.bytes);
      columns += static_cast<std::size_t>(next.columns);
    } else {
      for (const char byte : text.substr(0, next.bytes)) result += formatted("\\x{:02x}", byte & 0xff);
      columns += 4 * next.bytes;
    }
    if (columns > most_columns) return result.substr(0, before_ellipsis) + "…";
    if (columns < most_columns) before_ellipsis = result.size();
    text.remove_prefix(next.bytes);
  }
  return result;
}

std::string aligned(std::span<const TableRow> rows, std::string_view alignment) {
  std::vector<std::size_t> widths(alignment.size());
  for (const TableRow& row : rows) {
    for (std::size_t col = 0; col < row.size(); ++col) widths[col] = std::max(widths[col], columns_of(row[col]));
  }
  std::string lines;
  for (const TableRow& row : rows) {
    for (std::size_t col = 0; col < row.size(); ++col) {
      const std::size_t padding = widths[col] - columns_of(row[col]);
      const std::size_t before = alignment[col] == 'r' ? padding : 0;
      lines.append(before, ' ').append(row[col]).append(padding - before + 2, ' ');
    }
    lines.erase(lines.find_last_not_of(' ') + 1);
    lines += '\n';
  }
  return lines;
}

std::string sparkline(std::span<const double> heights, double full) {
  constexpr std::array blocks{" ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
  const double tallest = heights.empty() ? 0 : std::max(std::ranges::max(heights), full);
  std::string line;
  for (const double height : heights) {
    line += blocks[height > 0 ? static_cast<std::size_t>(std::max(std::round(8 * (height / tallest)), 1.0)) : 0];
  }
  return line;
}

std::string bar(double share, std::size_t columns) {
  constexpr std::array parts{"", "▏", "▎", "▍", "▌", "▋", "▊", "▉"};
  const auto eighths =
      static_cast<std::size_t>(std::ceil(std::clamp(share, 0.0, 1.0) * 8 * static_cast<double>(columns)));
  std::string line;
  for (std::size_t full = 0; full < eighths / 8; ++full) line += "█";
  return line + parts[eighths % 8];
}

std::string with_commas(std::uint64_t count) {
  std::string digits = std::to_string(count);
  for (std::size_t end = digits.size(); end > 3; end -= 3) digits.insert(end - 3, 1, ',');
  return digits;
}

std::string counted(std::uint64_t count, std::string_view noun) {
  return formatted("{} {}{}", with_commas(count), noun, count == 1 ? "" : "s");
}

std::string byte_size(std::uint64_t bytes) {
  constexpr std::array units{"KiB", "MiB", "GiB", "TiB"};
  if (bytes < 1024) return formatted("{} B", bytes);
  double size = static_cast<double>(bytes) / 1024;
  std::size_t unit = 0;
  for (; size >= 1024 && unit + 1 < units.size(); ++unit) size /= 1024;
  return formatted("{:.1f} {}", size, units[unit]);
}

std::string percent(double share) { return formatted("{:.3g}%", 100 * share); }

void print(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    throw IoError(formatted("cannot write to standard output: {}", std::strerror(errno)));
  }
}

void tell(std::string_view line) { std::fputs(("quantbin: " + printable(line) + "\n").c_str(), stderr); }

}  // namespace quantbin::tool
