#pragma once

// Users' text, made safe for each place that the tool writes it, and figures for people to read.

#include <cstddef>
#include <cstdint>
#include <format>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace quantbin::tool {

std::string format_with(std::string_view pattern, std::format_args arguments);

/// `std::format`, compiled once: inline, it adds seconds to each file that calls it.
template <class... Args>
std::string formatted(std::format_string<const Args&...> pattern, const Args&... arguments) {
  return format_with(pattern.get(), std::make_format_args(arguments...));
}

/// A CSV field that a spreadsheet shows as text: one that would start a formula gains an apostrophe.
std::string csv_field(std::string_view text);

/// With control characters, direction overrides and bytes that are not UTF-8 written as `\xNN`.
/// Longer than `most_columns`, it ends in an ellipsis.
std::string printable(std::string_view text, std::size_t most_columns = std::string::npos);

using TableRow = std::vector<std::string>;

/// Lines of aligned, printable cells. `alignment` has an `l` or an `r` for each column.
std::string aligned(std::span<const TableRow> rows, std::string_view alignment);

/// One block character per height, full for the tallest or for `full` if that is more. Only zero is blank.
std::string sparkline(std::span<const double> heights, double full = 0);

/// A bar that fills `share` of `columns`, and shows if `share` is above zero.
std::string bar(double share, std::size_t columns);

std::string with_commas(std::uint64_t count);
std::string counted(std::uint64_t count, std::string_view noun);  ///< "1 row", "1,200 rows".
std::string byte_size(std::uint64_t bytes);
std::string percent(double share);

/// Throws `IoError` if standard output refuses it.
void print(std::string_view text);

/// One line on standard error, after the tool's name.
void tell(std::string_view line);

}  // namespace quantbin::tool
