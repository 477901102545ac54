// The values and offsets that built programs rely on, on 64-bit targets. Only ever added to: see ../api.hpp.

#include <quantbin.h>

// C99 has no static assertion. These declare an array whose size is negative if the condition fails.
#define IS(name, value) typedef char value_of_##name[(name) == (value) ? 1 : -1];
#define AT(type, field, offset) typedef char type##_##field##_offset[offsetof(type, field) == (offset) ? 1 : -1];

// clang-format off
IS(QB_OK, 0) IS(QB_ERROR_DATA, 1) IS(QB_ERROR_USAGE, 2) IS(QB_ERROR_LIMIT, 3) IS(QB_ERROR_FORMAT, 4) IS(QB_ERROR_IO, 5)
IS(QB_ERROR_DEVICE, 6) IS(QB_ERROR_CANCELLED, 7) IS(QB_ERROR_CALLBACK, 8) IS(QB_ERROR_OTHER, 9)
IS(QB_FLOAT16, 1) IS(QB_FLOAT32, 2) IS(QB_FLOAT64, 3) IS(QB_INT8, 4) IS(QB_INT16, 5) IS(QB_INT32, 6) IS(QB_INT64, 7)
IS(QB_UINT8, 8) IS(QB_UINT16, 9) IS(QB_UINT32, 10) IS(QB_UINT64, 11)
IS(QB_HOST, 0) IS(QB_CUDA, 1)
IS(QB_STAGE_SKETCH, 0) IS(QB_STAGE_REDUCE, 1) IS(QB_STAGE_CUTS, 2) IS(QB_STAGE_REFINE, 3) IS(QB_STAGE_PACK, 4)
IS(QB_LABELS, 0) IS(QB_WEIGHTS, 1) IS(QB_HESSIANS, 2) IS(QB_GROUP_IDS, 3) IS(QB_BASE_MARGINS, 4)
IS(QB_LABEL_LOWER_BOUNDS, 5) IS(QB_LABEL_UPPER_BOUNDS, 6)
IS(QB_KEY_F32, 0) IS(QB_KEY_I32, 1) IS(QB_KEY_U32, 2) IS(QB_KEY_F64, 3) IS(QB_KEY_I64, 4) IS(QB_KEY_U64, 5)
IS(QB_ELLPACK, 1) IS(QB_GRADIENT_INDEX, 2) IS(QB_COLUMN_MATRIX, 4)
IS(QB_DENSE, 0) IS(QB_DENSE_WITH_MISSING, 1) IS(QB_SPARSE, 2) IS(QB_SPARSE_ZERO, 3)

AT(qb_source, struct_size, 0) AT(qb_source, user, 8) AT(qb_source, reset, 16) AT(qb_source, next, 24)

AT(qb_csr, struct_size, 0) AT(qb_csr, rows, 8) AT(qb_csr, cols, 16) AT(qb_csr, entries, 24) AT(qb_csr, offsets, 32)
AT(qb_csr, indices, 40) AT(qb_csr, values, 48) AT(qb_csr, offset_type, 56) AT(qb_csr, index_type, 60)
AT(qb_csr, value_type, 64)

AT(qb_column, struct_size, 0) AT(qb_column, rows, 8) AT(qb_column, values, 16) AT(qb_column, type, 24)
AT(qb_column, categorical, 28) AT(qb_column, validity, 32) AT(qb_column, validity_offset, 40)
AT(qb_column, dictionary, 48) AT(qb_column, dictionary_size, 56)

AT(qb_communicator, struct_size, 0) AT(qb_communicator, user, 8) AT(qb_communicator, rank, 16)
AT(qb_communicator, size, 20) AT(qb_communicator, send, 24) AT(qb_communicator, receive, 32)

AT(qb_options, struct_size, 0) AT(qb_options, device, 8) AT(qb_options, threads, 12) AT(qb_options, stream, 16)
AT(qb_options, max_bin, 24) AT(qb_options, exact, 28) AT(qb_options, max_error, 32) AT(qb_options, missing, 40)
AT(qb_options, missing_count, 48) AT(qb_options, missing_type, 52) AT(qb_options, absent_is_zero, 56)
AT(qb_options, unseen_is_error, 60) AT(qb_options, categorical, 64) AT(qb_options, categorical_count, 72)
AT(qb_options, group_weights, 80) AT(qb_options, group_weight_count, 88) AT(qb_options, reference, 96)
AT(qb_options, communicator, 104) AT(qb_options, progress, 112) AT(qb_options, progress_user, 120)

