#include <cuda.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <map>
#include <mutex>
#include <quantbin/api/message.hpp>
#include <quantbin/cuda/runtime/runtime.hpp>
#include <quantbin/cuda/runtime/stager.hpp>
#include <vector>

namespace quantbin {
namespace gpu {

void check(cudaError_t status, const char* action) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // Clears it, so that the caller's own next launch is not blamed.
  throw DeviceError(detail::message("CUDA failed while {}: {}", action, cudaGetErrorString(status)));
}

namespace {

/// The driver's function of this name, as CUDA 12 has it. Null if there is no driver.
template <class Function>
Function driver_function(const char* name) noexcept {
  void* address = nullptr;
  cudaGetDriverEntryPointByVersion(name, &address, 12'000, cudaEnableDefault);
  return reinterpret_cast<Function>(address);
}

cudaPointerAttributes attributes_of(const Cuda& policy, const void* data) {
  const DeviceScope scope(policy);
  cudaPointerAttributes attributes{};
  check(cudaPointerGetAttributes(&attributes, data), "looking up an array");
  return attributes;
}

/// More than this is page-locked anew each time, which takes milliseconds.
constexpr std::size_t most_pooled_bytes = std::size_t{4} << 20U;

std::mutex mapped_mutex;

/// Never destroyed, as CUDA may have shut down by then. A synchronized pool would pin memory for each thread.
std::pmr::memory_resource& mapped_pool() {
  static auto* pool = new std::pmr::unsynchronized_pool_resource({4, most_pooled_bytes}, pinned_memory());
  return *pool;
}

}  // namespace

// The context is saved, not the device's number: a thread that never chose a device reports number 0, and choosing
// that would open a context there, which takes hundreds of MiB. A failure is reported by the next checked call.
DeviceScope::DeviceScope(int device) noexcept {
  int current = device;
  cudaGetDevice(&current);
  if (current == device) return;
  static const auto get_context = driver_function<decltype(&cuCtxGetCurrent)>("cuCtxGetCurrent");
  switched_ = get_context != nullptr && get_context(&previous_) == CUDA_SUCCESS && cudaSetDevice(device) == cudaSuccess;
}

DeviceScope::~DeviceScope() {
  if (!switched_) return;
  static const auto set_context = driver_function<decltype(&cuCtxSetCurrent)>("cuCtxSetCurrent");
  set_context(previous_);
}

Event::Event() { check(cudaEventCreateWithFlags(&event_, cudaEventDisableTiming), "making an event"); }
Event::~Event() { cudaEventDestroy(event_); }
void Event::record(Stream stream) { check(cudaEventRecord(event_, stream), "recording an event"); }
void Event::hold_back(Stream stream) const { check(cudaStreamWaitEvent(stream, event_), "ordering two streams"); }
void Event::wait() const { check(cudaEventSynchronize(event_), "waiting for a copy"); }

bool kernels_can_read(const Cuda& policy, const void* data) {
  const cudaPointerAttributes attributes = attributes_of(policy, data);
  return attributes.type != cudaMemoryTypeUnregistered && attributes.devicePointer == data;
}

int device_attribute(const Cuda& policy, cudaDeviceAttr attribute) {
  int value = 0;
  check(cudaDeviceGetAttribute(&value, attribute, policy.options().device), "querying the device");
  return value;
}

void* MappedMemory::allocate(std::size_t bytes) const {
  const DeviceScope scope(device);
  const std::scoped_lock lock(mapped_mutex);
  return mapped_pool().allocate(bytes);
}

void MappedMemory::deallocate(void* data, std::size_t bytes) const noexcept {
  const DeviceScope scope(device);
  const std::scoped_lock lock(mapped_mutex);
  mapped_pool().deallocate(data, bytes);
}

std::size_t shared_memory(const Cuda& policy) {
  static const std::size_t cap = [] {
    const char* setting = std::getenv("QUANTBIN_CUDA_SHARED_KIB");
    if (setting == nullptr) return ~std::size_t{0};
    const std::string_view text(setting);
    std::uint32_t kib = 0;
    if (std::from_chars(text.data(), text.data() + text.size(), kib).ptr != text.data() + text.size() || kib < 64) {
      throw UsageError(detail::message("QUANTBIN_CUDA_SHARED_KIB is '{}'; it must be a whole number from 64 up", text));
    }
    return std::size_t{kib} << 10U;
  }();
  return std::min<std::size_t>(cap, device_attribute(policy, cudaDevAttrMaxSharedMemoryPerBlockOptin));
}

}  // namespace gpu

using gpu::check;
using gpu::DeviceScope;

namespace {

/// A shorter copy is quicker through CUDA's own staging than with threads to wake.
constexpr std::size_t least_staged_bytes = std::size_t{4} << 20U;

constexpr std::size_t least_scratch = std::size_t{1} << 20U;

class PooledMemory final : public DeviceMemoryResource {
 public:
  void* allocate(std::size_t bytes, Stream stream) override {
    int device = 0;
    check(cudaGetDevice(&device), "finding the current device");
    const std::scoped_lock lock(mutex_);
    Pool& pool = pools_.try_emplace(device, device).first->second;
    void* data = nullptr;
    const cudaError_t status =
        pool.handle != nullptr ? cudaMallocFromPoolAsync(&data, bytes, pool.handle, stream) : cudaMalloc(&data, bytes);
    if (status != cudaSuccess) check(status, detail::message("allocating {} bytes", bytes).c_str());
    pool.set_in_use(pool.in_use + bytes);
    return data;
  }

