#pragma once

// Kernels that bin dense and columnar batches into unpacked symbols.

#include <bit>
#include <quantbin/api/ellpack_view.hpp>
#include <quantbin/cuda/read/cells.cuh>

namespace quantbin::gpu {

/// Running totals, which only rise, so that no batch has to clear them.
struct PackCounters {
  std::uint64_t missing;  ///< Not a count of cells: it rises whenever there are any.
  std::uint64_t unseen;
};

template <class Out>
struct BinTask {
  CutsView cuts;
  std::uint32_t null_symbol;
  Out* symbols;  ///< Row-major, one for each feature.
  PackCounters* counters;
  std::uint32_t* float_missing;  ///< In host memory. `bin_float_rows` sets it, and needs no counters.
  detail::FingerprintTarget fingerprint;
  detail::OutsideTarget outside;

  /// Adds what one thread found in its column. Most find nothing, and then touch no memory.
  __device__ void add_outside(std::uint32_t feature, std::uint64_t unseen_or_below, std::uint64_t above) const {
    add_without_waiting(outside.counters[detail::first_counter(feature)], unseen_or_below);
    add_without_waiting(outside.counters[detail::first_counter(feature) + 1], above);
  }
};

inline constexpr unsigned any_threads = 1024;

/// How the dense kernels deal out a table. A block takes a band of rows of up to 32 columns, and each lane keeps its
/// column's cuts in a bank of its own, so searches never conflict. With 16 columns or fewer, a warp takes several rows.
struct LaneColumn {
  __device__ LaneColumn(std::uint32_t features, std::uint64_t rows, std::uint64_t band_rows) {
    const std::uint32_t lane = threadIdx.x % 32;
    const std::uint32_t groups = (features + 31) / 32;
    group = blockIdx.x % groups;
    const std::uint32_t width = min(features - group * 32, 32U);
    col = group * 32 + lane % width;
    warp_rows = 32 / width;
    row = threadIdx.x / 32 * warp_rows + lane / width;
    first_row = blockIdx.x / groups * band_rows;
    last_row = lane < warp_rows * width ? min(first_row + band_rows, rows) : 0;
  }

  /// Calls `visit(first_row, count)` for this thread's strips of consecutive rows, in a block of `any_threads`.
  template <class Visit>
  __device__ void for_each_strip(const Visit& visit) const {
    const std::uint64_t block_rows = any_threads / 32 * warp_rows * strip_rows;
    for (std::uint64_t first = first_row + row * strip_rows; first < last_row; first += block_rows) {
      visit(first, static_cast<int>(min(last_row - first, std::uint64_t{strip_rows})));
    }
  }

  std::uint32_t group;  ///< Of 32 columns.
  std::uint32_t col;
  std::uint32_t warp_rows;
  std::uint32_t row;  ///< Among those that the block's threads take at once.
  std::uint64_t first_row;
  std::uint64_t last_row;  ///< 0 for a lane that is left over.
};

struct Bands {
  std::uint64_t rows;  ///< In each.
  std::uint64_t blocks;
};

/// Cuts a batch into bands that make whole waves of blocks. Blocks of one band share sectors of memory, and stay close
/// enough for the cache to join them only if a band is short: at most `most_steps` steps of a block's loop.
template <class Kernel>
Bands deal_rows(const Cuda& policy, Kernel kernel, unsigned threads, std::size_t shared_bytes, const BatchView& batch,
                std::uint64_t most_steps) {
  const std::uint64_t groups = detail::divide_up(batch.cols, 32);
  const std::uint64_t step = threads / 32 * strip_rows * (32 / std::min<std::uint64_t>(batch.cols, 32));
  const std::uint64_t steps = detail::divide_up(batch.rows, step);
  const std::uint64_t resident = resident_blocks(policy, kernel, threads, shared_bytes);
  const std::uint64_t waves = detail::divide_up(steps * groups, resident * most_steps);
  const std::uint64_t band_steps = detail::divide_up(steps, std::max<std::uint64_t>(waves * resident / groups, 1));
  return {band_steps * step, detail::divide_up(steps, band_steps) * groups};
}

inline constexpr unsigned float_bins = 256;
inline constexpr unsigned float_threads = 512;

// Three blocks to a multiprocessor hide the most latency, but a Turing one runs only 1,024 threads, and a
// fingerprint or marks need more registers than three blocks leave.
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 800
inline constexpr unsigned float_blocks = 2;
#else
inline constexpr unsigned float_blocks = 3;
#endif

/// Writes the cuts as `bin_float_rows` wants them: floats, by group, bin and lane, padded with NaN, which no value
/// passes.
struct ArrangeFloatCuts {
  CutsView cuts;
  float* out;

