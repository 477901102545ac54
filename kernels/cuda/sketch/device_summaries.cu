#include <quantbin/algebra/sorted_run.hpp>
#include <quantbin/cuda/sketch/build_summaries.cuh>

namespace quantbin::gpu {
namespace {

using detail::FeatureRule;

/// Summaries of the first features, and empty ones of the rest.
struct Prefix {
  SummaryView table;

  [[nodiscard]] __device__ std::uint64_t first_entry(std::uint64_t feature) const {
    return feature < table.features ? table.offsets[feature] : table.entry_count;
  }
  [[nodiscard]] __device__ detail::Entries entries(std::uint64_t feature) const {
    return feature < table.features ? detail::entries_of(table, feature) : detail::Entries();
  }
  [[nodiscard]] __device__ SummaryHeader header(std::uint64_t feature) const {
    return feature < table.features ? table.headers[feature] : SummaryHeader();
  }
  [[nodiscard]] __device__ bool has_cells(std::uint64_t feature) const {
    return entries(feature).size != 0 || header(feature).present != 0;
  }
};

/// The first half of a merge: all entries of both parts, under the header that the feature had before.
struct Unite {
  Prefix ours;
  Prefix theirs;

  [[nodiscard]] __device__ std::uint64_t first_input(std::uint64_t feature) const {
    return ours.first_entry(feature) + theirs.first_entry(feature);
  }

  [[nodiscard]] __device__ SummaryHeader header(BlockTeam, std::uint64_t feature) const { return ours.header(feature); }

  template <class Sink>
  __device__ bool produce(Chunk chunk, const SummaryHeader&, Sink&& sink) const {
    detail::merge_entries(chunk, ours.entries(chunk.feature), theirs.entries(chunk.feature), sink);
    return false;
  }
};

/// The second half: the features that were added to get their new header, and drop what entries they can.
struct PruneUnion {
  SummaryView united;
  Prefix added;
  const FeatureRule* rules;
  double allowance;

  [[nodiscard]] __device__ std::uint64_t first_input(std::uint64_t feature) const { return united.offsets[feature]; }

  [[nodiscard]] __device__ SummaryHeader header(BlockTeam team, std::uint64_t feature) const {
    if (!added.has_cells(feature)) return united.headers[feature];
    return detail::merged_header(team, united.headers[feature], added.header(feature),
                                 detail::entries_of(united, feature), rules[feature]);
  }

