# Makes an installed shared library independent of the toolchain: its own C++ runtime is linked in, and what else it
# loads is installed beside it.

function(quantbin_stand_alone target)
  # The older kind of search path also holds for what those libraries load.
  target_link_options(${target} PRIVATE -static-libstdc++ LINKER:--disable-new-dtags)
  set_target_properties(${target} PROPERTIES INSTALL_RPATH "$ORIGIN/quantbin")
endfunction()

# Installs the libraries whose names match `pattern`, of those that a target already installed in `folder` loads.
function(quantbin_install_beside target folder pattern)
  install(CODE "
    set(LIBRARY \"$<TARGET_FILE:${target}>\")
    set(STRIP \"${CMAKE_STRIP}\")
    set(PATTERN \"${pattern}\")
    set(INSTALLED \"${folder}/$<TARGET_FILE_NAME:${target}>\")
    cmake_path(ABSOLUTE_PATH INSTALLED BASE_DIRECTORY \"\${CMAKE_INSTALL_PREFIX}/\")
    string(PREPEND INSTALLED \"\$ENV{DESTDIR}\")
    include(\"${CMAKE_CURRENT_FUNCTION_LIST_DIR}/bundle.cmake\")")
endfunction()
