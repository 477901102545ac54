// Gradient histograms and partitions of an ELLPACK page. A block adds rounded gradients as integers in shared memory,
// and then adds its sums to the result as doubles. Neither rounds, so the order of the additions changes nothing.

#include <thrust/partition.h>

#include <bit>
#include <quantbin/api/operations.hpp>
#include <quantbin/cuda/runtime/launch.cuh>
#include <quantbin/host/host.hpp>

namespace quantbin::gpu {
namespace {

constexpr unsigned histogram_threads = 1024;

// Two blocks need 2,048 threads on a multiprocessor, which an H100 has and many cards lack.
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ != 900
constexpr unsigned count_blocks = 1;
#else
constexpr unsigned count_blocks = 2;
#endif

/// The rows that a thread loads before it uses any, which hides the latency of memory.
constexpr int rows_in_flight = 4;

/// A feature with more bins does not get a larger part of the shared memory at its neighbours' cost.
constexpr std::uint32_t most_planned_bins = 1024;

struct HistogramTask {
  EllpackView page;
  detail::RoundedGradients gradients;
  GradientPair units;         ///< The last bits of the shifts.
  const std::uint64_t* list;  ///< Null for all rows.
  std::uint64_t rows;
  GradientPair* sums;  ///< By global bin, or by symbol in the sparse layouts.
  GradientPair* total;
  std::uint32_t lanes = 1;        ///< The threads that share a row; a power of two.
  std::uint32_t width = 1;        ///< The features of a dense page that a block takes; at most `lanes`.
  std::uint32_t shared_bins = 0;  ///< A feature's later bins are added straight to `sums`.

  /// Of 32 bits, for each bin in shared memory. A count takes one, which leaves room for a second block.
  [[nodiscard]] __host__ __device__ std::uint32_t words() const { return gradients.pairs != nullptr ? 4 : 1; }

  /// Without gradients, the rows are counted.
  [[nodiscard]] __device__ GradientPair pair(std::uint64_t row) const {
    return gradients.pairs != nullptr ? gradients.pairs[row] : GradientPair{1, 0};
  }

  /// Counted from the page's first.
  [[nodiscard]] __device__ std::uint64_t row(std::uint64_t i) const {
    return list != nullptr ? list[i] - page.first_row : i;
  }
};

__device__ void add_to_device(GradientPair& sum, GradientPair pair) {
  if (pair.gradient != 0) atomicAdd(&sum.gradient, pair.gradient);
  if (pair.hessian != 0) atomicAdd(&sum.hessian, pair.hessian);
}

/// For the whole warp to call.
__device__ void add_warp_total(GradientPair& sum, GradientPair own) {
  for (int distance = 16; distance > 0; distance /= 2) {
    own += {__shfl_down_sync(~0U, own.gradient, distance), __shfl_down_sync(~0U, own.hessian, distance)};
  }
  if (threadIdx.x % 32 == 0) add_to_device(sum, own);
}

/// One column of a block's sums. Shared memory adds only 32 bits at once, so each sum is two words and a carry. With 32
/// columns each has a bank to itself, and no additions conflict.
class SharedSums {
 public:
  /// For the whole block to call. `sums` is where this thread's column belongs in device memory.
  __device__ SharedSums(const HistogramTask& task, std::uint32_t columns, GradientPair* sums)
      : task_(task), columns_(columns), plane_(task.shared_bins * columns), sums_(sums) {
    extern __shared__ std::uint32_t histogram_words[];
    for (std::uint32_t i = threadIdx.x; i < task.words() * plane_; i += histogram_threads) histogram_words[i] = 0;
    words_ = histogram_words + threadIdx.x % columns;
    __syncthreads();
  }

  __device__ void count(std::uint32_t bin) const {
    if (bin >= task_.shared_bins) return add_to_device(sums_[bin], {1, 0});
    atomicAdd(words_ + bin * columns_, 1U);
  }

  __device__ void add(std::uint32_t bin, GradientPair pair) const {
    if (bin >= task_.shared_bins) return add_to_device(sums_[bin], pair);
    add_units(words_ + bin * columns_, pair.gradient, task_.gradients.shifts.gradient);
    add_units(words_ + bin * columns_ + 2 * plane_, pair.hessian, task_.gradients.shifts.hessian);
  }

