// Times a trainer's calls on a GPU, from gradients on the device to a histogram in host memory, and checks the
// histograms against the host's.

#include <cstdint>
#include <cstdio>
#include <numeric>
#include <span>
#include <utility>
#include <vector>

#include "support/tables.hpp"
#include "support/timing.hpp"

import quantbin;
import quantbin.cuda;

namespace qb = quantbin;

namespace {

bool time_calls(const char* name, const bench::TableSpec& spec) {
  const bench::Table table(spec);
  const qb::Cuda gpu = qb::Cuda::with_own_stream();
  const auto page = table.is_sparse()
                        ? qb::quantize(gpu, qb::csr(table.offsets, table.indices, table.values, spec.cols))
                        : qb::quantize(gpu, qb::dense(table.values, spec.rows, spec.cols));
  std::vector<float> slopes(table.weights);
  for (std::size_t row = 0; row < spec.rows; row += 2) slopes[row] = -slopes[row];
  const qb::Buffer<float, qb::Cuda> first(gpu, slopes);
  const qb::Buffer<float, qb::Cuda> second(gpu, table.weights);
  qb::Gradients gradients(gpu);
  const double rounding = bench::least_seconds(5, [&] { gradients.assign(first.span(), second.span()); });
  qb::GradientHistogram root(page.cuts());
  const double all = bench::least_seconds(5, [&] { root = qb::build_histogram(page, gradients); });

  std::vector<std::uint64_t> numbers(spec.rows);
  std::iota(numbers.begin(), numbers.end(), 0U);
  qb::Buffer<std::uint64_t, qb::Cuda> rows(gpu, numbers);
  const qb::Split split{.bin = page.cuts().bins(0) / 2};
  std::size_t lefts = qb::partition_rows(page, split, rows.span());
  rows = qb::Buffer<std::uint64_t, qb::Cuda>(gpu, numbers);
  const double parting = bench::seconds_of([&] { lefts = qb::partition_rows(page, split, rows.span()); });
  qb::GradientHistogram right(page.cuts());
  const double listed =
      bench::least_seconds(5, [&] { right = qb::build_histogram(page, gradients, rows.span().subspan(lefts)); });
  const auto rate = [&](std::size_t count, double seconds) {
    return static_cast<double>(count * page.format().stride) / seconds / 1e9;
  };
  std::printf("| %s | %.0f | %.0f | %.2f | %.2f |\n", name, rate(spec.rows, all), rate(spec.rows - lefts, listed),
              1e3 * rounding, 1e3 * parting);

  qb::Gradients on_host;
  on_host.assign(slopes, table.weights);
  right += qb::build_histogram(page, gradients, rows.span().first(lefts));
  return right == root && root == qb::build_histogram(page.to(qb::Host()), on_host);
}

}  // namespace

int main() {
  std::puts("| table | all rows, G cells/s | one side of a split | rounding, ms | partition, ms |");
  bool agree = time_calls("tall", {1U << 23U, 128});
  agree &= time_calls("airline", {40'000'000, 13, bench::Values::airline});
  agree &= time_calls("bosch", {400'000, 968, bench::Values::bosch});
  agree &= time_calls("CSR", {1'000'000, 5000, bench::Values::plain, 40});
  if (!agree) std::puts("the histograms differ from the host's");
  return agree ? 0 : 1;
}
