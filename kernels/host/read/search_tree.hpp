#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>

namespace quantbin::host {

/// A feature's cuts as a 16-way search tree in level order. Nodes hold each cut less one with the top bit
/// flipped, so that a signed less-than counts cuts, and unused separators hold the largest signed integer.
///
/// A tree with two levels or more may have a binary *top* before its first separator: its first two
/// levels again, as a binary tree whose node i has children 2i and 2i + 1, for searching a vector of keys at once.
struct SearchTree {
  static constexpr std::size_t fanout = 16;
  static constexpr std::size_t top_separators = fanout * fanout;

  /// The first leaf's number comes after 1 + 16 + 256 + ... nodes. It is the top 4 bits of this for each level.
  static constexpr std::uint32_t level_sizes = 0x1111'1111;

  /// The bin of the first leaf.
  [[nodiscard]] std::uint32_t first_bin() const { return bias + (level_sizes >> (32 - 4 * depth)); }

  std::uint64_t first_separator = 0;
  std::uint32_t bias = 0;  ///< Added, wrapping, to the number of the leaf reached to give the bin.
  std::uint8_t depth = 0;
  std::uint8_t upper_cuts = 0;  ///< How many the first two levels store.
  bool has_top = false;
};

/// No key passes it.
template <class Key>
inline constexpr Key unused_separator = ~Key{0} >> 1U;

/// The layout of a tree for some number of bins.
template <class Key>
class TreeShape {
 public:
  /// Only `search_column` uses the top.
  constexpr TreeShape(std::uint64_t bins, bool with_top) : with_top_(with_top) {
    for (; last_level_width_ * fanout < bins; last_level_width_ *= fanout, ++depth_) inner_nodes_ += last_level_width_;
    // A top is made from a power of two of the second level's separators.
    const std::uint64_t used = with_top && depth_ == 2 ? std::bit_ceil(bins) : std::max<std::uint64_t>(bins, 1);
    leaf_separators_ = (used + fanout - 1) / fanout * fanout;
  }

  [[nodiscard]] constexpr std::uint64_t separators() const {
    return top_separators() + inner_nodes_ * fanout + leaf_separators_;
  }

  /// Writes up to `separators()` separators from `first`. The cuts, fewer than the bins, must not fall.
  SearchTree build(std::span<const Key> cuts, Key* all_separators, std::uint64_t first) const;

 private:
  static constexpr std::uint64_t fanout = SearchTree::fanout;

  [[nodiscard]] constexpr std::uint64_t top_separators() const {
    return with_top_ && depth_ > 1 ? SearchTree::top_separators : 0;
  }

  bool with_top_;
  std::uint8_t depth_ = 1;
  std::uint64_t inner_nodes_ = 0;
  std::uint64_t last_level_width_ = 1;
  std::uint64_t leaf_separators_ = 0;  ///< The last level stops after the last cut.
};

}  // namespace quantbin::host
