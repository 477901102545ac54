#pragma once

// Counting columns against pivots held in shared memory, into the cells of kernels/algebra/counting.hpp.

#include <quantbin/algebra/counting.hpp>
#include <quantbin/cuda/cells.cuh>

namespace quantbin::gpu {

inline constexpr unsigned count_threads = 1024;

using detail::ColumnExtent;

template <class Key>
struct CountTask {
  Cells cells;
  const std::uint32_t* columns;
  std::uint32_t groups;  ///< Blocks that count the same rows.
  std::uint32_t levels;
  std::uint64_t rows;
  const std::uint64_t* weight_before;  ///< For each row and the end; null if every row weighs 1.
  const Key* pivots;                   ///< Rising, 2^levels to a slot; the last is unused.
  std::uint64_t* counts;               ///< By slot and cell.
  ColumnExtent* extents;

  [[nodiscard]] __device__ std::uint64_t weight(std::uint64_t row) const {
    return weight_before[row + 1] - weight_before[row];
  }
};

/// When a block has several trees, they are this many levels' worth of nodes apart, so that a constant offset
/// selects one.
inline constexpr std::uint32_t most_shared_levels = 12;

/// The shared memory for counting `width` columns in one block.
template <class Key>
constexpr std::size_t counter_bytes(std::uint32_t levels, std::uint32_t width = 1) {
  return (sizeof(Key) << (width == 1 ? levels : most_shared_levels)) * width +
         (2 * sizeof(std::uint32_t) << levels) * width;
}

/// One block's count of `Width` columns. Their searches run side by side, to hide the latency of shared memory.
template <class Key, int Width, bool Weighted>
class BlockCounter {
 public:
  __device__ BlockCounter(const CountTask<Key>& task, void* shared)
      : task_(task),
        first_slot_(blockIdx.x % task.groups * Width),
        leaves_(1U << task.levels),
        trees_(static_cast<Key*>(shared)),
        cells_(reinterpret_cast<std::uint32_t*>(trees_ + (Width == 1 ? leaves_ : Width << most_shared_levels))) {
    // Level order keeps the upper levels, which all lanes read, free of bank conflicts.
    for (std::uint32_t i = threadIdx.x; i < Width * leaves_; i += count_threads) {
      const std::uint32_t node = max(i & (leaves_ - 1), 1U);
      const int depth = 31 - __clz(node);
      const std::uint32_t rank = ((2 * (node - (1U << depth)) + 1) << (task.levels - 1 - depth)) - 1;
      trees_[(i >> task.levels << most_shared_levels) + (i & (leaves_ - 1))] =
          task.pivots[(std::uint64_t{first_slot_} << task.levels) + (i & ~(leaves_ - 1)) + rank];
      cells_[2 * i] = cells_[2 * i + 1] = 0;
    }
    for (int c = 0; c < Width; ++c) lowest_[c] = ~Key{0};
    __syncthreads();
  }

  [[nodiscard]] __device__ std::uint32_t first_slot() const { return first_slot_; }
  [[nodiscard]] __device__ std::uint64_t first_row() const {
    return blockIdx.x / task_.groups * count_threads + threadIdx.x;
  }
  [[nodiscard]] __device__ std::uint64_t row_step() const { return gridDim.x / task_.groups * count_threads; }

  __device__ void add(const Key (&keys)[Width], const bool (&present)[Width], std::uint64_t weight) {
    // Nodes are held as byte offsets: this loop is bound by integer instructions as much as by its loads.
    std::uint32_t node[Width];
    bool tie[Width] = {};
    for (int c = 0; c < Width; ++c) node[c] = sizeof(Key);
    const auto descend = [&] {
#pragma unroll
      for (int c = 0; c < Width; ++c) {
        const Key pivot =
            detail::load<Key>(reinterpret_cast<const std::byte*>(trees_ + (c << most_shared_levels)) + node[c]);
        node[c] *= 2;
        if (pivot <= keys[c]) node[c] += sizeof(Key);
        tie[c] |= pivot == keys[c];
      }
    };
    if (task_.levels == most_shared_levels) {
#pragma unroll
      for (std::uint32_t level = 0; level < most_shared_levels; ++level) descend();
    } else {
      for (std::uint32_t level = 0; level < task_.levels; ++level) descend();
    }
#pragma unroll
    for (int c = 0; c < Width; ++c) {
      present_[c] += present[c] ? 1 : 0;
      if (!present[c] || (Weighted && weight == 0)) continue;
      lowest_[c] = min(lowest_[c], keys[c]);
      highest_[c] = max(highest_[c], keys[c]);
      // Gaps and ties are kept in halves of their own: interleaved, gaps would use every other bank.
      const std::uint32_t place = 2 * c * leaves_ + node[c] / std::uint32_t{sizeof(Key)} - (tie[c] ? 0 : leaves_);
      if constexpr (Weighted) {
        const auto low = static_cast<std::uint32_t>(weight);
        const std::uint64_t carry = (weight >> 32U) + (atomicAdd(&cells_[place], low) > ~low ? 1 : 0);
        if (carry != 0) Atomic(total_of(place)).add(carry << 32U);
      } else {
        atomicAdd(&cells_[place], 1U);
      }
    }
  }

