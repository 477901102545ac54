// A C99 program that uses all of quantbin.h.

#include <math.h>
#include <quantbin.h>
#include <stdio.h>
#include <string.h>

static int failures;

static void expect(int holds, const char* text, int line) {
  if (holds) return;
  printf("line %d: %s (last error: %s)\n", line, text, qb_last_error());
  ++failures;
}

#define CHECK(condition) expect(condition, #condition, __LINE__)
#define OK(call) expect((call) == QB_OK, #call, __LINE__)

/// Three rows of two features, whose cuts are {2, 3} and {30}. -1 is missing.
static const float cells[] = {1, 10, 2, -1, 3, 30};
static const double per_row[] = {5, 6, 7};
static const int32_t ids[] = {4, 4, 9};

static void as_dense(qb_batch* batch) {
  const qb_field fields[] = {QB_LABELS, QB_HESSIANS, QB_BASE_MARGINS, QB_LABEL_LOWER_BOUNDS, QB_LABEL_UPPER_BOUNDS};
  OK(qb_batch_set_dense(batch, cells, QB_FLOAT32, 3, 2));
  for (int at = 0; at < 5; ++at) OK(qb_batch_set_field(batch, fields[at], per_row, QB_FLOAT64, 3, 1));
  OK(qb_batch_set_field(batch, QB_GROUP_IDS, ids, QB_INT32, 3, 1));
}

static void as_strided(qb_batch* batch) {
  OK(qb_batch_set_strided(batch, cells, QB_FLOAT32, 3, 2, 2, 1));
  OK(qb_batch_set_field(batch, QB_WEIGHTS, per_row, QB_FLOAT64, 3, 1));
}

static void as_csr(qb_batch* batch) {
  static const int32_t offsets[] = {0, 2, 4, 6};
  static const uint8_t indices[] = {0, 1, 0, 1, 0, 1};
  const qb_csr csr = {sizeof(csr), 3, 2, 6, offsets, indices, cells, QB_INT32, QB_UINT8, QB_FLOAT32};
  OK(qb_batch_set_csr(batch, &csr));
}

static void as_text(qb_batch* batch) {
  static const int8_t codes[] = {0, 1, 0};
  static const uint8_t validity = 6;
  const char* const trees[] = {"oak", "elm"};
  const char* const name = "tree";
  const qb_column column = {sizeof(column), 3, codes, QB_INT8, 1, &validity, 1, trees, 2, 0, QB_NOT_A_TIME, 0};
  OK(qb_batch_add_column(batch, &column));
  OK(qb_batch_set_names(batch, &name, 1));
}

static void as_device(qb_batch* batch) {
  as_dense(batch);
  OK(qb_batch_set_device(batch, NULL));
}

static void (*describe)(qb_batch*);

static int reset(void* user) { return *(int*)user = 0; }

static int next(void* user, qb_batch* batch) {
  if ((*(int*)user)++ != 0) return 0;
  describe(batch);
  return 1;
}

static int batches_read;
static const qb_source source = {sizeof(source), &batches_read, reset, next};

static qb_matrix* create(void (*as)(qb_batch*), const qb_options* options) {
  qb_matrix* matrix = NULL;
  describe = as;
  OK(qb_matrix_create(&source, options, &matrix));
  return matrix;
}

static void check_layouts(const qb_matrix* matrix) {
  qb_ellpack_view packed = QB_INIT(qb_ellpack_view);
  OK(qb_matrix_get_ellpack(matrix, &packed));
  const qb_encoding encoding = packed.encoding;
  CHECK(encoding == QB_DENSE_WITH_MISSING && packed.bits == 2 && packed.stride == 2 && packed.null_symbol == 3);
  CHECK(packed.word_count == 2 && packed.words[0] == 0x6d0 && packed.bin_offsets[2] == 5);

  int8_t bins[6];
  OK(qb_matrix_unpack(matrix, bins, QB_INT8, 6));
  CHECK(bins[2] == 1 && bins[3] == -1 && bins[4] == 2);

  qb_gradient_index_view index = QB_INIT(qb_gradient_index_view);
  OK(qb_matrix_get_gradient_index(matrix, &index));
  CHECK(index.encoding == QB_DENSE_WITH_MISSING && index.row_offsets == NULL && index.bin_bytes == 1);
  CHECK(memcmp(index.bins, "\0\0\1\0\2\1", 6) == 0 && index.missing[0] == 8 && index.hits[4] == 1);

  qb_column_matrix_view columns = QB_INIT(qb_column_matrix_view);
  OK(qb_matrix_get_column_matrix(matrix, 1, &columns));
  CHECK(columns.bin_bytes == 1 && columns.row_id_bytes == 1 && !columns.absent_is_zero && columns.missing == NULL);
  CHECK(columns.slot_offsets[2] == 5 && memcmp(columns.bins, "\0\1\2\0\1", 5) == 0);
  CHECK(columns.row_id_offsets[2] == 2 && memcmp(columns.row_ids, "\0\2", 2) == 0);
}

