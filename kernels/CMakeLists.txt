quantbin_find_package(TBB 2021.11 CONFIG)
quantbin_find_package(hwy 1.3 CONFIG)

# Headers are included as <quantbin/api/...> both here and once installed.
file(MAKE_DIRECTORY "${PROJECT_BINARY_DIR}/include")
file(CREATE_LINK "${CMAKE_CURRENT_SOURCE_DIR}" "${PROJECT_BINARY_DIR}/include/quantbin" SYMBOLIC)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)

quantbin_library(host_kernels kernels/host kernels/host/runtime kernels/host/read kernels/host/sketch kernels/host/pack
                 kernels/host/exact kernels/host/layouts)
target_include_directories(quantbin_host_kernels PUBLIC
  "$<BUILD_INTERFACE:${PROJECT_BINARY_DIR}/include>" "$<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>")
target_link_libraries(quantbin_host_kernels PRIVATE TBB::tbb hwy::hwy hwy::hwy_contrib)
# The heavy loops, without which the sanitized tests take too long.
quantbin_when_sanitized(quantbin_host_kernels "/host/((runtime|read|sketch|pack|exact)/)?" -O1 -D_GLIBCXX_ASSERTIONS)
if(QUANTBIN_SANITIZE MATCHES thread)
  # TSan would take the workings of oneTBB's templates for races.
  set_property(SOURCE host/host.cpp APPEND PROPERTY COMPILE_OPTIONS -fno-sanitize=thread -DQUANTBIN_TSAN)
endif()
# Highway has these include themselves.
set_source_files_properties(host/read/search_tree.cpp host/read/simd_bins.cpp host/read/simd_keys.cpp
                            host/read/simd_symbols.cpp host/runtime/simd_text.cpp
                            PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
# Optimizing `std::format` takes longer than compiling any other file here.
set_source_files_properties(host/runtime/message.cpp PROPERTIES COMPILE_OPTIONS -O0)
quantbin_unity(quantbin_host_kernels)

if(QUANTBIN_CUDA)
  quantbin_library(cuda_kernels kernels/cuda/runtime kernels/cuda/read kernels/cuda/sketch kernels/cuda/pack
                   kernels/cuda/exact kernels/cuda/layouts)
  target_link_libraries(quantbin_cuda_kernels PUBLIC quantbin_host_kernels PRIVATE CUDA::cudart_static)
  # nvcc spends half of its time on the headers of Thrust and CUB, so the kernels are compiled as two units.
  file(GLOB_RECURSE kernels CONFIGURE_DEPENDS cuda/*.cu)
  set_source_files_properties(${kernels} PROPERTIES UNITY_GROUP general)
  set_source_files_properties(cuda/sketch/insert_buffer.cu cuda/pack/packer.cu cuda/sketch/pivot_count.cu PROPERTIES UNITY_GROUP dense)
  set_target_properties(quantbin_cuda_kernels PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  quantbin_unity(quantbin_cuda_kernels)
endif()
