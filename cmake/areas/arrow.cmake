if(QUANTBIN_ARROW)
  find_package(Parquet CONFIG REQUIRED)
  find_package(FastFloat CONFIG REQUIRED)
  find_package(Iconv REQUIRED)

  quantbin_library(arrow adapters/arrow)
  target_link_libraries(quantbin_arrow
    PUBLIC quantbin_files
    PRIVATE Parquet::parquet_shared Arrow::arrow_shared Iconv::Iconv "$<BUILD_INTERFACE:FastFloat::fast_float>")

  if(QUANTBIN_BENCH)
    quantbin_program(bench_csv bench/arrow/csv.cpp)
    target_link_libraries(bench_csv PRIVATE quantbin_arrow Arrow::arrow_shared)
  endif()
endif()
