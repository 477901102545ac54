#pragma once

// The bucket sketch. Arithmetic that keeps order sends each key to a bucket, so buckets are intervals and their
// weights give exact ranks. A bucket keeps its least key, which becomes an entry of the summary, and the rest of its
// weight is the gap after that entry. Updates commute, so neither row order nor threads change the result.

#include <array>
#include <quantbin/algebra/summary_ops.hpp>

namespace quantbin::detail {

/// Maps keys to 32-bit *positions*, in order, by laying a few ranges of keys end to end. That leaves out what is
/// empty, such as the exponents between a float column's negative and positive values.
template <class Key>
struct KeyRanges {
  static constexpr std::uint32_t most = 4;

  Key low[most]{};   // NOLINT(*-avoid-c-arrays)
  Key high[most]{};  // NOLINT(*-avoid-c-arrays)
  std::uint32_t count = 0;
  std::uint32_t shift = 0;  ///< Brings the ranges' total width up to a key's top bit.

  [[nodiscard]] std::uint32_t position(Key key) const {
    Key sum = 0;
    for (std::uint32_t r = 0; r < count; ++r) sum += smaller(larger(key, low[r]), high[r]) - low[r];
    return static_cast<std::uint32_t>(static_cast<Key>(sum << shift) >> (8 * sizeof(Key) - 32));
  }
};

/// Maps positions to buckets. Each of 128 equal *segments* is divided evenly into its own number of buckets.
template <class Key>
struct BucketMap {
  static constexpr std::uint32_t segments = 128;
  static constexpr std::uint32_t segment_shift = 25;

  KeyRanges<Key> ranges;
  std::uint32_t buckets = 0;
  std::uint64_t parts[segments]{};  // NOLINT(*-avoid-c-arrays)
  /// A segment's first bucket, less what the multiplication gives for its first position; wrapping.
  std::uint64_t base[segments]{};  // NOLINT(*-avoid-c-arrays)
  /// One more bucket starts after this key, so that a frequent value is its bucket's least and has its own weight.
  Key before_split[segments]{};  // NOLINT(*-avoid-c-arrays)

  bool has_splits = false;

  /// If keys crowd into small parts of some segments, as narrow clusters do, positions are first *stretched*: a coarser
  /// map, whose `divisions` these are, gives each a bucket and a fraction of 16 bits, which are the new position.
  std::array<std::uint32_t, segments> stretches{};
  bool is_stretched = false;

  [[nodiscard]] std::uint32_t position(Key key) const {
    const std::uint32_t plain = ranges.position(key);
    if (!is_stretched) return plain;
    const std::uint32_t stretch = stretches[plain >> segment_shift];
    const std::uint64_t within = std::uint64_t{plain << (32 - segment_shift)} * (stretch << 16U);
    return (stretch & 0xffff'0000U) + static_cast<std::uint32_t>(within >> 32U);
  }

  /// For `find_buckets`, if there are fewer than 2^16 buckets.
  [[nodiscard]] std::array<std::uint32_t, segments> divisions() const {
    std::array<std::uint32_t, segments> all{};
    for (std::uint32_t s = 0; s < segments; ++s)
      all[s] = static_cast<std::uint32_t>((base[s] + s * parts[s]) << 16U | parts[s]);
    return all;
  }

  [[nodiscard]] std::uint64_t bucket(Key key) const {
    const std::uint64_t own = position(key);
    const std::uint64_t segment = own >> segment_shift;
    return ((own * parts[segment]) >> segment_shift) + base[segment] + (before_split[segment] < key ? 1 : 0);
  }
};

/// A key's slot in a hash table of 2^(64 - `shift`) slots.
inline std::size_t home_slot(std::uint64_t key, int shift) { return (key * 0x9e3779b97f4a7c15U) >> shift; }

/// `Weight` is an unsigned integer: a count of rows, or weight in fixed point.
template <class Key, class Weight>
struct Bucket {
  Key least = ~Key{0};
  /// That of `least`, and that of the greater keys. A comparison picks one, where two members would need a branch.
  std::array<Weight, 2> weights{};

