#include <quantbin/algebra/cut_rule.hpp>
#include <quantbin/cuda/sketch/build_summaries.cuh>
#include <quantbin/host/runtime/huge_pages.hpp>

namespace quantbin::gpu {
namespace {

using detail::ChosenBins;
using detail::FeatureRule;

/// Summaries of some features.
struct Part {
  SummaryView table;
  const std::uint32_t* slots;  ///< Each feature's place in the table. Null if it holds the first features.

  [[nodiscard]] __device__ std::uint64_t slot(std::uint64_t feature) const {
    return slots != nullptr ? slots[feature] : feature;
  }
  [[nodiscard]] __device__ bool has(std::uint64_t feature) const { return slot(feature) < table.features; }
  [[nodiscard]] __device__ detail::Entries entries(std::uint64_t feature) const {
    return has(feature) ? detail::entries_of(table, slot(feature)) : detail::Entries();
  }
};

/// The first half of a merge: all entries of both parts, under the header that the feature had before.
struct Unite {
  Part ours;
  Part theirs;

  __device__ SummaryHeader header(BlockTeam, std::uint64_t feature) const {
    return ours.has(feature) ? ours.table.headers[feature] : SummaryHeader();
  }

  template <class Sink>
  __device__ bool produce(BlockTeam team, std::uint64_t feature, const SummaryHeader&, Sink&& sink) const {
    detail::merge_entries(team, ours.entries(feature), theirs.entries(feature), sink);
    return false;
  }
};

/// The second half: the features that were added to get their new header, and drop what entries they can.
struct PruneUnion {
  SummaryView united;
  Part added;
  const FeatureRule* rules;
  double allowance;

  __device__ SummaryHeader header(BlockTeam team, std::uint64_t feature) const {
    if (!added.has(feature)) return united.headers[feature];
    return detail::merged_header(team, united.headers[feature], added.table.headers[added.slot(feature)],
                                 detail::entries_of(united, feature), rules[feature]);
  }

  template <class Sink>
  __device__ bool produce(BlockTeam team, std::uint64_t feature, const SummaryHeader& header, Sink&& sink) const {
    const detail::Entries entries = detail::entries_of(united, feature);
    const double limit = added.has(feature) ? detail::gap_limit(header, rules[feature], allowance) : 0;
    const detail::IndexRange part = detail::own_part(team, entries.size);
    std::uint64_t kept = 0;
    detail::prune_to_gap(team, entries, rules[feature].max_bin, limit, [&](const SummaryEntry& entry) {
      ++kept;
      sink(entry);
    });
    return kept < part.last - part.first;
  }
};

struct Rewrite {
  using Kind = Rewriting;

  SummaryView table;
  const FeatureRule* rules;
  Kind kind;
  std::uint64_t most_entries;

  __device__ SummaryHeader header(BlockTeam, std::uint64_t feature) const {
    SummaryHeader header = table.headers[feature];
    if (kind == Kind::prune && size_after_pruning(feature) < detail::entries_of(table, feature).size) header.lossy = 1;
    return header;
  }

  template <class Sink>
  __device__ bool produce(BlockTeam team, std::uint64_t feature, const SummaryHeader&, Sink&& sink) const {
    const detail::Entries entries = detail::entries_of(table, feature);
    switch (kind) {
      case Kind::prune: detail::prune_entries(team, entries, size_after_pruning(feature), sink); break;
      case Kind::fold: detail::fold_entries(team, entries, sink); break;
      case Kind::repair: detail::repair_entries(team, entries, sink); break;
    }
    return false;
  }

  [[nodiscard]] __device__ std::uint64_t size_after_pruning(std::uint64_t feature) const {
    return rules[feature].categorical ? detail::entries_of(table, feature).size : most_entries;
  }
};

struct ShiftOffsets {
  const std::uint64_t* from;
  std::uint64_t shift;
  std::uint64_t* to;

  __device__ void operator()(std::uint64_t i) const { to[i] = from[i] + shift; }
};

/// Parts of the rule run on one thread, so up to this many bins are worked on in shared memory.
constexpr std::uint32_t most_shared_bins = 256;

struct FeatureBins {
  FeatureRule rule;
  std::uint64_t first_bin;
  ChosenBins::Feature result;
};

struct ChooseBins {
  SummaryView table;
  FeatureBins* features;  ///< In host memory, so one thread reads it for its block.
  detail::CutWork<double> all;

