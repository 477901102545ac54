#pragma once

// Faulting a large buffer in 4 KiB at a time costs about as much as filling it with bins.

#include <sys/mman.h>

#include <algorithm>
#include <cstdint>
#include <memory>
#include <quantbin/host/host.hpp>
#include <utility>
#include <vector>

namespace quantbin::host {

inline constexpr std::size_t huge_page = std::size_t{2} << 20U;

inline void ask_for_huge_pages([[maybe_unused]] void* data, [[maybe_unused]] std::size_t bytes) {
#ifdef MADV_HUGEPAGE
  if (bytes >= 2 * huge_page && std::align(huge_page, huge_page, data, bytes) != nullptr) {
    madvise(data, bytes - bytes % huge_page, MADV_HUGEPAGE);
  }
#endif
}

/// `items.reserve(count)`, in huge pages.
template <class T, class Allocator>
void reserve_huge(std::vector<T, Allocator>& items, std::size_t count) {
  if (count <= items.capacity()) return;
  std::vector<T, Allocator> larger;
  larger.reserve(count);
  ask_for_huge_pages(larger.data(), count * sizeof(T));
  larger.assign(items.begin(), items.end());
  items = std::move(larger);
}

/// Has each thread fault in its own pages of memory that is about to be filled. Threads that fill neighbouring parts
/// would all wait for the same page.
inline void fault_in([[maybe_unused]] const Host& policy, [[maybe_unused]] void* data,
                     [[maybe_unused]] std::size_t bytes) {
#ifdef __linux__
  constexpr int populate_write = 23;  // `MADV_POPULATE_WRITE`, which older C libraries lack and older kernels refuse.
  if (bytes < 2 * huge_page || policy.concurrency() == 1 || std::align(huge_page, huge_page, data, bytes) == nullptr)
    return;
  policy.parallel_for(bytes / huge_page, [data](std::size_t page, unsigned) {
    madvise(static_cast<std::byte*>(data) + page * huge_page, huge_page, populate_write);
  });
#endif
}

/// `Host::copy` on all threads.
inline void copy_pages(const Host& policy, void* to, const void* from, std::size_t bytes) {
  policy.parallel_for(detail::divide_up(bytes, huge_page), [=](std::size_t page, unsigned) {
    const std::size_t first = page * huge_page;
    Host::copy(static_cast<std::byte*>(to) + first, static_cast<const std::byte*>(from) + first,
               std::min(huge_page, bytes - first));
  });
}

}  // namespace quantbin::host