static int note_stage(void* user, qb_stage stage, uint64_t rows_done, uint64_t rows_total) {
  if (rows_done == rows_total) *(qb_stage*)user = stage;
  return 0;
}

// A group of one worker sends nothing.
static int send_bytes(void* user, int32_t to, const void* bytes, size_t length) {
  (void)user, (void)to, (void)bytes, (void)length;
  return -1;
}

static int receive_bytes(void* user, int32_t from, void* bytes, size_t length) {
  return send_bytes(user, from, bytes, length);
}

/// Returns the table's cuts.
static qb_cuts* matrices(void) {
  const double group_weights[] = {1, 2};
  const qb_communicator alone = {sizeof(alone), NULL, 0, 1, send_bytes, receive_bytes};
  qb_stage stage = QB_STAGE_SKETCH;
  const qb_device device = QB_HOST;
  const qb_type type = QB_FLOAT32;
  const qb_options options = {.struct_size = sizeof(options),
                              .device = device,
                              .threads = 1,
                              .stream = NULL,
                              .max_bin = 8,
                              .exact = 1,
                              .max_error = 0.1,
                              .missing = &cells[3],
                              .missing_count = 1,
                              .missing_type = type,
                              .group_weights = group_weights,
                              .group_weight_count = 2,
                              .communicator = &alone,
                              .progress = note_stage,
                              .progress_user = &stage};
  qb_matrix* matrix = create(as_dense, &options);
  CHECK(stage == QB_STAGE_PACK);
  check_layouts(matrix);
  const qb_layout dropped = QB_COLUMN_MATRIX;
  OK(qb_matrix_drop(matrix, dropped));
  qb_info info = QB_INIT(qb_info);
  OK(qb_matrix_get_info(matrix, &info));
  CHECK(info.rows == 3 && info.first_row == 0 && info.unseen == 0 && info.pages == 1 && info.features == 2);
  CHECK(info.device == QB_HOST && info.layouts == QB_ELLPACK + QB_GRADIENT_INDEX);

  qb_metadata_view rows = QB_INIT(qb_metadata_view);
  OK(qb_matrix_get_metadata(matrix, &rows));
  CHECK(rows.targets == 1 && rows.labels[2] == 7 && rows.outputs == 1 && rows.base_margins[1] == 6);
  CHECK(rows.weights == NULL && rows.label_lower_bounds[0] == 5 && rows.label_upper_bounds[0] == 5);
  CHECK(rows.groups == 2 && rows.group_offsets[1] == 2 && rows.group_ids[1] == 9 && rows.group_weights[1] == 2);

  const uint64_t second = 1;
  uint64_t present = 0;
  qb_matrix* subset = NULL;
  OK(qb_matrix_subset(matrix, &second, 1, &subset));
  OK(qb_matrix_count_present(subset, &present));
  CHECK(present == 1);
  qb_matrix_free(subset);

  qb_cuts* cuts = NULL;
  OK(qb_matrix_get_cuts(matrix, &cuts));
  qb_matrix_free(matrix);
  return cuts;
}

