// quantbin for C99 and for C++ that cannot import modules. Link with -lquantbin.
//
// - A function returns QB_OK, or an error that qb_last_error describes. On failure it makes no handle.
// - A struct starts with its own size, which tells the header of another version. Start it with QB_INIT; zero is
//   every field's default.
// - Threads may share a handle, except while it is freed or a layout that they use is dropped. A sketch or a table
//   is for one thread at a time.

#ifndef QUANTBIN_H
#define QUANTBIN_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#ifdef __cplusplus
#define QB_INIT(type)                   \
  ([] {                                 \
    type qb_made{};                     \
    qb_made.struct_size = sizeof(type); \
    return qb_made;                     \
  }())
#else
#define QB_INIT(type) ((type){.struct_size = sizeof(type)})
#endif

/// The bin of a missing value or an unseen category.
#define QB_MISSING_BIN UINT32_MAX

typedef int32_t qb_status;
enum {
  QB_OK = 0,
  QB_ERROR_DATA = 1,       ///< The table is malformed, or differs between passes.
  QB_ERROR_USAGE = 2,      ///< An argument or option is invalid.
  QB_ERROR_LIMIT = 3,      ///< A limit or memory budget was crossed, or memory ran out.
  QB_ERROR_FORMAT = 4,     ///< Stored bytes are damaged or from a newer version.
  QB_ERROR_IO = 5,         ///< A file could not be opened, read or written.
  QB_ERROR_DEVICE = 6,     ///< There is no usable GPU, or a CUDA call failed.
  QB_ERROR_CANCELLED = 7,  ///< The progress callback asked to stop.
  QB_ERROR_CALLBACK = 8,   ///< One of the caller's callbacks reported a failure.
  QB_ERROR_OTHER = 9
};

typedef int32_t qb_type;
enum {
  QB_FLOAT16 = 1,
  QB_FLOAT32 = 2,
  QB_FLOAT64 = 3,
  QB_INT8 = 4,
  QB_INT16 = 5,
  QB_INT32 = 6,
  QB_INT64 = 7,
  QB_UINT8 = 8,
  QB_UINT16 = 9,
  QB_UINT32 = 10,
  QB_UINT64 = 11,
  QB_BFLOAT16 = 12
};

typedef int32_t qb_device;
enum { QB_HOST = 0, QB_CUDA = 1 };

typedef int32_t qb_stage;
enum { QB_STAGE_SKETCH = 0, QB_STAGE_REDUCE = 1, QB_STAGE_CUTS = 2, QB_STAGE_REFINE = 3, QB_STAGE_PACK = 4 };

typedef struct qb_batch qb_batch;
typedef struct qb_cuts qb_cuts;
typedef struct qb_matrix qb_matrix;
typedef struct qb_paged qb_paged;
typedef struct qb_sketch qb_sketch;
typedef struct qb_sorted_columns qb_sorted_columns;
typedef struct qb_table qb_table;

/// The message of this thread's last failure; valid until its next.
const char* qb_last_error(void);
const char* qb_version(void);

/// 0 if there is no usable driver, or the library was built without CUDA.
int32_t qb_device_count(void);

// Batches. `next` describes one batch with these calls. Arrays are borrowed until the source's next callback;
// names and dictionaries are copied. If a call fails, so does the one that is reading the source.

typedef struct qb_source {
  size_t struct_size;
  void* user;
  /// Goes back to the first batch, before each pass; returns 0 on success. Null if the source can be read only once.
  int (*reset)(void* user);
  /// Returns 1 with a batch described, 0 at the end, or a negative number on failure.
  int (*next)(void* user, qb_batch* batch);
} qb_source;

/// Row-major.
qb_status qb_batch_set_dense(qb_batch* batch, const void* values, qb_type type, uint64_t rows, uint64_t cols);

/// Strides count elements, and may be negative.
qb_status qb_batch_set_strided(qb_batch* batch, const void* values, qb_type type, uint64_t rows, uint64_t cols,
                               int64_t row_stride, int64_t col_stride);

typedef struct qb_csr {
  size_t struct_size;
  uint64_t rows;
  uint64_t cols;
  uint64_t entries;     ///< The length of `indices` and `values`.
  const void* offsets;  ///< Row r has entries [r] to [r + 1].
  const void* indices;
  const void* values;
  qb_type offset_type;
  qb_type index_type;
  qb_type value_type;
} qb_csr;

