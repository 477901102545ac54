module;
#include <cstdint>
#include <optional>
#include <quantbin/api/batch.hpp>
#include <quantbin/api/function_ref.hpp>
#include <quantbin/api/summary.hpp>
#include <span>
#include <utility>
#include <vector>

/// Absent sparse cells as zeros, without making them. A feature's zeros weigh what all rows weigh, less
/// the rows that store a cell for it; both sums are made by summarising a constant.
export module quantbin.sketch:zeros;

import quantbin.core;
import quantbin.policies;
import :schema;
import :table;

export namespace quantbin::detail {

/// Some rows, counted and weighed.
struct RowMass {
  std::uint64_t rows = 0;
  double weight = 0;
  double drift = 0;  ///< A bound on the rounding in `weight`.

  friend RowMass operator+(const RowMass& left, const RowMass& right) {
    return {left.rows + right.rows, left.weight + right.weight, left.drift + right.drift};
  }
};

RowMass mass_of(const SummaryTable& table, std::uint64_t feature);

/// Appends a feature whose summary is a zero for each row of `all` that is not in `stored`. `weigh` says whether any
/// of those rows has a positive weight, which rounding may hide.
void append_zeros(SummaryTable& table, FeatureType type, RowMass all, RowMass stored, bool weigh);

/// 1 for each row of weight 0 and 0 for the others; empty if there is no such row.
std::vector<float> mark_weightless(const BatchView& batch, Fetch fetch);

template <SketchPolicy P>
class AbsentZeros {
 public:
  explicit AbsentZeros(P policy) : policy_(std::move(policy)) {}

  /// Takes in a sparse batch in the policy's memory.
  void push(BatchView batch, std::span<const FeatureRule> rules) {
    if (!recent_) recent_.emplace(policy_);
    recent_->push(batch, rules);
    const std::vector<float> marks = mark_weightless(batch, Fetcher<P>{&policy_, batch.space});
    if (marks.empty()) return;
    const Buffer<float, P> resident(policy_, marks);
    batch.row_data = {.weights = ArrayView::of(resident.span())};
    if (!weightless_) weightless_.emplace(policy_);
    weightless_->push(batch, rules);
  }

  /// Gives `consume` the zeros not yet handed out, if any: those of recent batches, and of all rows for new features.
  /// If either throws, they are kept.
  void hand_out(const Schema& schema, FunctionRef<void(const SummaryTable&)> consume) {
    if (recent_ || (settled_.rows != 0 && settled_features_ != schema.types.size())) {
      const Sums recent = sums_of(recent_);
      const Sums weightless = sums_of(weightless_);
      SummaryTable zeros;
      for (std::uint64_t f = 0; f < schema.types.size(); ++f) {
        const RowMass earlier = f < settled_features_ ? RowMass() : settled_;
        const RowMass stored = mass_of(recent.stored, f);
        const double idle = weightless.all.weight - mass_of(weightless.stored, f).weight;
        append_zeros(zeros, schema.types[f], recent.all + earlier, stored,
                     earlier.weight > 0 || static_cast<double>(recent.all.rows - stored.rows) > idle + 0.5);
      }
      consume(zeros);
      settled_ = settled_ + recent.all;
      recent_.reset();
      weightless_.reset();
    }
    settled_features_ = schema.types.size();
  }

  /// The sparse rows whose zeros have been handed out.
  [[nodiscard]] RowMass settled() const { return settled_; }
  void add_settled(RowMass mass) { settled_ = settled_ + mass; }

 private:
  /// Weighs all rows, and those that store a cell for each feature.
  struct Scales {
    explicit Scales(const P& policy) : stored(policy), all(policy), zero(policy, 1) {
      const FeatureRule rule{2, false};
      all.set_rules({&rule, 1});
      policy.zero(zero.data(), zero.bytes());
    }

    void push(BatchView batch, std::span<const FeatureRule> rules) {
      const MissingKeys none;
      batch.sparse.values = ArrayView::of(zero.data(), batch.sparse.values.size, 0);
      stored.set_rules(rules);
      stored.push(batch, none, {1, 1, 0});
      batch.layout = BatchLayout::dense;
      batch.cols = 1;
      batch.dense = {ArrayView::of(zero.data(), batch.rows, 0), 1, 0};
      all.push(batch, none, {1, 1, 0});
    }

    typename P::Summaries stored;
    typename P::Summaries all;
    Buffer<float, P> zero;
  };

  struct Sums {
    SummaryTable stored;
    RowMass all;
  };

  Sums sums_of(std::optional<Scales>& scales) const {
    if (!scales) return {};
    return {copy_table(policy_, scales->stored.view()), mass_of(copy_table(policy_, scales->all.view()), 0)};
  }

  P policy_;
  std::optional<Scales> recent_;
  std::optional<Scales> weightless_;  ///< Its weights count the recent rows of weight 0.
  RowMass settled_;
  std::uint64_t settled_features_ = 0;
};

}  // namespace quantbin::detail
