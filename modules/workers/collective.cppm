module;
#include <concepts>
#include <cstddef>
#include <quantbin/api/function_ref.hpp>
#include <span>
#include <type_traits>
#include <vector>

/// Operations that all workers make together. Their messages carry errors, so a failure never leaves one waiting.
export module quantbin.workers:collective;

import :communicator;

export namespace quantbin {
namespace detail {

using Payload = std::vector<std::byte>;

/// Folds all workers' states into worker 0's, through a tree, in rank order. Each worker calls `prepare`, then
/// `absorb` for each of its children in turn, then (but for worker 0) `produce` for its parent.
/// `absorb` is also told the share of the tree's levels that are done once this one is.
void reduce(CommunicatorRef world, FunctionRef<void()> prepare,
            FunctionRef<void(std::span<const std::byte>, double)> absorb, FunctionRef<Payload()> produce);

/// Calls `produce` on worker 0, then `consume` with its result on every worker.
void broadcast(CommunicatorRef world, FunctionRef<Payload()> produce,
               FunctionRef<void(std::span<const std::byte>)> consume);

void run_together(CommunicatorRef world, FunctionRef<void()> work);

/// Calls `consume` on every worker with what `own` gave on all of them, in rank order.
void concatenate(CommunicatorRef world, FunctionRef<Payload()> own,
                 FunctionRef<void(std::span<const std::byte>)> consume);

/// Fills `all` with every worker's `own`, in rank order. All have the same length.
void gather_bytes(CommunicatorRef world, std::span<const std::byte> own, std::span<std::byte> all);

template <class T>
  requires std::is_trivially_copyable_v<T>
std::vector<T> gather(CommunicatorRef world, const T& own) {
  std::vector<T> all(static_cast<std::size_t>(world.size()));
  gather_bytes(world, std::as_bytes(std::span(&own, 1)), std::as_writable_bytes(std::span(all)));
  return all;
}

}  // namespace detail

/// Calls `work`, which must not itself be collective, on each worker. If it throws on any, all throw that error,
/// with "worker N: " before its message. quantbin's errors keep their type, `std::bad_alloc` becomes
/// `LimitError`, and anything else `Error`. Wrap in it whatever can fail between two collective calls.
template <std::invocable Work>
void together(CommunicatorRef world, Work&& work) {
  detail::run_together(world, [&] { work(); });
}

}  // namespace quantbin
