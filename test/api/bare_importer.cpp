// An importer that includes nothing, so every template must bring what it needs.

import quantbin;

namespace qb = quantbin;

namespace api {

/// The second row's first bin, 2, by each way of making bins, as the digits of a number.
unsigned long bins_without_headers() {
  const float values[]{1, 3, 2};  // NOLINT(*-avoid-c-arrays)
  const auto source = qb::dense(values, 3, 1);
  const qb::CommunicatorRef world = qb::CommunicatorRef::alone();
  unsigned long digits = 0;
  const auto note = [&](const auto& page) { digits = 10 * digits + page.view().bin(1, 0); };

  qb::QuantizedMatrix<> matrix = qb::quantize_matrix(source, {.control = {.progress = [](const qb::Progress&) {}}});
  note(*matrix.column_matrix());
  matrix.drop(qb::Layout::ellpack);
  if (!matrix.holds(qb::Layout::ellpack) && matrix.present() == 3) note(*matrix.ellpack());
  note(*qb::quantize_matrix(source, qb::resketch(source, values)).gradient_index());
  note(*qb::quantize_matrix(source, qb::resketch(qb::SortedColumns(source), values)).ellpack());
  if (qb::make_fold(matrix, 0, {.folds = 3}).test.rows() == 1) note(*qb::quantize_columns(source, world).page);

  qb::Sketch<> sketch = source | qb::sketch() | qb::all_reduce(world);
  sketch.merge(sketch.view());
  if (sketch.quantile(0, 1) == 3) note(source | qb::compress<qb::ColumnMatrix>(qb::join_columns(sketch, world).all));
  const auto restored = qb::to_sparse_values(*matrix.ellpack());
  note(qb::quantize(qb::csr(restored.offsets, restored.indices, restored.values, 1)));

  for (const auto& page : qb::quantize_paged(source, {}, matrix.cuts()).pages(qb::Host())) note(*page);
  note(*qb::PagedMatrix(source).quantized(qb::Host()).pages()[0]);
  return digits;
}

}  // namespace api
