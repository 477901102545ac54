module;
#include <algorithm>
#include <cstddef>
#include <functional>
#include <memory_resource>
#include <optional>
#include <span>
#include <vector>

#include "columns.hpp"
#include "peers.hpp"

/// Times quantbin on a workload, then checks what it made.
export module bench.measure;

import quantbin;

namespace qb = quantbin;

export namespace bench {

struct MemoryUse {
  std::size_t in_use = 0;
  std::size_t peak = 0;

  void add(std::size_t bytes) { peak = std::max(peak, in_use += bytes); }
};

struct Measurement {
  double seconds = 0;  ///< The median.
  qb::StageTimes stages{};
  bool is_checked = false;    ///< Whether the two errors were found.
  double measured_error = 0;  ///< In bins, the worst of the checked columns.
  double certified_error = 0;
  std::size_t peak_bytes = 0;
  std::size_t page_bytes = 0;
};

struct Effort {
  unsigned repeats = 5;
  unsigned checked_columns = 8;
  bool through_c = false;
};

/// Throws unless the first and last few columns have oracle-correct bins and true error <= certified error <= the one
/// asked for.
void check(const Workload& workload, const Table& table, const qb::Ellpack<qb::Host>& page, Effort effort,
           Measurement& result);

/// Copies bytes from the policy's memory to the host.
using Fetch = std::function<void(void*, const void*, std::size_t)>;

/// As `time_source`, for `qb_matrix_create` on dense or sparse batches, with all host threads. It finds only the time
/// and errors.
Measurement time_c_api(const Workload& workload, const Table& table, std::span<const qb::BatchView> batches,
                       qb::MemorySpace space, const Fetch& fetch, Effort effort);

template <class P, class Source>
Measurement time_source(const P& policy, MemoryUse& memory, const Workload& workload, const Table& table,
                        Source& source, Effort effort) {
  if (effort.through_c) {
    std::vector<qb::BatchView> views;
    if constexpr (qb::ViewBatch<Source>) {
      views.push_back(source.view());
    } else if constexpr (requires { source.batches; }) {
      for (const auto& batch : source.batches) views.push_back(batch.view());
    } else {
      for (const auto& batch : source) views.push_back(batch.view());
    }
    const auto fetch = [&](void* to, const void* from, std::size_t bytes) {
      policy.copy(to, from, bytes);
      policy.wait();
    };
    return time_c_api(workload, table, views, P::space, fetch, effort);
  }
  qb::StageTimes stages;
  const qb::Options options{.max_bin = workload.max_bin,
                            .max_error = workload.max_error,
                            .exact = workload.exact,
                            .control = {.times = &stages}};
  std::optional<qb::Ellpack<P>> page = qb::quantize(policy, source, options);
  const qb::Cuts cuts = page->cuts();
  std::vector<Measurement> runs;
  for (unsigned run = 0; run < effort.repeats; ++run) {
    page.reset();
    stages = {};
    const std::size_t before = memory.peak = memory.in_use;
    const double seconds = seconds_of([&] {
      page = workload.cuts_given ? qb::quantize(policy, source, cuts, {.control = options.control})
                                 : qb::quantize(policy, source, options);
    });
    runs.push_back(
        {.seconds = seconds, .stages = stages, .peak_bytes = memory.peak - before, .page_bytes = page->bytes()});
  }
  std::ranges::sort(runs, {}, &Measurement::seconds);
  Measurement result = runs[runs.size() / 2];
  check(workload, table, page->to(qb::Host()), effort, result);
  return result;
}

/// A reader as users write them: it can be replayed, but knows no row count and does not claim to be `stable`.
template <class Batch>
struct Replay {
  std::vector<Batch> batches;
  std::size_t given = 0;

  void reset() { given = 0; }
  const Batch* next() { return given < batches.size() ? &batches[given++] : nullptr; }
};

std::vector<float> transposed(const Table& table);

/// `memory` watches the policy's resource. `pinned` is where `Feed::pinned_host` puts the table.
template <class P>
Measurement measure(const P& policy, MemoryUse& memory, std::pmr::memory_resource* pinned, const Workload& workload,
                    const Table& table, Effort effort) {
  const std::size_t rows = table.spec.rows;
  const std::size_t cols = table.spec.cols;
  const auto time = [&](auto&& source) { return time_source(policy, memory, workload, table, source, effort); };
  const auto place = [&]<class T>(const std::vector<T>& values) { return qb::Buffer<T, P>(policy, std::span(values)); };
  const auto weights = place(workload.weighted ? table.weights : std::vector<float>());
  const auto resident = [&](const auto& batch) {
    if constexpr (P::space == qb::MemorySpace::host) {
      return batch.with_weights(weights.span());
    } else {
      return qb::on_device(batch.with_weights(weights.span()), policy.stream());
    }
  };
  if (workload.feed == Feed::pinned_host) {
    const std::pmr::vector<float> values(table.values.begin(), table.values.end(), pinned);
    return time(qb::dense(values, rows, cols));
  }
  if (workload.feed == Feed::doubles) {
    const auto values = place(std::vector<double>(table.values.begin(), table.values.end()));
    return time(resident(qb::dense(values.data(), rows, cols)));
  }
  if (workload.feed == Feed::column_major) {
    const auto values = place(transposed(table));
    return time(resident(qb::dense(values.data(), rows, cols, {1, static_cast<std::int64_t>(rows)})));
  }
  if (workload.feed == Feed::replayed_columns) {
    const TypedColumns columns(workload, table);
    return time(Replay{columns.batches});
  }
  const auto values = place(table.values);
  if (table.is_sparse()) {
    const auto offsets = place(table.offsets);
    const auto indices = place(table.indices);
    return time(resident(qb::csr(offsets.span(), indices.span(), values.span(), cols)));
  }
  if (workload.feed == Feed::row_major) return time(resident(qb::dense(values.data(), rows, cols)));
  std::vector<decltype(resident(qb::dense(values.data(), rows, cols)))> batches;
  if (workload.feed == Feed::replayed) {
    for (std::size_t batch = 0; batch < workload.batches; ++batch) {
      const std::size_t first = workload.first_row(batch);
      batches.push_back(resident(qb::dense(values.data() + first * cols, workload.first_row(batch + 1) - first, cols)));
    }
    return time(Replay{batches});
  }
  for (std::size_t row = 0; row < rows; row += 100) {
    batches.push_back(resident(qb::dense(values.data() + row * cols, std::min<std::size_t>(100, rows - row), cols)));
  }
  return time(batches);
}

}  // namespace bench