  __device__ void operator()(BlockTeam team, std::uint64_t feature) const {
    __shared__ detail::LightRun<double> runs[most_shared_bins];
    __shared__ std::uint32_t queue[most_shared_bins];
    __shared__ std::uint64_t starts[most_shared_bins];
    __shared__ std::uint64_t first;
    __shared__ std::uint32_t max_bin;
    __shared__ bool categorical;
    if (team.member() == 0) {
      const FeatureBins own = features[feature];
      first = own.first_bin;
      max_bin = own.rule.max_bin;
      categorical = own.rule.categorical;
    }
    team.sync();
    const detail::Entries entries = detail::entries_of(table, feature);
    const std::uint64_t bins = min(entries.size, std::uint64_t{max_bin});
    detail::CutWork<double> work{runs, queue, starts, all.lower + first};
    if (bins > most_shared_bins) work = {all.runs + first, all.queue + first, all.starts + first, all.lower + first};
    const ChosenBins::Feature chosen =
        detail::choose_bins(team, entries, table.headers[feature], {max_bin, categorical}, work);
    for (std::uint64_t bin = team.member(); bin < bins; bin += BlockTeam::size)
      all.starts[first + bin] = work.starts[bin];
    if (team.member() == 0) features[feature].result = chosen;
  }
};

}  // namespace

DeviceSummaries copy_of(const Cuda& policy, const SummaryView& view) {
  DeviceSummaries table(policy, view.features);
  table.entries.ensure(view.entry_count);
  if (view.features != 0) policy.copy(table.offsets.data(), view.offsets, table.offsets.bytes());
  policy.copy(table.entries.data(), view.entries, table.entries.bytes());
  policy.copy(table.headers.data(), view.headers, table.headers.bytes());
  policy.wait();
  return table;
}

DeviceSummaries resized(const Cuda& policy, const SummaryView& table, std::uint64_t features) {
  return build_summaries(policy, features, Unite{{table, nullptr}, {}});
}

DeviceSummaries joined(const Cuda& policy, std::span<const DeviceSummaries> parts) {
  std::uint64_t features = 0;
  std::uint64_t entries = 0;
  for (const DeviceSummaries& part : parts) {
    features += part.headers.size();
    entries += part.entries.size();
  }
  DeviceSummaries table(policy, features);
  table.entries.ensure(entries);
  features = entries = 0;
  for (const DeviceSummaries& part : parts) {
    for_each(policy, part.offsets.size(), ShiftOffsets{part.offsets.data(), entries, table.offsets.data() + features});
    policy.copy(table.headers.data() + features, part.headers.data(), part.headers.bytes());
    policy.copy(table.entries.data() + entries, part.entries.data(), part.entries.bytes());
    features += part.headers.size();
    entries += part.entries.size();
  }
  return table;
}

DeviceSummaries merged(const Cuda& policy, const SummaryView& table, const SummaryView& added,
                       std::span<const std::uint32_t> slots, const FeatureRule* rules, double allowance) {
  const DeviceBuffer<std::uint32_t> slots_on_device = upload(policy, slots);
  const Part part{added, slots_on_device.data()};
  const DeviceSummaries united = build_summaries(policy, table.features, Unite{{table, nullptr}, part});
  return build_summaries(policy, table.features, PruneUnion{united.view(), part, rules, allowance});
}

DeviceSummaries rewritten(const Cuda& policy, const SummaryView& table, const FeatureRule* rules, Rewriting kind,
                          std::uint64_t most_entries) {
  return build_summaries(policy, table.features, Rewrite{table, rules, kind, most_entries});
}

ChosenBins choose_bins(const Cuda& policy, const SummaryView& table, std::span<const FeatureRule> rules) {
  ChosenBins chosen;
  chosen.offsets.resize(rules.size() + 1);
  if (rules.empty()) return chosen;
  policy.copy(chosen.offsets.data(), table.offsets, chosen.offsets.size() * sizeof(std::uint64_t));
  policy.wait();
  MappedBuffer<FeatureBins> features = mapped<FeatureBins>(policy, rules.size());
  for (std::uint64_t f = 0, first_entry = 0; f < rules.size(); ++f) {
    const std::uint64_t entries = chosen.offsets[f + 1] - first_entry;
    first_entry += entries;
    chosen.offsets[f + 1] = chosen.offsets[f] + std::min<std::uint64_t>(entries, rules[f].max_bin);
    features.data()[f] = {rules[f], chosen.offsets[f], {}};
  }
  const std::uint64_t bins = chosen.offsets.back();
  const bool fit_shared = std::ranges::all_of(rules, [](FeatureRule rule) { return rule.max_bin <= most_shared_bins; });
  DeviceBuffer<detail::LightRun<double>> runs(policy, fit_shared ? 0 : bins);
  DeviceBuffer<std::uint32_t> queue(policy, fit_shared ? 0 : bins);
  DeviceBuffer<std::uint64_t> starts(policy, bins);
  DeviceBuffer<std::uint64_t> lower(policy, bins);
  const Drain drain{policy};
  for_each_team(policy, rules.size(),
                ChooseBins{table, features.data(), {runs.data(), queue.data(), starts.data(), lower.data()}});
  // Fresh host memory is slow to touch, so that is done while the kernel runs.
  chosen.lower = host::room_for_keys(bins);
  chosen.representatives = host::room_for_keys(bins);
  chosen.features.resize(rules.size());
  policy.copy(chosen.lower.data(), lower.data(), lower.bytes());
  policy.copy(chosen.representatives.data(), starts.data(), starts.bytes());
  policy.wait();
  std::ranges::transform(features.span(), chosen.features.begin(), &FeatureBins::result);
  return chosen;
}

}  // namespace quantbin::gpu
