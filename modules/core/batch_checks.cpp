module;
#include <algorithm>
#include <array>
#include <atomic>
#include <cstdlib>
#include <cstring>
#include <quantbin/api/batch.hpp>
#include <quantbin/api/error.hpp>
#include <quantbin/api/function_ref.hpp>
#include <quantbin/api/message.hpp>
#include <quantbin/api/row_parts.hpp>
#include <quantbin/host/runtime/ledger.hpp>
#include <span>
#include <utility>
#include <vector>

module quantbin.core;

namespace quantbin::detail {
namespace {

void check_length(const ArrayView& array, std::uint64_t rows, std::string_view what) {
  if (array.size != rows) throw DataError(message("the batch has {} rows but {} {}", rows, array.size, what));
  if (rows != 0 && array.data == nullptr) throw DataError(message("the batch's {} are a null pointer", what));
}

void check_numbers(const ArrayView& array, std::uint64_t rows, std::string_view what) {
  check_length(array, rows, what);
  if (array.type == ElementType::string) throw DataError(message("{} must be numbers, not strings", what));
}

void check_integers(const ArrayView& array, std::string_view what) {
  if (!array.empty() && !is_integer(array.type)) throw DataError(message("{} must be integers", what));
}

void check_width(const BatchView& batch, std::uint64_t cols) {
  if (cols != batch.cols) throw DataError(message("the batch declares {} columns but has {}", batch.cols, cols));
}

void check_dense(const BatchView& batch) {
  check_numbers(batch.dense.first_column, batch.rows, "rows of values");
  if (batch.rows != 0) check_width(batch, batch.dense.columns);
}

void check_columns(const BatchView& batch) {
  check_width(batch, batch.columns.size());
  for (std::uint64_t col = 0; col < batch.cols; ++col) {
    const ColumnView& column = batch.columns[col];
    if (column.values.size != batch.rows || column.values.data == nullptr) {
      check_length(column.values, batch.rows, "values in " + describe_feature(batch.names, col));
    }
    if (!column.dictionary.empty()) check_integers(column.values, "dictionary codes");
    if (column.holds_text() && batch.space == MemorySpace::device) {
      throw DataError(describe_feature(batch.names, col) + " holds strings, which must be in host memory");
    }
  }
}

void check_sparse(const BatchView& batch) {
  const SparseView& sparse = batch.sparse;
  if (batch.rows != 0 && sparse.offsets.size != batch.rows + 1) {
    throw DataError(message("a sparse batch of {} rows needs {} offsets but has {}", batch.rows, batch.rows + 1,
                            sparse.offsets.size));
  }
  if (sparse.indices.size != sparse.values.size) {
    throw DataError(message("the sparse batch has {} indices but {} values", sparse.indices.size, sparse.values.size));
  }
  check_numbers(sparse.offsets, sparse.offsets.size, "row offsets");
  check_numbers(sparse.indices, sparse.indices.size, "column indices");
  check_numbers(sparse.values, sparse.values.size, "sparse values");
  check_integers(sparse.offsets, "row offsets");
  check_integers(sparse.indices, "column indices");
}

void check_row_data(const RowData& data, std::uint64_t rows) {
  const auto check = [rows](const ArrayView& array, std::string_view what) {
    if (!array.empty()) check_numbers(array, rows, what);
  };
  check(data.weights, "weights");
  check(data.hessians, "hessians");
  check(data.groups, "group ids");
  check_integers(data.groups, "group ids");
  for (const auto& [matrix, what] : {std::pair(data.labels, "labels"), std::pair(data.base_margins, "base margins")}) {
    check(matrix.first_column, what);
    if (!matrix.first_column.empty() && matrix.columns == 0)
      throw DataError(message("the batch's {} have values but 0 columns", what));
  }
  check(data.label_lower_bounds, "lower label bounds");
  check(data.label_upper_bounds, "upper label bounds");
}

}  // namespace

void check_structure(const BatchView& batch) {
  if (batch.cols > max_features) {
    throw LimitError(message("the table has {} columns; the limit is {}", batch.cols, max_features));
  }
  if (batch.cols == 0 && batch.layout != BatchLayout::sparse) throw DataError("the table has no columns");
  if (!batch.names.empty() && batch.names.size() != batch.cols) {
    throw DataError(message("the batch has {} columns but {} names", batch.cols, batch.names.size()));
  }
  switch (batch.layout) {
    case BatchLayout::dense: check_dense(batch); break;
    case BatchLayout::columns: check_columns(batch); break;
    case BatchLayout::sparse: check_sparse(batch); break;
  }
  check_row_data(batch.row_data, batch.rows);
  for (const KeptColumnView& kept : batch.kept) {
    check_length(kept.cells.values, batch.rows, message("values in the kept column \"{}\"", kept.name));
    if (!kept.cells.dictionary.empty()) check_integers(kept.cells.values, "dictionary codes");
  }
}

void check_row_numbers(std::span<const std::uint64_t> listed, std::uint64_t rows) {
  const auto outside = std::ranges::find_if(listed, [rows](std::uint64_t row) { return row >= rows; });
  if (outside != listed.end()) throw UsageError(message("there is no row {}; the table has {}", *outside, rows));
}

bool is_one_piece(const MatrixView& matrix) {
  const std::size_t size = size_of(matrix.first_column.type);
  return (matrix.columns == 1 || std::cmp_equal(matrix.column_stride, size)) &&
         std::cmp_equal(matrix.first_column.stride, size * matrix.columns);
}

void append_rows(std::vector<std::byte>& to, const MatrixView& from) {
  const ArrayView& first = from.first_column;
  if (first.empty()) return;
  const std::size_t row_bytes = size_of(first.type) * from.columns;
  if (is_one_piece(from)) {
    to.insert(to.end(), first.address(0), first.address(first.size));
    return;
  }
  to.resize(to.size() + first.size * row_bytes);
  std::byte* out = to.data() + to.size() - first.size * row_bytes;
  visit_type(first.type, [&](auto zero) {
    for (std::uint64_t row = 0; row < first.size; ++row) {
      for (std::uint64_t col = 0; col < from.columns; ++col, out += sizeof(zero)) {
        std::memcpy(out, from.column(col).address(row), sizeof(zero));
      }
    }
  });
}

MatrixView row_major(std::span<const std::byte> bytes, ElementType type, std::uint64_t width) {
  const std::uint64_t row_bytes = width * size_of(type);
  return {{bytes.data(), width == 0 ? 0 : bytes.size() / row_bytes, static_cast<std::int64_t>(row_bytes), type},
          width,
          static_cast<std::int64_t>(size_of(type))};
}

std::uint64_t memory_of(const BatchView& batch) {
  if (batch.space != MemorySpace::host) return 0;
  constexpr std::uint64_t code_bytes = sizeof(std::uint32_t);
  std::uint64_t bytes = 0;
  const auto add = [&](const MatrixView& part) {
    bytes += part.first_column.size * part.columns * size_of(part.first_column.type);
  };
  for (const MatrixView& part : parts_of(batch.row_data)) add(part);
  if (batch.layout == BatchLayout::dense) add(batch.dense);
  if (batch.layout == BatchLayout::sparse) {
    add(as_matrix(batch.sparse.offsets));
    bytes += entries_in(batch) * (size_of(batch.sparse.indices.type) + size_of(batch.sparse.values.type) + code_bytes);
  }
  const auto add_column = [&](const ColumnView& column) {
    add(as_matrix(column.values));
    if (column.holds_text()) bytes += 2 * code_bytes * batch.rows;
    for (const std::string_view text : column.dictionary) bytes += sizeof(std::string_view) + text.size() + code_bytes;
    for (std::uint64_t row = 0; column.values.type == ElementType::string && row < batch.rows; ++row) {
      if (column.is_valid(row)) bytes += column.values.at<std::string_view>(row).size();
    }
  };
  std::ranges::for_each(batch.columns, add_column);
  std::ranges::for_each(batch.kept, add_column, &KeptColumnView::cells);
  return bytes;
}

std::uint64_t kept_row_bytes(const BatchView& batch) {
  std::uint64_t bytes = 0;
  for (const KeptColumnView& kept : batch.kept) {
    const ColumnView& cells = kept.cells;
    std::size_t longest = cells.time == TimeKind::none ? 0 : 32;  // A far date is stored as text.
    for (const std::string_view text : cells.dictionary) longest = std::max(longest, text.size());
    for (std::uint64_t row = 0; cells.values.type == ElementType::string && row < batch.rows; ++row) {
      if (cells.is_valid(row)) longest = std::max(longest, cells.values.at<std::string_view>(row).size());
    }
    bytes += 10 + longest;
  }
  return bytes;
}

void SourceRef::for_each_batch(Ledger* ledger, BatchConsumer consume) const {
  if (ledger == nullptr) return for_each_batch(consume);
  constexpr std::uint64_t mebibyte = 1U << 20U;
  const std::uint64_t rows = declared_rows() == 0 ? mebibyte : std::min(declared_rows(), mebibyte);
  Charge charge(ledger);
  for_each_batch([&](const BatchView& batch) {
    const std::uint64_t bytes = stable_ ? 0 : memory_of(batch);
    const std::uint64_t used =
        batch.layout == BatchLayout::sparse ? std::min(batch.cols, batch.sparse.values.size) : batch.cols;
    const std::uint64_t ample =
        128 * mebibyte + 4 * bytes + 128 * batch.cols + used * std::min(16'384 + 256 * rows, 2 * mebibyte);
    std::atomic_ref(ledger->ample).store(std::max(ledger->ample, ample));
    charge.raise_to(bytes);
    consume(batch);
  });
}

MatrixView fetch_matrix(MatrixView matrix, MemorySpace space, Fetch fetch, std::vector<std::byte>& copy) {
  ArrayView& first = matrix.first_column;
  if (space == MemorySpace::host || first.empty() || matrix.columns == 0) return matrix;
  const ArrayView last = matrix.column(matrix.columns - 1);
  const auto [lowest, highest] =
      std::minmax({first.address(0), first.address(first.size - 1), last.address(0), last.address(last.size - 1)});
  copy.resize(static_cast<std::size_t>(highest - lowest) + size_of(first.type));
  fetch(copy.data(), lowest, copy.size());
  first.data = copy.data() + (first.address(0) - lowest);
  return matrix;
}

ArrayView fetch_array(const ArrayView& array, MemorySpace space, Fetch fetch, std::vector<std::byte>& copy) {
  return fetch_matrix(as_matrix(array), space, fetch, copy).first_column;
}

ArrayView HostCells::array(const ArrayView& values) {
  if (batch_->space == MemorySpace::host) return values;
  return fetch_array(values, batch_->space, fetch_, copies_.emplace_back());
}

ColumnView HostCells::column(std::uint64_t col) {
  if (batch_->layout == BatchLayout::dense) {
    const MatrixView& matrix = batch_->dense;
    // A column of a row-major matrix spans all of it, which is then fetched once for all.
    if (is_column_major(matrix)) return {.values = array(matrix.column(col))};
    if (!dense_) dense_ = fetch_matrix(matrix, batch_->space, fetch_, copies_.emplace_back());
    return {.values = dense_->column(col)};
  }
  ColumnView cells = batch_->columns[col];
  cells.values = array(cells.values);
  if (const std::span<const std::uint64_t> keys = cells.missing_keys; !keys.empty())
    cells.missing_keys = {static_cast<const std::uint64_t*>(array(ArrayView::of(keys)).data), keys.size()};
  if (cells.validity == nullptr) return cells;
  const std::uint8_t* first = cells.validity + cells.validity_offset / 8;
  cells.validity_offset %= 8;
  const ArrayView bitmap = ArrayView::of(first, divide_up(cells.validity_offset + batch_->rows, 8));
  cells.validity = static_cast<const std::uint8_t*>(array(bitmap).data);
  return cells;
}

SparseView HostCells::sparse() {
  const SparseView& given = batch_->sparse;
  const ArrayView offsets = array(given.offsets);
  const auto first = offsets.as<std::uint64_t>(0);
  const std::uint64_t entries = offsets.as<std::uint64_t>(batch_->rows) - first;
  return {offsets, array(given.indices.slice(first, entries)), array(given.values.slice(first, entries))};
}

BatchView HostCells::whole_batch() {
  BatchView copy = *batch_;
  copy.space = MemorySpace::host;
  copy.stream = nullptr;
  if (copy.layout == BatchLayout::sparse) {
    copy.sparse = copy.rows == 0 ? SparseView{.values = {.type = copy.sparse.values.type}} : sparse();
    const ArrayView given = copy.sparse.offsets;
    offsets_ = {0};
    for (std::uint64_t row = 1; row <= copy.rows; ++row) {
      offsets_.push_back(given.as<std::uint64_t>(row) - given.as<std::uint64_t>(0));
    }
    copy.sparse.offsets = ArrayView::of(offsets_);
  } else {
    columns_.clear();
    for (std::uint64_t col = 0; col < copy.cols; ++col) columns_.push_back(column(col));
    copy.layout = dense_ ? BatchLayout::dense : BatchLayout::columns;
    copy.dense = dense_.value_or(MatrixView());
    copy.columns = std::span(columns_).first(dense_ ? 0 : copy.cols);
  }
  auto parts = parts_of(copy.row_data);
  for (MatrixView& part : parts) part = fetch_matrix(part, batch_->space, fetch_, copies_.emplace_back());
  copy.row_data = row_data_of(parts);
  return copy;
}

Scalar fetch_scalar(const ArrayView& array, std::uint64_t index, Fetch fetch) {
  return visit_type(array.type, [&](auto value) {
    fetch(&value, array.address(index), sizeof(value));
    return Scalar(value);
  });
}

void check_group_count(std::span<const double> group_weights, std::uint64_t groups) {
  if (group_weights.empty() || group_weights.size() == groups) return;
  throw DataError(message("{} group weights were given for {} groups", group_weights.size(), groups));
}

void check_has_groups(const BatchView& batch) {
  if (batch.row_data.groups.empty()) throw DataError("group weights were given, but a batch has no group ids");
  if (!batch.row_data.weights.empty()) throw DataError("rows may have their own weights or their group's, not both");
}

void throw_device_batch() { throw UsageError("the batch is in device memory, which the Host policy cannot read"); }

void throw_sparse_fault(const BatchView& batch, SparseShape shape, std::uint64_t first_row, Fetch fetch) {
  const SparseView& sparse = batch.sparse;
  const Scalar first = fetch_scalar(sparse.offsets, shape.row, fetch);
  const Scalar last = fetch_scalar(sparse.offsets, shape.row + 1, fetch);
  const std::uint64_t row = first_row + shape.row;
  if (shape.fault == SparseShape::Fault::offsets) {
    throw DataError(message("row {}: its offsets run from {} to {}; they must rise and stay within the {} entries", row,
                            to_string(first), to_string(last), sparse.indices.size));
  }
  std::vector<std::uint64_t> indices;
  for (auto entry = first.as<std::uint64_t>(); entry < last.as<std::uint64_t>(); ++entry) {
    const Scalar index = fetch_scalar(sparse.indices, entry, fetch);
    if (index < 0 || !(index < batch.cols)) {
      throw DataError(message("row {}: column index {} is outside the {} features", row, to_string(index), batch.cols));
    }
    indices.push_back(index.as<std::uint64_t>());
  }
  std::ranges::sort(indices);
  throw DataError(message("row {}: column index {} is repeated", row, *std::ranges::adjacent_find(indices)));
}

void throw_bad_weight(const BatchView& batch, std::uint64_t row, std::uint64_t first_row, Fetch fetch) {
  const RowData& data = batch.row_data;
  std::string found = data.weights.empty() ? "" : "weight " + to_string(fetch_scalar(data.weights, row, fetch));
  if (!data.hessians.empty()) {
    found += (found.empty() ? "hessian " : " and hessian ") + to_string(fetch_scalar(data.hessians, row, fetch));
  }
  throw DataError(message("row {} has {}; weights must be finite and >= 0", first_row + row, found));
}

}  // namespace quantbin::detail
