# What is installed with the C library: its pkg-config file and, if it stands alone, the libraries that it loads.
file(RELATIVE_PATH include_from_lib "${CMAKE_INSTALL_FULL_LIBDIR}" "${CMAKE_INSTALL_FULL_INCLUDEDIR}")
configure_file("${CMAKE_CURRENT_LIST_DIR}/quantbin.pc.in" quantbin.pc @ONLY)
install(FILES "${PROJECT_BINARY_DIR}/quantbin.pc" DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig")

if(QUANTBIN_C_STANDALONE)
  quantbin_install_beside(quantbin_c "${CMAKE_INSTALL_LIBDIR}" "^lib(tbb|hwy|stdc|gcc_s)")
  install(DIRECTORY "${PROJECT_SOURCE_DIR}/licenses" TYPE DOC)
endif()
