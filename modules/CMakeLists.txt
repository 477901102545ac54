find_package(range-v3 CONFIG REQUIRED)
find_package(Threads REQUIRED)
find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)

quantbin_library(quantbin
  modules/core modules/policies modules/sketch modules/cuts modules/bytes modules/workers modules/exact
  modules/pages modules/pipeline adapters modules)
target_link_libraries(quantbin_quantbin
  PUBLIC quantbin_host_kernels Threads::Threads
  PRIVATE "$<BUILD_INTERFACE:range-v3::range-v3>")
target_include_directories(quantbin_quantbin SYSTEM PRIVATE "${XXHASH_INCLUDE_DIR}")

if(QUANTBIN_CUDA)
  quantbin_library(cuda modules/cuda)
  target_link_libraries(quantbin_cuda PUBLIC quantbin_quantbin quantbin_cuda_kernels)
endif()
