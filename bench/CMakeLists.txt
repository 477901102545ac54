file(GLOB benchmarks CONFIGURE_DEPENDS *.cpp)
foreach(source IN LISTS benchmarks)
  cmake_path(GET source STEM name)
  quantbin_program(bench_${name} "${source}")
endforeach()

add_subdirectory(workloads)

if(QUANTBIN_ARROW)
  quantbin_program(bench_csv arrow/csv.cpp)
  target_link_libraries(bench_csv PRIVATE quantbin::arrow Arrow::arrow_shared)
endif()
