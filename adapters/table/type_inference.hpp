#pragma once

// The ways in which people spell numbers, dates and missing values. A cell that looks like a number or a date is
// never taken for a category, even where it cannot be read.

#include <string>
#include <string_view>

namespace quantbin::detail::files {

/// `lower` is in lower case; `cell` may be in any.
bool same_letters(std::string_view cell, std::string_view lower);

bool is_missing_text(std::string_view cell);
bool is_missing_number(std::string_view cell);

/// With an ASCII minus sign, and without well-placed `thousands` marks.
std::string as_plain_number(std::string_view cell, char decimal, char thousands);

/// A year-first date or a time of day in the form that `parse_iso_time` reads.
std::string as_iso_time(std::string_view cell);

bool starts_like_number(std::string_view cell);

/// With any decimal and thousands marks, currency or percent sign, or an accountant's brackets.
bool looks_like_number(std::string_view cell);

/// Three numbers as in 31/01/2024, a month's name among numbers, or a clock time.
bool looks_like_time(std::string_view cell);

/// The `decimal` and `thousands` options under which the cell is a number; empty if there are none.
std::string marks_that_read(std::string_view cell);

}  // namespace quantbin::detail::files
