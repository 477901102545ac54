#pragma once

// Exact mode's one bulk operation: counting values into *buckets*, narrow ranges of keys. Everything is an integer
// sum or a maximum, so no order of rows, threads or ranks changes the result.

#include <cstdint>
#include <quantbin/api/batch.hpp>
#include <quantbin/api/cuts_view.hpp>
#include <vector>

namespace quantbin::detail {

/// A bucket is these 64-bit words, all zero while it is empty. Only values of positive weight are counted.
struct BucketWord {
  static constexpr std::uint64_t count = 0;
  static constexpr std::uint64_t not_least = 1;  ///< The least key, complemented, so that it too is a maximum.
  static constexpr std::uint64_t greatest = 2;
  static constexpr std::uint64_t weight = 3;  ///< The first of `WeightScale::limbs`, lowest first.
};

/// How weights are summed without rounding: as integers, in units of 2^`unit`.
struct WeightScale {
  std::int32_t unit = 0;
  std::uint32_t limbs = 0;  ///< 0 if all positive weights are equal, so that counts serve.
  bool all_one = false;     ///< Whether they are all 1, so that even sums of doubles are exact.

  [[nodiscard]] QUANTBIN_PORTABLE std::uint64_t bucket_words() const { return BucketWord::weight + limbs; }
};

/// Keys `low` to `low + span` of one feature, to be counted in buckets 2^`shift` keys wide. If `room` is not 0 they
/// are instead written to that many records, and one bucket counts them.
struct Window {
  std::uint64_t low = 0;
  std::uint64_t span = 0;
  std::uint64_t first_bucket = 0;
  std::uint64_t first_record = 0;
  std::uint32_t shift = 0;
  std::uint32_t room = 0;

  [[nodiscard]] std::uint64_t buckets() const { return room != 0 ? 1 : (span >> shift) + 1; }
};

/// A value that is written out.
struct alignas(16) KeyRecord {
  double weight;
  std::uint64_t key;
};

/// What one pass is to count.
struct CountPlan {
  std::vector<std::uint32_t> offsets{0};  ///< Feature f has windows offsets[f] to offsets[f + 1], rising and disjoint.
  std::vector<Window> windows{};
  std::vector<FeatureType> types{};
  WeightScale scale{};
  std::uint64_t records = 0;
  std::uint64_t buckets = 0;
  /// If not 0, bucket f weighs the sparse rows that store feature f, and the bucket after those all sparse rows.
  std::uint64_t row_buckets = 0;

  [[nodiscard]] std::uint64_t words() const { return buckets * scale.bucket_words(); }

  [[nodiscard]] std::vector<std::uint64_t> lows() const {
    std::vector<std::uint64_t> keys;
    keys.reserve(windows.size());
    for (const Window& window : windows) keys.push_back(window.low);
    return keys;
  }
};

/// Updates to words that no other thread touches.
struct Unshared {
  static std::uint64_t add(std::uint64_t* word, std::uint64_t amount) {
    const std::uint64_t old = *word;
    *word = old + amount;
    return old;
  }
  static void raise(std::uint64_t* word, std::uint64_t value) { *word = *word < value ? value : *word; }
};

/// Adds `low + high x 2^64` at the given limb. Each carry is made by the addition that caused it, so atomic
/// additions in any order give the same sum.
#ifdef __CUDACC__
#pragma nv_exec_check_disable
#endif
template <class Update>
QUANTBIN_PORTABLE void add_at_limb(std::uint64_t* bucket, WeightScale scale, std::uint32_t limb, std::uint64_t low,
                                   std::uint64_t high) {
  for (; limb < scale.limbs && (low | high) != 0; ++limb) {
    const std::uint64_t old = Update::add(bucket + BucketWord::weight + limb, low);
    low = high + (old + low < old ? 1 : 0);
    high = 0;
  }
}

/// Counts a positive weight. Bits beyond the scale, which only a changed source has, are dropped.
#ifdef __CUDACC__
#pragma nv_exec_check_disable
#endif
template <class Update>
QUANTBIN_PORTABLE void add_weight(std::uint64_t* bucket, WeightScale scale, double weight) {
  Update::add(bucket + BucketWord::count, 1);
  if (scale.limbs == 0) return;
  const Magnitude exact = decode(bit_copy<std::uint64_t>(weight), Domain::f64);
  const int place = exact.exponent - scale.unit;
  if (place <= -64) return;
  const std::uint64_t bits = place < 0 ? exact.mantissa >> -place : exact.mantissa;
  const auto shift = static_cast<std::uint32_t>(place < 0 ? 0 : place);
  add_at_limb<Update>(bucket, scale, shift / 64, bits << (shift % 64), (bits >> 1U) >> (63 - shift % 64));
}

#ifdef __CUDACC__
#pragma nv_exec_check_disable
#endif
template <class Update>
QUANTBIN_PORTABLE void add_value(std::uint64_t* bucket, WeightScale scale, std::uint64_t key, double weight) {
  Update::raise(bucket + BucketWord::not_least, ~key);
  Update::raise(bucket + BucketWord::greatest, key);
  add_weight<Update>(bucket, scale, weight);
}

inline void add_bucket(std::uint64_t* bucket, WeightScale scale, const std::uint64_t* other) {
  Unshared::add(bucket + BucketWord::count, other[BucketWord::count]);
  Unshared::raise(bucket + BucketWord::not_least, other[BucketWord::not_least]);
  Unshared::raise(bucket + BucketWord::greatest, other[BucketWord::greatest]);
  for (std::uint32_t limb = 0; limb < scale.limbs; ++limb) {
    add_at_limb<Unshared>(bucket, scale, limb, other[BucketWord::weight + limb], 0);
  }
}

/// Where a pass puts its counts.
struct CountTarget {
  std::uint64_t* buckets;
  std::uint64_t* cursors;  ///< The buckets that count records. Threads with buckets of their own still share these.
  KeyRecord* records;
  WeightScale scale;

  [[nodiscard]] QUANTBIN_PORTABLE std::uint64_t* bucket(std::uint64_t index) const {
    return buckets + index * scale.bucket_words();
  }

  /// Counts a value of positive weight, if it is in the window.
#ifdef __CUDACC__
#pragma nv_exec_check_disable
#endif
  template <class Update, class SharedUpdate>
  QUANTBIN_PORTABLE void count(const Window& window, std::uint64_t key, double weight) const {
    const std::uint64_t offset = key - window.low;
    if (offset > window.span) return;
    if (window.room == 0) {
      add_value<Update>(bucket(window.first_bucket + (offset >> window.shift)), scale, key, weight);
      return;
    }
    const std::uint64_t slot =
        SharedUpdate::add(cursors + window.first_bucket * scale.bucket_words() + BucketWord::count, 1);
    if (slot < window.room) records[window.first_record + slot] = {weight, key};
  }
};

}  // namespace quantbin::detail
