#pragma once

// A batch's weights, labels and the like, for code that treats them all alike.

#include <array>
#include <cstddef>
#include <quantbin/api/batch.hpp>

namespace quantbin::detail {

inline constexpr std::size_t row_parts = 7;

inline MatrixView as_matrix(const ArrayView& array) { return {array, 1, 0}; }

/// Every member of `RowData`, in order, as a matrix.
inline std::array<MatrixView, row_parts> parts_of(const RowData& data) {
  return {as_matrix(data.weights),
          as_matrix(data.hessians),
          as_matrix(data.groups),
          data.labels,
          data.base_margins,
          as_matrix(data.label_lower_bounds),
          as_matrix(data.label_upper_bounds)};
}

}  // namespace quantbin::detail
