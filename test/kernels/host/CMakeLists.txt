quantbin_test(host TBB::tbb hwy::hwy hwy::hwy_contrib)