qb_status qb_batch_set_csr(qb_batch* batch, const qb_csr* csr);

/// What a column's numbers stand for: a time since 1970 in UTC, since midnight, or a length of time.
typedef int32_t qb_time;
enum { QB_NOT_A_TIME = 0, QB_INSTANT = 1, QB_TIME_OF_DAY = 2, QB_DURATION = 3 };

typedef struct qb_column {
  size_t struct_size;
  uint64_t rows;
  const void* values;
  qb_type type;
  int32_t categorical;
  const uint8_t* validity;        ///< A bit for each row, lowest first, set if present. Null: all present.
  uint64_t validity_offset;       ///< The bit of row 0.
  const char* const* dictionary;  ///< If not null, `values` are integer codes into these strings. Host only.
  uint64_t dictionary_size;
  double tick;  ///< For a time, the nanoseconds in one unit of `values`, such as 1e9 for seconds. 0: 1, as on a device.
  qb_time time;
  int32_t ordered;  ///< The dictionary is in the categories' declared order, which their bins are to follow.
} qb_column;

/// Call it for each feature in turn.
qb_status qb_batch_add_column(qb_batch* batch, const qb_column* column);

typedef int32_t qb_field;
enum {
  QB_LABELS = 0,
  QB_WEIGHTS = 1,
  QB_HESSIANS = 2,
  QB_GROUP_IDS = 3,
  QB_BASE_MARGINS = 4,
  QB_LABEL_LOWER_BOUNDS = 5,
  QB_LABEL_UPPER_BOUNDS = 6
};

/// Row-major. Only labels and base margins may have a `width` other than 1.
qb_status qb_batch_set_field(qb_batch* batch, qb_field field, const void* values, qb_type type, uint64_t rows,
                             uint64_t width);
qb_status qb_batch_set_names(qb_batch* batch, const char* const* names, uint64_t count);

/// Says that the batch's cells are in device memory, ready in the order of this `cudaStream_t`. Each field may be there
/// too, or in host memory.
qb_status qb_batch_set_device(qb_batch* batch, void* stream);

// Options.

/// Each send is matched, in order, by one receive of the same length, up to 1 MiB. Both return 0 on success.
typedef struct qb_communicator {
  size_t struct_size;
  void* user;
  int32_t rank;
  int32_t size;
  int (*send)(void* user, int32_t to, const void* bytes, size_t length);
  int (*receive)(void* user, int32_t from, void* bytes, size_t length);
} qb_communicator;

/// One feature's own settings.
typedef struct qb_feature_options {
  size_t struct_size;
  uint64_t feature;
  uint32_t max_bin;         ///< 0: the table's.
  uint32_t max_categories;  ///< 0: the table's.
  qb_type type;             ///< Of the next three arrays.
  uint32_t forced_cut_count;
  const void* forced_cuts;  ///< Always among the cuts.
  const void* special;      ///< Each is alone in a bin, whether or not the data holds it.
  const void* missing;      ///< Besides the table's.
  uint32_t special_count;
  uint32_t missing_count;
  const char* const* special_words;  ///< The same two for text.
  const char* const* missing_words;
  uint32_t special_word_count;
  uint32_t missing_word_count;
} qb_feature_options;

