#include <string>
#include <vector>

import quantbin;
import quantbin.arrow;

namespace quantbin::capi {

FileSource open_table(const std::vector<std::string>& paths, const FileOptions& options) {
  return open_files(paths, options);
}

}  // namespace quantbin::capi
