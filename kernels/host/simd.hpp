#pragma once

// The vector loops. Each call picks the best instruction set of the running processor.

#include <cstddef>
#include <cstdint>
#include <quantbin/host/search_tree.hpp>

namespace quantbin::host {

/// Copies `rows` x `cols` 4-byte cells, contiguous within a row, into columns `pitch` bytes apart.
void transpose_words(const std::byte* cells, std::int64_t row_stride, std::size_t rows, std::size_t cols,
                     std::byte* columns, std::size_t pitch);

/// Turns the bits of floats or doubles into keys, in place; returns how many were NaN.
std::size_t floats_to_keys(std::uint32_t* bits, std::size_t count);
std::size_t floats_to_keys(std::uint64_t* bits, std::size_t count);

/// Writes the bin of each key to `out`, `step` elements apart. `Out` is an unsigned integer of 8 or 32 bits.
template <class Key, class Out>
void search_column(const Key* keys, std::size_t count, const SearchTree& tree, const Key* slots, Out* out,
                   std::size_t step);

/// Writes the bin of each key in the tree of its own feature.
template <class Key>
void search_scattered(const Key* keys, const std::uint32_t* features, std::size_t count, const SearchTree* trees,
                      const Key* slots, std::uint32_t* out);

}  // namespace quantbin::host
