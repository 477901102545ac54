#pragma once

// A batch's weights, labels and the like, for code that treats them all alike.

#include <array>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <quantbin/api/batch.hpp>
#include <span>

namespace quantbin::detail {

inline constexpr std::size_t row_parts = 7;

/// Places in the result of `parts_of`.
namespace row_part {
inline constexpr std::size_t weights = 0, hessians = 1, groups = 2, labels = 3, base_margins = 4, lower_bounds = 5,
                             upper_bounds = 6;
}  // namespace row_part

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

/// The inverse of `parts_of`. It reads the first `row_parts` matrices.
inline RowData row_data_of(std::span<const MatrixView> parts) {
  const auto array = [parts](std::size_t part) { return parts[part].first_column; };
  return {array(row_part::weights),     array(row_part::hessians),     array(row_part::groups),
          parts[row_part::labels],      parts[row_part::base_margins], array(row_part::lower_bounds),
          array(row_part::upper_bounds)};
}

/// What each value of a part must be. NaN keeps no rule.
struct ValueRule {
  double least = -std::numeric_limits<double>::infinity();
  double greatest = std::numeric_limits<double>::infinity();
  ArrayView least_of_row{};  ///< If not empty, it takes the place of `least`.
};

/// The first of some adjacent rows that have one group id.
struct GroupStart {
  std::int64_t id;
  std::uint64_t row;
};

/// The ranking groups in a table's rows so far. The next rows may continue the last one.
struct GroupCount {
  std::uint64_t groups = 0;
  std::int64_t last_id = 0;
};

}  // namespace quantbin::detail
