quantbin_test(driver GPU)
set_tests_properties(driver PROPERTIES COST 90)  # The longest suites start first.