  /// For the whole block to call, with the number of bins in this thread's column.
  __device__ void flush(std::uint32_t bins) const {
    __syncthreads();
    for (std::uint32_t bin = threadIdx.x / columns_; bin < min(bins, task_.shared_bins);
         bin += histogram_threads / columns_) {
      const std::uint32_t* low = words_ + bin * columns_;
      if (task_.words() == 1) {
        add_to_device(sums_[bin], {static_cast<double>(*low), 0});
      } else {
        add_to_device(sums_[bin],
                      {units_at(low) * task_.units.gradient, units_at(low + 2 * plane_) * task_.units.hessian});
      }
    }
  }

 private:
  /// Shifting leaves the value's number of units in the low bits of the double.
  __device__ void add_units(std::uint32_t* low, double value, double shift) const {
    const std::uint64_t units = detail::bit_copy<std::uint64_t>(value + shift) - detail::bit_copy<std::uint64_t>(shift);
    const auto own_low = static_cast<std::uint32_t>(units);
    const std::uint32_t high = static_cast<std::uint32_t>(units >> 32U) + (atomicAdd(low, own_low) > ~own_low ? 1 : 0);
    if (high != 0) atomicAdd(low + plane_, high);
  }

  [[nodiscard]] __device__ double units_at(const std::uint32_t* low) const {
    return static_cast<double>(static_cast<std::int64_t>(*low | std::uint64_t{low[plane_]} << 32U));
  }

  const HistogramTask& task_;
  std::uint32_t columns_;
  std::uint32_t plane_;  ///< The distance between a bin's four words.
  GradientPair* sums_;
  std::uint32_t* words_ = nullptr;
};

/// How a dense page is dealt out: a block takes some rows of a few neighbouring features, and a thread keeps to one.
struct DenseLane {
  __device__ explicit DenseLane(const HistogramTask& task) {
    const CutsView& cuts = task.page.cuts;
    const std::uint32_t groups = (cuts.features + task.width - 1) / task.width;
    const std::uint32_t lane = threadIdx.x % task.lanes;
    const std::uint32_t block_rows = histogram_threads / task.lanes;
    feature = blockIdx.x % groups * task.width + lane;
    bins = lane < task.width && feature < cuts.features ? cuts.bins(feature) : 0;
    first_row = std::uint64_t{blockIdx.x / groups} * block_rows + threadIdx.x / task.lanes;
    row_step = std::uint64_t{gridDim.x / groups} * block_rows;
    sums = task.sums + (bins != 0 ? cuts.offsets[feature] : 0);
  }

