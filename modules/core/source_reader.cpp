module;
#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <quantbin/api/operations.hpp>
#include <quantbin/api/row_parts.hpp>
#include <quantbin/host/host.hpp>
#include <span>
#include <utility>
#include <vector>

#include QUANTBIN_POLICY_HEADER

module quantbin.core;

namespace quantbin::detail {

namespace {

/// A dense batch's rows' data, in the order of `parts_of`, and then its cells.
constexpr std::size_t batch_matrices = row_parts + 1;

[[maybe_unused]] MatrixView matrix_in(const BatchView& batch, std::size_t index) {
  return index == row_parts ? batch.dense : parts_of(batch.row_data)[index];
}

[[maybe_unused]] std::size_t matrix_bytes(const MatrixView& matrix) {
  return matrix.first_column.size * matrix.columns * size_of(matrix.first_column.type);
}

/// What a matrix must have in common with those above it. That of an empty one is the default.
struct MatrixKind {
  std::uint64_t columns = 0;
  ElementType type{};
  MemorySpace space{};

  bool operator==(const MatrixKind&) const = default;
};

/// Neighbouring batches that become one.
struct BatchRun {
  std::vector<BatchView> batches{};
  std::array<MatrixKind, batch_matrices> kinds{};
  std::uint64_t rows = 0;
  std::size_t bytes = 0;
};

/// One host matrix of several. Slices of one array, as labels most often are, need no copy.
[[maybe_unused]] MatrixView stack_on_host(std::span<const MatrixView> parts, std::uint64_t rows,
                                          std::vector<std::byte>& memory) {
  const auto is_apart = [](const MatrixView& upper, const MatrixView& lower) {
    const ArrayView& first = upper.first_column;
    return first.address(first.size) != lower.first_column.data || first.stride != lower.first_column.stride ||
           upper.column_stride != lower.column_stride;
  };
  MatrixView whole = parts.front();
  whole.first_column.size = rows;
  if (std::ranges::adjacent_find(parts, is_apart) == parts.end()) return whole;
  memory.reserve(matrix_bytes(whole));
  for (const MatrixView& part : parts) append_rows(memory, part);
  return row_major(memory, whole.first_column.type, whole.columns);
}

/// A run as one device batch. What kernels need not read stays on the host if it is there.
template <KernelPolicy P>
struct JoinedBatch {
  JoinedBatch(const P& policy, const BatchRun& run) : view(run.batches.front()) {
    await_batch(policy, view);
    std::array<MatrixView, batch_matrices> joined{};
    for (std::size_t i = 0; i < batch_matrices; ++i) {
      const MatrixKind kind = run.kinds[i];
      if (kind.columns == 0) continue;
      std::vector<MatrixView> parts;
      parts.reserve(run.batches.size());
      for (const BatchView& batch : run.batches) parts.push_back(matrix_in(batch, i));
      if (kind.space == MemorySpace::host && i != row_parts && i != row_part::weights && i != row_part::hessians) {
        joined[i] = stack_on_host(parts, run.rows, on_host[i]);
      } else {
        std::byte* to = on_device.emplace_back(policy, run.rows * kind.columns * size_of(kind.type)).data();
        joined[i] = DeviceOperations<P>::stack(policy, parts, kind.space, to);
      }
    }
    view.space = MemorySpace::device;
    view.stream = policy.stream();
    view.rows = run.rows;
    view.dense = joined[row_parts];
    view.row_data = row_data_of(joined);
  }

  std::vector<Buffer<std::byte, P>> on_device;
  std::array<std::vector<std::byte>, row_parts> on_host;
  BatchView view;
};

/// The host reads text, times in other units, and columns that have no kind yet. It also checks sparse rows, which
/// takes a device far longer if their indices are out of order.
[[maybe_unused]] bool may_be_uploaded(const BatchView& batch) {
  if (batch.space != MemorySpace::host || batch.rows == 0 || batch.layout == BatchLayout::sparse) return false;
  for (std::uint64_t col = 0; col < batch.columns.size(); ++col) {
    const ColumnView& column = batch.columns[col];
    if (column.holds_text() || column.tick != 1 || is_untyped(batch, col)) return false;
  }
  return true;
}

}  // namespace

template <KernelPolicy P>
struct DeviceBatches {
  DeviceBatches(const P& its_policy, bool caches) : policy(its_policy), loader(policy), may_cache(caches) {}

  void read(SourceRef source, BatchConsumer consume) {
    std::uint64_t first_row = 0;
    if (!source.borrowed()) {
      return source.for_each_batch([&](const BatchView& batch) {
        consume(cached(batch, first_row));
        first_row += batch.rows;
      });
    }
    for (const BatchRun& run : runs_of(source)) {
      give(run, first_row, consume);
      first_row += run.rows;
    }
  }

