// The counting sketch. Pivots come from a sorted sample, but every row is then counted, so their ranks are exact
// and the widest gap is known. A column whose gaps come out too wide is simply not certified.

#include <cmath>
#include <quantbin/cuda/count_kernels.cuh>
#include <quantbin/cuda/leaves.cuh>

namespace quantbin::gpu {
namespace {

constexpr std::uint32_t fewest_levels = 8;

/// The mean row weighs about 2^this units: fine enough that rounding is far below the allowance, and coarse
/// enough that 32-bit counters seldom carry.
constexpr int mean_weight_bits = 24;

/// Row weights as whole units, rounded up so that no positive weight vanishes.
struct FixedWeights {
  DeviceBuffer<std::uint64_t> before;  ///< Empty if there are no weights.
  double unit = 1;
};

struct RoundWeights {
  ArrayView weights;
  ArrayView hessians;
  std::uint64_t rows;
  double units_per_weight;
  std::uint64_t* out;

  __device__ void operator()(std::uint64_t row) const {
    const double weight = row < rows ? detail::row_weight(weights, hessians, row) : 0;
    out[row] = weight > 0 ? static_cast<std::uint64_t>(fmax(ceil(weight * units_per_weight), 1.0)) : 0;
  }
};

std::optional<FixedWeights> fix_weights(const LeafJob& job) {
  FixedWeights fixed{DeviceBuffer<std::uint64_t>(job.policy)};
  if (!job.batch.weighted()) return fixed;
  const double mean = total_weight(job.policy, job.batch) / static_cast<double>(job.batch.rows);
  if (!(mean > 1e-250 && mean < 1e250)) return std::nullopt;
  fixed.unit = std::ldexp(1.0, std::ilogb(mean) - mean_weight_bits);
  const RowData& data = job.batch.row_data;
  for_each(job.policy, job.batch.rows + 1,
           RoundWeights{data.weights, data.hessians, job.batch.rows, 1 / fixed.unit,
                        fixed.before.ensure(job.batch.rows + 1)});
  exclusive_sum(fixed.before);
  return fixed;
}

/// One row from each equal stretch of weight, at a pseudo-random place in it, so periodic data cannot fool it.
struct SampleRows {
  const std::uint64_t* weight_before;
  std::uint64_t rows;
  std::uint64_t count;
  std::uint32_t* out;

  __device__ void operator()(std::uint64_t i) const {
    const std::uint64_t total = weight_before != nullptr ? weight_before[rows] : rows;
    const double share = (static_cast<double>(i) + static_cast<double>(detail::scramble(i) >> 11U) * 0x1p-53) /
                         static_cast<double>(count);
    const std::uint64_t rank = min(static_cast<std::uint64_t>(share * static_cast<double>(total)), total - 1);
    const auto passes = [&](std::uint64_t row) { return weight_before[row + 1] > rank; };
    out[i] = static_cast<std::uint32_t>(weight_before != nullptr ? detail::first_where(0, rows - 1, passes) : rank);
  }
};

/// Spreads pivots evenly over a sorted sample, counting at most `most_ties` of any one value.
template <class Item, class Key>
struct PickPivots {
  const Item* items;
  const std::uint64_t* starts;
  std::uint64_t most_ties;
  std::uint64_t leaves;
  Key* pivots;

