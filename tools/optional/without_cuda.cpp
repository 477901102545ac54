module;
#include <memory>
#include <quantbin/api/error.hpp>

module quantbin.tool;

namespace quantbin::tool {

std::unique_ptr<Engine> cuda_engine(int /*rank*/) {
  throw DeviceError("--device cuda needs a build with CUDA (QUANTBIN_CUDA); this one has only --device cpu");
}

}  // namespace quantbin::tool
