module;
#include <memory>
#include <quantbin/api/error.hpp>
#include <string>
#include <vector>

#include "../table_writer.hpp"

module quantbin.tool;

import quantbin.files;

namespace quantbin::tool {

FileSource open_inputs(const std::vector<std::string>& paths, const FileOptions& options) {
  return FileSource(paths, options);
}

extern "C++" std::unique_ptr<TableWriter> parquet_writer(const TableShape& /*shape*/, const ByteSink& /*sink*/) {
  throw UsageError("--to parquet needs a build with Arrow (QUANTBIN_ARROW); this one writes csv and npy");
}

}  // namespace quantbin::tool
