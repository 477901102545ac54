#pragma once

#include <cuda_runtime_api.h>

#include <quantbin/api/policy.hpp>
#include <quantbin/cuda/cuda.hpp>
#include <span>

struct CUctx_st;

namespace quantbin::gpu {

template <class T>
using DeviceBuffer = Buffer<T, Cuda>;

/// Throws `DeviceError`, saying what was being done, unless `status` is success.
void check(cudaError_t status, const char* action);

/// Makes a device current for as long as it lives. A thread that had no CUDA context is left with none.
class DeviceScope {
 public:
  explicit DeviceScope(int device) noexcept;
  explicit DeviceScope(const Cuda& policy) noexcept : DeviceScope(policy.options().device) {}
  DeviceScope(const DeviceScope&) = delete;
  DeviceScope& operator=(const DeviceScope&) = delete;
  ~DeviceScope();

 private:
  bool switched_ = false;
  CUctx_st* previous_ = nullptr;
};

/// A point in one stream that another can wait for.
class Event {
 public:
  Event();
  Event(const Event&) = delete;
  Event& operator=(const Event&) = delete;
  ~Event();

  void record(Stream stream);
  void hold_back(Stream stream) const;

  /// Blocks the host until the work before the last `record`, if any, is done.
  void wait() const;

 private:
  cudaEvent_t event_ = nullptr;
};

/// Waits for the policy's stream when it goes out of scope, so that no work outlives the host memory that it uses.
struct Drain {
  const Cuda& policy;

  ~Drain() {
    const DeviceScope scope(policy);
    cudaStreamSynchronize(policy.stream());
  }
};

int device_attribute(const Cuda& policy, cudaDeviceAttr attribute);

/// True for device, managed and page-locked memory, and false for ordinary host memory.
bool kernels_can_read(const Cuda& policy, const void* data);

/// The most shared memory that a block may use: the card's limit, or `QUANTBIN_CUDA_SHARED_KIB` if that is lower.
std::size_t shared_memory(const Cuda& policy);

/// Copies host values to the device. It waits, as CUDA may read them after `cudaMemcpyAsync` has returned.
template <class T>
DeviceBuffer<T> upload(const Cuda& policy, std::span<const T> values) {
  return values.empty() ? DeviceBuffer<T>(policy) : DeviceBuffer<T>(policy, values);
}

template <class T>
DeviceBuffer<T> zeroed(const Cuda& policy, std::size_t size) {
  DeviceBuffer<T> buffer(policy, size);
  policy.zero(buffer.data(), buffer.bytes());
  return buffer;
}

/// Page-locked host memory from a process-wide pool. Kernels may read and write it in place, which saves a few bytes
/// the microseconds of a copy. Their stream must be waited for before it is freed.
struct MappedMemory {
  int device;

  [[nodiscard]] void* allocate(std::size_t bytes) const;
  void deallocate(void* data, std::size_t bytes) const noexcept;
};

template <class T>
using MappedBuffer = Buffer<T, MappedMemory>;

template <class T>
MappedBuffer<T> mapped(const Cuda& policy, std::size_t size) {
  return MappedBuffer<T>({policy.options().device}, size);
}

/// Waits, and reads one value from device memory.
template <class T>
T read_back(const Cuda& policy, const T* value) {
  T result;
  policy.copy(&result, value, sizeof(T));
  policy.wait();
  return result;
}

}  // namespace quantbin::gpu
