# QUANTBIN_SANITIZE instruments all C and C++ code of a Clang build. nvcc's flags stay as they are.
set(QUANTBIN_SANITIZE "" CACHE STRING "Clang's sanitizers to build with, such as address,undefined")

if(QUANTBIN_SANITIZE)
  set(_sanitize -fsanitize=${QUANTBIN_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer -gline-tables-only)
  add_compile_options("$<$<COMPILE_LANGUAGE:C,CXX>:${_sanitize}>")
  add_link_options(-fsanitize=${QUANTBIN_SANITIZE})
endif()

# In a sanitized build, adds compile options to the `.cpp` files of a target that match a pattern.
function(quantbin_when_sanitized target pattern)
  get_target_property(sources ${target} SOURCES)
  list(FILTER sources INCLUDE REGEX "(${pattern})[^/]*\\.cpp$")
  if(QUANTBIN_SANITIZE)
    set_property(SOURCE ${sources} APPEND PROPERTY COMPILE_OPTIONS ${ARGN})
  endif()
endfunction()
