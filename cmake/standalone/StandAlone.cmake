# Makes an installed shared library independent of the toolchain: its own C++ runtime is linked in, and what else it
# loads is installed beside it.

function(quantbin_stand_alone target)
  # The older kind of search path also holds for what those libraries load.
  target_link_options(${target} PRIVATE -static-libstdc++ LINKER:--disable-new-dtags)
  set_target_properties(${target} PROPERTIES INSTALL_RPATH "$ORIGIN/quantbin")
  if(NOT TARGET quantbin_cxx_runtime)
    # Every symbol version of libstdc++, with room for later ones, and the one that bundle.cmake renames.
    set(versions "GLIBCXX_3.4 { local: *; };\nCXXABI_1.3 {};\nQBCXX_KDPWUEE { __cxa_call_terminate; };\n")
    foreach(minor RANGE 1 40)
      string(APPEND versions "GLIBCXX_3.4.${minor} {};\nCXXABI_1.3.${minor} {};\n")
    endforeach()
    file(CONFIGURE OUTPUT runtime.map CONTENT "${versions}")
    add_library(quantbin_cxx_runtime SHARED "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/runtime.cpp")
    quantbin_configure(quantbin_cxx_runtime)
    target_link_options(quantbin_cxx_runtime PRIVATE "LINKER:--version-script=${CMAKE_CURRENT_BINARY_DIR}/runtime.map")
    set_target_properties(quantbin_cxx_runtime PROPERTIES
      OUTPUT_NAME qb_cxx SOVERSION 6 BUILD_RPATH "$ORIGIN" CXX_SCAN_FOR_MODULES OFF)
  endif()
  add_dependencies(${target} quantbin_cxx_runtime)
endfunction()

# Installs the libraries whose names match `pattern`, of those that a target already installed in `folder` loads.
function(quantbin_install_beside target folder pattern)
  install(CODE "
    set(LIBRARY \"$<TARGET_FILE:${target}>\")
    set(RUNTIME \"$<TARGET_FILE:quantbin_cxx_runtime>\")
    set(STRIP \"${CMAKE_STRIP}\")
    set(PATTERN \"${pattern}\")
    set(INSTALLED \"${folder}/$<TARGET_FILE_NAME:${target}>\")
    cmake_path(ABSOLUTE_PATH INSTALLED BASE_DIRECTORY \"\${CMAKE_INSTALL_PREFIX}/\")
    string(PREPEND INSTALLED \"\$ENV{DESTDIR}\")
    include(\"${CMAKE_CURRENT_FUNCTION_LIST_DIR}/bundle.cmake\")")
endfunction()
