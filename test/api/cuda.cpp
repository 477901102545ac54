// The CUDA policy.

#ifdef QUANTBIN_TEST_CUDA

#include "api.hpp"

import quantbin.cuda;

using namespace api;

namespace {

class CountedMemory final : public qb::DeviceMemoryResource {
 public:
  int live = 0;

  void* allocate(std::size_t bytes, qb::Stream stream) override {
    ++live;
    return qb::default_device_memory()->allocate(bytes, stream);
  }

  void deallocate(void* data, std::size_t bytes, qb::Stream stream) noexcept override {
    --live;
    qb::default_device_memory()->deallocate(data, bytes, stream);
  }
};

static_assert(qb::QuantizePolicy<qb::Cuda> && qb::Cuda::space == qb::MemorySpace::device);

}  // namespace

TEST_CASE("api: a device that is not there is an error") {
  CHECK_THROWS_AS(qb::Cuda(nullptr, {.device = qb::cuda_device_count()}), qb::DeviceError);
}

TEST_CASE("api: the stages on a device <Cuda>") {
  CountedMemory memory;
  const qb::Cuda owner = qb::Cuda::with_own_stream({.device = 0});
  const qb::Cuda cuda(owner.stream(), qb::CudaOptions{.device = 0, .memory = &memory, .scratch_bytes = 64U << 20U});
  CHECK((cuda.options().memory == &memory && cuda.stream() == owner.stream()));

  auto* values = static_cast<float*>(cuda.allocate(sizeof(cells)));
  CHECK(memory.live == 1);
  cuda.zero(values, sizeof(cells));
  cuda.copy(values, cells.data(), sizeof(cells));
  cuda.wait_for(owner.stream());
  const qb::Ellpack<qb::Cuda> page = qb::quantize(cuda, qb::on_device(qb::dense(values, 4, 2), cuda.stream()));
  cuda.deallocate(values, sizeof(cells));
  cuda.wait();
  CHECK(bins_of(page.to(qb::Host())) == cell_bins);
  CHECK(bins_of(qb::to_gradient_index(page)) == cell_bins);

  const qb::PagedQuantizedMatrix paged = qb::quantize_paged(table(), {});
  CHECK(bins_of(paged.pages(owner, {.staging = qb::pinned_memory()})[0]->to(qb::Host())) == cell_bins);
}

TEST_CASE("api: histograms and paged rows on a device <Cuda>") {
  qb::MemoryBudget budget(0);
  const qb::Cuda gpu = budget.confine(qb::Cuda::with_own_stream());
  const qb::Buffer<float, qb::Cuda> values(gpu, cells);
  const auto batch = qb::on_device(qb::dense(values.data(), 4, 2), gpu.stream());
  const qb::Ellpack<qb::Cuda> page = qb::quantize(gpu, batch);
  CHECK(bins_of(*qb::PagedMatrix(gpu, batch).quantized().pages()[0]) == cell_bins);

  const qb::Buffer<float, qb::Cuda> slopes(gpu, labels);
  qb::Buffer<std::uint64_t, qb::Cuda> rows(gpu, Counts{0, 1, 2, 3});
  qb::Gradients<qb::Cuda> gradients(gpu);
  gradients.assign(slopes.span(), slopes.span());
  CHECK(qb::build_histogram(page, gradients).missing(1).gradient == 6);
  CHECK(qb::partition_rows(page, {.feature = 1, .bin = 1}, rows.span()) == 2);
  CHECK(qb::build_histogram(page, gradients, rows.span().first(2)).total().hessian == 13);
}

namespace api {
unsigned long gpu_bins_without_headers();
}

TEST_CASE("api: an importer of the GPU policy needs no header<Cuda>") { CHECK(gpu_bins_without_headers() == 2222); }

#endif