  __device__ void operator()(BlockTeam team, std::uint64_t slot) const {
    const Item* sample = items + starts[slot];
    const auto counts = [&](std::uint64_t i) {
      return i < most_ties || sample[i - most_ties].key() != sample[i].key();
    };
    const detail::IndexRange part = detail::own_part(team, starts[slot + 1] - starts[slot]);
    std::uint64_t own = 0;
    for (std::uint64_t i = part.first; i < part.last; ++i) own += counts(i) ? 1 : 0;
    const std::uint64_t total = team.sum(own);
    std::uint64_t passed = team.sum_before(own);
    if (total == 0) return;
    // Pivot p - 1 is the counted value number p x total / leaves, rounded down.
    std::uint64_t p = max(detail::divide_up(passed * leaves, total), std::uint64_t{1});
    for (std::uint64_t i = part.first; i < part.last; ++i) {
      if (!counts(i)) continue;
      for (++passed; p * total < passed * leaves; ++p)
        pivots[slot * leaves + p - 1] = static_cast<Key>(sample[i].key());
    }
  }
};

template <class Key>
DeviceBuffer<Key> pick_pivots(const LeafJob& job, const Cells& cells, std::span<const std::uint32_t> listed,
                              CountPlan plan, const FixedWeights& weights) {
  using Item = std::conditional_t<sizeof(Key) == 8, WideItem, NarrowItem>;
  const std::uint64_t leaves = std::uint64_t{1} << plan.levels;
  DeviceBuffer<std::uint32_t> rows(job.policy, plan.sample_rows);
  for_each(job.policy, rows.size(), SampleRows{weights.before.data(), job.batch.rows, rows.size(), rows.data()});
  DeviceBuffer<Key> pivots = zeroed<Key>(job.policy, listed.size() * leaves);
  // Slot numbers below 256 take one pass of the radix sort.
  const std::uint64_t step =
      std::clamp<std::uint64_t>(sort_capacity(job.policy, sizeof(Key) == 8) / rows.size(), 1, 255);
  for (std::uint64_t first = 0; first < listed.size(); first += step) {
    const auto some = listed.subspan(first, std::min(step, listed.size() - first));
    const SortedCells<Item> sample = sort_sample<Item>(job, cells, some, rows.span());
    for_each_team(job.policy, some.size(),
                  PickPivots<Item, Key>{sample.items.data(), sample.starts.data(), rows.size() / leaves, leaves,
                                        pivots.data() + first * leaves});
  }
  return pivots;
}

template <class Key>
void run_count(const Cuda& policy, void (*kernel)(CountTask<Key>), CountTask<Key> task, std::uint64_t slots,
               std::uint32_t width) {
  const std::size_t shared_bytes = width * counter_bytes<Key>(task.levels);
  task.groups = static_cast<std::uint32_t>(slots / width);
  // A block should count several rows for each cell that it must clear and flush.
  const std::uint64_t splits = row_splits(task.groups, resident_blocks(policy, kernel, count_threads, shared_bytes),
                                          task.rows >> (task.levels + 2));
  launch(policy, kernel, {task.groups * splits, count_threads, shared_bytes}, task);
}

std::size_t shared_memory(const Cuda& policy) {
  return device_attribute(policy, cudaDevAttrMaxSharedMemoryPerBlockOptin);
}

bool reads_as_quads(const LeafJob& job, std::span<const std::uint32_t> columns, std::uint32_t levels) {
  const ArrayView corner = job.batch.dense.column(columns.front());
  return is_float_rows(job.batch, job.missing) && columns.size() % 4 == 0 &&
         columns.back() - columns.front() + 1 == columns.size() && corner.stride % 16 == 0 &&
         reinterpret_cast<std::uintptr_t>(corner.data) % 16 == 0 &&
         4 * counter_bytes<std::uint32_t>(levels) <= shared_memory(job.policy);
}

template <class Key>
void count_cells(const LeafJob& job, std::span<const std::uint32_t> columns, const CountTask<Key>& task) {
  const bool weighted = task.weight_before != nullptr;
  if constexpr (sizeof(Key) == 4) {
    if (reads_as_quads(job, columns, task.levels)) {
      return run_count(job.policy, weighted ? count_float_rows<true> : count_float_rows<false>, task, columns.size(),
                       4);
    }
  }
  run_count(job.policy, weighted ? count_column<Key, true> : count_column<Key, false>, task, columns.size(), 1);
}

/// Turns counts into entries: each pivot that occurs, and the two ends if they lie beyond the pivots.
template <class Key>
struct ReadCounts {
  CountTask<Key> task;
  double unit;

  __device__ SummaryHeader header(BlockTeam, std::uint64_t slot) const {
    const std::uint64_t present = task.extents[slot].present;
    return {.present = present, .drift = task.weight_before != nullptr ? static_cast<double>(present) * unit : 0};
  }

