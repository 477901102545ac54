// Summaries by sorting: cells are gathered with their slots, sorted all at once, and walked a block to each slot.

#include <thrust/copy.h>

#include <quantbin/algebra/sorted_run.hpp>
#include <quantbin/cuda/read/cells.cuh>
#include <quantbin/cuda/sketch/batch_summaries.hpp>
#include <quantbin/cuda/sketch/build_summaries.cuh>

namespace quantbin::gpu {
namespace {

using detail::FeatureRule;

/// Decides which slot a cell sorts into: its own, the one for its cells of weight 0, or the last, if it is missing.
struct Slots {
  std::uint32_t count;
  const std::uint32_t* columns;  ///< Null if slots are features.
  const FeatureRule* rules;
  ArrayView weights;
  ArrayView hessians;

  [[nodiscard]] __host__ __device__ bool weighted() const { return !weights.empty() || !hessians.empty(); }
  [[nodiscard]] __host__ __device__ std::uint32_t last() const { return weighted() ? 2 * count : count; }
  [[nodiscard]] __device__ FeatureRule rule(std::uint64_t slot) const {
    return rules[columns != nullptr ? columns[slot] : slot];
  }
  [[nodiscard]] __device__ bool weighs(std::uint64_t slot) const { return weighted() && !rule(slot).categorical; }

  template <class Item>
  [[nodiscard]] __device__ Item item(std::uint32_t slot, std::uint64_t key, bool present, std::uint64_t row) const {
    if (!present) return Item::make(last(), 0, 0);
    const bool idle = weighs(slot) && detail::row_weight(weights, hessians, row) == 0;
    return Item::make(idle ? count + slot : slot, key, static_cast<std::uint32_t>(row));
  }
};

template <class Item>
struct GatherColumns {
  Slots slots;
  const std::uint32_t* sampled_rows;
  std::uint64_t rows;
  Item* items;

  [[nodiscard]] __device__ std::uint64_t row(std::uint64_t i) const {
    return sampled_rows != nullptr ? sampled_rows[i] : i;
  }
  [[nodiscard]] __device__ auto open(std::uint32_t slot) const {
    return [this, slot](std::uint64_t i, std::uint64_t key, bool present) {
      items[slot * rows + i] = slots.item<Item>(slot, key, present, i);
    };
  }
};

template <class Item>
struct GatherEntries {
  Slots slots;
  SparseView sparse;
  detail::MissingKeys missing;
  std::uint32_t first_column;  ///< The one in slot 0.
  std::uint64_t first_entry;
  const std::uint64_t* listed;  ///< The entries to take; null for all from `first_entry` on.
  Item* items;

  __device__ void operator()(std::uint64_t i) const {
    const std::uint64_t entry = listed != nullptr ? listed[i] : first_entry + i;
    const auto ends_after = [&](std::uint64_t at) { return sparse.offsets.as<std::uint64_t>(at + 1) > entry; };
    const std::uint64_t row = slots.weighted() ? detail::first_where(0, sparse.offsets.size - 1, ends_after) : 0;
    Scalar value;
    const bool present = read_entry(sparse, entry, missing, value);
    items[i] = slots.item<Item>(sparse.indices.as<std::uint32_t>(entry) - first_column, value.key, present, row);
  }
};

struct IsInColumns {
  ArrayView indices;
  SparseColumns columns;

  __device__ bool operator()(std::uint64_t entry) const {
    return indices.as<std::uint32_t>(entry) - columns.first < columns.count;
  }
};

/// The first columns are counted in shared memory, as a few thousand counters in device memory would be contended.
__global__ void __launch_bounds__(block_threads) count_entries(ArrayView indices, std::uint64_t* counts) {
  constexpr std::uint32_t shared_columns = 8192;
  __shared__ std::uint32_t own[shared_columns];
  for (std::uint32_t col = threadIdx.x; col < shared_columns; col += block_threads) own[col] = 0;
  __syncthreads();
  const std::uint64_t step = std::uint64_t{gridDim.x} * block_threads;
  for (std::uint64_t i = std::uint64_t{blockIdx.x} * block_threads + threadIdx.x; i < indices.size; i += step) {
    if (const auto col = indices.as<std::uint32_t>(i); col < shared_columns) {
      atomicAdd(own + col, 1U);
    } else {
      add_without_waiting(counts[col], 1);
    }
  }
  __syncthreads();
  for (std::uint32_t col = threadIdx.x; col < shared_columns; col += block_threads) {
    if (own[col] != 0) add_without_waiting(counts[col], own[col]);
  }
}

template <class Item>
struct FindStarts {
  const Item* items;
  std::uint64_t count;
  std::uint64_t* starts;

