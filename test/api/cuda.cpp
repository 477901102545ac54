// The CUDA policy. Only ever added to: see api.hpp.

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

namespace api {
unsigned long gpu_bins_without_headers();
}

TEST_CASE("api: an importer of the GPU policy needs no header<Cuda>") { CHECK(gpu_bins_without_headers() == 2222); }

#endif
