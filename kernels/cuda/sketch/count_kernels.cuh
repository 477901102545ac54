#pragma once

// The kernels that choose pivots and count against them; pivot_count.hpp gives the method. A block keeps a few
// neighbouring columns in shared memory, and each thread reads one of those, so any width, type and alignment will do.

#include <cub/block/block_radix_sort.cuh>
#include <quantbin/algebra/counting.hpp>
#include <quantbin/cuda/read/cells.cuh>
#include <quantbin/cuda/runtime/block_team.cuh>
#include <quantbin/cuda/sketch/bucket_map.hpp>

namespace quantbin::gpu {

inline constexpr unsigned count_threads = 1024;
using CountTeam = BlockTeamOf<count_threads>;

/// One column's counts in device memory. Zeroed memory is an empty count.
struct ColumnCounts {
  std::uint64_t* words;
  std::uint32_t pivots;

  [[nodiscard]] QUANTBIN_PORTABLE static std::uint64_t size(std::uint32_t pivots) { return 2 * pivots + 4; }

  __device__ ColumnCounts(std::uint64_t* all, std::uint64_t slot, std::uint32_t its_pivots)
      : words(all + slot * size(its_pivots)), pivots(its_pivots) {}

  /// The weight below pivot i and above the one before. The last pivot is the greatest key.
  [[nodiscard]] __device__ std::uint64_t& gap(std::uint32_t i) const { return words[i]; }
  /// The weight on pivot i.
  [[nodiscard]] __device__ std::uint64_t& tie(std::uint32_t i) const { return words[pivots + i]; }
  /// Kept only if there are weights; otherwise it is the sum of the counts.
  [[nodiscard]] __device__ std::uint64_t& present() const { return words[2 * pivots]; }
  [[nodiscard]] __device__ std::uint64_t& inverted_minimum() const { return words[2 * pivots + 1]; }
  [[nodiscard]] __device__ std::uint64_t& maximum() const { return words[2 * pivots + 2]; }
};

template <class Key>
struct CountTask {
  Cells cells;
  std::uint64_t rows;
  const std::uint64_t* weight_before;  ///< For each row and the end; null if every row weighs 1.
  const std::uint32_t* short_weights;  ///< Each row's, or all ones if it takes more bits.
  const std::uint32_t* columns;        ///< By slot; null if each slot is its column.
  const std::uint32_t* slots;          ///< Those to work on; null for the first `slot_count`.
  std::uint32_t slot_count;
  std::uint32_t size;    ///< Pivots to a slot.
  BucketMap<Key>* maps;  ///< Null if the pivots are searched, in which case `size` is a power of two.
  Key* pivots;
  std::uint8_t* fixed;
  std::uint64_t* counts;
  std::uint32_t width = 1;  ///< Slots to a block.

