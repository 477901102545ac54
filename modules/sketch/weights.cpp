module;
#include <optional>
#include <quantbin/api/batch.hpp>
#include <quantbin/api/function_ref.hpp>
#include <quantbin/api/message.hpp>
#include <span>
#include <vector>

module quantbin.sketch;

import quantbin.core;
import quantbin.policies;

namespace quantbin::detail {

std::vector<double> GroupCounter::weigh(const BatchView& batch, std::span<const double> group_weights, Fetch fetch) {
  if (batch.row_data.groups.empty()) throw DataError("group weights were given, but a batch has no group ids");
  if (!batch.row_data.weights.empty()) throw DataError("rows may have their own weights or their group's, not both");
  const HostArray ids(batch.row_data.groups, batch.space, fetch);
  std::vector<double> weights(batch.rows);
  for (std::uint64_t row = 0; row < batch.rows; ++row) {
    const auto id = ids.view().as<std::int64_t>(row);
    if (current_id_ != id) ++groups_;
    current_id_ = id;
    weights[row] = groups_ <= group_weights.size() ? group_weights[groups_ - 1] : 0;
  }
  return weights;
}

void GroupCounter::check(std::span<const double> group_weights) const {
  if (group_weights.empty() || group_weights.size() == groups_) return;
  throw DataError(message("{} group weights were given for {} groups", group_weights.size(), groups_));
}

}  // namespace quantbin::detail
