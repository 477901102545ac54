quantbin_test(matrix GPU quantbin_matrix)
