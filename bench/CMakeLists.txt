file(GLOB benchmarks CONFIGURE_DEPENDS *.cpp)
foreach(source IN LISTS benchmarks)
  cmake_path(GET source STEM name)
  quantbin_program(bench_${name} "${source}")
endforeach()

add_subdirectory(workloads)
