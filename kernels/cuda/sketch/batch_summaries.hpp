#pragma once

// A batch to be summarized, and the route that takes any: sorting. It works on a list of columns, whose positions in
// the list are called slots. pivot_count.hpp has the faster route.

#include <algorithm>
#include <quantbin/cuda/runtime/primitives.hpp>
#include <quantbin/cuda/sketch/device_summaries.hpp>
#include <span>
#include <vector>

namespace quantbin::gpu {

struct BatchJob {
  const Cuda& policy;
  const BatchView& batch;
  const detail::MissingKeys& missing;
  const detail::FeatureRule* rules;  ///< In device memory, for every feature.
  double allowance;                  ///< The widest gap that a summary may have, in even shares.
};

/// The entries of one sparse row, or of a whole batch.
struct EntryRange {
  std::uint64_t first;
  std::uint64_t last;
};

inline bool has_wide_keys(const BatchView& batch) {
  const auto wide = [](const ColumnView& column) { return detail::is_wide(detail::domain_of(column.values.type)); };
  return batch.layout == BatchLayout::columns ? std::ranges::any_of(batch.columns, wide)
                                              : detail::is_wide(batch.domain(0));
}

/// Half of the scratch; the rest is for uploads and weights.
inline std::uint64_t sort_bytes(const Cuda& policy) { return policy.options().scratch_bytes / 2; }

/// The most items that one sort may take.
inline std::uint64_t sort_capacity(const Cuda& policy, bool wide_items) {
  const std::uint64_t item_bytes = 2 * (wide_items ? sizeof(WideItem) : sizeof(NarrowItem)) + 1;
  return std::min<std::uint64_t>(sort_bytes(policy) / item_bytes, 1U << 29U);
}

/// Cells sorted by slot and key.
template <class Item>
struct SortedCells {
  DeviceBuffer<Item> items;
  /// Slot s has items starts[s] to starts[s + 1]. If there are weights, slot `slots` + s has its cells of weight 0.
  DeviceBuffer<std::uint64_t> starts;
};

template <class Item>
struct ItemKeys {
  const Item* items;
  QUANTBIN_PORTABLE std::uint64_t operator[](std::uint64_t i) const { return items[i].key(); }
};

/// Sorts the present cells of some rows of the listed columns, all of one key width, ignoring weights.
template <class Item>
SortedCells<Item> sort_sample(const BatchJob& job, std::span<const std::uint32_t> columns_on_device,
                              std::span<const std::uint32_t> rows_on_device);

/// Summarizes the listed columns, all of one key width, by sorting them. They must fit `sort_capacity`.
DeviceSummaries sort_dense(const BatchJob& job, std::span<const std::uint32_t> columns);

/// Waits, and returns all of a device batch's entries.
EntryRange entry_range(const Cuda& policy, const SparseView& sparse);

/// Waits, and returns how many of a sparse batch's entries each column has.
std::vector<std::uint64_t> entries_by_column(const Cuda& policy, const BatchView& batch, EntryRange entries);

/// Neighbouring columns of a sparse batch.
struct SparseColumns {
  std::uint32_t first;
  std::uint32_t count;
  std::uint64_t entries;  ///< How many they have.
};

/// Summarizes a range of a sparse batch's entries, in some columns or in all. What it takes must fit `sort_capacity`.
DeviceSummaries sort_sparse(const BatchJob& job, EntryRange entries, SparseColumns columns);

inline DeviceSummaries sort_sparse(const BatchJob& job, EntryRange entries) {
  return sort_sparse(job, entries, {0, static_cast<std::uint32_t>(job.batch.cols), entries.last - entries.first});
}

}  // namespace quantbin::gpu
