#pragma once

// Device-wide scans and sums, by Thrust. They are slow to compile, so that is done once.

#include <cstdint>
#include <quantbin/algebra/weight_range.hpp>
#include <quantbin/api/batch.hpp>
#include <quantbin/cuda/runtime/runtime.hpp>

namespace quantbin::gpu {

/// Replaces each value by the sum of those before it.
void exclusive_sum(DeviceBuffer<std::uint64_t>& values);

/// Writes each row's `row_weight`.
void copy_weights(const Cuda& policy, const BatchView& batch, double* out);

/// Waits, and returns the sum of the batch's row weights. It is the same on every run.
double total_weight(const Cuda& policy, const BatchView& batch);

/// Waits, and returns the range of the batch's row weights.
detail::WeightRange range_of_weights(const Cuda& policy, const BatchView& batch);

}  // namespace quantbin::gpu
