quantbin_find_package(FastFloat 8.0 CONFIG)
quantbin_find_package(nlohmann_json 3.11 CONFIG)
quantbin_find_package(range-v3 0.12 CONFIG)
find_package(Threads REQUIRED)
find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)

# The bodies of the stages. Each is a template on the policy, compiled once for `Host` and once for `Cuda`.
set(stage_sources core/metadata_push.cpp core/own_missing.cpp core/row_weights.cpp core/source_reader.cpp
    sketch/absent_zeros.cpp sketch/sketcher.cpp pages/builder.cpp pages/outside_counter.cpp
    store/paged_histogram.cpp quantize/count_sink.cpp
    quantize/driver.cpp quantize/exact.cpp quantize/file_sink.cpp quantize/matrix.cpp quantize/memory_sinks.cpp
    quantize/reduce.cpp quantize/resketch.cpp)

quantbin_library(quantbin modules/core modules/sketch modules/pages modules/store modules/export modules/quantize
                 adapters/memory adapters/table adapters/formats modules)
target_compile_definitions(quantbin_quantbin
  PRIVATE QUANTBIN_POLICY=Host QUANTBIN_POLICY_HEADER="quantbin/host/host.hpp")
target_link_libraries(quantbin_quantbin
  PUBLIC quantbin_host_kernels Threads::Threads
  PRIVATE "$<BUILD_INTERFACE:range-v3::range-v3>" "$<BUILD_INTERFACE:FastFloat::fast_float>"
          "$<BUILD_INTERFACE:nlohmann_json::nlohmann_json>")
target_include_directories(quantbin_quantbin SYSTEM PRIVATE "$<BUILD_INTERFACE:${XXHASH_INCLUDE_DIR}>")
file(GLOB drivers quantize/*.cpp)
quantbin_cold_sources(${drivers} "${PROJECT_SOURCE_DIR}/adapters/memory/pandas_metadata.cpp")
quantbin_unity(quantbin_quantbin)

if(QUANTBIN_CUDA)
  quantbin_library(cuda modules/cuda)
  target_sources(quantbin_cuda PRIVATE ${stage_sources})
  target_compile_definitions(quantbin_cuda
    PRIVATE QUANTBIN_POLICY=Cuda QUANTBIN_POLICY_IS_DEVICE QUANTBIN_POLICY_HEADER="quantbin/cuda/cuda.hpp")
  target_link_libraries(quantbin_cuda PUBLIC quantbin_quantbin quantbin_cuda_kernels)
  quantbin_unity(quantbin_cuda)
endif()

if(QUANTBIN_ARROW)
  find_package(Iconv REQUIRED)
  quantbin_library(arrow adapters/formats/arrow)
  target_link_libraries(quantbin_arrow
    PUBLIC quantbin_quantbin
    PRIVATE Parquet::parquet_shared Arrow::arrow_shared Iconv::Iconv)
  quantbin_unity(quantbin_arrow)
endif()

if(QUANTBIN_MPI)
  quantbin_library(mpi modules/mpi)
  target_link_libraries(quantbin_mpi PUBLIC quantbin_quantbin MPI::MPI_CXX)
endif()
