// Quantizes a table on the GPU, sums gradients per bin with a kernel of our own, and checks the sums against
// the raw values. Exits with 77 if there is no GPU.

#include <cmath>
#include <cstdint>
#include <cstdio>
#include <random>
#include <span>
#include <vector>

#include "histogram.hpp"

import quantbin;
import quantbin.cuda;

namespace qb = quantbin;

int main() {
  if (qb::cuda_device_count() == 0) {
    std::puts("skipped: no GPU");
    return 77;
  }
  constexpr std::size_t rows = 100'000;
  constexpr std::size_t cols = 20;
  std::mt19937 random(1);
  std::normal_distribution<float> normal;
  std::vector<float> values(rows * cols);
  for (float& value : values) value = random() % 10 == 0 ? std::nanf("") : normal(random);
  // Sixteenths add up to the same in any order.
  std::vector<float> gradients(rows);
  for (float& gradient : gradients) gradient = std::round(16 * normal(random)) / 16;

  const qb::Cuda gpu = qb::Cuda::with_own_stream();
  const qb::Ellpack<qb::Cuda> page = qb::quantize(gpu, qb::dense(values, rows, cols));
  const qb::Buffer<float, qb::Cuda> gradients_on_gpu(gpu, std::span<const float>(gradients));
  qb::Buffer<double, qb::Cuda> sums(gpu, page.cuts().total_bins());
  gpu.zero(sums.data(), sums.bytes());
  sum_gradients(page.view(), gradients_on_gpu.data(), sums.data(), gpu.stream());

  std::vector<double> expected(sums.size());
  for (std::size_t cell = 0; cell < values.size(); ++cell) {
    const std::uint32_t bin = page.cuts().bin(cell % cols, values[cell]);
    if (bin != qb::missing_bin) expected[page.cuts().offsets()[cell % cols] + bin] += gradients[cell / cols];
  }
  const bool agree = sums.to_vector() == expected;
  std::printf("the sums of %zu bins %s the host's\n", expected.size(), agree ? "match" : "differ from");
  return agree ? 0 : 1;
}