  std::uint32_t feature;
  std::uint32_t bins;  ///< 0 for a lane that is left over. The null symbol is beyond every feature's bins.
  std::uint64_t first_row;
  std::uint64_t row_step;
  GradientPair* sums;
};

__global__ void __launch_bounds__(histogram_threads) sum_dense_rows(const __grid_constant__ HistogramTask task) {
  const DenseLane own(task);
  const SharedSums sums(task, task.lanes, own.sums);
  const bool adds_total = own.feature == 0;
  const std::uint64_t rows = own.bins != 0 || adds_total ? task.rows : 0;
  GradientPair total;
  for (std::uint64_t first = own.first_row; first < rows; first += rows_in_flight * own.row_step) {
    GradientPair pairs[rows_in_flight];
    std::uint32_t symbols[rows_in_flight];
#pragma unroll
    for (int i = 0; i < rows_in_flight; ++i) {
      const std::uint64_t row = task.row(min(first + i * own.row_step, rows - 1));
      pairs[i] = task.gradients.pairs[row];
      symbols[i] = task.page.symbol(row, own.feature);
    }
#pragma unroll
    for (int i = 0; i < rows_in_flight; ++i) {
      if (first + i * own.row_step >= rows) break;
      if (symbols[i] < own.bins) sums.add(symbols[i], pairs[i]);
      if (adds_total) total += pairs[i];
    }
  }
  sums.flush(own.bins);
  add_warp_total(*task.total, total);
}

/// The same for all rows without gradients, and with no total. A thread's rows are a whole number of words apart, so
/// its symbols are all at one shift.
__global__ void __launch_bounds__(histogram_threads, count_blocks)
    count_dense_rows(const __grid_constant__ HistogramTask task) {
  constexpr int in_flight = 2 * rows_in_flight;
  static_assert(histogram_threads / 32 % 32 == 0, "a block takes a multiple of 32 rows at once");
  const DenseLane own(task);
  const SharedSums sums(task, task.lanes, own.sums);
  const EllpackFormat& format = task.page.format;
  const std::uint64_t bit = (own.first_row * format.stride + own.feature) * format.bits;
  const std::uint64_t word_step = own.row_step / 32 * format.stride * format.bits;
  const std::uint32_t mask = ~0U >> (32 - format.bits);
  const std::uint32_t* word = task.page.words + bit / 32;
  const auto next_symbol = [&] {
    const std::uint32_t symbol = __funnelshift_r(__ldg(word), __ldg(word + 1), static_cast<std::uint32_t>(bit)) & mask;
    word += word_step;
    return symbol;
  };
  std::uint64_t row = own.bins != 0 ? own.first_row : task.rows;
  for (; row + (in_flight - 1) * own.row_step < task.rows; row += in_flight * own.row_step) {
    std::uint32_t symbols[in_flight];
#pragma unroll
    for (std::uint32_t& symbol : symbols) symbol = next_symbol();
#pragma unroll
    for (const std::uint32_t symbol : symbols) {
      if (symbol < own.bins) sums.count(symbol);
    }
  }
  for (; row < task.rows; row += own.row_step) {
    if (const std::uint32_t symbol = next_symbol(); symbol < own.bins) sums.count(symbol);
  }
  sums.flush(own.bins);
}

/// The symbols of all features are one column.
__global__ void __launch_bounds__(histogram_threads) sum_sparse_rows(const __grid_constant__ HistogramTask task) {
  const SharedSums sums(task, 1, task.sums);
  const std::uint32_t lane = threadIdx.x % task.lanes;
  const std::uint32_t block_rows = histogram_threads / task.lanes;
  GradientPair total;
  for (std::uint64_t i = std::uint64_t{blockIdx.x} * block_rows + threadIdx.x / task.lanes; i < task.rows;
       i += std::uint64_t{gridDim.x} * block_rows) {
    const std::uint64_t row = task.row(i);
    const GradientPair pair = task.pair(row);
    for (std::uint32_t slot = lane; slot < task.page.format.stride; slot += task.lanes) {
      const std::uint32_t symbol = task.page.symbol(row, slot);
      if (symbol == task.page.format.null_symbol) break;
      task.gradients.pairs != nullptr ? sums.add(symbol, pair) : sums.count(symbol);
    }
    if (lane == 0) total += pair;
  }
  sums.flush(task.shared_bins);
  add_warp_total(*task.total, total);
}

/// Gives a block as many features as the card's shared memory holds, evened out over the blocks.
void launch_sums(const Cuda& policy, HistogramTask task, const CutsView& on_host) {
  const std::size_t bin_bytes = task.words() * sizeof(std::uint32_t);
  const auto room = static_cast<std::uint32_t>(shared_memory(policy) / bin_bytes);
  const bool sparse = task.page.format.is_sparse();
  std::uint64_t groups = 1;
  if (sparse) {
    task.lanes = std::bit_floor(std::clamp(task.page.format.stride, 1U, 32U));
    task.shared_bins = std::min(room, static_cast<std::uint32_t>(task.total - task.sums));
  } else {
    std::uint32_t most_bins = 1;
    for (std::uint32_t f = 0; f < on_host.features; ++f) most_bins = std::max(most_bins, on_host.bins(f));
    groups = detail::divide_up(on_host.features,
                               std::min(std::bit_floor(room / std::min(most_bins, most_planned_bins)), 32U));
    task.width = static_cast<std::uint32_t>(detail::divide_up(on_host.features, groups));
    task.lanes = std::bit_ceil(task.width);
    task.shared_bins = std::min(most_bins, room / task.lanes);
  }
  const auto kernel = sparse ? sum_sparse_rows : task.gradients.pairs != nullptr ? sum_dense_rows : count_dense_rows;
  const std::size_t bytes = std::size_t{task.shared_bins} * (sparse ? 1 : task.lanes) * bin_bytes;
  // A block should read a few cells for each sum that it must clear and flush.
  const std::uint64_t most_splits = task.rows * task.lanes / (4 * (bytes / bin_bytes + histogram_threads));
  const std::uint64_t splits =
      row_splits(groups, resident_blocks(policy, kernel, histogram_threads, bytes), most_splits);
  launch(policy, kernel, {groups * splits, histogram_threads, bytes}, task);
}

/// Turns one feature's sums by symbol, in a page whose absent cells are zero, into sums by bin.
struct AddAbsentZeros {
  EllpackView page;
  const GradientPair* by_symbol;
  GradientPair* by_bin;