static void numeric_cuts(const qb_cuts* cuts) {
  qb_cuts_view view = QB_INIT(qb_cuts_view);
  OK(qb_cuts_get_view(cuts, &view));
  const qb_feature_type type = view.types[0];
  CHECK(type.key_type == QB_KEY_F32 && !type.categorical && !type.text);
  CHECK(view.features == 2 && view.max_bin == 8 && view.offsets[1] == 3 && view.keys[1] < view.keys[2]);
  CHECK(view.values[0] == -INFINITY && view.values[4] == 30);

  char bytes[1024];
  size_t length = 0;
  uint32_t bins[2] = {0};
  qb_cuts* copy = NULL;
  OK(qb_cuts_to_bytes(cuts, bytes, sizeof(bytes), &length));
  OK(qb_cuts_from_bytes(bytes, length, &copy));
  OK(qb_cuts_bin_row(copy, &cells[2], QB_FLOAT32, 2, bins));
  CHECK(bins[0] == 1 && bins[1] == QB_MISSING_BIN);
  qb_cuts_free(copy);

  const uint64_t offsets[] = {0, 2, 3};
  const int16_t values[] = {2, 3, 30};
  const qb_options own = {.struct_size = sizeof(own),
                          .missing = &cells[3],
                          .missing_count = 1,
                          .missing_type = QB_FLOAT32,
                          .absent_is_zero = 0};
  OK(qb_cuts_from_values(offsets, 2, values, QB_INT16, &own, &copy));
  const qb_options under = {.struct_size = sizeof(under), .unseen_is_error = 1, .reference = copy};
  void (*const forms[])(qb_batch*) = {as_strided, as_csr};
  for (int at = 0; at < 2; ++at) {
    qb_matrix* matrix = create(forms[at], &under);
    check_layouts(matrix);
    qb_matrix_free(matrix);
  }
  qb_cuts_free(copy);
}

static void text_cuts(void) {
  const uint64_t first = 0;
  const qb_options options = {.struct_size = sizeof(options), .categorical = &first, .categorical_count = 1};
  qb_matrix* matrix = create(as_text, &options);
  qb_cuts* cuts = NULL;
  const char* name = "";
  const char* text = "";
  uint32_t bin = 0;
  OK(qb_matrix_get_cuts(matrix, &cuts));
  OK(qb_cuts_get_name(cuts, 0, &name));
  OK(qb_cuts_get_text(cuts, 0, 0, &text));
  OK(qb_cuts_bin_text(cuts, 0, "oak", &bin));
  CHECK(strcmp(name, "tree") == 0 && strcmp(text, "elm") == 0 && bin == 1);
  qb_cuts_free(cuts);
  qb_matrix_free(matrix);
}

static int visit(void* user, const qb_matrix* page) {
  check_layouts(page);
  ++*(int*)user;
  return 0;
}

static void paged_tables(const qb_cuts* reference) {
  const qb_options options = {.struct_size = sizeof(options), .reference = reference};
  const qb_store_options store = {sizeof(store), "api.qbin", ".", 1U << 30U, 1U << 20U};
  qb_paged* paged = NULL;
  describe = as_dense;
  OK(qb_paged_create(&source, &options, &store, &paged));
  qb_paged_free(paged);
  OK(qb_paged_open(store.path, NULL, &paged));
  CHECK(remove(store.path) == 0);

  qb_info info = QB_INIT(qb_info);
  qb_cuts* cuts = NULL;
  qb_matrix* page = NULL;
  int visits = 0;
  OK(qb_paged_get_info(paged, &info));
  OK(qb_paged_for_each(paged, visit, &visits));
  CHECK(info.rows == 3 && info.pages == 1 && visits == 1);
  OK(qb_paged_get_cuts(paged, &cuts));
  OK(qb_paged_read(paged, 0, &page));
  qb_paged_free(paged);
  numeric_cuts(cuts);
  check_layouts(page);
  qb_cuts_free(cuts);
  qb_matrix_free(page);
}

static uint32_t bins_in_first_feature(qb_cuts* cuts) {
  qb_cuts_view view = QB_INIT(qb_cuts_view);
  OK(qb_cuts_get_view(cuts, &view));
  const uint32_t bins = view.offsets[1];
  qb_cuts_free(cuts);
  return bins;
}

