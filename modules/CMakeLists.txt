find_package(FastFloat CONFIG REQUIRED)
find_package(range-v3 CONFIG REQUIRED)
find_package(Threads REQUIRED)
find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)

set(folders core policies metadata sketch cuts bytes bridges workers exact pages layouts pipeline matrix store stages)
list(TRANSFORM folders PREPEND modules/)
quantbin_library(quantbin ${folders} adapters adapters/files modules)
target_link_libraries(quantbin_quantbin
  PUBLIC quantbin_host_kernels Threads::Threads
  PRIVATE "$<BUILD_INTERFACE:range-v3::range-v3>" "$<BUILD_INTERFACE:FastFloat::fast_float>")
target_include_directories(quantbin_quantbin SYSTEM PRIVATE "$<BUILD_INTERFACE:${XXHASH_INCLUDE_DIR}>")
if(QUANTBIN_SANITIZE MATCHES address)
  # What reads untrusted bytes tells the fuzzer which way it went.
  quantbin_when_sanitized(quantbin_quantbin "/(bytes|store|sketch|metadata|pages|files)/|/cuts_class|/gradient_index|/column_matrix"
                          -fsanitize=fuzzer-no-link)
endif()

if(QUANTBIN_CUDA)
  quantbin_library(cuda modules/cuda)
  target_link_libraries(quantbin_cuda PUBLIC quantbin_quantbin quantbin_cuda_kernels)
endif()

if(QUANTBIN_ARROW)
  find_package(Iconv REQUIRED)
  quantbin_library(arrow adapters/arrow)
  target_link_libraries(quantbin_arrow
    PUBLIC quantbin_quantbin
    PRIVATE Parquet::parquet_shared Arrow::arrow_shared Iconv::Iconv "$<BUILD_INTERFACE:FastFloat::fast_float>")
endif()

if(QUANTBIN_MPI)
  quantbin_library(mpi modules/mpi)
  target_link_libraries(quantbin_mpi PUBLIC quantbin_quantbin MPI::MPI_CXX)
endif()
