module;
#include <cstddef>
#include <cstdint>
#include <quantbin/api/batch.hpp>
#include <quantbin/api/function_ref.hpp>
#include <quantbin/api/summary.hpp>
#include <quantbin/host/host.hpp>
#include <quantbin/host/layouts/sorted_columns.hpp>
#include <span>
#include <utility>
#include <vector>

#include QUANTBIN_POLICY_HEADER

module quantbin.quantize;

import quantbin.core;
import quantbin.sketch;

namespace quantbin {

namespace {

void refuse_exact(const Options& options) {
  if (options.exact) throw UsageError("resketch has no exact mode; give the batches their hessians, and quantize them");
}

}  // namespace

template <SketchPolicy P>
void SortedColumns::read(const P& policy, detail::SourceRef source, const Options& options) {
  refuse_exact(options);
  options_ = detail::checked(source.complete(options));
  options_.control = {};
  const bool weighs = detail::caps_categories(options_);
  if (!weighs) options_.group_weights.clear();
  detail::Monitor monitor(options.control, Stage::sketch, source.declared_rows());
  // Checks the batches, and learns the features' kinds, domains and strings, and the weights of capped categories.
  detail::Sketcher<P> checker(policy, options_, detail::SketchUse::final);
  detail::OwnMissing<P> own_missing(policy);
  detail::TimeColumns times;
  MetadataBuilder metadata(options.group_weights);
  source.for_each_batch([&](BatchView batch) {
    const std::uint64_t first_row = checker.rows();
    batch.row_data = {.weights = batch.row_data.weights, .groups = batch.row_data.groups};
    metadata.push(policy, batch);
    if (!weighs) batch.row_data = {};
    checker.push(batch, monitor);
    collect(own_missing.apply(times.apply(batch), options_.per_feature), first_row,
            detail::Fetcher<P>{&policy, batch.space});
  });
  checker.drop_slots();
  checker.list_category_weights();
  schema_ = checker.finish();
  weights_ = metadata.finish().row_weights();
  detail::sort_columns(host_, columns_, schema_.types);
  std::vector<detail::FeatureRule> rules(columns_.size());
  for (std::size_t f = 0; f < rules.size(); ++f) rules[f] = schema_.rule(f, options_);
  detail::divide_columns(host_, columns_, rules, rows(), detail::error_budget(options_));
}

template <SketchPolicy P>
Cuts detail::resketch_source(const P& policy, SourceRef source, const ArrayView& hessians, const Options& options) {
  refuse_exact(options);
  std::vector<std::byte> copy;
  ArrayView on_host;
  Sketcher<P> sketch(policy, source.complete(options),
                     source.single_batch() ? SketchUse::single_batch : SketchUse::final);
  std::uint64_t rows = 0;
  {
    Monitor monitor(options.control, Stage::sketch, hessians.size);
    source.for_each_batch([&](BatchView batch) {
      rows += batch.rows;
      if (rows > hessians.size) return;
      if (batch.space != P::space && on_host.empty())
        on_host = fetch_array(hessians, P::space, Fetcher<P>{&policy, P::space}, copy);
      batch.row_data.hessians = (batch.space == P::space ? hessians : on_host).slice(sketch.rows(), batch.rows);
      sketch.push(batch, monitor);
    });
  }
  check_hessian_count(hessians.size, rows);
  return sketch.last_cuts();
}

template void SortedColumns::read(const QUANTBIN_POLICY&, detail::SourceRef, const Options&);
template Cuts detail::resketch_source(const QUANTBIN_POLICY&, detail::SourceRef, const ArrayView&, const Options&);

}  // namespace quantbin
