#pragma once

#include <format>
#include <string>
#include <string_view>

namespace quantbin::detail {

std::string format_message(std::string_view pattern, std::format_args arguments);

/// `std::format`, with its machinery compiled once: inline, it adds seconds to every file that reports an error.
template <class... Args>
std::string message(std::format_string<const Args&...> pattern, const Args&... arguments) {
  return format_message(pattern.get(), std::make_format_args(arguments...));
}

}  // namespace quantbin::detail
