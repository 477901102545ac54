# Run by `cmake --install`: copies the libraries that LIBRARY loads into the folder quantbin/ beside INSTALLED.

cmake_path(REPLACE_FILENAME INSTALLED quantbin OUTPUT_VARIABLE folder)
file(MAKE_DIRECTORY "${folder}")
file(GET_RUNTIME_DEPENDENCIES LIBRARIES "${LIBRARY}" RESOLVED_DEPENDENCIES_VAR needed
     PRE_INCLUDE_REGEXES "${PATTERN}" PRE_EXCLUDE_REGEXES ".")
foreach(library IN LISTS needed)
  cmake_path(GET library FILENAME name)
  set(copy "${folder}/${name}")
  message(STATUS "Installing: ${copy}")
  execute_process(COMMAND "${STRIP}" --strip-unneeded -o "${copy}" "${library}" COMMAND_ERROR_IS_FATAL ANY)
  string(LENGTH "$ENV{DESTDIR}" staging)
  string(SUBSTRING "${copy}" ${staging} -1 listed)
  list(APPEND CMAKE_INSTALL_MANIFEST_FILES "${listed}")
endforeach()

# This replaces the whole search path, to which a conda compiler adds its own folder.
file(RPATH_SET FILE "${INSTALLED}" NEW_RPATH "$ORIGIN/quantbin")
