#pragma once

#include <cub/block/block_reduce.cuh>
#include <cub/block/block_scan.cuh>
#include <cuda/functional>
#include <quantbin/cuda/runtime/launch.cuh>

namespace quantbin::gpu {

/// One CUDA block as a team for the algorithms of kernels/algebra. Sums are added in a fixed order.
template <std::uint32_t Threads>
struct BlockTeamOf {
  static constexpr std::uint32_t size = Threads;
  __device__ static std::uint32_t member() { return threadIdx.x; }
  __device__ static void sync() { __syncthreads(); }

  template <class T>
  __device__ static T sum(T value) {
    return reduce(value, cuda::std::plus<>());
  }

  template <class T>
  __device__ static T max(T value) {
    return reduce(value, cuda::maximum<>());
  }

  template <class T>
  __device__ static T sum_before(T value) {
    return scan(value, cuda::std::plus<>());
  }

  /// The largest value among earlier members, or 0.
  template <class T>
  __device__ static T max_before(T value) {
    return scan(value, cuda::maximum<>());
  }

 private:
  template <class T, class Combine>
  __device__ static T scan(T value, Combine combine) {
    using Scan = cub::BlockScan<T, size, cub::BLOCK_SCAN_WARP_SCANS>;
    __shared__ typename Scan::TempStorage storage;
    Scan(storage).ExclusiveScan(value, value, T{}, combine);
    sync();
    return value;
  }

  template <class T, class Combine>
  __device__ static T reduce(T value, Combine combine) {
    __shared__ typename cub::BlockReduce<T, size>::TempStorage storage;
    __shared__ T result;
    value = cub::BlockReduce<T, size>(storage).Reduce(value, combine);
    if (member() == 0) result = value;
    sync();
    value = result;
    sync();
    return value;
  }
};

using BlockTeam = BlockTeamOf<block_threads>;

/// For a few long columns, whose threads spend their time waiting for one load after another.
using LargeTeam = BlockTeamOf<1024>;

template <class Team, class Body>
__global__ void __launch_bounds__(Team::size) for_each_team_kernel(const __grid_constant__ Body body) {
  body(Team(), std::uint64_t{blockIdx.x});
}

/// Queues `body(team, i)` for each i below `count`, a block to each.
template <class Team = BlockTeam, class Body>
void for_each_team(const Cuda& policy, std::uint64_t count, const Body& body) {
  launch(policy, for_each_team_kernel<Team, Body>, {count, Team::size}, body);
}

}  // namespace quantbin::gpu
