#pragma once

// Finding a key's bucket by arithmetic, where a search among thousands of pivots would take a dozen loads.
//
// The keys that a sample suggests are scaled to 32 bits and cut into equal segments. Each segment is divided evenly
// into as many buckets as its share of the sample earns it. Every step is monotone, so buckets are intervals of keys:
// a poor fit makes some of them too full, but never makes a count wrong.

#include <quantbin/algebra/sorted_run.hpp>

namespace quantbin::gpu {

inline constexpr std::uint32_t segment_bits = 9;
inline constexpr std::uint32_t segment_count = 1U << segment_bits;

/// Scales keys to 32 bits. It leaves out one stretch without data, such as the tiny magnitudes on both sides of a
/// float's zero, which are most of its keys.
template <class Key>
struct KeyScale {
  Key low;
  Key skip_from;
  Key skip_to;
  Key high;
  Key factor;

  [[nodiscard]] QUANTBIN_PORTABLE std::uint32_t position(Key key) const {
    const Key inside = detail::smaller(detail::larger(key, low), high);
    const Key offset = detail::smaller(inside, skip_from) + detail::larger(inside, skip_to) - (low + skip_to);
    return static_cast<std::uint32_t>(offset * factor >> (8 * sizeof(Key) - 32));
  }
};

/// `segments` holds each segment's first bucket in its low 16 bits, and its count of buckets in the high ones.
QUANTBIN_PORTABLE inline std::uint32_t bucket_at(std::uint32_t position, const std::uint32_t* segments) {
  const std::uint32_t segment = segments[position >> (32 - segment_bits)];
  return (segment & 0xffffU) +
         static_cast<std::uint32_t>(std::uint64_t{position << segment_bits} * (segment >> 16U) >> 32U);
}

template <class Key>
struct BucketMap {
  KeyScale<Key> scale;
  std::uint32_t effective_sample;  ///< The sampled values, less most of each run of ties.
  std::uint32_t only_ties;         ///< 1 if every sampled value came again, so that the column seems to have no others.
  std::uint32_t segments[segment_count];
};

/// A team's fit of a map to a sorted sample.
template <class Team, class Key>
class BucketFit {
 public:
  /// A light value may be sampled `chance_ties` times. Further ties earn no buckets, as one holds them all.
  QUANTBIN_PORTABLE BucketFit(const Team& team, const Key* sample, std::uint32_t size, std::uint32_t chance_ties)
      : team_(team), run_{sample, size}, chance_ties_(chance_ties) {}

  /// `before` is scratch that the team shares, of `segment_count` + 1 elements.
  QUANTBIN_PORTABLE void fit(std::uint32_t buckets, BucketMap<Key>& map, std::uint32_t* before) const {
    const detail::IndexRange part = detail::own_part(team_, run_.size);
    std::uint64_t own = 0;
    std::uint64_t rare = run_.size == 0 ? 1 : 0;
    for (std::uint64_t i = part.first; i < part.last; ++i) {
      own += counts(i) ? 1 : 0;
      const bool first = i == 0 || run_.keys[i - 1] != run_.keys[i];
      rare += first && (i + 1 == run_.size || run_.keys[i + 1] != run_.keys[i]) ? 1 : 0;
    }
    rare = team_.sum(rare);
    const auto total = static_cast<std::uint32_t>(team_.sum(own));
    const KeyScale<Key> scale = fit_scale(total);
    if (team_.member() == 0) {
      map.scale = scale;
      map.effective_sample = total;
      map.only_ties = rare == 0;
    }
    for (std::uint32_t s = team_.member(); s <= segment_count; s += Team::size) before[s] = total;
    team_.sync();
    auto passed = static_cast<std::uint32_t>(team_.sum_before(own));
    const auto segment_of = [&](std::uint64_t i) { return scale.position(run_.keys[i]) >> (32 - segment_bits); };
    for (std::uint64_t i = part.first; i < part.last; ++i) {
      for (std::uint32_t s = i == 0 ? 0 : segment_of(i - 1) + 1; s <= segment_of(i); ++s) before[s] = passed;
      passed += counts(i) ? 1 : 0;
    }
    team_.sync();
    deal_buckets(buckets, before, map.segments);
  }

  /// Gives each bucket its least sampled value as a pivot, or `no_pivot`. A value that the sample repeats is taken
  /// in preference, as it may be heavy, and is marked as `fixed`.
  QUANTBIN_PORTABLE void pick_pivots(const BucketMap<Key>& map, std::uint32_t count, Key* pivots,
                                     std::uint8_t* fixed) const {
    const KeyScale<Key> scale = map.scale;
    const auto bucket_of = [&](std::uint64_t i) { return bucket_at(scale.position(run_.keys[i]), map.segments); };
    const detail::IndexRange part = detail::own_part(team_, count);
    std::uint64_t at = detail::first_where(0, run_.size, [&](std::uint64_t i) { return bucket_of(i) >= part.first; });
    for (std::uint64_t bucket = part.first; bucket < part.last; ++bucket) {
      Key pivot = no_pivot;
      std::uint64_t most_ties = chance_ties_;
      while (at < run_.size && bucket_of(at) == bucket) {
        const std::uint64_t end = run_.tie_end(at);
        if (pivot == no_pivot || end - at > most_ties) pivot = run_.keys[at];
        most_ties = detail::larger(most_ties, end - at);
        at = end;
      }
      pivots[bucket] = pivot;
      fixed[bucket] = most_ties > chance_ties_;
    }
  }

