#pragma once

// Most keys only add 1 to their bucket. Counting those in a word apiece, a third of a bucket's size or less, lets the
// counts of a group of columns stay in the cache together.

#include <algorithm>
#include <array>
#include <memory_resource>
#include <quantbin/host/read/buckets.hpp>
#include <quantbin/host/read/simd_bins.hpp>
#include <quantbin/host/read/tile.hpp>
#include <span>
#include <vector>

namespace quantbin::host {

/// For each bucket, a count of keys that are above its least and have yet to be added to its total.
///
/// A key's *place* is its bucket and how far into that it lies, as `find_buckets` gives them. Above its count, a word
/// has a fraction that is at least that of the bucket's least key, so a key with a greater fraction is above that one.
class CompactCounts {
 public:
  explicit CompactCounts(std::pmr::memory_resource* memory) : words_(memory) {}
  CompactCounts(const CompactCounts& other)
      : words_(other.words_, other.words_.get_allocator()), unsettled_(other.unsettled_) {}
  CompactCounts& operator=(const CompactCounts&) = delete;
  ~CompactCounts() = default;

  [[nodiscard]] bool started() const { return !words_.empty(); }

  /// `find_places(keys, places)` is given at most `TileReader::piece_rows` keys at a time.
  template <class Key, class FindPlaces>
  void start(std::span<const detail::Bucket<Key, std::uint32_t>> buckets, const FindPlaces& find_places) {
    words_.resize(buckets.size());
    std::array<Key, TileReader::piece_rows> least;  // NOLINT(*-member-init)
    for (std::size_t first = 0; first < buckets.size(); first += least.size()) {
      const std::span<std::uint32_t> words = std::span(words_).subspan(first);
      const std::size_t size = std::min(least.size(), words.size());
      for (std::size_t i = 0; i < size; ++i) least[i] = buckets[first + i].least;
      find_places(std::span<const Key>(least.data(), size), words.data());
      for (std::size_t i = 0; i < size; ++i) {
        const bool empty = least[i] == ~Key{0};
        words[i] = empty ? ~count_mask : words[i] << count_bits;
      }
    }
  }

  /// Takes at most `TileReader::piece_rows` keys. Those that may be their bucket's least go to the bucket.
  template <class Key>
  void add(std::span<const Key> keys, const std::uint32_t* places,
           std::span<detail::Bucket<Key, std::uint32_t>> buckets) {
    if (unsettled_ + keys.size() > count_mask) settle(buckets);
    unsettled_ += keys.size();
    std::uint32_t* words = words_.data();
    std::array<std::uint32_t, TileReader::piece_rows> low_keys;  // NOLINT(*-member-init)
    std::size_t lows = 0;
#pragma GCC unroll 8
    for (std::size_t i = 0; i < keys.size(); ++i) {
      const std::uint32_t place = places[i];
      if (place << count_bits <= words[place >> bucket_fraction_bits]++) [[unlikely]] {
        __builtin_prefetch(&buckets[place >> bucket_fraction_bits]);
        low_keys[lows++] = static_cast<std::uint32_t>(i);
      }
    }
    for (const std::uint32_t i : std::span(low_keys).first(lows)) {
      const std::uint32_t bucket = places[i] >> bucket_fraction_bits;
      buckets[bucket].add(keys[i], 1);
      const std::uint32_t word = words[bucket] - 1;
      words[bucket] = std::min(word, places[i] << count_bits | (word & count_mask));
    }
  }

  /// Adds the counts to the totals of these buckets, or of others with the same map.
  template <class Bucket>
  void add_to(std::span<Bucket> buckets) const {
    for (std::size_t i = 0; i < words_.size(); ++i) buckets[i].weights[1] += words_[i] & count_mask;
  }

  /// Moves the counts to the buckets' totals.
  template <class Bucket>
  void settle(std::span<Bucket> buckets) {
    add_to(buckets);
    for (std::uint32_t& word : words_) word &= ~count_mask;
    unsettled_ = 0;
  }

 private:
  static constexpr int count_bits = 32 - bucket_fraction_bits;
  static constexpr std::uint32_t count_mask = (1U << count_bits) - 1;

  std::pmr::vector<std::uint32_t> words_;
  std::size_t unsettled_ = 0;  ///< Keys since the last `settle`, which no count can exceed.
};

}  // namespace quantbin::host
