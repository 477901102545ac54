if(QUANTBIN_ARROW)
  quantbin_test(arrow_bridge quantbin_more Arrow::arrow_shared)
endif()