static void sketches(void) {
  const qb_communicator alone = {sizeof(alone), NULL, 0, 1, send_bytes, receive_bytes};
  qb_sketch* sketch = NULL;
  qb_sketch* copy = NULL;
  qb_cuts* cuts = NULL;
  char bytes[2048];
  size_t length = 0;
  uint64_t rows = 0;
  describe = as_strided;
  OK(qb_sketch_create(NULL, &sketch));
  OK(qb_sketch_push(sketch, &source));
  OK(qb_sketch_to_bytes(sketch, bytes, sizeof(bytes), &length));
  OK(qb_sketch_from_bytes(bytes, length, NULL, &copy));
  OK(qb_sketch_merge(sketch, copy));
  OK(qb_sketch_all_reduce(sketch, &alone));
  OK(qb_sketch_get_rows(sketch, &rows));
  OK(qb_sketch_make_cuts(sketch, 2, &cuts));
  CHECK(rows == 6 && bins_in_first_feature(cuts) == 2);
  qb_sketch_free(sketch);
  qb_sketch_free(copy);

  const float hessians[] = {1, 0, 1};
  qb_sorted_columns* columns = NULL;
  OK(qb_resketch(&source, hessians, QB_FLOAT32, 3, NULL, &cuts));
  CHECK(bins_in_first_feature(cuts) == 2);
  OK(qb_sorted_columns_create(&source, NULL, &columns));
  OK(qb_sorted_columns_resketch(columns, hessians, QB_FLOAT32, 3, NULL, &cuts));
  CHECK(bins_in_first_feature(cuts) == 2);
  qb_sorted_columns_free(columns);
}

static void settings_and_folds(void) {
  const qb_feature_options own = {.struct_size = sizeof(own), .feature = 0, .max_categories = 2};
  const uint64_t first = 0;
  const qb_options options = {.struct_size = sizeof(options),
                              .categorical = &first,
                              .categorical_count = 1,
                              .per_feature = &own,
                              .per_feature_count = 1,
                              .max_categories = 0};
  qb_matrix* matrix = create(as_strided, &options);
  qb_cuts* cuts = NULL;
  int32_t pooled = 0;
  OK(qb_matrix_get_cuts(matrix, &cuts));
  OK(qb_cuts_is_pooled(cuts, 0, &pooled));
  CHECK(pooled == 1);

  const char* const keep = "id";
  const qb_sql_options where = {sizeof(where), "loans", "bank", &keep, 1};
  char sql[1024];
  size_t length = 0;
  OK(qb_cuts_to_sql(cuts, &where, sql, sizeof(sql), &length));
  CHECK(strstr(sql, "\"bank\".\"loans\"") != NULL && strstr(sql, "\"id\"") != NULL);
  qb_cuts_free(cuts);

  const qb_fold_options folds = {sizeof(folds), 3, 1, 0};
  qb_matrix* train = NULL;
  qb_matrix* test = NULL;
  double psi[2] = {0};
  OK(qb_matrix_make_fold(matrix, 0, &folds, &train, &test));
  OK(qb_matrix_compare(matrix, test, 2, psi));
  CHECK(psi[1] > 0);
  OK(qb_matrix_compare_groups(matrix, test, 1, 2, psi));
  qb_matrix_free(train);
  qb_matrix_free(test);
  qb_matrix_free(matrix);

  qb_paged* paged = NULL;
  OK(qb_paged_create(&source, NULL, NULL, &paged));
  OK(qb_paged_compare(paged, paged, 2, psi));
  OK(qb_paged_compare_groups(paged, paged, 0, 2, psi));
  CHECK(psi[0] == 0 && psi[1] == 0);
  qb_paged_free(paged);
}

int main(void) {
  CHECK(strchr(qb_version(), '.') != NULL && qb_device_count() >= 0);
  qb_cuts* cuts = matrices();
  numeric_cuts(cuts);
  text_cuts();
  paged_tables(cuts);
  sketches();
  settings_and_folds();
  qb_cuts_free(cuts);

  qb_matrix* none = NULL;
  describe = as_device;
  const qb_status status = qb_matrix_create(&source, NULL, &none);
  CHECK(status == QB_ERROR_USAGE && none == NULL && strstr(qb_last_error(), "device") != NULL);
  return failures != 0;
}
