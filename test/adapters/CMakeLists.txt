find_package(range-v3 CONFIG REQUIRED)
find_package(Eigen3 CONFIG REQUIRED)
find_package(mdspan CONFIG REQUIRED)
quantbin_test(adapters GPU)
target_include_directories(test_adapters SYSTEM PRIVATE
  "$<TARGET_PROPERTY:range-v3::range-v3,INTERFACE_INCLUDE_DIRECTORIES>"
  "$<TARGET_PROPERTY:Eigen3::Eigen,INTERFACE_INCLUDE_DIRECTORIES>"
  "$<TARGET_PROPERTY:std::mdspan,INTERFACE_INCLUDE_DIRECTORIES>")
quantbin_add_suites()
