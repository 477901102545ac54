#include <array>
#include <cmath>
#include <limits>
#include <numeric>
#include <quantbin/algebra/sorted_run.hpp>
#include <quantbin/host/read/sample.hpp>
#include <quantbin/host/read/simd_bins.hpp>
#include <quantbin/host/read/simd_symbols.hpp>
#include <quantbin/host/read/tile.hpp>
#include <quantbin/host/sketch/bucket_select.hpp>
#include <quantbin/host/sketch/interleaved.hpp>
#include <utility>

namespace quantbin::host {
namespace {

constexpr std::size_t most_selected_buckets = std::numeric_limits<std::uint16_t>::max();

/// About how many buckets to divide a run into; 0 if it is too short for that to pay.
template <class Key>
std::size_t buckets_for(RawRun<Key> run, std::uint32_t max_bin) {
  const std::size_t bins = std::max(max_bin, 128U);  // The fit costs as much for fewer.
  const std::size_t buckets = std::min({run.keys.size() / 6, 48 * bins, most_selected_buckets / 2});
  // About three buckets are sorted for every two bins. The dearer a sort is, the sooner that pays.
  const std::size_t least_for_bin = run.weights != nullptr ? 8 : sizeof(Key) == 8 ? 14 : 30;
  return buckets < least_for_bin * bins ? 0 : buckets;
}

/// Writes the bucket of each key.
template <class Key>
void find_buckets_of(std::span<const Key> keys, const detail::BucketMap<Key>& map, std::uint16_t* buckets) {
  const auto divisions = map.divisions();
  std::array<std::uint32_t, 1024> positions;  // NOLINT(*-member-init)
  std::array<std::uint32_t, 1024> places;     // NOLINT(*-member-init)
  for (std::size_t done = 0; done < keys.size(); done += positions.size()) {
    const std::size_t count = std::min(positions.size(), keys.size() - done);
    find_positions(keys.subspan(done, count), map, places.data(), positions.data());
    find_buckets({positions.data(), count}, divisions.data(), places.data(), 0);
    narrow_bins({places.data(), count}, buckets + done);
  }
}

/// Returns the weight below each bucket, and then the total.
template <class Rank>
const Rank* ranks_of(const Rank* sums, std::size_t buckets, Buffer<Rank, Host>& room) {
  Rank* ranks = room.ensure(buckets + 1);
  ranks[0] = 0;
  std::partial_sum(sums, sums + buckets, ranks + 1);
  return ranks;
}

}  // namespace

template <class Key>
std::optional<detail::BucketMap<Key>> BucketSelector::divide(RawRun<Key> run, std::uint32_t max_bin,
                                                             std::size_t buckets) {
  const std::size_t size = run.keys.size();
  const std::size_t draws = std::clamp<std::size_t>(size / 64, 768, 2048);
  if (run.weights == nullptr && are_sorted<Key>(run.keys)) return std::nullopt;
  const detail::DistinctSample<Key> distinct = sample_keys<Key>(run.keys, draws, sample_);
  const std::uint32_t most_ties = *std::max_element(distinct.counts, distinct.counts + distinct.keys.size());
  if (most_ties > 3 + 3 * draws / (2 * max_bin) || distinct.likely_values() < 4.0 * max_bin) return std::nullopt;
  // The fit errs toward more buckets, by about half.
  const double load = 1.5 * static_cast<double>(draws) / static_cast<double>(buckets);
  const std::optional<detail::BucketMap<Key>> map = detail::fit_buckets(
      distinct, load, static_cast<std::uint32_t>(std::min(size / 2, most_selected_buckets)), places_.ensure(draws));
  if (map) find_buckets_of<Key>(run.keys, *map, bucket_of_.ensure(size));
  return map;
}

// An aim in the lower half of a bucket is nearest to one of its own values. One in the upper half may be nearest to
// the first value of the next. A bucket that weighs more than a share holds an aim, so no heavy value is missed.
template <class Rank>
void BucketSelector::choose_buckets(std::span<Rank> sums, const Rank* ranks, std::uint32_t max_bin) {
  const std::size_t buckets = sums.size() - 1;
  std::uint8_t* wanted = wanted_.ensure(buckets);
  std::fill_n(wanted, buckets, 0);
  const auto want_from = [&](std::size_t bucket) {
    while (bucket < buckets && sums[bucket] == 0) ++bucket;
    if (bucket < buckets) wanted[bucket] = 1;
  };
  std::size_t at = 0;
  for (std::uint32_t bin = 1; bin < max_bin; ++bin) {
    const Rank aim = ranks[buckets] * bin;  // Times `max_bin`, so that counts compare without rounding.
    at = detail::gallop(at, buckets - 1, [&](std::uint64_t bucket) { return ranks[bucket + 1] * max_bin > aim; });
    wanted[at] = 1;
    if (2 * aim > (ranks[at] + ranks[at + 1]) * max_bin) want_from(at + 1);
  }
  want_from(0);
  for (at = buckets - 1; sums[at] == 0;) --at;
  wanted[at] = 1;
  Rank left_out = 0;
  for (std::size_t bucket = 0; bucket < buckets; ++bucket) {
    left_out += std::exchange(sums[bucket], left_out) * (1U - wanted[bucket]);
  }
  sums[buckets] = left_out;
}

template <class Key>
std::optional<RawRun<Key>> BucketSelector::take(RawRun<Key> run) {
  const std::size_t size = run.keys.size();
  const std::uint16_t* bucket_of = bucket_of_.data();
  const std::uint8_t* wanted = wanted_.data();
  std::uint32_t* places = places_.ensure(size);
  std::size_t taken = 0;
#pragma GCC unroll 8
  for (std::size_t i = 0; i < size; ++i) {
    places[taken] = static_cast<std::uint32_t>(i);
    taken += wanted[bucket_of[i]];
  }
  if (taken > size / 4 * 3) return std::nullopt;
  const std::span keys(reinterpret_cast<Key*>(keys_.ensure(taken)), taken);
  double* weights = run.weights == nullptr ? nullptr : weights_.ensure(taken);
  for (std::size_t i = 0; i < taken; ++i) keys[i] = run.keys[places[i]];
  for (std::size_t i = 0; weights != nullptr && i < taken; ++i) weights[i] = run.weights[places[i]];
  return RawRun<Key>{keys, weights};
}

template <class Key, class Values, class Rank>
Rank BucketSelector::rank_in_run(const Values& values, const detail::BucketMap<Key>& map, const Rank* sums,
                                 Rank* ranks) {
  std::uint16_t* bucket_of = bucket_of_.data();
  find_buckets_of<Key>({values.keys, values.starts[values.size]}, map, bucket_of);
  Rank heaviest = 0;
  for (std::size_t i = 0; i < values.size; ++i) {
    ranks[i] = values.rank(i) + sums[bucket_of[values.starts[i]]];
    heaviest = std::max(heaviest, values.rank(i + 1) - values.rank(i));
  }
  ranks[values.size] = values.weight() + sums[map.buckets];
  return heaviest;
}

template <class Key>
std::optional<DistinctValues<Key>> BucketSelector::select(RawRun<Key> run, std::uint32_t max_bin,
                                                          Summarizer& summarizer) {
  const std::size_t buckets = buckets_for(run, max_bin);
  if (buckets == 0) return std::nullopt;
  const std::optional<detail::BucketMap<Key>> map = divide(run, max_bin, buckets);
  if (!map) return std::nullopt;
  const std::size_t size = run.keys.size();
  const std::uint16_t* bucket_of = bucket_of_.data();
  double* sums = sums_.ensure(map->buckets + 1);
  if (const double* weights = run.weights) {
    std::fill_n(sums, map->buckets, 0);
    interleaved(size, [=](std::size_t i) { sums[bucket_of[i]] += weights[i]; });
  } else {
    std::uint32_t* counts = places_.ensure(map->buckets);
    std::fill_n(counts, map->buckets, 0);
    interleaved(size, [=](std::size_t i) { ++counts[bucket_of[i]]; });
    std::copy_n(counts, map->buckets, sums);
  }
  const double* below = ranks_of(sums, map->buckets, ranks_);
  const double total = below[map->buckets];
  if (!(total > 1e-250 && total < 1e250)) return std::nullopt;
  choose_buckets(std::span(sums, map->buckets + 1), below, max_bin);
  const std::optional<RawRun<Key>> taken = take(run);
  if (!taken) return std::nullopt;

  // Under a rule with no limit on bins, the summarizer seeks no heavy values.
  DistinctValues<Key> values = summarizer.distinct_values(*taken, {~std::uint32_t{0}});
  double* ranks = ranks_.ensure(values.size + 1);
  if (values.size <= max_bin || rank_in_run(values, *map, sums, ranks) * max_bin > 0.99 * total) return std::nullopt;
  values.ranks = ranks;
  values.most_of_others = 0;
  values.header = {.present = size, .drift = run.weights == nullptr ? 0 : total * static_cast<double>(size) * 0x1p-53};
  return values;
}

template <class Key>
std::optional<ExactValues<Key>> BucketSelector::select_exactly(RawRun<Key> run, std::uint32_t max_bin,
                                                               const detail::WeightRange& range,
                                                               Summarizer& summarizer) {
  using Rank = WholeRanks::Rank;
  const int unit = range.lowest_place;
  const std::size_t buckets = buckets_for(run, max_bin);
  if (buckets == 0) return std::nullopt;
  const std::optional<detail::BucketMap<Key>> map = divide(run, max_bin, buckets);
  if (!map) return std::nullopt;
  Rank* sums = whole_sums_.ensure(map->buckets + 1);
  std::fill_n(sums, map->buckets, 0);
  interleaved(run.keys.size(), [=, bucket_of = bucket_of_.data(), scale = std::ldexp(1, -unit)](std::size_t i) {
    sums[bucket_of[i]] += WholeRanks::units_of(run.weights[i], scale);
  });
  const Rank* below = ranks_of(sums, map->buckets, whole_ranks_);
  const Rank total = below[map->buckets];
  if (total == 0) return std::nullopt;
  choose_buckets(std::span(sums, map->buckets + 1), below, max_bin);
  const std::optional<RawRun<Key>> taken = take(run);
  if (!taken) return std::nullopt;

  ExactValues<Key> values = summarizer.exact_values(*taken, range);
  Rank* ranks = whole_ranks_.ensure(values.size + 1);
  if (values.size <= max_bin || rank_in_run(values, *map, sums, ranks) * max_bin > total) return std::nullopt;
  values.ranks = ranks;
  values.heaviest = 0;
  values.facts.present = run.keys.size();
  values.facts.weight = std::ldexp(static_cast<double>(total), unit);
  return values;
}

template std::optional<DistinctValues<std::uint32_t>> BucketSelector::select(RawRun<std::uint32_t>, std::uint32_t,
                                                                             Summarizer&);
template std::optional<DistinctValues<std::uint64_t>> BucketSelector::select(RawRun<std::uint64_t>, std::uint32_t,
                                                                             Summarizer&);
template std::optional<ExactValues<std::uint32_t>> BucketSelector::select_exactly(RawRun<std::uint32_t>, std::uint32_t,
                                                                                  const detail::WeightRange&,
                                                                                  Summarizer&);
template std::optional<ExactValues<std::uint64_t>> BucketSelector::select_exactly(RawRun<std::uint64_t>, std::uint32_t,
                                                                                  const detail::WeightRange&,
                                                                                  Summarizer&);

}  // namespace quantbin::host
