/// What a tree learner does with pages: it sums gradients by bin, and partitions rows by a split. Rows are numbered as
/// in the whole table, and a list of them must not fall. Gradients and lists are in the memory of the page's policy.
export module quantbin.pages:histogram;

import quantbin.base;
import quantbin.core;
import quantbin.sketch;
import :ellpack;
import :builder;
import :layouts;

export namespace quantbin {

using quantbin::GradientPair, quantbin::Split;  // NOLINT(misc-unused-using-decls)

namespace detail {

void check_same_count(std::size_t gradients, std::size_t hessians);

}  // namespace detail

/// The gradients and hessians of consecutive rows, in fixed point: each is rounded to a unit so coarse that doubles
/// hold any sum of them exactly. The unit is at most 2^-51 of the row count times the greatest magnitude.
template <PackPolicy P = Host>
class Gradients {
 public:
  /// `first_row` is the place of the first of these rows in the table.
  explicit Gradients(const P& policy = P(), std::uint64_t first_row = 0) : pairs_(policy), first_row_(first_row) {}

  /// Takes new values, into the same memory if there are as many. Throws `DataError` if the sizes differ or a value is
  /// not finite, and then holds nothing.
  void assign(std::span<const float> gradients, std::span<const float> hessians) {
    assign_arrays(ArrayView::of(gradients), ArrayView::of(hessians));
  }

  void assign(std::span<const double> gradients, std::span<const double> hessians) {
    assign_arrays(ArrayView::of(gradients), ArrayView::of(hessians));
  }

  [[nodiscard]] std::span<const GradientPair> pairs() const { return pairs_.span(); }
  [[nodiscard]] std::uint64_t first_row() const { return first_row_; }
  [[nodiscard]] const P& policy() const { return pairs_.policy(); }

 private:
  friend detail::Access;
  [[nodiscard]] const GradientPair& internals() const { return shifts_; }

  void assign_arrays(const ArrayView& gradients, const ArrayView& hessians) {
    Buffer<GradientPair, P> pairs = std::move(pairs_);
    detail::check_same_count(gradients.size, hessians.size);
    if (pairs.size() != gradients.size) pairs = Buffer<GradientPair, P>(pairs.policy(), gradients.size);
    shifts_ = detail::Histograms<P>::round(pairs.policy(), gradients, hessians, pairs.data());
    pairs_ = std::move(pairs);
  }

  Buffer<GradientPair, P> pairs_;
  GradientPair shifts_{};  ///< What rounded them.
  std::uint64_t first_row_;
};

/// Sums of one `Gradients` over some rows, for each bin, in host memory. They are exact, so they do not depend on the
/// device, threads, layout or paging, and a parent's histogram less one child's is the other child's.
class GradientHistogram {
 public:
  /// Of no rows.
  explicit GradientHistogram(Cuts cuts) : cuts_(std::move(cuts)), sums_(std::size_t{cuts_.total_bins()} + 1) {}

  [[nodiscard]] const Cuts& cuts() const { return cuts_; }

  /// By global bin, or by the bins of one feature.
  [[nodiscard]] std::span<const GradientPair> bins() const { return {sums_.data(), sums_.size() - 1}; }
  [[nodiscard]] std::span<const GradientPair> bins(std::uint64_t feature) const;

  /// Over the rows whose cell in this feature is missing, and over all the rows.
  [[nodiscard]] GradientPair missing(std::uint64_t feature) const;
  [[nodiscard]] GradientPair total() const { return sums_.back(); }

  /// These throw `UsageError` unless each feature has as many bins in both.
  GradientHistogram& operator+=(const GradientHistogram& other);
  GradientHistogram& operator-=(const GradientHistogram& other);

  bool operator==(const GradientHistogram& other) const;

 private:
  friend detail::Access;
  [[nodiscard]] std::vector<GradientPair>& internals() { return sums_; }