typedef struct qb_options {
  size_t struct_size;
  qb_device device;     ///< QB_HOST, or QB_CUDA for the calling thread's current GPU.
  uint32_t threads;     ///< On the host; 0 is all cores.
  void* stream;         ///< The `cudaStream_t` for all work, which must outlive what is made with it.
  uint32_t max_bin;     ///< 0: 256, or the reference's. It may not differ from a reference's.
  int32_t exact;        ///< Spends extra passes so that the cuts depend on the weighted values alone.
  double max_error;     ///< The most rank error, in bins. 0: 1/8. Negative: none.
  const void* missing;  ///< Values that mean missing, besides NaN.
  uint32_t missing_count;
  qb_type missing_type;
  int32_t absent_is_zero;       ///< For cells that a sparse row leaves out; otherwise they are missing.
  int32_t unseen_is_error;      ///< For a category that the reference lacks; otherwise it is missing.
  const uint64_t* categorical;  ///< Features to treat so, besides those that columns mark.
  uint64_t categorical_count;
  const double* group_weights;  ///< One for each ranking group, in order of appearance.
  uint64_t group_weight_count;
  /// Cuts to bin under, in one pass. They bring their own missing values, categories and meaning of absent cells.
  /// `exact`, `max_error`, `per_feature` and `max_categories` must then be 0.
  const qb_cuts* reference;
  /// Every worker makes the same call on its own rows, and all get the cuts of all rows.
  const qb_communicator* communicator;
  /// Called on the calling thread; a result other than 0 stops the call. `rows_total` is 0 if unknown.
  int (*progress)(void* user, qb_stage stage, uint64_t rows_done, uint64_t rows_total);
  void* progress_user;
  const qb_feature_options* per_feature;  ///< An array, each started with QB_INIT.
  uint32_t per_feature_count;
  /// The most bins in a categorical feature; 0 is no cap. The heaviest categories keep theirs, and the rest share the
  /// last with any that are unseen.
  uint32_t max_categories;
  /// Promises that the source gives the same rows on each pass, which saves the time to check that.
  uint64_t stable_source;
  /// Says that the source's first batch is the whole table, whose cuts take less work. `qb_matrix_create` and
  /// `qb_paged_create` then call `next` once, and need no `reset`. A `qb_table` is always read whole.
  uint64_t single_batch;
} qb_options;

// Files and Arrow streams as sources, read as the tool and Python read them.

typedef struct qb_table_options {
  size_t struct_size;
  /// Names and values in turn, then a null pointer: {"labels", "y", "ignore", "id", "decimal", ",", NULL}. They are
  /// those of docs/files.md. Repeat a name for each item of a list.
  const char* const* reading;
  const qb_cuts* reference;  ///< Brings how its own table was read. Give it to `qb_options` too.
  /// Columns' own settings, each for the column that `columns` has in the same place. Their `feature` is not read.
  const qb_feature_options* settings;
  const char* const* columns;
  uint32_t column_count;
  uint32_t threads;  ///< 0 is all cores.
  /// Receives each warning once, on the thread that reads. It is kept until the table is freed.
  void (*warn)(void* user, const char* text);
  void* warn_user;
} qb_table_options;

/// Files, folders or patterns as one table. Parquet, Feather, compressed text and `encoding` need the build of this
/// library that has Arrow, -lquantbin_c_arrow. `options` may be null.
qb_status qb_table_open(const char* const* paths, uint64_t count, const qb_table_options* options, qb_table** out);

struct ArrowArrayStream;

/// Takes all the batches of a stream of Arrow's C interface, without a copy. The stream stays the caller's to release.
qb_status qb_table_from_arrow(struct ArrowArrayStream* stream, const qb_table_options* options, qb_table** out);

/// A source of the table's rows, valid until that is freed. The cuts that are made of it remember how it was read.
qb_status qb_table_get_source(qb_table* table, qb_source* out);

/// The word that a label of text has for this number, valid until the table is freed, or null if it has no such.
qb_status qb_table_get_class(const qb_table* table, uint32_t label, uint32_t number, const char** out);
void qb_table_free(qb_table* table);

// Cuts.

enum { QB_KEY_F32 = 0, QB_KEY_I32 = 1, QB_KEY_U32 = 2, QB_KEY_F64 = 3, QB_KEY_I64 = 4, QB_KEY_U64 = 5 };

/// An element of an array, so it has no size of its own.
typedef struct qb_feature_type {
  uint8_t key_type;  ///< One of QB_KEY_*.
  uint8_t categorical;
  uint8_t text;
} qb_feature_type;

/// In host memory; valid until the handle is freed.
typedef struct qb_cuts_view {
  size_t struct_size;
  uint32_t features;
  uint32_t max_bin;
  const uint32_t* offsets;  ///< Feature f owns global bins [f] to [f + 1].
  const qb_feature_type* types;
  /// Per global bin: its cut, -inf for a first numeric bin, or its category. Rounded down beyond 2^53.
  const double* values;
  const uint64_t* keys;  ///< The same exactly, as unsigned numbers in the values' order; 0 for a first numeric bin.
} qb_cuts_view;

/// Numeric features with the caller's strictly rising cuts: feature f has values offsets[f] to offsets[f + 1].
/// `options` may be null; its missing values, `absent_is_zero` and `max_bin` are used.
qb_status qb_cuts_from_values(const uint64_t* offsets, uint32_t features, const void* values, qb_type type,
                              const qb_options* options, qb_cuts** out);
