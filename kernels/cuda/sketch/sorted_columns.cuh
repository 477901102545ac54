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
  const Rank* running;          ///< By item: its column's weight up to and including it. Null if each weighs 1.
  std::uint64_t size;

  /// The weight below value i, which may be `size`.
  [[nodiscard]] __device__ Rank rank(std::uint64_t i) const {
    if (running == nullptr) return i < size ? firsts[i] - extent.first_item : extent.counted;
    return i == 0 ? 0 : running[(i < size ? firsts[i] : extent.first_item + extent.items) - 1];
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
  const detail::FeatureRule* rules_;
  DeviceBuffer<std::uint32_t> listed_;
  DeviceBuffer<std::uint32_t> words_;
  DeviceBuffer<double> weights_;
  DeviceBuffer<std::uint32_t> dropped_;  ///< For each slot, its missing cells and then those of weight 0.
};

/// Sorts a range of a sparse batch's entries in some columns, the first of which is slot 0.
SortedColumns sort_entries(const BatchJob& job, EntryRange entries, SparseColumns columns);

/// The sums for `DistinctValues::running`. A device-wide scan of doubles would differ from run to run, so each slot is
/// cut into equal stretches. A block adds up each, and then adds the totals of those before it. The sums never fall.
template <class Rank, class ToRank>
struct RunningWeights {
  SortedView sorted;
  ToRank to_rank;
  std::uint64_t stretches;  ///< In each slot.
  Rank* totals;             ///< Of each stretch.
  Rank* running;

  [[nodiscard]] __device__ detail::IndexRange stretch(std::uint64_t index) const {
    const SlotExtent extent = sorted.extents[index / stretches];
    return {extent.first_item + extent.items * (index % stretches) / stretches,
            extent.first_item + extent.items * (index % stretches + 1) / stretches};
  }
};

template <class Rank, class ToRank>
struct AddUpStretch : RunningWeights<Rank, ToRank> {
  static constexpr std::uint64_t per_thread = 4;

  __device__ void operator()(BlockTeam team, std::uint64_t index) const {
    const detail::IndexRange all = this->stretch(index);
    Rank total = 0;
    for (std::uint64_t tile = all.first; tile < all.last; tile += per_thread * BlockTeam::size) {
      const std::uint64_t first = tile + per_thread * team.member();
      Rank sums[per_thread];
      Rank sum = 0;
#pragma unroll
      for (std::uint64_t i = 0; i < per_thread; ++i) {
        sums[i] = sum += first + i < all.last ? this->to_rank(this->sorted.weight_of_item(first + i)) : 0;
      }
      const Rank before = total + team.sum_before(sum);
      const Rank least = team.max_before(before + sum);
#pragma unroll
      for (std::uint64_t i = 0; i < per_thread; ++i) {
        if (first + i < all.last) this->running[first + i] = detail::larger(before + sums[i], least);
      }
      total = team.max(before + sum);
    }
    if (team.member() == 0) this->totals[index] = total;
  }
};

template <class Rank, class ToRank>
struct AddEarlierStretches : RunningWeights<Rank, ToRank> {
  __device__ void operator()(BlockTeam team, std::uint64_t index) const {
    Rank before = 0;
    for (std::uint64_t i = index - index % this->stretches; i < index; ++i) before += this->totals[i];
    const detail::IndexRange all = this->stretch(index);
    for (std::uint64_t i = all.first + team.member(); i < all.last; i += BlockTeam::size) this->running[i] += before;
  }
};

/// Empty if there are no weights. `to_rank(weight)` runs on the device.
template <class Rank, class ToRank>
DeviceBuffer<Rank> running_weights(SortedColumns& sorted, ToRank to_rank) {
  const Cuda& policy = sorted.words.policy();
  DeviceBuffer<Rank> running(policy, sorted.layout.has_row ? sorted.items() : 0);
  if (running.size() == 0) return running;
  const std::uint64_t stretches = std::clamp<std::uint64_t>(sorted.items() / sorted.slots() / 4096, 1, 256);
  DeviceBuffer<Rank> totals(policy, sorted.slots() * stretches);
  const RunningWeights<Rank, ToRank> task{sorted.view(), to_rank, stretches, totals.data(), running.data()};
  for_each_team(policy, totals.size(), AddUpStretch<Rank, ToRank>{task});
  if (stretches > 1) for_each_team(policy, totals.size(), AddEarlierStretches<Rank, ToRank>{task});
  return running;
}

}  // namespace quantbin::gpu