  [[nodiscard]] __device__ std::uint32_t slot(std::uint32_t i) const { return slots != nullptr ? slots[i] : i; }
  [[nodiscard]] __device__ std::uint32_t column(std::uint32_t slot) const {
    return columns != nullptr ? columns[slot] : slot;
  }
};

/// A block sorts a column's sample in 32 KiB.
template <class Key>
inline constexpr std::uint32_t map_sample = 32'768 / sizeof(Key);

/// Fits a map to a sample of each column, and takes the first pivots from that. A block to each slot.
template <class Key>
__global__ void __launch_bounds__(count_threads) fit_maps(const __grid_constant__ CountTask<Key> task) {
  constexpr int items = map_sample<Key> / count_threads;
  using Sort = cub::BlockRadixSort<Key, count_threads, items>;
  __shared__ union {
    typename Sort::TempStorage sort;
    Key sample[map_sample<Key>];
  } shared;
  __shared__ BucketMap<Key> map;
  __shared__ std::uint32_t before[segment_count + 1];
  const CountTeam team;
  const ColumnView column = task.cells.column(task.column(blockIdx.x));
  std::uint32_t rows[items];
#pragma unroll
  for (int i = 0; i < items; ++i) {
    rows[i] = detail::sample_row(i * count_threads + threadIdx.x, map_sample<Key>, task.rows, task.weight_before);
  }
  Key keys[items]{};
  std::uint64_t present = 0;
  detail::visit_type(column.values.type, [&](auto zero) {
    if constexpr (std::is_same_v<detail::KeyOf<decltype(zero)>, Key>) {
#pragma unroll
      for (int i = 0; i < items; ++i) keys[i] = detail::to_key(column.values.at<decltype(zero)>(rows[i]));
    }
  });
#pragma unroll
  for (int i = 0; i < items; ++i) {
    const bool found = is_present(column, task.cells.missing, rows[i], keys[i]);
    keys[i] = found ? keys[i] : ~Key{0};  // Missing cells sort last.
    present += found ? 1 : 0;
  }
  const auto size = static_cast<std::uint32_t>(team.sum(present));
  Sort(shared.sort).Sort(keys);
  team.sync();
  for (int i = 0; i < items; ++i) shared.sample[threadIdx.x * items + i] = keys[i];
  team.sync();
  // Rows are sampled by weight, so with weights even two ties suggest a heavy row.
  const BucketFit fit(team, shared.sample, size, task.weight_before != nullptr ? 1 : 2);
  // A value above its bucket's pivot is counted under the next, and an empty last segment points past the buckets.
  fit.fit(task.size - 2, map, before);
  const std::uint64_t first = std::uint64_t{blockIdx.x} * task.size;
  fit.pick_pivots(map, task.size, task.pivots + first, task.fixed + first);
  for (std::uint32_t i = threadIdx.x; i < sizeof(map) / 4; i += count_threads) {
    reinterpret_cast<std::uint32_t*>(task.maps + blockIdx.x)[i] = reinterpret_cast<const std::uint32_t*>(&map)[i];
  }
}

/// In shared memory. The spare word puts columns of like values in different banks.
inline constexpr std::uint32_t segment_words = segment_count + 1;

/// The shared memory that a block needs for each of its columns.
constexpr std::size_t column_bytes(std::size_t key_bytes, std::uint32_t pivots, bool weighted, bool mapped) {
  return pivots * (key_bytes + (weighted ? 8 : 4)) + (mapped ? segment_words * 4 : 0);
}

/// A block's columns and rows, with their pivots and maps in shared memory, and this thread's part of them.
template <class Key>
class ColumnBlock {
 public:
  __device__ ColumnBlock(const CountTask<Key>& task, void* shared) : task_(task) {
    const auto groups = static_cast<std::uint32_t>(detail::divide_up(task.slot_count, task.width));
    first_ = blockIdx.x % groups * task.width;
    width = min(task.width, task.slot_count - first_);
    own = threadIdx.x % width;
    row_step = count_threads / width;
    first_tile_ = blockIdx.x / groups;
    tile_step_ = gridDim.x / groups;
    pivots = static_cast<Key*>(shared);
    segments_ = reinterpret_cast<std::uint32_t*>(pivots + width * task.size);
    counters = segments_ + (task.maps != nullptr ? width * segment_words : 0);
  }

  /// Fills the shared memory.
  __device__ void load() {
    for (std::uint32_t c = 0; c < width; ++c) load(c);
    if (task_.maps != nullptr) scale_ = task_.maps[slot(own)].scale;
    __syncthreads();
  }

  [[nodiscard]] __device__ std::uint32_t slot(std::uint32_t c) const { return task_.slot(first_ + c); }

  [[nodiscard]] __device__ std::uint32_t bucket(Key key) const {
    return bucket_at(scale_.position(key), segments_ + own * segment_words);
  }

  /// Calls `visit(first_row, count)` for this thread's strip in each of the block's tiles of rows. All threads make
  /// the same number of calls. A strip's rows are `row_step` apart.
  template <class Visit>
  __device__ void for_each_strip(std::uint64_t rows, const Visit& visit) const {
    const std::uint32_t tile = row_step * strip_rows;
    const std::uint32_t offset = threadIdx.x / width;
    const int whole = offset < row_step ? strip_rows : 0;
    for (std::uint64_t first = std::uint64_t{first_tile_} * tile; first < rows; first += tile_step_ * tile) {
      int count = whole;
      if (first + tile > rows) {
        count =
            min(whole,
                static_cast<int>((static_cast<std::uint32_t>(rows - first) + row_step - 1 - min(offset, row_step - 1)) /
                                 row_step));
      }
      visit(first + offset, count);
    }
  }

  std::uint32_t width;
  std::uint32_t own;  ///< This thread's column within the block.
  std::uint32_t row_step;
  Key* pivots;  ///< Column after column: by bucket, or the last pivot and then a search tree in level order.
  std::uint32_t* counters;  ///< The rest of the shared memory.

