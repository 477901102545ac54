// Quantizes a generated table into a file under a memory budget, and reads it back.
//
// Each measurement is made in a process of its own, so that its peak resident memory is its own.

#include <fcntl.h>
#include <getopt.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <functional>
#include <optional>
#include <random>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

#include "support/timing.hpp"

import quantbin;

namespace qb = quantbin;
using bench::seconds_of;

namespace {

constexpr const char* help = R"(usage: bench_external_memory [OPTIONS]
  --mib N         the table's size as floats (default 8192)
  --budget-mib N  (default 256)
  --cols N        (default 100)
  --threads N     (default: all)
  --folder DIR    where the file goes; it needs a little over a quarter of the table's size (default .)
  --no-in-memory  skip the comparison, which needs as much memory as the file is large)";

constexpr double mib = 1 << 20U;

/// Float normals with a label, in batches of 16 MiB. Each batch is a window at another offset into one pool,
/// so that generating costs nothing; the library still treats the source as one that could change.
class Generated {
 public:
  Generated(std::uint64_t rows, std::uint64_t cols)
      : rows_(rows), cols_(cols), batch_rows_(std::max<std::uint64_t>(batch_cells / cols, 1)) {
    std::mt19937 random(1);
    std::normal_distribution<float> normal;
    pool_.resize(batch_rows_ * cols + slack);
    for (float& cell : pool_) cell = normal(random);
  }

  [[nodiscard]] std::uint64_t rows() const { return rows_; }
  void reset() { done_ = 0; }

  std::optional<qb::TypedBatch<qb::BatchLayout::dense>> next() {
    if (done_ == rows_) return std::nullopt;
    const std::uint64_t rows = std::min(batch_rows_, rows_ - done_);
    const float* first = pool_.data() + done_ / batch_rows_ * 7919 % slack;
    done_ += rows;
    return qb::dense(first, rows, cols_).with_labels(std::span(first, rows));
  }

 private:
  static constexpr std::uint64_t batch_cells = std::uint64_t{1} << 22U;
  static constexpr std::uint64_t slack = std::uint64_t{1} << 18U;

  std::uint64_t rows_;
  std::uint64_t cols_;
  std::uint64_t batch_rows_;
  std::uint64_t done_ = 0;
  std::vector<float> pool_;
};

struct Measured {
  double seconds = 0;
  double peak_mib = 0;
};

/// `work` returns the seconds that count.
Measured apart(const std::function<double()>& work) {
  std::array<int, 2> ends{};
  std::fflush(stdout);
  const pid_t child = pipe(ends.data()) == 0 ? fork() : -1;
  if (child < 0) throw std::runtime_error("cannot start a process");
  if (child == 0) {
    try {
      const double seconds = work();
      std::_Exit(write(ends[1], &seconds, sizeof(seconds)) < 0 ? 1 : 0);
    } catch (const std::exception& error) {
      std::fprintf(stderr, "%s\n", error.what());
      std::_Exit(1);
    }
  }
  close(ends[1]);
  Measured result;
  const bool answered = read(ends[0], &result.seconds, sizeof(result.seconds)) > 0;
  close(ends[0]);
  rusage usage{};
  wait4(child, nullptr, 0, &usage);
  if (!answered) throw std::runtime_error("a measurement failed");
  result.peak_mib = static_cast<double>(usage.ru_maxrss) / 1024;
  return result;
}

void read_plainly(const std::string& path) {
  std::vector<char> buffer(std::size_t{1} << 20U);
  const int file = open(path.c_str(), O_RDONLY);
  while (read(file, buffer.data(), buffer.size()) > 0) {
  }
  close(file);
}

void read_pages(const std::string& path) {
  const auto matrix = qb::PagedQuantizedMatrix::open(path);
  const auto metadata = matrix.metadata_pages();
  auto labels = metadata.begin();
  for (const auto& page : matrix.pages()) {
    if ((*labels)->rows() != page->rows()) throw std::runtime_error("a page and its labels differ in length");
    ++labels;
  }
}

void evict(const std::string& path) {
  const int file = open(path.c_str(), O_RDONLY);
  posix_fadvise(file, 0, 0, POSIX_FADV_DONTNEED);
  close(file);
}

void compare_reads(const std::string& path, bool cold) {
  const auto best_rate = [&](void (*read_all)(const std::string&)) {
    double best = 0;
    for (int round = 0; round < 3; ++round) {
      if (cold) evict(path);
      const Measured run = apart([&] { return seconds_of([&] { read_all(path); }); });
      best = std::max(best, static_cast<double>(std::filesystem::file_size(path)) / mib / run.seconds);
    }
    return best;
  };
  const double plain = best_rate(read_plainly);
  const double paged = best_rate(read_pages);
  std::printf("read back, %-7s pages %.0f MiB/s, plain %.0f MiB/s: %.0f%%\n", cold ? "cold:" : "cached:", paged, plain,
              100 * paged / plain);
}

}  // namespace

int main(int argc, char** argv) try {
  std::uint64_t table_mib = 8192;
  std::uint64_t budget_mib = 256;
  std::uint64_t cols = 100;
  unsigned threads = 0;
  std::string folder = ".";
  bool no_in_memory = false;
  const std::array<option, 7> options{{{"mib", 1, nullptr, 'm'},
                                       {"budget-mib", 1, nullptr, 'b'},
                                       {"cols", 1, nullptr, 'c'},
                                       {"threads", 1, nullptr, 't'},
                                       {"folder", 1, nullptr, 'f'},
                                       {"no-in-memory", 0, nullptr, 'n'},
                                       {}}};
  for (int flag = 0; (flag = getopt_long(argc, argv, "", options.data(), nullptr)) != -1;) {
    switch (flag) {
      case 'm': table_mib = std::stoull(optarg); break;
      case 'b': budget_mib = std::stoull(optarg); break;
      case 'c': cols = std::stoull(optarg); break;
      case 't': threads = std::stoul(optarg); break;
      case 'f': folder = optarg; break;
      case 'n': no_in_memory = true; break;
      default: throw std::runtime_error(help);
    }
  }
  if (table_mib == 0 || cols == 0 || optind != argc) throw std::runtime_error(help);

  const std::string path = folder + "/external-memory-" + std::to_string(getpid()) + ".qbin";
  const std::uint64_t rows = (table_mib << 20U) / sizeof(float) / cols;
  const auto run = [&](const char* name, std::uint64_t its_rows, bool paged) {
    const Measured result = apart([&] {
      Generated source(its_rows, cols);
      const qb::Host host = qb::Host::with_threads(threads);
      return seconds_of([&] {
        if (paged) qb::quantize_paged(host, source, {.path = path, .memory = budget_mib << 20U});
        if (!paged) static_cast<void>(qb::quantize(host, source));
      });
    });
    std::printf("%-18s %11llu rows %8.2f s %8.1f M values/s   peak resident %.0f MiB\n", name,
                static_cast<unsigned long long>(its_rows), result.seconds,
                static_cast<double>(its_rows * cols) / 1e6 / result.seconds, result.peak_mib);
    return result.seconds;
  };
  const double tenth = run("paged, a tenth", rows / 10, true);
  const double whole = run("paged", rows, true);
  std::printf("ten times the rows: %.1f times the time\n", whole / tenth);
  if (!no_in_memory) std::printf("paged rate: %.0f%% of in-memory\n", 100 * run("in memory", rows, false) / whole);
  compare_reads(path, true);
  compare_reads(path, false);
  std::filesystem::remove(path);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
