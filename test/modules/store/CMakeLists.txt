quantbin_test(store GPU)
