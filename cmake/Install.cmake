# Installs each component under an export of its own, so that a consumer needs only what it asks for.
include(CMakePackageConfigHelpers)

set(package_folder "${CMAKE_INSTALL_LIBDIR}/cmake/quantbin")

function(quantbin_install component)
  foreach(target IN LISTS ARGN)
    if(NOT TARGET ${target})
      return()
    endif()
  endforeach()
  install(TARGETS ${ARGN} EXPORT ${component} FILE_SET HEADERS
          FILE_SET CXX_MODULES DESTINATION "${CMAKE_INSTALL_DATADIR}/quantbin")
  install(EXPORT ${component} NAMESPACE quantbin:: FILE quantbin-${component}.cmake DESTINATION "${package_folder}"
          CXX_MODULES_DIRECTORY modules-${component})
endfunction()

quantbin_install(core quantbin_host_kernels quantbin_quantbin)
quantbin_install(cuda quantbin_cuda_kernels quantbin_cuda)
quantbin_install(arrow quantbin_arrow)
quantbin_install(c_arrow quantbin_c_arrow)
quantbin_install(mpi quantbin_mpi)
if(TARGET quantbin_tool)
  install(TARGETS quantbin_tool)
endif()

install(DIRECTORY kernels/ DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}/quantbin" FILES_MATCHING PATTERN "*.hpp")
install(FILES CHANGELOG.md LICENSE README.md TYPE DOC)
install(DIRECTORY docs licenses TYPE DOC)

configure_file(cmake/quantbin-config.cmake.in quantbin-config.cmake @ONLY)
write_basic_package_version_file(quantbin-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES "${PROJECT_BINARY_DIR}/quantbin-config.cmake" "${PROJECT_BINARY_DIR}/quantbin-config-version.cmake"
        DESTINATION "${package_folder}")

# `cmake --install --component c` installs the C library alone.
if(TARGET quantbin_c)
  block()
    set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME c)
    quantbin_install(c quantbin_c)
    install(FILES "${PROJECT_BINARY_DIR}/quantbin-config.cmake" "${PROJECT_BINARY_DIR}/quantbin-config-version.cmake"
            DESTINATION "${package_folder}")
    include(capi/install.cmake)
  endblock()
endif()

set(CPACK_GENERATOR TGZ)
set(CPACK_STRIP_FILES ON)
set(CPACK_RESOURCE_FILE_LICENSE "${PROJECT_SOURCE_DIR}/LICENSE")
include(CPack)