AT(qb_feature_type, key_type, 0) AT(qb_feature_type, categorical, 1) AT(qb_feature_type, text, 2)

AT(qb_cuts_view, struct_size, 0) AT(qb_cuts_view, features, 8) AT(qb_cuts_view, max_bin, 12)
AT(qb_cuts_view, offsets, 16) AT(qb_cuts_view, types, 24) AT(qb_cuts_view, values, 32) AT(qb_cuts_view, keys, 40)

AT(qb_info, struct_size, 0) AT(qb_info, rows, 8) AT(qb_info, first_row, 16) AT(qb_info, unseen, 24)
AT(qb_info, pages, 32) AT(qb_info, features, 40) AT(qb_info, device, 44) AT(qb_info, layouts, 48)

AT(qb_metadata_view, struct_size, 0) AT(qb_metadata_view, targets, 8) AT(qb_metadata_view, outputs, 16)
AT(qb_metadata_view, groups, 24) AT(qb_metadata_view, labels, 32) AT(qb_metadata_view, base_margins, 40)
AT(qb_metadata_view, weights, 48) AT(qb_metadata_view, label_lower_bounds, 56)
AT(qb_metadata_view, label_upper_bounds, 64) AT(qb_metadata_view, group_offsets, 72) AT(qb_metadata_view, group_ids, 80)
AT(qb_metadata_view, group_weights, 88)

AT(qb_ellpack_view, struct_size, 0) AT(qb_ellpack_view, words, 8) AT(qb_ellpack_view, word_count, 16)
AT(qb_ellpack_view, bin_offsets, 24) AT(qb_ellpack_view, encoding, 32) AT(qb_ellpack_view, bits, 36)
AT(qb_ellpack_view, stride, 40) AT(qb_ellpack_view, null_symbol, 44)

AT(qb_gradient_index_view, struct_size, 0) AT(qb_gradient_index_view, bins, 8)
AT(qb_gradient_index_view, row_offsets, 16) AT(qb_gradient_index_view, missing, 24) AT(qb_gradient_index_view, hits, 32)
AT(qb_gradient_index_view, encoding, 40) AT(qb_gradient_index_view, bin_bytes, 44)

AT(qb_column_matrix_view, struct_size, 0) AT(qb_column_matrix_view, slot_offsets, 8) AT(qb_column_matrix_view, bins, 16)
AT(qb_column_matrix_view, missing, 24) AT(qb_column_matrix_view, row_id_offsets, 32)
AT(qb_column_matrix_view, row_ids, 40) AT(qb_column_matrix_view, bin_bytes, 48)
AT(qb_column_matrix_view, row_id_bytes, 52) AT(qb_column_matrix_view, absent_is_zero, 56)

AT(qb_store_options, struct_size, 0) AT(qb_store_options, path, 8) AT(qb_store_options, scratch, 16)
AT(qb_store_options, memory, 24) AT(qb_store_options, page_bytes, 32)

IS(QB_BFLOAT16, 12)
AT(qb_options, per_feature, 128) AT(qb_options, per_feature_count, 136) AT(qb_options, max_categories, 140)
AT(qb_options, stable_source, 144) AT(qb_options, single_batch, 152)

AT(qb_feature_options, struct_size, 0) AT(qb_feature_options, feature, 8) AT(qb_feature_options, max_bin, 16)
AT(qb_feature_options, max_categories, 20) AT(qb_feature_options, type, 24) AT(qb_feature_options, forced_cut_count, 28)
AT(qb_feature_options, forced_cuts, 32) AT(qb_feature_options, special, 40) AT(qb_feature_options, missing, 48)
AT(qb_feature_options, special_count, 56) AT(qb_feature_options, missing_count, 60)
AT(qb_feature_options, special_words, 64) AT(qb_feature_options, missing_words, 72)
AT(qb_feature_options, special_word_count, 80) AT(qb_feature_options, missing_word_count, 84)

AT(qb_fold_options, struct_size, 0) AT(qb_fold_options, folds, 8) AT(qb_fold_options, in_order, 12)
AT(qb_fold_options, seed, 16)

AT(qb_sql_options, struct_size, 0) AT(qb_sql_options, table, 8) AT(qb_sql_options, schema, 16)
AT(qb_sql_options, keep, 24) AT(qb_sql_options, keep_count, 32)
    // clang-format on

    typedef char qb_feature_type_never_grows[sizeof(qb_feature_type) == 3 ? 1 : -1];
