module;
#include <algorithm>
#include <cstdint>
#include <quantbin/api/batch.hpp>
#include <quantbin/api/function_ref.hpp>
#include <quantbin/host/operations.hpp>
#include <utility>
#include <vector>

export module quantbin.pipeline:quantize;

import quantbin.core;
import quantbin.policies;
import quantbin.sketch;
import quantbin.cuts;
import quantbin.pages;
import :passes;

export namespace quantbin {

template <class P>
concept QuantizePolicy = SketchPolicy<P> && PackPolicy<P>;

namespace detail {

/// All that the last pass needs to pack straight into the final page.
struct Survey {
  Cuts cuts;
  std::uint64_t rows;
  PageShape shape;
};

/// Makes every pass before the packing one. `observe` sees each batch of the first, once it has been checked.
template <SketchPolicy P, ReplayableSource S>
Survey survey(const P& policy, Passes<P, S>& passes, const Options& options, BatchConsumer observe) {
  Sketch<P> sketch(policy, options, ViewBatch<S> ? SketchUse::sole_batch : SketchUse::final);
  {
    Monitor monitor(options.control, Stage::sketch, passes.rows());
    passes.run([&](const BatchView& batch) {
      sketch.push(batch, monitor);
      observe(batch);
    });
  }
  Survey result{make_cuts(sketch), sketch.rows(), {sketch.schema().longest_row, false}};
  for (const FeatureStats& stats : result.cuts.data().stats) result.shape.missing |= stats.present < result.rows;
  return result;
}

/// The packing pass, into one page.
template <PackPolicy P, ReplayableSource S>
Ellpack<P> pack_surveyed(const P& policy, Passes<P, S>& passes, const Survey& found, const Control& control) {
  Monitor monitor(control, Stage::pack, found.rows);
  EllpackBuilder<P> builder(policy, found.cuts);
  builder.reserve(found.rows, found.shape);
  passes.run([&](const BatchView& batch) { builder.append(batch, monitor); });
  return builder.finish();
}

}  // namespace detail

/// Makes cuts in a first pass over the source and packs its bins in a second. Returns when the page is complete.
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
