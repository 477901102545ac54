#pragma once

// Columns kept in sorted order, from which cuts for any row weights take one scan. That reads the weights at random, so
// a long column is also divided into buckets of adjacent cells, which are weighed in row order and most often suffice.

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

/// It sorts as one 128-bit number.
struct alignas(16) SortedCell {
  std::uint64_t row;
  std::uint64_t key;
};

struct SortedColumn {
  std::pmr::vector<SortedCell> cells;
  std::pmr::vector<std::uint64_t> missing_rows;           ///< Only where absent cells are zero.
  std::vector<std::pair<std::size_t, Domain>> domains{};  ///< Until it is sorted: from which cell each applies.
  /// Each bucket's first cell, and the end; or empty. Even buckets hold one value, and odd ones the cells between
  /// those.
  std::vector<std::uint64_t> bucket_starts{};
  std::pmr::vector<std::uint16_t> bucket_of_row{cells.get_allocator()};  ///< After the last for a row with no cell.
  bool has_frequent_bucket = false;
};

/// Adds the cells of a checked host batch without strings. There is a column for each of its own.
void collect_cells(const Host& policy, std::span<SortedColumn> columns, const BatchView& batch, std::uint64_t first_row,
                   const MissingKeys& missing, Absent absent);

/// Carries each column's keys to its feature's domain, and sorts them.
void sort_columns(const Host& policy, std::span<SortedColumn> columns, std::span<const FeatureType> types);

/// Divides the sorted columns that are long, and have a cell in many of the rows, into buckets.
void divide_columns(const Host& policy, std::span<SortedColumn> columns, std::span<const FeatureRule> rules,
                    std::uint64_t rows, double allowance);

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
