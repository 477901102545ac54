module;
#include <cstddef>
#include <cstdint>
#include <memory_resource>
#include <optional>
#include <quantbin/api/batch.hpp>
#include <quantbin/api/function_ref.hpp>
#include <quantbin/api/summary.hpp>
#include <quantbin/host/operations.hpp>
#include <span>
#include <utility>
#include <vector>

/// New cuts for each boosting round's hessians. Those are one number per row in the policy's memory, ready in the
/// order of its work. They multiply the rows' own or group weights, and replace any that the batches carry.
export module quantbin.matrix:resketch;

import quantbin.core;
import quantbin.policies;
import quantbin.sketch;
import quantbin.cuts;
import quantbin.metadata;
import :matrix;

export namespace quantbin {

namespace detail {

/// Throws `DataError` unless the counts agree.
void check_hessian_count(std::uint64_t hessians, std::uint64_t rows);

[[noreturn]] void throw_exact_resketch();

struct SortedCell {
  std::uint64_t key;
  std::uint64_t row;
};

struct SortedColumn {
  std::pmr::vector<SortedCell> cells;
  std::pmr::vector<std::uint64_t> missing_rows;           ///< Only where absent cells are zero.
  std::vector<std::pair<std::size_t, Domain>> domains{};  ///< Until it is sorted: from which cell each applies.
};

}  // namespace detail

/// Each feature's present values in rising order with their rows, 16 bytes a cell in host memory. Cuts for new
/// hessians then cost one scan and no sort. Threads may share one.
class SortedColumns {
 public:
  /// Reads the source once. `options.exact` is refused.
  template <SketchPolicy P, SourceFor<P> S>
  SortedColumns(const P& policy, S&& source, const Options& options = {})
      : host_(detail::host_beside(policy)), options_(detail::checked(options)) {
    if (options.exact) detail::throw_exact_resketch();
    options_.control = {};
    options_.group_weights.clear();
    detail::Monitor monitor(options.control, Stage::sketch, detail::declared_rows(source));
    // Checks the batches, and learns the features' kinds, domains and strings.
    detail::Sketcher<P> checker(policy, options_, detail::SketchUse::final);
    MetadataBuilder metadata(options.group_weights);
    detail::for_each_batch(source, [&](BatchView batch) {
      const std::uint64_t first_row = checker.rows();
      batch.row_data = {.weights = batch.row_data.weights, .groups = batch.row_data.groups};
      metadata.push(policy, batch);
      batch.row_data = {};
      checker.push(batch, monitor);
      collect(batch, first_row, detail::Fetcher<P>{&policy, batch.space});
    });
    sort(checker.schema(), metadata.finish());
  }

  template <SourceFor<Host> S>
  explicit SortedColumns(S&& source, const Options& options = {}) : SortedColumns(Host(), source, options) {}

  [[nodiscard]] std::uint64_t rows() const { return schema_.rows; }
  [[nodiscard]] std::uint64_t features() const { return columns_.size(); }

  /// As `resketch`, for hessians in host memory that are strided, or whose type is known only at run time.
  [[nodiscard]] Cuts cuts_for(const ArrayView& hessians, const Control& control = {}) const;

 private:
  void collect(const BatchView& batch, std::uint64_t first_row, detail::Fetch fetch);
  void sort(const detail::Schema& schema, const Metadata& metadata);

  Host host_;
  Options options_;
  detail::Schema schema_;
  std::vector<double> weights_;
  std::vector<detail::SortedColumn> columns_;
};

/// Sketches the source in one pass. `options.exact` is refused.
template <SketchPolicy P, SourceFor<P> S, BorrowedArray Hessians>
[[nodiscard]] Cuts resketch(const P& policy, S&& source, Hessians&& hessians, const Options& options = {}) {
  if (options.exact) detail::throw_exact_resketch();
  const ArrayView given = ArrayView::of(hessians);
  std::optional<detail::HostArray> on_host;
  detail::Sketcher<P> summary(policy, options, ViewBatch<S> ? detail::SketchUse::sole_batch : detail::SketchUse::final);
  std::uint64_t rows = 0;
  {
    detail::Monitor monitor(options.control, Stage::sketch, given.size);
    detail::for_each_batch(source, [&](BatchView batch) {
      rows += batch.rows;
      if (rows > given.size) return;
      if (batch.space != P::space && !on_host) on_host.emplace(given, P::space, detail::Fetcher<P>{&policy, P::space});
      batch.row_data.hessians = (batch.space == P::space ? given : on_host->view()).slice(summary.rows(), batch.rows);
      summary.push(batch, monitor);
    });
  }
  detail::check_hessian_count(given.size, rows);
  return detail::choose_cuts(summary);
}

/// Scans the columns on the host, under the options that they were sorted with.
template <DevicePolicy P, BorrowedArray Hessians>
[[nodiscard]] Cuts resketch(const P& policy, const SortedColumns& columns, Hessians&& hessians,
                            const Control& control = {}) {
  const detail::HostArray on_host(ArrayView::of(hessians), P::space, detail::Fetcher<P>{&policy, P::space});
  return columns.cuts_for(on_host.view(), control);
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
