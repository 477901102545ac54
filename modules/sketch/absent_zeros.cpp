module;
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <memory>
#include <quantbin/api/batch.hpp>
#include <quantbin/api/function_ref.hpp>
#include <quantbin/api/operations.hpp>
#include <quantbin/api/policy.hpp>
#include <quantbin/api/summary.hpp>
#include <quantbin/host/host.hpp>
#include <span>
#include <utility>
#include <vector>

#include QUANTBIN_POLICY_HEADER

module quantbin.sketch;

import quantbin.core;

namespace quantbin::detail {

namespace {

RowTotals totals_of(const SummaryTable& table, std::uint64_t feature) {
  if (feature >= table.features()) return {};
  return {table.headers[feature].present, table.weight(feature), table.headers[feature].drift};
}

/// Appends a feature whose summary is a zero for each row of `all` that is not in `stored`. `weigh` says whether any
/// of those rows has a positive weight, which rounding may hide.
void append_zeros(SummaryTable& table, FeatureType type, RowTotals all, RowTotals stored, bool weigh) {
  // A push that ran out of memory may have counted its cells but not its rows.
  SummaryHeader header{.present = all.rows - std::min(all.rows, stored.rows)};
  auto weight = static_cast<double>(header.present);
  if (type.kind == FeatureKind::numeric && header.present != 0) {
    header.drift = all.rounding_error + stored.rounding_error;
    // Sums that overflow have no difference. Passing the whole on has the feature refused for its weight.
    const double difference = std::isinf(header.drift) ? all.weight : all.weight - stored.weight;
    // A normal number where the rounding allows, since a program built with -ffast-math takes denormals for 0.
    using Limits = std::numeric_limits<double>;
    weight = weigh ? std::max(difference, std::clamp(header.drift, Limits::denorm_min(), Limits::min())) : 0;
  }
  if (weight > 0) table.entries.push_back({zero_key(type.domain), 0, weight, weight});
  table.offsets.push_back(table.entries.size());
  table.headers.push_back(header);
  table.domains.push_back(type.domain);
}

/// The totals of the rows that store each feature, and of all rows.
struct RowSums {
  SummaryTable stored;
  RowTotals all;
};

}  // namespace

/// Weighs all rows, and those that store a cell for each feature.
template <SketchPolicy P>
struct AbsentZeros<P>::RowWeigher {
  explicit RowWeigher(const P& policy) : stored(policy), all(policy), zero(policy, 1) {
    const FeatureRule rule{2, false};
    all.set_rules({&rule, 1});
    policy.zero(zero.data(), zero.bytes());
  }

  void push(BatchView batch, std::span<const FeatureRule> rules) {
    const MissingKeys none;
    batch.sparse.values = ArrayView::of(zero.data(), batch.sparse.values.size, 0);
    stored.set_rules(rules);
    stored.push(batch, none, {1, 1, 0}, {});
    batch.layout = BatchLayout::dense;
    batch.cols = 1;
    batch.dense = {ArrayView::of(zero.data(), batch.rows, 0), 1, 0};
    all.push(batch, none, {1, 1, 0}, {});
  }

  RowSums sums() {
    return {copy_table(zero.policy(), stored.view()), totals_of(copy_table(zero.policy(), all.view()), 0)};
  }

  Summaries<P> stored;
  Summaries<P> all;
  Buffer<float, P> zero;
};

template <SketchPolicy P>
AbsentZeros<P>::AbsentZeros(AbsentZeros&&) noexcept = default;

template <SketchPolicy P>
AbsentZeros<P>& AbsentZeros<P>::operator=(AbsentZeros&&) noexcept = default;

template <SketchPolicy P>
AbsentZeros<P>::~AbsentZeros() = default;

template <SketchPolicy P>
AbsentZeros<P>::AbsentZeros(P policy) : policy_(std::move(policy)) {}

template <SketchPolicy P>
void AbsentZeros<P>::push(BatchView batch, std::span<const FeatureRule> rules) {
  if (!recent_) recent_ = std::make_unique<RowWeigher>(policy_);
  recent_->push(batch, rules);
  if (!batch.weighted()) return;
  Buffer<float, P> marks(policy_, batch.rows);
  if (!RowValues<P>::mark_weightless(policy_, batch, marks.data())) return;
  batch.row_data = {.weights = ArrayView::of(marks.span())};
  if (!weightless_) weightless_ = std::make_unique<RowWeigher>(policy_);
  weightless_->push(batch, rules);
}

template <SketchPolicy P>
void AbsentZeros<P>::hand_out(const Schema& schema, FunctionRef<void(const SummaryTable&)> consume) {
  if (recent_ || (settled_.rows != 0 && settled_features_ != schema.types.size())) {
    const RowSums recent = recent_ ? recent_->sums() : RowSums();
    const RowSums weightless = weightless_ ? weightless_->sums() : RowSums();
    SummaryTable zeros;
    for (std::uint64_t f = 0; f < schema.types.size(); ++f) {
      const RowTotals earlier = f < settled_features_ ? RowTotals() : settled_;
      const RowTotals stored = totals_of(recent.stored, f);
      const double absent_weightless = weightless.all.weight - totals_of(weightless.stored, f).weight;
      append_zeros(zeros, schema.types[f], recent.all + earlier, stored,
                   earlier.weight > 0 || static_cast<double>(recent.all.rows - stored.rows) > absent_weightless + 0.5);
    }
    consume(zeros);
    settled_ = settled_ + recent.all;
    recent_.reset();
    weightless_.reset();
  }
  settled_features_ = schema.types.size();
}

template <SketchPolicy P>
SummaryTable AbsentZeros<P>::merge(const Schema& schema, RowTotals rows, std::uint64_t width) {
  settled_ = settled_ + rows;
  SummaryTable zeros;
  for (std::uint64_t f = 0; f < schema.types.size(); ++f) {
    const RowTotals absent = schema.feature_in(f) < width ? RowTotals() : rows;
    append_zeros(zeros, schema.types[f], absent, {}, absent.weight > 0);
  }
  return zeros;
}

template class AbsentZeros<QUANTBIN_POLICY>;

}  // namespace quantbin::detail