  void deallocate(void* data, std::size_t bytes, Stream stream) noexcept override {
    int device = 0;
    cudaGetDevice(&device);
    std::unique_lock lock(mutex_);
    const auto pool = pools_.find(device);
    if (pool != pools_.end() && pool->second.handle != nullptr) {
      cudaFreeAsync(data, stream);
      pool->second.set_in_use(pool->second.in_use - bytes);
    } else {
      lock.unlock();
      cudaStreamSynchronize(stream);
      cudaFree(data);
    }
  }

 private:
  /// Pools last as long as the process: CUDA may have shut down by the time that statics are destroyed.
  struct Pool {
    cudaMemPool_t handle = nullptr;  ///< Null on a device without pools, as some virtual GPUs are.
    std::uint64_t in_use = 0;
    std::uint64_t threshold = 0;

    explicit Pool(int device) {
      int supported = 0;
      check(cudaDeviceGetAttribute(&supported, cudaDevAttrMemoryPoolsSupported, device), "querying the device");
      if (supported == 0) return;
      cudaMemPoolProps properties{};
      properties.allocType = cudaMemAllocationTypePinned;
      properties.location = {cudaMemLocationTypeDevice, device};
      check(cudaMemPoolCreate(&handle, &properties), "making a memory pool");
    }

    /// CUDA's release threshold counts memory in use too, so it follows that, in steps of 64 MiB.
    void set_in_use(std::uint64_t bytes) {
      in_use = bytes;
      const std::uint64_t wanted = (in_use >> 26U << 26U) + (std::uint64_t{2} << 30U);
      if (handle == nullptr || std::exchange(threshold, wanted) == wanted) return;
      cudaMemPoolSetAttribute(handle, cudaMemPoolAttrReleaseThreshold, &threshold);
    }
  };

  std::mutex mutex_;
  std::map<int, Pool> pools_;
};

/// Making and destroying a stream takes as long as a dozen launches, so a few are kept for each device. Like the pools
/// of memory, they last as long as the process.
class StreamPool {
 public:
  /// The device is current.
  Stream take(int device) {
    Stream stream = nullptr;
    {
      const std::scoped_lock lock(mutex_);
      std::vector<Stream>& own = spare_[device];
      own.reserve(most_kept);  // So that giving one back cannot fail.
      if (!own.empty()) {
        stream = own.back();
        own.pop_back();
      }
    }
    // Work that its last user left must not hold back the next.
    if (stream != nullptr && cudaStreamQuery(stream) == cudaSuccess) return stream;
    if (stream != nullptr) cudaStreamDestroy(stream);
    check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "making a stream");
    return stream;
  }

  void give_back(int device, Stream stream) noexcept {
    const std::scoped_lock lock(mutex_);
    std::vector<Stream>& own = spare_.find(device)->second;
    if (own.size() < most_kept) return own.push_back(stream);
    cudaStreamDestroy(stream);
  }

 private:
  static constexpr std::size_t most_kept = 8;

