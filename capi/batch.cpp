#include "boundary.hpp"

using namespace quantbin;
using namespace quantbin::capi;

namespace {

/// Keeps the first failure, so that a callback that ignores a status cannot pass on half a batch.
qb_status describe(qb_batch* batch, detail::FunctionRef<void(BatchView&)> change) {
  return guard([&] {
    required(batch, "batch");
    try {
      change(batch->described);
    } catch (...) {
      if (!batch->failure) batch->failure = std::current_exception();
      throw;
    }
  });
}

void set_shape(qb_batch& batch, BatchLayout layout, std::uint64_t rows, std::uint64_t cols) {
  if (batch.layout && (layout != BatchLayout::columns || batch.layout != layout)) {
    throw UsageError("the batch already has its cells");
  }
  batch.layout = batch.described.layout = layout;
  batch.described.rows = rows;
  batch.described.cols = cols;
}

MatrixView strided(const void* values, qb_type type, std::uint64_t rows, std::uint64_t cols, std::int64_t row_stride,
                   std::int64_t col_stride) {
  ArrayView first_column = typed_array(values, type, rows, "values");
  const auto bytes = [size = first_column.stride](std::int64_t elements) {
    std::int64_t product = 0;
    if (__builtin_mul_overflow(elements, size, &product)) throw UsageError("a stride or width is too large");
    return product;
  };
  first_column.stride = bytes(row_stride);
  return {first_column, cols, bytes(col_stride)};
}

ArrayView& single_field(RowData& data, qb_field field) {
  switch (field) {
    case QB_WEIGHTS: return data.weights;
    case QB_HESSIANS: return data.hessians;
    case QB_GROUP_IDS: return data.groups;
    case QB_LABEL_LOWER_BOUNDS: return data.label_lower_bounds;
    case QB_LABEL_UPPER_BOUNDS: return data.label_upper_bounds;
    default: throw UsageError(detail::message("there is no field {}", field));
  }
}

}  // namespace

void CallbackSource::reset() const {
  if (replayable()) check_callback(calls_.reset(calls_.user), "reset");
}

const qb_batch* CallbackSource::next() {
  batch_ = {};
  const int result = required(calls_.next, "next")(calls_.user, &batch_);
  if (batch_.failure) std::rethrow_exception(batch_.failure);
  check_callback(std::min(result, 0), "next");
  if (result == 0 && batch_.layout) throw UsageError("the next callback described a batch but returned 0, not 1");
  if (result == 0) return nullptr;
  if (!batch_.layout) throw UsageError("the next callback returned a batch with no cells described");
  for (const std::size_t col : batch_.empty_dictionaries) {
    const std::string title = detail::describe_feature(batch_.names, col);
    if (batch_.described.space == MemorySpace::device)
      throw DataError(title + " has a dictionary, so must be in host memory");
    detail::mark_as_text(batch_.columns[col], title);
  }
  batch_.described.columns = batch_.columns;
  batch_.described.names = batch_.names;
  return &batch_;
}

const qb_batch* CallbackSource::only_batch() {
  if (is_table()) return nullptr;
  reset();
  if (next() == nullptr) throw UsageError("single_batch is set, but the source has no batch");
  return &batch_;
}

qb_status qb_batch_set_dense(qb_batch* batch, const void* values, qb_type type, uint64_t rows, uint64_t cols) {
  return qb_batch_set_strided(batch, values, type, rows, cols, static_cast<std::int64_t>(cols), 1);
}

qb_status qb_batch_set_strided(qb_batch* batch, const void* values, qb_type type, uint64_t rows, uint64_t cols,
                               int64_t row_stride, int64_t col_stride) {
  return describe(batch, [&](BatchView& view) {
    set_shape(*batch, BatchLayout::dense, rows, cols);
    view.dense = strided(values, type, rows, cols, row_stride, col_stride);
  });
}

qb_status qb_batch_set_csr(qb_batch* batch, const qb_csr* csr) {
  return describe(batch, [&](BatchView& view) {
    const qb_csr given = read_struct(csr, "csr");
    set_shape(*batch, BatchLayout::sparse, given.rows, given.cols);
    view.sparse = {typed_array(given.offsets, given.offset_type, given.rows == 0 ? 0 : given.rows + 1, "offsets"),
                   typed_array(given.indices, given.index_type, given.entries, "indices"),
                   typed_array(given.values, given.value_type, given.entries, "values")};
  });
}

qb_status qb_batch_add_column(qb_batch* batch, const qb_column* column) {
  return describe(batch, [&](BatchView& view) {
    const qb_column given = read_struct(column, "column");
    if (given.time < QB_NOT_A_TIME || given.time > QB_DURATION)
      throw UsageError(detail::message("{} is not a qb_time", given.time));
    set_shape(*batch, BatchLayout::columns, batch->columns.empty() ? given.rows : view.rows, batch->columns.size() + 1);
    if (given.dictionary != nullptr && given.dictionary_size == 0)
      batch->empty_dictionaries.push_back(batch->columns.size());
    const std::vector<std::string>& texts =
        batch->texts.emplace_back(copy_strings(given.dictionary, given.dictionary_size, "dictionary"));
    batch->columns.push_back({.values = typed_array(given.values, given.type, given.rows, "values"),
                              .validity = given.validity,
                              .validity_offset = given.validity_offset,
                              .dictionary = batch->dictionaries.emplace_back(texts.begin(), texts.end()),
                              .categorical = given.categorical != 0,
                              .time = static_cast<TimeKind>(given.time),
                              .ordered = given.ordered != 0,
                              .tick = given.tick == 0 ? 1 : given.tick});
  });
}

qb_status qb_batch_set_field(qb_batch* batch, qb_field field, const void* values, qb_type type, uint64_t rows,
                             uint64_t width) {
  return describe(batch, [&](BatchView& view) {
    const bool wide = field == QB_LABELS || field == QB_BASE_MARGINS;
    if (wide ? width == 0 : width != 1)
      throw UsageError(detail::message("field {} cannot have width {}", field, width));
    const MatrixView given = strided(values, type, rows, width, static_cast<std::int64_t>(width), 1);
    if (wide) {
      (field == QB_LABELS ? view.row_data.labels : view.row_data.base_margins) = given;
    } else {
      single_field(view.row_data, field) = given.first_column;
    }
  });
}

qb_status qb_batch_set_names(qb_batch* batch, const char* const* names, uint64_t count) {
  return describe(batch, [&](BatchView&) { batch->names = copy_strings(names, count, "names"); });
}

qb_status qb_batch_set_device(qb_batch* batch, void* stream) {
  return describe(batch, [&](BatchView& view) {
    view.space = MemorySpace::device;
    view.stream = static_cast<Stream>(stream);
  });
}
