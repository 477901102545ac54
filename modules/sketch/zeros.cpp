module;
#include <algorithm>
#include <cmath>
#include <quantbin/api/summary.hpp>
#include <vector>

module quantbin.sketch;

import quantbin.core;

namespace quantbin::detail {

RowMass mass_of(const SummaryTable& table, std::uint64_t feature) {
  if (feature >= table.features()) return {};
  return {table.headers[feature].present, table.weight(feature), table.headers[feature].drift};
}

void append_zeros(SummaryTable& table, FeatureType type, RowMass all, RowMass stored) {
  // A push that ran out of memory may have counted its cells but not its rows.
  SummaryHeader header{.present = all.rows - std::min(all.rows, stored.rows)};
  auto weight = static_cast<double>(header.present);
  if (type.kind == FeatureKind::numeric && header.present != 0) {
    weight = all.weight - stored.weight;
    header.drift = all.drift + stored.drift;
  }
  // Sums that overflow have no difference. Passing the whole on has the feature refused for its weight.
  const bool overflowed = std::isinf(header.drift);
  if (overflowed) weight = all.weight;
  if (weight > header.drift || overflowed) table.entries.push_back({zero_key(type.domain), 0, weight, weight});
  table.offsets.push_back(table.entries.size());
  table.headers.push_back(header);
  table.domains.push_back(type.domain);
}

}  // namespace quantbin::detail
