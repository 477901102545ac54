#include <cstdint>
#include <stdexcept>

#include "histogram.hpp"

namespace {

__global__ void add_rows(quantbin::EllpackView page, const float* gradients, double* sums) {
  const std::uint64_t row = std::uint64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (row >= page.rows) return;
  page.for_each_present(row, [&](std::uint32_t feature, std::uint32_t bin) {
    atomicAdd(&sums[page.cuts.offsets[feature] + bin], double{gradients[row]});
  });
}

}  // namespace

void sum_gradients(const quantbin::EllpackView& page, const float* gradients, double* sums, quantbin::Stream stream) {
  constexpr unsigned threads = 256;
  add_rows<<<static_cast<unsigned>(page.rows / threads + 1), threads, 0, stream>>>(page, gradients, sums);
  if (const cudaError_t status = cudaGetLastError(); status != cudaSuccess) {
    throw std::runtime_error(cudaGetErrorString(status));
  }
}
