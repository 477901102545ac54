#pragma once

// Sorted columns, from which kernels read each distinct value with its exact ranks.

#include <quantbin/algebra/sorted_run.hpp>
#include <quantbin/cuda/runtime/block_team.cuh>
#include <quantbin/cuda/sketch/batch_summaries.hpp>

namespace quantbin::gpu {

/// The row of an item that stands for a missing cell, or for one of weight 0.
inline constexpr std::uint32_t no_row = ~std::uint32_t{0};

struct Items {
  std::uint32_t* words;
  ItemLayout layout;

  [[nodiscard]] __device__ std::uint32_t* operator[](std::uint64_t i) const { return words + i * layout.words(); }
  [[nodiscard]] __device__ std::uint64_t key(std::uint64_t i) const {
    return layout.wide_key ? *reinterpret_cast<const std::uint64_t*>((*this)[i]) : *(*this)[i];
  }
  [[nodiscard]] __device__ std::uint32_t slot(std::uint64_t i) const { return (*this)[i][layout.slot_word()]; }
  [[nodiscard]] __device__ std::uint32_t row(std::uint64_t i) const { return (*this)[i][layout.row_word()]; }
};

/// One slot's part of the sorted items. A dense column also has items for the cells that do not count. They have the
/// greatest key and `no_row`, so they come last, among any cells that truly have that key.
struct SlotExtent {
  std::uint32_t first_item;
  std::uint32_t items;
  std::uint32_t counted;  ///< The cells that are present and have weight.
  std::uint32_t present;
  std::uint32_t first_value;  ///< Among the distinct values of all slots.
  std::uint32_t values;
};

/// One column's distinct values, with the members of `BasicEntries`.
template <class Rank>
struct DistinctValues {
  Items items;
  SlotExtent extent;
  const std::uint32_t* firsts;  ///< Each value's first item.
  const Rank* running;  ///< By item: `base` plus its column's weight up to and including it. Null if each weighs 1.
  std::uint64_t size;
  Rank base = 0;

  /// The weight below value i, which may be `size`.
  [[nodiscard]] __device__ Rank rank(std::uint64_t i) const {
    if (running == nullptr) return i < size ? firsts[i] - extent.first_item : extent.counted;
    return i == 0 ? 0 : running[(i < size ? firsts[i] : extent.first_item + extent.items) - 1] - base;
  }

  [[nodiscard]] __device__ Rank weight() const { return rank(size); }

  __device__ detail::BasicEntry<Rank> operator[](std::uint64_t i) const {
    const Rank below = rank(i);
    const Rank through = rank(i + 1);
    return {items.key(firsts[i]), below, through, through - below};
  }

  /// It skips stretches of values in which none can be heavy, so its cost follows the number of bins at most.
  template <class IsHeavy, class Visit>
  __device__ void for_each_heavy(detail::IndexRange part, const IsHeavy& is_heavy, const Visit& visit) const {
    for (std::uint64_t i = part.first; i < part.last; ++i) {
      // Without weights, each of the stretch's other values has a row at least.
      const auto may_have_one = [&, start = rank(i)](std::uint64_t last) {
        return is_heavy(rank(last + 1) - start - static_cast<Rank>(running == nullptr ? last - i : 0));
      };
      if (!may_have_one(part.last - 1)) return;
      i = detail::gallop(i, part.last - 1, may_have_one);
      if (is_heavy(rank(i + 1) - rank(i))) visit(i);
    }
  }
};

struct SortedView {
  Items items;
  const std::uint32_t* firsts;
  const SlotExtent* extents;  ///< With one more, for the `first_value` after the last slot's.
  const double* weights;      ///< By row. Null if there are none.

  [[nodiscard]] __device__ double weight_of_item(std::uint64_t i) const {
    if (weights == nullptr) return 1;
    const std::uint32_t row = items.row(i);
    return row == no_row ? 0 : weights[row];
  }

  template <class Rank>
  [[nodiscard]] __device__ DistinctValues<Rank> values(std::uint64_t slot, const Rank* running) const {
    const SlotExtent extent = extents[slot];
    return {items, extent, firsts + extent.first_value, running, extent.values};
  }
};

struct SortedColumns {
  ItemLayout layout;
  DeviceBuffer<std::uint32_t> words;
  DeviceBuffer<std::uint32_t> firsts;
  DeviceBuffer<SlotExtent> extents;
  DeviceBuffer<double> weights;

  [[nodiscard]] std::uint64_t slots() const { return extents.size() - 1; }
  [[nodiscard]] std::uint64_t items() const { return words.size() / layout.words(); }
  [[nodiscard]] SortedView view() { return {{words.data(), layout}, firsts.data(), extents.data(), weights.data()}; }
};

/// The features that slots stand for, in device memory.
struct SlotFeatures {
  const std::uint32_t* columns;      ///< Null if each slot is its column.
  const detail::FeatureRule* rules;  ///< By column. Null if weights apply to all, even to categories.

  [[nodiscard]] __device__ std::uint32_t column(std::uint64_t slot) const {
    return columns != nullptr ? columns[slot] : static_cast<std::uint32_t>(slot);
  }
  [[nodiscard]] __device__ bool takes_weights(std::uint64_t slot) const {
    return rules == nullptr || !rules[column(slot)].categorical;
  }
};

/// Gathers some columns of one key width from dense or columnar batches, and sorts them. They must fit one sort.
class ColumnSorter {
 public:
  /// `rows` are those of all the batches to come, and `rules` are as in `SlotFeatures`.
  ColumnSorter(const Cuda& policy, std::span<const std::uint32_t> columns, std::uint64_t rows, ItemLayout layout,
               const detail::FeatureRule* rules);

  void append(const BatchView& batch, const detail::MissingKeys& missing);

  /// In place of that, takes the listed rows without their weights. Missing cells count as having the greatest key.
  void take_sample(const BatchView& batch, const detail::MissingKeys& missing, const std::uint32_t* rows_on_device);

  [[nodiscard]] SortedColumns sort();

  /// Valid for as long as this object.
  [[nodiscard]] SlotFeatures features() const { return {listed_.data(), rules_}; }

 private:
  ItemLayout layout_;
  std::uint32_t slots_;
  std::uint32_t rows_;
  std::uint32_t pitch_;  ///< In items; whole strips.
  std::uint32_t rows_taken_ = 0;
  std::uint32_t first_column_;
  bool doubles_ = false;  ///< As in `Segments`.
  const detail::FeatureRule* rules_;
  DeviceBuffer<std::uint32_t> listed_;
  DeviceBuffer<std::uint32_t> words_;
  DeviceBuffer<double> weights_;
  DeviceBuffer<std::uint32_t> dropped_;  ///< For each slot, its missing cells and then those of weight 0.
};

/// Sorts a range of a sparse batch's entries in some columns, the first of which is slot 0.
SortedColumns sort_entries(const BatchJob& job, EntryRange entries, SparseColumns columns);

}  // namespace quantbin::gpu
