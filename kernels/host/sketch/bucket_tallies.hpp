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
/// A key's *place* is its bucket and how far into that it lies, as `find_buckets` gives them. Above its count, a tally
/// has a fraction that is at least that of the bucket's least key, so a key with a greater fraction is above that one.
class BucketTallies {
 public:
  explicit BucketTallies(std::pmr::memory_resource* memory) : tallies_(memory) {}
  BucketTallies(const BucketTallies& other)
      : tallies_(other.tallies_, other.tallies_.get_allocator()), unsettled_(other.unsettled_) {}
  BucketTallies& operator=(const BucketTallies&) = delete;
  ~BucketTallies() = default;

  [[nodiscard]] bool started() const { return !tallies_.empty(); }

  /// `find_places(keys, places)` is given at most `TileReader::piece_rows` keys at a time.
  template <class Key, class FindPlaces>
  void start(std::span<const detail::Bucket<Key, std::uint32_t>> buckets, const FindPlaces& find_places) {
    tallies_.resize(buckets.size());
    std::array<Key, TileReader::piece_rows> least;  // NOLINT(*-member-init)
    for (std::size_t first = 0; first < buckets.size(); first += least.size()) {
      const std::span<std::uint32_t> tallies = std::span(tallies_).subspan(first);
      const std::size_t size = std::min(least.size(), tallies.size());
      for (std::size_t i = 0; i < size; ++i) least[i] = buckets[first + i].least;
      find_places(std::span<const Key>(least.data(), size), tallies.data());
      for (std::size_t i = 0; i < size; ++i) {
        const bool empty = least[i] == ~Key{0};
        tallies[i] = empty ? ~count_mask : tallies[i] << count_bits;
      }
    }
  }

  /// Takes at most `TileReader::piece_rows` keys. Those that may be their bucket's least go to the bucket.
  template <class Key>
  void add(std::span<const Key> keys, const std::uint32_t* places,
           std::span<detail::Bucket<Key, std::uint32_t>> buckets) {
    if (unsettled_ + keys.size() > count_mask) settle(buckets);
    unsettled_ += keys.size();
    std::uint32_t* tallies = tallies_.data();
    std::array<std::uint32_t, TileReader::piece_rows> low_keys;  // NOLINT(*-member-init)
    std::size_t lows = 0;
#pragma GCC unroll 8
    for (std::size_t i = 0; i < keys.size(); ++i) {
      const std::uint32_t place = places[i];
      if (place << count_bits <= tallies[place >> bucket_fraction_bits]++) [[unlikely]] {
        __builtin_prefetch(&buckets[place >> bucket_fraction_bits]);
        low_keys[lows++] = static_cast<std::uint32_t>(i);
      }
    }
    for (const std::uint32_t i : std::span(low_keys).first(lows)) {
      const std::uint32_t bucket = places[i] >> bucket_fraction_bits;
      buckets[bucket].add(keys[i], 1);
      const std::uint32_t tally = tallies[bucket] - 1;
      tallies[bucket] = std::min(tally, places[i] << count_bits | (tally & count_mask));
    }
  }

  /// Adds the counts to the totals of these buckets, or of others with the same map.
  template <class Bucket>
  void add_to(std::span<Bucket> buckets) const {
    for (std::size_t i = 0; i < tallies_.size(); ++i) buckets[i].total += tallies_[i] & count_mask;
  }

  /// Moves the counts to the buckets' totals.
  template <class Bucket>
  void settle(std::span<Bucket> buckets) {
    add_to(buckets);
    for (std::uint32_t& tally : tallies_) tally &= ~count_mask;
    unsettled_ = 0;
  }

 private:
  static constexpr int count_bits = 32 - bucket_fraction_bits;
  static constexpr std::uint32_t count_mask = (1U << count_bits) - 1;

  std::pmr::vector<std::uint32_t> tallies_;
  std::size_t unsettled_ = 0;  ///< Keys since the last `settle`, which no count can exceed.
};

}  // namespace quantbin::host
