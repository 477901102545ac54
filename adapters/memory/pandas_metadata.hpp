#pragma once

#include <set>
#include <string>

namespace quantbin::detail::files {

/// What pandas records of its frame in an Arrow schema: the names of two sorts of column.
struct PandasColumns {
  std::set<std::string> index;
  std::set<std::string> categories;  ///< Whatever their stored type.
};

/// Takes a schema's metadata, which may be null or say nothing of pandas.
PandasColumns pandas_columns(const char* metadata);

}  // namespace quantbin::detail::files
