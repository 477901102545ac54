module;
#include <algorithm>
#include <cstdint>
#include <optional>
#include <quantbin/api/batch.hpp>
#include <quantbin/api/function_ref.hpp>
#include <quantbin/api/internals.hpp>
#include <quantbin/host/operations.hpp>
#include <vector>

module quantbin.pipeline;

import quantbin.core;
import quantbin.policies;
import quantbin.sketch;
import quantbin.cuts;
import quantbin.pages;
import quantbin.workers;
import quantbin.exact;

namespace quantbin::detail {

Census total_census(CommunicatorRef world, const Census& own, std::uint64_t& first_row) {
  Census total;
  int rank = 0;
  for (const Census& part : gather(world, own)) {
    if (rank++ == world.rank()) first_row = total.rows;
    total.rows += part.rows;
    total.longest_row = std::max(total.longest_row, part.longest_row);
    total.weights.include(part.weights);
  }
  return total;
}

PageShape shape_of_table(const Cuts& cuts, const Census& table) {
  const auto has_holes = [&](const FeatureStats& stats) { return stats.present < table.rows; };
  return {table.longest_row, std::ranges::any_of(detail::internals(cuts).stats, has_holes)};
}

Survey survey_replay(const Host& policy, const Replay& source, const Options& options, BatchConsumer observe,
                     CommunicatorRef world) {
  return survey_replay<Host>(policy, source, options, observe, world);
}

}  // namespace quantbin::detail
