#pragma once

#include <quantbin/host/read/tile.hpp>
#include <quantbin/host/sketch/bin_chooser.hpp>
#include <quantbin/host/sketch/feature_summary.hpp>

namespace quantbin::host {

/// One thread's working memory.
struct SketchScratch {
  explicit SketchScratch(const Host& its_policy)
      : policy(its_policy),
        summarizer(policy),
        chooser(policy),
        tiles(policy),
        sparse(policy),
        keys(policy),
        weights(policy),
        entries(policy) {}

  /// The run with weight 0 for its missing cells. Its keys are those of a column's rows from `first_row`.
  template <class Key>
  RawRun<Key> without_missing_weights(RawRun<Key> run, const ColumnView& column, std::uint64_t first_row,
                                      const detail::MissingKeys& missing) {
    if (run.weights == nullptr || run.missing == 0) return run;
    double* masked = weights.ensure(run.keys.size());
    const bool marks_are_missing = mark_missing(run.keys, static_cast<Key>(~Key{0})) == run.missing;
    for (std::size_t i = 0; i < run.keys.size(); ++i) {
      const bool absent =
          marks_are_missing ? run.keys[i] == ~Key{0} : is_missing(run.keys[i], column, first_row + i, missing);
      masked[i] = run.weights[i] * static_cast<int>(!absent);
    }
    run.weights = masked;
    return run;
  }

  /// Sorts all the values of a feature, and applies the rule for cuts to them. In exact mode `exact` is the range of
  /// the weights, which are then summed as integers if 128 bits hold them. Otherwise it is null.
  template <class Key>
  FeatureBins cut_run(RawRun<Key> run, detail::FeatureRule rule, const detail::WeightRange* exact) {
    const bool weighs = run.weights != nullptr && !rule.categorical;
    if (weighs && exact != nullptr && WholeRanks::hold(*exact, run.keys.size()))
      return chooser.choose_exactly(summarizer.exact_values(run, exact->lowest_place), rule);
    const DistinctValues<Key> values = summarizer.distinct_values(run, rule);
    FeatureBins bins = chooser.choose(values, values.header, rule);
    bins.facts.is_exact = !weighs;
    return bins;
  }

  Host policy;
  Summarizer summarizer;
  BinChooser chooser;
  TileReader tiles;
  SparseReader sparse;
  Buffer<std::uint64_t, Host> keys;
  Buffer<double, Host> weights;
  Buffer<SummaryEntry, Host> entries;
  detail::SketchRoutes routes;  ///< Of this thread's work.
};

}  // namespace quantbin::host
