#pragma once

// Kernels that bin cells into unpacked symbols, and the one that packs symbols into words.

#include <algorithm>
#include <quantbin/algebra/symbols.hpp>
#include <quantbin/cuda/cells.cuh>

namespace quantbin::gpu {

struct PackCounters {
  std::uint64_t missing;  ///< Not a count: any value but 0 means some.
  std::uint64_t unseen;
};

template <class Out>
struct BinTask {
  CutsView cuts;
  std::uint32_t null_symbol;
  Out* symbols;  ///< Row-major, one for each feature.
  PackCounters* counters;
};

inline constexpr unsigned float_bins = 256;
inline constexpr unsigned float_threads = 512;

/// Floats, contiguous within a row, of numeric features with at most 256 bins. A block takes up to 32 columns,
/// and each lane keeps its column's cuts in a bank of its own, so searches never conflict. If the block has 16
/// columns or fewer, a warp takes several rows at once.
template <class Out>
__global__ void __launch_bounds__(float_threads, 3)
    bin_float_rows(MatrixView cells, std::uint32_t groups, const __grid_constant__ BinTask<Out> task) {
  constexpr int batch = 8;  // Loads in flight per thread.
  __shared__ float cuts[float_bins * 32];
  const std::uint32_t features = task.cuts.features;
  const std::uint32_t lane = threadIdx.x % 32;
  const std::uint32_t first_col = blockIdx.x % groups * 32;
  const std::uint32_t width = min(features - first_col, 32U);
  const std::uint32_t col = first_col + lane % width;
  for (std::uint32_t bin = threadIdx.x / 32; bin < float_bins; bin += float_threads / 32) {
    std::uint64_t key = 0;
    const bool real =
        bin != 0 && bin < task.cuts.bins(col) &&
        detail::cross_up(task.cuts.lower[task.cuts.offsets[col] + bin], task.cuts.types[col].domain, Domain::f32, key);
    cuts[bin * 32 + lane] = detail::from_key<float>(real ? key : ~0U);  // No value passes NaN.
  }
  __syncthreads();
  const std::uint32_t warp_rows = 32 / width;
  if (lane >= warp_rows * width) return;
  const std::uint32_t block_rows = float_threads / 32 * warp_rows;
  const ArrayView column = cells.column(col);
  const std::int64_t in_step = column.stride * block_rows;
  const std::uint64_t out_step = std::uint64_t{features} * block_rows;
  bool missing = false;
  const auto bin_of = [&](float value) {
    const float* at = cuts + lane;
#pragma unroll
    for (std::uint32_t step = float_bins / 2; step > 0; step /= 2) {
      if (at[step * 32] <= value) at += step * 32;
    }
    missing = missing || isnan(value);
    return static_cast<Out>(isnan(value) ? task.null_symbol : static_cast<std::uint32_t>(at - cuts) / 32);
  };
  for (std::uint64_t row =
           std::uint64_t{blockIdx.x / groups} * block_rows * batch + threadIdx.x / 32 * warp_rows + lane / width;
       row < column.size; row += std::uint64_t{gridDim.x / groups} * block_rows * batch) {
    const std::byte* in = column.address(row);
    Out* out = task.symbols + row * features + col;
    if (row + (batch - 1) * block_rows < column.size) {
      float values[batch];
#pragma unroll
      for (int i = 0; i < batch; ++i) values[i] = __ldcs(reinterpret_cast<const float*>(in + i * in_step));
#pragma unroll
      for (int i = 0; i < batch; ++i) out[i * out_step] = bin_of(values[i]);
    } else {
      for (int i = 0; row + i * block_rows < column.size; ++i)
        out[i * out_step] = bin_of(detail::load<float>(in + i * in_step));
    }
  }
  if (missing) Atomic(task.counters->missing).raise_to(1);
}

/// Any column, for `read_columns`.
template <class Out>
struct BinColumns {
  BinTask<Out> task;

