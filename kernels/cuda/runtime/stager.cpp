#include <algorithm>
#include <cstring>
#include <mutex>
#include <quantbin/cuda/runtime/stager.hpp>
#include <quantbin/host/host.hpp>

namespace quantbin::gpu {
namespace {

constexpr std::size_t staging_bytes = std::size_t{8} << 20U;
constexpr std::size_t staging_task_bytes = std::size_t{1} << 17U;

/// Locking pages takes longer than sending them, so buffers are kept for as long as the process lasts. A free one
/// starts with the address of the next.
class StagingPool {
 public:
  std::byte* take() {
    const std::scoped_lock lock(mutex_);
    if (free_ == nullptr) return static_cast<std::byte*>(pinned_memory()->allocate(staging_bytes));
    return std::exchange(free_, detail::load<std::byte*>(free_));
  }

  void give_back(std::byte* buffer) {
    const std::scoped_lock lock(mutex_);
    std::memcpy(buffer, static_cast<const void*>(&free_), sizeof(free_));
    free_ = buffer;
  }

 private:
  std::mutex mutex_;
  std::byte* free_ = nullptr;
};

StagingPool staging_pool;

template <std::size_t Width>
void gather_elements(const std::byte* from, std::int64_t stride, std::size_t bytes, std::byte* to) {
  for (std::size_t i = 0; i < bytes / Width; ++i) {
    std::memcpy(to + i * Width, from + static_cast<std::int64_t>(i) * stride, Width);
  }
}

}  // namespace

void Stager::Task::run(std::byte* buffer) const {
  const auto item = [this](std::size_t byte) {
    return static_cast<const std::byte*>(from.first) + static_cast<std::int64_t>(byte / from.width) * from.stride;
  };
  std::byte* to = buffer + place;
  const bool splits_an_item = first_byte % from.width != 0 || bytes % from.width != 0;
  switch (splits_an_item ? 0 : from.width) {
    case 1: return gather_elements<1>(item(first_byte), from.stride, bytes, to);
    case 2: return gather_elements<2>(item(first_byte), from.stride, bytes, to);
    case 4: return gather_elements<4>(item(first_byte), from.stride, bytes, to);
    case 8: return gather_elements<8>(item(first_byte), from.stride, bytes, to);
    default: break;
  }
  for (std::size_t done = 0, length = 0; done < bytes; done += length) {
    const std::size_t skipped = (first_byte + done) % from.width;
    length = std::min(from.width - skipped, bytes - done);
    std::memcpy(to + done, item(first_byte + done) + skipped, length);
  }
}

Stager::~Stager() {
  cudaStreamSynchronize(copier_.stream());
  for (const PinnedBuffer& buffer : buffers_) {
    if (buffer.memory != nullptr) staging_pool.give_back(buffer.memory);
  }
}

void Stager::copy(std::byte* to, HostItems from) {
  const std::size_t bytes = from.count * from.width;
  if (from.stride == static_cast<std::int64_t>(from.width)) {
    if (bytes >= staging_task_bytes && kernels_can_read(copier_, from.first))
      return copier_.copy(to, from.first, bytes);
    from = {from.first, 1, bytes, 0};
  }
  if (!tasks_.empty() && to != destination_ + planned_bytes() &&
      to != destination_ + detail::divide_up(planned_bytes(), alignment) * alignment) {
    flush();
  }
  for (std::size_t done = 0; done < bytes; done += tasks_.back().bytes) {
    if (!tasks_.empty() && to + done == destination_ + staging_bytes) flush();
    if (tasks_.empty()) destination_ = to + done;
    const auto place = static_cast<std::size_t>(to + done - destination_);
    tasks_.push_back({from, done, std::min({bytes - done, staging_bytes - place, staging_task_bytes}), place});
  }
}

Stager::PinnedBuffer& Stager::ready_buffer(std::size_t turn) {
  PinnedBuffer& buffer = buffers_[turn % buffers_.size()];
  if (buffer.memory == nullptr) buffer.memory = staging_pool.take();
  buffer.copied.wait();
  return buffer;
}

void Stager::flush() {
  if (tasks_.empty()) return;
  PinnedBuffer& buffer = ready_buffer(turn_++);
  const std::size_t shares = detail::divide_up(planned_bytes(), staging_task_bytes);
  Host().parallel_for(shares, [&](std::size_t share, unsigned) {
    for (std::size_t i = share * tasks_.size() / shares; i < (share + 1) * tasks_.size() / shares; ++i) {
      tasks_[i].run(buffer.memory);
    }
  });
  copier_.copy(destination_, buffer.memory, planned_bytes());
  buffer.copied.record(copier_.stream());
  tasks_.clear();
}

void Stager::download(const std::byte* from, std::size_t bytes,
                      detail::FunctionRef<void(std::size_t, std::span<const std::byte>)> take) {
  const std::size_t pieces = detail::divide_up(bytes, staging_bytes);
  const auto length = [bytes](std::size_t piece) { return std::min(staging_bytes, bytes - piece * staging_bytes); };
  for (std::size_t piece = 0, asked = 0; piece < pieces; ++piece) {
    for (; asked < std::min(piece + buffers_.size(), pieces); ++asked) {
      PinnedBuffer& buffer = ready_buffer(asked);
      copier_.copy(buffer.memory, from + asked * staging_bytes, length(asked));
      buffer.copied.record(copier_.stream());
    }
    const std::byte* arrived = ready_buffer(piece).memory;
    Host().parallel_for(detail::divide_up(length(piece), staging_task_bytes), [&](std::size_t task, unsigned) {
      const std::size_t first = task * staging_task_bytes;
      take(piece * staging_bytes + first, {arrived + first, std::min(staging_task_bytes, length(piece) - first)});
    });
  }
}

}  // namespace quantbin::gpu
