#pragma once

// Exact mode's bulk operation on the GPU. `ExactPolicy` gives its contract. This header needs no CUDA compiler.

#include <memory>
#include <quantbin/host/exact/counter.hpp>

namespace quantbin {

class Cuda;

namespace gpu {

class Counter {
 public:
  Counter(const Cuda& policy, const detail::TallyPlan& plan, const detail::MissingKeys& missing);
  Counter(const Counter&) = delete;
  Counter& operator=(const Counter&) = delete;
  ~Counter();

  void count(const BatchView& batch);
  [[nodiscard]] detail::Tally finish();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace gpu

template <>
struct detail::CounterOf<Cuda> {
  using Type = gpu::Counter;
};

}  // namespace quantbin
