# Each example is also a test: it exits with 0 only if its own checks hold.
file(GLOB examples CONFIGURE_DEPENDS *.cpp)
foreach(source IN LISTS examples)
  cmake_path(GET source STEM name)
  quantbin_program(example_${name} "${source}")
  add_test(NAME example.${name} COMMAND example_${name})
endforeach()
