#pragma once

#include <algorithm>
#include <cuda/atomic>
#include <quantbin/cuda/runtime.hpp>

namespace quantbin::gpu {

inline constexpr unsigned block_threads = 256;

struct Grid {
  std::uint64_t blocks;
  unsigned threads = block_threads;
  std::size_t shared_bytes = 0;
};

/// Queues a kernel on the policy's stream. An empty grid does nothing.
template <class... Parameters, class... Arguments>
void launch(const Cuda& policy, void (*kernel)(Parameters...), Grid grid, const Arguments&... arguments) {
  if (grid.blocks == 0) return;
  const DeviceScope scope(policy);
  kernel<<<static_cast<unsigned>(grid.blocks), grid.threads, grid.shared_bytes, policy.stream()>>>(arguments...);
  check(cudaGetLastError(), "launching a kernel");
}

/// The most that one block can have.
inline std::size_t shared_memory(const Cuda& policy) {
  return device_attribute(policy, cudaDevAttrMaxSharedMemoryPerBlockOptin);
}

/// How many blocks of the kernel the whole device runs at once. Raises its shared memory limit if need be.
template <class Kernel>
std::uint64_t resident_blocks(const Cuda& policy, Kernel kernel, unsigned threads, std::size_t shared_bytes) {
  const DeviceScope scope(policy);
  if (shared_bytes != 0) {
    check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                               static_cast<int>(shared_memory(policy))),
          "reserving shared memory");
  }
  int blocks = 0;
  check(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, kernel, static_cast<int>(threads), shared_bytes),
        "sizing a launch");
  return static_cast<std::uint64_t>(std::max(blocks, 1) * device_attribute(policy, cudaDevAttrMultiProcessorCount));
}

/// Into how many parts, at most `most`, to split the rows of each of `groups` so that waves of blocks are full.
inline std::uint64_t row_splits(std::uint64_t groups, std::uint64_t resident, std::uint64_t most) {
  std::uint64_t splits = std::clamp<std::uint64_t>(resident / groups, 1, std::max<std::uint64_t>(most, 1));
  while (splits < most && groups * splits * 10 < detail::divide_up(groups * splits, resident) * resident * 9) ++splits;
  return splits;
}

template <class Body>
__global__ void for_each_kernel(std::uint64_t count, const __grid_constant__ Body body) {
  for (std::uint64_t i = std::uint64_t{blockIdx.x} * blockDim.x + threadIdx.x; i < count;
       i += std::uint64_t{gridDim.x} * blockDim.x) {
    body(i);
  }
}

/// Queues `body(i)` for each i below `count`.
template <class Body>
void for_each(const Cuda& policy, std::uint64_t count, const Body& body) {
  launch(policy, for_each_kernel<Body>, {std::min<std::uint64_t>(detail::divide_up(count, block_threads), 1U << 20U)},
         count, body);
}

template <class T>
struct Atomic {
  cuda::atomic_ref<T, cuda::thread_scope_device> target;

  __device__ explicit Atomic(T& value) : target(value) {}
  __device__ void add(T value) const { target.fetch_add(value, cuda::memory_order_relaxed); }
  __device__ void lower_to(T value) const { target.fetch_min(value, cuda::memory_order_relaxed); }
  __device__ void raise_to(T value) const { target.fetch_max(value, cuda::memory_order_relaxed); }
};

/// A copy that does not wait. The values must be in pageable memory, which CUDA has read by the time it returns.
template <class T>
DeviceBuffer<T> upload(const Cuda& policy, std::span<const T> values) {
  DeviceBuffer<T> buffer(policy, values.size());
  policy.copy(buffer.data(), values.data(), buffer.bytes());
  return buffer;
}

template <class T>
DeviceBuffer<T> zeroed(const Cuda& policy, std::size_t size) {
  DeviceBuffer<T> buffer(policy, size);
  policy.zero(buffer.data(), buffer.bytes());
  return buffer;
}

}  // namespace quantbin::gpu