  __device__ void operator()(std::uint64_t slot) const {
    starts[slot] = detail::first_where(0, count, [&](std::uint64_t i) { return items[i].slot() >= slot; });
  }
};

template <class Item>
SortedCells<Item> sort_gathered(DeviceBuffer<Item> items, const Slots& slots, bool wide_keys) {
  sort_items(items, slots.last(), wide_keys);
  DeviceBuffer<std::uint64_t> starts(items.policy(), slots.last() + 1);
  for_each(items.policy(), starts.size(), FindStarts<Item>{items.data(), items.size(), starts.data()});
  return {std::move(items), std::move(starts)};
}

template <class Item>
SortedCells<Item> sort_columns(const BatchJob& job, const Cells& cells, const Slots& slots,
                               const std::uint32_t* sampled_rows, std::uint64_t rows, bool wide_keys) {
  DeviceBuffer<Item> items(job.policy, slots.count * rows);
  read_columns(job.policy, cells, slots.columns, slots.count, rows,
               GatherColumns<Item>{slots, sampled_rows, rows, items.data()});
  return sort_gathered(std::move(items), slots, wide_keys);
}

/// The running weight within each slot. A device-wide scan of doubles would differ from run to run, so a slot is cut
/// into equal stretches. A block adds up each, and then adds the totals of those before it.
struct RunningWeights {
  Slots slots;
  const WideItem* items;
  const std::uint64_t* starts;
  double* ranks;
  std::uint64_t stretches;  ///< In each slot.
  double* totals;

  [[nodiscard]] __device__ detail::IndexRange stretch(std::uint64_t index) const {
    const std::uint64_t first = starts[index / stretches];
    const std::uint64_t size = starts[index / stretches + 1] - first;
    return {first + size * (index % stretches) / stretches, first + size * (index % stretches + 1) / stretches};
  }
};

struct AddUpStretch : RunningWeights {
  __device__ void operator()(BlockTeam team, std::uint64_t index) const {
    if (!slots.weighs(index / stretches)) return;
    const detail::IndexRange all = stretch(index);
    const detail::IndexRange part = detail::own_part(team, all.last - all.first);
    double rank = 0;
    for (std::uint64_t i = all.first + part.first; i < all.first + part.last; ++i) {
      ranks[i] = rank += detail::row_weight(slots.weights, slots.hessians, items[i].row);
    }
    const double before = team.sum_before(rank);
    for (std::uint64_t i = all.first + part.first; i < all.first + part.last; ++i) ranks[i] += before;
    if (team.member() + 1 == BlockTeam::size) totals[index] = before + rank;
  }
};

struct AddEarlierStretches : RunningWeights {
  __device__ void operator()(BlockTeam team, std::uint64_t index) const {
    if (!slots.weighs(index / stretches)) return;
    double before = 0;
    for (std::uint64_t i = index - index % stretches; i < index; ++i) before += totals[i];
    const detail::IndexRange all = stretch(index);
    for (std::uint64_t i = all.first + team.member(); i < all.last; i += BlockTeam::size) ranks[i] += before;
  }
};

void add_up_weights(const Cuda& policy, const Slots& slots, const SortedCells<WideItem>& sorted, double* ranks) {
  constexpr std::uint64_t least_stretch = 16 * block_threads;
  const std::uint64_t stretches = std::clamp<std::uint64_t>(sorted.items.size() / slots.count / least_stretch, 1, 256);
  DeviceBuffer<double> totals(policy, slots.count * stretches);
  const RunningWeights task{slots, sorted.items.data(), sorted.starts.data(), ranks, stretches, totals.data()};
  for_each_team(policy, totals.size(), AddUpStretch{task});
  if (stretches > 1) for_each_team(policy, totals.size(), AddEarlierStretches{task});
}

template <class Item>
struct WalkRuns {
  Slots slots;
  const Item* items;
  const std::uint64_t* starts;
  const double* ranks;
  double allowance;

  [[nodiscard]] __device__ detail::SortedRun<ItemKeys<Item>> run(std::uint64_t slot) const {
    return {
        {items + starts[slot]}, starts[slot + 1] - starts[slot], slots.weighs(slot) ? ranks + starts[slot] : nullptr};
  }

  template <class Team>
  __device__ SummaryHeader header(Team team, std::uint64_t slot) const {
    const std::uint64_t idle = slots.weighted() ? starts[slots.count + slot + 1] - starts[slots.count + slot] : 0;
    return detail::run_header(team, run(slot), run(slot).size + idle, slots.rule(slot));
  }

