// Summaries of sorted columns. Their ranks are exact, and whether a value is kept depends on no other choice, so all
// are decided at once.

#include <limits>
#include <quantbin/cuda/sketch/build_summaries.cuh>
#include <quantbin/cuda/sketch/sorted_columns.cuh>

namespace quantbin::gpu {
namespace {

/// The sums for `DistinctValues::running`. A device-wide scan of doubles would differ from run to run, so each slot is
/// cut into equal stretches. A block adds up each, and then adds the totals of those before it. The sums never fall.
struct RunningWeights {
  SortedView sorted;
  std::uint64_t stretches;  ///< In each slot.
  double* totals;           ///< Of each stretch.
  double* running;

  [[nodiscard]] __device__ detail::IndexRange stretch(std::uint64_t index) const {
    const SlotExtent extent = sorted.extents[index / stretches];
    return {extent.first_item + extent.items * (index % stretches) / stretches,
            extent.first_item + extent.items * (index % stretches + 1) / stretches};
  }
};

struct AddUpStretch : RunningWeights {
  static constexpr std::uint64_t per_thread = 4;

  __device__ void operator()(BlockTeam team, std::uint64_t index) const {
    const detail::IndexRange all = stretch(index);
    double total = 0;
    for (std::uint64_t tile = all.first; tile < all.last; tile += per_thread * BlockTeam::size) {
      const std::uint64_t first = tile + per_thread * team.member();
      double sums[per_thread];
      double sum = 0;
#pragma unroll
      for (std::uint64_t i = 0; i < per_thread; ++i) {
        sums[i] = sum += first + i < all.last ? sorted.weight_of_item(first + i) : 0;
      }
      const double before = total + team.sum_before(sum);
      const double least = team.max_before(before + sum);
#pragma unroll
      for (std::uint64_t i = 0; i < per_thread; ++i) {
        if (first + i < all.last) running[first + i] = detail::larger(before + sums[i], least);
      }
      total = team.max(before + sum);
    }
    if (team.member() == 0) totals[index] = total;
  }
};

struct AddEarlierStretches : RunningWeights {
  __device__ void operator()(BlockTeam team, std::uint64_t index) const {
    double before = 0;
    for (std::uint64_t i = index - index % stretches; i < index; ++i) before += totals[i];
    const detail::IndexRange all = stretch(index);
    for (std::uint64_t i = all.first + team.member(); i < all.last; i += BlockTeam::size) running[i] += before;
  }
};

/// Empty if there are no weights.
DeviceBuffer<double> running_weights(SortedColumns& sorted) {
  const Cuda& policy = sorted.words.policy();
  DeviceBuffer<double> running(policy, sorted.layout.has_row ? sorted.items() : 0);
  if (running.size() == 0) return running;
  const std::uint64_t stretches = std::clamp<std::uint64_t>(sorted.items() / sorted.slots() / 4096, 1, 256);
  DeviceBuffer<double> totals(policy, sorted.slots() * stretches);
  const RunningWeights task{sorted.view(), stretches, totals.data(), running.data()};
  for_each_team(policy, totals.size(), AddUpStretch{task});
  if (stretches > 1) for_each_team(policy, totals.size(), AddEarlierStretches{task});
  return running;
}

struct ThinValues {
  static constexpr bool elementwise = true;

  SortedView sorted;
  SlotFeatures features;
  const double* running;
  double allowance;

  [[nodiscard]] __device__ detail::FeatureRule rule_of(std::uint64_t slot) const {
    return features.rules[features.column(slot)];
  }

  [[nodiscard]] __device__ DistinctValues<double> values_of(std::uint64_t slot) const {
    return sorted.values(slot, features.takes_weights(slot) ? running : nullptr);
  }

  [[nodiscard]] __device__ std::uint64_t first_input(std::uint64_t slot) const {
    return sorted.extents[slot].first_value;
  }

  [[nodiscard]] __device__ SummaryHeader header(BlockTeam team, std::uint64_t slot) const {
    const DistinctValues<double> values = values_of(slot);
    const detail::FeatureRule rule = rule_of(slot);
    SummaryHeader header{.present = values.extent.present};
    if (values.running != nullptr) header.drift = values.weight() * values.extent.counted * 0x1p-53;
    if (rule.categorical || values.size <= rule.max_bin) return header;
    header.share = detail::even_share(team, values.weight(), rule.max_bin, [&](double share) {
      detail::HeavyValues heavy;
      values.for_each_heavy(
          detail::own_part(team, values.size), [share](double weight) { return weight > share; },
          [&](std::uint64_t i) { heavy = {heavy.count + 1, heavy.weight + values[i].wmin}; });
      return heavy;
    });
    return header;
  }

  /// Keeps each value whose ranks cross a multiple of the widest gap, and those that `prune_to_gap` always keeps.
  template <class Sink>
  __device__ bool produce(Chunk chunk, const SummaryHeader& header, Sink&& sink) const {
    const DistinctValues<double> values = values_of(chunk.feature);
    const detail::FeatureRule rule = rule_of(chunk.feature);
    const detail::IndexRange part = detail::own_part(chunk, values.size);
    if (part.first == part.last) return false;
    // A little less than the limit, so that rounding cannot make a gap too wide.
    const double widest = detail::gap_limit(header, rule, allowance) * (1 - 0x1p-10);
    const bool thins = widest >= std::numeric_limits<double>::min();
    const auto multiples = [scale = 1 / widest](double rank) { return floor(rank * scale); };
    double previous = values.rank(part.first == 0 ? 0 : part.first - 1);
    if (thins && part.first > rule.max_bin && part.last < values.size &&
        multiples(previous) == multiples(values.rank(part.last))) {
      return true;
    }
    bool dropped = false;
#pragma unroll 4
    for (std::uint64_t i = part.first; i < part.last; ++i) {
      const SummaryEntry entry = values[i];
      const bool follows_heavy = entry.rmin - previous > widest && multiples(previous) != multiples(entry.rmin);
      if (!thins || i <= rule.max_bin || i + 1 == values.size || follows_heavy ||
          multiples(entry.rmin) != multiples(entry.rmax)) {
        sink(entry);
      } else {
        dropped = true;
      }
      previous = entry.rmin;
    }
    return dropped;
  }
};

DeviceSummaries summarize(const BatchJob& job, SortedColumns sorted, SlotFeatures features) {
  const DeviceBuffer<double> running = running_weights(sorted);
  return build_summaries(job.policy, sorted.slots(), sorted.items(),
                         ThinValues{sorted.view(), features, running.data(), job.allowance});
}

}  // namespace

SummaryPart sort_dense(const BatchJob& job, std::span<const std::uint32_t> columns) {
  ColumnSorter sorter(job.policy, columns, job.batch.rows, ItemLayout::of(job.batch, columns.front()), job.rules);
  sorter.append(job.batch, job.missing);
  return {summarize(job, sorter.sort(), sorter.features()), {columns.begin(), columns.end()}};
}

SummaryPart sort_sparse(const BatchJob& job, EntryRange entries, SparseColumns columns) {
  return {summarize(job, sort_entries(job, entries, columns), {nullptr, job.rules + columns.first}),
          column_range(columns.first, columns.count)};
}

}  // namespace quantbin::gpu
