// Cells are gathered as items and sorted. Then the first item of each distinct value is listed.

#include <thrust/copy.h>

#include <cub/device/device_select.cuh>
#include <quantbin/cuda/read/cells.cuh>
#include <quantbin/cuda/runtime/radix_sort.hpp>
#include <quantbin/cuda/sketch/sorted_columns.cuh>

namespace quantbin::gpu {
namespace {

/// Where a batch's cells go among those of a `ColumnSorter`.
struct Gathering {
  SlotFeatures features;
  std::uint32_t* words;
  std::uint32_t pitch;
  std::uint32_t first_row;
  const double* weights;
  std::uint32_t* dropped;
};

/// Strips are aligned among the items, so that a thread writes whole sectors. The first may begin before the batch.
template <class Key, bool Weighted>
__global__ void __launch_bounds__(block_threads)
    gather_columns(const __grid_constant__ Cells cells, ColumnThreads threads, std::uint64_t rows, Gathering to) {
  constexpr ItemLayout layout{sizeof(Key) == 8, false, Weighted};
  constexpr std::uint32_t words = layout.words();
  const std::uint32_t slot = threads.slot();
  const ColumnView column = cells.column(to.features.column(slot));
  const bool weighs = Weighted && to.features.takes_weights(slot);
  const std::uint32_t skipped = to.first_row % strip_rows;
  std::uint32_t missing = 0;
  std::uint32_t weightless = 0;
  threads.for_each_strip(skipped + rows, [&](std::uint64_t first, int end) {
    const int begin = first == 0 ? static_cast<int>(skipped) : 0;
    const Strip<Key> strip = read_strip<Key>(column, cells.missing, first - skipped, 1, begin, end);
    const auto row = static_cast<std::uint32_t>(to.first_row - skipped + first);
    missing += end - begin - __popc(strip.present);
    struct alignas(16) {
      std::uint32_t items[strip_rows][words];
    } own{};
#pragma unroll
    for (int i = 0; i < strip_rows; ++i) {
      const bool idle = weighs && strip.has(i) && to.weights[row + i] == 0;
      const bool counts = strip.has(i) && !idle;
      weightless += idle ? 1 : 0;
      own.items[i][0] = counts ? static_cast<std::uint32_t>(strip.keys[i]) : ~0U;
      if constexpr (sizeof(Key) == 8) own.items[i][1] = counts ? static_cast<std::uint32_t>(strip.keys[i] >> 32U) : ~0U;
      if constexpr (Weighted) own.items[i][sizeof(Key) / 4] = counts ? row + i : no_row;
    }
    std::uint32_t* out = to.words + (std::uint64_t{slot} * to.pitch + row) * words;
    if (end - begin == strip_rows) {
      *reinterpret_cast<decltype(own)*>(out) = own;
      return;
    }
#pragma unroll
    for (int i = 0; i < static_cast<int>(strip_rows * words); ++i) {
      const int item = i / static_cast<int>(words);
      if (item >= begin && item < end) out[i] = own.items[item][i % words];
    }
  });
  if (missing != 0) atomicAdd(to.dropped + 2 * slot, missing);
  if (weightless != 0) atomicAdd(to.dropped + 2 * slot + 1, weightless);
}

__device__ void write_item(Items items, std::uint64_t i, std::uint64_t key, std::uint32_t slot, std::uint32_t row) {
  std::uint32_t* words = items[i];
  words[0] = static_cast<std::uint32_t>(key);
  if (items.layout.wide_key) words[1] = static_cast<std::uint32_t>(key >> 32U);
  if (items.layout.has_slot) words[items.layout.slot_word()] = slot;
  if (items.layout.has_row) words[items.layout.row_word()] = row;
}

/// Neighbouring threads take neighbouring columns.
struct GatherSample {
  Cells cells;
  SlotFeatures features;
  std::uint32_t slots;
  const std::uint32_t* rows;
  std::uint32_t pitch;
  Items items;

  __device__ void operator()(std::uint64_t i) const {
    const std::uint32_t slot = static_cast<std::uint32_t>(i) % slots;
    const std::uint32_t place = static_cast<std::uint32_t>(i) / slots;
    const ColumnView column = cells.column(features.column(slot));
    const std::uint64_t key = detail::visit_type(column.values.type, [&](auto zero) -> std::uint64_t {
      return detail::to_key(column.values.at<decltype(zero)>(rows[place]));
    });
    const bool present = is_present(column, cells.missing, rows[place], key);
    write_item(items, slot * pitch + place, present ? key : ~std::uint64_t{0}, slot, 0);
  }
};

/// A sparse cell of weight 0 sorts into the slot `slots` after its own, and a missing one into the very last.
struct GatherEntries {
  SparseView sparse;
  detail::MissingKeys missing;
  SparseColumns columns;
  const detail::FeatureRule* rules;
  std::uint32_t last_slot;
  std::uint64_t first_entry;
  const std::uint64_t* listed;  ///< The entries to take; null for all from `first_entry` on.
  ArrayView row_weights;
  ArrayView hessians;
  Items items;
  double* weights;  ///< For each item, whose own place stands for its row.

