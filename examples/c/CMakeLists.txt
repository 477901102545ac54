add_executable(example_c quantize.c)
target_link_libraries(example_c PRIVATE quantbin::c)
add_test(NAME example.c COMMAND example_c)
