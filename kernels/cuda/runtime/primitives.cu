#include <thrust/scan.h>
#include <thrust/transform_reduce.h>

#include <quantbin/cuda/runtime/launch.cuh>
#include <quantbin/cuda/runtime/primitives.hpp>

namespace quantbin::gpu {
namespace {

struct RowWeight {
  ArrayView weights;
  ArrayView hessians;
  __host__ __device__ double operator()(std::uint64_t row) const { return detail::row_weight(weights, hessians, row); }
};

struct CopyWeights {
  RowWeight weight;
  double* out;
  __device__ void operator()(std::uint64_t row) const { out[row] = weight(row); }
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

void exclusive_sum(DeviceBuffer<std::uint64_t>& values) {
  with_thrust(values.policy(), [&](auto&& on_stream) {
    return thrust::exclusive_scan(on_stream, values.data(), values.data() + values.size(), values.data());
  });
}

void copy_weights(const Cuda& policy, const BatchView& batch, double* out) {
  for_each_row(policy, batch.rows, CopyWeights{{batch.row_data.weights, batch.row_data.hessians}, out});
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
