# A user's program that names every part of the public API. It is only ever added to: see api.hpp.
quantbin_test(api GPU)
add_subdirectory(arrow)
add_subdirectory(c)
add_subdirectory(mpi)
