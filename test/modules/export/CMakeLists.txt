quantbin_test(exports)
