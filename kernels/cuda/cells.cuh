#pragma once

#include <quantbin/api/batch.hpp>
#include <quantbin/cuda/launch.cuh>
#include <vector>

namespace quantbin::gpu {

using detail::visit_key;

/// A dense or columnar batch as kernels read it.
struct Cells {
  MatrixView dense;
  const ColumnView* columns;  ///< In device memory; null for the dense layout.
  const detail::MissingKeys* missing;

  [[nodiscard]] __device__ ColumnView column(std::uint64_t index) const {
    return columns != nullptr ? columns[index] : ColumnView{.values = dense.column(index)};
  }
};

/// Keeps what `Cells` points to.
class CellsOwner {
 public:
  /// `missing` is in device memory.
  CellsOwner(const Cuda& policy, const BatchView& batch, const detail::MissingKeys* missing)
      : columns_(upload<ColumnView>(policy, std::vector(batch.columns.begin(), batch.columns.end()))),
        cells_{batch.dense, batch.layout == BatchLayout::columns ? columns_.data() : nullptr, missing} {}

  [[nodiscard]] const Cells& cells() const { return cells_; }

 private:
  DeviceBuffer<ColumnView> columns_;
  Cells cells_;
};

/// Whether the batch is floats, contiguous within a row, with NaN the only missing value: what the fast kernels read.
inline bool is_float_rows(const BatchView& batch, const detail::MissingKeys& missing) {
  return batch.layout == BatchLayout::dense && batch.dense.first_column.type == ElementType::f32 &&
         batch.dense.column_stride == sizeof(float) && missing.count(Domain::f32) == 0;
}

inline bool has_wide_keys(const BatchView& batch) {
  const auto wide = [](const ColumnView& column) { return detail::is_wide(detail::domain_of(column.values.type)); };
  return batch.layout == BatchLayout::columns ? std::ranges::any_of(batch.columns, wide)
                                              : detail::is_wide(batch.domain(0));
}

inline constexpr unsigned tile_rows = 8 * block_threads;

/// Blocks with neighbouring numbers take the same rows of neighbouring columns, and so share cache lines.
template <class Reader>
__global__ void read_columns_kernel(const __grid_constant__ Cells cells, const std::uint32_t* listed,
                                    std::uint32_t columns, std::uint64_t rows, const __grid_constant__ Reader reader) {
  const std::uint32_t slot = blockIdx.x % columns;
  const std::uint32_t col = listed != nullptr ? listed[slot] : slot;
  const ColumnView column = cells.column(col);
  const std::uint64_t tiles = gridDim.x / columns;
  detail::visit_type(column.values.type, [&](auto zero) {
    using T = decltype(zero);
    auto visit = reader.open(slot, col, detail::domain_of<T>());
    for (std::uint64_t first = std::uint64_t{blockIdx.x / columns} * tile_rows; first < rows;
         first += tiles * tile_rows) {
      for (std::uint64_t i = first + threadIdx.x; i < min(first + tile_rows, rows); i += block_threads) {
        detail::KeyOf<T> key;
        const bool present = detail::read_key<T>(column, reader.row(i), *cells.missing, key);
        visit(i, key, present);
      }
    }
    reader.close(visit);
  });
}

/// Reads `rows` cells of each listed column (of the first `columns`, if the list is null), resolving a column's
/// type once per block. Each thread gets `visit = reader.open(slot, column, domain)`, calls
/// `visit(i, key, present)` for cells in `reader.row(i)`, and ends with `reader.close(visit)`.
template <class Reader>
void read_columns(const Cuda& policy, const Cells& cells, const std::uint32_t* listed, std::uint64_t columns,
                  std::uint64_t rows, const Reader& reader) {
  const std::uint64_t tiles = std::min(detail::divide_up(rows, tile_rows), detail::divide_up(1U << 22U, columns));
  launch(policy, read_columns_kernel<Reader>, {columns * tiles}, cells, listed, static_cast<std::uint32_t>(columns),
         rows, reader);
}

/// The entries of one sparse row, or of a whole batch.
struct EntryRange {
  std::uint64_t first;
  std::uint64_t last;
};

/// Calls `visit(feature, value, present)` for each entry of a checked sparse row.
template <class Visit>
__device__ void read_sparse_row(const SparseView& sparse, std::uint64_t row, const detail::MissingKeys& missing,
                                const Visit& visit) {
  const EntryRange range{sparse.offsets.as<std::uint64_t>(row), sparse.offsets.as<std::uint64_t>(row + 1)};
  const ColumnView values{.values = sparse.values};
  detail::visit_type(sparse.values.type, [&](auto zero) {
    using T = decltype(zero);
    for (std::uint64_t entry = range.first; entry < range.last; ++entry) {
      detail::KeyOf<T> key;
      const bool present = detail::read_key<T>(values, entry, missing, key);
      visit(sparse.indices.as<std::uint32_t>(entry), Scalar(key, detail::domain_of<T>()), present);
    }
  });
}

/// Adds a value from every thread of the warp to a counter, with one atomic.
__device__ inline void add_from_warp(std::uint64_t& counter, std::uint64_t value) {
  for (int distance = 16; distance > 0; distance /= 2) value += __shfl_down_sync(~0U, value, distance);
  if (threadIdx.x % 32 == 0 && value != 0) Atomic(counter).add(value);
}

}  // namespace quantbin::gpu