  /// For a borrowed list. One that is joined takes a quarter of the scratch at most.
  const std::vector<BatchRun>& runs_of(SourceRef source) {
    if (!runs.empty()) return runs;
    const std::size_t most_bytes = std::min<std::size_t>(policy.options().scratch_bytes / 4, 1U << 31U);
    std::vector<BatchRun> found;
    source.for_each_batch([&](const BatchView& batch) {
      BatchRun own{.rows = batch.rows};
      const bool may_join = batch.layout == BatchLayout::dense && batch.rows != 0 && batch.kept.empty();
      for (std::size_t i = 0; may_join && i < batch_matrices; ++i) {
        const MatrixView matrix = matrix_in(batch, i);
        if (matrix.first_column.empty()) continue;
        const MemorySpace space = i == row_parts ? batch.space : loader.space_of(batch, matrix.first_column);
        own.kinds[i] = {matrix.columns, matrix.first_column.type, space};
        own.bytes += matrix_bytes(matrix);
      }
      const auto follows = [&](const BatchRun& run) {
        return run.kinds == own.kinds && run.bytes + own.bytes <= most_bytes &&
               run.batches.front().stream == batch.stream && std::ranges::equal(run.batches.front().names, batch.names);
      };
      if (!may_join || found.empty() || !follows(found.back())) found.push_back({.kinds = own.kinds});
      found.back().batches.push_back(batch);
      found.back().rows += own.rows;
      found.back().bytes += own.bytes;
    });
    return runs = std::move(found);
  }

  bool take_room(std::uint64_t bytes) {
    if (!room) room = loader.cache_bytes();
    if (bytes > *room) return false;
    *room -= bytes;
    return true;
  }

  /// The batch with its cells and weights on the device, or else as it is.
  BatchView cached(const BatchView& batch, std::uint64_t first_row) {
    if (!may_cache || !may_be_uploaded(batch)) return batch;
    auto copy = uploads.find({first_row, batch.rows});
    if (copy == uploads.end()) {
      if (!take_room(memory_of(batch))) return batch;
      copy = uploads.try_emplace({first_row, batch.rows}, policy).first;
      loader.upload(batch, copy->second);
    }
    // What stayed on the host need not be where it was on the first pass.
    BatchView view = copy->second.view;
    view.row_data = batch.row_data;
    view.row_data.weights = copy->second.view.row_data.weights;
    view.row_data.hessians = copy->second.view.row_data.hessians;
    view.names = batch.names;
    view.kept = batch.kept;
    return view;
  }

  void give(const BatchRun& run, std::uint64_t first_row, BatchConsumer consume) {
    if (run.batches.size() == 1) return consume(cached(run.batches.front(), first_row));
    const bool from_host = run.batches.front().space == MemorySpace::host;
    if (joined.contains(first_row) || runs.size() == 1 || (from_host && may_cache && take_room(run.bytes))) {
      return consume(joined.try_emplace(first_row, policy, run).first->second.view);
    }
    consume(JoinedBatch<P>(policy, run).view);
  }

  P policy;
  BatchLoader<P> loader;
  bool may_cache;
  std::optional<std::uint64_t> room;
  std::vector<BatchRun> runs;
  std::map<std::pair<std::uint64_t, std::uint64_t>, UploadedBatch<P>> uploads;  ///< By first row and length.
  std::map<std::uint64_t, JoinedBatch<P>> joined;                               ///< By first row.
};

template <KernelPolicy P>
SourceReader<P>::SourceReader(const P& policy, SourceRef source, [[maybe_unused]] bool may_cache)
    : ledger_(ledger_of(policy)), source_(source) {
  if constexpr (P::space == MemorySpace::device) {
    on_device_ = std::make_unique<DeviceBatches<P>>(policy, may_cache && source.stable());
  }
}

template <KernelPolicy P>
void SourceReader<P>::for_each_batch(BatchConsumer consume) {
  if constexpr (P::space == MemorySpace::device) {
    on_device_->read(source_, consume);
  } else {
    source_.for_each_batch(ledger_, consume);
  }
}

template <KernelPolicy P>
bool SourceReader<P>::single_batch() {
  if constexpr (P::space == MemorySpace::device) {
    if (source_.borrowed()) return on_device_->runs_of(source_).size() == 1;
  }
  return source_.single_batch();
}

template <KernelPolicy P>
SourceReader<P>::~SourceReader() = default;

template class SourceReader<QUANTBIN_POLICY>;

}  // namespace quantbin::detail
