// Alone in its file because the header is slow to compile.

#include <nlohmann/json.hpp>

#include "text.hpp"

std::string quantbin::tool::json_string(std::string_view text) {
  return nlohmann::json(text).dump(-1, ' ', true, nlohmann::json::error_handler_t::replace);
}
