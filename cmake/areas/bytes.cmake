find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)

quantbin_library(bytes modules/bytes)
target_link_libraries(quantbin_bytes PUBLIC quantbin_quantbin)
target_include_directories(quantbin_bytes SYSTEM PRIVATE "${XXHASH_INCLUDE_DIR}")