qb_status qb_cuts_from_bytes(const void* bytes, size_t length, qb_cuts** out);

/// Sets `length`, and fills `bytes` unless that is null.
qb_status qb_cuts_to_bytes(const qb_cuts* cuts, void* bytes, size_t capacity, size_t* length);
qb_status qb_cuts_get_view(const qb_cuts* cuts, qb_cuts_view* out);

/// Bins one value for each feature. Pass a time in nanoseconds, and a text feature's bin number, which
/// `qb_cuts_bin_text` finds.
qb_status qb_cuts_bin_row(const qb_cuts* cuts, const void* values, qb_type type, uint32_t features, uint32_t* bins);
qb_status qb_cuts_bin_text(const qb_cuts* cuts, uint32_t feature, const char* text, uint32_t* bin);

/// These strings are valid until the handle is freed. A feature with no name gives "".
qb_status qb_cuts_get_text(const qb_cuts* cuts, uint32_t feature, uint32_t bin, const char** out);
qb_status qb_cuts_get_name(const qb_cuts* cuts, uint32_t feature, const char** out);

/// Whether the feature's last bin is shared under `max_categories`. Its value or text is then the heaviest of those
/// that share it, and is out of order.
qb_status qb_cuts_is_pooled(const qb_cuts* cuts, uint32_t feature, int32_t* out);

qb_status qb_cuts_get_time(const qb_cuts* cuts, uint32_t feature, qb_time* out);

/// Writes the source's rows, row-major, as a model of these cuts takes them: QB_FLOAT64 for LightGBM, or QB_FLOAT32 for
/// XGBoost and CatBoost. A category becomes its code, a time nanoseconds, and what is missing NaN. `out` is where the
/// source's batches are, on the host or the device, and `capacity` counts its values. Sets `rows`.
qb_status qb_cuts_encode(const qb_cuts* cuts, const qb_source* source, void* out, qb_type type, uint64_t capacity,
                         uint64_t* rows);

typedef struct qb_sql_options {
  size_t struct_size;
  const char* table;
  const char* schema;       ///< If not null, the table is in it.
  const char* const* keep;  ///< Columns to select as they are, after the features.
  uint64_t keep_count;
} qb_sql_options;

/// One SELECT over the table that gives each feature's bin. Sets `length`, which counts the final null character, and
/// fills `text` unless that is null.
qb_status qb_cuts_to_sql(const qb_cuts* cuts, const qb_sql_options* options, char* text, size_t capacity,
                         size_t* length);
void qb_cuts_free(qb_cuts* cuts);

// Sketches: summaries that take rows in one pass, merge, and make cuts.

/// `options` may be null. Its progress callback is kept; `exact`, `reference` and `communicator` must not be set.
qb_status qb_sketch_create(const qb_options* options, qb_sketch** out);

/// Of `options`, which may be null, `device`, `threads`, `stream` and `progress` are used.
qb_status qb_sketch_from_bytes(const void* bytes, size_t length, const qb_options* options, qb_sketch** out);

/// The contents of a .qsk file. Sets `length`, and fills `bytes` unless that is null.
qb_status qb_sketch_to_bytes(qb_sketch* sketch, void* bytes, size_t capacity, size_t* length);
qb_status qb_sketch_push(qb_sketch* sketch, const qb_source* source);

/// Adds the rows of another, made with the same options on any device.
qb_status qb_sketch_merge(qb_sketch* sketch, qb_sketch* other);

/// Every worker makes this call, and each then has the sketch of all their rows.
qb_status qb_sketch_all_reduce(qb_sketch* sketch, const qb_communicator* communicator);
qb_status qb_sketch_get_rows(const qb_sketch* sketch, uint64_t* out);

/// The cuts of the rows so far, for a `max_bin` up to the sketch's, or 0 for that.
qb_status qb_sketch_make_cuts(qb_sketch* sketch, uint32_t max_bin, qb_cuts** out);
void qb_sketch_free(qb_sketch* sketch);

// New cuts for each boosting round's hessians, one for each row, which multiply the rows' weights.

/// Reads the source once. The hessians are in the memory of the device that the options choose. Options are as for
/// `qb_sketch_create`.
qb_status qb_resketch(const qb_source* source, const void* hessians, qb_type type, uint64_t rows,
                      const qb_options* options, qb_cuts** out);

