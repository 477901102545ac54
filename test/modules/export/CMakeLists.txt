quantbin_test(exports GPU)