  __device__ void flush() const {
    __syncthreads();
    for (std::uint32_t place = threadIdx.x; place < 2 * Width * leaves_; place += count_threads) {
      if (cells_[place] != 0) Atomic(total_of(place)).add(cells_[place]);
    }
#pragma unroll
    for (int c = 0; c < Width; ++c) {
      ColumnExtent& extent = task_.extents[first_slot_ + c];
      add_from_warp(extent.present, present_[c]);
      raise_from_warp(extent.inverted_minimum, ~std::uint64_t{lowest_[c]});
      raise_from_warp(extent.maximum, highest_[c]);
    }
  }

 private:
  [[nodiscard]] __device__ std::uint64_t& total_of(std::uint32_t place) const {
    const std::uint32_t column_start = place & ~(2 * leaves_ - 1);
    const std::uint32_t cell = 2 * (place & (leaves_ - 1)) - ((place & leaves_) != 0 ? 1 : 0);
    return task_.counts[std::uint64_t{first_slot_} * 2 * leaves_ + column_start + cell];
  }

  __device__ static void raise_from_warp(std::uint64_t& target, std::uint64_t value) {
    for (int distance = 16; distance > 0; distance /= 2) value = max(value, __shfl_down_sync(~0U, value, distance));
    if (threadIdx.x % 32 == 0) Atomic(target).raise_to(value);
  }

  const CountTask<Key>& task_;
  std::uint32_t first_slot_;
  std::uint32_t leaves_;
  Key* trees_;
  std::uint32_t* cells_;
  Key lowest_[Width];
  Key highest_[Width] = {};
  std::uint32_t present_[Width] = {};
};

/// Any one column to a block.
template <class Key, bool Weighted>
__global__ void __launch_bounds__(count_threads) count_column(const __grid_constant__ CountTask<Key> task) {
  extern __shared__ std::uint64_t shared[];
  BlockCounter<Key, 1, Weighted> counter(task, shared);
  const ColumnView column = task.cells.column(task.columns[counter.first_slot()]);
  detail::visit_type(column.values.type, [&](auto zero) {
    using T = decltype(zero);
    if constexpr (std::is_same_v<detail::KeyOf<T>, Key>) {
      for (std::uint64_t row = counter.first_row(); row < task.rows; row += counter.row_step()) {
        Key key;
        const bool present = detail::read_key<T>(column, row, *task.cells.missing, key);
        counter.add({key}, {present}, Weighted ? task.weight(row) : 1);
      }
    }
  });
  counter.flush();
}

/// Four neighbouring float columns to a block, from rows aligned to 16 bytes.
template <bool Weighted>
__global__ void __launch_bounds__(count_threads)
    count_float_rows(const __grid_constant__ CountTask<std::uint32_t> task) {
  extern __shared__ std::uint64_t shared[];
  BlockCounter<std::uint32_t, 4, Weighted> counter(task, shared);
  const ArrayView cells = task.cells.dense.column(task.columns[counter.first_slot()]);
  float4 next{};
  std::uint64_t next_weight = 1;
  const auto fetch = [&](std::uint64_t row) {
    if (row >= task.rows) return;
    next = __ldg(reinterpret_cast<const float4*>(cells.address(row)));
    if constexpr (Weighted) next_weight = task.weight(row);
  };
  fetch(counter.first_row());
  for (std::uint64_t row = counter.first_row(); row < task.rows; row += counter.row_step()) {
    const std::uint32_t keys[4]{detail::to_key(next.x), detail::to_key(next.y), detail::to_key(next.z),
                                detail::to_key(next.w)};
    const std::uint64_t weight = next_weight;
    fetch(row + counter.row_step());
    counter.add(keys, {keys[0] != ~0U, keys[1] != ~0U, keys[2] != ~0U, keys[3] != ~0U}, weight);
  }
  counter.flush();
}

}  // namespace quantbin::gpu
