quantbin_test(policies GPU TBB::tbb hwy::hwy $<TARGET_NAME_IF_EXISTS:CUDA::cudart_static>)
