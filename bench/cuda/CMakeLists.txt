quantbin_program(bench_histogram histogram.cpp)
target_link_libraries(bench_histogram PRIVATE quantbin_bench quantbin::cuda)
