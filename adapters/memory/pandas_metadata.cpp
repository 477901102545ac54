#include "pandas_metadata.hpp"

#include <nlohmann/json.hpp>
#include <quantbin/api/array.hpp>
#include <string_view>
#include <utility>

namespace quantbin::detail::files {
namespace {

/// Metadata is a count, and then each key and value after its length. All are 32-bit integers.
std::string_view metadata_value(const char* metadata, std::string_view key) {
  const auto take_length = [&] { return load<std::int32_t>(std::exchange(metadata, metadata + 4)); };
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

}  // namespace

PandasColumns pandas_columns(const char* metadata) {
  const std::string_view text = metadata_value(metadata, "pandas");
  PandasColumns found;
  if (text.empty()) return found;
  try {
    const auto frame = nlohmann::json::parse(text);
    for (const nlohmann::json& index : frame.at("index_columns")) {
      if (index.is_string()) found.index.insert(index.get<std::string>());  // A range is described, and not stored.
    }
    for (const nlohmann::json& column : frame.at("columns")) {
      if (column.at("pandas_type") == "categorical")
        found.categories.insert(column.at("field_name").get<std::string>());
    }
  } catch (const nlohmann::json::exception&) {
    return found;  // The columns can be read without it.
  }
  return found;
}

}  // namespace quantbin::detail::files
