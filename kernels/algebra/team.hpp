#pragma once

// The algorithms in this folder are written once for a *team*: one host thread, or one CUDA block.
// Every member calls the same function with the same arguments and gets the same result.

#include <cstdint>
#include <quantbin/api/portable.hpp>

namespace quantbin::detail {

/// The team of one.
struct Solo {
  static constexpr std::uint32_t size = 1;
  [[nodiscard]] static std::uint32_t member() { return 0; }
  static void sync() {}

  template <class T>
  [[nodiscard]] static T sum(T value) {
    return value;
  }

  template <class T>
  [[nodiscard]] static T max(T value) {
    return value;
  }

  /// The sum of `count` over earlier members.
  [[nodiscard]] static std::uint64_t sum_before(std::uint64_t /*count*/) { return 0; }

  /// The largest value among earlier members, or 0.
  [[nodiscard]] static std::uint64_t max_before(std::uint64_t /*value*/) { return 0; }
};

struct IndexRange {
  std::uint64_t first;
  std::uint64_t last;
};

/// This member's consecutive part of [0, count).
template <class Team>
QUANTBIN_PORTABLE IndexRange own_part(const Team& team, std::uint64_t count) {
  return {count * team.member() / team.size, count * (team.member() + 1) / team.size};
}

template <class T>
QUANTBIN_PORTABLE const T& larger(const T& left, const T& right) {
  return left < right ? right : left;
}

template <class T>
QUANTBIN_PORTABLE const T& smaller(const T& left, const T& right) {
  return right < left ? right : left;
}

/// Writes what each member's `produce(sink)` emits to `out`, in member order, and returns the count.
/// A team of several runs `produce` twice.
template <class Team, class T, class Produce>
QUANTBIN_PORTABLE std::uint64_t collect(const Team& team, T* out, const Produce& produce) {
  std::uint64_t count = 0;
  if constexpr (Team::size > 1) produce([&](const T&) { ++count; });
  const std::uint64_t first = team.sum_before(count);
  std::uint64_t at = first;
  produce([&](const T& item) { out[at++] = item; });
  team.sync();
  return team.sum(at - first);
}

}  // namespace quantbin::detail
