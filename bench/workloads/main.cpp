#include <fnmatch.h>
#include <getopt.h>
#include <hwy/targets.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdio>
#include <format>
#include <memory_resource>
#include <optional>
#include <string>
#include <vector>

#include "peers.hpp"

import quantbin;
import bench.measure;
#ifdef QUANTBIN_BENCH_CUDA
import quantbin.cuda;
#endif

namespace qb = quantbin;
using namespace bench;
using std::format;

namespace {

constexpr const char* usage = R"(usage: bench_workloads [OPTIONS] [PATTERN...]
Runs the workloads whose names match a shell pattern and prints a table. real-* are the tables shaped like public
benchmarks. By default it runs all but the variations: cliff-*, columns-* and drift-*.
  --cuda          on the GPU, beside its copy bandwidth
  --threads N     host threads, for quantbin and its peers alike (default: all)
  --xgboost DIR   also time DIR/libxgboost.so, on all but the variations
  --lightgbm DIR  also time DIR/lib_lightgbm.so
  --avx2          use no wider instruction set
  --exact         in exact mode
  --c-api         through libquantbin, which shows no stages or memory, and takes all threads
  --scale X       with X times the rows
  --repeats N     runs to take the median of, after one to warm up (default 5)
  --check N       columns to check against the oracle (default 8)
)";

bool is_variation(const std::string& name) {
  return name.starts_with("cliff-") || name.starts_with("columns-") || name.starts_with("drift-");
}

struct Settings {
  bool cuda = false;
  bool exact = false;
  double scale = 1;
  unsigned threads = 0;
  std::string xgboost;
  std::string lightgbm;
  Effort effort;
  std::vector<std::string> patterns;

  [[nodiscard]] bool wants(const std::string& name) const {
    if (patterns.empty()) return !is_variation(name);
    return std::ranges::any_of(
        patterns, [&](const std::string& pattern) { return fnmatch(pattern.c_str(), name.c_str(), 0) == 0; });
  }
};

std::optional<Settings> parse(int argc, char** argv) {
  const std::array<option, 11> options{{{"cuda", 0, nullptr, 'g'},
                                        {"threads", 1, nullptr, 't'},
                                        {"xgboost", 1, nullptr, 'x'},
                                        {"lightgbm", 1, nullptr, 'l'},
                                        {"avx2", 0, nullptr, 'a'},
                                        {"exact", 0, nullptr, 'e'},
                                        {"c-api", 0, nullptr, 'C'},
                                        {"scale", 1, nullptr, 's'},
                                        {"repeats", 1, nullptr, 'r'},
                                        {"check", 1, nullptr, 'c'},
                                        {}}};
  Settings settings;
  for (int flag = 0; (flag = getopt_long(argc, argv, "", options.data(), nullptr)) != -1;) {
    switch (flag) {
      case 'g': settings.cuda = true; break;
      case 't': settings.threads = std::stoul(optarg); break;
      case 'x': settings.xgboost = optarg; break;
      case 'l': settings.lightgbm = optarg; break;
      // Not `DisableTargets`, which a later `SupportedTargets` undoes.
      case 'a': hwy::SetSupportedTargetsForTest(hwy::SupportedTargets() & ~(HWY_AVX2 - 1)); break;
      case 'e': settings.exact = true; break;
      case 'C': settings.effort.through_c = true; break;
      case 's': settings.scale = std::stod(optarg); break;
      case 'r': settings.effort.repeats = std::max(std::stoul(optarg), 1UL); break;
      case 'c': settings.effort.checked_columns = std::stoul(optarg); break;
      default: return std::nullopt;
    }
  }
  settings.patterns.assign(argv + optind, argv + argc);
  return settings;
}

void print(const std::string& line) {
  std::puts(line.c_str());
  std::fflush(stdout);
}

constexpr const char* detail_header = "sketch ms | cuts ms | pack ms | error, bins | certified | peak MiB | page MiB |";

std::string details(const Measurement& result) {
  const std::string errors =
      result.is_checked ? format("{:.3f} | {:.3f}", result.measured_error, result.certified_error) : "|";
  return format("{:.2f} | {:.2f} | {:.2f} | {} | {} | {} |", result.stages.sketch * 1e3, result.stages.cuts * 1e3,
                result.stages.pack * 1e3, errors, result.peak_bytes >> 20U, result.page_bytes >> 20U);
}

void print_mean(const std::vector<double>& results, const char* unit) {
  if (results.empty()) return;
  double logs = 0;
  for (const double result : results) logs += std::log(result);
  print(format("real shapes, {} runs: geometric mean {:.1f} {}, worst {:.1f}", results.size(),
               std::exp(logs / static_cast<double>(results.size())), unit, std::ranges::min(results)));
}

template <class Run>
void for_each_wanted(const std::vector<Workload>& workloads, const Settings& settings, const Run& run) {
  std::optional<Table> table;
  for (Workload workload : workloads) {
    if (!settings.wants(workload.name)) continue;
    const double rows = std::max(static_cast<double>(workload.table.rows) * settings.scale, 1.0);
    workload.table.rows = static_cast<std::size_t>(rows);
    workload.exact = settings.exact;
    if (!table || table->spec != workload.table) table.emplace(workload.table);
    run(workload, *table);
  }
}

