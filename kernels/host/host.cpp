#include <oneapi/tbb/parallel_for.h>
#include <oneapi/tbb/task_arena.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <exception>
#include <mutex>
#include <quantbin/host/host.hpp>
#include <quantbin/host/runtime/huge_pages.hpp>

#ifdef QUANTBIN_TSAN
#include <sanitizer/tsan_interface.h>
#endif

namespace quantbin {
namespace {

constexpr std::size_t cache_line = 64;

class LockedResource final : public std::pmr::memory_resource {
 public:
  explicit LockedResource(std::pmr::memory_resource* upstream) : upstream_(upstream) {}

 private:
  void* do_allocate(std::size_t bytes, std::size_t alignment) override {
    const std::scoped_lock lock(mutex_);
    return upstream_->allocate(bytes, alignment);
  }

  void do_deallocate(void* data, std::size_t bytes, std::size_t alignment) override {
    const std::scoped_lock lock(mutex_);
    upstream_->deallocate(data, bytes, alignment);
  }

  [[nodiscard]] bool do_is_equal(const memory_resource& other) const noexcept override { return this == &other; }

  std::pmr::memory_resource* upstream_;
  std::mutex mutex_;
};

/// Tells TSan, which cannot see into oneTBB, that what comes before `give` happens before what follows `take`.
struct Handover {
#ifdef QUANTBIN_TSAN
  void give() { __tsan_release(this); }
  void take() { __tsan_acquire(this); }
#else
  void give() {}
  void take() {}
#endif
};

}  // namespace

Host::Host(std::pmr::memory_resource* memory) {
  if (memory == std::pmr::new_delete_resource()) {
    memory_ = {std::shared_ptr<void>(), memory};
  } else {
    memory_ = std::make_shared<LockedResource>(memory);
  }
}

Host Host::with_threads(unsigned threads, std::pmr::memory_resource* memory) {
  Host host(memory);
  host.arena_ =
      std::make_shared<tbb::task_arena>(threads == 0 ? tbb::task_arena::automatic : static_cast<int>(threads));
  host.enter_ = &enter<tbb::task_arena>;
  return host;
}

void* Host::allocate(std::size_t bytes) const {
  void* data = memory_->allocate(bytes, cache_line);
  host::ask_for_huge_pages(data, bytes);
  return data;
}

void Host::deallocate(void* data, std::size_t bytes) const noexcept { memory_->deallocate(data, bytes, cache_line); }

void Host::copy(void* to, const void* from, std::size_t bytes) {
  if (bytes != 0) std::memcpy(to, from, bytes);
}

void Host::zero(void* data, std::size_t bytes) {
  if (bytes != 0) std::memset(data, 0, bytes);
}

void Host::run_in_arena(detail::FunctionRef<void()> work) const {
  if (enter_ == nullptr) {
    work();
  } else {
    enter_(arena_.get(), work);
  }
}

unsigned Host::concurrency() const {
  int threads = 1;
  run_in_arena([&] { threads = tbb::this_task_arena::max_concurrency(); });
  return static_cast<unsigned>(threads);
}

void Host::parallel_for(std::size_t count, detail::FunctionRef<void(std::size_t, unsigned)> task) const {
  if (count <= 1) {
    if (count == 1) task(0, 0);
    return;
  }
  std::atomic<std::size_t> next = 0;
  std::mutex mutex;
  std::exception_ptr failure;
  std::size_t failed_index = count;
  Handover forked;
  Handover joined;
  const auto drain = [&](unsigned thread) {
    forked.take();
    for (std::size_t index = next++; index < count; index = next++) {
      try {
        task(index, thread);
      } catch (...) {
        next = count;
        const std::scoped_lock lock(mutex);
        if (index < failed_index) {
          failed_index = index;
          failure = std::current_exception();
        }
      }
    }
    joined.give();
  };
  const auto threads = static_cast<unsigned>(std::min<std::size_t>(count, concurrency()));
  forked.give();
  run_in_arena([&] {
    // Isolated, so that a cancellation in the caller's own task group cannot skip tasks.
    tbb::task_group_context context(tbb::task_group_context::isolated);
    // While it waits, this thread must not take up the caller's other tasks: they may need a lock that it holds.
    tbb::this_task_arena::isolate([&] { tbb::parallel_for(0U, threads, drain, tbb::simple_partitioner(), context); });
  });
  joined.take();
  if (failure) std::rethrow_exception(failure);
}

}  // namespace quantbin