  template <class Team, class Sink>
  __device__ bool produce(Team team, std::uint64_t slot, const SummaryHeader& header, Sink&& sink) const {
    const FeatureRule rule = slots.rule(slot);
    const double limit = detail::gap_limit(header, rule, allowance);
    return detail::walk_run(team, run(slot), limit > 0 ? rule.max_bin + 1 : 0, limit, sink);
  }
};

template <class Item>
DeviceSummaries summarize(const BatchJob& job, const Slots& slots, const SortedCells<Item>& sorted) {
  DeviceBuffer<double> ranks(job.policy, slots.weighted() ? sorted.items.size() : 0);
  if constexpr (std::is_same_v<Item, WideItem>) {
    if (slots.weighted()) add_up_weights(job.policy, slots, sorted, ranks.data());
  }
  const WalkRuns<Item> walk{slots, sorted.items.data(), sorted.starts.data(), ranks.data(), job.allowance};
  const bool tall = sorted.items.size() / slots.count >= std::uint64_t{1} << 18U;
  return tall ? build_summaries<LargeTeam>(job.policy, slots.count, walk)
              : build_summaries(job.policy, slots.count, walk);
}

Slots weighted_slots(const BatchJob& job, std::uint64_t count, const std::uint32_t* columns) {
  return {static_cast<std::uint32_t>(count), columns, job.rules, job.batch.row_data.weights,
          job.batch.row_data.hessians};
}

template <class Item>
DeviceSummaries sort_entries(const BatchJob& job, EntryRange entries, SparseColumns columns) {
  Slots slots = weighted_slots(job, columns.count, nullptr);
  slots.rules += columns.first;
  DeviceBuffer<Item> items(job.policy, columns.entries);
  {
    const bool takes_all = columns.entries == entries.last - entries.first;
    DeviceBuffer<std::uint64_t> listed(job.policy, takes_all ? 0 : columns.entries);
    if (!takes_all) {
      with_thrust(job.policy, [&](auto&& on_stream) {
        return thrust::copy_if(on_stream, thrust::counting_iterator(entries.first),
                               thrust::counting_iterator(entries.last), listed.data(),
                               IsInColumns{job.batch.sparse.indices, columns});
      });
    }
    for_each_row(job.policy, items.size(),
                 GatherEntries<Item>{slots, job.batch.sparse, job.missing, columns.first, entries.first,
                                     takes_all ? nullptr : listed.data(), items.data()});
  }
  return summarize(job, slots, sort_gathered(std::move(items), slots, detail::is_wide(job.batch.domain(0))));
}

struct ReadEntryRange {
  ArrayView offsets;
  EntryRange* out;
  __device__ void operator()(std::uint64_t) const {
    *out = {offsets.as<std::uint64_t>(0), offsets.as<std::uint64_t>(offsets.size - 1)};
  }
};

}  // namespace

template <class Item>
SortedCells<Item> sort_sample(const BatchJob& job, std::span<const std::uint32_t> columns_on_device,
                              std::span<const std::uint32_t> rows_on_device) {
  const Slots slots{static_cast<std::uint32_t>(columns_on_device.size()), columns_on_device.data(), job.rules, {}, {}};
  const CellsOwner owner(job.policy, job.batch, job.missing);
  return sort_columns<Item>(job, owner.cells(), slots, rows_on_device.data(), rows_on_device.size(),
                            std::is_same_v<Item, WideItem>);
}

template SortedCells<NarrowItem> sort_sample(const BatchJob&, std::span<const std::uint32_t>,
                                             std::span<const std::uint32_t>);
template SortedCells<WideItem> sort_sample(const BatchJob&, std::span<const std::uint32_t>,
                                           std::span<const std::uint32_t>);

DeviceSummaries sort_dense(const BatchJob& job, std::span<const std::uint32_t> columns) {
  const CellsOwner owner(job.policy, job.batch, job.missing);
  const DeviceBuffer<std::uint32_t> listed = upload(job.policy, columns);
  const Slots slots = weighted_slots(job, columns.size(), listed.data());
  const bool wide = detail::is_wide(job.batch.domain(columns.front()));
  if (wide || slots.weighted()) {
    return summarize(job, slots, sort_columns<WideItem>(job, owner.cells(), slots, nullptr, job.batch.rows, wide));
  }
  return summarize(job, slots, sort_columns<NarrowItem>(job, owner.cells(), slots, nullptr, job.batch.rows, wide));
}

EntryRange entry_range(const Cuda& policy, const SparseView& sparse) {
  DeviceBuffer<EntryRange> range(policy, 1);
  for_each(policy, 1, ReadEntryRange{sparse.offsets, range.data()});
  return read_back(policy, range.data());
}

std::vector<std::uint64_t> entries_by_column(const Cuda& policy, const BatchView& batch, EntryRange entries) {
  DeviceBuffer<std::uint64_t> counts = zeroed<std::uint64_t>(policy, batch.cols);
  const ArrayView indices = batch.sparse.indices.slice(entries.first, entries.last - entries.first);
  const std::uint64_t blocks =
      std::min(resident_blocks(policy, count_entries, block_threads, 0), detail::divide_up(indices.size, 1U << 14U));
  launch(policy, count_entries, {blocks}, indices, counts.data());
  return counts.to_vector();
}

DeviceSummaries sort_sparse(const BatchJob& job, EntryRange entries, SparseColumns columns) {
  const bool wide_items = detail::is_wide(job.batch.domain(0)) || job.batch.weighted();
  return (wide_items ? sort_entries<WideItem> : sort_entries<NarrowItem>)(job, entries, columns);
}

}  // namespace quantbin::gpu
