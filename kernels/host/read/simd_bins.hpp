#pragma once

// Vector loops that find bins and buckets. Each call picks the best instruction set of the running processor.
// `Key` is an unsigned integer of 32 or 64 bits.

#include <cstddef>
#include <cstdint>
#include <quantbin/api/key.hpp>
#include <quantbin/host/read/search_tree.hpp>
#include <quantbin/host/read/simd_keys.hpp>
#include <span>

namespace quantbin::host {

/// Writes the bin of each key.
template <class Key>
void search_column(std::span<const Key> keys, const SearchTree& tree, const Key* separators, std::uint32_t* bins);

/// Whether `search_column` takes whole vectors of keys through 256 bins. With keys of 32 bits, no lookup table
/// can beat that.
bool searches_in_registers();

inline constexpr int bucket_fraction_bits = 12;

/// Writes the bucket of each position, as `BucketMap::bucket` does without splits, but in fixed point: any fraction is
/// how far into its bucket the position lies. A segment's element of `divisions` has its first bucket in the high half
/// and its number of buckets in the low one.
void find_buckets(std::span<const std::uint32_t> positions, const std::uint32_t* divisions, std::uint32_t* buckets,
                  int fraction_bits);

/// Writes `map.position` of each key, and returns the greatest key. `scratch` has as much room.
template <class Key>
Key find_positions(std::span<const Key> keys, const detail::BucketMap<Key>& map, std::uint32_t* scratch,
                   std::uint32_t* positions) {
  const Key greatest = find_positions(keys, map.ranges, 0, map.is_stretched ? scratch : positions);
  if (map.is_stretched) find_buckets({scratch, keys.size()}, map.stretches.data(), positions, 16);
  return greatest;
}

/// Adds a bucket to each of those whose key is above its segment's element of `before_split`. It does nothing, and
/// returns false, on an instruction set that is no faster at that than a plain loop.
bool pass_splits(std::span<const std::uint32_t> keys, const std::uint32_t* positions, const std::uint32_t* before_split,
                 std::uint32_t* buckets);

/// Writes the value of each key that stands for a whole number from 0 to below `end`, and `other` for the rest. `end`
/// is from 1 to 2^24.
template <class Key>
void find_whole_numbers(std::span<const Key> keys, Domain domain, std::uint32_t end, std::uint32_t other,
                        std::uint32_t* out);

/// The most keys that `search_scattered` takes.
inline constexpr std::size_t scattered_keys = 512;

/// A tree without a top in 32 bits, so that those of a wide table stay in the cache: its first node, and its depth.
inline std::uint32_t root_word(const SearchTree& tree) {
  return static_cast<std::uint32_t>(tree.first_separator / SearchTree::fanout * 8 + tree.depth);
}

/// Writes the leaf that each key reaches, from 0, in the tree of its own feature. `roots` has their `root_word`s.
template <class Key>
void search_scattered(const Key* keys, const std::uint32_t* features, std::size_t count, const std::uint32_t* roots,
                      std::span<const Key> separators, std::uint32_t* bins);

/// Gives `bin` to each key of all ones, and returns how many there are.
template <class Key>
std::size_t overwrite_marked(std::span<const Key> keys, std::uint32_t bin, std::uint32_t* bins);

/// Whether no key is below `low` or above `high`. That is quicker to find than their number.
template <class Key>
bool all_within(std::span<const Key> keys, Key low, Key high);

struct BeyondCounts {
  std::size_t below;
  std::size_t above;
};

/// How many keys are below `low`, and how many above `high`.
template <class Key>
BeyondCounts count_beyond(std::span<const Key> keys, Key low, Key high);

}  // namespace quantbin::host
