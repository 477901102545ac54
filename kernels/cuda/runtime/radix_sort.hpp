#pragma once

// A radix sort of many arrays at once. CUB's segmented sorts give an array to one block, which leaves the device idle
// if there are a few long ones, and its plain sort would need each item's segment as more bits of its key.

#include <cstdint>
#include <quantbin/cuda/runtime/runtime.hpp>

namespace quantbin::gpu {

/// Arrays of equal length, with fewer than 2^32 items in all.
struct Segments {
  std::uint32_t item_words;  ///< 1, 2 or 4.
  std::uint32_t count;
  std::uint32_t length;
  std::uint32_t pitch;   ///< The items from the start of one to the start of the next.
  bool doubles = false;  ///< The keys are likely to be those of doubles, which mostly differ in their upper bytes.
};

/// Sorts each segment by the first `key_bytes` of its items, as little-endian integers, and keeps the order of equals.
/// `spare` is as large as `words`, and the two may be swapped.
void sort_segments(DeviceBuffer<std::uint32_t>& words, DeviceBuffer<std::uint32_t>& spare, Segments segments,
                   std::uint32_t key_bytes);

}  // namespace quantbin::gpu
