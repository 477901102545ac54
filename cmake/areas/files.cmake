find_package(FastFloat CONFIG REQUIRED)

quantbin_library(files adapters/files)
target_link_libraries(quantbin_files PUBLIC quantbin_quantbin PRIVATE "$<BUILD_INTERFACE:FastFloat::fast_float>")
