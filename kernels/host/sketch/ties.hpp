#pragma once

// A key with a weight costs several times as much to sort as a key alone. So equal keys first become one key with the
// sum of their weights, as a database aggregates before it sorts.

#include <cstdint>
#include <quantbin/api/policy.hpp>
#include <quantbin/host/host.hpp>
#include <span>

namespace quantbin::host {

/// The keys of present cells, in any order.
template <class Key>
struct RawRun {
  std::span<Key> keys;
  const double* weights = nullptr;
};

/// One thread's scratch.
class TieCombiner {
 public:
  explicit TieCombiner(const Host& policy) : sample_(policy), slots_(policy), weights_(policy) {}

  /// Returns a run that gives each key as much weight as a weighted `run` does, whose keys it overwrites. It is shorter
  /// if a sample shows many ties, though some may be left. Weights are added in the same order on any processor. The
  /// result is valid until the next call.
  template <class Key>
  RawRun<Key> combine(RawRun<Key> run);

 private:
  /// Both write the shorter run's keys in place, and its weights to `weights_`.
  template <class Key>
  RawRun<Key> combine_key(RawRun<Key> run, Key frequent);
  template <class Key>
  RawRun<Key> combine_by_hash(RawRun<Key> run, std::size_t values);

  Buffer<std::uint64_t, Host> sample_;
  Buffer<std::byte, Host> slots_;
  Buffer<double, Host> weights_;
};

}  // namespace quantbin::host
