// Simulates a reduction among 1,024 workers, one thread each, of one column of random values.
// Usage: bench_workers [ROWS_PER_WORKER...]

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <random>
#include <span>
#include <string>
#include <thread>
#include <vector>

import quantbin;

namespace qb = quantbin;

namespace {

constexpr int workers = 1024;
constexpr std::size_t batch_rows = std::size_t{1} << 16U;

/// Counts what one worker sends.
struct Metered {
  qb::ThreadCommunicator inner;
  std::size_t sent = 0;
  std::size_t longest = 0;

  [[nodiscard]] int rank() const { return inner.rank(); }
  [[nodiscard]] int size() const { return inner.size(); }
  void receive(int from, std::span<std::byte> bytes) const { inner.receive(from, bytes); }
  void send(int to, std::span<const std::byte> bytes) {
    sent += bytes.size();
    longest = std::max(longest, bytes.size());
    inner.send(to, bytes);
  }
};

/// Only the order of values matters to a sketch, so any continuous distribution gives the same sizes.
qb::Sketch<> sketch_random_rows(std::size_t rows, std::mt19937_64& random) {
  qb::Sketch<> sketch;
  std::vector<std::uint64_t> values;
  for (std::size_t done = 0; done < rows; done += values.size()) {
    values.resize(std::min(batch_rows, rows - done));
    for (std::uint64_t& value : values) value = random();
    sketch.push(qb::dense(values, values.size(), 1));
  }
  sketch.shrink();
  return sketch;
}

void simulate(std::size_t rows) {
  std::mt19937_64 random(rows);
  std::vector<qb::Sketch<>> sketches;
  std::vector<Metered> ends;
  for (const qb::ThreadCommunicator& end : qb::ThreadCommunicator::group(workers)) {
    sketches.push_back(sketch_random_rows(rows, random));
    ends.push_back({end});
  }
  const std::uint64_t own_entries = sketches[0].view().entry_count;
  {
    std::vector<std::jthread> threads;
    threads.reserve(workers);
    for (int rank = 0; rank < workers; ++rank) {
      threads.emplace_back([&, rank] { qb::all_reduce(sketches[rank], ends[rank]); });
    }
  }
  std::size_t total = 0;
  for (const Metered& end : ends) total += end.sent;
  std::printf("%12zu %12zu %12zu %12zu %12.4f %12zu %12zu\n", rows, std::size_t{own_entries},
              std::ranges::max(ends, {}, &Metered::longest).longest, std::size_t{sketches[0].view().entry_count},
              sketches[0].rank_error(0) * 256, total / workers, std::ranges::max(ends, {}, &Metered::sent).sent);
}

}  // namespace

int main(int argc, char** argv) {
  std::printf("%12s %12s %12s %12s %12s %12s %12s\n", "rows each", "own entries", "most sent", "final", "error, bins",
              "mean bytes", "most bytes");
  std::vector<std::string> sizes(argv + 1, argv + argc);
  if (sizes.empty()) sizes = {"100", "4096", "30000", "1000000"};
  for (const std::string& rows : sizes) simulate(std::stoull(rows));
}
