if(QUANTBIN_CUDA)
  # transfers.cpp counts the bytes of every copy.
  quantbin_test(cuda GPU CUDA::cudart_static -Wl,--wrap=cudaMemcpyAsync)
endif()
