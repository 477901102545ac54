#include <arrow/type.h>
#include <arrow/util/key_value_metadata.h>

#include <nlohmann/json.hpp>

#include "arrow_file.hpp"

namespace quantbin::detail::files {

void read_pandas_metadata(ArrowFile& file) {
  const auto& metadata = file.schema->metadata();
  if (!metadata || !metadata->Contains("pandas")) return;
  try {
    const auto frame = nlohmann::json::parse(metadata->Get("pandas").ValueOr(""));
    for (const nlohmann::json& column : frame.at("columns")) {
      if (column.at("pandas_type") == "categorical") file.categories.insert(column.at("field_name").get<std::string>());
    }
    for (const nlohmann::json& index : frame.at("index_columns")) {
      const int position = index.is_string() ? file.schema->GetFieldIndex(index.get<std::string>()) : -1;
      if (position >= 0) file.index_fields.push_back(static_cast<std::size_t>(position));
    }
  } catch (const nlohmann::json::exception&) {
    return;  // The columns can be read without it.
  }
}

}  // namespace quantbin::detail::files
