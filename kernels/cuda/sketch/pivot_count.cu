#include <bit>
#include <cmath>
#include <numeric>
#include <quantbin/cuda/sketch/count_summaries.cuh>
#include <quantbin/cuda/sketch/sorted_columns.cuh>

namespace quantbin::gpu {
namespace {

/// How many times narrower than the allowance a map's average bucket is: the aim, what is accepted for the sake of
/// more columns to a block, and the least worth trying. Errors of fit and chance make the fullest about twice as full.
constexpr double best_headroom = 4;
constexpr double good_headroom = 3.2;
constexpr double least_headroom = 2.5;

/// Counting against fewer rows than this for each pivot saves nothing over sorting them.
constexpr std::uint64_t least_rows_per_pivot = 4;

/// The same for a count that no later batch will repay, where a row is weighed by its `ItemLayout::cost`.
constexpr std::uint64_t least_cost_per_pivot = 16;

/// Uneven weights make rows worth fewer. Counting also rounds them, which a short batch need not suffer.
constexpr double least_weighted_rows_per_gap = 256;

constexpr std::uint32_t warp_size = 32;

struct RoundWeights {
  ArrayView weights;
  ArrayView hessians;
  std::uint64_t rows;
  double units_per_weight;
  std::uint64_t* out;
  std::uint32_t* short_out;

  __device__ void operator()(std::uint64_t row) const {
    out[row] = row < rows ? detail::whole_units(detail::row_weight(weights, hessians, row), units_per_weight) : 0;
    short_out[row] = static_cast<std::uint32_t>(min(out[row], std::uint64_t{~0U}));
  }
};

struct SampleRows {
  const std::uint64_t* weight_before;
  std::uint64_t rows;
  std::uint64_t count;
  std::uint32_t* out;

  __device__ void operator()(std::uint64_t i) const { out[i] = detail::sample_row(i, count, rows, weight_before); }
};

/// Spreads pivots evenly over each sorted sample, in which a heavy value counts for one gap only. Pivots may repeat.
template <class Key>
struct SpreadPivots {
  SortedView sorted;
  std::uint64_t count;  ///< For each slot. The last is the greatest key.
  std::uint64_t most_ties;
  Key* pivots;

