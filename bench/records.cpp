// The records adapter beside the dense one, on the same values: bench_records [ROWS [THREADS]].

#include <cstdint>
#include <cstdio>
#include <optional>
#include <string>
#include <vector>

#include "support/tables.hpp"
#include "support/timing.hpp"

import quantbin;

namespace qb = quantbin;

namespace {

constexpr std::size_t cols = 8;
constexpr int repeats = 5;

template <class Cell>
struct Row {
  Cell a, b, c, d, e, f, g, h;
};

template <class Cell>
auto members(const std::vector<Row<Cell>>& rows) {
  using R = Row<Cell>;
  return qb::records(rows, &R::a, &R::b, &R::c, &R::d, &R::e, &R::f, &R::g, &R::h);
}

template <auto... Member>
auto projections(const std::vector<Row<float>>& rows) {
  return qb::records(rows, [](const Row<float>& row) { return row.*Member; }...);
}

/// The best of several runs of `quantize`, in millions of values a second.
template <class Source>
double rate(const qb::Host& policy, const Source& source) {
  std::uint64_t rows = 0;
  const double seconds = bench::least_seconds(repeats, [&] { rows = qb::quantize(policy, source).rows(); });
  return static_cast<double>(rows * cols) / 1e6 / seconds;
}

}  // namespace

int main(int argc, char** argv) {
  const std::size_t rows = argc > 1 ? std::stoull(argv[1]) : 4'000'000;
  const qb::Host policy = qb::Host::with_threads(argc > 2 ? static_cast<unsigned>(std::stoul(argv[2])) : 0);
  const std::vector<float> cells = bench::Table({rows, cols}).values;
  std::vector<Row<float>> plain(rows);
  std::vector<Row<std::optional<float>>> optionals(rows);
  for (std::size_t row = 0; row < rows; ++row) {
    const float* x = &cells[row * cols];
    plain[row] = {x[0], x[1], x[2], x[3], x[4], x[5], x[6], x[7]};
    optionals[row] = {x[0], x[1], x[2], x[3], x[4], x[5], x[6], x[7]};
  }

  std::printf("%zu x %zu floats, %u threads\n", rows, cols, policy.concurrency());
  const double dense = rate(policy, qb::dense(cells, rows, cols));
  const auto report = [dense](const char* source, double its_rate) {
    std::printf("%-32s %8.1f M values/s %5.2f of dense\n", source, its_rate, its_rate / dense);
  };
  using R = Row<float>;
  const auto projected = projections<&R::a, &R::b, &R::c, &R::d, &R::e, &R::f, &R::g, &R::h>(plain);
  report("dense", dense);
  report("members", rate(policy, members(plain)));
  report("members, out of order",
         rate(policy, qb::records(plain, &R::h, &R::g, &R::f, &R::e, &R::d, &R::c, &R::b, &R::a)));
  report("projections", rate(policy, projected));
  report("projections, gathered_on", rate(policy, projected.gathered_on(policy)));
  report("optional members", rate(policy, members(optionals)));
  report("optional members, gathered_on", rate(policy, members(optionals).gathered_on(policy)));
}
