if(NOT QUANTBIN_C_API)
  return()
endif()

quantbin_test(capi GPU quantbin_c)

# A project that cannot import modules, built with the system's GCC 12. Like any C++ program, it must run with
# the newest standard library that any of its parts was built for.
find_program(QUANTBIN_OLD_CC gcc-12 PATHS /usr/bin NO_DEFAULT_PATH)
find_program(QUANTBIN_OLD_CXX g++-12 PATHS /usr/bin NO_DEFAULT_PATH)
if(QUANTBIN_OLD_CC AND QUANTBIN_OLD_CXX)
  execute_process(COMMAND "${CMAKE_CXX_COMPILER}" -print-file-name=libstdc++.so.6
    OUTPUT_VARIABLE runtime OUTPUT_STRIP_TRAILING_WHITESPACE)
  file(REAL_PATH "${runtime}" runtime)
  add_test(NAME capi.old_compiler COMMAND "${CMAKE_CTEST_COMMAND}"
    --build-and-test "${CMAKE_CURRENT_SOURCE_DIR}/consumer" "${CMAKE_CURRENT_BINARY_DIR}/consumer"
    --build-generator "${CMAKE_GENERATOR}" --build-makeprogram "${CMAKE_MAKE_PROGRAM}"
    --build-options "-DCMAKE_C_COMPILER=${QUANTBIN_OLD_CC}" "-DCMAKE_CXX_COMPILER=${QUANTBIN_OLD_CXX}"
      "-DQUANTBIN_SOURCE=${PROJECT_SOURCE_DIR}" "-DQUANTBIN_LIBRARY=$<TARGET_FILE:quantbin_c>"
      "-DQUANTBIN_RUNTIME=${runtime}"
    --test-command "${CMAKE_CTEST_COMMAND}" --output-on-failure)
  # So that it also uses the system's assembler and linker.
  set_tests_properties(capi.old_compiler PROPERTIES ENVIRONMENT PATH=/usr/bin:/bin)
else()
  add_test(NAME capi.old_compiler COMMAND "${CMAKE_COMMAND}" -E echo "skipped: no gcc-12 and g++-12 in /usr/bin")
  set_tests_properties(capi.old_compiler PROPERTIES SKIP_REGULAR_EXPRESSION skipped)
endif()