  std::mutex mutex_;
  std::map<int, std::vector<Stream>> spare_;
};

class PinnedMemory final : public std::pmr::memory_resource {
  void* do_allocate(std::size_t bytes, std::size_t /*alignment*/) override {
    void* data = nullptr;
    check(cudaHostAlloc(&data, bytes, cudaHostAllocPortable), "allocating pinned memory");
    return data;
  }

  void do_deallocate(void* data, std::size_t /*bytes*/, std::size_t /*alignment*/) override { cudaFreeHost(data); }
  [[nodiscard]] bool do_is_equal(const memory_resource& other) const noexcept override { return this == &other; }
};

}  // namespace

DeviceMemoryResource* default_device_memory() {
  static PooledMemory memory;
  return &memory;
}

std::pmr::memory_resource* pinned_memory() {
  static PinnedMemory memory;
  return &memory;
}

int cuda_device_count() {
  int count = 0;
  if (cudaGetDeviceCount(&count) == cudaSuccess) return count;
  cudaGetLastError();
  return 0;
}

Cuda::Cuda(Stream stream, CudaOptions options) : stream_(std::shared_ptr<void>(), stream), options_(options) {
  if (options.scratch_bytes < least_scratch) {
    throw UsageError(
        detail::message("scratch_bytes is {}; it must be at least {}", options.scratch_bytes, least_scratch));
  }
  // Where there is no driver at all, CUDA's own error would blame its version.
  if (int version = 0; cudaDriverGetVersion(&version) == cudaSuccess && version == 0)
    throw DeviceError("CUDA finds no GPU, as this machine has no NVIDIA driver");
  int count = 0;
  check(cudaGetDeviceCount(&count), "looking for a GPU");
  if (options.device < 0) check(cudaGetDevice(&options_.device), "finding the current device");
  if (options_.device >= count)
    throw DeviceError(detail::message("there is no GPU {}; {} were found", options_.device, count));
  if (options.memory == nullptr) options_.memory = default_device_memory();
}

Cuda Cuda::with_own_stream(CudaOptions options) {
  Cuda policy(nullptr, options);
  const DeviceScope scope(policy);
  static auto* pool = new StreamPool;
  const int device = policy.options_.device;
  policy.stream_ = {pool->take(device), [device](Stream stream) { pool->give_back(device, stream); }};
  return policy;
}

void* Cuda::allocate(std::size_t bytes) const {
  const DeviceScope scope(*this);
  return options_.memory->allocate(bytes, stream());
}

void Cuda::deallocate(void* data, std::size_t bytes) const noexcept {
  const DeviceScope scope(*this);
  options_.memory->deallocate(data, bytes, stream());
}

void Cuda::copy(void* to, const void* from, std::size_t bytes) const {
  const DeviceScope scope(*this);
  const auto is = [this](cudaMemoryType type, const void* data) {
    return gpu::attributes_of(*this, data).type == type;
  };
  if (bytes >= least_staged_bytes && is(cudaMemoryTypeUnregistered, from) && is(cudaMemoryTypeDevice, to)) {
    gpu::Stager stager(*this);
    stager.copy(static_cast<std::byte*>(to), {from, bytes, 1, 1});
    return stager.flush();
  }
  if (bytes >= least_staged_bytes && is(cudaMemoryTypeDevice, from) && is(cudaMemoryTypeUnregistered, to)) {
    const auto take = [to](std::size_t first, std::span<const std::byte> piece) {
      std::ranges::copy(piece, static_cast<std::byte*>(to) + first);
    };
    return gpu::Stager(*this).download(static_cast<const std::byte*>(from), bytes, take);
  }
  if (bytes != 0) check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream()), "copying");
}

void Cuda::zero(void* data, std::size_t bytes) const {
  const DeviceScope scope(*this);
  if (bytes != 0) check(cudaMemsetAsync(data, 0, bytes, stream()), "clearing memory");
}

void Cuda::wait() const {
  const DeviceScope scope(*this);
  check(cudaStreamSynchronize(stream()), "waiting for the stream");
}

void Cuda::wait_for(Stream other) const {
  if (other == stream()) return;
  const DeviceScope scope(*this);
  gpu::Event event;
  event.record(other);
  event.hold_back(stream());
}

}  // namespace quantbin
