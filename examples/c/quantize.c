// Quantizes a table in two batches from C, then bins a new row under its cuts.

#include <math.h>
#include <quantbin.h>
#include <stdio.h>
#include <stdlib.h>

enum { ROWS = 6, COLS = 2, BATCH_ROWS = 3 };

static const float values[ROWS][COLS] = {{1, 10}, {2, NAN}, {3, 30}, {4, 10}, {5, 30}, {6, 30}};
static const float labels[ROWS] = {0, 0, 1, 0, 1, 1};

static int reset(void* user) {
  *(int*)user = 0;
  return 0;
}

static int next(void* user, qb_batch* batch) {
  int* row = user;
  if (*row == ROWS) return 0;
  qb_batch_set_dense(batch, values[*row], QB_FLOAT32, BATCH_ROWS, COLS);
  qb_batch_set_field(batch, QB_LABELS, &labels[*row], QB_FLOAT32, BATCH_ROWS, 1);
  *row += BATCH_ROWS;
  return 1;
}

static void check(qb_status status) {
  if (status == QB_OK) return;
  fprintf(stderr, "%s\n", qb_last_error());
  exit(1);
}

int main(void) {
  int row = 0;
  qb_source source = QB_INIT(qb_source);
  source.user = &row;
  source.reset = reset;
  source.next = next;
  qb_options options = QB_INIT(qb_options);
  options.max_bin = 3;
  qb_matrix* matrix = NULL;
  check(qb_matrix_create(&source, &options, &matrix));

  qb_gradient_index_view index = QB_INIT(qb_gradient_index_view);
  check(qb_matrix_get_gradient_index(matrix, &index));
  const uint8_t* bins = index.bins;
  const int expected[ROWS * COLS] = {0, 0, 0, -1, 1, 1, 1, 0, 2, 1, 2, 1};
  int wrong = 0;
  for (int slot = 0; slot < ROWS * COLS; ++slot) {
    const int missing = index.missing != NULL && (index.missing[slot / 32] >> slot % 32 & 1);
    const int bin = missing ? -1 : bins[slot];
    printf("%2d%c", bin, slot % COLS == COLS - 1 ? '\n' : ' ');
    wrong += bin != expected[slot];
  }

  qb_cuts* cuts = NULL;
  check(qb_matrix_get_cuts(matrix, &cuts));
  qb_matrix_free(matrix);
  const double fresh[COLS] = {4.5, 99};
  uint32_t fresh_bins[COLS];
  check(qb_cuts_bin_row(cuts, fresh, QB_FLOAT64, COLS, fresh_bins));
  qb_cuts_free(cuts);
  return wrong == 0 && fresh_bins[0] == 1 && fresh_bins[1] == 1 ? 0 : 1;
}
