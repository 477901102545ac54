quantbin_add_suites()

if(NOT QUANTBIN_TOOL OR NOT QUANTBIN_ARROW)
  return()
endif()

quantbin_test(tool DATA)
set_tests_properties(tool PROPERTIES COST 80)
add_dependencies(test_tool quantbin_tool)
if(QUANTBIN_MPI)
  target_compile_definitions(test_tool PRIVATE "QUANTBIN_MPIEXEC=\"${MPIEXEC_EXECUTABLE}\"")
endif()
