module;
#include <algorithm>
#include <cmath>
#include <limits>
#include <quantbin/api/batch.hpp>
#include <quantbin/api/function_ref.hpp>
#include <quantbin/api/summary.hpp>
#include <vector>

module quantbin.sketch;

import quantbin.core;
import quantbin.policies;

namespace quantbin::detail {

RowMass mass_of(const SummaryTable& table, std::uint64_t feature) {
  if (feature >= table.features()) return {};
  return {table.headers[feature].present, table.weight(feature), table.headers[feature].drift};
}

void append_zeros(SummaryTable& table, FeatureType type, RowMass all, RowMass stored, bool weigh) {
  // A push that ran out of memory may have counted its cells but not its rows.
  SummaryHeader header{.present = all.rows - std::min(all.rows, stored.rows)};
  auto weight = static_cast<double>(header.present);
  if (type.kind == FeatureKind::numeric && header.present != 0) {
    header.drift = all.drift + stored.drift;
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

std::vector<float> mark_weightless(const BatchView& batch, Fetch fetch) {
  std::vector<float> marks;
  if (!batch.weighted()) return marks;
  const HostArray weights(batch.row_data.weights, batch.space, fetch);
  const HostArray hessians(batch.row_data.hessians, batch.space, fetch);
  for (std::uint64_t row = 0; row < batch.rows; ++row) {
    if (row_weight(weights.view(), hessians.view(), row) > 0) continue;
    marks.resize(batch.rows);
    marks[row] = 1;
  }
  return marks;
}

}  // namespace quantbin::detail
