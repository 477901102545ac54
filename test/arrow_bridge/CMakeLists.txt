if(QUANTBIN_ARROW)
  quantbin_test(arrow_bridge Arrow::arrow_shared)
endif()
