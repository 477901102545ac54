/// The public forms of the driver.
export module quantbin.quantize:calls;

import quantbin.base;
import quantbin.core;
import quantbin.sketch;
import quantbin.pages;
import quantbin.store;
import :workers;
import :matrix;
import :driver;

export namespace quantbin {

// Each of the three functions takes its arguments in one order, and has every form:
//
//   ([policy,] source, [store,] [world,] [cuts,] options)
//
// - With no `policy`, it is `Host()`.
// - With no `cuts`, a first pass over the source makes them and a second packs the bins; exact mode makes more between
//   the two. Under given cuts there is one pass.
// - With a `world`, the call is collective. Each worker gives its own rows, perhaps none, and gets their bins under
//   the cuts of all rows. Its first row comes after the rows of lower ranks, and after `PackOptions::first_row`.
//   `Options` must be alike, but for `control` and `group_weights`.

// Packs the bins into one page, and returns when that is complete.

template <QuantizePolicy P, SourceFor<P> S>
  requires ReplayableSource<S>
[[nodiscard]] Ellpack<P> quantize(const P& policy, S&& source, CommunicatorRef world, const Options& options = {}) {
  return detail::run_to_page(policy, detail::SourceRef(source), world, options);
}

template <QuantizePolicy P, SourceFor<P> S>
  requires ReplayableSource<S>
[[nodiscard]] Ellpack<P> quantize(const P& policy, S&& source, const Options& options = {}) {
  return detail::run_to_page(policy, detail::SourceRef(source), CommunicatorRef::alone(), options);
}

template <PackPolicy P, SourceFor<P> S>
[[nodiscard]] Ellpack<P> quantize(const P& policy, S&& source, CommunicatorRef world, const Cuts& cuts,
                                  const PackOptions& options = {}) {
  return detail::run_to_page(policy, detail::SourceRef(source), world, {cuts, options});
}

template <PackPolicy P, SourceFor<P> S>
[[nodiscard]] Ellpack<P> quantize(const P& policy, S&& source, const Cuts& cuts, const PackOptions& options = {}) {
  return detail::run_to_page(policy, detail::SourceRef(source), CommunicatorRef::alone(), {cuts, options});
}

template <SourceFor<Host> S>
  requires ReplayableSource<S>
[[nodiscard]] Ellpack<Host> quantize(S&& source, CommunicatorRef world, const Options& options = {}) {
  return detail::run_to_page(Host(), detail::SourceRef(source), world, options);
}

template <SourceFor<Host> S>
  requires ReplayableSource<S>
[[nodiscard]] Ellpack<Host> quantize(S&& source, const Options& options = {}) {
  return detail::run_to_page(Host(), detail::SourceRef(source), CommunicatorRef::alone(), options);
}

template <SourceFor<Host> S>
[[nodiscard]] Ellpack<Host> quantize(S&& source, CommunicatorRef world, const Cuts& cuts,
                                     const PackOptions& options = {}) {
  return detail::run_to_page(Host(), detail::SourceRef(source), world, {cuts, options});
}

template <SourceFor<Host> S>
[[nodiscard]] Ellpack<Host> quantize(S&& source, const Cuts& cuts, const PackOptions& options = {}) {
  return detail::run_to_page(Host(), detail::SourceRef(source), CommunicatorRef::alone(), {cuts, options});
}

// As `quantize`, and keeps the rows' labels, weights and groups. For validation data, pass the training matrix's
// `cuts()`, whichever device that is on.

template <QuantizePolicy P, SourceFor<P> S>
  requires ReplayableSource<S>
[[nodiscard]] QuantizedMatrix<P> quantize_matrix(const P& policy, S&& source, CommunicatorRef world,
                                                 const Options& options = {}) {
  return detail::run_to_matrix(policy, detail::SourceRef(source), world, options);
}

template <QuantizePolicy P, SourceFor<P> S>
  requires ReplayableSource<S>
[[nodiscard]] QuantizedMatrix<P> quantize_matrix(const P& policy, S&& source, const Options& options = {}) {
  return detail::run_to_matrix(policy, detail::SourceRef(source), CommunicatorRef::alone(), options);
}

template <PackPolicy P, SourceFor<P> S>
[[nodiscard]] QuantizedMatrix<P> quantize_matrix(const P& policy, S&& source, CommunicatorRef world, const Cuts& cuts,
                                                 const PackOptions& options = {}) {
  return detail::run_to_matrix(policy, detail::SourceRef(source), world, {cuts, options});
}

template <PackPolicy P, SourceFor<P> S>
[[nodiscard]] QuantizedMatrix<P> quantize_matrix(const P& policy, S&& source, const Cuts& cuts,
                                                 const PackOptions& options = {}) {
  return detail::run_to_matrix(policy, detail::SourceRef(source), CommunicatorRef::alone(), {cuts, options});
}

template <SourceFor<Host> S>
  requires ReplayableSource<S>
[[nodiscard]] QuantizedMatrix<Host> quantize_matrix(S&& source, CommunicatorRef world, const Options& options = {}) {
  return detail::run_to_matrix(Host(), detail::SourceRef(source), world, options);
}

template <SourceFor<Host> S>
  requires ReplayableSource<S>
[[nodiscard]] QuantizedMatrix<Host> quantize_matrix(S&& source, const Options& options = {}) {
  return detail::run_to_matrix(Host(), detail::SourceRef(source), CommunicatorRef::alone(), options);
}

template <SourceFor<Host> S>
[[nodiscard]] QuantizedMatrix<Host> quantize_matrix(S&& source, CommunicatorRef world, const Cuts& cuts,
                                                    const PackOptions& options = {}) {
  return detail::run_to_matrix(Host(), detail::SourceRef(source), world, {cuts, options});
}

template <SourceFor<Host> S>
[[nodiscard]] QuantizedMatrix<Host> quantize_matrix(S&& source, const Cuts& cuts, const PackOptions& options = {}) {
  return detail::run_to_matrix(Host(), detail::SourceRef(source), CommunicatorRef::alone(), {cuts, options});
}

// As `quantize_matrix`, into pages on disk. The file is always made anew, and if the call throws, `store.path` keeps
// what it had. Each worker needs a path of its own, and no file is put in place until all have been written.

template <QuantizePolicy P, SourceFor<P> S>
  requires ReplayableSource<S>
PagedQuantizedMatrix quantize_paged(const P& policy, S&& source, const StoreOptions& store, CommunicatorRef world,
                                    const Options& options = {}) {
  return detail::run_to_file(policy, detail::SourceRef(source), store, world, options);
}

template <QuantizePolicy P, SourceFor<P> S>
  requires ReplayableSource<S>
PagedQuantizedMatrix quantize_paged(const P& policy, S&& source, const StoreOptions& store,
                                    const Options& options = {}) {
  return detail::run_to_file(policy, detail::SourceRef(source), store, CommunicatorRef::alone(), options);
}

template <PackPolicy P, SourceFor<P> S>
PagedQuantizedMatrix quantize_paged(const P& policy, S&& source, const StoreOptions& store, CommunicatorRef world,
                                    const Cuts& cuts, const PackOptions& options = {}) {
  return detail::run_to_file(policy, detail::SourceRef(source), store, world, {cuts, options});
}

template <PackPolicy P, SourceFor<P> S>
PagedQuantizedMatrix quantize_paged(const P& policy, S&& source, const StoreOptions& store, const Cuts& cuts,
                                    const PackOptions& options = {}) {
  return detail::run_to_file(policy, detail::SourceRef(source), store, CommunicatorRef::alone(), {cuts, options});
}

template <SourceFor<Host> S>
  requires ReplayableSource<S>
PagedQuantizedMatrix quantize_paged(S&& source, const StoreOptions& store, CommunicatorRef world,
                                    const Options& options = {}) {
  return detail::run_to_file(Host(), detail::SourceRef(source), store, world, options);
}

template <SourceFor<Host> S>
  requires ReplayableSource<S>
PagedQuantizedMatrix quantize_paged(S&& source, const StoreOptions& store, const Options& options = {}) {
  return detail::run_to_file(Host(), detail::SourceRef(source), store, CommunicatorRef::alone(), options);
}

template <SourceFor<Host> S>
PagedQuantizedMatrix quantize_paged(S&& source, const StoreOptions& store, CommunicatorRef world, const Cuts& cuts,
                                    const PackOptions& options = {}) {
  return detail::run_to_file(Host(), detail::SourceRef(source), store, world, {cuts, options});
}

template <SourceFor<Host> S>
PagedQuantizedMatrix quantize_paged(S&& source, const StoreOptions& store, const Cuts& cuts,
                                    const PackOptions& options = {}) {
  return detail::run_to_file(Host(), detail::SourceRef(source), store, CommunicatorRef::alone(), {cuts, options});
}

// Counts how rows fall into the bins of given cuts, for `population_stability`. It makes one pass and keeps no bins.

template <PackPolicy P, SourceFor<P> S>
[[nodiscard]] BinCounts count_bins(const P& policy, S&& source, const Cuts& cuts, const PackOptions& options = {}) {
  return detail::run_to_counts(policy, detail::SourceRef(source), cuts, options);
}

template <SourceFor<Host> S>
[[nodiscard]] BinCounts count_bins(S&& source, const Cuts& cuts, const PackOptions& options = {}) {
  return detail::run_to_counts(Host(), detail::SourceRef(source), cuts, options);
}

/// The same of rows that are already binned.
template <PackPolicy P>
[[nodiscard]] BinCounts count_bins(const QuantizedMatrix<P>& matrix) {
  return count_bins(*matrix.ellpack());
}

/// One worker's part of a table split by columns.
template <DevicePolicy P>
struct ColumnPart {
  ColumnSplit cuts;
  std::optional<Ellpack<P>> page;  ///< Under `cuts.own`; empty if the worker has no columns.
};

/// Column split. Each worker gives every row of its own columns; one that has none gives a source with no batches.
/// `categorical` and `per_feature` number the worker's own columns from 0. Other options must be alike.
template <QuantizePolicy P, SourceFor<P> S>
  requires ReplayableSource<S>
[[nodiscard]] ColumnPart<P> quantize_columns(const P& policy, S&& source, CommunicatorRef world,
                                             const Options& options = {}) {
  detail::agree_on_options(world, {.max_bin = options.max_bin,
                                   .max_error = options.max_error,
                                   .missing = options.missing,
                                   .absent = options.absent,
                                   .exact = options.exact});
  std::optional<Ellpack<P>> page;
  together(world, [&] {
    if (detail::has_batches(source)) page.emplace(quantize(policy, source, options));
  });
  const std::optional<Cuts> own = page ? std::optional(page->cuts()) : std::nullopt;
  return {detail::join_cuts(world, own, page ? page->rows() : 0), std::move(page)};
}

template <SourceFor<Host> S>
  requires ReplayableSource<S>
[[nodiscard]] ColumnPart<Host> quantize_columns(S&& source, CommunicatorRef world, const Options& options = {}) {
  return quantize_columns(Host(), source, world, options);
}

}  // namespace quantbin
