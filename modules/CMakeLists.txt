find_package(range-v3 CONFIG REQUIRED)

quantbin_library(quantbin
  modules/core modules/policies modules/sketch modules/cuts modules/pages modules/pipeline adapters modules)
target_link_libraries(quantbin_quantbin
  PUBLIC quantbin_host_kernels
  PRIVATE "$<BUILD_INTERFACE:range-v3::range-v3>")

if(QUANTBIN_CUDA)
  quantbin_library(cuda modules/cuda)
  target_link_libraries(quantbin_cuda PUBLIC quantbin_quantbin quantbin_cuda_kernels)
endif()