  __device__ void operator()(std::uint64_t i) const {
    const std::uint64_t entry = listed != nullptr ? listed[i] : first_entry + i;
    const auto col = sparse.indices.as<std::uint32_t>(entry);
    std::uint32_t slot = col - columns.first;
    if (weights != nullptr) {
      const auto ends_after = [&](std::uint64_t row) { return sparse.offsets.as<std::uint64_t>(row + 1) > entry; };
      weights[i] =
          detail::row_weight(row_weights, hessians, detail::first_where(0, sparse.offsets.size - 1, ends_after));
      if (weights[i] == 0 && !rules[col].categorical) slot += columns.count;
    }
    Scalar value;
    const bool present = read_entry(sparse, entry, missing, value);
    write_item(items, i, value.key, present ? slot : last_slot, static_cast<std::uint32_t>(i));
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

struct ReadEntryRange {
  ArrayView offsets;
  EntryRange* out;
  __device__ void operator()(std::uint64_t) const {
    *out = {offsets.as<std::uint64_t>(0), offsets.as<std::uint64_t>(offsets.size - 1)};
  }
};

struct StartsValue {
  Items items;
  Segments segments;

  __device__ bool operator()(std::uint32_t i) const {
    const std::uint32_t place = i % segments.pitch;
    if (place == 0 || place >= segments.length) return place == 0;
    return items.key(i) != items.key(i - 1) || (items.layout.has_slot && items.slot(i) != items.slot(i - 1));
  }
};

struct FindExtents {
  Items items;
  Segments segments;
  std::uint32_t slots;
  const std::uint32_t* dropped;  ///< As in `ColumnSorter`; null for sparse cells.
  const std::uint32_t* firsts;
  const std::uint32_t* value_count;
  SlotExtent* extents;

  [[nodiscard]] __device__ SlotExtent dense_extent(std::uint32_t slot) const {
    if (slot == slots) return {slot * segments.pitch, 0, 0, 0, 0, 0};
    const std::uint32_t present = segments.length - dropped[2 * slot];
    return {slot * segments.pitch, segments.length, present - dropped[2 * slot + 1], present, 0, 0};
  }

  [[nodiscard]] __device__ SlotExtent sparse_extent(std::uint32_t slot) const {
    const auto start = [&](std::uint32_t of) {
      return static_cast<std::uint32_t>(
          detail::first_where(0, segments.length, [&](std::uint64_t i) { return items.slot(i) >= of; }));
    };
    const std::uint32_t first = start(slot);
    const std::uint32_t count = start(slot + 1) - first;
    const std::uint32_t weightless = items.layout.has_row ? start(slots + slot + 1) - start(slots + slot) : 0;
    return {first, count, count, count + weightless, 0, 0};
  }

  __device__ void operator()(std::uint64_t slot) const {
    const auto own = static_cast<std::uint32_t>(slot);
    SlotExtent extent = dropped != nullptr ? dense_extent(own) : sparse_extent(own);
    const auto values_before = [&](std::uint32_t item) {
      return static_cast<std::uint32_t>(
          detail::first_where(0, *value_count, [&](std::uint64_t i) { return firsts[i] >= item; }));
    };
    extent.first_value = values_before(extent.first_item);
    extent.values = values_before(extent.first_item + extent.counted) - extent.first_value;
    extents[slot] = extent;
  }
};

/// `sorted` has its items and weights, and gets the rest.
void sort_and_index(SortedColumns& sorted, Segments segments, std::uint32_t key_bytes, const std::uint32_t* dropped) {
  const Cuda policy = sorted.words.policy();
  // The spare copy of the items goes on to hold the list of values.
  sorted.firsts.ensure(sorted.words.size());
  sort_segments(sorted.words, sorted.firsts, segments, key_bytes);
  const Items items{sorted.words.data(), sorted.layout};
  DeviceBuffer<std::uint32_t> value_count(policy, 1);
  with_cub(policy, "listing distinct values", [&](void* scratch, std::size_t& bytes) {
    return cub::DeviceSelect::If(scratch, bytes, thrust::counting_iterator<std::uint32_t>(0), sorted.firsts.data(),
                                 value_count.data(), static_cast<std::int64_t>(sorted.items()),
                                 StartsValue{items, segments}, policy.stream());
  });
  for_each_row(policy, sorted.extents.size(),
               FindExtents{items, segments, static_cast<std::uint32_t>(sorted.slots()), dropped, sorted.firsts.data(),
                           value_count.data(), sorted.extents.data()});
}

}  // namespace

ColumnSorter::ColumnSorter(const Cuda& policy, std::span<const std::uint32_t> columns, std::uint64_t rows,
                           ItemLayout layout, const detail::FeatureRule* rules)
    : layout_(layout),
      slots_(static_cast<std::uint32_t>(columns.size())),
      rows_(static_cast<std::uint32_t>(rows)),
      pitch_(static_cast<std::uint32_t>(detail::divide_up(rows, strip_rows) * strip_rows)),
      first_column_(columns.front()),
      rules_(rules),
      listed_(upload_list(policy, columns)),
      words_(policy, columns.size() * pitch_ * layout.words()),
      weights_(policy, layout.has_row ? rows : 0),
      dropped_(zeroed<std::uint32_t>(policy, 2 * columns.size())) {}

void ColumnSorter::append(const BatchView& batch, const detail::MissingKeys& missing) {
  const Cuda& policy = words_.policy();
  const CellsOwner owner(policy, batch, missing);
  if (layout_.has_row) copy_weights(policy, batch, weights_.data() + rows_taken_);
  const ColumnThreads threads(policy, slots_, rows_taken_ % strip_rows + batch.rows);
  const auto kernel = visit_key(layout_.wide_key, [&]<class Key>(Key) {
    return layout_.has_row ? gather_columns<Key, true> : gather_columns<Key, false>;
  });
  launch(policy, kernel, {threads.blocks()}, owner.cells(), threads, batch.rows,
         Gathering{features(), words_.data(), pitch_, rows_taken_, weights_.data(), dropped_.data()});
  doubles_ = batch.domain(first_column_) == Domain::f64;
  rows_taken_ += static_cast<std::uint32_t>(batch.rows);
}

void ColumnSorter::take_sample(const BatchView& batch, const detail::MissingKeys& missing,
                               const std::uint32_t* rows_on_device) {
  const CellsOwner owner(words_.policy(), batch, missing);
  for_each_row(words_.policy(), std::uint64_t{slots_} * rows_,
               GatherSample{owner.cells(), features(), slots_, rows_on_device, pitch_, {words_.data(), layout_}});
}

SortedColumns ColumnSorter::sort() {
  const Cuda policy = words_.policy();
  SortedColumns sorted{layout_, std::move(words_), DeviceBuffer<std::uint32_t>(policy),
                       DeviceBuffer<SlotExtent>(policy, slots_ + 1), std::move(weights_)};
  sort_and_index(sorted, {layout_.words(), slots_, rows_, pitch_, doubles_}, 4 * layout_.slot_word(), dropped_.data());
  return sorted;
}

SortedColumns sort_entries(const BatchJob& job, EntryRange entries, SparseColumns columns) {
  const Cuda& policy = job.policy;
  const ItemLayout layout = ItemLayout::of(job.batch, 0);
  const std::uint32_t last_slot = layout.has_row ? 2 * columns.count : columns.count;
  SortedColumns sorted{layout, DeviceBuffer<std::uint32_t>(policy, columns.entries * layout.words()),
                       DeviceBuffer<std::uint32_t>(policy), DeviceBuffer<SlotExtent>(policy, columns.count + 1),
                       DeviceBuffer<double>(policy, layout.has_row ? columns.entries : 0)};
  {
    const bool takes_all = columns.entries == entries.last - entries.first;
    DeviceBuffer<std::uint64_t> listed(policy, takes_all ? 0 : columns.entries);
    if (!takes_all) {
      with_thrust(policy, [&](auto&& on_stream) {
        return thrust::copy_if(on_stream, thrust::counting_iterator(entries.first),
                               thrust::counting_iterator(entries.last), listed.data(),
                               IsInColumns{job.batch.sparse.indices, columns});
      });
    }
    const RowData& data = job.batch.row_data;
    for_each_row(policy, columns.entries,
                 GatherEntries{job.batch.sparse,
                               job.missing,
                               columns,
                               job.rules,
                               last_slot,
                               entries.first,
                               listed.data(),
                               data.weights,
                               data.hessians,
                               {sorted.words.data(), layout},
                               sorted.weights.data()});
  }
  const auto count = static_cast<std::uint32_t>(columns.entries);
  const auto slot_bytes = static_cast<std::uint32_t>(detail::divide_up(detail::bit_width(last_slot), 8));
  sort_and_index(sorted, {layout.words(), 1, count, count}, 4 * layout.slot_word() + slot_bytes, nullptr);
  return sorted;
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

}  // namespace quantbin::gpu
