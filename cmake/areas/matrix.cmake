quantbin_library(metadata modules/metadata)
target_link_libraries(quantbin_metadata PUBLIC quantbin_quantbin)

quantbin_library(layouts modules/layouts)
target_link_libraries(quantbin_layouts PUBLIC quantbin_quantbin)

quantbin_library(matrix modules/matrix)
target_link_libraries(quantbin_matrix PUBLIC quantbin_metadata quantbin_layouts $<TARGET_NAME_IF_EXISTS:quantbin_workers>)

add_subdirectory(capi)

if(QUANTBIN_TESTS)
  add_executable(example_trainer examples/trainer.cpp)
  quantbin_configure(example_trainer)
  target_link_libraries(example_trainer PRIVATE quantbin_matrix)
  enable_language(C)
  add_subdirectory(examples/c)
  if(QUANTBIN_CUDA)
    add_subdirectory(examples/cuda)
  endif()
endif()

if(QUANTBIN_BENCH)
  add_executable(bench_layouts bench/layouts.cpp)
  quantbin_configure(bench_layouts)
  target_link_libraries(bench_layouts PRIVATE quantbin_matrix)
endif()
