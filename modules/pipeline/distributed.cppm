module;
#include <cstdint>
#include <optional>
#include <quantbin/api/batch.hpp>
#include <quantbin/api/function_ref.hpp>
#include <quantbin/host/operations.hpp>
#include <type_traits>
#include <utility>

/// `quantize` for a table that is split between workers.
export module quantbin.pipeline:distributed;

import quantbin.core;
import quantbin.policies;
import quantbin.cuts;
import quantbin.pages;
import quantbin.workers;
import :passes;
import :survey;
import :quantize;

export namespace quantbin {

/// Row split. Each worker gives its own rows, perhaps none, and gets their page under the cuts of all rows; its
/// `first_row` counts the rows of lower ranks. Options must be alike, but for `control` and `group_weights`.
template <QuantizePolicy P, SourceFor<P> S>
  requires ReplayableSource<S>
[[nodiscard]] Ellpack<P> quantize(const P& policy, S&& source, CommunicatorRef world, const Options& options = {}) {
  detail::Passes<P, std::remove_reference_t<S>> passes(policy, source, options);
  const detail::Survey found = detail::survey(policy, passes, options, [](const BatchView&) {}, world);
  std::optional<Ellpack<P>> page;
  together(world, [&] { page.emplace(detail::pack_surveyed(policy, passes, found, options.control)); });
  return std::move(*page);
}

template <SourceFor<Host> S>
  requires ReplayableSource<S>
[[nodiscard]] Ellpack<Host> quantize(S&& source, CommunicatorRef world, const Options& options = {}) {
  return quantize(Host(), source, world, options);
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
