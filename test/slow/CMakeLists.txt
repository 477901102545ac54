# Too slow for every run: start build/bin/test_slow by hand.
quantbin_test(slow GPU)
get_property(parts DIRECTORY PROPERTY TESTS)
set_tests_properties(${parts} PROPERTIES DISABLED ON)
