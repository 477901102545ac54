#pragma once

// A policy whose memory is counted. It ends in imports, so it is the last header of a file.

#include <cstddef>
#include <new>

#include "support/test.hpp"

namespace testing {

template <class P>
struct Watched {
  CountingMemory memory;
  P policy{&memory};
};

#ifdef QUANTBIN_TEST_CUDA
/// `CountingMemory`, on a device.
struct WatchedDeviceMemory final : qb::DeviceMemoryResource {
  std::size_t in_use = 0;
  std::size_t peak = 0;
  std::size_t allocations_left = ~std::size_t{0};

  void* allocate(std::size_t bytes, qb::Stream stream) override {
    if (allocations_left == 0) throw std::bad_alloc();
    --allocations_left;
    peak = std::max(peak, in_use += bytes);
    return qb::default_device_memory()->allocate(bytes, stream);
  }

  void deallocate(void* data, std::size_t bytes, qb::Stream stream) noexcept override {
    in_use -= bytes;
    qb::default_device_memory()->deallocate(data, bytes, stream);
  }
};

template <>
struct Watched<qb::Cuda> {
  WatchedDeviceMemory memory;
  qb::Cuda policy = qb::Cuda::with_own_stream({.memory = &memory});
};
#endif

}  // namespace testing
