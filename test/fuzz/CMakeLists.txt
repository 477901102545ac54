if(NOT QUANTBIN_SANITIZE MATCHES address)
  return()
endif()

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
quantbin_program(fuzzer ${sources})
target_link_libraries(fuzzer PRIVATE quantbin_testing)
target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
add_test(NAME fuzz.seeds COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/run" "$<TARGET_FILE:fuzzer>" "${CMAKE_CURRENT_BINARY_DIR}/found" 0)
