quantbin_test(store GPU quantbin_store)
