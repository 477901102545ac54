quantbin_test(cases GPU quantbin_more)
