// Each thread finds a value's window as a packer finds its bin, and updates its bucket with 64-bit atomics.

#include <algorithm>
#include <quantbin/cuda/pack/bin_kernels.cuh>
#include <quantbin/cuda/read/fingerprint.hpp>
#include <quantbin/host/exact/counts.hpp>
#include <vector>

namespace quantbin::gpu {
namespace {

using detail::Window;

/// How algebra/exact_counts.hpp updates a bucket that threads share. Unlike an `Atomic`, these do not wait for a result
/// that goes unused.
struct SharedWords {
  __device__ static std::uint64_t add(std::uint64_t* word, std::uint64_t amount) {
    return atomicAdd(reinterpret_cast<unsigned long long*>(word), amount);
  }

  /// A word only rises, so a stale read costs a needless atomic at worst.
  __device__ static void raise(std::uint64_t* word, std::uint64_t value) {
    if (*word < value) atomicMax(reinterpret_cast<unsigned long long*>(word), value);
  }
};

/// The same for a thread's own.
struct OwnWords {
  __device__ static std::uint64_t add(std::uint64_t* word, std::uint64_t amount) { return (*word += amount) - amount; }
  __device__ static void raise(std::uint64_t* word, std::uint64_t value) { *word = detail::larger(*word, value); }
};

/// A thread's own sums for one bucket. In a column that is sorted, or mostly one value, all threads would otherwise
/// queue for the same few words. It moves on once three values in a row have gone elsewhere.
class HeldBucket {
 public:
  static constexpr std::uint32_t most_limbs = 2;

  __device__ void add(std::uint64_t* bucket, detail::WeightScale scale, std::uint64_t key, double weight) {
    if (bucket != bucket_) {
      if (bucket_ != nullptr && ++misses_ < 3) return detail::add_value<SharedWords>(bucket, scale, key, weight);
      flush(scale);
      bucket_ = bucket;
    }
    misses_ = 0;
    detail::add_value<OwnWords>(words_, scale, key, weight);
  }

  __device__ void flush(detail::WeightScale scale) {
    using detail::BucketWord;
    if (bucket_ == nullptr) return;
    SharedWords::add(bucket_ + BucketWord::count, words_[BucketWord::count]);
    SharedWords::raise(bucket_ + BucketWord::not_least, words_[BucketWord::not_least]);
    SharedWords::raise(bucket_ + BucketWord::greatest, words_[BucketWord::greatest]);
    detail::add_at_limb<SharedWords>(bucket_, scale, 0, words_[BucketWord::weight], 0);
    detail::add_at_limb<SharedWords>(bucket_, scale, 1, words_[BucketWord::weight + 1], 0);
    *this = {};
  }

 private:
  std::uint64_t* bucket_ = nullptr;
  std::uint64_t words_[detail::BucketWord::weight + most_limbs]{};
  int misses_ = 0;
};

/// A `CountPlan` and its target, in device memory.
struct Counting {
  CutsView lows;  ///< With a bin for each window.
  const Window* windows;
  std::uint64_t row_buckets;
  detail::CountTarget target;
  ArrayView weights;
  ArrayView hessians;
  detail::FingerprintTarget fingerprint;

  /// `window` is the feature's last that starts at or below the value, or its first.
  __device__ void count(std::uint32_t feature, std::uint32_t window, Scalar value, double weight,
                        HeldBucket* held = nullptr) const {
    const std::uint64_t key = detail::cross(value.key, value.domain, lows.types[feature].domain).key;
    const Window& own = windows[lows.offsets[feature] + window];
    if (held != nullptr && own.room == 0 && key - own.low <= own.span && target.scale.limbs <= HeldBucket::most_limbs)
      return held->add(target.bucket(own.first_bucket + ((key - own.low) >> own.shift)), target.scale, key, weight);
    target.count<SharedWords, SharedWords>(own, key, weight);
  }
};

/// Neighbouring threads take neighbouring columns, and so different buckets, even where values are tied.
template <class Key>
__global__ void __launch_bounds__(any_threads)
    count_columns(const __grid_constant__ Cells cells, std::uint64_t rows, std::uint64_t band_rows, std::uint32_t slots,
                  const __grid_constant__ Counting counting) {
  extern __shared__ std::uint64_t banks[];
  const LaneColumn lane(counting.lows.features, rows, band_rows);
  const ColumnView column = cells.column(lane.col);
  const Domain domain = detail::domain_of(column.values.type);
  const BankedCuts lows(counting.lows, lane.col, domain, reinterpret_cast<Key*>(banks), slots);
  const bool has_windows = counting.lows.bins(lane.col) != 0;
  const detail::FingerprintTarget& fingerprint = counting.fingerprint;
  std::uint64_t sum = 0;
  HeldBucket held;
  lane.for_each_strip([&](std::uint64_t row, int count) {
    const Strip<Key> strip = read_strip<Key>(column, cells.missing, row, 1, 0, count);
    if (fingerprint.sum != nullptr) sum += fingerprint_of(strip, fingerprint.first_row + row, 1);
    if (!has_windows) return;
    std::uint32_t windows[strip_rows];
    lows.search(strip.keys, windows);
#pragma unroll 1
    for (int i = 0; i < count; ++i) {
      const double weight = detail::row_weight(counting.weights, counting.hessians, row + i);
      if (strip.has(i) && weight > 0) counting.count(lane.col, windows[i], {strip.keys[i], domain}, weight, &held);
    }
  });
  held.flush(counting.target.scale);
  if (fingerprint.sum != nullptr) add_from_warp(*fingerprint.sum, sum * detail::column_hash(lane.col));
}

struct CountSparseRows {
  Counting counting;
  SparseView sparse;
  detail::MissingKeys missing;