struct WatchedHostMemory final : std::pmr::memory_resource, MemoryUse {
  void* do_allocate(std::size_t bytes, std::size_t alignment) override {
    add(bytes);
    return std::pmr::new_delete_resource()->allocate(bytes, alignment);
  }
  void do_deallocate(void* data, std::size_t bytes, std::size_t alignment) override {
    in_use -= bytes;
    std::pmr::new_delete_resource()->deallocate(data, bytes, alignment);
  }
  [[nodiscard]] bool do_is_equal(const memory_resource& other) const noexcept override { return this == &other; }
};

void run_on_host(const Settings& settings) {
  WatchedHostMemory memory;
  const qb::Host policy = qb::Host::with_threads(settings.threads, &memory);
  const std::int64_t targets = hwy::SupportedTargets();
  print(format("{} threads, {}; rates in M values/s", policy.concurrency(), hwy::TargetName(targets & -targets)));
  print(format("| workload | quantbin | XGBoost | ratio | target | LightGBM | {}", detail_header));
  std::vector<double> real_ratios;
  for_each_wanted(host_workloads(), settings, [&](const Workload& workload, const Table& table) {
    const Measurement ours = measure(policy, memory, nullptr, workload, table, settings.effort);
    const auto time_peer = [&](const std::string& folder, const auto& time) {
      return folder.empty() || is_variation(workload.name) ? 0 : time(folder, workload, table, policy.concurrency());
    };
    const auto rate = [&](double seconds) {
      return seconds == 0 ? "" : format("{:.1f}", workload.values(table) / seconds / 1e6);
    };
    const auto factor = [](double times) { return times == 0 ? "" : format("{:.0f}x", times); };
    const double xgboost = time_peer(settings.xgboost, time_xgboost);
    if (workload.is_real_shape() && xgboost != 0) real_ratios.push_back(xgboost / ours.seconds);
    print(format("| {} | {} | {} | {} | {} | {} | {}", workload.name, rate(ours.seconds), rate(xgboost),
                 factor(xgboost / ours.seconds), factor(workload.target),
                 rate(time_peer(settings.lightgbm, time_lightgbm)), details(ours)));
  });
  print_mean(real_ratios, "times XGBoost");
}

#ifdef QUANTBIN_BENCH_CUDA
struct WatchedDeviceMemory final : qb::DeviceMemoryResource, MemoryUse {
  void* allocate(std::size_t bytes, qb::Stream stream) override {
    add(bytes);
    return qb::default_device_memory()->allocate(bytes, stream);
  }
  void deallocate(void* data, std::size_t bytes, qb::Stream stream) noexcept override {
    in_use -= bytes;
    qb::default_device_memory()->deallocate(data, bytes, stream);
  }
};

void print_copy_limits(const qb::Cuda& policy) {
  constexpr std::size_t bytes = std::size_t{1} << 30U;
  qb::Buffer<std::byte, qb::Cuda> buffer(policy, 2 * bytes);
  const std::pmr::vector<std::byte> pinned(bytes, qb::pinned_memory());
  const auto gigabytes_per_second = [&](const std::byte* from) {
    const auto copy = [&] {
      policy.copy(buffer.data(), from, bytes);
      policy.wait();
    };
    return bytes / 1e9 / least_seconds(3, copy);
  };
  const double memory = 2 * gigabytes_per_second(buffer.data() + bytes);
  const double link = gigabytes_per_second(pinned.data());
  print(format("device copy {:.0f} GB/s: two reads and a byte written allow {:.0f} G values/s", memory, memory / 9));
  print(format("pinned upload {:.1f} GB/s: two passes allow {:.2f} G values/s", link, link / 8));
}

void run_on_gpu(const Settings& settings) {
  WatchedDeviceMemory memory;
  const qb::Cuda policy = qb::Cuda::with_own_stream({.memory = &memory});
  print_copy_limits(policy);
  print(format("| workload | G values/s | target | {}", detail_header));
  std::vector<double> real_rates;
  for_each_wanted(gpu_workloads(), settings, [&](const Workload& workload, const Table& table) {
    const Measurement ours = measure(policy, memory, qb::pinned_memory(), workload, table, settings.effort);
    const double rate = workload.values(table) / ours.seconds / 1e9;
    if (workload.is_real_shape()) real_rates.push_back(rate);
    print(format("| {} | {:.2f} | {} | {}", workload.name, rate,
                 workload.target == 0 ? "" : format("{}", workload.target), details(ours)));
  });
  print_mean(real_rates, "G values/s");
}
#else
void run_on_gpu(const Settings&) { throw qb::DeviceError("this build has no CUDA"); }
#endif

}  // namespace

int main(int argc, char** argv) try {
  const std::optional<Settings> settings = parse(argc, argv);
  if (!settings) {
    std::fputs(usage, stderr);
    return 2;
  }
  settings->cuda ? run_on_gpu(*settings) : run_on_host(*settings);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
