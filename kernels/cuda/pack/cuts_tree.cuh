#pragma once

// The cuts as a search tree, for sparse rows. Their neighbouring entries are of different features, so the cache serves
// each load of a warp one lane at a time, and what counts is the number of loads. A node has four 32-bit keys, which
// one load fetches. Level 0 has the key of every bin of all the features, and each level every fourth of those below.

#include <quantbin/api/cuts_view.hpp>
#include <quantbin/cuda/runtime/launch.cuh>

namespace quantbin::gpu {

struct CutsTree {
  static constexpr std::uint32_t top = 4;  ///< This level is searched key by key. A feature of 256 bins has one there.

  Domain domain{};
  /// Each feature's first global bin and the one after its last, or zeros unless it is numeric and of this domain. Null
  /// if there is no tree.
  uint2* spans = nullptr;
  std::uint32_t* levels[top + 1]{};

  /// As `CutsView::bin_of_present`.
  [[nodiscard]] __device__ std::uint32_t bin(const CutsView& cuts, std::uint32_t feature, Scalar value) const {
    const uint2 span = spans != nullptr && value.domain == domain ? __ldg(spans + feature) : uint2{};
    if (span.y == 0) return cuts.bin_of_present(feature, value);
    const auto key = static_cast<std::uint32_t>(value.key);
    const auto is_above = [&](std::uint64_t i) { return __ldg(levels[top] + i) > key; };
    auto at = static_cast<std::uint32_t>(
        detail::first_where((span.x >> 2 * top) + 1, ((span.y - 1) >> 2 * top) + 1, is_above) - 1);
#pragma unroll
    for (int level = top - 1; level >= 0; --level) {
      const uint4 node = __ldg(reinterpret_cast<const uint4*>(levels[level]) + at);
      // A node may have keys of the features on either side.
      const auto passes = [&](std::uint32_t place, std::uint32_t own) {
        const std::uint32_t global_bin = (4 * at + place) << 2 * level;
        return global_bin <= span.x || (global_bin < span.y && own <= key) ? 1U : 0U;
      };
      at = 4 * at + passes(1, node.y) + passes(2, node.z) + passes(3, node.w);
    }
    return at - span.x;
  }
};

/// A thread to each bin or feature.
struct FillTree {
  CutsView cuts;
  CutsTree tree;

  __device__ void operator()(std::uint64_t i) const {
    if (i < cuts.features) {
      const bool suits = cuts.types[i].domain == tree.domain && cuts.types[i].kind == FeatureKind::numeric;
      tree.spans[i] = suits ? uint2{cuts.offsets[i], cuts.offsets[i + 1]} : uint2{};
    }
    if (i >= cuts.offsets[cuts.features]) return;
#pragma unroll
    for (std::uint32_t level = 0; level <= CutsTree::top; ++level) {
      if (i % (1U << 2 * level) == 0) tree.levels[level][i >> 2 * level] = static_cast<std::uint32_t>(cuts.lower[i]);
    }
  }
};

/// Builds the tree of some cuts on the device, for values of a 32-bit domain. It borrows from `memory`.
inline CutsTree build_tree(const CutsView& cuts, std::uint32_t total_bins, Domain domain, DeviceBuffer<uint4>& memory) {
  const auto nodes_in = [total_bins](std::uint32_t level) { return detail::divide_up(total_bins, 4U << 2 * level); };
  std::uint64_t size = detail::divide_up(cuts.features, 2);
  for (std::uint32_t level = 0; level <= CutsTree::top; ++level) size += nodes_in(level);
  uint4* next = memory.ensure(size);
  CutsTree tree{domain};
  for (std::uint32_t level = 0; level <= CutsTree::top; ++level) {
    tree.levels[level] = reinterpret_cast<std::uint32_t*>(next);
    next += nodes_in(level);
  }
  tree.spans = reinterpret_cast<uint2*>(next);
  for_each_row(memory.policy(), std::max(total_bins, cuts.features), FillTree{cuts, tree});
  return tree;
}

}  // namespace quantbin::gpu
