quantbin_test(pipeline GPU)
