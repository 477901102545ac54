// Exact mode against the default, on the tall table in memory. Usage: bench_exact [ROWS [THREADS]]

#include <algorithm>
#include <cstddef>
#include <cstdio>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "support/tables.hpp"

import quantbin;

namespace qb = quantbin;

namespace {

constexpr std::size_t cols = 32;

double total(const qb::StageTimes& times) { return times.sketch + times.cuts + times.refine + times.pack; }

struct Run {
  qb::StageTimes times;
  int passes = 0;
};

template <class Table>
Run fastest(const qb::Host& policy, const Table& table, bool exact) {
  std::vector<Run> runs(3);
  for (Run& run : runs) {
    const auto count_pass = [&](const qb::Progress& now) { run.passes += now.rows_done == now.rows_total ? 1 : 0; };
    static_cast<void>(
        qb::quantize(policy, table, {.exact = exact, .control = {.progress = count_pass, .times = &run.times}}));
  }
  return std::ranges::min(runs, {}, [](const Run& run) { return total(run.times); });
}

template <class Table>
void compare(const char* name, const qb::Host& policy, const Table& table) {
  const Run usual = fastest(policy, table, false);
  const Run exact = fastest(policy, table, true);
  std::printf("%-10s %10.3f %10.3f %10.2f %10d %10.3f %10.3f\n", name, total(usual.times), total(exact.times),
              total(exact.times) / total(usual.times), exact.passes, exact.times.refine, exact.times.cuts);
}

}  // namespace

int main(int argc, char** argv) {
  const std::size_t rows = argc > 1 ? std::stoull(argv[1]) : 4'000'000;
  const qb::Host policy = qb::Host::with_threads(argc > 2 ? static_cast<unsigned>(std::stoul(argv[2])) : 0);
  const bench::Table table({rows, cols});
  std::printf("%-10s %10s %10s %10s %10s %10s %10s\n", "table", "default s", "exact s", "ratio", "passes", "counting s",
              "planning s");
  compare("tall", policy, qb::dense(table.values, rows, cols));
  compare("weighted", policy, qb::dense(table.values, rows, cols).with_weights(table.weights));
}
