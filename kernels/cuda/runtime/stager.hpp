#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <quantbin/api/function_ref.hpp>
#include <quantbin/cuda/runtime/runtime.hpp>
#include <vector>

namespace quantbin::gpu {

/// `count` items of `width` bytes in host memory, `stride` bytes apart: the elements of an array, or rows of a matrix.
struct HostItems {
  const void* first;
  std::uint64_t count;
  std::size_t width;
  std::int64_t stride;
};

/// Copies between host arrays and the device through page-locked buffers. Several threads fill or empty one while the
/// others cross the link. CUDA would stage pageable memory itself, but with one thread, which is several times slower
/// than the link.
class Stager {
 public:
  /// An array starts where the one before it ends, or at the next multiple of this.
  static constexpr std::size_t alignment = 16;

  /// The copier's device must be current for as long as this lives.
  explicit Stager(Cuda copier) : copier_(std::move(copier)) {}
  Stager(const Stager&) = delete;
  Stager& operator=(const Stager&) = delete;

  /// Waits for the copies that were queued.
  ~Stager();

  /// Has the items copied next to each other, by the next `flush` at the latest. Short arrays that follow each other on
  /// the device share a copy, which overwrites the padding between them.
  void copy(std::byte* to, HostItems from);

  /// Queues what is left on the copier's stream.
  void flush();

  /// Copies from the device to the host, and waits. Nothing is left to flush. Several threads give `take` the pieces,
  /// each with its first byte's place among all.
  void download(const std::byte* from, std::size_t bytes,
                detail::FunctionRef<void(std::size_t, std::span<const std::byte>)> take);

 private:
  /// Some of the bytes that items have once they are next to each other, and their place in the buffer.
  struct Task {
    HostItems from;
    std::size_t first_byte;
    std::size_t bytes;
    std::size_t place;

    void run(std::byte* buffer) const;
  };

  struct PinnedBuffer {
    std::byte* memory = nullptr;  ///< Taken from a process-wide pool when first needed.
    Event copied;
  };

  /// The buffer whose turn it is, once its last copy is done.
  PinnedBuffer& ready_buffer(std::size_t turn);

  [[nodiscard]] std::size_t planned_bytes() const { return tasks_.back().place + tasks_.back().bytes; }

  Cuda copier_;
  std::array<PinnedBuffer, 3> buffers_;
  std::size_t turn_ = 0;
  std::vector<Task> tasks_;           ///< They fill the next buffer.
  std::byte* destination_ = nullptr;  ///< Of that buffer.
};

}  // namespace quantbin::gpu