  /// No key lies above it, so the bucket's values all join the gap before.
  static constexpr Key no_pivot = ~Key{0};

 private:
  /// A segment's density is estimated from about this many sampled values around it.
  static constexpr std::uint32_t neighbours = 80;
  /// A sample with fewer values than this leaves buckets to spare, which go to a wider range.
  static constexpr std::uint32_t few_values = 128;

  [[nodiscard]] QUANTBIN_PORTABLE bool counts(std::uint64_t i) const {
    return i < chance_ties_ || run_.keys[i - chance_ties_] != run_.keys[i];
  }

  /// The distance from a value to the next but one. The one between, typically a zero, keeps a position of its own.
  [[nodiscard]] QUANTBIN_PORTABLE Key stretch_after(std::uint64_t i) const {
    if (i + 1 == run_.size || run_.keys[i] == run_.keys[i + 1]) return 0;
    return run_.keys[detail::smaller(run_.tie_end(i + 1), run_.size - 1)] - run_.keys[i];
  }

  /// Margins on all sides leave room for the tails that the sample missed.
  [[nodiscard]] QUANTBIN_PORTABLE KeyScale<Key> fit_scale(std::uint32_t effective_sample) const {
    constexpr Key top = ~Key{0};
    if (run_.size == 0) return {0, 0, 0, top, 1};
    std::uint64_t longest = 0;
    std::uint64_t start = 0;
    for (std::uint64_t i = team_.member(); i < run_.size; i += Team::size) {
      const Key length = stretch_after(i);
      if (length <= longest) continue;
      longest = length;
      start = run_.keys[i];
    }
    auto skipped = static_cast<Key>(team_.max(longest));
    const auto from = static_cast<Key>(team_.max(longest == skipped ? start : std::uint64_t{0}));
    const Key first = run_.keys[0];
    const Key last = run_.keys[run_.size - 1];
    if (skipped == last - first) skipped = 0;
    const Key span = last - first - skipped;
    const Key outer = (effective_sample < few_values ? detail::smaller<Key>(span, top / 4) * 2 : span / 4) + 1;
    const Key inner = detail::smaller<Key>(span / 4 + 1, skipped / 2);
    const Key anchor = skipped == 0 ? first : from;
    KeyScale<Key> scale{first - detail::smaller(first, outer), anchor + inner, anchor + skipped - inner,
                        last + detail::smaller<Key>(top - last, outer), 1};
    scale.factor = top / (scale.high - scale.low - (scale.skip_to - scale.skip_from));
    return scale;
  }

  /// A segment's claim is its own count or, where the sample is thin, the mean count of those around it. One where
  /// the data ends is only partly filled, so it is taken to be nearly as dense as its fuller neighbour.
  QUANTBIN_PORTABLE void deal_buckets(std::uint32_t buckets, const std::uint32_t* before,
                                      std::uint32_t* segments) const {
    const std::uint32_t wanted = detail::smaller(std::uint32_t{neighbours}, before[segment_count] / 16 + 1);
    const auto claim = [&](std::uint64_t s) {
      const auto within = [&](std::uint64_t reach) {
        return before[detail::smaller<std::uint64_t>(s + reach + 1, segment_count)] -
               before[s - detail::smaller(s, reach)];
      };
      const auto reach = static_cast<std::uint32_t>(
          detail::first_where(0, segment_count, [&](std::uint64_t r) { return within(r) >= wanted; }));
      constexpr std::uint32_t unit = 256;
      const std::uint32_t around = detail::smaller(within(reach), wanted * 3 / 2) * unit / (2 * reach + 1);
      const std::uint32_t below = s == 0 ? 0 : before[s] - before[s - 1];
      const std::uint32_t fullest = detail::larger(below, within(1) - within(0) - below);
      return 1 +
             detail::larger(detail::larger(within(0) * unit, within(0) == 0 ? 0 : fullest * (unit * 4 / 5)), around);
    };
    const detail::IndexRange part = detail::own_part(team_, segment_count);
    std::uint64_t own = 0;
    for (std::uint64_t s = part.first; s < part.last; ++s) own += segments[s] = claim(s);
    const std::uint64_t total = team_.sum(own);
    std::uint64_t claimed = team_.sum_before(own);
    for (std::uint64_t s = part.first; s < part.last; ++s) {
      const std::uint64_t first = claimed * buckets / total;
      claimed += segments[s];
      segments[s] = static_cast<std::uint32_t>(first | (claimed * buckets / total - first) << 16U);
    }
    team_.sync();
  }

  Team team_;
  detail::SortedRun<const Key*> run_;
  std::uint32_t chance_ties_;
};

}  // namespace quantbin::gpu
