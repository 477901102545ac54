/// Drift: how differently two tables fall into the same bins.
export module quantbin.store:drift;

import quantbin.base;
import quantbin.core;
import quantbin.sketch;
import quantbin.pages;
import :qbin;
import :paged_quantized;

export namespace quantbin {

/// How a table's rows fall into its bins. Rows are counted, not weighed.
struct BinCounts {
  Cuts cuts;
  std::uint64_t rows = 0;
  std::vector<std::uint64_t> counts{};   ///< For each global bin.
  std::vector<std::uint64_t> missing{};  ///< For each feature.
  std::vector<std::uint64_t> unseen{};   ///< For each feature: the cells with a category that the cuts lack.
  /// False if such cells are among `missing`, since the table does not record which they are.
  bool unseen_apart = true;
  /// For each feature: the cells below its `FeatureStats::minimum`, and those above its `maximum`. They are among
  /// `counts` too. Both are empty if the table does not record them.
  std::vector<std::uint64_t> below{};
  std::vector<std::uint64_t> above{};
};

namespace detail {

/// Completes the rows in each global bin with what packing recorded of those rows.
BinCounts complete_counts(const Cuts& cuts, const PageExtent& extent, std::vector<std::uint64_t> counts);

/// The rows of some pages in each global bin.
std::vector<std::uint64_t> count_pages(const Cuts& cuts, const Pages<Ellpack<Host>>& pages, Monitor& monitor);

/// A page's rows in each global bin.
template <DevicePolicy P>
std::vector<std::uint64_t> count_page(const Ellpack<P>& page) {
  if constexpr (P::space == MemorySpace::host) {
    BinCounter counter(page.policy(), page.cuts());
    counter.add(page.view());
    return counter.counts();
  } else if constexpr (KernelPolicy<P>) {
    return DeviceOperations<P>::count_bins(page.policy(), page.view(), page.cuts().view());
  } else {
    return count_page(page.to(Host()));
  }
}

}  // namespace detail

/// All but small files store their counts; otherwise the pages are read, which `control` watches.
[[nodiscard]] BinCounts count_bins(const PagedQuantizedMatrix& matrix, const Control& control = {});

/// A page on a GPU is counted there.
template <DevicePolicy P>
[[nodiscard]] BinCounts count_bins(const Ellpack<P>& page) {
  return detail::complete_counts(page.cuts(), page.extent(), detail::count_page(page));
}

/// Each feature's population stability index: the sum of (q - p) ln(q / p) over the two tables' shares of rows in at
/// most `groups` groups of bins, or in every bin if that is 0. Missing cells, unseen categories, and values below and
/// above the range of the cuts are four more groups. The default is 10, and fewer for small tables; docs/drift.md has
/// the rules. Throws `UsageError` unless the tables have the same cuts, and `DataError` if one has no rows.
[[nodiscard]] std::vector<double> population_stability(const BinCounts& reference, const BinCounts& other,
                                                       std::optional<std::uint32_t> groups = {});

}  // namespace quantbin
