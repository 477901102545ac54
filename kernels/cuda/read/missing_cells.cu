#include <quantbin/algebra/missing_entries.hpp>
#include <quantbin/cuda/read/cells.cuh>
#include <quantbin/cuda/runtime/alignment.hpp>

namespace quantbin::gpu {
namespace {

/// A thread reads a strip of one column, and writes its byte of that column's bitmap.
__global__ void __launch_bounds__(block_threads)
    mark_missing_strips(const __grid_constant__ Cells cells, const detail::OwnMissingValues* own, ColumnThreads threads,
                        std::uint64_t rows, std::uint8_t* bitmaps, std::uint64_t pitch, std::uint64_t* found) {
  static_assert(strip_rows == 8);
  const std::uint32_t slot = threads.slot();
  const ColumnView column = cells.column(own[slot].feature);
  const auto domain = static_cast<int>(detail::domain_of(column.values.type));
  const int key_count = column.literal ? 0 : own[slot].keys.counts[domain];
  std::uint32_t nulled = 0;
  threads.for_each_strip(rows, [&](std::uint64_t row, int count) {
    const Strip<std::uint64_t> strip = read_strip<std::uint64_t>(column, cells.missing, row, 1, 0, count);
    std::uint32_t missing = 0;
    for (int m = 0; m < key_count; ++m) missing |= strip.equal_to(own[slot].keys.keys[domain][m]);
    nulled |= strip.present & missing;
    bitmaps[slot * pitch + row / 8] = static_cast<std::uint8_t>(strip.present & ~missing);
  });
  if (__syncthreads_or(nulled != 0) != 0 && threadIdx.x == 0) *found = 1;
}

}  // namespace
}  // namespace quantbin::gpu

namespace quantbin::detail {

using namespace gpu;

template <>
bool MissingCells<Cuda>::mark_columns(const Cuda& policy, const BatchView& batch, std::span<const OwnMissingValues> own,
                                      std::byte* bitmaps) {
  check_alignment(batch);
  const CellsOwner owner(policy, batch, {});
  const DeviceBuffer<OwnMissingValues> resident(policy, own);
  DeviceBuffer<std::uint64_t> found = zeroed<std::uint64_t>(policy, 1);
  const ColumnThreads threads(policy, own.size(), batch.rows);
  launch(policy, mark_missing_strips, {threads.blocks()}, owner.cells(), resident.data(), threads, batch.rows,
         reinterpret_cast<std::uint8_t*>(bitmaps), pitch(batch.rows), found.data());
  return read_back(policy, found.data()) != 0;
}

template <>
std::optional<std::uint64_t> MissingCells<Cuda>::mark_entries(const Cuda& policy, const SparseView& cells,
                                                              std::span<const OwnMissingValues> own,
                                                              std::uint64_t* offsets, ElementType type, void* values) {
  const DeviceBuffer<OwnMissingValues> resident(policy, own);
  for_each_row(policy, cells.offsets.size, RebaseOffsets{cells.offsets, offsets});
  return find_row(policy, cells.values.size, MarkEntry{cells, resident.data(), own.size(), type, values});
}

}  // namespace quantbin::detail
