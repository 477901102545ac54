#pragma once

#include <cstddef>

#ifdef __clang__
#pragma clang diagnostic ignored "-Wpass-failed"  // A sanitizer's checks can keep a loop from being unrolled.
#endif

namespace quantbin::host {

/// Calls `visit(i)` for each index below `size`, by turns from stretches that are far apart. In a column that is sorted
/// or drifts, neighbours share a bucket, and each update of that would wait for the one before.
template <class Visit>
[[gnu::always_inline]] inline void interleaved(std::size_t size, const Visit& visit) {
  constexpr std::size_t ways = 4;
  const std::size_t stretch = size / ways;
  for (std::size_t i = 0; i < stretch; ++i) {
#pragma GCC unroll 4
    for (std::size_t way = 0; way < ways; ++way) visit(way * stretch + i);
  }
  for (std::size_t i = ways * stretch; i < size; ++i) visit(i);
}

}  // namespace quantbin::host
