#pragma once

#include <cstdint>
#include <quantbin/api/batch.hpp>
#include <quantbin/api/error.hpp>

namespace quantbin::gpu {

/// A misaligned read would poison the whole CUDA context.
inline void check_alignment(const ArrayView& array, std::int64_t other_stride = 0) {
  const auto bits =
      reinterpret_cast<std::uintptr_t>(array.data) | static_cast<std::uintptr_t>(array.stride | other_stride);
  if (!array.empty() && bits % detail::size_of(array.type) != 0) {
    throw DataError("an array in device memory is not aligned to the size of its elements");
  }
}

inline void check_alignment(const BatchView& batch) {
  check_alignment(batch.dense.first_column, batch.dense.column_stride);
  for (const ColumnView& column : batch.columns) check_alignment(column.values);
  for (const ArrayView& array : {batch.sparse.offsets, batch.sparse.indices, batch.sparse.values,
                                 batch.row_data.weights, batch.row_data.hessians}) {
    check_alignment(array);
  }
}

}  // namespace quantbin::gpu
