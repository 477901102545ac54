#include <algorithm>
#include <array>
#include <bit>
#include <quantbin/host/read/search_tree.hpp>
#include <quantbin/host/runtime/simd_targets.hpp>

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "quantbin/host/read/search_tree.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace quantbin::host::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

/// Writes the separators of some cuts, and fills up with unused ones to `size`, a multiple of the fanout.
template <class Key>
void to_separators(const Key* HWY_RESTRICT cuts, std::size_t count, Key* HWY_RESTRICT separators, std::size_t size) {
  const hn::CappedTag<Key, SearchTree::fanout> tag;
  const auto store = [&](hn::Vec<decltype(tag)> some, std::size_t at) HWY_ATTR {
    hn::StoreU(hn::Add(some, hn::Set(tag, unused_separator<Key>)), tag, separators + at);  // Less 1, top bit flipped.
  };
  std::size_t i = 0;
  for (; i + hn::Lanes(tag) <= count; i += hn::Lanes(tag)) store(hn::LoadU(tag, cuts + i), i);
  for (; i < size; i += hn::Lanes(tag)) store(i < count ? hn::LoadN(tag, cuts + i, count - i) : hn::Zero(tag), i);
}

/// Lays out `size` rising separators, a power of two, as the lower left of a top. The even ones are its last level,
/// and the odd ones make the levels above in the same way.
template <class Key>
void to_top(const Key* rising, std::size_t size, Key* HWY_RESTRICT top) {
  const hn::CappedTag<Key, 16> tag;
  HWY_ALIGN std::array<Key, SearchTree::top_separators / 2> odd;  // NOLINT(*-member-init)
  std::size_t level = SearchTree::top_separators / 2;
  for (; size >= 2 * hn::Lanes(tag); size /= 2, level /= 2, rising = odd.data()) {
    for (std::size_t i = 0; i < size / 2; i += hn::Lanes(tag)) {
      auto evens = hn::Zero(tag);
      auto odds = hn::Zero(tag);
      hn::LoadInterleaved2(tag, rising + 2 * i, evens, odds);
      hn::StoreU(evens, tag, top + level + i);
      hn::Store(odds, tag, odd.data() + i);
    }
  }
  for (std::size_t step = 1; level != 0; step *= 2, level /= 2) {
    top[level] = unused_separator<Key>;
    for (std::size_t i = 0; 2 * step * (i + 1) <= size; ++i) top[level + i] = rising[step * (2 * i + 1) - 1];
  }
}

}  // namespace
}  // namespace quantbin::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace quantbin::host {

template <class Key>
SearchTree TreeShape<Key>::build(std::span<const Key> cuts, Key* all_separators, std::uint64_t first) const {
  HWY_EXPORT_T(write_separators, to_separators<Key>);
  HWY_EXPORT_T(write_top, to_top<Key>);
  std::uint32_t always_passed = 0;
  while (always_passed < cuts.size() && cuts[always_passed] == 0) ++always_passed;
  cuts = cuts.subspan(always_passed);
  const std::uint64_t span = last_level_width_ * fanout;
  Key* nodes = all_separators + first + top_separators();
  Key* leaves = nodes + inner_nodes_ * fanout;
  HWY_DYNAMIC_DISPATCH_T(write_separators)(cuts.data(), cuts.size(), leaves, leaf_separators_);
  Key* separator = nodes;
  for (std::uint64_t spacing = last_level_width_; spacing > 1; spacing /= fanout) {
    for (std::uint64_t cut = spacing - 1; cut < span; cut += spacing)
      *separator++ = cut < leaf_separators_ ? leaves[cut] : unused_separator<Key>;
  }
  const SearchTree tree{first + top_separators(),
                        always_passed - static_cast<std::uint32_t>(inner_nodes_ + last_level_width_), depth_,
                        static_cast<std::uint8_t>(cuts.size() >> (4 * std::max(depth_ - 2, 0))), top_separators() != 0};
  if (tree.has_top) {
    const std::size_t size = std::bit_ceil(tree.upper_cuts + 1U);
    HWY_DYNAMIC_DISPATCH_T(write_top)(nodes + fanout, size, all_separators + first);
  }
  return tree;
}

template class TreeShape<std::uint32_t>;
template class TreeShape<std::uint64_t>;

}  // namespace quantbin::host
#endif
