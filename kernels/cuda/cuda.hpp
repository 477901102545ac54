#pragma once

// The CUDA policy. This header needs no CUDA header and no CUDA compiler.

#include <cstddef>
#include <memory>
#include <memory_resource>
#include <optional>
#include <quantbin/api/batch.hpp>

namespace quantbin {

/// A stream-ordered allocator of device memory. It is called with the policy's device current.
class DeviceMemoryResource {
 public:
  DeviceMemoryResource() = default;
  DeviceMemoryResource(const DeviceMemoryResource&) = delete;
  DeviceMemoryResource& operator=(const DeviceMemoryResource&) = delete;
  virtual ~DeviceMemoryResource() = default;

  /// Returns memory aligned to 256 bytes, or throws.
  virtual void* allocate(std::size_t bytes, Stream stream) = 0;
  virtual void deallocate(void* data, std::size_t bytes, Stream stream) noexcept = 0;
};

/// Allocates from a pool per device, which keeps up to 2 GiB of freed memory for reuse.
DeviceMemoryResource* default_device_memory();

/// Page-locked host memory, which copies to and from a device at the link's full rate.
std::pmr::memory_resource* pinned_memory();

/// 0 if there is no usable driver.
int cuda_device_count();

struct CudaOptions {
  int device = -1;                         ///< -1: the device that is current when the policy is made.
  DeviceMemoryResource* memory = nullptr;  ///< Null: the default. Must outlive whatever is made with the policy.
  std::size_t scratch_bytes = std::size_t{512} << 20U;  ///< Beyond summaries and pages, whatever the row count.
  /// The most of a host table that stays on the device between passes. It changes no result. By default a quarter of
  /// the free memory, or none if `memory` is set.
  std::optional<std::size_t> cache_bytes{};
};

/// Runs on one NVIDIA GPU. Every kernel goes to `stream`, and the current device is restored after each call.
/// Host batches are uploaded on a private stream, ordered with `stream` by events.
class Cuda {
 public:
  static constexpr MemorySpace space = MemorySpace::device;
  static constexpr bool has_kernels = true;  ///< It defines api/operations.hpp. Not part of the API.

  /// Throws `DeviceError` if there is no such device.
  explicit Cuda(Stream stream, CudaOptions options = {});

  /// A policy on a non-blocking stream of its own, which lives as long as any copy.
  static Cuda with_own_stream(CudaOptions options = {});

  [[nodiscard]] void* allocate(std::size_t bytes) const;
  void deallocate(void* data, std::size_t bytes) const noexcept;
  void copy(void* to, const void* from, std::size_t bytes) const;
  void zero(void* data, std::size_t bytes) const;
  void wait() const;

  /// Makes later work wait for what is now queued on `other`, without blocking the host.
  void wait_for(Stream other) const;

  [[nodiscard]] Stream stream() const { return stream_.get(); }
  [[nodiscard]] const CudaOptions& options() const { return options_; }

 private:
  std::shared_ptr<CUstream_st> stream_;
  CudaOptions options_;
};

}  // namespace quantbin
