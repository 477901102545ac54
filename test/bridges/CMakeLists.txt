quantbin_test(bridges)
