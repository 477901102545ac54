/// New cuts for each boosting round's hessians. Those are one number per row in the policy's memory, ready in the
/// order of its work. They multiply the rows' own or group weights, and replace any that the batches carry.
export module quantbin.quantize:resketch;

import quantbin.base;
import quantbin.core;
import quantbin.sketch;

export namespace quantbin {

namespace detail {

/// Throws `DataError` unless the counts agree.
void check_hessian_count(std::uint64_t hessians, std::uint64_t rows);

template <SketchPolicy P>
Cuts resketch_source(const P& policy, SourceRef source, const ArrayView& hessians, const Options& options);

}  // namespace detail

/// Each feature's present values in rising order with their rows, 18 bytes a cell in host memory. Cuts for new
/// hessians then cost one scan and no sort. Threads may share one.
class SortedColumns {
 public:
  /// Reads the source once. `options.exact` is refused.
  template <SketchPolicy P, SourceFor<P> S>
  SortedColumns(const P& policy, S&& source, const Options& options = {}) : host_(detail::host_beside(policy)) {
    read(policy, detail::SourceRef(source), options);
  }

  template <SourceFor<Host> S>
  explicit SortedColumns(S&& source, const Options& options = {}) : SortedColumns(Host(), source, options) {}

  [[nodiscard]] std::uint64_t rows() const { return schema_.rows; }
  [[nodiscard]] std::uint64_t features() const { return columns_.size(); }

  /// As `resketch`, for hessians in host memory that are strided, or whose type is known only at run time.
  [[nodiscard]] Cuts cuts_for(const ArrayView& hessians, const Control& control = {}) const;

 private:
  template <SketchPolicy P>
  void read(const P& policy, detail::SourceRef source, const Options& options);

  void collect(const BatchView& batch, std::uint64_t first_row, detail::Fetch fetch);

  Host host_;
  Options options_;
  detail::Schema schema_;
  std::vector<double> weights_;
  std::vector<detail::SortedColumn> columns_;
};

/// Sketches the source in one pass. `options.exact` is refused.
template <SketchPolicy P, SourceFor<P> S, BorrowedArray Hessians>
[[nodiscard]] Cuts resketch(const P& policy, S&& source, Hessians&& hessians, const Options& options = {}) {
  return detail::resketch_source(policy, detail::SourceRef(source), ArrayView::of(hessians), options);
}

/// Scans the columns on the host, under the options that they were sorted with.
template <DevicePolicy P, BorrowedArray Hessians>
[[nodiscard]] Cuts resketch(const P& policy, const SortedColumns& columns, Hessians&& hessians,
                            const Control& control = {}) {
  const detail::Fetcher<P> fetch{&policy, P::space};
  std::vector<std::byte> copy;
  return columns.cuts_for(detail::fetch_array(ArrayView::of(hessians), P::space, fetch, copy), control);
}

template <SourceFor<Host> S, BorrowedArray Hessians>
[[nodiscard]] Cuts resketch(S&& source, Hessians&& hessians, const Options& options = {}) {
  return resketch(Host(), source, hessians, options);
}

template <BorrowedArray Hessians>
[[nodiscard]] Cuts resketch(const SortedColumns& columns, Hessians&& hessians, const Control& control = {}) {
  return columns.cuts_for(ArrayView::of(hessians), control);
}

}  // namespace quantbin
