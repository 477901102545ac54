#pragma once

// Work on the keys of all features' bins. For a wide table that takes one thread longer than a device takes to choose
// them.

#include <cstdint>
#include <quantbin/api/summary.hpp>
#include <quantbin/host/runtime/huge_pages.hpp>
#include <span>

namespace quantbin::host {

/// Calls `visit(index)` for each index below `count`, on several threads if the `work`, in keys to copy, repays them.
template <class Visit>
void for_each_index(const Host& policy, std::uint64_t count, std::uint64_t work, const Visit& visit) {
  constexpr std::uint64_t work_of_task = 1U << 15U;
  const std::uint64_t tasks = std::min(work / work_of_task + 1, count);
  policy.parallel_for(tasks, [&](std::size_t task, unsigned) {
    for (std::uint64_t i = count * task / tasks, last = count * (task + 1) / tasks; i < last; ++i) visit(i);
  });
}

/// Uninitialised, in pages that have been faulted in.
inline detail::KeyVector room_for_keys(const Host& policy, std::size_t count) {
  detail::KeyVector keys;
  // Part of a huge page would take hundreds of faults, so a whole one is taken unless memory is limited.
  constexpr std::size_t page_keys = huge_page / sizeof(std::uint64_t);
  const bool rounds = count > page_keys && policy.ledger() == nullptr;
  reserve_huge(keys, rounds ? detail::divide_up(count, page_keys) * page_keys : count);
  fault_in(policy, keys.data(), keys.capacity() * sizeof(std::uint64_t));
  keys.resize(count);
  return keys;
}

/// One feature's bins.
struct KeySpans {
  std::span<const std::uint64_t> lower;
  std::span<const std::uint64_t> representatives;
};

/// `all` is a `ChosenBins`, or has its first three members.
template <class Bins>
KeySpans keys_of(const Bins& all, std::uint64_t feature) {
  const std::size_t first = all.offsets[feature];
  const std::size_t count = all.offsets[feature + 1] - first;
  return {std::span(all.lower).subspan(first, count), std::span(all.representatives).subspan(first, count)};
}

/// Gives such an object, which has its offsets, the `KeySpans` that `own_keys(feature)` returns.
template <class Bins, class OwnKeys>
void join_keys(const Host& policy, Bins& all, const OwnKeys& own_keys) {
  const std::size_t bins = all.offsets.back();
  all.lower = room_for_keys(policy, bins);
  all.representatives = room_for_keys(policy, bins);
  for_each_index(policy, all.offsets.size() - 1, bins, [&](std::uint64_t feature) {
    const KeySpans own = own_keys(feature);
    std::ranges::copy(own.lower, all.lower.data() + all.offsets[feature]);
    std::ranges::copy(own.representatives, all.representatives.data() + all.offsets[feature]);
  });
}

}  // namespace quantbin::host