  __device__ void operator()(std::uint64_t i) const {
    const auto first = static_cast<std::uint32_t>(i / (float_bins * 32) * 32);
    const std::uint32_t col = first + i % 32 % min(cuts.features - first, 32U);
    const std::uint32_t bin = i / 32 % float_bins;
    std::uint64_t key = 0;
    const bool real = bin != 0 && bin < cuts.bins(col) && detail::cut_key(cuts, col, bin, Domain::f32, key);
    out[i] = detail::from_key<float>(real ? key : ~0U);
  }
};

/// Floats, contiguous within a row, of numeric features with at most 256 bins. Unless `Marked`, they are a matrix in
/// which only NaN is missing.
template <class Out, bool Fingerprint, bool CountOutside, bool Marked>
__global__ void __launch_bounds__(float_threads, Fingerprint || Marked ? 2 : float_blocks)
    bin_float_rows(const __grid_constant__ Cells cells, std::uint64_t rows, const float* arranged_cuts,
                   std::uint64_t band_rows, const __grid_constant__ BinTask<Out> task) {
  __shared__ float4 shared[float_bins * 32 / 4];
  const LaneColumn own(task.cuts.features, rows, band_rows);
  const auto* group_cuts = reinterpret_cast<const float4*>(arranged_cuts + std::uint64_t{own.group} * float_bins * 32);
#pragma unroll
  for (std::uint32_t i = 0; i < float_bins * 32 / 4; i += float_threads)
    shared[i + threadIdx.x] = group_cuts[i + threadIdx.x];
  __syncthreads();
  const auto* cuts = reinterpret_cast<const float*>(shared);
  const std::uint32_t lane = threadIdx.x % 32;
  const std::uint32_t block_rows = float_threads / 32 * own.warp_rows;
  const ArrayView column = Marked ? cells.column(own.col).values : cells.dense.column(own.col);
  const FloatMarks marks = Marked ? FloatMarks(cells.column(own.col), cells.missing) : FloatMarks();
  const std::int64_t in_step = column.stride * block_rows;
  const std::uint64_t out_step = std::uint64_t{task.cuts.features} * block_rows;
  bool missing = false;
  std::uint64_t sum = 0;
  const float low = CountOutside ? detail::from_key<float>(task.outside.ranges[own.col].low) : 0;
  const float high = CountOutside ? detail::from_key<float>(task.outside.ranges[own.col].high) : 0;
  std::uint32_t below = 0;
  std::uint32_t above = 0;
  const auto count_outside = [&](float value) {
    if (value < low) ++below;
    if (value > high) ++above;
  };
  const auto bin_of = [&](float value) {
    const float* at = cuts + lane;
#pragma unroll
    for (std::uint32_t step = float_bins / 2; step > 0; step /= 2) {
      if (at[step * 32] <= value) at += step * 32;
    }
    missing = missing || isnan(value);
    return static_cast<Out>(isnan(value) ? task.null_symbol : static_cast<std::uint32_t>(at - cuts) / 32);
  };
  std::uint64_t row = own.first_row + own.row;
  const std::byte* in = column.address(row);
  Out* out = task.symbols + row * task.cuts.features + own.col;
  for (; row + (strip_rows - 1) * block_rows < own.last_row; row += strip_rows * block_rows) {
    FloatStrip strip(in, in_step);
    if constexpr (Marked) marks.apply(strip.values, cells, own.col, row, block_rows);
    in += strip_rows * in_step;
    if constexpr (Fingerprint) sum += fingerprint_of(strip, task.fingerprint.first_row + row, block_rows);
    if constexpr (CountOutside) {
      // The kernel is bound by its instructions, and finding that a strip has none takes half as many as counting.
      float least = low;
      float most = high;
#pragma unroll
      for (const float value : strip.values) {
        least = fminf(least, value);
        most = fmaxf(most, value);
      }
      if (least < low || most > high) {
#pragma unroll
        for (const float value : strip.values) count_outside(value);
      }
    }
#pragma unroll
    for (const float value : strip.values) {
      *out = bin_of(value);
      out += out_step;
    }
  }
#pragma unroll 1
  for (; row < own.last_row; row += block_rows, in += in_step, out += out_step) {
    float cell[] = {detail::load<float>(in)};
    if constexpr (Marked) marks.apply(cell, cells, own.col, row, block_rows);
    const float value = cell[0];
    *out = bin_of(value);
    if constexpr (CountOutside) count_outside(value);
    if (Fingerprint && !isnan(value)) {
      sum += detail::key_hash(key_of_number(value)) * detail::row_hash(task.fingerprint.first_row + row);
    }
  }
  if constexpr (CountOutside) task.add_outside(own.col, below, above);
  if (__syncthreads_or(missing) != 0 && threadIdx.x == 0) *task.float_missing = 1;
  if constexpr (Fingerprint) add_from_warp(*task.fingerprint.sum, sum * detail::column_hash(own.col));
}

/// One lane's view of its feature's cuts. Every 2^shift-th is in the lane's bank of shared memory, carried into the
/// column's domain; the few between are read from global memory.
template <class Key>
class BankedCuts {
 public:
  /// For the whole block to call. `shared` holds `slots` keys for each lane, and `slots` is a power of two.
  __device__ BankedCuts(const CutsView& cuts, std::uint32_t feature, Domain domain, Key* shared, std::uint32_t slots)
      : bank_(shared + threadIdx.x % 32),
        slots_(slots),
        cuts_(&cuts),
        feature_(feature),
        categorical_(cuts.types[feature].kind == FeatureKind::categorical),
        same_domain_(cuts.types[feature].domain == domain && cuts.bins(feature) != 0),
        domain_(domain) {
    const std::uint32_t bins = cuts.bins(feature) - (cuts.pooled(feature) ? 1 : 0);
    shift_ = detail::bit_width((max(bins, 1U) - 1) / slots);
    std::uint64_t key = 0;
    const auto crosses = [&](std::uint64_t slot) {
      return slot << shift_ < bins &&
             detail::cut_key(cuts, feature, static_cast<std::uint32_t>(slot << shift_), domain, key);
    };
    last_slot_ = detail::first_where(1, slots, [&](std::uint64_t slot) { return !crosses(slot); }) - 1;
    for (std::uint32_t slot = threadIdx.x / 32 + 1; slot < slots; slot += any_threads / 32) {
      bank_[slot * 32] = crosses(slot) ? static_cast<Key>(key) : ~Key{0};
    }
    __syncthreads();
  }

