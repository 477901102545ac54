module;
#include <cstdint>
#include <quantbin/api/internals.hpp>
#include <quantbin/api/summary.hpp>
#include <utility>
#include <vector>

export module quantbin.cuts:make;

import quantbin.core;
import quantbin.sketch;
import :cuts;

export namespace quantbin {

struct CutOptions {
  std::uint32_t max_bin = 0;  ///< If not 0, a ceiling on every numeric feature's. It may not exceed the sketch's.
};

namespace detail {

/// The bins that the rule is to place in each feature: its `max_bin`, less its forced cuts.
std::vector<FeatureRule> cut_rules(const Schema& schema, const Options& options, CutOptions cut_options);

/// Adds names, strings and forced cuts to the bins that the rule chose.
Cuts assemble_cuts(const Schema& schema, const Options& options, CutOptions cut_options, ChosenBins chosen);

template <SketchPolicy P>
Cuts choose_cuts(Sketcher<P>& sketch, CutOptions options = {}) {
  const Monitor monitor(sketch.options().control, Stage::cuts);
  ChosenBins chosen = sketch.choose_bins(cut_rules(sketch.schema(), sketch.options(), options));
  return assemble_cuts(sketch.schema(), sketch.options(), options, std::move(chosen));
}

}  // namespace detail

/// The cuts of all that the sketch has seen so far. The sketch can go on taking rows.
template <SketchPolicy P>
[[nodiscard]] Cuts make_cuts(Sketch<P>& sketch, CutOptions options = {}) {
  return detail::choose_cuts(detail::internals(sketch), options);
}

template <SketchPolicy P>
[[nodiscard]] Cuts make_cuts(Sketch<P>&& sketch, CutOptions options = {}) {
  return make_cuts(sketch, options);
}

}  // namespace quantbin