  struct Visit {
    const BinTask<Out>* task;
    std::uint32_t col;
    Domain domain;
    PackCounters seen{};

    __device__ void operator()(std::uint64_t row, std::uint64_t key, bool present) {
      const std::uint32_t bin = present ? task->cuts.bin_of_present(col, Scalar(key, domain)) : missing_bin;
      task->symbols[row * task->cuts.features + col] = static_cast<Out>(bin == missing_bin ? task->null_symbol : bin);
      if (bin == missing_bin) seen = {1, seen.unseen + (present ? 1 : 0)};
    }
  };

  [[nodiscard]] __device__ std::uint64_t row(std::uint64_t i) const { return i; }
  [[nodiscard]] __device__ Visit open(std::uint32_t, std::uint32_t col, Domain domain) const {
    return {&task, col, domain};
  }
  __device__ void close(const Visit& visit) const {
    add_from_warp(task.counters->missing, visit.seen.missing);
    add_from_warp(task.counters->unseen, visit.seen.unseen);
  }
};

/// A thread to each sparse row.
struct BinSparseRows {
  SparseView sparse;
  EllpackView target;
  const std::uint32_t* absent_bins;
  std::uint32_t* symbols;
  PackCounters* counters;

  __device__ void operator()(std::uint64_t row) const {
    std::uint32_t* first = symbols + row * target.format.stride;
    std::uint32_t* last = first + target.format.stride;
    detail::RowWriter writer(target, absent_bins, first);
    read_sparse_row(sparse, row, *target.cuts.missing, [&](std::uint32_t feature, Scalar value, bool present) {
      const std::uint32_t bin = present ? target.cuts.bin_of_present(feature, value) : missing_bin;
      if (present && bin == missing_bin) Atomic(counters->unseen).add(1);
      writer.put(feature, bin);
    });
    if (target.format.is_sparse() && !std::is_sorted(first, last)) {
      std::make_heap(first, last);
      std::sort_heap(first, last);
    }
    bool missing = false;
    for (; first != last; ++first) missing = missing || *first == target.format.null_symbol;
    if (missing) Atomic(counters->missing).raise_to(1);
  }
};

struct RecodeRows {
  EllpackView source;
  EllpackView target;
  const std::uint64_t* selection;
  std::uint64_t first_row;
  std::uint32_t* symbols;

  __device__ void operator()(std::uint64_t i) const {
    detail::recode_row(source, selection != nullptr ? selection[first_row + i] : first_row + i, target,
                       symbols + i * target.format.stride);
  }
};

/// A thread to each word, so none is shared. The symbols take fewer than 2^31 bits.
template <class In>
struct PackWords {
  const In* symbols;
  std::uint32_t count;
  std::uint32_t bits;
  std::uint32_t skipped_bits;  ///< Of the first word.
  std::uint32_t* words;

  __device__ void operator()(std::uint64_t index) const {
    const std::int64_t word_start = static_cast<std::int64_t>(index * 32) - skipped_bits;
    const std::uint64_t symbol_mask = (std::uint64_t{1} << bits) - 1;
    std::uint32_t i = word_start < 0 ? 0 : static_cast<std::uint32_t>(word_start) / bits;
    std::uint32_t value = 0;
    std::uint32_t own_bits = 0;
    for (auto at = static_cast<int>(i * bits - word_start); at < 32 && i < count; ++i, at += static_cast<int>(bits)) {
      const std::uint64_t symbol = symbols[i] & symbol_mask;
      value |= static_cast<std::uint32_t>(at < 0 ? symbol >> -at : symbol << at);
      own_bits |= static_cast<std::uint32_t>(at < 0 ? symbol_mask >> -at : symbol_mask << at);
    }
    words[index] = own_bits == ~0U ? value : (words[index] & ~own_bits) | value;
  }
};

}  // namespace quantbin::gpu
