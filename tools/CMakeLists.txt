quantbin_find_package(CLI11 2.6 CONFIG)
quantbin_find_package(nlohmann_json 3.11 CONFIG)
find_package(indicators CONFIG REQUIRED)
find_path(UTF8PROC_INCLUDE_DIR utf8proc.h REQUIRED)
find_library(UTF8PROC_LIBRARY utf8proc REQUIRED)

# A file that imports quantbin takes seconds to compile before its first line, so those that need not do not.
set(importing column_file.cpp compare.cpp export.cpp inputs.cpp inspect.cpp json.cpp passes.cpp paths.cpp
    table_writer.cpp)
set(plain command.cpp ending.cpp progress.cpp text.cpp)
set_source_files_properties(${plain} PROPERTIES CXX_SCAN_FOR_MODULES OFF)
# Optimizing these would only lengthen the build. A file may be listed only if it shares no hot inline function with
# the library, such as a comparison of Scalars: the linker would keep the slow copy for both.
set_source_files_properties(command.cpp ending.cpp export.cpp main.cpp main_core.cpp passes.cpp paths.cpp progress.cpp
                            tool.cppm PROPERTIES COMPILE_OPTIONS -O0)
# This compiles as quickly as with -O0, and writes a wide table four times as fast.
set_source_files_properties(column_file.cpp json.cpp PROPERTIES COMPILE_OPTIONS -O1)
set_source_files_properties(command.cpp PROPERTIES COMPILE_DEFINITIONS "QUANTBIN_VERSION=\"${PROJECT_VERSION}\"")

# All of the tool but `main` and what depends on Arrow and MPI.
add_library(quantbin_commands STATIC ${plain} ${importing})
target_sources(quantbin_commands PUBLIC FILE_SET CXX_MODULES FILES tool.cppm)
quantbin_configure(quantbin_commands)
target_include_directories(quantbin_commands SYSTEM PRIVATE "${UTF8PROC_INCLUDE_DIR}")
target_link_libraries(quantbin_commands
  PUBLIC quantbin::quantbin
  PRIVATE CLI11::CLI11 nlohmann_json::nlohmann_json indicators::indicators "${UTF8PROC_LIBRARY}")
if(QUANTBIN_CUDA)
  set_property(SOURCE passes.cpp APPEND PROPERTY COMPILE_DEFINITIONS QUANTBIN_TOOL_CUDA)
  target_link_libraries(quantbin_commands PUBLIC quantbin::cuda)
endif()
# Its imports depend on the components.
set_source_files_properties(passes.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
quantbin_unity(quantbin_commands)

# For hosts that have neither Arrow nor MPI.
add_executable(quantbin_tool_core EXCLUDE_FROM_ALL main_core.cpp)
quantbin_configure(quantbin_tool_core)
set_target_properties(quantbin_tool_core PROPERTIES OUTPUT_NAME quantbin_core)
target_link_libraries(quantbin_tool_core PRIVATE quantbin_commands)

add_executable(quantbin_tool main.cpp)
quantbin_configure(quantbin_tool)
set_target_properties(quantbin_tool PROPERTIES OUTPUT_NAME quantbin)
target_link_libraries(quantbin_tool PRIVATE quantbin_commands)
if(QUANTBIN_ARROW)
  set_property(SOURCE main.cpp APPEND PROPERTY COMPILE_DEFINITIONS QUANTBIN_TOOL_ARROW)
  target_sources(quantbin_tool PRIVATE parquet_writer.cpp)
  target_link_libraries(quantbin_tool PRIVATE quantbin::arrow Parquet::parquet_shared Arrow::arrow_shared)
endif()
if(QUANTBIN_MPI)
  set_property(SOURCE main.cpp APPEND PROPERTY COMPILE_DEFINITIONS QUANTBIN_TOOL_MPI)
  target_link_libraries(quantbin_tool PRIVATE quantbin::mpi)
endif()
