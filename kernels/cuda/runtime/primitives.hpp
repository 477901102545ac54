#pragma once

// Device-wide sorts, scans and sums, by CUB and Thrust. They are slow to compile, so that is done once.

#include <cstdint>
#include <quantbin/api/batch.hpp>
#include <quantbin/cuda/runtime/runtime.hpp>
#include <quantbin/host/exact/weight_range.hpp>

namespace quantbin::gpu {

/// A 32-bit key, ordered first by the slot that it belongs to.
struct NarrowItem {
  std::uint64_t bits;

  QUANTBIN_PORTABLE static NarrowItem make(std::uint32_t slot, std::uint64_t key, std::uint32_t /*row*/) {
    return {(std::uint64_t{slot} << 32U) | key};
  }
  [[nodiscard]] QUANTBIN_PORTABLE std::uint32_t slot() const { return static_cast<std::uint32_t>(bits >> 32U); }
  [[nodiscard]] QUANTBIN_PORTABLE std::uint64_t key() const { return static_cast<std::uint32_t>(bits); }
};

/// The same for any key, with the row that it came from.
struct alignas(16) WideItem {
  std::uint64_t bits;
  std::uint32_t own_slot;
  std::uint32_t row;

  QUANTBIN_PORTABLE static WideItem make(std::uint32_t slot, std::uint64_t key, std::uint32_t row) {
    return {key, slot, row};
  }
  [[nodiscard]] QUANTBIN_PORTABLE std::uint32_t slot() const { return own_slot; }
  [[nodiscard]] QUANTBIN_PORTABLE std::uint64_t key() const { return bits; }
};

/// Sorts by slot, then key, keeping the order of equals. No slot exceeds `largest_slot`, and no key
/// exceeds 32 bits unless `wide_keys`.
void sort_items(DeviceBuffer<NarrowItem>& items, std::uint32_t largest_slot, bool wide_keys);
void sort_items(DeviceBuffer<WideItem>& items, std::uint32_t largest_slot, bool wide_keys);

/// Replaces each value by the sum of those before it.
void exclusive_sum(DeviceBuffer<std::uint64_t>& values);

/// Waits, and returns the sum of the batch's row weights. It is the same on every run.
double total_weight(const Cuda& policy, const BatchView& batch);

/// Waits, and returns the range of the batch's row weights.
detail::WeightRange range_of_weights(const Cuda& policy, const BatchView& batch);

}  // namespace quantbin::gpu
