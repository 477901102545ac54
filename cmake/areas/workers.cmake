add_library(quantbin_workers INTERFACE)
target_link_libraries(quantbin_workers INTERFACE quantbin_quantbin)

if(QUANTBIN_MPI)
  find_package(MPI REQUIRED COMPONENTS CXX)
  quantbin_library(mpi modules/mpi)
  target_link_libraries(quantbin_mpi PUBLIC quantbin_quantbin MPI::MPI_CXX)

  # A test that runs a target, with any further arguments, on this many ranks of this machine.
  # The settings are Open MPI's, and are passed in the environment, where another MPI ignores them.
  function(quantbin_mpi_test name ranks target)
    add_test(NAME ${name}
      COMMAND "${MPIEXEC_EXECUTABLE}" ${MPIEXEC_NUMPROC_FLAG} ${ranks} "$<TARGET_FILE:${target}>" ${ARGN})
    set(settings OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,sm
        OMPI_MCA_mpi_yield_when_idle=1 PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe
        PRTE_MCA_hwloc_default_binding_policy=none)
    set_tests_properties(${name} PROPERTIES ENVIRONMENT "${settings}" TIMEOUT 300)
  endfunction()

  if(QUANTBIN_TESTS)
    add_executable(example_mpi examples/mpi/ranks.cpp)
    quantbin_configure(example_mpi)
    target_link_libraries(example_mpi PRIVATE quantbin::mpi)
    quantbin_mpi_test(example.mpi 3 example_mpi)
  endif()
endif()
