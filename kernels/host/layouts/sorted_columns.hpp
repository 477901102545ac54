#pragma once

// Columns kept in sorted order, from which cuts for any row weights take one scan.

#include <cstddef>
#include <cstdint>
#include <memory_resource>
#include <quantbin/api/batch.hpp>
#include <quantbin/api/cuts_view.hpp>
#include <quantbin/api/function_ref.hpp>
#include <quantbin/api/summary.hpp>
#include <quantbin/host/host.hpp>
#include <span>
#include <utility>
#include <vector>

namespace quantbin::detail {

struct SortedCell {
  std::uint64_t key;
  std::uint64_t row;
};

struct SortedColumn {
  std::pmr::vector<SortedCell> cells;
  std::pmr::vector<std::uint64_t> missing_rows;           ///< Only where absent cells are zero.
  std::vector<std::pair<std::size_t, Domain>> domains{};  ///< Until it is sorted: from which cell each applies.
};

/// Adds the cells of a checked host batch without strings. There is a column for each of its own.
void collect_cells(const Host& policy, std::span<SortedColumn> columns, const BatchView& batch, std::uint64_t first_row,
                   const MissingKeys& missing, Absent absent);

/// Carries each column's keys to its feature's domain, and sorts them.
void sort_columns(const Host& policy, std::span<SortedColumn> columns, std::span<const FeatureType> types);

/// What cuts are to be made under.
struct SortedCutsRequest {
  std::span<const FeatureType> types;
  std::span<const FeatureRule> rules;
  std::uint64_t rows;
  ArrayView weights;  ///< Valid, as are the hessians.
  ArrayView hessians;
  Absent absent;
  double allowance;  ///< The widest rank gap, in even shares.
};

/// Applies the rule for cuts. `progress` is told now and then how many features are done.
ChosenBins choose_sorted_bins(const Host& policy, std::span<const SortedColumn> columns,
                              const SortedCutsRequest& request, FunctionRef<void(std::size_t)> progress);

}  // namespace quantbin::detail
