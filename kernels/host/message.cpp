#include <quantbin/api/message.hpp>

namespace quantbin::detail {

std::string format_message(std::string_view pattern, std::format_args arguments) {
  return std::vformat(pattern, arguments);
}

}  // namespace quantbin::detail