/// Reads the source once, and keeps 18 bytes a cell in host memory. New cuts then cost one scan and no sort.
qb_status qb_sorted_columns_create(const qb_source* source, const qb_options* options, qb_sorted_columns** out);

/// The hessians are in host memory. Of `options`, which may be null, `progress` is used.
qb_status qb_sorted_columns_resketch(const qb_sorted_columns* columns, const void* hessians, qb_type type,
                                     uint64_t rows, const qb_options* options, qb_cuts** out);
void qb_sorted_columns_free(qb_sorted_columns* columns);

// Matrices. A layout is made on its first request. Its view is valid until it is dropped or the matrix is freed.

typedef int32_t qb_layout;
enum { QB_ELLPACK = 1, QB_GRADIENT_INDEX = 2, QB_COLUMN_MATRIX = 4 };

/// What the slots of a row hold.
typedef int32_t qb_encoding;
enum { QB_DENSE = 0, QB_DENSE_WITH_MISSING = 1, QB_SPARSE = 2, QB_SPARSE_ZERO = 3 };

typedef struct qb_info {
  size_t struct_size;
  uint64_t rows;
  uint64_t first_row;  ///< The place in a larger table.
  uint64_t unseen;     ///< Cells stored as missing because the cuts lack their category.
  uint64_t pages;
  uint32_t features;
  qb_device device;
  uint32_t layouts;  ///< The sum of each `qb_layout` that is held.
} qb_info;

/// In host memory. A part that was not given is null.
typedef struct qb_metadata_view {
  size_t struct_size;
  uint64_t targets;
  uint64_t outputs;
  uint64_t groups;
  const double* labels;        ///< Rows x targets.
  const double* base_margins;  ///< Rows x outputs.
  const double* weights;
  const double* label_lower_bounds;
  const double* label_upper_bounds;
  const uint64_t* group_offsets;  ///< Group g has rows [g] to [g + 1].
  const int64_t* group_ids;
  const double* group_weights;
} qb_metadata_view;

/// In the memory of the matrix's device. Symbol row x stride + slot takes `bits` bits, lowest first.
typedef struct qb_ellpack_view {
  size_t struct_size;
  const uint32_t* words;  ///< One more than is needed, so that any symbol can be read from a pair.
  uint64_t word_count;
  const uint32_t* bin_offsets;  ///< The cuts' `offsets`.
  qb_encoding encoding;
  uint32_t bits;
  uint32_t stride;
  uint32_t null_symbol;
} qb_ellpack_view;

/// In host memory. Dense slots hold a feature's own bins, and sparse ones global bins.
typedef struct qb_gradient_index_view {
  size_t struct_size;
  const void* bins;
  const uint64_t* row_offsets;  ///< Row r has slots [r] to [r + 1]. Null if dense.
  const uint32_t* missing;      ///< A bit for each slot, lowest first, set if missing. Null if none is.
  const uint64_t* hits;         ///< The rows in each global bin.
  qb_encoding encoding;
  uint32_t bin_bytes;
} qb_gradient_index_view;

/// In host memory. A column with fewer slots than the matrix has rows is sparse.
typedef struct qb_column_matrix_view {
  size_t struct_size;
  const uint64_t* slot_offsets;  ///< Feature f has slots [f] to [f + 1].
  const void* bins;
  const uint32_t* missing;
  const uint64_t* row_id_offsets;  ///< A sparse feature f has row ids [f] to [f + 1].
  const void* row_ids;
  uint32_t bin_bytes;
  uint32_t row_id_bytes;
  int32_t absent_is_zero;
} qb_column_matrix_view;

/// Reads the source twice, or once under a reference. `options` may be null. Returns when the bins are complete.
qb_status qb_matrix_create(const qb_source* source, const qb_options* options, qb_matrix** out);

/// The listed rows, which may repeat, with their metadata.
qb_status qb_matrix_subset(const qb_matrix* matrix, const uint64_t* rows, uint64_t count, qb_matrix** out);

typedef struct qb_fold_options {
  size_t struct_size;
  uint32_t folds;    ///< 0: 5.
  int32_t in_order;  ///< Each fold is a run of adjacent rows; otherwise they are shuffled.
  uint64_t seed;
} qb_fold_options;

/// One split for cross-validation: deals rows, or whole ranking groups, into folds and holds out fold `index`.
/// `options` may be null.
qb_status qb_matrix_make_fold(const qb_matrix* matrix, uint32_t index, const qb_fold_options* options,
                              qb_matrix** train, qb_matrix** test);