  /// Gives `missing_bin` for an unseen category.
  template <int Count>
  __device__ void search(const Key (&keys)[Count], std::uint32_t (&bins)[Count]) const {
    for (std::uint32_t& bin : bins) bin = 0;
    for (std::uint32_t step = slots_ / 2 * 32; step >= 32; step /= 2) {
#pragma unroll
      for (int i = 0; i < Count; ++i) bins[i] += bank_[bins[i] + step] <= keys[i] ? step : 0;
    }
    for (std::uint32_t& bin : bins) bin = min(bin / 32, last_slot_);
    if (shift_ == 0 && !categorical_) return;
    if (same_domain_) {
      finish_by_keys(keys, bins);
    } else {
      finish_by_values(keys, bins);
    }
  }

 private:
  /// Goes on from each key's slot to its bin, where the feature's cuts are keys of the column's domain.
  template <int Count>
  __device__ void finish_by_keys(const Key (&keys)[Count], std::uint32_t (&bins)[Count]) const {
    const std::uint64_t* lower = cuts_->lower + cuts_->offsets[feature_];
    const bool pooled = cuts_->pooled(feature_);
    const std::uint32_t rising = cuts_->bins(feature_) - (pooled ? 1 : 0);
    const auto cut = [lower](std::uint32_t bin) { return __ldg(reinterpret_cast<const Key*>(lower + bin)); };
    for (std::uint32_t& bin : bins) bin <<= shift_;
#pragma unroll 1
    for (std::uint32_t step = (1U << shift_) / 2; step != 0; step /= 2) {
#pragma unroll
      for (int i = 0; i < Count; ++i) {
        const std::uint32_t next = min(bins[i] + step, rising - 1);
        bins[i] = cut(next) <= keys[i] ? next : bins[i];
      }
    }
    if (!categorical_) return;
#pragma unroll
    for (int i = 0; i < Count; ++i) bins[i] = cut(bins[i]) == keys[i] ? bins[i] : pooled ? rising : missing_bin;
  }

  /// The same for any domains. The search is long, so there is one copy of it, in a loop over arrays in
  /// local memory. A call for each key would make the whole kernel spill registers.
  template <int Count>
  __device__ void finish_by_values(const Key (&keys)[Count], std::uint32_t (&bins)[Count]) const {
    Key local_keys[Count];
    std::uint32_t local_bins[Count];
#pragma unroll
    for (int i = 0; i < Count; ++i) {
      local_keys[i] = keys[i];
      local_bins[i] = bins[i] << shift_;
    }
#pragma unroll 1
    for (int i = 0; i < Count; ++i) {
      local_bins[i] =
          detail::bin_among(*cuts_, feature_, {local_keys[i], domain_}, local_bins[i], local_bins[i] + (1U << shift_));
    }
#pragma unroll
    for (int i = 0; i < Count; ++i) bins[i] = local_bins[i];
  }

