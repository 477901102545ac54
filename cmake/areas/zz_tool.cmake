if(QUANTBIN_TOOL)
  add_subdirectory(tools)
endif()
