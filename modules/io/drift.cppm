/// Drift: how differently two tables fall into the same bins.
export module quantbin.io:drift;

import quantbin.base;
import quantbin.core;
import quantbin.sketch;
import quantbin.pages;
import :paged_quantized;

export namespace quantbin {

/// How a table's rows fall into its bins. Rows are counted, not weighed.
struct BinCounts {
  Cuts cuts;
  std::uint64_t rows = 0;
  std::vector<std::uint64_t> counts{};   ///< For each global bin.
  std::vector<std::uint64_t> missing{};  ///< For each feature.
  std::vector<std::uint64_t> unseen{};   ///< For each feature: the cells with a category that the cuts lack.
  /// False if such cells are among `missing`, since only their total is known.
  bool unseen_apart = true;
};

/// All but small files store their counts; otherwise the pages are read, which `control` watches. Unseen categories are
/// told apart, except in a file of release 0.1.0.
[[nodiscard]] BinCounts count_bins(const PagedQuantizedMatrix& matrix, const Control& control = {});

/// A page tells unseen categories apart only if a single feature can have any.
[[nodiscard]] BinCounts count_bins(const Ellpack<Host>& page);

/// Each feature's population stability index: the sum of (q - p) ln(q / p) over the two tables' shares of rows in its
/// bins, with missing and unseen as two more. A bin that is empty on one side counts there as half a row.
/// Throws `UsageError` unless the tables have the same cuts, and `DataError` if one has no rows.
[[nodiscard]] std::vector<double> population_stability(const BinCounts& reference, const BinCounts& other);

}  // namespace quantbin