  __device__ void operator()(std::uint64_t index) const {
    const auto feature = static_cast<std::uint32_t>(index);
    const CutsView& cuts = page.cuts;
    const GradientPair total = by_symbol[page.first_symbol(cuts.features)];
    if (feature == 0) by_bin[cuts.offsets[cuts.features]] = total;
    const GradientPair* own = by_symbol + page.first_symbol(feature);
    GradientPair* out = by_bin + cuts.offsets[feature];
    GradientPair stored = own[cuts.bins(feature)];  // The missing cells.
    for (std::uint32_t bin = 0; bin < cuts.bins(feature); ++bin) stored += out[bin] = own[bin];
    if (const std::uint32_t absent = page.absent_bin(feature); absent != missing_bin) out[absent] += total - stored;
  }
};

/// The sum for each global bin, and then that of all the rows.
DeviceBuffer<GradientPair> sum_on_device(const Cuda& policy, const EllpackView& page, const CutsView& on_host,
                                         detail::RoundedGradients gradients, detail::RowList rows) {
  const std::uint32_t symbols = EllpackView{.format = page.format, .cuts = on_host}.first_symbol(on_host.features);
  DeviceBuffer<GradientPair> stored = zeroed<GradientPair>(policy, std::size_t{symbols} + 1);
  const auto last_bit = [](double shift) { return std::nextafter(shift, INFINITY) - shift; };
  launch_sums(policy,
              {.page = page,
               .gradients = gradients,
               .units = {last_bit(gradients.shifts.gradient), last_bit(gradients.shifts.hessian)},
               .list = rows ? rows->data() : nullptr,
               .rows = rows ? rows->size() : page.rows,
               .sums = stored.data(),
               .total = stored.data() + symbols},
              on_host);
  if (page.format.layout != EllpackLayout::sparse_zero) return stored;
  DeviceBuffer<GradientPair> by_bin(policy, std::size_t{on_host.offsets[on_host.features]} + 1);
  for_each_row(policy, on_host.features, AddAbsentZeros{page, stored.data(), by_bin.data()});
  return by_bin;
}

struct TakeCounts {
  const GradientPair* sums;
  std::uint64_t* counts;

  __device__ void operator()(std::uint64_t bin) const { counts[bin] = static_cast<std::uint64_t>(sums[bin].gradient); }
};

/// Magnitudes rise with their bits, and NaN's are above all.
struct FindGreatest {
  ArrayView values;
  std::uint64_t* greatest;

  __device__ void operator()(std::uint64_t row) const {
    const std::uint64_t bits = detail::bit_copy<std::uint64_t>(values.as<double>(row)) << 1U >> 1U;
    const Atomic<std::uint64_t> most(*greatest);
    // A stale read costs a needless atomic at worst.
    if (*greatest < bits && most.load(relaxed) < bits) most.fetch_max(bits, relaxed);
  }
};

struct RoundPairs {
  ArrayView gradients;
  ArrayView hessians;
  GradientPair shifts;
  GradientPair* out;

  __device__ void operator()(std::uint64_t row) const {
    out[row] = (GradientPair{gradients.as<double>(row), hessians.as<double>(row)} + shifts) - shifts;
  }
};

struct IsBadRow {
  const std::uint64_t* rows;
  std::uint64_t first;
  std::uint64_t count;

  __device__ bool operator()(std::uint64_t i) const {
    return rows[i] - first >= count || (i > 0 && rows[i - 1] >= rows[i]);
  }
};

struct GoesLeft {
  EllpackView page;
  std::uint32_t feature;
  const std::uint8_t* table;

