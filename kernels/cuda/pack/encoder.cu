#include <quantbin/algebra/unpack.hpp>
#include <quantbin/api/encoding.hpp>
#include <quantbin/cuda/read/cells.cuh>

namespace quantbin::gpu {
namespace {

template <class Real>
__global__ void __launch_bounds__(block_threads)
    encode_cells(const __grid_constant__ Cells cells, const __grid_constant__ ColumnThreads threads, std::uint64_t rows,
                 detail::DenseCells bins, const __grid_constant__ CutsView cuts,
                 const detail::EncodedRange<Real>* all_ranges, Real* out) {
  const std::uint32_t feature = threads.slot();
  const ArrayView column = cells.column(feature).values;
  const detail::EncodedRange<Real>* ranges = all_ranges + cuts.offsets[feature];
  threads.for_each_strip(rows, [&](std::uint64_t first, int count) {
    Real values[strip_rows];
    detail::visit_type(column.type, [&](auto zero) {
#pragma unroll
      for (int i = 0; i < strip_rows; ++i)
        values[i] = detail::convert_to<Real>(column.at<decltype(zero)>(first + min(i, count - 1)));
    });
#pragma unroll
    for (int i = 0; i < strip_rows; ++i) {
      if (i >= count) break;
      const std::uint64_t cell = (first + i) * cuts.features + feature;
      out[cell] = detail::encoded_cell(ranges, bins.bin(cell), values[i]);
    }
  });
}

}  // namespace
}  // namespace quantbin::gpu

namespace quantbin::detail {

template <>
template <class Real>
void DeviceOperations<Cuda>::encode(const Cuda& policy, const BatchView& batch, const EllpackView& page,
                                    std::span<const EncodedRange<Real>> ranges, Real* out) {
  if (batch.rows == 0 || batch.cols == 0) return;
  // A kernel's write to ordinary host memory would poison the whole CUDA context.
  if (!gpu::kernels_can_read(policy, out) || reinterpret_cast<std::uintptr_t>(out) % sizeof(Real) != 0)
    throw UsageError("the rows are on a GPU, so the array for their encoding must be there too, and aligned");
  const gpu::CellsOwner owner(policy, batch, {});
  const gpu::DeviceBuffer<EncodedRange<Real>> resident(policy, ranges);
  const gpu::ColumnThreads threads(policy, batch.cols, batch.rows);
  gpu::launch(policy, gpu::encode_cells<Real>, {threads.blocks()}, owner.cells(), threads, batch.rows, DenseCells(page),
              page.cuts, resident.data(), out);
  policy.wait();
}

template void DeviceOperations<Cuda>::encode(const Cuda&, const BatchView&, const EllpackView&,
                                             std::span<const EncodedRange<float>>, float*);
template void DeviceOperations<Cuda>::encode(const Cuda&, const BatchView&, const EllpackView&,
                                             std::span<const EncodedRange<double>>, double*);

}  // namespace quantbin::detail