  template <class Sink>
  __device__ bool produce(BlockTeam team, std::uint64_t slot, const SummaryHeader&, Sink&& sink) const {
    const std::uint64_t cell_count = (std::uint64_t{2} << task.levels) - 1;
    const std::uint64_t* counts = task.counts + slot * (cell_count + 1);
    const detail::IndexRange part = detail::own_part(team, cell_count);
    std::uint64_t own = 0;
    for (std::uint64_t cell = part.first; cell < part.last; ++cell) own += counts[cell];
    std::uint64_t rank = team.sum_before(own);
    bool skipped = false;
    for (std::uint64_t cell = part.first; cell < part.last; ++cell) {
      if (counts[cell] == 0) continue;
      const double low = static_cast<double>(rank) * unit;
      const double high = static_cast<double>(rank += counts[cell]) * unit;
      skipped = skipped || cell % 2 == 0;
      if (cell % 2 == 1) sink(SummaryEntry{task.pivots[(slot << task.levels) + cell / 2], low, high, high - low});
      if (cell == 0) sink(SummaryEntry{~task.extents[slot].inverted_minimum, low, high, 0});
      if (cell + 1 == cell_count) sink(SummaryEntry{task.extents[slot].maximum, low, high, 0});
    }
    return skipped;
  }
};

struct Certify {
  SummaryView table;
  const std::uint32_t* columns;
  const detail::FeatureRule* rules;
  double allowance;
  bool will_merge;
  std::uint8_t* certified;

  __device__ void operator()(BlockTeam team, std::uint64_t slot) const {
    const detail::Entries entries = detail::entries_of(table, slot);
    const detail::FeatureRule rule = rules[columns[slot]];
    SummaryHeader header = table.headers[slot];
    header.share = detail::least_even_share(team, entries, rule.max_bin, header.lossy != 0);
    const double widest = detail::widest_gap(team, entries);
    const double limit = detail::gap_limit(header, rule, allowance);
    const bool settled = header.drift == 0 || (entries.size <= rule.max_bin && !will_merge);
    if (team.member() != 0) return;
    const_cast<SummaryHeader*>(table.headers)[slot] = header;
    certified[slot] = (header.lossy == 0 && settled) || (limit > 0 && widest <= limit);
  }
};

template <class Key>
CountedLeaves count_keys(const LeafJob& job, std::span<const std::uint32_t> columns, CountPlan plan, bool will_merge,
                         const FixedWeights& weights) {
  const CellsOwner owner(job.policy, job.batch, job.missing_on_device);
  const DeviceBuffer<std::uint32_t> listed = upload(job.policy, columns);
  const DeviceBuffer<Key> pivots = pick_pivots<Key>(job, owner.cells(), listed.span(), plan, weights);
  DeviceBuffer<std::uint64_t> counts = zeroed<std::uint64_t>(job.policy, 2 * pivots.size());
  DeviceBuffer<ColumnExtent> extents = zeroed<ColumnExtent>(job.policy, columns.size());
  const CountTask<Key> task{owner.cells(), listed.data(),  0,
                            plan.levels,   job.batch.rows, weights.before.data(),
                            pivots.data(), counts.data(),  extents.data()};
  count_cells(job, columns, task);
  Table table = build_table(job.policy, columns.size(), ReadCounts<Key>{task, weights.unit});
  DeviceBuffer<std::uint8_t> certified(job.policy, columns.size());
  for_each_team(job.policy, columns.size(),
                Certify{table.view(), listed.data(), job.rules, job.allowance, will_merge, certified.data()});
  return {std::move(table), certified.to_vector()};
}

}  // namespace

// With k sampled values to a gap, the chance that one gap is r times the mean is below exp(-k (r - 1 - ln r)).
std::optional<CountPlan> plan_count(const Cuda& policy, std::uint32_t max_bin, double allowance, bool wide_keys) {
  const auto headroom = [&](std::uint32_t levels) { return std::ldexp(allowance / max_bin, static_cast<int>(levels)); };
  const auto bytes = wide_keys ? counter_bytes<std::uint64_t> : counter_bytes<std::uint32_t>;
  std::uint32_t levels = fewest_levels;
  while (headroom(levels) < 3.9 && bytes(levels + 1) <= shared_memory(policy)) ++levels;
  const double ratio = headroom(levels);
  if (ratio < 1.9) return std::nullopt;
  const auto per_gap = static_cast<std::uint64_t>(std::ceil(14 / (ratio - 1 - std::log(ratio))));
  return CountPlan{levels, std::max<std::uint64_t>(per_gap, 4) << levels};
}

std::optional<CountedLeaves> count_dense(const LeafJob& job, std::span<const std::uint32_t> columns, CountPlan plan,
                                         bool will_merge) {
  const std::optional<FixedWeights> weights = fix_weights(job);
  if (!weights) return std::nullopt;
  return detail::is_wide(job.batch.domain(columns.front()))
             ? count_keys<std::uint64_t>(job, columns, plan, will_merge, *weights)
             : count_keys<std::uint32_t>(job, columns, plan, will_merge, *weights);
}

}  // namespace quantbin::gpu