  /// `missing_bin` wraps to 0.
  __device__ bool operator()(std::uint64_t row) const {
    return table[page.bin(row - page.first_row, feature) + 1] != 0;
  }
};

template <class T>
std::vector<T> fetch(const Cuda& policy, const void* data, std::size_t size) {
  std::vector<T> values(size);
  policy.copy(values.data(), data, size * sizeof(T));
  policy.wait();
  return values;
}

}  // namespace
}  // namespace quantbin::gpu

namespace quantbin::detail {

using namespace gpu;

// The device only finds that there is a fault. The host then names it, from a copy.
template <>
GradientPair Histograms<Cuda>::round(const Cuda& policy, const ArrayView& gradients, const ArrayView& hessians,
                                     GradientPair* out) {
  const std::uint64_t rows = gradients.size;
  DeviceBuffer<std::uint64_t> bits = zeroed<std::uint64_t>(policy, 2);
  for_each(policy, rows, FindGreatest{gradients, bits.data()});
  for_each(policy, rows, FindGreatest{hessians, bits.data() + 1});
  const std::vector<double> greatest = fetch<double>(policy, bits.data(), 2);
  if (!(greatest[0] <= largest_gradient && greatest[1] <= largest_gradient)) {
    const auto first = fetch<std::byte>(policy, gradients.data, rows * gradients.stride);
    const auto second = fetch<std::byte>(policy, hessians.data, rows * hessians.stride);
    Histograms<Host>::round(Host(), {first.data(), rows, gradients.stride, gradients.type},
                            {second.data(), rows, hessians.stride, hessians.type},
                            std::vector<GradientPair>(rows).data());
  }
  const GradientPair shifts{rounding_shift(greatest[0], rows), rounding_shift(greatest[1], rows)};
  for_each(policy, rows, RoundPairs{gradients, hessians, shifts, out});
  policy.wait();
  return shifts;
}

template <>
void Histograms<Cuda>::check_rows(const Cuda& policy, std::span<const std::uint64_t> rows, std::uint64_t first,
                                  std::uint64_t count) {
  if (!any_row(policy, rows.size(), IsBadRow{rows.data(), first, count})) return;
  Histograms<Host>::check_rows(Host(), fetch<std::uint64_t>(policy, rows.data(), rows.size()), first, count);
}

template <>
template <class View>
void Histograms<Cuda>::sum_by_bin(const Cuda& policy, const View& page, const CutsView& on_host,
                                  RoundedGradients gradients, RowList rows, GradientPair* sums) {
  const DeviceBuffer<GradientPair> stored = sum_on_device(policy, page, on_host, gradients, rows);
  policy.copy(sums, stored.data(), stored.bytes());
  policy.wait();
}

template <>
template <class View>
std::size_t Histograms<Cuda>::partition(const Cuda& policy, const View& page, std::uint32_t feature,
                                        std::span<const std::uint8_t> goes_left, std::span<std::uint64_t> rows) {
  const DeviceBuffer<std::uint8_t> table = upload(policy, goes_left);
  const std::uint64_t* middle = with_thrust(policy, [&](auto&& on_stream) {
    return thrust::stable_partition(on_stream, rows.data(), rows.data() + rows.size(),
                                    GoesLeft{page, feature, table.data()});
  });
  policy.wait();
  return static_cast<std::size_t>(middle - rows.data());
}

template <>
std::vector<std::uint64_t> DeviceOperations<Cuda>::count_bins(const Cuda& policy, const EllpackView& page,
                                                              const CutsView& on_host) {
  const DeviceBuffer<GradientPair> sums = sum_on_device(policy, page, on_host, {}, {});
  DeviceBuffer<std::uint64_t> counts(policy, sums.size() - 1);
  for_each_row(policy, counts.size(), TakeCounts{sums.data(), counts.data()});
  return counts.to_vector();
}

template void Histograms<Cuda>::sum_by_bin(const Cuda&, const EllpackView&, const CutsView&, RoundedGradients, RowList,
                                           GradientPair*);
template std::size_t Histograms<Cuda>::partition(const Cuda&, const EllpackView&, std::uint32_t,
                                                 std::span<const std::uint8_t>, std::span<std::uint64_t>);

}  // namespace quantbin::detail
