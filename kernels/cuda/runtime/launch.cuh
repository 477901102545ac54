#pragma once

// Starting work on a policy's device and stream, through Thrust or as a kernel with a grid of our choosing.

#include <thrust/for_each.h>
#include <thrust/iterator/counting_iterator.h>
#include <thrust/system/cuda/execution_policy.h>

#include <algorithm>
#include <cuda/atomic>
#include <optional>
#include <quantbin/cuda/runtime/runtime.hpp>

namespace quantbin::gpu {

template <class T>
using Atomic = cuda::atomic_ref<T, cuda::thread_scope_device>;

/// No kernel reads what another thread adds, so no atomic needs an order.
inline constexpr auto relaxed = cuda::memory_order_relaxed;

/// For kernels that issue many. An `Atomic` makes the thread wait for the old value even if nothing uses it.
__device__ inline void add_without_waiting(std::uint64_t& total, std::uint64_t amount) {
  if (amount != 0) atomicAdd(reinterpret_cast<unsigned long long*>(&total), amount);
}

/// Thrust and CUB check a launch by the thread's last error, which may be one that our caller has already handled.
inline void forget_last_error() { cudaGetLastError(); }

/// Lends the policy's memory to Thrust.
struct ThrustMemory {
  using value_type = char;
  const Cuda* policy;

  char* allocate(std::ptrdiff_t bytes) const { return static_cast<char*>(policy->allocate(bytes)); }
  void deallocate(char* data, std::size_t bytes) const { policy->deallocate(data, bytes); }
};

/// Returns `call(execution)`, given a Thrust execution policy that queues work on the policy's stream.
template <class Call>
auto with_thrust(const Cuda& policy, const Call& call) {
  const DeviceScope scope(policy);
  forget_last_error();
  ThrustMemory memory{&policy};
  try {
    return call(thrust::cuda::par_nosync(memory).on(policy.stream()));
  } catch (const thrust::system_error& error) {
    throw DeviceError(std::string("CUDA failed: ") + error.what());
  }
}

/// Queues one of CUB's algorithms. `call(scratch, bytes)` runs it, or says how much scratch it needs if that is null.
template <class Call>
void with_cub(const Cuda& policy, const char* action, const Call& call) {
  const DeviceScope scope(policy);
  forget_last_error();
  std::size_t bytes = 0;
  check(call(nullptr, bytes), action);
  DeviceBuffer<std::byte> scratch(policy, bytes);
  check(call(scratch.data(), bytes), action);
}

/// Queues `body(i)` for each i below `count`.
template <class Body>
void for_each(const Cuda& policy, std::uint64_t count, const Body& body) {
  with_thrust(policy, [&](auto&& execution) {
    thrust::for_each_n(execution, thrust::counting_iterator<std::uint64_t>(0), count, body);
  });
}

inline constexpr unsigned block_threads = 256;

struct Grid {
  std::uint64_t blocks;
  unsigned threads = block_threads;
  std::size_t shared_bytes = 0;
};

/// Lets a kernel have more than the 48 KiB of shared memory that it gets by default. The limit belongs to the kernel,
/// not to a launch, so every thread asks for the same: all that the kernel's static arrays leave.
template <class Kernel>
void allow_shared_memory(const Cuda& policy, Kernel kernel) {
  const DeviceScope scope(policy);
  cudaFuncAttributes attributes{};
  check(cudaFuncGetAttributes(&attributes, kernel), "looking up a kernel");
  const auto most = static_cast<int>(shared_memory(policy) - attributes.sharedSizeBytes);
  if (attributes.maxDynamicSharedSizeBytes == most) return;
  check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, most), "reserving shared memory");
}

/// Queues a kernel on the policy's stream. An empty grid does nothing.
template <class... Parameters, class... Arguments>
void launch(const Cuda& policy, void (*kernel)(Parameters...), Grid grid, const Arguments&... arguments) {
  if (grid.blocks == 0) return;
  const DeviceScope scope(policy);
  const cudaLaunchConfig_t config{
      static_cast<unsigned>(grid.blocks), grid.threads, grid.shared_bytes, policy.stream(), nullptr, 0};
  check(cudaLaunchKernelEx(&config, kernel, arguments...), "launching a kernel");
}

template <class Body>
__global__ void __launch_bounds__(block_threads)
    for_each_row_kernel(std::uint64_t rows, const __grid_constant__ Body body) {
  const std::uint64_t step = std::uint64_t{gridDim.x} * block_threads;
  for (std::uint64_t row = std::uint64_t{blockIdx.x} * block_threads + threadIdx.x; row < rows; row += step) body(row);
}

/// As `for_each`, for a body with much state or code: Thrust would give each thread a copy of the one, and unroll the
/// other.
template <class Body>
void for_each_row(const Cuda& policy, std::uint64_t rows, const Body& body) {
  launch(policy, for_each_row_kernel<Body>,
         {std::min<std::uint64_t>(detail::divide_up(rows, block_threads), 1U << 20U)}, rows, body);
}

template <class Test>
__global__ void __launch_bounds__(block_threads)
    any_row_kernel(std::uint64_t rows, const __grid_constant__ Test test, std::uint32_t* found) {
  const std::uint64_t step = std::uint64_t{gridDim.x} * block_threads;
  bool holds = false;
  for (std::uint64_t row = std::uint64_t{blockIdx.x} * block_threads + threadIdx.x; row < rows; row += step) {
    holds = test(row) || holds;
  }
  if (__syncthreads_or(holds) != 0 && threadIdx.x == 0) *found = 1;
}

/// Calls `test(row)` for every row, waits, and says whether it was true of any.
template <class Test>
bool any_row(const Cuda& policy, std::uint64_t rows, const Test& test) {
  MappedBuffer<std::uint32_t> found = mapped<std::uint32_t>(policy, 1);
  *found.data() = 0;
  launch(policy, any_row_kernel<Test>, {std::min<std::uint64_t>(detail::divide_up(rows, block_threads), 4096)}, rows,
         test, found.data());
  policy.wait();
  return *found.data() != 0;
}

/// The same, for the first row of which it is true. That takes a bisection, so it is for reporting faults.
template <class Test>
std::optional<std::uint64_t> find_row(const Cuda& policy, std::uint64_t rows, const Test& test) {
  if (!any_row(policy, rows, test)) return std::nullopt;
  std::uint64_t first = 0;
  for (std::uint64_t last = rows - 1; first < last;) {
    const std::uint64_t middle = first + (last - first) / 2;
    if (any_row(policy, middle + 1, test)) {
      last = middle;
    } else {
      first = middle + 1;
    }
  }
  return first;
}

/// How many blocks of the kernel the whole device runs at once. Raises its shared memory limit if need be.
template <class Kernel>
std::uint64_t resident_blocks(const Cuda& policy, Kernel kernel, unsigned threads, std::size_t shared_bytes) {
  const DeviceScope scope(policy);
  if (shared_bytes != 0) allow_shared_memory(policy, kernel);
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

}  // namespace quantbin::gpu
