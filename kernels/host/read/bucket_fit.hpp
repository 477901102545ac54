#pragma once

// Fits the maps of buckets.hpp to a sorted sample. A bad fit costs time, never accuracy: the counts are checked.

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <optional>
#include <quantbin/host/read/buckets.hpp>
#include <span>
#include <tuple>

namespace quantbin::detail {

/// Ranges around some rising keys, of which there is at least one. They leave out the widest gaps, and reach beyond
/// the keys at each end by 2^-`margin_shift` of the width that is left.
template <class Key>
KeyRanges<Key> fit_ranges(std::span<const Key> keys, int margin_shift) {
  const auto gap_before = [&](std::size_t i) -> Key { return i == 0 ? 0 : keys[i] - keys[i - 1]; };
  std::array<std::size_t, KeyRanges<Key>::most> starts{};  // After the widest gaps, widest first; the last stays 0.
  const auto widest = std::span(starts).first(starts.size() - 1);
  for (std::size_t i = 1; i < keys.size(); ++i) {
    if (gap_before(i) <= gap_before(widest.back())) continue;
    widest.back() = i;
    for (std::size_t at = widest.size() - 1; at > 0 && gap_before(i) > gap_before(widest[at - 1]); --at) {
      std::swap(widest[at], widest[at - 1]);
    }
  }
  // Each range costs time for every key, so only a gap that is as wide as all that the narrower ones leave is cut out.
  KeyRanges<Key> ranges{.count = 1};
  Key width = keys.back() - keys.front();
  Key rest = width;
  for (std::uint32_t g = 0; g < widest.size() && widest[g] != 0; ++g) {
    rest -= gap_before(widest[g]);
    if (gap_before(widest[g]) < rest || rest == 0) continue;
    ranges.count = g + 2;
    width = rest;
  }
  starts[ranges.count - 1] = 0;
  std::ranges::fill(std::span(starts).subspan(ranges.count), keys.size());  // The unused ones sort last.
  std::ranges::sort(starts);
  const Key margin = (width >> margin_shift) + 1;
  Key total = 0;
  for (std::uint32_t r = 0; r < ranges.count; ++r) {
    const bool last = r + 1 == ranges.count;
    const Key high = last ? keys.back() : keys[starts[r + 1] - 1];
    ranges.low[r] = keys[starts[r]] - std::min<Key>(margin, r == 0 ? keys.front() : gap_before(starts[r]) / 2);
    ranges.high[r] = high + std::min<Key>(margin, last ? static_cast<Key>(~high) : gap_before(starts[r + 1]) / 2);
    total += ranges.high[r] - ranges.low[r];
  }
  ranges.shift = static_cast<std::uint32_t>(std::countl_zero(total));
  return ranges;
}

/// A sample's distinct keys, rising, and how often each was drawn.
template <class Key>
struct DistinctSample {
  std::span<const Key> keys;
  const std::uint32_t* counts;

  /// Chao's estimate of the number of distinct values in the column. It is low if many of them are rare.
  [[nodiscard]] double likely_values() const {
    const auto once = static_cast<double>(std::count(counts, counts + keys.size(), 1U));
    const auto twice = static_cast<double>(std::count(counts, counts + keys.size(), 2U));
    return static_cast<double>(keys.size()) + once * (once - 1) / (2 * (twice + 1));
  }