  Cuts cuts_;
  std::vector<GradientPair> sums_;  ///< For each global bin, and then the total.
};

/// A page in host memory, in any layout.
template <class Page>
concept HostPage =
    std::same_as<Page, Ellpack<Host>> || std::same_as<Page, GradientIndex> || std::same_as<Page, ColumnMatrix>;

namespace detail {

/// A page in any layout that the policy has.
template <class Page, class P>
concept PageOn = std::same_as<Page, Ellpack<P>> || (HostPage<Page> && std::same_as<P, Host>);

/// Throws `UsageError` unless gradients for `count` rows from `first` cover the page's rows.
void check_covers(std::uint64_t first, std::uint64_t count, const PageExtent& page);

/// Throws `UsageError` if more rows are listed than have gradients, since their sums might then be rounded.
void check_list_length(std::size_t listed, std::size_t gradients);

/// Whether a missing cell goes left, and then each bin. Throws `UsageError` for a feature or bin that the cuts lack.
std::vector<std::uint8_t> sides_of(const Split& split, const Cuts& cuts);

template <class Page, class P>
GradientHistogram histogram_of(const Page& page, const Gradients<P>& gradients, RowList rows,
                               [[maybe_unused]] FeatureList features = std::nullopt) {
  check_covers(gradients.first_row(), gradients.pairs().size(), {page.rows(), page.first_row()});
  if (rows) Histograms<P>::check_rows(page.policy(), *rows, page.first_row(), page.rows());
  if (rows) check_list_length(rows->size(), gradients.pairs().size());
  GradientHistogram histogram(page.cuts());
  const GradientPair* pairs = gradients.pairs().data() + (page.first_row() - gradients.first_row());
  GradientPair* sums = internals(histogram).data();
  if constexpr (P::space == MemorySpace::host) {
    Histograms<P>::sum_features(page.policy(), page.view(), pairs, rows, features, sums);
  } else {
    Histograms<P>::sum_by_bin(page.policy(), page.view(), page.cuts().view(), {pairs, internals(gradients)}, rows,
                              sums);
  }
  return histogram;
}

}  // namespace detail

/// Over all the page's rows, or the listed ones, on the page's own policy. A row counts as often as it is listed.
/// Throws `UsageError` if the gradients lack a row of the page, or if the list falls, leaves the page or outnumbers the
/// gradients.
template <PackPolicy P, detail::PageOn<P> Page>
[[nodiscard]] GradientHistogram build_histogram(const Page& page, const Gradients<P>& gradients) {
  return detail::histogram_of(page, gradients, std::nullopt);
}

template <PackPolicy P, detail::PageOn<P> Page>
[[nodiscard]] GradientHistogram build_histogram(const Page& page, const Gradients<P>& gradients,
                                                std::span<const std::uint64_t> rows) {
  return detail::histogram_of(page, gradients, rows);
}

/// Of the listed features only, and of all rows if those are `std::nullopt`. Other features have no sums, as if all
/// their cells were missing. Throws `UsageError` unless the features rise and are the page's.
template <HostPage Page>
[[nodiscard]] GradientHistogram build_histogram(const Page& page, const Gradients<Host>& gradients,
                                                std::optional<std::span<const std::uint64_t>> rows,
                                                std::span<const std::uint32_t> features) {
  return detail::histogram_of(page, gradients, rows, features);
}

/// Moves the listed rows that go left to the front, and returns their count. Both parts keep their order. A
/// `ColumnMatrix` is the quickest. Throws `UsageError` for such a list as above, or a feature or bin that the cuts
/// lack. The split's categories are in host memory, wherever the page is.
template <BinnedPage Page>
std::size_t partition_rows(const Page& page, const Split& split, std::span<std::uint64_t> rows) {
  using Policy = std::remove_cvref_t<decltype(page.policy())>;
  using Kernels = detail::Histograms<Policy>;
  const std::vector<std::uint8_t> sides = detail::sides_of(split, page.cuts());
  if constexpr (Policy::space == MemorySpace::device)
    Kernels::check_rows(page.policy(), rows, page.first_row(), page.rows());
  return Kernels::partition(page.policy(), page.view(), split.feature, sides, rows);
}

}  // namespace quantbin
