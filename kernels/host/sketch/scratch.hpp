#pragma once

#include <quantbin/host/read/tile.hpp>
#include <quantbin/host/sketch/bin_chooser.hpp>
#include <quantbin/host/sketch/bucket_select.hpp>
#include <quantbin/host/sketch/feature_summary.hpp>

namespace quantbin::host {

/// One thread's working memory.
struct SketchScratch {
  explicit SketchScratch(const Host& its_policy)
      : policy(its_policy),
        summarizer(policy),
        selector(policy),
        chooser(policy),
        tiles(policy),
        sparse(policy),
        keys(policy),
        weights(policy),
        entries(policy) {}

  /// The run of a column's present cells, given the loaded keys and any weights of its rows from `first_row`.
  template <class Key>
  RawRun<Key> present_cells(const ColumnPiece<Key>& loaded, const double* row_weights, const ChunkedBatch& batch,
                            const detail::MissingKeys& missing) {
    if (row_weights == nullptr || loaded.missing == 0) return {loaded.present(), row_weights};
    const std::span<Key> all = loaded.keys;
    weights.ensure(all.size());
    if (mark_missing(all, ~Key{0}) == loaded.missing)
      return {all.first(drop_key(all, row_weights, weights.data(), ~Key{0}).kept), weights.data()};
    std::size_t kept = 0;
    batch.for_each_chunk(loaded.first_row, all.size(), [&](ChunkRows chunk) {
      const ColumnView column = chunk.batch->column(loaded.col);
      for (std::size_t row = 0, i = chunk.first_of_all - loaded.first_row; row < chunk.count; ++row, ++i) {
        if (is_missing(all[i], column, chunk.first + row, missing)) continue;
        all[kept] = all[i];
        weights.data()[kept++] = row_weights[i];
      }
    });
    return {all.first(kept), weights.data()};
  }

  /// Applies the rule for cuts to all the values of a feature, which it may reorder. In exact mode `exact` is the range
  /// of the weights, which are then summed without rounding if 128 bits hold them. Otherwise it is null.
  template <class Key>
  FeatureBins cut_run(RawRun<Key> run, detail::FeatureRule rule, const detail::WeightRange* exact) {
    const bool weighs = run.weights != nullptr && !rule.categorical;
    const bool is_whole = weighs && exact != nullptr && WholeRanks::hold(*exact, run.keys.size());
    // The rule doubles ranks, multiplies them by a number of bins, and adds two such products.
    const bool fits_doubles = is_whole && WholeRanks::fit_doubles(*exact, {run.weights, run.keys.size()},
                                                                  2 + detail::bit_width(rule.max_bin));
    if (is_whole && !fits_doubles) {
      const auto selected = selector.select_exactly(run, rule.max_bin, *exact, summarizer);
      if (selected) routes.selected_cells += run.keys.size();
      return chooser.choose_exactly(selected ? *selected : summarizer.exact_values(run, *exact), rule);
    }
    const auto selected = rule.categorical ? std::nullopt : selector.select(run, rule.max_bin, summarizer);
    if (selected) routes.selected_cells += run.keys.size();
    DistinctValues<Key> values = selected ? *selected : summarizer.distinct_values(run, rule);
    if (fits_doubles) values.header.drift = 0;
    FeatureBins bins = chooser.choose(values, values.header, rule);
    bins.facts.is_exact = !weighs || fits_doubles;
    return bins;
  }

  Host policy;
  Summarizer summarizer;
  BucketSelector selector;
  BinChooser chooser;
  TileReader tiles;
  SparseReader sparse;
  Buffer<std::uint64_t, Host> keys;
  Buffer<double, Host> weights;
  Buffer<SummaryEntry, Host> entries;
  detail::SketchRoutes routes;  ///< Of this thread's work.
};

}  // namespace quantbin::host