 private:
  __device__ void load(std::uint32_t c) {
    const Key* from = task_.pivots + std::uint64_t{slot(c)} * task_.size;
    Key* to = pivots + c * task_.size;
    if (task_.maps != nullptr) {
#pragma unroll 4
      for (std::uint32_t i = threadIdx.x; i < task_.size; i += count_threads) to[i] = __ldg(from + i);
      if (threadIdx.x < segment_count)
        segments_[c * segment_words + threadIdx.x] = task_.maps[slot(c)].segments[threadIdx.x];
      return;
    }
    if (threadIdx.x == 0) to[0] = ~Key{0};
    // Level order keeps the upper levels, which all lanes read, free of bank conflicts.
    for (std::uint32_t node = threadIdx.x + 1; node < task_.size; node += count_threads) {
      const int depth = 31 - __clz(static_cast<int>(node));
      to[node] = from[(2 * (node - (1U << depth)) + 1) * (task_.size >> (depth + 1)) - 1];
    }
  }

  const CountTask<Key>& task_;
  std::uint32_t first_;
  std::uint32_t first_tile_;
  std::uint32_t tile_step_;
  std::uint32_t* segments_;
  KeyScale<Key> scale_{};
};

__device__ inline void lower_to(std::uint32_t* target, std::uint32_t key) { atomicMin(target, key); }
__device__ inline void lower_to(std::uint64_t* target, std::uint64_t key) {
  atomicMin(reinterpret_cast<unsigned long long*>(target), key);
}

/// Lowers each pivot that is not fixed to the least value in its bucket, so that a gap is about one bucket and nearly
/// every pivot is a value of the data. Unless `all_rows`, it reads just enough rows to find some in every bucket.
template <class Key>
__global__ void __launch_bounds__(count_threads)
    lower_pivots(const __grid_constant__ CountTask<Key> task, bool all_rows) {
  constexpr std::uint64_t values_per_bucket = 16;
  constexpr std::uint64_t most_rows = 1U << 20U;
  extern __shared__ std::uint64_t shared[];
  ColumnBlock<Key> block(task, shared);
  std::uint32_t effective = map_sample<Key>;
  bool needed = all_rows;
  for (std::uint32_t c = 0; c < block.width; ++c) {
    const BucketMap<Key>& map = task.maps[block.slot(c)];
    if (map.only_ties != 0) continue;
    effective = min(effective, map.effective_sample);
    needed = true;
  }
  if (!needed) return;
  block.load();
  const std::uint64_t wanted = min(values_per_bucket * task.size * map_sample<Key> / max(effective, 1U), most_rows);
  const auto stride =
      static_cast<std::uint32_t>(all_rows ? 1 : max((task.rows + wanted / 2) / wanted, std::uint64_t{1}));
  const std::uint32_t col = task.column(block.slot(block.own));
  const ColumnView column = task.cells.column(col);
  const FloatMarks marks(column, task.cells.missing);
  Key* pivots = block.pivots + block.own * task.size;
  block.for_each_strip(task.rows / stride, [&](std::uint64_t index, int count) {
    if (count == 0) return;
    // The offset keeps periodic data from hiding values.
    const std::uint64_t row = index * stride + __umulhi(static_cast<std::uint32_t>(detail::row_hash(index)), stride);
    const std::uint64_t step = std::uint64_t{block.row_step} * stride;
    const auto take = [&](const auto& strip) {
      std::uint32_t buckets[strip_rows];
#pragma unroll
      for (int i = 0; i < strip_rows; ++i) buckets[i] = block.bucket(strip.keys[i]);
#pragma unroll
      for (int i = 0; i < strip_rows; ++i) {
        if (!strip.has(i) || (task.short_weights != nullptr && task.short_weights[row + i * step] == 0)) continue;
        lower_to(pivots + buckets[i], strip.keys[i]);
      }
    };
    if constexpr (sizeof(Key) == 4) {
      if (count == strip_rows && column.values.type == ElementType::f32) {
        FloatStrip strip(column.values.address(row), column.values.stride * static_cast<std::int64_t>(step));
        marks.apply(strip.values, task.cells, col, row, static_cast<std::uint32_t>(step));
        return take(strip);
      }
    }
    take(read_strip<Key>(column, task.cells.missing, row, step, 0, count));
  });
  __syncthreads();
  for (std::uint32_t c = 0; c < block.width; ++c) {
    const std::uint64_t first = std::uint64_t{block.slot(c)} * task.size;
    for (std::uint32_t i = threadIdx.x; i < task.size; i += count_threads) {
      const Key key = block.pivots[c * task.size + i];
      if (key != ~Key{0} && __ldg(task.fixed + first + i) == 0) lower_to(task.pivots + first + i, key);
    }
  }
}

/// Counts a batch. Without weights, a word of shared memory holds a pivot's gap in its low half and its ties in its
/// high half, and is flushed before either can overflow. With weights each has a word, which carries into device
/// memory. `Marked` is `has_marked_floats`.
template <class Key, bool Weighted, bool Marked>
class BlockCounter {
 public:
  __device__ BlockCounter(const CountTask<Key>& task, void* shared)
      : task_(task), block_(task, shared), own_totals_(counts(block_.own).words) {
    for (std::uint32_t i = threadIdx.x; i < block_.width * words(); i += count_threads) block_.counters[i] = 0;
    block_.load();
  }

