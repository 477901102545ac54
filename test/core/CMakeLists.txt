quantbin_test(core)