/// Each feature's population stability index, for two matrices with the same cuts. It is over at most 10 groups of
/// bins, with missing cells, unseen categories, and values below and above the range of the cuts as four more.
qb_status qb_matrix_compare(const qb_matrix* reference, const qb_matrix* other, uint32_t features, double* psi);

/// The same over at most `groups` groups, or over every bin if that is 0.
qb_status qb_matrix_compare_groups(const qb_matrix* reference, const qb_matrix* other, uint32_t groups,
                                   uint32_t features, double* psi);
qb_status qb_matrix_get_info(const qb_matrix* matrix, qb_info* out);
qb_status qb_matrix_count_present(const qb_matrix* matrix, uint64_t* out);

/// A new handle, which may outlive the matrix.
qb_status qb_matrix_get_cuts(const qb_matrix* matrix, qb_cuts** out);
qb_status qb_matrix_get_metadata(const qb_matrix* matrix, qb_metadata_view* out);
qb_status qb_matrix_get_ellpack(const qb_matrix* matrix, qb_ellpack_view* out);

/// Writes each cell's bin, row-major, into rows x features integers in the memory of the matrix's device, and waits. A
/// missing cell has all bits set, which is -1 in a signed type. The type must hold every bin.
qb_status qb_matrix_unpack(const qb_matrix* matrix, void* bins, qb_type type, uint64_t count);

/// Sums each row's gradient and hessian by bin, on the matrix's device, where the three arrays must be. `type` is
/// QB_FLOAT32 or QB_FLOAT64. `rows` is null for all, or else lists `count` of them, rising and numbered as in the whole
/// table. `sums`, in host memory, gets two doubles for each global bin and then two for all those rows; `capacity`
/// counts doubles.
qb_status qb_matrix_histogram(const qb_matrix* matrix, const void* gradients, const void* hessians, qb_type type,
                              const uint64_t* rows, uint64_t count, double* sums, uint64_t capacity);

qb_status qb_matrix_get_gradient_index(const qb_matrix* matrix, qb_gradient_index_view* out);

/// 0.2 is the usual threshold. Asking with another drops the column matrix that is held.
qb_status qb_matrix_get_column_matrix(const qb_matrix* matrix, double sparse_threshold, qb_column_matrix_view* out);

/// ELLPACK or the gradient index must remain.
qb_status qb_matrix_drop(qb_matrix* matrix, qb_layout layout);
void qb_matrix_free(qb_matrix* matrix);

// Tables on disk. Each page is read as a matrix with its rows' metadata, on the device that the options chose.

typedef struct qb_store_options {
  size_t struct_size;
  const char* path;     ///< The .qbin file to make. Null: a scratch file that goes with the handle.
  const char* scratch;  ///< The folder for scratch files. Null: the system's.
  uint64_t memory;      ///< The most bytes of host memory to use; 0 is no limit.
  uint64_t page_bytes;  ///< 0: 16 MiB.
} qb_store_options;

/// A source that can be read only once is first spilled to scratch files. Both kinds of options may be null.
qb_status qb_paged_create(const qb_source* source, const qb_options* options, const qb_store_options* store,
                          qb_paged** out);

/// Of `options`, which may be null, `device`, `threads`, `stream` and `max_bin` are used.
qb_status qb_paged_open(const char* path, const qb_options* options, qb_paged** out);
qb_status qb_paged_get_info(const qb_paged* paged, qb_info* out);
qb_status qb_paged_get_cuts(const qb_paged* paged, qb_cuts** out);

/// As `qb_matrix_compare` and `qb_matrix_compare_groups`.
qb_status qb_paged_compare(const qb_paged* reference, const qb_paged* other, uint32_t features, double* psi);
qb_status qb_paged_compare_groups(const qb_paged* reference, const qb_paged* other, uint32_t groups, uint32_t features,
                                  double* psi);

/// A new handle, which may outlive `paged`.
qb_status qb_paged_read(const qb_paged* paged, uint64_t page, qb_matrix** out);

/// Lends each page in turn to `visit`, which returns 0 to go on, while later ones are read in the background.
qb_status qb_paged_for_each(const qb_paged* paged, int (*visit)(void* user, const qb_matrix* page), void* user);
void qb_paged_free(qb_paged* paged);

#ifdef __cplusplus
}
#endif

#endif