  /// The even share, in draws; 0 if there are at most `max_bin` keys.
  [[nodiscard]] double share(std::uint32_t max_bin) const {
    if (keys.size() <= max_bin) return 0;
    const auto heavier_than = [&](double limit) {
      std::uint64_t count = 0;
      std::uint64_t draws = 0;
      for (std::size_t i = 0; i < keys.size(); ++i) {
        const std::uint32_t heavy = counts[i] > static_cast<std::uint32_t>(limit) ? 1 : 0;
        count += heavy;
        draws += std::uint64_t{heavy} * counts[i];
      }
      return HeavyValues{count, static_cast<double>(draws)};
    };
    return even_share(Solo(), heavier_than(0).weight, max_bin, heavier_than);
  }
};

/// Moves the distinct keys of a sorted sample, which is not empty, to its front. `counts` has room for one of each.
template <class Key>
DistinctSample<Key> fold_sample(std::span<Key> sample, std::uint32_t* counts) {
  std::size_t last = 0;
  std::uint32_t run = counts[0] = 1;
  for (std::size_t i = 1; i < sample.size(); ++i) {
    const bool same = sample[i] == sample[i - 1];
    last += same ? 0 : 1;
    counts[last] = run = (same ? run : 0) + 1;
    sample[last] = sample[i];
  }
  return {sample.first(last + 1), counts};
}

/// The mean number of keys to aim for in a bucket, so that among thousands none is likely to get over `limit`.
/// It allows for chance, which matters in short columns, and for error in the fit, which matters in long ones.
inline double safe_load(double limit) {
  const double root = std::sqrt(limit + 5) - 2.55;
  return std::min(root * root, 0.55 * limit);
}

/// How many buckets each of a map's segments needs.
struct SegmentNeeds {
  std::array<double, BucketMap<std::uint32_t>::segments> parts{};
  double total = 0;
  double if_even = 0;  ///< What the total would be if keys were spread evenly within each segment.
};

/// For `fit_buckets`, whose map has its positions, and here gets its splits.
template <class Key>
SegmentNeeds weigh_segments(DistinctSample<Key> sample, double load, BucketMap<Key>& map, std::uint32_t* positions) {
  constexpr std::uint32_t segments = BucketMap<Key>::segments;
  constexpr std::uint32_t shift = BucketMap<Key>::segment_shift;
  constexpr double segment_width = 1U << shift;
  const std::size_t size = sample.keys.size();
  for (std::size_t i = 0; i < size; ++i) positions[i] = map.position(sample.keys[i]);
  // However frequent a value is, it needs only to be apart from its neighbours.
  const auto most_draws = static_cast<std::uint32_t>(2 * load) + 1;
  const std::uint32_t least_split_draws = std::max(most_draws / 4, 3U);
  const auto draws = [&](std::size_t i) { return std::min(sample.counts[i], most_draws); };

  std::array<double, segments> wanted{};  // Buckets.
  std::array<std::uint32_t, segments> own_draws{};
  std::array<std::uint32_t, segments> split_count{};
  std::ranges::fill(map.before_split, ~Key{0});
  for (std::size_t i = 0; i < size; ++i) {
    const std::uint32_t segment = positions[i] >> shift;
    own_draws[segment] += draws(i);
    if (sample.counts[i] <= std::max(split_count[segment], least_split_draws - 1)) continue;
    split_count[segment] = sample.counts[i];
    map.before_split[segment] = sample.keys[i] - (sample.keys[i] != 0 ? 1 : 0);
    map.has_splits = true;
  }
  for (std::size_t i = 1; i < size; ++i) {
    const std::uint32_t segment = positions[i] >> shift;
    if (sample.counts[i] <= most_draws + 1 || map.before_split[segment] == sample.keys[i] - 1) continue;
    wanted[segment] = std::max(wanted[segment], segment_width / std::max(positions[i] - positions[i - 1], 1U));
  }
  // A segment's keys may crowd into a part of it, so it is divided for the densest window of keys that touches it.
  const std::size_t window = std::clamp<std::size_t>(size / 24, 32, 128);
  for (std::size_t first = 0; first + 1 < size; first += window / 2) {
    const std::size_t last = std::min(first + window, size - 1);
    std::uint32_t sum = 0;
    for (std::size_t i = first; i < last; ++i) sum += draws(i);
    const double parts = sum / load * segment_width / std::max(positions[last] - positions[first], 1U);
    for (std::uint32_t s = positions[first] >> shift; s <= positions[last] >> shift; ++s) {
      wanted[s] = std::max(wanted[s], parts);
    }
    if (last + 1 == size) break;
  }

  const int key_bits = static_cast<int>(8 * sizeof(Key) - 32 + shift - map.ranges.shift);
  const double keys_in_segment = map.is_stretched ? segment_width : std::ldexp(1, key_bits);
  SegmentNeeds needs;
  for (std::uint32_t s = 0, last = map.position(~Key{0}) >> shift; s <= last; ++s) {
    // A segment that drew little may have been unlucky, or may hold the end of its neighbour's slope.
    const double unlucky = (own_draws[s] + 2 * std::sqrt(own_draws[s]) + 5) / load;
    const double beside = std::max(wanted[s == 0 ? 0 : s - 1], wanted[std::min(s + 1, segments - 1)]) / 2;
    needs.parts[s] = std::ceil(std::min(std::max({wanted[s], unlucky, beside}), keys_in_segment));
    needs.total += needs.parts[s] + 1;
    needs.if_even += unlucky;
  }
  return needs;
}

/// A map in which no bucket should get over `load` of the sample's draws, besides those of its least key; none if that
/// takes more than `most_buckets`. `positions` is scratch, with an element for each key.
template <class Key>
std::optional<BucketMap<Key>> fit_buckets(DistinctSample<Key> sample, double load, std::uint32_t most_buckets,
                                          std::uint32_t* positions) {
  constexpr std::uint32_t segments = BucketMap<Key>::segments;
  BucketMap<Key> map{.ranges = fit_ranges(sample.keys, 2)};
  SegmentNeeds needs = weigh_segments(sample, load, map, positions);
  // Stretching costs time for every key, so it must spare many buckets.
  if (needs.total > std::max(2.5 * needs.if_even, std::min(most_buckets / 2.0, 8192.0))) {
    BucketMap<Key> stretched{.ranges = map.ranges, .is_stretched = true};
    for (std::uint32_t s = 0, first = 0; s < segments; ++s) {
      const auto width = static_cast<std::uint32_t>(needs.parts[s] / needs.total * 65'000) + 1;
      stretched.stretches[s] = first << 16U | width;
      first += width;
    }
    const SegmentNeeds fewer = weigh_segments(sample, load, stretched, positions);
    if (fewer.total < needs.total / 1.5) std::tie(map, needs) = std::tie(stretched, fewer);
  }
  if (needs.total > most_buckets) return std::nullopt;
  for (std::uint32_t s = 0; s < segments && needs.parts[s] != 0; ++s) {
    map.parts[s] = static_cast<std::uint64_t>(needs.parts[s]);
    map.base[s] = map.buckets - s * map.parts[s];
    map.buckets += static_cast<std::uint32_t>(map.parts[s]) + 1;
  }
  return map;
}

}  // namespace quantbin::detail
