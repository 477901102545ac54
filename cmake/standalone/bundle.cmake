# Run by `cmake --install`: copies the libraries that LIBRARY loads into the folder quantbin/ beside INSTALLED.
#
# A process has one libstdc++.so.6: the program's if it is written in C++, and otherwise the copy made here. The
# program's may be older than the one that oneTBB was built for, and the loader refuses a library that asks for a
# symbol version which the named file lacks. So the copies of oneTBB and Highway are made to name libqb_cxx.so.6
# instead. That defines every version, supplies the one function that GCC 12's runtime lacks, and loads
# libstdc++.so.6 for the rest. The two names have the same length, so nothing else in the files moves.
#
# That function's version, CXXABI_1.3.15, is renamed too, since tools such as auditwheel would take it for a demand on
# the system's runtime. The new name has the same length and the same ELF hash, which is stored beside it.

cmake_path(REPLACE_FILENAME INSTALLED quantbin OUTPUT_VARIABLE folder)
file(MAKE_DIRECTORY "${folder}")
file(GET_RUNTIME_DEPENDENCIES LIBRARIES "${LIBRARY}" RESOLVED_DEPENDENCIES_VAR needed
     PRE_INCLUDE_REGEXES "${PATTERN}" PRE_EXCLUDE_REGEXES ".")
foreach(library IN LISTS needed RUNTIME)
  cmake_path(GET library FILENAME name)
  set(copy "${folder}/${name}")
  message(STATUS "Installing: ${copy}")
  execute_process(COMMAND "${STRIP}" --strip-unneeded -o "${copy}" "${library}" COMMAND_ERROR_IS_FATAL ANY)
  if(name MATCHES "^lib(tbb|hwy)")
    execute_process(COMMAND env LC_ALL=C sed -i -e "s/libstdc++\\.so\\.6/libqb_cxx.so.6/g"
                            -e "s/CXXABI_1\\.3\\.15/QBCXX_KDPWUEE/g" "${copy}" COMMAND_ERROR_IS_FATAL ANY)
  endif()
  string(LENGTH "$ENV{DESTDIR}" staging)
  string(SUBSTRING "${copy}" ${staging} -1 listed)
  list(APPEND CMAKE_INSTALL_MANIFEST_FILES "${listed}")
endforeach()

# These replace the whole search path, to which a conda compiler adds its own folder.
file(RPATH_SET FILE "${INSTALLED}" NEW_RPATH "$ORIGIN/quantbin")
file(RPATH_SET FILE "${folder}/libqb_cxx.so.6" NEW_RPATH "$ORIGIN")
