#include <quantbin/algebra/row_values.hpp>
#include <quantbin/cuda/read/cells.cuh>
#include <quantbin/cuda/read/fingerprint.hpp>
#include <quantbin/cuda/runtime/alignment.hpp>
#include <quantbin/cuda/runtime/primitives.hpp>
#include <quantbin/cuda/runtime/upload.hpp>
#include <quantbin/host/host.hpp>

namespace quantbin::gpu {
namespace {

using Fault = detail::SparseShape::Fault;

/// The first fault is kept with its bits inverted, so that the greatest wins and zeroed memory means none.
struct CheckRows {
  SparseView sparse;
  std::uint64_t cols;
  std::uint64_t* longest_row;
  std::uint64_t* inverted_first_fault;

  /// Quadratic in the length of a row whose indices are out of order.
  [[nodiscard]] __device__ Fault check_indices(EntryRange row) const {
    std::uint64_t largest = 0;
    for (std::uint64_t i = row.first; i < row.last; ++i) {
      const auto index = sparse.indices.as<std::uint64_t>(i);
      if (index >= cols) return Fault::index_range;
      for (std::uint64_t j = row.first; index <= largest && j < i; ++j) {
        if (sparse.indices.as<std::uint64_t>(j) == index) return Fault::repeated_index;
      }
      largest = max(largest, index);
    }
    return Fault::none;
  }

  __device__ void operator()(std::uint64_t row) const {
    const EntryRange range{sparse.offsets.as<std::uint64_t>(row), sparse.offsets.as<std::uint64_t>(row + 1)};
    const Fault fault =
        range.last < range.first || range.last > sparse.indices.size ? Fault::offsets : check_indices(range);
    if (fault != Fault::none)
      Atomic<std::uint64_t>(*inverted_first_fault).fetch_max(~(row * 4 + static_cast<std::uint64_t>(fault)), relaxed);
    const Atomic<std::uint64_t> longest(*longest_row);
    if (longest.load(relaxed) < range.last - range.first) longest.fetch_max(range.last - range.first, relaxed);
  }
};

/// Neighbouring threads take neighbouring columns, and each keeps to its own.
__global__ void __launch_bounds__(block_threads)
    fingerprint_columns(const __grid_constant__ Cells cells, const std::uint32_t* listed, ColumnThreads threads,
                        std::uint64_t rows, detail::FingerprintTarget target) {
  const std::uint32_t col = listed != nullptr ? listed[threads.slot()] : threads.slot();
  const ColumnView column = cells.column(col);
  std::uint64_t sum = 0;
  threads.for_each_strip(rows, [&](std::uint64_t row, int count) {
    sum +=
        fingerprint_of(read_strip<std::uint64_t>(column, cells.missing, row, 1, 0, count), target.first_row + row, 1);
  });
  add_from_warp(*target.sum, sum * detail::column_hash(col));
}

struct FingerprintSparseRows {
  SparseView sparse;
  detail::MissingKeys missing;
  std::uint64_t first_row;
  std::uint64_t* total;

  __device__ void operator()(std::uint64_t row) const {
    std::uint64_t sum = 0;
    read_sparse_row(sparse, row, missing, [&](std::uint32_t feature, Scalar value, bool present) {
      if (present) sum += detail::key_hash(value.key) * detail::column_hash(feature);
    });
    add_without_waiting(*total, sum * detail::row_hash(first_row + row));
  }
};

}  // namespace

void add_fingerprint(const Cuda& policy, const BatchView& batch, const detail::MissingKeys& missing,
                     detail::FingerprintTarget target, std::span<const std::uint32_t> columns) {
  if (target.sum == nullptr || batch.rows == 0 || batch.cols == 0) return;
  if (batch.layout == BatchLayout::sparse) {
    return for_each_row(policy, batch.rows, FingerprintSparseRows{batch.sparse, missing, target.first_row, target.sum});
  }
  const CellsOwner owner(policy, batch, missing);
  const DeviceBuffer<std::uint32_t> listed = upload(policy, columns);
  const ColumnThreads threads(policy, columns.empty() ? batch.cols : columns.size(), batch.rows);
  launch(policy, fingerprint_columns, {threads.blocks()}, owner.cells(), listed.data(), threads, batch.rows, target);
}

}  // namespace quantbin::gpu

