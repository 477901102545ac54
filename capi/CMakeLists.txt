add_library(quantbin_c_calls OBJECT)
quantbin_configure(quantbin_c_calls)
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
target_sources(quantbin_c_calls PRIVATE ${sources})
target_link_libraries(quantbin_c_calls PUBLIC quantbin::quantbin)

set(definitions "QUANTBIN_C_VERSION=\"${PROJECT_VERSION}\"")
if(QUANTBIN_CUDA)
  target_link_libraries(quantbin_c_calls PUBLIC quantbin::cuda)
  list(APPEND definitions QUANTBIN_C_CUDA)
endif()
set_source_files_properties(${sources} PROPERTIES COMPILE_DEFINITIONS "${definitions}")
quantbin_unity(quantbin_c_calls)

# The shared library quantbin::<name>, which reads the formats that formats/<formats>.cpp opens.
function(quantbin_c_library name file_name formats)
  add_library(quantbin_${name} SHARED formats/${formats}.cpp)
  add_library(quantbin::${name} ALIAS quantbin_${name})
  quantbin_configure(quantbin_${name})
  target_sources(quantbin_${name} PUBLIC FILE_SET HEADERS FILES quantbin.h)
  target_link_libraries(quantbin_${name} PRIVATE "$<BUILD_LOCAL_INTERFACE:quantbin_c_calls>" quantbin::quantbin ${ARGN})
  set(exports "${CMAKE_CURRENT_SOURCE_DIR}/quantbin.map")
  target_link_options(quantbin_${name} PRIVATE "LINKER:--version-script=${exports}")
  # Structs may change in any minor version.
  set_target_properties(quantbin_${name} PROPERTIES
    OUTPUT_NAME ${file_name} EXPORT_NAME ${name} VERSION ${PROJECT_VERSION} LINK_DEPENDS "${exports}"
    SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR} INTERFACE_COMPILE_FEATURES "")
endfunction()

quantbin_c_library(c quantbin plain)
if(QUANTBIN_ARROW)
  quantbin_c_library(c_arrow quantbin_c_arrow arrow quantbin::arrow)
endif()

# A sanitizer needs to see the one C++ runtime of the process.
include(CMakeDependentOption)
cmake_dependent_option(QUANTBIN_C_STANDALONE "Install the C library with its C++ runtime, oneTBB and Highway"
                       ${PROJECT_IS_TOP_LEVEL} "NOT QUANTBIN_SANITIZE" OFF)
if(QUANTBIN_C_STANDALONE)
  quantbin_stand_alone(quantbin_c)
endif()
