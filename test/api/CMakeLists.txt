# A user's program that names every part of the public API.
quantbin_test(api GPU)
add_subdirectory(arrow)
add_subdirectory(c)
add_subdirectory(mpi)