  template <class Sink>
  __device__ bool produce(Chunk chunk, const SummaryHeader& header, Sink&& sink) const {
    const FeatureRule rule = rules[chunk.feature];
    const detail::Entries entries = detail::entries_of(united, chunk.feature);
    const double limit = added.has_cells(chunk.feature) ? detail::gap_limit(header, rule, allowance) : 0;
    const detail::IndexRange part = detail::own_part(chunk, entries.size);
    std::uint64_t kept = 0;
    detail::prune_to_gap(chunk, entries, rule.max_bin, limit, [&](const SummaryEntry& entry) {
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

  [[nodiscard]] __device__ std::uint64_t first_input(std::uint64_t feature) const { return table.offsets[feature]; }

  [[nodiscard]] __device__ SummaryHeader header(BlockTeam, std::uint64_t feature) const {
    SummaryHeader header = table.headers[feature];
    if (kind == Kind::prune && size_after_pruning(feature) < detail::entries_of(table, feature).size) header.lossy = 1;
    return header;
  }

  template <class Sink>
  __device__ bool produce(Chunk chunk, const SummaryHeader&, Sink&& sink) const {
    const detail::Entries entries = detail::entries_of(table, chunk.feature);
    switch (kind) {
      case Kind::prune: detail::prune_entries(chunk, entries, size_after_pruning(chunk.feature), sink); break;
      case Kind::fold: detail::fold_entries(chunk, entries, sink); break;
      case Kind::repair: detail::repair_entries(chunk, entries, sink); break;
    }
    return false;
  }

  [[nodiscard]] __device__ std::uint64_t size_after_pruning(std::uint64_t feature) const {
    return rules[feature].categorical ? detail::entries_of(table, feature).size : most_entries;
  }
};

/// Where a feature's summary is among the parts that are joined. All are null if it is in none.
struct JoinSource {
  const std::uint64_t* offset;
  const SummaryEntry* entries;  ///< All of its part's.
  const SummaryHeader* header;
};

struct MeasureSources {
  const JoinSource* sources;
  std::uint64_t* sizes;
  SummaryHeader* headers;
  std::uint64_t features;

  __device__ void operator()(std::uint64_t feature) const {
    const JoinSource source = feature < features ? sources[feature] : JoinSource{};
    sizes[feature] = source.offset != nullptr ? source.offset[1] - source.offset[0] : 0;
    if (feature < features) headers[feature] = source.header != nullptr ? *source.header : SummaryHeader();
  }
};

/// A block copies consecutive entries.
struct CopySources {
  static constexpr std::uint64_t block_entries = 8 * block_threads;

  const JoinSource* sources;
  SummaryView table;
  SummaryEntry* entries;

  __device__ void operator()(BlockTeam team, std::uint64_t block) const {
    const std::uint64_t last = min((block + 1) * block_entries, table.entry_count);
    std::uint64_t feature = 0;
    for (std::uint64_t i = block * block_entries + team.member(); i < last; i += BlockTeam::size) {
      feature = detail::gallop(feature, table.features, [&](std::uint64_t f) { return table.offsets[f + 1] > i; });
      const JoinSource source = sources[feature];
      reinterpret_cast<AlignedEntry*>(entries)[i] =
          reinterpret_cast<const AlignedEntry*>(source.entries)[*source.offset + i - table.offsets[feature]];
    }
  }
};

}  // namespace

DeviceSummaries copy_of(const Cuda& policy, const SummaryView& view) {
  if (view.features == 0) return joined(policy, {}, 0);
  DeviceSummaries table(policy, view.features, view.entry_count);
  policy.copy(table.offsets.data(), view.offsets, table.offsets.bytes());
  policy.copy(table.entries.data(), view.entries, table.entries.bytes());
  policy.copy(table.headers.data(), view.headers, table.headers.bytes());
  policy.wait();
  return table;
}

DeviceSummaries joined(const Cuda& policy, std::span<const SummaryPart> parts, std::uint64_t features) {
  std::uint64_t entries = 0;
  for (const SummaryPart& part : parts) entries += part.summaries.entries.size();
  DeviceSummaries table(policy, features, entries);
  if (parts.empty()) {
    policy.zero(table.offsets.data(), table.offsets.bytes());
    policy.zero(table.headers.data(), table.headers.bytes());
    return table;
  }
  std::vector<JoinSource> sources(features);
  for (const SummaryPart& part : parts) {
    const SummaryView own = part.summaries.view();
    for (std::size_t slot = 0; slot < part.columns.size(); ++slot) {
      if (part.columns[slot] == no_column) continue;
      sources[part.columns[slot]] = {own.offsets + slot, own.entries, own.headers + slot};
    }
  }
  const DeviceBuffer<JoinSource> resident = upload<JoinSource>(policy, sources);
  for_each_row(policy, features + 1,
               MeasureSources{resident.data(), table.offsets.data(), table.headers.data(), features});
  exclusive_sum(table.offsets);
  for_each_team(policy, detail::divide_up(entries, CopySources::block_entries),
                CopySources{resident.data(), table.view(), table.entries.data()});
  return table;
}

DeviceSummaries resized(const Cuda& policy, const SummaryView& table, std::uint64_t features) {
  return build_summaries(policy, features, table.entry_count, Unite{{table}, {}});
}

DeviceSummaries merged(const Cuda& policy, const SummaryView& table, const SummaryView& added, const FeatureRule* rules,
                       double allowance) {
  const DeviceSummaries united =
      build_summaries(policy, table.features, table.entry_count + added.entry_count, Unite{{table}, {added}});
  return build_summaries(policy, table.features, united.entries.size(),
                         PruneUnion{united.view(), {added}, rules, allowance});
}

DeviceSummaries rewritten(const Cuda& policy, const SummaryView& table, const FeatureRule* rules, Rewriting kind,
                          std::uint64_t most_entries) {
  return build_summaries(policy, table.features, table.entry_count, Rewrite{table, rules, kind, most_entries});
}

}  // namespace quantbin::gpu
