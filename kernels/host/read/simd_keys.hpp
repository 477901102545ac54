#pragma once

// Vector loops that make and filter keys. Each call picks the best instruction set of the running processor.
// `Key` is an unsigned integer of 32 or 64 bits.

#include <cstddef>
#include <cstdint>
#include <quantbin/algebra/weight_range.hpp>
#include <quantbin/host/read/buckets.hpp>
#include <span>
#include <utility>

namespace quantbin::host {

/// Copies `rows` x `cols` cells of 4 or 8 bytes, contiguous within a row, into columns `pitch` bytes apart. A row has
/// 16 bytes or more.
void transpose_cells(const std::byte* cells, std::size_t cell_bytes, std::int64_t row_stride, std::size_t rows,
                     std::size_t cols, std::byte* columns, std::size_t pitch);

/// Turns floats or doubles at any alignment into keys, perhaps in place; returns how many were NaN.
template <class Key>
std::size_t floats_to_keys(const void* floats, std::span<Key> keys);

/// Turns signed integers of the keys' width, at any alignment, into keys.
template <class Key>
void integers_to_keys(const std::byte* integers, std::span<Key> keys);

/// Converts floats at any alignment.
void widen_floats(const std::byte* floats, std::span<double> doubles);

/// Writes `whole_units` of each weight.
void round_up_to_units(const double* weights, double units_per_weight, std::span<std::uint64_t> units);

/// Replaces each `key` by all ones, and returns how many there were.
template <class Key>
std::size_t mark_missing(std::span<Key> keys, Key key);

/// Moves the keys other than `key` to the front, in order, and returns their count.
template <class Key>
std::size_t drop_key(std::span<Key> keys, Key key);

template <class Weight>
struct DroppedKeys {
  std::size_t kept;
  Weight weight;  ///< Of those dropped.
};

/// The same with their weights, whose place may be the same or have as much room. `Weight` is `std::uint64_t`, whose
/// sum wraps, or `double`, whose sum is rounded the same by every instruction set.
template <class Key, class Weight>
DroppedKeys<Weight> drop_key(std::span<Key> keys, const Weight* weights, Weight* kept_weights, Key key);

/// Moves the keys of positive weight to the front, in order and with their weights, and returns their count.
template <class Key>
std::size_t drop_weightless(std::span<Key> keys, std::uint64_t* weights);

/// The least and the greatest key of positive weight.
std::pair<std::uint64_t, std::uint64_t> range_of_weighted(std::span<const std::uint64_t> keys, const double* weights);

/// How a key and its position share a word: the key less `least`, without its lowest bits, is above the position.
struct WordLayout {
  std::uint64_t least;
  int lost_bits;
  int position_bits;
};

/// Writes a word for each key of positive weight, in order, and returns their count. It needs room for all the keys.
template <class Key>
std::size_t make_words(std::span<const Key> keys, const double* weights, WordLayout layout, std::uint64_t* words);

/// Copies the rows whose side is 1 to `left` and those of 0 to `right`, in order, and returns how many went left. Each
/// needs room for all the rows. `left` may be at or before the rows themselves.
std::size_t split_rows(std::span<const std::uint64_t> rows, const std::uint8_t* sides, std::uint64_t* left,
                       std::uint64_t* right);

/// Writes each key's position, shifted right by `shift`, and returns the greatest key, or 0 if there is none.
template <class Key>
Key find_positions(std::span<const Key> keys, const detail::KeyRanges<Key>& ranges, int shift,
                   std::uint32_t* positions);

/// How many elements past its result a loop may overwrite, where it says so.
inline constexpr std::size_t spare_lanes = 80;

/// Writes the position of each distinct value among sorted keys, and then their number, and returns how many values
/// there are. It needs `spare_lanes`.
template <class Key>
std::size_t find_value_starts(std::span<const Key> sorted, std::uint32_t* starts);

template <class T>
struct Falls {
  std::size_t count;  ///< Of the numbers that are not above the one before.
  T greatest;
};

/// For `count` numbers like keys, at any alignment.
template <class T>
Falls<T> count_falls(const std::byte* numbers, std::size_t count);

/// `std::ranges::is_sorted`, which is several times slower.
template <class Key>
bool are_sorted(std::span<const Key> keys);

/// That of some checked weights.
detail::WeightRange range_of_weights(std::span<const double> weights);

/// Whether none is beyond the limits, or NaN.
bool doubles_within(std::span<const double> values, double least, double greatest);

/// The values that weigh more than the limit, given the rank below each and then the total. `Rank` is `double` or a
/// count of 32 bits. The sum is rounded in an order that depends on the instruction set. Unless `indices` is null it
/// gets each one's, and needs `spare_lanes`.
template <class Rank>
detail::HeavyValues find_heavier(std::span<const Rank> ranks, Rank limit, std::uint32_t* indices);

/// Writes `row_hash` of the rows from `first_row` on.
void hash_rows(std::uint64_t first_row, std::span<std::uint32_t> hashes);

struct HashedKeys {
  std::uint64_t sum = 0;
  std::size_t left_out = 0;
};

/// Sums `key_hash` times the row's hash. It leaves out keys of all ones, and counts them.
template <class Key>
HashedKeys hash_keys(std::span<const Key> keys, const std::uint32_t* row_hashes);

}  // namespace quantbin::host
