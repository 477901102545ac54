module;
#include <cstdint>
#include <optional>
#include <quantbin/api/batch.hpp>
#include <span>
#include <vector>

export module quantbin.sketch:weights;

import quantbin.core;
import quantbin.policies;

export namespace quantbin::detail {

/// Numbers ranking groups as their rows go by. A group may span batches.
class GroupCounter {
 public:
  /// Each row's weight. Groups beyond the list weigh 0 until `check` reports them.
  std::vector<double> weigh(const BatchView& batch, std::span<const double> group_weights, Fetch fetch);

  /// Throws `DataError` unless there was a group for each weight, or there are no weights.
  void check(std::span<const double> group_weights) const;

 private:
  std::optional<std::int64_t> current_id_;
  std::uint64_t groups_ = 0;
};

/// Gives batches, in order, the weights of their groups.
template <DevicePolicy P>
class GroupWeights {
 public:
  explicit GroupWeights(const P& policy) : on_device_(policy) {}

  /// The batch itself if `group_weights` is empty. Otherwise the result borrows from this object until the next call.
  BatchView apply(BatchView batch, std::span<const double> group_weights) {
    if (group_weights.empty() || batch.rows == 0) return batch;
    const P policy = on_device_.policy();
    on_host_ = counter_.weigh(batch, group_weights, Fetcher<P>{&policy, batch.space});
    if (batch.space == MemorySpace::device) on_device_ = Buffer<double, P>(policy, on_host_);
    batch.row_data.weights =
        ArrayView::of(batch.space == MemorySpace::device ? on_device_.data() : on_host_.data(), batch.rows);
    return batch;
  }

  void check(std::span<const double> group_weights) const { counter_.check(group_weights); }

 private:
  GroupCounter counter_;
  std::vector<double> on_host_;
  Buffer<double, P> on_device_;
};

}  // namespace quantbin::detail
