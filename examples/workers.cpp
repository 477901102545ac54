// Four threads each hold a quarter of a table, and get the cuts that one worker would.

#include <cstddef>
#include <cstdio>
#include <optional>
#include <thread>
#include <vector>

import quantbin;

namespace qb = quantbin;

int main() {
  constexpr std::size_t rows = 10'000;
  std::vector<float> values(4 * rows);
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = static_cast<float>(i * 7919 % 10007);
  const auto rows_of = [&](int rank) { return qb::dense(&values[static_cast<std::size_t>(rank) * rows], rows, 1); };

  const auto whole = qb::quantize(qb::dense(values, 4 * rows, 1), {.max_bin = 64, .exact = true});

  std::vector<std::optional<qb::Cuts>> exact(4);
  std::vector<std::optional<qb::Cuts>> sketched(4);
  const auto work = [&](const qb::ThreadCommunicator& world) {
    const auto page = qb::quantize(rows_of(world.rank()), world, {.max_bin = 64, .exact = true});
    exact[static_cast<std::size_t>(world.rank())] = page.cuts();

    qb::Sketch<> sketch;
    qb::together(world, [&] { sketch.push(rows_of(world.rank())); });
    qb::all_reduce(sketch, world);
    const qb::Cuts cuts = qb::make_cuts(sketch);
    sketched[static_cast<std::size_t>(world.rank())] = cuts;
  };
  std::vector<std::jthread> threads;
  for (const qb::ThreadCommunicator& world : qb::ThreadCommunicator::group(4)) threads.emplace_back(work, world);
  threads.clear();

  for (std::size_t rank = 0; rank < 4; ++rank) {
    if (exact[rank] != whole.cuts() || sketched[rank] != sketched[0]) return 1;
  }
  std::printf("4 workers agree on %u exact bins\n", whole.cuts().bins(0));
}
