#pragma once

#include <cuda_runtime_api.h>

#include <quantbin/api/policy.hpp>
#include <quantbin/cuda/cuda.hpp>

namespace quantbin::gpu {

template <class T>
using DeviceBuffer = Buffer<T, Cuda>;

/// Throws `DeviceError`, saying what was being done, unless `status` is success.
void check(cudaError_t status, const char* action);

/// Makes a device current for as long as it lives.
class DeviceScope {
 public:
  explicit DeviceScope(int device) noexcept;
  explicit DeviceScope(const Cuda& policy) noexcept : DeviceScope(policy.options().device) {}
  DeviceScope(const DeviceScope&) = delete;
  DeviceScope& operator=(const DeviceScope&) = delete;
  ~DeviceScope();

 private:
  int previous_ = -1;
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

 private:
  cudaEvent_t event_ = nullptr;
};

int device_attribute(const Cuda& policy, cudaDeviceAttr attribute);

/// Waits, and reads one value from device memory.
template <class T>
T read_back(const Cuda& policy, const T* value) {
  T result;
  policy.copy(&result, value, sizeof(T));
  policy.wait();
  return result;
}

}  // namespace quantbin::gpu
