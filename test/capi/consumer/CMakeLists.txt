# A project that knows only the C header and the shared library, for a compiler that cannot import modules.
cmake_minimum_required(VERSION 3.16)
project(consumer LANGUAGES C CXX)

set(CMAKE_C_STANDARD 99)
set(CMAKE_CXX_STANDARD 11)
set(CMAKE_C_EXTENSIONS OFF)
add_compile_options(-Wall -Wextra -Wpedantic -Werror)
include_directories("${QUANTBIN_SOURCE}/capi")
link_libraries("${QUANTBIN_LIBRARY}")

add_executable(from_c "${QUANTBIN_SOURCE}/examples/c/quantize.c")
add_executable(from_cpp consumer.cpp)
target_link_libraries(from_cpp PRIVATE "${QUANTBIN_RUNTIME}")

enable_testing()
add_test(NAME from_c COMMAND from_c)
add_test(NAME from_cpp COMMAND from_cpp)
