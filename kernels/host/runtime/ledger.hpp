#pragma once

// The account of a memory budget. A confined policy enters its allocations, and stages enter what they hold elsewhere.

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <quantbin/api/error.hpp>
#include <quantbin/api/message.hpp>
#include <quantbin/api/portable.hpp>
#include <string_view>
#include <utility>

namespace quantbin::detail {

[[noreturn]] inline void throw_small_budget(std::uint64_t limit, std::uint64_t needed, std::string_view purpose) {
  throw LimitError(message("the memory budget of {} bytes is too small: at least {} bytes ({} MiB) are needed {}",
                           limit, needed, divide_up(needed, std::uint64_t{1} << 20U), purpose));
}

/// A budget has room for a thread's scratch in each 16 MiB.
inline unsigned threads_under(std::uint64_t limit, unsigned most) {
  return static_cast<unsigned>(std::clamp<std::uint64_t>(limit >> 24U, 1, most));
}

/// A page takes at most an eighth of a budget.
inline std::uint64_t page_bytes_under(std::uint64_t limit, std::uint64_t most) { return std::min(most, limit / 8 + 1); }

struct Ledger {
  std::uint64_t limit = 0;
  std::uint64_t used = 0;  ///< Updated atomically, since pages are freed in the background.
  /// What a refusal advises, by the rule in docs/external-memory.md, for the batches that have been seen.
  std::uint64_t ample = 0;

  void charge(std::uint64_t bytes) {
    const std::uint64_t total = std::atomic_ref(used).fetch_add(bytes) + bytes;
    if (limit == 0 || total <= limit) return;
    refund(bytes);
    const std::uint64_t advice = std::max(std::atomic_ref(ample).load(), 2 * total);
    throw_small_budget(limit, total, message("so far; try {} MiB", divide_up(advice, std::uint64_t{1} << 20U)));
  }

  void refund(std::uint64_t bytes) noexcept { std::atomic_ref(used).fetch_sub(bytes); }
};

/// Holds some bytes of a ledger, which may be null, until it is destroyed.
class Charge {
 public:
  explicit Charge(Ledger* ledger) : ledger_(ledger) {}
  Charge(Charge&& other) noexcept : ledger_(other.ledger_), bytes_(std::exchange(other.bytes_, 0)) {}

  Charge& operator=(Charge&& other) noexcept {
    std::swap(ledger_, other.ledger_);
    std::swap(bytes_, other.bytes_);
    return *this;
  }

  ~Charge() {
    if (bytes_ != 0) ledger_->refund(bytes_);
  }

  /// Holds at least so many in all, or throws `LimitError`.
  void raise_to(std::uint64_t bytes) {
    if (ledger_ == nullptr || bytes <= bytes_) return;
    ledger_->charge(bytes - bytes_);
    bytes_ = bytes;
  }

 private:
  Ledger* ledger_;
  std::uint64_t bytes_ = 0;
};

}  // namespace quantbin::detail
