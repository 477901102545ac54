#include <quantbin/algebra/missing_entries.hpp>
#include <quantbin/cuda/runtime/launch.cuh>

namespace quantbin::detail {

template <>
std::optional<std::uint64_t> MissingCells<Cuda>::mark_entries(const Cuda& policy, const SparseView& cells,
                                                              std::span<const OwnMissingValues> own,
                                                              std::uint64_t* offsets, ElementType type, void* values) {
  const gpu::DeviceBuffer<OwnMissingValues> resident(policy, own);
  gpu::for_each_row(policy, cells.offsets.size, RebaseOffsets{cells.offsets, offsets});
  return gpu::find_row(policy, cells.values.size, MarkEntry{cells, resident.data(), own.size(), type, values});
}

}  // namespace quantbin::detail
