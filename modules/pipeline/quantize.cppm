module;
#include <cstdint>
#include <quantbin/api/batch.hpp>
#include <quantbin/api/function_ref.hpp>
#include <quantbin/host/operations.hpp>
#include <type_traits>

export module quantbin.pipeline:quantize;

import quantbin.core;
import quantbin.policies;
import quantbin.sketch;
import quantbin.cuts;
import quantbin.pages;
import quantbin.exact;
import :passes;
import :survey;

export namespace quantbin {

/// A policy that every stage takes: `Host` or `Cuda`.
template <class P>
concept QuantizePolicy = SketchPolicy<P> && detail::ExactPolicy<P> && PackPolicy<P>;

namespace detail {

/// The packing pass, into one page.
template <PackPolicy P, ReplayableSource S>
Ellpack<P> pack_surveyed(const P& policy, Passes<P, S>& passes, const Survey& found, const Control& control) {
  Monitor monitor(control, Stage::pack, found.rows);
  EllpackBuilder<P> builder(policy, found.cuts, {.first_row = found.first_row});
  builder.reserve(found.rows, found.shape);
  passes.run([&](const BatchView& batch) { builder.append(batch, monitor); });
  return builder.finish();
}

}  // namespace detail

/// Makes cuts in a first pass over the source and packs its bins in a second; exact mode makes more between
/// them. Returns when the page is complete.
template <QuantizePolicy P, SourceFor<P> S>
  requires ReplayableSource<S>
[[nodiscard]] Ellpack<P> quantize(const P& policy, S&& source, const Options& options = {}) {
  detail::Passes<P, std::remove_reference_t<S>> passes(policy, source, options);
  const detail::Survey found = detail::survey(policy, passes, options, [](const BatchView&) {});
  return detail::pack_surveyed(policy, passes, found, options.control);
}

/// Packs the source's bins under given cuts, in one pass.
template <PackPolicy P, SourceFor<P> S>
[[nodiscard]] Ellpack<P> quantize(const P& policy, S&& source, const Cuts& cuts, const PackOptions& options = {}) {
  EllpackBuilder<P> builder(policy, cuts, options);
  builder.append(source);
  return builder.finish();
}

template <SourceFor<Host> S>
  requires ReplayableSource<S>
[[nodiscard]] Ellpack<Host> quantize(S&& source, const Options& options = {}) {
  return quantize(Host(), source, options);
}

template <SourceFor<Host> S>
[[nodiscard]] Ellpack<Host> quantize(S&& source, const Cuts& cuts, const PackOptions& options = {}) {
  return quantize(Host(), source, cuts, options);
}

}  // namespace quantbin
