module;
#include <cstdint>
#include <optional>
#include <quantbin/api/batch.hpp>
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

/// Appends a feature whose summary is a zero for each row of `all` that is not in `stored`.
void append_zeros(SummaryTable& table, FeatureType type, RowMass all, RowMass stored);

template <SketchPolicy P>
class AbsentZeros {
 public:
  explicit AbsentZeros(P policy) : policy_(std::move(policy)) {}

  /// Takes in a sparse batch in the policy's memory.
  void push(BatchView batch, std::span<const FeatureRule> rules) {
    if (!recent_) recent_.emplace(policy_);
    const MissingKeys none;
    batch.sparse.values = ArrayView::of(recent_->zero.data(), batch.sparse.values.size, 0);
    recent_->stored.set_rules(rules);
    recent_->stored.push(batch, none, {1, 1, 0});
    batch.layout = BatchLayout::dense;
    batch.cols = 1;
    batch.dense = {ArrayView::of(recent_->zero.data(), batch.rows, 0), 1, 0};
    recent_->all.push(batch, none, {1, 1, 0});
  }

  /// The zeros not yet handed out, if any: those of recent batches, and of all rows for new features.
  std::optional<SummaryTable> take(const Schema& schema) {
    const std::uint64_t old_features = std::exchange(settled_features_, schema.types.size());
    if (!recent_ && (settled_.rows == 0 || old_features == settled_features_)) return std::nullopt;
    const SummaryTable stored = recent_ ? copy_table(policy_, recent_->stored.view()) : SummaryTable();
    const RowMass all = recent_ ? mass_of(copy_table(policy_, recent_->all.view()), 0) : RowMass();
    SummaryTable zeros;
    for (std::uint64_t f = 0; f < schema.types.size(); ++f) {
      append_zeros(zeros, schema.types[f], f < old_features ? all : all + settled_, mass_of(stored, f));
    }
    settled_ = settled_ + all;
    recent_.reset();
    return zeros;
  }

  /// The sparse rows whose zeros have been handed out.
  [[nodiscard]] RowMass settled() const { return settled_; }
  void add_settled(RowMass mass) { settled_ = settled_ + mass; }

 private:
  struct Recent {
    explicit Recent(const P& policy) : stored(policy), all(policy), zero(policy, 1) {
      const FeatureRule rule{2, false};
      all.set_rules({&rule, 1});
      policy.zero(zero.data(), zero.bytes());
    }
    typename P::Summaries stored;
    typename P::Summaries all;
    Buffer<float, P> zero;
  };

  P policy_;
  std::optional<Recent> recent_;
  RowMass settled_;
  std::uint64_t settled_features_ = 0;
};

}  // namespace quantbin::detail
