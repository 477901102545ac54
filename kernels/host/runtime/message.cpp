#include <algorithm>
#include <array>
#include <format>
#include <quantbin/api/message.hpp>
#include <tuple>

namespace quantbin::detail {

MessageArgument::MessageArgument(float value) : text(std::format("{}", value)) {}
MessageArgument::MessageArgument(double value) : text(std::format("{}", value)) {}

// `std::vformat` ignores the arguments that a pattern does not use.
std::string format_message(std::string_view pattern, std::initializer_list<MessageArgument> arguments) {
  std::array<std::string_view, max_message_arguments> texts;
  std::ranges::transform(arguments, texts.begin(), &MessageArgument::text);
  return std::apply([&](auto&... text) { return std::vformat(pattern, std::make_format_args(text...)); }, texts);
}

}  // namespace quantbin::detail
