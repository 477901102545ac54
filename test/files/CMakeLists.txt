quantbin_test(files GPU DATA quantbin_files)
