#pragma once

// The kernels that read counts, a block to each column: one says whether a count is within the allowance, and one turns
// it into a summary. That has an entry for each pivot that occurs, and for the two ends if they are not pivots.

#include <quantbin/cuda/sketch/build_summaries.cuh>
#include <quantbin/cuda/sketch/count_kernels.cuh>
#include <quantbin/cuda/sketch/pivot_count.hpp>

namespace quantbin::gpu {

/// Pivots of either key width.
struct AnyPivots {
  const std::byte* data;
  bool wide;

  [[nodiscard]] __device__ std::uint64_t operator[](std::uint64_t i) const {
    return wide ? reinterpret_cast<const std::uint64_t*>(data)[i] : reinterpret_cast<const std::uint32_t*>(data)[i];
  }
  [[nodiscard]] __device__ bool is_unset(std::uint64_t i) const {
    return (*this)[i] == (wide ? ~std::uint64_t{0} : ~0U);
  }
};

struct CheckResult {
  Verdict verdict;
  std::uint32_t entries;  ///< In the summary, if accepted.
  bool wants_pivots;      ///< Its empty buckets should get pivots from the next batch.
};

struct CheckTask {
  const std::uint32_t* columns;  ///< These four are as in `CountTask`.
  const std::uint32_t* slots;
  std::uint32_t size;
  std::uint64_t* counts;
  std::uint64_t* accepted;  ///< The counts before this batch; null if no more batches will come.
  AnyPivots pivots;
  std::uint8_t* fixed;  ///< Null if the pivots are searched.
  const detail::FeatureRule* rules;
  double allowance;
  double unit;
  SummaryHeader* headers;
  CheckResult* results;
};

/// What a count holds, in its own units.
struct CountTotals {
  std::uint64_t in_gaps;
  std::uint64_t in_ties;
  std::uint64_t found_pivots;  ///< Those that occur.
  std::uint64_t widest_gap;    ///< Between two of those, or beyond them.
  std::uint64_t ends;          ///< How many of the minimum and maximum are in gaps.
};

__device__ inline CountTotals add_up(CountTeam team, const ColumnCounts& counts) {
  const detail::IndexRange part = detail::own_part(team, counts.pivots);
  std::uint64_t gaps = 0;
  std::uint64_t ties = 0;
  std::uint64_t found = 0;
  std::uint64_t first_mark = 0;  // `gaps` at the first and last pivots that occur.
  std::uint64_t last_mark = 0;
  std::uint64_t widest = 0;
#pragma unroll 4
  for (auto i = static_cast<std::uint32_t>(part.first); i < part.last; ++i) {
    const std::uint64_t tie = counts.tie(i);
    gaps += counts.gap(i);
    ties += tie;
    if (tie == 0) continue;
    if (found++ == 0) first_mark = gaps;
    widest = max(widest, gaps - last_mark);
    last_mark = gaps;
  }
  const std::uint64_t before = team.sum_before(gaps);
  const std::uint64_t mark = found == 0 ? 0 : before + last_mark;
  const std::uint64_t previous_mark = team.max_before(mark);
  widest = max(widest, before + (found == 0 ? gaps : first_mark) - previous_mark);
  if (found != 0) widest = max(widest, gaps - last_mark);
  CountTotals totals{team.sum(gaps), team.sum(ties), team.sum(found), team.max(widest), 0};
  const bool starts_on_pivot = team.max(std::uint64_t{found != 0 && before + first_mark == 0}) != 0;
  const bool ends_on_pivot = team.max(mark) == totals.in_gaps;
  if (totals.in_gaps != 0) totals.ends = (starts_on_pivot ? 0 : 1) + (ends_on_pivot ? 0 : 1);
  return totals;
}

/// While the allowance for a gap is fewer rows than this, chance leaves runs of buckets without a value for a pivot.
inline constexpr double steady_gap = 32;

/// Accepts each slot's counts, or puts back those from before the batch.
__global__ void __launch_bounds__(count_threads) check_counts(const __grid_constant__ CheckTask task) {
  const CountTeam team;
  const std::uint32_t slot = task.slots != nullptr ? task.slots[blockIdx.x] : blockIdx.x;
  const detail::FeatureRule rule = task.rules[task.columns != nullptr ? task.columns[slot] : slot];
  const ColumnCounts counts(task.counts, slot, task.size);
  const CountTotals totals = add_up(team, counts);
  const double scale = task.unit == 0 ? 1 : task.unit;
  const double widest = static_cast<double>(totals.widest_gap) * scale;
  const double total = static_cast<double>(totals.in_gaps + totals.in_ties) * scale;
  const std::uint64_t present = task.unit == 0 ? totals.in_gaps + totals.in_ties : counts.present();
  SummaryHeader header{
      .present = present, .drift = static_cast<double>(present) * task.unit, .lossy = totals.in_gaps != 0};
  // More rows never lower the even share, so the last one found serves for as long as it admits the gaps.
  header.share = task.headers[slot].share;
  const double old_limit = detail::gap_limit(header, rule, task.allowance);
  if (totals.found_pivots > rule.max_bin && (widest > old_limit || old_limit < steady_gap * scale)) {
    // This is the true even share unless a heavy value hides in a gap, and a gap that wide is refused.
    header.share = detail::even_share(team, total, rule.max_bin, [&](double limit) {
      detail::HeavyValues heavy;
      for (std::uint32_t i = team.member(); i < task.size; i += CountTeam::size) {
        const double weight = static_cast<double>(counts.tie(i)) * scale;
        if (weight > limit) heavy = {heavy.count + 1, heavy.weight + weight};
      }
      return heavy;
    });
  }
  // Rounded weights cannot move the cuts of a column that has a bin for each value, unless more values are merged in.
  const bool harmless = header.drift == 0 || (totals.found_pivots <= rule.max_bin && task.accepted == nullptr);
  const double limit = detail::gap_limit(header, rule, task.allowance);
  const bool usable = (header.lossy == 0 && harmless) || (limit > 0 && widest <= limit);
  team.sync();
  if (task.accepted != nullptr) {
    std::uint64_t* before = ColumnCounts(task.accepted, slot, task.size).words;
    const auto* __restrict__ from = reinterpret_cast<const uint4*>(usable ? counts.words : before);
    auto* __restrict__ to = reinterpret_cast<uint4*>(usable ? before : counts.words);
#pragma unroll 8
    for (std::uint32_t i = team.member(); i < ColumnCounts::size(task.size) / 2; i += CountTeam::size) to[i] = from[i];
  } else if (!usable) {
    for (std::uint32_t i = team.member(); i < ColumnCounts::size(task.size); i += CountTeam::size) counts.words[i] = 0;
  }
  // Another try pays if the sample missed rare values or left gaps a little too wide, but not if the data has moved.
  const bool near_miss = header.lossy != 0 && (header.share > 0 ? widest < 4 * limit : widest * 64 < total);
  const bool lacks_pivots = !usable && near_miss && task.fixed != nullptr;
  const bool wants_pivots = usable && header.lossy != 0 && limit < steady_gap * scale && task.fixed != nullptr;
  if (lacks_pivots || wants_pivots) {
    team.sync();
    for (std::uint32_t i = team.member(); i < task.size; i += CountTeam::size) {
      // A bucket with no pivot counts its values in the gap of its own number.
      const std::uint64_t at = std::uint64_t{slot} * task.size + i;
      task.fixed[at] = !task.pivots.is_unset(at) || counts.gap(i) != 0 || counts.tie(i) != 0;
    }
  }
  if (team.member() != 0) return;
  if (usable) task.headers[slot] = header;
  const Verdict refusal = header.lossy == 0 ? Verdict::rounds_weights
                          : lacks_pivots    ? Verdict::lacks_pivots
                                            : Verdict::refused;
  task.results[blockIdx.x] = {usable ? Verdict::accepted : refusal,
                              static_cast<std::uint32_t>(totals.found_pivots + totals.ends), wants_pivots};
}

__global__ void __launch_bounds__(count_threads)
    write_summaries(const std::uint64_t* all_counts, AnyPivots pivots, std::uint32_t size, double unit,
                    const std::uint64_t* offsets, SummaryEntry* entries) {
  const CountTeam team;
  const ColumnCounts counts(const_cast<std::uint64_t*>(all_counts), blockIdx.x, size);
  const detail::IndexRange part = detail::own_part(team, size);
  std::uint64_t own = 0;
  for (std::uint64_t i = part.first; i < part.last; ++i) own += counts.gap(i) + counts.tie(i);
  const std::uint64_t before = team.sum_before(own);
  const std::uint64_t total = team.sum(own);
  const auto weight = [scale = unit == 0 ? 1 : unit](std::uint64_t units) {
    return static_cast<double>(units) * scale;
  };
  detail::collect(team, reinterpret_cast<AlignedEntry*>(entries) + offsets[blockIdx.x], [&](auto&& sink) {
    std::uint64_t rank = before;
    for (std::uint64_t i = part.first; i < part.last; ++i) {
      const std::uint64_t gap = counts.gap(i);
      const std::uint64_t tie = counts.tie(i);
      if (gap != 0 && rank == 0) sink(SummaryEntry{~counts.inverted_minimum(), 0, weight(gap), 0});
      if (gap != 0 && rank + gap == total) sink(SummaryEntry{counts.maximum(), weight(rank), weight(total), 0});
      rank += gap + tie;
      if (tie == 0) continue;
      sink(SummaryEntry{pivots[std::uint64_t{blockIdx.x} * size + i], weight(rank - tie), weight(rank), weight(tie)});
    }
  });
}

}  // namespace quantbin::gpu
