#pragma once

// Exact mode's bulk operation on the host. `ExactPolicy` gives its contract.

#include <cstdint>
#include <memory>
#include <quantbin/algebra/tally.hpp>
#include <quantbin/api/policy.hpp>
#include <quantbin/host/host.hpp>

namespace quantbin {
namespace detail {

/// The result of one pass, laid out as its `TallyPlan` says.
struct Tally {
  Buffer<std::uint64_t, Host> cells;
  Buffer<KeyRecord, Host> records;
};

/// Specialized for each policy: `Type` is its counter.
template <class P>
struct CounterOf;

}  // namespace detail

namespace host {

class Counter {
 public:
  /// Borrows the plan.
  Counter(const Host& policy, const detail::TallyPlan& plan, const detail::MissingKeys& missing);
  Counter(const Counter&) = delete;
  Counter& operator=(const Counter&) = delete;
  ~Counter();

  void count(const BatchView& batch);
  [[nodiscard]] detail::Tally finish();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace host

template <>
struct detail::CounterOf<Host> {
  using Type = host::Counter;
};

}  // namespace quantbin