  __device__ void operator()(LargeTeam team, std::uint64_t slot) const {
    const DistinctValues<std::uint64_t> values = sorted.values<std::uint64_t>(slot, nullptr);
    const detail::IndexRange part = detail::own_part(team, values.size);
    const auto ties = [&](std::uint64_t i) { return min(values[i].wmin, most_ties); };
    std::uint64_t own = 0;
    for (std::uint64_t i = part.first; i < part.last; ++i) own += ties(i);
    const std::uint64_t total = team.sum(own);
    std::uint64_t passed = team.sum_before(own);
    // Pivot p - 1 is the value that has place p x total / count, rounded down.
    Key* out = pivots + slot * count;
    std::uint64_t p = max(detail::divide_up(passed * count, total), std::uint64_t{1});
    for (std::uint64_t i = part.first; i < part.last; ++i) {
      for (passed += ties(i); p * total < passed * count; ++p) out[p - 1] = static_cast<Key>(values[i].key);
    }
    if (team.member() == 0) out[count - 1] = ~Key{0};
  }
};

template <class Key>
void spread_pivots(const BatchJob& job, const FixedWeights& weights, const Columns& columns, CountLayout layout,
                   Key* pivots) {
  const ItemLayout items{.wide_key = sizeof(Key) == 8};
  DeviceBuffer<std::uint32_t> rows(job.policy, layout.searched_sample);
  for_each(job.policy, rows.size(), SampleRows{weights.before.data(), job.batch.rows, rows.size(), rows.data()});
  for_each_group(columns, items.most_columns(job.policy, rows.size()), [&](std::span<const std::uint32_t> some) {
    ColumnSorter sorter(job.policy, some, rows.size(), items, nullptr);
    sorter.take_sample(job.batch, job.missing, rows.data());
    SortedColumns sample = sorter.sort();
    for_each_team<LargeTeam>(job.policy, some.size(),
                             SpreadPivots<Key>{sample.view(), layout.pivots, rows.size() / layout.pivots, pivots});
    pivots += some.size() * layout.pivots;
  });
}

/// Searched pivots, at most `most`, under which all of a column's gaps are likely to be within the allowance. That
/// permits `gaps` of them. With k sampled values to a gap, the chance that one is r times the mean is below exp(-k (r -
/// 1 - ln r)).
std::optional<CountLayout> plan_search(double gaps, std::uint64_t most) {
  std::uint32_t pivots = 256;
  while (pivots < 3.9 * gaps && 2 * pivots <= most) pivots *= 2;
  const double ratio = pivots / gaps;
  if (ratio < 1.9) return std::nullopt;
  const auto per_gap = static_cast<std::uint64_t>(std::ceil(14 / (ratio - 1 - std::log(ratio))));
  return CountLayout{pivots, std::max<std::uint64_t>(per_gap, 4) * pivots};
}

/// Launches a kernel with as many columns to a block as shared memory holds, evened out over the blocks.
template <class Key, class Argument>
void launch_by_columns(const Cuda& policy, void (*kernel)(CountTask<Key>, Argument), CountTask<Key> task,
                       Argument argument) {
  const std::size_t bytes = column_bytes(sizeof(Key), task.size, task.weight_before != nullptr, task.maps != nullptr);
  // A power of two keeps a block's part of a row within one sector.
  std::uint64_t widest = std::bit_floor(std::min<std::size_t>(shared_memory(policy) / bytes, warp_size));
  // In a short batch, flushing the counters costs more than reading parts of sectors does.
  const std::uint64_t processors = device_attribute(policy, cudaDevAttrMultiProcessorCount);
  if (widest >= 4 && task.rows * task.slot_count < 6 * processors * widest * task.size) widest /= 2;
  const std::uint64_t groups = detail::divide_up(task.slot_count, widest);
  task.width = static_cast<std::uint32_t>(detail::divide_up(task.slot_count, groups));
  // A block should read a row or so for each counter that it must clear and flush.
  const std::uint64_t most_splits =
      task.rows / std::max<std::uint64_t>(task.size, count_threads / task.width * strip_rows);
  const std::uint64_t splits =
      row_splits(groups, resident_blocks(policy, kernel, count_threads, task.width * bytes), most_splits);
  launch(policy, kernel, {groups * splits, count_threads, task.width * bytes}, task, argument);
}

template <class Key>
auto count_kernel(const BatchJob& job, bool weighted) {
  if constexpr (sizeof(Key) == sizeof(float)) {
    if (has_marked_floats(job.batch, job.missing)) {
      return weighted ? count_rows<Key, true, true> : count_rows<Key, false, true>;
    }
  }
  return weighted ? count_rows<Key, true, false> : count_rows<Key, false, false>;
}

}  // namespace

std::vector<CountLayout> plan_counts(const BatchJob& job, bool wide_keys, std::uint32_t max_bin, bool last_batch) {
  std::vector<CountLayout> layouts;
  const std::uint64_t rows = job.batch.rows;
  if (rows <= detail::exact_rows || !(job.allowance > 0)) return layouts;
  const std::size_t shared = shared_memory(job.policy);
  const std::size_t key_bytes = wide_keys ? 8 : 4;
  const std::size_t pivot_bytes = column_bytes(key_bytes, 1, job.batch.weighted(), false);
  const double gaps = max_bin / job.allowance;
  if (job.batch.weighted() && static_cast<double>(rows) < least_weighted_rows_per_gap * gaps) return layouts;
  const auto fitting = [&](std::uint32_t width) {
    const std::size_t pivots =
        (shared / width - std::min<std::size_t>(shared / width, segment_words * 4)) / pivot_bytes;
    return static_cast<double>(pivots);
  };
  const double good = std::max<double>(good_headroom * gaps, segment_count);
  std::uint32_t width = warp_size;
  while (width > 1 && fitting(width) < good) width /= 2;
  std::uint64_t most_pivots = rows / least_rows_per_pivot;
  if (last_batch) {
    most_pivots =
        std::min(most_pivots, rows * ItemLayout{wide_keys, false, job.batch.weighted()}.cost() / least_cost_per_pivot);
  }
  const auto add_map = [&](double pivots) {
    if (pivots < least_headroom * gaps || pivots > static_cast<double>(most_pivots)) return;
    layouts.push_back({static_cast<std::uint32_t>(pivots) / 2 * 2});
  };
  const double pivots = std::min(fitting(width), std::max(best_headroom * gaps, good));
  add_map(pivots);
  std::optional<CountLayout> search = plan_search(gaps, shared / pivot_bytes);
  // Sorting a sample costs as much for each row as sorting the batch, which only later batches can repay.
  const std::uint64_t capacity = ItemLayout{.wide_key = wide_keys}.capacity(job.policy) / 2;
  const std::uint64_t most_sampled = std::min(rows / 4, capacity);
  if (search && search->searched_sample > (last_batch ? most_sampled : std::min(rows, capacity))) search.reset();
  // A larger map is less sure than a search, but makes later batches quicker.
  if (fitting(1) >= 2 * pivots && !(last_batch && search)) add_map(2 * pivots);
  if (!search) return layouts;
  layouts.push_back(*search);
  if (2 * search->searched_sample <= most_sampled) {
    layouts.push_back({search->pivots, std::min(16 * search->searched_sample, most_sampled)});
  }
  return layouts;
}

std::optional<FixedWeights> fix_weights(const BatchJob& job, double preferred_unit) {
  const auto rows = static_cast<double>(job.batch.rows);
  FixedWeights fixed{DeviceBuffer<std::uint64_t>(job.policy), DeviceBuffer<std::uint32_t>(job.policy), 0, rows};
  if (!job.batch.weighted()) return fixed;
  const double total = total_weight(job.policy, job.batch);
  const double unit = detail::weight_unit(total / rows).value_or(0);
  if (unit == 0) return std::nullopt;
  const bool suits = preferred_unit <= 16 * unit && unit <= 16 * preferred_unit && total / preferred_unit < 0x1p52;
  fixed.unit = suits ? preferred_unit : unit;
  fixed.total = total / fixed.unit + 2 * rows;
  const RowData& data = job.batch.row_data;
  for_each_row(job.policy, job.batch.rows + 1,
               RoundWeights{data.weights, data.hessians, job.batch.rows, 1 / fixed.unit,
                            fixed.before.ensure(job.batch.rows + 1), fixed.shortened.ensure(job.batch.rows + 1)});
  exclusive_sum(fixed.before);
  return fixed;
}

template <class Key>
auto PivotCount::task(const BatchJob& job, const FixedWeights& weights, const Cells& cells, const std::uint32_t* slots,
                      std::size_t count) {
  return CountTask<Key>{.cells = cells,
                        .rows = job.batch.rows,
                        .weight_before = weights.before.data(),
                        .short_weights = weights.shortened.data(),
                        .columns = listed_.data(),
                        .slots = slots,
                        .slot_count = static_cast<std::uint32_t>(count),
                        .size = layout_.pivots,
                        .maps = reinterpret_cast<BucketMap<Key>*>(maps_.data()),
                        .pivots = reinterpret_cast<Key*>(pivots_.data()),
                        .fixed = fixed_.data(),
                        .counts = counts_.data()};
}

PivotCount::PivotCount(const BatchJob& job, const FixedWeights& weights, Columns columns, CountLayout layout,
                       bool will_merge)
    : columns_(std::move(columns)),
      layout_(layout),
      wide_(detail::is_wide(job.batch.domain(columns_.front()))),
      unit_(weights.unit),
      entries_(columns_.size()),
      has_accepted_(columns_.size()),
      wants_pivots_(columns_.size()),
      listed_(upload_list(job.policy, columns_)),
      maps_(job.policy),
      pivots_(job.policy, columns_.size() * layout.pivots * (wide_ ? 8 : 4)),
      fixed_(job.policy),
      counts_(zeroed<std::uint64_t>(job.policy, columns_.size() * ColumnCounts::size(layout.pivots))),
      accepted_(zeroed<std::uint64_t>(job.policy, will_merge ? counts_.size() : 0)),
      headers_(zeroed<SummaryHeader>(job.policy, columns_.size())) {
  visit_key(wide_, [&]<class Key>(Key) {
    if (layout.searched_sample != 0) {
      return spread_pivots(job, weights, columns_, layout, reinterpret_cast<Key*>(pivots_.data()));
    }
    maps_.ensure(columns_.size() * sizeof(BucketMap<Key>));
    fixed_.ensure(columns_.size() * layout.pivots);
    const CellsOwner owner(job.policy, job.batch, job.missing);
    const CountTask<Key> all = task<Key>(job, weights, owner.cells(), nullptr, columns_.size());
    launch(job.policy, fit_maps<Key>, {columns_.size(), count_threads}, all);
    launch_by_columns(job.policy, lower_pivots<Key>, all, false);
  });
}

void PivotCount::add_pivots(const BatchJob& job, const FixedWeights& weights, const Columns& slots) {
  const CellsOwner owner(job.policy, job.batch, job.missing);
  const DeviceBuffer<std::uint32_t> listed = upload_list(job.policy, slots);
  visit_key(wide_, [&]<class Key>(Key) {
    launch_by_columns(job.policy, lower_pivots<Key>,
                      task<Key>(job, weights, owner.cells(), listed.data(), slots.size()), true);
  });
}

std::vector<Verdict> PivotCount::add(const BatchJob& job, const FixedWeights& weights, const Columns& slots,
                                     detail::FingerprintTarget fingerprint) {
  Columns young;
  std::ranges::copy_if(slots, std::back_inserter(young), [&](std::uint32_t slot) { return wants_pivots_[slot]; });
  if (!young.empty()) add_pivots(job, weights, young);
  // Everything is allocated first: a failure between counting and checking would leave counts that were never checked.
  const CellsOwner owner(job.policy, job.batch, job.missing);
  const DeviceBuffer<std::uint32_t> listed = upload_list(job.policy, slots);
  MappedBuffer<CheckResult> results = mapped<CheckResult>(job.policy, slots.size());
  std::vector<Verdict> verdicts(slots.size());
  visit_key(wide_, [&]<class Key>(Key) {
    launch_by_columns(job.policy, count_kernel<Key>(job, unit_ != 0),
                      task<Key>(job, weights, owner.cells(), listed.data(), slots.size()), fingerprint);
  });
  launch(job.policy, check_counts, {slots.size(), count_threads},
         CheckTask{listed_.data(),
                   listed.data(),
                   layout_.pivots,
                   counts_.data(),
                   accepted_.data(),
                   {pivots_.data(), wide_},
                   fixed_.data(),
                   job.rules,
                   job.allowance,
                   unit_,
                   headers_.data(),
                   results.data()});
  job.policy.wait();
  total_ += weights.total;
  for (std::size_t i = 0; i < slots.size(); ++i) {
    verdicts[i] = results.data()[i].verdict;
    if (verdicts[i] != Verdict::accepted) continue;
    has_accepted_[slots[i]] = true;
    entries_[slots[i]] = results.data()[i].entries;
    wants_pivots_[slots[i]] = results.data()[i].wants_pivots;
  }
  return verdicts;
}

SummaryPart PivotCount::summaries() const {
  const Cuda& policy = counts_.policy();
  std::vector<std::uint64_t> offsets(columns_.size() + 1);
  std::inclusive_scan(entries_.begin(), entries_.end(), offsets.begin() + 1, std::plus<>(), std::uint64_t{0});
  SummaryPart part{DeviceSummaries(policy, columns_.size(), offsets.back()), columns_};
  for (std::size_t slot = 0; slot < columns_.size(); ++slot) {
    if (!has_accepted_[slot]) part.columns[slot] = no_column;
  }
  DeviceSummaries& table = part.summaries;
  policy.copy(table.offsets.data(), offsets.data(), table.offsets.bytes());
  policy.wait();
  policy.copy(table.headers.data(), headers_.data(), headers_.bytes());
  launch(policy, write_summaries, {columns_.size(), count_threads}, counts_.data(), AnyPivots{pivots_.data(), wide_},
         layout_.pivots, unit_, table.offsets.data(), table.entries.data());
  return part;
}

}  // namespace quantbin::gpu
