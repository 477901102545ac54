#include <string>
#include <vector>

import quantbin;

namespace quantbin::capi {

FileSource open_table(const std::vector<std::string>& paths, const FileOptions& options) {
  return FileSource(paths, options);
}

}  // namespace quantbin::capi
