module;
#include <quantbin.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <stdexcept>
#include <vector>

#include "support/timing.hpp"
#include "workloads.hpp"

module bench.measure;

import quantbin;

namespace bench {
namespace {

void require_ok(qb_status status) {
  if (status != QB_OK) throw std::runtime_error(qb_last_error());
}

struct Batches {
  std::span<const qb::BatchView> views;
  std::size_t given = 0;
};

int describe_next(void* user, qb_batch* out) {
  Batches& batches = *static_cast<Batches*>(user);
  if (batches.given == batches.views.size()) return 0;
  const qb::BatchView& view = batches.views[batches.given++];
  if (view.layout == qb::BatchLayout::sparse) {
    const auto& [offsets, indices, values] = view.sparse;
    const auto unsigned_type = [](const qb::ArrayView& array) { return array.stride == 8 ? QB_UINT64 : QB_UINT32; };
    const qb_csr csr{sizeof(csr),
                     view.rows,
                     view.cols,
                     values.size,
                     offsets.data,
                     indices.data,
                     values.data,
                     unsigned_type(offsets),
                     unsigned_type(indices),
                     QB_FLOAT32};
    qb_batch_set_csr(out, &csr);
  } else {
    const qb::ArrayView& column = view.dense.first_column;
    const std::int64_t size = column.type == qb::ElementType::f64 ? 8 : 4;
    qb_batch_set_strided(out, column.data, size == 8 ? QB_FLOAT64 : QB_FLOAT32, view.rows, view.cols,
                         column.stride / size, view.dense.column_stride / size);
  }
  if (view.weighted()) qb_batch_set_field(out, QB_WEIGHTS, view.row_data.weights.data, QB_FLOAT32, view.rows, 1);
  if (view.space == qb::MemorySpace::device) qb_batch_set_device(out, view.stream);
  return 1;
}

}  // namespace

Measurement time_c_api(const Workload& workload, const Table& table, std::span<const qb::BatchView> batches,
                       qb::MemorySpace space, const Fetch& fetch, Effort effort) {
  if (batches.front().layout == qb::BatchLayout::columns) throw qb::UsageError("--c-api does not take columns");
  Batches state{batches};
  const qb_source source{sizeof(source), &state,
                         [](void* user) { return static_cast<int>(static_cast<Batches*>(user)->given = 0); },
                         describe_next};
  qb_options options = QB_INIT(qb_options);
  options.device = space == qb::MemorySpace::device ? QB_CUDA : QB_HOST;
  options.stream = batches.front().stream;
  options.max_bin = workload.max_bin;
  options.max_error = workload.max_error;
  options.stable_source = workload.feed == Feed::replayed ? 0 : 1;
  options.single_batch = options.stable_source != 0 && batches.size() == 1 ? 1 : 0;
  options.exact = workload.exact ? 1 : 0;
  std::unique_ptr<qb_matrix, void (*)(qb_matrix*)> matrix(nullptr, qb_matrix_free);
  std::unique_ptr<qb_cuts, void (*)(qb_cuts*)> cuts(nullptr, qb_cuts_free);
  std::vector<double> seconds;
  for (unsigned run = 0; run <= effort.repeats; ++run) {
    matrix.reset();
    qb_matrix* made = nullptr;
    seconds.push_back(seconds_of([&] { require_ok(qb_matrix_create(&source, &options, &made)); }));
    matrix.reset(made);
    if (options.reference != nullptr) continue;
    qb_cuts* found = nullptr;
    require_ok(qb_matrix_get_cuts(made, &found));
    cuts.reset(found);
    if (!workload.cuts_given) continue;
    options.reference = found;
    options.max_error = 0;
    options.exact = 0;
  }
  std::sort(seconds.begin() + 1, seconds.end());  // The first run warms up.
  Measurement result{.seconds = seconds[1 + effort.repeats / 2]};

  std::size_t length = 0;
  require_ok(qb_cuts_to_bytes(cuts.get(), nullptr, 0, &length));
  std::vector<std::byte> bytes(length);
  require_ok(qb_cuts_to_bytes(cuts.get(), bytes.data(), length, &length));
  qb_ellpack_view view = QB_INIT(qb_ellpack_view);
  require_ok(qb_matrix_get_ellpack(matrix.get(), &view));
  qb::Buffer<std::uint32_t, qb::Host> words(qb::Host(), view.word_count);
  fetch(words.data(), view.words, words.bytes());
  const qb::EllpackFormat format{static_cast<qb::EllpackLayout>(view.encoding), view.bits, view.stride,
                                 view.null_symbol};
  check(workload, table, {{qb::Host(), qb::cuts_from_bytes(bytes)}, format, {table.spec.rows}, std::move(words)},
        effort, result);
  return result;
}

}  // namespace bench
