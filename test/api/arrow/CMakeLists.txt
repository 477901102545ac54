if(QUANTBIN_ARROW)
  quantbin_test(api_arrow quantbin_arrow)
endif()