  __device__ void run(detail::FingerprintTarget fingerprint) {
    const std::uint32_t col = task_.column(block_.slot(block_.own));
    const ArrayView values = task_.cells.column(col).values;
    const std::uint32_t tiles_per_flush = 0xffffU / (block_.row_step * strip_rows);
    // Unless `Marked` the second test always holds, but without it nvcc spills registers in the weighted loop.
    const bool floats = values.type == ElementType::f32 && (Marked || task_.cells.column(col).validity == nullptr);
    const FloatMarks marks = Marked ? FloatMarks(task_.cells.column(col), task_.cells.missing) : FloatMarks();
    std::uint32_t tiles = 0;
    std::uint64_t sum = 0;
    block_.for_each_strip(task_.rows, [&](std::uint64_t row, int count) {
      if (!Weighted && tiles++ == tiles_per_flush) {
        flush();
        tiles = 1;
      }
      if (count == 0) return;
      const auto take = [&](const auto& strip) {
        if (fingerprint.sum != nullptr) sum += fingerprint_of(strip, fingerprint.first_row + row, block_.row_step);
        add(strip, row);
      };
      if constexpr (sizeof(Key) == 4) {
        if (floats && count == strip_rows) {
          FloatStrip strip(values.address(row), values.stride * block_.row_step);
          if constexpr (Marked) marks.apply(strip.values, task_.cells, col, row, block_.row_step);
          return take(strip);
        }
      }
      take(read_strip<Key>(task_.cells.column(col), task_.cells.missing, row, block_.row_step, 0, count));
    });
    if (least_float_ <= most_float_) {
      lowest_ = min(lowest_, Key{key_of_number(least_float_)});
      highest_ = max(highest_, Key{key_of_number(most_float_)});
    }
    flush();
    flush_extent();
    if (fingerprint.sum != nullptr) add_from_warp(*fingerprint.sum, sum * detail::column_hash(col));
  }

 private:
  [[nodiscard]] __device__ std::uint32_t words() const { return Weighted ? 2 * task_.size : task_.size; }

  /// Calls `found(i, place, tie)` with the number of each key's first pivot that is not below it.
  template <class Found>
  __device__ void locate(const Key (&keys)[strip_rows], const Found& found) const {
    const Key* pivots = block_.pivots + block_.own * task_.size;
    std::uint32_t places[strip_rows];
    Key nearest[strip_rows];
    if (task_.maps != nullptr) {
#pragma unroll
      for (int i = 0; i < strip_rows; ++i) places[i] = block_.bucket(keys[i]);
#pragma unroll
      for (int i = 0; i < strip_rows; ++i) nearest[i] = pivots[places[i]];
    } else {
      for (std::uint32_t& node : places) node = 1;
#pragma unroll 1
      for (std::uint32_t level = 1; level < task_.size; level *= 2) {
#pragma unroll
        for (int i = 0; i < strip_rows; ++i) places[i] = 2 * places[i] + (pivots[places[i]] < keys[i] ? 1 : 0);
      }
#pragma unroll
      for (int i = 0; i < strip_rows; ++i) {
        // The pivot sought is the last at which the search went left. If it never did, that gives index 0.
        nearest[i] = pivots[places[i] >> __ffs(static_cast<int>(~places[i]))];
        places[i] -= task_.size;
      }
    }
#pragma unroll
    for (int i = 0; i < strip_rows; ++i) found(i, places[i] + (nearest[i] < keys[i] ? 1 : 0), nearest[i] == keys[i]);
  }

