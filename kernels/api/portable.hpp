#pragma once

/// Marks a function that both host code and CUDA kernels may call.
#ifdef __CUDACC__
#define QUANTBIN_PORTABLE __host__ __device__
#else
#define QUANTBIN_PORTABLE
#endif

#include <cstdint>
#include <cstring>

namespace quantbin {

/// Where the bytes behind a view live.
enum class MemorySpace : std::uint8_t { host, device };

namespace detail {

/// Reads a `T` from an address of any alignment on the host, or of natural alignment on a device.
template <class T>
QUANTBIN_PORTABLE T load(const void* address) {
#ifdef __CUDA_ARCH__
  return *static_cast<const T*>(address);
#else
  T value;
  std::memcpy(static_cast<void*>(&value), address, sizeof(T));
  return value;
#endif
}

template <class To, class From>
QUANTBIN_PORTABLE To bit_copy(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof(To));
  return to;
}

/// The number of bits needed to write `value`; 0 for 0.
QUANTBIN_PORTABLE inline int bit_width(std::uint64_t value) {
#ifdef __CUDA_ARCH__
  return 64 - __clzll(static_cast<long long>(value));
#else
  return value == 0 ? 0 : 64 - __builtin_clzll(value);
#endif
}

/// The first index in [first, last) at which `holds` is true, or `last`. Once true it must stay so.
template <class Predicate>
QUANTBIN_PORTABLE std::uint64_t first_where(std::uint64_t first, std::uint64_t last, Predicate holds) {
  while (first < last) {
    const std::uint64_t middle = first + (last - first) / 2;
    if (holds(middle)) {
      last = middle;
    } else {
      first = middle + 1;
    }
  }
  return first;
}

QUANTBIN_PORTABLE constexpr std::uint64_t divide_up(std::uint64_t count, std::uint64_t unit) {
  return (count + unit - 1) / unit;
}

/// SplitMix64's output function: spreads consecutive integers over all 64 bits.
QUANTBIN_PORTABLE constexpr std::uint64_t scramble(std::uint64_t value) {
  value += 0x9e3779b97f4a7c15U;
  value = (value ^ (value >> 30U)) * 0xbf58476d1ce4e5b9U;
  value = (value ^ (value >> 27U)) * 0x94d049bb133111ebU;
  return value ^ (value >> 31U);
}

}  // namespace detail
}  // namespace quantbin
