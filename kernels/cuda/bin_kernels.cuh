#pragma once

// Kernels that bin dense and columnar batches into unpacked symbols.

#include <quantbin/api/cuts_view.hpp>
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

/// How the dense kernels deal out a table. A block takes up to 32 columns, and each lane keeps its column's cuts in a
/// bank of its own, so searches never conflict. If the block has 16 columns or fewer, a warp takes several rows.
struct LaneColumn {
  __device__ LaneColumn(std::uint32_t features, std::uint32_t groups) {
    const std::uint32_t lane = threadIdx.x % 32;
    const std::uint32_t first_col = blockIdx.x % groups * 32;
    const std::uint32_t width = min(features - first_col, 32U);
    col = first_col + lane % width;
    warp_rows = 32 / width;
    row = threadIdx.x / 32 * warp_rows + lane / width;
    active = lane < warp_rows * width;
  }

  std::uint32_t col;
  std::uint32_t warp_rows;
  std::uint32_t row;  ///< Within the block.
  bool active;
};

inline constexpr unsigned float_bins = 256;
inline constexpr unsigned float_threads = 512;

/// Floats, contiguous within a row, of numeric features with at most 256 bins.
template <class Out>
__global__ void __launch_bounds__(float_threads, 3)
    bin_float_rows(MatrixView cells, std::uint32_t groups, const __grid_constant__ BinTask<Out> task) {
  constexpr int batch = 8;  // Loads in flight per thread.
  __shared__ float cuts[float_bins * 32];
  const std::uint32_t features = task.cuts.features;
  const std::uint32_t lane = threadIdx.x % 32;
  const LaneColumn own(features, groups);
  const std::uint32_t col = own.col;
  for (std::uint32_t bin = threadIdx.x / 32; bin < float_bins; bin += float_threads / 32) {
    std::uint64_t key = 0;
    const bool real =
        bin != 0 && bin < task.cuts.bins(col) &&
        detail::cross_up(task.cuts.lower[task.cuts.offsets[col] + bin], task.cuts.types[col].domain, Domain::f32, key);
    cuts[bin * 32 + lane] = detail::from_key<float>(real ? key : ~0U);  // No value passes NaN.
  }
  __syncthreads();
  if (!own.active) return;
  const std::uint32_t block_rows = float_threads / 32 * own.warp_rows;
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
  for (std::uint64_t row = std::uint64_t{blockIdx.x / groups} * block_rows * batch + own.row; row < column.size;
       row += std::uint64_t{gridDim.x / groups} * block_rows * batch) {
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

inline constexpr unsigned any_threads = 1024;

/// One lane's view of its feature's cuts. Every 2^shift-th is in the lane's bank of shared memory, carried into the
/// column's domain; the few between are read from global memory.
template <class Key>
class BankedCuts {
 public:
  /// For the whole block to call. `shared` holds `slots` keys for each lane, and `slots` is a power of two.
  __device__ BankedCuts(const CutsView& cuts, std::uint32_t feature, Domain domain, Key* shared, std::uint32_t slots)
      : bank_(shared + threadIdx.x % 32),
        slots_(slots),
        lower_(cuts.lower + cuts.offsets[feature]),
        bins_(cuts.bins(feature)),
        type_(cuts.types[feature]),
        domain_(domain),
        shift_(detail::bit_width((max(bins_, 1U) - 1) / slots)) {
    std::uint64_t key = 0;
    const auto crosses = [&](std::uint64_t slot) {
      return slot << shift_ < bins_ && detail::cross_up(lower_[slot << shift_], type_.domain, domain, key);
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
#pragma unroll
    for (int i = 0; i < Count; ++i) {
      bins[i] = min(bins[i] / 32, last_slot_);
      if (shift_ != 0 || type_.kind == FeatureKind::categorical) bins[i] = finish(keys[i], bins[i] << shift_);
    }
  }

 private:
  [[nodiscard]] __device__ __noinline__ std::uint32_t finish(std::uint64_t key, std::uint32_t first) const {
    if (bins_ == 0) return missing_bin;
    const detail::Crossing at = detail::cross(key, domain_, type_.domain);
    const auto above = [&](std::uint64_t bin) { return at.below || lower_[bin] > at.key; };
    const std::uint64_t bin = detail::first_where(first + 1, min(first + (1U << shift_), bins_), above) - 1;
    const bool unseen = type_.kind == FeatureKind::categorical && !(at.exact && lower_[bin] == at.key);
    return unseen ? missing_bin : static_cast<std::uint32_t>(bin);
  }

  Key* bank_;
  std::uint32_t slots_;
  const std::uint64_t* lower_;
  std::uint32_t bins_;
  FeatureType type_;
  Domain domain_;
  std::uint32_t shift_;
  std::uint32_t last_slot_ = 0;  ///< The last that holds a cut.
};

/// Any dense or columnar batch whose keys fit `Key`. A lane reads consecutive rows,
/// so that column-major input uses whole sectors too.
template <class Key, class Out>
__global__ void __launch_bounds__(any_threads)
    bin_any_rows(const __grid_constant__ Cells cells, std::uint64_t rows, std::uint32_t groups, std::uint32_t slots,
                 const __grid_constant__ BinTask<Out> task) {
  constexpr int batch = 8;
  extern __shared__ std::uint64_t shared[];
  const LaneColumn lane(task.cuts.features, groups);
  const ColumnView column = cells.column(lane.col);
  const BankedCuts cuts(task.cuts, lane.col, detail::domain_of(column.values.type), reinterpret_cast<Key*>(shared),
                        slots);
  const std::uint64_t block_rows = any_threads / 32 * lane.warp_rows * batch;
  PackCounters seen{};
  for (std::uint64_t row = blockIdx.x / groups * block_rows + lane.row * batch; lane.active && row < rows;
       row += gridDim.x / groups * block_rows) {
    Key keys[batch]{};
    std::uint32_t present = 0;  // A bit for each row.
    const auto count = static_cast<int>(min(rows - row, std::uint64_t{batch}));
    detail::visit_type(column.values.type, [&](auto zero) {
      using T = decltype(zero);
      if constexpr (sizeof(T) <= sizeof(Key)) {
#pragma unroll
        for (int i = 0; i < batch; ++i) keys[i] = detail::to_key(column.values.at<T>(row + min(i, count - 1)));
      }
    });
    const Domain domain = detail::domain_of(column.values.type);
    const bool plain = column.validity == nullptr && (column.literal || cells.missing->count(domain) == 0);
    const std::uint64_t nan = detail::is_wide(domain) ? ~std::uint64_t{0} : ~0U;
#pragma unroll
    for (int i = 0; i < batch; ++i) {
      const bool absent = plain ? detail::is_floating(domain) && keys[i] == nan
                                : !column.is_valid(row + min(i, count - 1)) ||
                                      (!column.literal && cells.missing->holds(keys[i], domain));
      present |= absent ? 0 : 1U << i;
    }
    std::uint32_t bins[batch];
    cuts.search(keys, bins);
    Out* out = task.symbols + row * task.cuts.features + lane.col;
#pragma unroll
    for (int i = 0; i < batch; ++i) {
      if (i >= count) break;
      const std::uint32_t is_present = (present >> i) & 1U;
      const bool null = is_present == 0 || bins[i] == missing_bin;
      out[std::uint64_t{task.cuts.features} * i] = static_cast<Out>(null ? task.null_symbol : bins[i]);
      if (null) seen = {1, seen.unseen + is_present};
    }
  }
  add_from_warp(task.counters->missing, seen.missing);
  add_from_warp(task.counters->unseen, seen.unseen);
}

}  // namespace quantbin::gpu