  Key* bank_;
  std::uint32_t slots_;
  const CutsView* cuts_;
  std::uint32_t feature_;
  bool categorical_;
  bool same_domain_;
  Domain domain_;
  std::uint32_t shift_ = 0;
  std::uint32_t last_slot_ = 0;  ///< The last that holds a cut.
};

/// Queues `kernel(cells, rows, band_rows, slots, task)`, which keeps `BankedCuts` of up to `most_bins` bins.
template <class Key, class Kernel, class Task>
void launch_banked(const Cuda& policy, Kernel kernel, const BatchView& batch, const detail::MissingKeys& missing,
                   std::uint32_t most_bins, const Task& task) {
  const CellsOwner owner(policy, batch, missing);
  const std::size_t slot_bytes = 32 * sizeof(Key);
  const auto slots = static_cast<std::uint32_t>(
      std::min(std::bit_ceil(std::size_t{most_bins}), std::bit_floor(shared_memory(policy) / slot_bytes)));
  // These blocks take long to load their cuts.
  const Bands bands = deal_rows(policy, kernel, any_threads, slots * slot_bytes, batch, 256);
  launch(policy, kernel, {bands.blocks, any_threads, slots * slot_bytes}, owner.cells(), batch.rows, bands.rows, slots,
         task);
}

/// `strip.present`, less the doubles that are missing once they are rounded to the feature's floats. Not inlined, since
/// few tables need it.
template <class Key>
__device__ __noinline__ std::uint32_t still_present(const CutsView& cuts, std::uint32_t feature, Strip<Key> strip) {
#pragma unroll 1
  for (int i = 0; i < strip_rows; ++i) {
    if (strip.has(i) && detail::is_missing_in(cuts, feature, {strip.keys[i], Domain::f64})) strip.present &= ~(1U << i);
  }
  return strip.present;
}

/// Any dense or columnar batch whose keys fit `Key`. A lane reads consecutive rows,
/// so that column-major input uses whole sectors too.
template <class Key, class Out>
__global__ void __launch_bounds__(any_threads)
    bin_any_rows(const __grid_constant__ Cells cells, std::uint64_t rows, std::uint64_t band_rows, std::uint32_t slots,
                 const __grid_constant__ BinTask<Out> task) {
  extern __shared__ std::uint64_t banks[];
  const LaneColumn lane(task.cuts.features, rows, band_rows);
  const ColumnView column = cells.column(lane.col);
  const Domain domain = detail::domain_of(column.values.type);
  const BankedCuts cuts(task.cuts, lane.col, domain, reinterpret_cast<Key*>(banks), slots);
  const bool rounds = sizeof(Key) == 8 && detail::may_round_to_missing(task.cuts, lane.col, domain);
  // The block's size leaves few registers, so the counts are narrow and the range is read anew for each strip.
  bool missing = false;
  std::uint32_t unseen = 0;
  std::uint32_t below = 0;
  std::uint32_t above = 0;
  std::uint64_t sum = 0;
  lane.for_each_strip([&](std::uint64_t row, int count) {
    Strip<Key> strip = read_strip<Key>(column, cells.missing, row, 1, 0, count);
    if (task.fingerprint.sum != nullptr) sum += fingerprint_of(strip, task.fingerprint.first_row + row, 1);
    if (rounds) strip.present = still_present(task.cuts, lane.col, strip);
    if (task.outside.counters != nullptr) {
      const detail::KeyRange range = task.outside.ranges[lane.col];
#pragma unroll
      for (int i = 0; i < strip_rows; ++i) {
        if (strip.has(i) && strip.keys[i] < static_cast<Key>(range.low)) ++below;
        if (strip.has(i) && strip.keys[i] > static_cast<Key>(range.high)) ++above;
      }
    }
    std::uint32_t bins[strip_rows];
    cuts.search(strip.keys, bins);
    Out* out = task.symbols + row * task.cuts.features + lane.col;
#pragma unroll
    for (int i = 0; i < strip_rows; ++i) {
      if (i >= count) break;
      const bool null = !strip.has(i) || bins[i] == missing_bin;
      out[std::uint64_t{task.cuts.features} * i] = static_cast<Out>(null ? task.null_symbol : bins[i]);
      missing = missing || null;
      if (null && strip.has(i)) ++unseen;
    }
  });
  if (task.outside.counters != nullptr) task.add_outside(lane.col, unseen + below, above);
  add_from_warp(task.counters->missing, missing ? 1 : 0);
  add_from_warp(task.counters->unseen, unseen);
  if (task.fingerprint.sum != nullptr) add_from_warp(*task.fingerprint.sum, sum * detail::column_hash(lane.col));
}

}  // namespace quantbin::gpu
