find_package(TBB CONFIG REQUIRED)
find_package(hwy CONFIG REQUIRED)
quantbin_test(policies GPU TBB::tbb hwy::hwy $<TARGET_NAME_IF_EXISTS:CUDA::cudart_static>)
