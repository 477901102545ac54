find_package(range-v3 CONFIG REQUIRED)
quantbin_test(adapters GPU quantbin_more)
set_property(SOURCE records.cpp APPEND PROPERTY INCLUDE_DIRECTORIES
  "$<TARGET_PROPERTY:range-v3::range-v3,INTERFACE_INCLUDE_DIRECTORIES>")
