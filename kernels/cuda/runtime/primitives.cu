#include <thrust/scan.h>
#include <thrust/transform_reduce.h>

#include <cub/device/device_radix_sort.cuh>
#include <cuda/std/tuple>
#include <quantbin/cuda/runtime/launch.cuh>
#include <quantbin/cuda/runtime/primitives.hpp>

namespace quantbin::gpu {
namespace {

/// `sort(scratch, bytes, buffers)` is CUB's call, which is made once for the size and once for the work.
template <class Key, class Item, class Sort>
void radix_sort(DeviceBuffer<Item>& items, const Sort& sort) {
  const Cuda policy = items.policy();
  const DeviceScope scope(policy);
  forget_last_error();
  DeviceBuffer<Item> spare(policy, items.size());
  cub::DoubleBuffer<Key> buffers(reinterpret_cast<Key*>(items.data()), reinterpret_cast<Key*>(spare.data()));
  std::size_t bytes = 0;
  check(sort(nullptr, bytes, buffers), "planning a sort");
  DeviceBuffer<std::byte> scratch(policy, bytes);
  check(sort(scratch.data(), bytes, buffers), "sorting");
  if (buffers.selector != 0) items = std::move(spare);
}

struct SlotThenKey {
  __host__ __device__ cuda::std::tuple<std::uint32_t&, std::uint64_t&> operator()(WideItem& item) const {
    return {item.own_slot, item.bits};
  }
};

struct RowWeight {
  ArrayView weights;
  ArrayView hessians;
  __host__ __device__ double operator()(std::uint64_t row) const { return detail::row_weight(weights, hessians, row); }
};

struct RangeOfRow {
  RowWeight weight;
  __host__ __device__ detail::WeightRange operator()(std::uint64_t row) const {
    return detail::WeightRange::of(weight(row));
  }
};

struct JoinRanges {
  __host__ __device__ detail::WeightRange operator()(detail::WeightRange one, const detail::WeightRange& other) const {
    one.include(other);
    return one;
  }
};

}  // namespace

void sort_items(DeviceBuffer<NarrowItem>& items, std::uint32_t largest_slot, bool /*wide_keys*/) {
  radix_sort<std::uint64_t>(items, [&](void* scratch, std::size_t& bytes, auto& buffers) {
    return cub::DeviceRadixSort::SortKeys(scratch, bytes, buffers, static_cast<std::uint32_t>(items.size()), 0,
                                          32 + detail::bit_width(largest_slot), items.policy().stream());
  });
}

void sort_items(DeviceBuffer<WideItem>& items, std::uint32_t largest_slot, bool wide_keys) {
  const auto sort_bits = [&](int first, int last) {
    radix_sort<WideItem>(items, [&](void* scratch, std::size_t& bytes, auto& buffers) {
      return cub::DeviceRadixSort::SortKeys(scratch, bytes, buffers, static_cast<std::uint32_t>(items.size()),
                                            SlotThenKey(), first, last, items.policy().stream());
    });
  };
  // The sort is stable, so two passes skip the 32 bits that narrow keys leave at zero.
  if (!wide_keys) sort_bits(0, 32);
  sort_bits(wide_keys ? 0 : 64, 64 + detail::bit_width(largest_slot));
}

void exclusive_sum(DeviceBuffer<std::uint64_t>& values) {
  with_thrust(values.policy(), [&](auto&& on_stream) {
    return thrust::exclusive_scan(on_stream, values.data(), values.data() + values.size(), values.data());
  });
}

double total_weight(const Cuda& policy, const BatchView& batch) {
  const thrust::counting_iterator<std::uint64_t> rows(0);
  return with_thrust(policy, [&](auto&& on_stream) {
    return thrust::transform_reduce(on_stream, rows, rows + static_cast<std::int64_t>(batch.rows),
                                    RowWeight{batch.row_data.weights, batch.row_data.hessians}, 0.0,
                                    cuda::std::plus<double>());
  });
}

detail::WeightRange range_of_weights(const Cuda& policy, const BatchView& batch) {
  const thrust::counting_iterator<std::uint64_t> rows(0);
  return with_thrust(policy, [&](auto&& on_stream) {
    return thrust::transform_reduce(on_stream, rows, rows + static_cast<std::int64_t>(batch.rows),
                                    RangeOfRow{{batch.row_data.weights, batch.row_data.hessians}},
                                    detail::WeightRange(), JoinRanges());
  });
}

}  // namespace quantbin::gpu