  [[nodiscard]] Weight ties() const { return weights[0]; }
  [[nodiscard]] Weight rest() const { return weights[1]; }
  [[nodiscard]] Weight total() const { return weights[0] + weights[1]; }

  /// Takes a positive weight. It has no branch, and so suits keys that are often below `least`.
  void add(Key key, Weight weight) {
    const Key old = least;
    const Weight displaced = weights[0] & (0 - Weight{key < old});
    const Weight above = weight & (0 - Weight{old < key});
    weights = {weights[0] - displaced + weight - above, weights[1] + displaced + above};
    least = key < old ? key : old;
  }

  /// The same, but quicker if `key` is seldom below `least`.
  void add_seldom_less(Key key, Weight weight) {
    const Key old = least;
    if (key < old) [[unlikely]] {
      weights = {0, total()};
      least = key;
    }
    weights[old < key ? 1 : 0] += weight;
  }

  /// `other` may be empty.
  void add(const Bucket& other) {
    add(other.least, other.ties());
    weights[1] += other.rest();
  }
};

/// What decides whether buckets make a good enough summary. Weights are in the buckets' own units.
struct BucketTotals {
  std::uint64_t filled = 0;
  std::uint64_t weight = 0;
  std::uint64_t widest_gap = 0;
  double share = 0;  ///< A lower bound on the even share.
};

/// The buckets may be in any order.
template <class Team, class Key, class Weight>
BucketTotals total_buckets(const Team& team, const Bucket<Key, Weight>* buckets, std::uint64_t size,
                           std::uint32_t max_bin) {
  BucketTotals own;
  std::uint64_t most_ties = 0;
  for (std::uint64_t i = team.member(); i < size; i += Team::size) {
    own.filled += buckets[i].total() != 0 ? 1 : 0;
    own.weight += buckets[i].total();
    own.widest_gap = larger<std::uint64_t>(own.widest_gap, buckets[i].rest());
    most_ties = larger<std::uint64_t>(most_ties, buckets[i].ties());
  }
  BucketTotals totals{team.sum(own.filled), team.sum(own.weight), team.max(own.widest_gap)};
  if (totals.filled <= max_bin) return totals;
  most_ties = team.max(most_ties);
  const double share = even_share(team, static_cast<double>(totals.weight), max_bin, [&](double limit) {
    const auto whole_limit = static_cast<std::uint64_t>(limit);
    std::uint64_t count = 0;
    std::uint64_t weight = 0;
    for (std::uint64_t i = team.member(); most_ties > whole_limit && i < size; i += Team::size) {
      const std::uint64_t heavy = buckets[i].ties() > whole_limit ? 1 : 0;
      count += heavy;
      weight += buckets[i].ties() * heavy;
    }
    return HeavyValues{count, static_cast<double>(weight)};
  });
  // The bound assumes that no heavy value hides in a gap.
  if (static_cast<double>(totals.widest_gap) <= share) totals.share = share;
  return totals;
}

/// Writes the summary of rising buckets, in which a weight of 1 stands for `unit`, and returns its size. Ranks are
/// exact up to 2^53 units, but for those of `greatest`, the greatest key counted. `out` needs room for the filled
/// buckets and one more.
template <class Key, class Weight>
std::uint64_t summarize_buckets(const Bucket<Key, Weight>* buckets, std::uint64_t size, Key greatest, double unit,
                                SummaryEntry* out) {
  const auto scaled = [unit](std::uint64_t units) {
    return static_cast<double>(static_cast<std::int64_t>(units)) * unit;
  };
  std::uint64_t count = 0;
  std::uint64_t rank = 0;
  for (std::uint64_t i = 0; i < size; ++i) {
    const Bucket<Key, Weight> bucket = buckets[i];
    const double below = scaled(rank);
    const double through = scaled(rank + bucket.ties());
    out[count] = {bucket.least, below, through, through - below};
    count += bucket.total() != 0 ? 1 : 0;
    rank += bucket.total();
  }
  if (count == 0 || out[count - 1].key >= greatest) return count;
  out[count] = {greatest, out[count - 1].rmax, scaled(rank), 0};
  return count + 1;
}

}  // namespace quantbin::detail
