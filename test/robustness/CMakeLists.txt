quantbin_test(robustness GPU)
