#pragma once

// What `RowValues` and the check of weights do to one row. Each policy runs these over all rows with its `find_row`.

#include <cstddef>
#include <cstdint>
#include <quantbin/api/row_parts.hpp>
#include <span>

namespace quantbin::detail {

struct HasBadWeight {
  ArrayView weights;
  ArrayView hessians;

  QUANTBIN_PORTABLE bool operator()(std::uint64_t row) const { return !(row_weight(weights, hessians, row) >= 0); }
};

/// Copies a row's values, which are `T`s, and says whether any breaks the rule.
template <class T>
struct CopyValues {
  MatrixView from;
  ValueRule rule;
  T* to;

  QUANTBIN_PORTABLE bool operator()(std::uint64_t row) const {
    const double least = rule.least_of_row.empty() ? rule.least : rule.least_of_row.as<double>(row);
    const std::byte* cell = from.first_column.address(row);
    bool broken = false;
    for (std::uint64_t col = 0; col < from.columns; ++col) {
      const T value = load<T>(cell + static_cast<std::int64_t>(col) * from.column_stride);
      to[row * from.columns + col] = value;
      const auto number = convert_to<double>(value);
      broken = broken || !(number >= least && number <= rule.greatest);
    }
    return broken;
  }
};

struct MarkWeightless {
  ArrayView weights;
  ArrayView hessians;
  float* marks;

  QUANTBIN_PORTABLE bool operator()(std::uint64_t row) const {
    const bool weightless = !(row_weight(weights, hessians, row) > 0);
    marks[row] = weightless ? 1 : 0;
    return weightless;
  }
};

/// Whether a row is the first of a ranking group.
struct StartsGroup {
  ArrayView ids;
  GroupCount before;

  QUANTBIN_PORTABLE bool operator()(std::uint64_t row) const {
    if (row == 0 && before.groups == 0) return true;
    return ids.as<std::int64_t>(row) != (row == 0 ? before.last_id : ids.as<std::int64_t>(row - 1));
  }
};

/// The weight of the last of so many groups. One beyond the list weighs 0, until the pass ends and is refused.
QUANTBIN_PORTABLE inline double last_group_weight(std::span<const double> group_weights, std::uint64_t groups) {
  return groups <= group_weights.size() ? *(group_weights.data() + groups - 1) : 0;
}

}  // namespace quantbin::detail
