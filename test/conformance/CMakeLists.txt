# The program through which test/python/conformance reaches the C++ and C interfaces.
if(TARGET quantbin::c_arrow)
  quantbin_program(conformance main.cpp)
  set_source_files_properties(main.cpp PROPERTIES COMPILE_OPTIONS -O0)
  target_link_libraries(conformance PRIVATE quantbin::arrow quantbin::c_arrow Arrow::arrow_shared)
endif()
