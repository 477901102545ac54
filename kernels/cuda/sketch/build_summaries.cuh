#pragma once

// Builds summaries with a block to each feature. It measures them, waits to learn their total size, and writes them.

#include <quantbin/algebra/summary_ops.hpp>
#include <quantbin/cuda/runtime/block_team.cuh>
#include <quantbin/cuda/runtime/primitives.hpp>
#include <quantbin/cuda/sketch/device_summaries.hpp>

namespace quantbin::gpu {

template <class Recipe>
struct MeasureSummaries {
  Recipe recipe;
  std::uint64_t* sizes;
  SummaryHeader* headers;

  template <class Team>
  __device__ void operator()(Team team, std::uint64_t feature) const {
    SummaryHeader header = recipe.header(team, feature);
    std::uint64_t count = 0;
    const bool dropped = recipe.produce(team, feature, header, [&](const SummaryEntry&) { ++count; });
    header.lossy |= team.max(std::uint64_t{dropped});
    count = team.sum(count);
    if (team.member() != 0) return;
    sizes[feature] = count;
    headers[feature] = header;
  }
};

/// Written in two stores, not four.
struct alignas(16) AlignedEntry {
  __device__ AlignedEntry(const SummaryEntry& given) : entry(given) {}
  SummaryEntry entry;
};

template <class Recipe>
struct WriteSummaries {
  Recipe recipe;
  SummaryView table;

  template <class Team>
  __device__ void operator()(Team team, std::uint64_t feature) const {
    auto* entries = reinterpret_cast<AlignedEntry*>(const_cast<SummaryEntry*>(table.entries));
    detail::collect(team, entries + table.offsets[feature],
                    [&](auto&& sink) { recipe.produce(team, feature, table.headers[feature], sink); });
  }
};

/// `recipe.header(team, f)` gives a summary's header. `recipe.produce(team, f, header, sink)` emits the member's
/// part of its entries, and says whether it left a value out; it must not depend on `header.lossy`.
template <class Team = BlockTeam, class Recipe>
DeviceSummaries build_summaries(const Cuda& policy, std::uint64_t features, const Recipe& recipe) {
  DeviceSummaries table(policy, features);
  for_each_team<Team>(policy, features, MeasureSummaries<Recipe>{recipe, table.offsets.data(), table.headers.data()});
  exclusive_sum(table.offsets);
  table.entries.ensure(read_back(policy, table.offsets.data() + features));
  for_each_team<Team>(policy, features, WriteSummaries<Recipe>{recipe, table.view()});
  return table;
}

}  // namespace quantbin::gpu