namespace quantbin::detail {

using namespace gpu;

template <>
SparseShape BatchLoader<Cuda>::sparse_shape(const BatchView& batch) const {
  if (batch.space == MemorySpace::host) return BatchLoader<Host>(Host()).sparse_shape(batch);
  check_alignment(batch);
  DeviceBuffer<std::uint64_t> found = zeroed<std::uint64_t>(policy_, 2);
  for_each_row(policy_, batch.rows, CheckRows{batch.sparse, batch.cols, found.data(), found.data() + 1});
  const std::vector<std::uint64_t> result = found.to_vector();
  if (result[1] == 0) return {.longest_row = result[0]};
  return {0, static_cast<Fault>(~result[1] % 4), ~result[1] / 4};
}

template <>
std::optional<std::uint64_t> BatchLoader<Cuda>::first_bad_weight(const BatchView& batch) const {
  if (batch.space == MemorySpace::host) return BatchLoader<Host>(Host()).first_bad_weight(batch);
  check_alignment(batch);
  return find_row(policy_, batch.rows, HasBadWeight{batch.row_data.weights, batch.row_data.hessians});
}

template <>
WeightRange BatchLoader<Cuda>::weight_range(const BatchView& batch) const {
  if (batch.space == MemorySpace::host || !batch.weighted()) return BatchLoader<Host>(Host()).weight_range(batch);
  return range_of_weights(policy_, batch);
}

template <>
MemorySpace BatchLoader<Cuda>::space_of(const BatchView& batch, const ArrayView& part) const {
  if (batch.space == MemorySpace::host || part.empty()) return batch.space;
  return kernels_can_read(policy_, part.data) ? MemorySpace::device : MemorySpace::host;
}

template <>
void BatchLoader<Cuda>::upload(const BatchView& batch, UploadedBatch<Cuda>& to) const {
  upload_whole(policy_, batch, to);
}

template <>
std::size_t BatchLoader<Cuda>::cache_bytes() const {
  const CudaOptions& options = policy_.options();
  if (options.cache_bytes) return *options.cache_bytes;
  if (options.memory != default_device_memory()) return 0;  // Its limit is unknown.
  const DeviceScope scope(policy_);
  std::size_t free = 0;
  std::size_t total = 0;
  check(cudaMemGetInfo(&free, &total), "querying the device");
  return free / 4;
}

template <>
std::uint64_t BatchLoader<Cuda>::fingerprint(const BatchView& batch, std::uint64_t first_row,
                                             const MissingKeys& missing) const {
  if (batch.space == MemorySpace::host) return BatchLoader<Host>(Host()).fingerprint(batch, first_row, missing);
  check_alignment(batch);
  DeviceBuffer<std::uint64_t> total = zeroed<std::uint64_t>(policy_, 1);
  add_fingerprint(policy_, batch, missing, {total.data(), first_row});
  return read_back(policy_, total.data());
}

template <>
bool DeviceOperations<Cuda>::is_one_piece(const Cuda& policy, const BatchView& batch) {
  return (batch.space == MemorySpace::device && !batch.uploaded) || uploads_in_one_piece(policy, batch);
}

template <>
void BatchLoader<Cuda>::feed(const BatchView& batch, FunctionRef<void(const BatchView&)> consume) const {
  if (batch.space == MemorySpace::host) {
    upload_in_pieces(policy_, batch, consume);
  } else if (batch.uploaded) {
    split_as_if_uploading(policy_, batch, consume);
  } else {
    check_alignment(batch);
    consume(batch);
  }
  policy_.wait();
}

}  // namespace quantbin::detail
