#include <quantbin/algebra/unpack.hpp>
#include <quantbin/api/layout_views.hpp>
#include <quantbin/api/operations.hpp>
#include <quantbin/cuda/runtime/launch.cuh>

namespace quantbin::gpu {
namespace {

/// A thread writes the bins of 16 aligned bytes at once. The array may start and end inside those.
template <class Bin>
struct UnpackDense {
  static constexpr std::uint64_t group = 16 / sizeof(Bin);

  detail::DenseCells cells;
  std::uint64_t count;
  Bin* out;

  /// The places in the first 16 bytes that come before the array.
  [[nodiscard]] __host__ __device__ std::uint64_t lead() const {
    return reinterpret_cast<std::uintptr_t>(out) % 16 / sizeof(Bin);
  }

  __device__ void operator()(std::uint64_t index) const {
    const std::uint64_t first = index == 0 ? 0 : index * group - lead();
    const std::uint64_t last = min((index + 1) * group - lead(), count);
    if (last - first != group) {
      for (std::uint64_t cell = first; cell < last; ++cell) out[cell] = detail::unpacked<Bin>(cells.bin(cell));
      return;
    }
    Bin bins[group];
#pragma unroll
    for (std::uint64_t i = 0; i < group; ++i) bins[i] = detail::unpacked<Bin>(cells.bin(first + i));
    uint4 vector;
    memcpy(&vector, bins, sizeof(vector));
    *reinterpret_cast<uint4*>(out + first) = vector;
  }
};

/// A thread searches its row for one cell, so that writes are consecutive.
template <class Bin>
struct UnpackSparse {
  EllpackView page;
  Bin* out;

  __device__ void operator()(std::uint64_t cell) const {
    const auto feature = static_cast<std::uint32_t>(cell % page.cuts.features);
    out[cell] = detail::unpacked<Bin>(page.bin(cell / page.cuts.features, feature));
  }
};

}  // namespace
}  // namespace quantbin::gpu

namespace quantbin::detail {

template <>
void Unpacker<Cuda>::unpack(const Cuda& policy, const EllpackView& page, void* out, std::uint32_t width) {
  const std::uint64_t count = page.rows * page.cuts.features;
  if (count == 0) return;
  // A kernel's write to ordinary host memory would poison the whole CUDA context.
  if (!gpu::kernels_can_read(policy, out)) {
    throw UsageError("the bins are on a GPU, but the array for them is in host memory");
  }
  visit_width(width, [&](auto zero) {
    using Bin = decltype(zero);
    auto* bins = static_cast<Bin*>(out);
    if (page.format.is_sparse()) return gpu::for_each_row(policy, count, gpu::UnpackSparse<Bin>{page, bins});
    const gpu::UnpackDense<Bin> dense{DenseCells(page), count, bins};
    gpu::for_each_row(policy, divide_up(count + dense.lead(), gpu::UnpackDense<Bin>::group), dense);
  });
  policy.wait();
}

}  // namespace quantbin::detail