  // A cell that does not count adds 0 to a word of its lane's own, which is faster than a branch.
  template <class AnyStrip>
  __device__ void add(const AnyStrip& strip, std::uint64_t row) {
    std::uint32_t* counters = block_.counters + block_.own * words();
    const std::uint32_t idle = threadIdx.x % 32;
    std::uint32_t weights[strip_rows]{};
    if constexpr (Weighted) {
#pragma unroll
      for (int i = 0; i < strip_rows; ++i) {
        // A whole strip's weights are read regardless, so that they need not wait for its cells.
        const bool exists = std::is_same_v<AnyStrip, FloatStrip> || strip.has(i);
        const std::uint32_t weight =
            exists ? task_.short_weights[static_cast<std::uint32_t>(row) + i * block_.row_step] : 0;
        weights[i] = strip.has(i) ? weight : 0;
        present_ += strip.has(i) ? 1 : 0;
      }
    }
    locate(strip.keys, [&](int i, std::uint32_t place, bool tie) {
      const bool counts = Weighted ? weights[i] != 0 : strip.has(i);
      if constexpr (Weighted) {
        const std::uint32_t word = counts ? place + (tie ? task_.size : 0) : idle;
        if (atomicAdd(counters + word, weights[i]) > ~weights[i])
          add_without_waiting(own_totals_[word], std::uint64_t{1} << 32U);
        if (weights[i] == ~0U) add_long_weight(word, row + i * block_.row_step);
      } else {
        atomicAdd(counters + (counts ? place : idle), !counts ? 0 : tie ? 1U << 16U : 1U);
      }
      if constexpr (std::is_same_v<AnyStrip, FloatStrip>) {
        const float value = Weighted && !counts ? NAN : strip.values[i];  // These two functions skip NaN.
        least_float_ = fminf(least_float_, value);
        most_float_ = fmaxf(most_float_, value);
      } else if (counts) {
        lowest_ = min(lowest_, strip.keys[i]);
        highest_ = max(highest_, strip.keys[i]);
      }
    });
  }

  /// Adds what the few weights of more than 32 bits have beyond `short_weights`.
  __device__ void add_long_weight(std::uint32_t word, std::uint64_t row) const {
    add_without_waiting(own_totals_[word], task_.weight_before[row + 1] - task_.weight_before[row] - ~0U);
  }

  __device__ void flush() const {
    __syncthreads();
    for (std::uint32_t c = 0; c < block_.width; ++c) {
      const ColumnCounts totals = counts(c);
      std::uint32_t* counters = block_.counters + c * words();
      for (std::uint32_t i = threadIdx.x; i < words(); i += count_threads) {
        const std::uint32_t word = counters[i];
        counters[i] = 0;
        add_without_waiting(totals.words[i], Weighted ? word : word & 0xffffU);
        if constexpr (!Weighted) add_without_waiting(totals.tie(i), word >> 16U);
      }
    }
    __syncthreads();
  }

  /// Lanes that share a column are `width` apart. They combine their findings in the first of them.
  __device__ void flush_extent() {
    const std::uint32_t lane = threadIdx.x % 32;
    for (std::uint32_t distance = block_.width; distance < 32; distance *= 2) {
      const std::uint32_t present = __shfl_down_sync(~0U, present_, distance);
      present_ += lane + distance < 32 ? present : 0;
      lowest_ = min(lowest_, __shfl_down_sync(~0U, lowest_, distance));
      highest_ = max(highest_, __shfl_down_sync(~0U, highest_, distance));
    }
    if (lane >= block_.width) return;
    const ColumnCounts totals = counts(block_.own);
    add_without_waiting(totals.present(), present_);
    Atomic<std::uint64_t>(totals.inverted_minimum()).fetch_max(~std::uint64_t{lowest_}, relaxed);
    Atomic<std::uint64_t>(totals.maximum()).fetch_max(highest_, relaxed);
  }

  [[nodiscard]] __device__ ColumnCounts counts(std::uint32_t c) const {
    return {task_.counts, block_.slot(c), task_.size};
  }

  const CountTask<Key>& task_;
  ColumnBlock<Key> block_;
  std::uint64_t* own_totals_;
  Key lowest_ = ~Key{0};
  Key highest_ = 0;
  float least_float_ = INFINITY;
  float most_float_ = -INFINITY;
  std::uint32_t present_ = 0;
};

template <class Key, bool Weighted, bool Marked>
__global__ void __launch_bounds__(count_threads)
    count_rows(const __grid_constant__ CountTask<Key> task, detail::FingerprintTarget fingerprint) {
  extern __shared__ std::uint64_t shared[];
  BlockCounter<Key, Weighted, Marked>(task, shared).run(fingerprint);
}

}  // namespace quantbin::gpu
