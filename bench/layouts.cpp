// Times the conversions between layouts and a round of re-sketching, on the host, and checks their results.
//
//   bench_layouts [ROWS [THREADS]]

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <random>
#include <string>
#include <vector>

#include "support/timing.hpp"

import quantbin;

namespace qb = quantbin;

namespace {

constexpr std::size_t cols = 28;

/// Prints the best rate of three runs, and returns the result of one before them.
template <class Work>
auto timed(const char* name, std::size_t cells, const Work& work) {
  auto result = work();
  std::printf("  %-32s %8.0f M cells/s\n", name, static_cast<double>(cells) / 1e6 / bench::least_seconds(3, work));
  return result;
}

bool run(const qb::Host& host, std::size_t rows, double missing_share) {
  std::printf("%zu x %zu floats, %.0f%% missing, %u threads\n", rows, cols, 100 * missing_share, host.concurrency());
  std::mt19937 random(1);
  std::uniform_real_distribution<float> uniform;
  std::vector<float> values(rows * cols);
  for (float& value : values) value = uniform(random) < missing_share ? std::nanf("") : uniform(random);
  std::vector<float> hessians(rows);
  for (float& hessian : hessians) hessian = uniform(random);
  const auto table = qb::dense(values, rows, cols);
  const auto page = qb::quantize(host, table);

  const auto index = timed("ELLPACK to gradient index", values.size(), [&] { return qb::to_gradient_index(page); });
  const auto back = timed("gradient index to ELLPACK", values.size(), [&] { return qb::to_ellpack(index); });
  const auto columns = timed("gradient index to columns", values.size(), [&] { return qb::to_column_matrix(index); });
  const auto sketched =
      timed("resketch the source", values.size(), [&] { return qb::resketch(host, table, hessians); });
  const qb::SortedColumns sorted(host, table);
  const auto scanned =
      timed("resketch sorted columns", values.size(), [&] { return qb::resketch(host, sorted, hessians); });

  bool right = std::ranges::equal(sketched.offsets(), scanned.offsets());
  for (std::size_t cell = 0; cell < values.size(); ++cell) {
    const auto feature = static_cast<std::uint32_t>(cell % cols);
    const std::uint32_t bin = page.view().bin(cell / cols, feature);
    right = right && back.view().bin(cell / cols, feature) == bin && columns.view().bin(cell / cols, feature) == bin;
  }
  if (!right) std::puts("  WRONG RESULTS");
  return right;
}

}  // namespace

int main(int argc, char** argv) {
  const std::size_t rows = argc > 1 ? std::stoul(argv[1]) : 2'000'000;
  const qb::Host host = qb::Host::with_threads(argc > 2 ? static_cast<unsigned>(std::stoul(argv[2])) : 0);
  const auto passes = [&](double missing_share) { return run(host, rows, missing_share); };
  return passes(0) && passes(0.2) && passes(0.9) ? 0 : 1;
}
