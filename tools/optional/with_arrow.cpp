module;
#include <string>
#include <vector>

module quantbin.tool;

import quantbin.arrow;

namespace quantbin::tool {

FileSource open_inputs(const std::vector<std::string>& paths, const FileOptions& options) {
  return open_files(paths, options);
}

}  // namespace quantbin::tool
