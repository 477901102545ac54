#include <hwy/contrib/sort/vqsort.h>

#include <array>
#include <optional>
#include <quantbin/algebra/sorted_run.hpp>
#include <quantbin/host/read/simd_keys.hpp>
#include <quantbin/host/sketch/feature_summary.hpp>
#include <utility>

namespace quantbin::host {

using detail::Solo;

namespace {

/// A key that a third of a small sample holds, if there is one.
template <class Key>
std::optional<Key> frequent_key(std::span<const Key> keys) {
  std::array<Key, 12> sample{};
  if (keys.size() < 64 * sample.size()) return std::nullopt;
  for (std::size_t i = 0; i < sample.size(); ++i) sample[i] = keys[keys.size() * i / sample.size()];
  const auto votes = [&](Key key) { return key == ~Key{0} ? 0 : std::ranges::count(sample, key); };
  const Key most = std::ranges::max(sample, {}, votes);
  return votes(most) >= 4 ? std::optional(most) : std::nullopt;
}

}  // namespace

// Each key is sorted with its position in the low bits of one word, so equal keys add their weights in one order on any
// instruction set. Where that leaves no room for the lowest bits of a key, the few keys that tie without them are
// sorted again. Returns the count of keys of positive weight.
template <class Key>
std::size_t Summarizer::sort_weighted(RawRun<Key> run) {
  const std::span<Key> keys = run.keys;
  const int position_bits = detail::bit_width(keys.size());
  Key least = 0;
  int lost_bits = 0;
  if constexpr (sizeof(Key) == 8) {
    least = ~Key{0};
    Key greatest = 0;
    for (std::size_t i = 0; i < keys.size(); ++i) {
      const Key counts = Key{0} - Key{run.weights[i] > 0};
      least = std::min(least, keys[i] | ~counts);
      greatest = std::max(greatest, keys[i] & counts);
    }
    lost_bits = std::max(detail::bit_width(greatest - least) + position_bits - 64, 0);
  }
  std::uint64_t* words = pairs_.ensure(2 * keys.size());
  const auto word_of = [&](Key key, std::size_t i) {
    return std::uint64_t{(key - least) >> lost_bits} << position_bits | i;
  };
  // The words of one frequent key, such as zero, are made in order, so they are set aside while the others are sorted.
  const std::optional<Key> frequent = frequent_key<Key>(keys);
  std::uint64_t* aside = words + keys.size();
  std::size_t count = 0;
  std::size_t set_aside = 0;
  for (std::size_t i = 0; !frequent && i < keys.size(); ++i) {
    words[count] = word_of(keys[i], i);
    count += run.weights[i] > 0 ? 1 : 0;
  }
  for (std::size_t i = 0; frequent && i < keys.size(); ++i) {
    const std::size_t counts = run.weights[i] > 0 ? 1 : 0;
    const std::size_t is_frequent = keys[i] == *frequent ? 1 : 0;
    words[count] = aside[set_aside] = word_of(keys[i], i);
    count += counts & ~is_frequent;
    set_aside += counts & is_frequent;
  }
  hwy::VQSort(words, count, hwy::SortAscending());
  if (set_aside != 0) {
    std::uint64_t* place = std::lower_bound(words, words + count, aside[0]);
    std::copy_backward(place, words + count, words + count + set_aside);
    std::copy_n(aside, set_aside, place);
    count += set_aside;
  }
  const auto position = [mask = (std::uint64_t{1} << position_bits) - 1](std::uint64_t word) { return word & mask; };
  if (lost_bits == 0) {
    for (std::size_t i = 0; i < count; ++i) keys[i] = static_cast<Key>(least + (words[i] >> position_bits));
  } else {
    std::uint64_t* unsorted = words + keys.size();
    std::ranges::copy(keys, unsorted);
    for (std::size_t i = 0; i < count; ++i) {
      keys[i] = static_cast<Key>(unsorted[position(words[i])]);
      if (i == 0 || keys[i - 1] <= keys[i]) continue;
      const auto ties = std::ranges::equal_range(words, words + count, words[i] >> position_bits, {},
                                                 [=](std::uint64_t word) { return word >> position_bits; });
      std::ranges::sort(ties, {}, [&](std::uint64_t word) { return std::pair(unsorted[position(word)], word); });
      for (const std::uint64_t& word : ties) keys[i = &word - words] = static_cast<Key>(unsorted[position(word)]);
    }
  }
  double* ranks = ranks_.ensure(count);
  double rank = 0;
  for (std::size_t i = 0; i < count; ++i) ranks[i] = rank += run.weights[position(words[i])];
  return count;
}

template <class Key>
detail::SortedRun<const Key*> Summarizer::sort(RawRun<Key> run, detail::FeatureRule rule) {
  if (run.weights == nullptr || rule.categorical) {
    if (!std::ranges::is_sorted(run.keys)) hwy::VQSort(run.keys.data(), run.keys.size(), hwy::SortAscending());
    return {run.keys.data(), run.keys.size() - run.missing};
  }
  const std::size_t size = sort_weighted(run);
  return {run.keys.data(), size, ranks_.data()};
}

template <class Key>
DistinctValues<Key> Summarizer::distinct_values(RawRun<Key> run, detail::FeatureRule rule) {
  const detail::SortedRun<const Key*> sorted = sort(run, rule);
  std::uint32_t* starts = starts_.ensure(run.keys.size() + spare_lanes);
  const ValueStarts found = find_value_starts<Key>({sorted.keys, sorted.size}, starts);
  DistinctValues<Key> values{
      sorted, starts, found.count, {.present = run.keys.size() - run.missing, .drift = sorted.rounding_error()}};
  if (values.size <= rule.max_bin) return values;
  // Heavy values lower the share, but seldom to a quarter. No more than 4 x max_bin values weigh over that.
  const double limit = std::max(values.weight() / (4.0 * rule.max_bin), sorted.ranks == nullptr ? 1.0 : 0.0);
  values.most_of_others = found.most_ties;
  if (sorted.ranks == nullptr && values.most_of_others <= limit) return values;
  const std::size_t most = std::min<std::size_t>(values.size, std::size_t{5} * rule.max_bin);
  std::uint32_t* large = large_.ensure(most + 1);
  std::size_t count = 0;
  double others = 0;
  double below = 0;
  for (std::uint32_t i = 0; i < values.size; ++i) {
    const double through = values.rank(i + 1);
    const double weight = through - std::exchange(below, through);
    if (weight > limit && count < most) {
      large[count++] = i;
    } else if (weight > others) [[unlikely]] {
      others = weight;
    }
  }
  values.large = {large, count};
  values.most_of_others = others;
  return values;
}

template DistinctValues<std::uint32_t> Summarizer::distinct_values(RawRun<std::uint32_t>, detail::FeatureRule);
template DistinctValues<std::uint64_t> Summarizer::distinct_values(RawRun<std::uint64_t>, detail::FeatureRule);

template <class Key>
const Summary& Summarizer::summarize(RawRun<Key> run, detail::FeatureRule rule, double allowance) {
  const std::size_t present = run.keys.size() - run.missing;
  const detail::SortedRun<const Key*> sorted = sort(run, rule);
  result_.header = detail::run_header(Solo(), sorted, present, rule);
  result_.entries.clear();
  const bool skipped = detail::walk_run(Solo(), sorted, std::uint64_t{rule.max_bin} + 1,
                                        detail::gap_limit(result_.header, rule, allowance),
                                        [&](const SummaryEntry& entry) { result_.entries.push_back(entry); });
  result_.header.lossy = skipped ? 1 : 0;
  return result_;
}

template const Summary& Summarizer::summarize(RawRun<std::uint32_t>, detail::FeatureRule, double);
template const Summary& Summarizer::summarize(RawRun<std::uint64_t>, detail::FeatureRule, double);

void Summarizer::merge(SummaryRef one, SummaryRef two, detail::FeatureRule rule, double allowance, Summary& target) {
  const std::size_t most = one.entries.size + two.entries.size;
  if (most > merged_.size()) merged_.ensure(most + most / 2);
  SummaryEntry* out = merged_.data();
  std::size_t size = 0;
  detail::merge_entries(Solo(), one.entries, two.entries, [&](const SummaryEntry& entry) { out[size++] = entry; });
  const detail::Entries merged{out, size};
  SummaryHeader result = detail::summed_header(one.header, two.header, merged.weight());
  // No share exceeds the weight over the bins, so a bound that is near to that is not worth two more sweeps.
  if (result.share * rule.max_bin < 0.99 * merged.weight())
    result = detail::merged_header(Solo(), one.header, two.header, merged, rule);
  // Pruning in place is safe: an entry is written at or before the place it was read from, and if
  // before, nothing reads that place again.
  const double limit = detail::gap_limit(result, rule, allowance);
  if (limit > 0) {
    size = 0;
    detail::prune_to_gap(Solo(), merged, rule.max_bin, limit, [&](const SummaryEntry& entry) { out[size++] = entry; });
    if (size < merged.size) result.lossy = 1;
  }
  target.entries.reserve(size);
  target.entries.assign(out, out + size);
  target.header = result;
}

}  // namespace quantbin::host
