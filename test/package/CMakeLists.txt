add_test(NAME package.archive
  COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/check" archive "${PROJECT_BINARY_DIR}" "-DCMAKE_CXX_COMPILER=${CMAKE_CXX_COMPILER}"
          "-DCMAKE_PREFIX_PATH=${CMAKE_PREFIX_PATH}" -DCMAKE_CXX_STANDARD=23 -DCMAKE_CXX_FLAGS=-ffast-math)
set_tests_properties(package.archive PROPERTIES TIMEOUT 1200 COST 100)

# The same programs inside this build, where the linters see it.
quantbin_program(consumer consumer/main.cpp)
if(QUANTBIN_CUDA AND QUANTBIN_ARROW AND QUANTBIN_MPI AND QUANTBIN_C_API)
  quantbin_program(consumer_components consumer/components.cpp)
  target_link_libraries(consumer_components PRIVATE quantbin::cuda quantbin::arrow quantbin::mpi quantbin::c)
endif()