  __device__ void operator()(std::uint64_t row) const {
    const double weight = detail::row_weight(counting.weights, counting.hessians, row);
    if (!(weight > 0)) return;
    const auto add_row_to = [&](std::uint64_t bucket) {
      if (counting.row_buckets == 0) return;
      detail::add_weight<SharedWords>(counting.target.bucket(bucket), counting.target.scale, weight);
    };
    add_row_to(counting.row_buckets - 1);
    read_sparse_row(sparse, row, missing, [&](std::uint32_t feature, Scalar value, bool present) {
      add_row_to(feature);
      if (!present || counting.lows.bins(feature) == 0) return;
      counting.count(feature, counting.lows.bin_of_present(feature, value), value, weight);
    });
  }
};

template <class T>
DeviceBuffer<T> upload(const Cuda& policy, const std::vector<T>& values) {
  return gpu::upload(policy, std::span<const T>(values));
}

template <class T>
Buffer<T, Host> download(const DeviceBuffer<T>& values) {
  Buffer<T, Host> copy(Host(), values.size());
  values.policy().copy(copy.data(), values.data(), values.bytes());
  values.policy().wait();
  return copy;
}

}  // namespace

struct CounterState {
  CounterState(const Cuda& its_policy, const detail::CountPlan& plan, const detail::MissingKeys& its_missing)
      : policy(its_policy),
        scale(plan.scale),
        row_buckets(plan.row_buckets),
        missing(its_missing),
        offsets(upload(policy, plan.offsets)),
        lows(upload(policy, plan.lows())),
        windows(upload(policy, plan.windows)),
        types(upload(policy, plan.types)),
        buckets(policy, plan.words()),
        records(policy, plan.records) {
    policy.zero(buckets.data(), buckets.bytes());
    for (std::size_t f = 0; f < plan.types.size(); ++f) {
      most_windows = std::max(most_windows, plan.offsets[f + 1] - plan.offsets[f]);
    }
  }

  Cuda policy;
  detail::WeightScale scale;
  std::uint64_t row_buckets;
  std::uint32_t most_windows = 1;  ///< Of any feature.
  detail::MissingKeys missing;
  DeviceBuffer<std::uint32_t> offsets;
  DeviceBuffer<std::uint64_t> lows;
  DeviceBuffer<Window> windows;
  DeviceBuffer<FeatureType> types;
  DeviceBuffer<std::uint64_t> buckets;
  DeviceBuffer<detail::KeyRecord> records;
};

}  // namespace quantbin::gpu

namespace quantbin::detail {

using namespace gpu;

template <>
struct Counter<Cuda>::State : CounterState {
  using CounterState::CounterState;
};

template <>
Counter<Cuda>::Counter(const Cuda& policy, const CountPlan& plan, const MissingKeys& missing)
    : state_(std::make_unique<State>(policy, plan, missing)) {}

template <>
Counter<Cuda>::~Counter() = default;

template <>
void Counter<Cuda>::count(const BatchView& batch, FingerprintTarget fingerprint) {
  State& state = *state_;
  if (batch.rows == 0 || batch.cols == 0) return;
  const Counting counting{{.features = static_cast<std::uint32_t>(state.types.size()),
                           .offsets = state.offsets.data(),
                           .types = state.types.data(),
                           .lower = state.lows.data(),
                           .by_value = true},
                          state.windows.data(),
                          state.row_buckets,
                          {state.buckets.data(), state.buckets.data(), state.records.data(), state.scale},
                          batch.row_data.weights,
                          batch.row_data.hessians,
                          fingerprint};
  if (batch.layout == BatchLayout::sparse) {
    add_fingerprint(state.policy, batch, state.missing, fingerprint);
    return for_each_row(state.policy, batch.rows, CountSparseRows{counting, batch.sparse, state.missing});
  }
  visit_key(has_wide_keys(batch), [&]<class Key>(Key) {
    launch_banked<Key>(state.policy, count_columns<Key>, batch, state.missing, state.most_windows, counting);
  });
}

template <>
BucketCounts Counter<Cuda>::finish() {
  return {download(state_->buckets), download(state_->records)};
}

}  // namespace quantbin::detail
