# Compiler settings for everything in this project. None reaches a consumer.
function(quantbin_configure target)
  target_compile_features(${target} PUBLIC cxx_std_20)
  set_target_properties(${target} PROPERTIES
    POSITION_INDEPENDENT_CODE ON CXX_EXTENSIONS OFF CUDA_STANDARD 20 CUDA_STANDARD_REQUIRED ON)
  # Fused multiply-adds would make ranks depend on the instruction set.
  set(cxx -ffp-contract=off -fno-semantic-interposition -Wall -Wextra -Wpedantic -Wshadow)
  if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
    # An import fills GCC's heap, which it would then collect several times to no purpose.
    list(APPEND cxx --param=ggc-min-heapsize=786432)
  elseif(CMAKE_CXX_COMPILER_VERSION VERSION_LESS 19)
    # Clang 18 forgets the pragmas of a standard header that comes through a module, and warns of what is inside it.
    list(APPEND cxx -Wno-deprecated-declarations)
  endif()
  # Without the errors, nvcc turns a kernel that calls a host function into an empty one.
  set(cuda --expt-relaxed-constexpr --extended-lambda --fmad=false --compress-mode=size -Xfatbin=-compress-all
      --diag-error=20011,20013,20014,20015 -Xcompiler=-Wall,-Wextra)
  # A project that adds this one, and names no build type or level of its own, should not get kernels without optimization.
  if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES AND NOT CMAKE_CXX_FLAGS MATCHES "(^| )-O")
    list(APPEND cxx -O2)
    list(APPEND cuda -O2)
  endif()
  if(QUANTBIN_WERROR)
    list(APPEND cxx -Werror)
    list(APPEND cuda --Werror=all-warnings -Xcompiler=-Werror)
  endif()
  target_compile_options(${target} PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:${cxx}>" "$<$<COMPILE_LANGUAGE:CUDA>:${cuda}>")
endfunction()

# Adds the `.cppm` files of the folders to a target as module units, and their `.cpp` and `.cu` as sources.
function(quantbin_add_folders target)
  foreach(folder IN LISTS ARGN)
    file(GLOB units CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/${folder}/*.cppm")
    file(GLOB sources CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/${folder}/*.cpp")
    if(QUANTBIN_CUDA)
      file(GLOB kernels CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/${folder}/*.cu")
    endif()
    target_sources(${target} PRIVATE ${sources} ${kernels})
    foreach(unit IN LISTS units)
      # A partition that exports nothing is not installed, and no consumer compiles it.
      file(STRINGS "${unit}" exported REGEX "^export module ")
      set(file_set PRIVATE FILE_SET internal TYPE CXX_MODULES)
      if(exported)
        set(file_set PUBLIC FILE_SET CXX_MODULES)
      endif()
      target_sources(${target} ${file_set} BASE_DIRS "${PROJECT_SOURCE_DIR}" FILES "${unit}")
    endforeach()
  endforeach()
endfunction()

# Compiles sources that have no hot loop with -O1 in a release build, which takes a sixth less time.
function(quantbin_cold_sources)
  if(NOT QUANTBIN_SANITIZE)
    set_property(SOURCE ${ARGN} APPEND PROPERTY COMPILE_OPTIONS $<$<CONFIG:Release>:-O1>)
  endif()
endfunction()

# The static library quantbin_<name>, known to consumers as quantbin::<name>, made of the given folders.
function(quantbin_library name)
  add_library(quantbin_${name} STATIC)
  add_library(quantbin::${name} ALIAS quantbin_${name})
  set_target_properties(quantbin_${name} PROPERTIES EXPORT_NAME ${name})
  quantbin_configure(quantbin_${name})
  quantbin_add_folders(quantbin_${name} ${ARGN})
endfunction()

# A program made of the given sources, linked with the host library.
function(quantbin_program target)
  add_executable(${target} ${ARGN})
  quantbin_configure(${target})
  target_link_libraries(${target} PRIVATE quantbin::quantbin)
endfunction()

# A test that runs a target, with any further arguments, on this many ranks of this machine.
# The settings are Open MPI's, and are passed in the environment, where another MPI ignores them.
function(quantbin_mpi_test name ranks target)
  add_test(NAME ${name}
    COMMAND "${MPIEXEC_EXECUTABLE}" ${MPIEXEC_NUMPROC_FLAG} ${ranks} "$<TARGET_FILE:${target}>" ${ARGN})
  set(settings OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,sm
      OMPI_MCA_mpi_yield_when_idle=1 PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe
      PRTE_MCA_hwloc_default_binding_policy=none)
  if(QUANTBIN_SANITIZE)
    # Open MPI's memory hooks overwrite ASan's, and it does not free all it allocates.
    list(APPEND settings OMPI_MCA_memory=^patcher ASAN_OPTIONS=detect_leaks=0)
  endif()
  set_tests_properties(${name} PROPERTIES ENVIRONMENT "${settings}" TIMEOUT 300)
endfunction()
