#pragma once

// A batch to be summarized, and the routes that make summaries of it at once: sorting, which takes any column, and
// counting small whole numbers, which takes most categories. pivot_count.hpp has the fast route for other numbers.

#include <algorithm>
#include <optional>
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

/// A rising list in device memory. One that starts at 0 and skips nothing needs no copy: kernels take null for it.
inline DeviceBuffer<std::uint32_t> upload_list(const Cuda& policy, std::span<const std::uint32_t> list) {
  return list.back() + 1 == list.size() ? DeviceBuffer<std::uint32_t>(policy) : upload(policy, list);
}

/// Half of the scratch; the rest is for uploads and weights.
inline std::uint64_t sort_bytes(const Cuda& policy) { return policy.options().scratch_bytes / 2; }

/// What a sort keeps of each cell, in words of 32 bits in this order: its key, its slot and its row.
struct ItemLayout {
  static constexpr std::uint64_t most_items = 1U << 29U;

  bool wide_key = false;
  bool has_slot = false;  ///< For sparse cells. Those of a dense column are sorted on their own.
  bool has_row = false;   ///< For weighted cells.

  /// For the batch's columns of one key width.
  static ItemLayout of(const BatchView& batch, std::uint32_t col) {
    return {detail::is_wide(batch.domain(col)), batch.layout == BatchLayout::sparse, batch.weighted()};
  }

  [[nodiscard]] QUANTBIN_PORTABLE constexpr std::uint32_t slot_word() const { return wide_key ? 2 : 1; }
  [[nodiscard]] QUANTBIN_PORTABLE constexpr std::uint32_t row_word() const { return slot_word() + (has_slot ? 1 : 0); }
  [[nodiscard]] QUANTBIN_PORTABLE constexpr std::uint32_t words() const {
    const std::uint32_t used = row_word() + (has_row ? 1 : 0);
    return used == 3 ? 4 : used;
  }

  /// The time that a sort takes for each item, roughly, where that for a bare 32-bit key is 1.
  [[nodiscard]] std::uint64_t cost() const { return (wide_key ? 3 : 1) * (has_row ? 2 : 1); }

  /// A sort holds two copies of each item, and a weight and a rank for each that has a row.
  [[nodiscard]] std::uint64_t item_bytes() const { return 8 * words() + (has_row ? 16 : 0) + 1; }

  /// The most items in one sort.
  [[nodiscard]] std::uint64_t capacity(const Cuda& policy) const {
    return std::min(sort_bytes(policy) / item_bytes(), most_items);
  }

  /// Whether exact mode can sort one such column of a table on the device. Nothing is uploaded meanwhile, so it may
  /// take nearly all of the scratch.
  [[nodiscard]] bool fits_alone(const Cuda& policy, std::uint64_t rows) const {
    return rows + 128 <= std::min(policy.options().scratch_bytes / 16 * 15 / item_bytes(), most_items);
  }

  /// The most dense columns of this height in one sort, which may be none. Each also has a KiB of counters.
  [[nodiscard]] std::uint64_t most_columns(const Cuda& policy, std::uint64_t rows) const {
    return capacity(policy) / (rows + 128);
  }
};

/// Calls `visit(some)` for consecutive groups of about equal size and at most `most` columns.
template <class Visit>
void for_each_group(std::span<const std::uint32_t> columns, std::uint64_t most, const Visit& visit) {
  if (columns.empty()) return;
  const std::uint64_t step = detail::divide_up(columns.size(), detail::divide_up(columns.size(), most));
  for (std::uint64_t first = 0; first < columns.size(); first += step) {
    visit(columns.subspan(first, std::min(step, columns.size() - first)));
  }
}

/// Summarizes the listed columns, all of one key width, by sorting them. They must fit one sort.
SummaryPart sort_dense(const BatchJob& job, std::span<const std::uint32_t> columns);

/// Summarizes those of the listed categorical columns, all of one key width, whose values are whole numbers from 0 that
/// are small beside the number of rows. Gives nothing if the batch is too short for that to pay.
std::optional<SummaryPart> count_codes(const BatchJob& job, const Columns& columns);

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

/// Summarizes a range of a sparse batch's entries, in some columns or in all. What it takes must fit one sort.
SummaryPart sort_sparse(const BatchJob& job, EntryRange entries, SparseColumns columns);

inline SummaryPart sort_sparse(const BatchJob& job, EntryRange entries) {
  return sort_sparse(job, entries, {0, static_cast<std::uint32_t>(job.batch.cols), entries.last - entries.first});
}

}  // namespace quantbin::gpu
