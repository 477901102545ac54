module;
#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory_resource>
#include <quantbin/api/error.hpp>
#include <quantbin/host/host.hpp>
#include <quantbin/host/runtime/ledger.hpp>

module quantbin.store;

import quantbin.core;

namespace quantbin::detail {

std::uint64_t page_bytes_of(const StoreOptions& options) {
  if (options.page_bytes == 0) throw UsageError("page_bytes is 0; it must be at least 1");
  return page_bytes_under(options.memory == 0 ? std::uint64_t{1} << 43U : options.memory, options.page_bytes);
}

void check_budget(std::uint64_t limit, std::uint64_t needed, const char* purpose) {
  if (limit != 0 && needed > limit) throw_small_budget(limit, needed, purpose);
}

}  // namespace quantbin::detail

namespace quantbin {

Host MemoryBudget::confine(const Host& policy) {
  if (ledger_.limit == 0) return policy;
  upstream_ = policy;
  Host confined = Host::with_threads(detail::threads_under(ledger_.limit, policy.concurrency()), this);
  confined.set_ledger(&ledger_);
  return confined;
}

void* MemoryBudget::do_allocate(std::size_t bytes, std::size_t alignment) {
  ledger_.charge(bytes);
  try {
    return upstream_.memory()->allocate(bytes, alignment);
  } catch (...) {
    ledger_.refund(bytes);
    throw;
  }
}

void MemoryBudget::do_deallocate(void* data, std::size_t bytes, std::size_t alignment) {
  upstream_.memory()->deallocate(data, bytes, alignment);
  ledger_.refund(bytes);
}

}  // namespace quantbin
