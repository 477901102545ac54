#include <hwy/contrib/sort/vqsort.h>

#include <cmath>
#include <numeric>
#include <quantbin/algebra/sorted_run.hpp>
#include <quantbin/host/read/simd_keys.hpp>
#include <quantbin/host/sketch/feature_summary.hpp>
#include <tuple>
#include <utility>

namespace quantbin::host {

using detail::Solo;

namespace {

template <class Key>
void sort_keys(std::span<Key> keys) {
  if (!are_sorted<Key>(keys)) hwy::VQSort(keys.data(), keys.size(), hwy::SortAscending());
}

/// A bound on what rounding has done to any rank of a run that had so many keys before its ties were combined.
template <class Keys>
double rounding_error(detail::SortedRun<Keys> sorted, std::size_t keys) {
  return sorted.size == 0 ? 0 : sorted.rounding_error() / static_cast<double>(sorted.size) * static_cast<double>(keys);
}

}  // namespace

// Each key is sorted with its position in the low bits of one word, so equal keys add their weights in one order on any
// instruction set. Where that leaves no room for the lowest bits of a key, the few keys that tie without them are
// sorted again.
template <class Key>
Summarizer::SortedWords Summarizer::sort_weighted(RawRun<Key> run) {
  const std::span<Key> keys = run.keys;
  const int position_bits = detail::bit_width(keys.size());
  Key least = 0;
  int lost_bits = 0;
  if constexpr (sizeof(Key) == 8) {
    Key greatest = 0;
    std::tie(least, greatest) = range_of_weighted(keys, run.weights);
    lost_bits = std::max(detail::bit_width(greatest - least) + position_bits - 64, 0);
  }
  std::uint64_t* words = pairs_.ensure(lost_bits == 0 ? keys.size() : 2 * keys.size());
  const std::size_t count = make_words<Key>(keys, run.weights, {least, lost_bits, position_bits}, words);
  sort_keys(std::span(words, count));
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
  return {words, count, position(~std::uint64_t{0})};
}

template <class Key>
detail::SortedRun<const Key*> Summarizer::sort(RawRun<Key> run, detail::FeatureRule rule) {
  if (run.weights == nullptr || rule.categorical) {
    sort_keys(run.keys);
    return {run.keys.data(), run.keys.size()};
  }
  run = ties_.combine(run);
  const SortedWords sorted = sort_weighted(run);
  double* ranks = ranks_.ensure(sorted.count + 1);
  double rank = ranks[0] = 0;
  for (std::size_t i = 0; i < sorted.count; ++i) ranks[i + 1] = rank += run.weights[sorted.origin(i)];
  return {run.keys.data(), sorted.count, ranks + 1};
}

bool WholeRanks::hold(const detail::WeightRange& range, std::uint64_t count) {
  if (range.greatest == 0 || std::abs(range.lowest_place) > 900) return false;
  const int bits = std::ilogb(range.greatest) + 1 - range.lowest_place + detail::bit_width(count);
  return bits + detail::rule_headroom_bits <= 128;
}

// A rounded total that is below a power of two shows that no sum was rounded.
bool WholeRanks::fit_doubles(const detail::WeightRange& range, std::span<const double> weights, int headroom_bits) {
  const double limit = std::ldexp(1, range.lowest_place + 53 - headroom_bits);
  return range.greatest < limit && (range.greatest * static_cast<double>(weights.size()) < limit ||
                                    std::reduce(weights.begin(), weights.end()) < limit);
}

template <class Key>
ExactValues<Key> Summarizer::exact_values(RawRun<Key> run, const detail::WeightRange& range) {
  using Rank = WholeRanks::Rank;
  const int unit = range.lowest_place;
  const std::size_t present = run.keys.size();
  if (WholeRanks::fit_doubles(range, {run.weights, present}, 0)) run = ties_.combine(run);
  const SortedWords sorted = sort_weighted(run);
  const Key* keys = run.keys.data();
  std::uint32_t* starts = starts_.ensure(run.keys.size() + spare_lanes);
  const std::size_t size = find_value_starts<Key>({keys, sorted.count}, starts);
  Rank* ranks = whole_ranks_.ensure(size + 1);
  const double units_per_weight = std::ldexp(1, -unit);
  Rank rank = ranks[0] = 0;
  for (std::size_t i = 0, value = 0; i < sorted.count; ++i) {
    __builtin_prefetch(run.weights + sorted.origin(std::min(i + 32, sorted.count - 1)));
    rank += WholeRanks::units_of(run.weights[sorted.origin(i)], units_per_weight);
    value += i == 0 || keys[i] != keys[i - 1] ? 1 : 0;
    ranks[value] = rank;
  }
  Rank heaviest = 0;
  for (std::size_t i = 0; i < size; ++i) heaviest = std::max(heaviest, ranks[i + 1] - ranks[i]);
  return {{},
          keys,
          starts,
          ranks,
          size,
          heaviest,
          {.maximum = size == 0 ? 0 : keys[sorted.count - 1],
           .present = present,
           .weight = std::ldexp(static_cast<double>(rank), unit),
           .is_exact = true}};
}

template ExactValues<std::uint32_t> Summarizer::exact_values(RawRun<std::uint32_t>, const detail::WeightRange&);
template ExactValues<std::uint64_t> Summarizer::exact_values(RawRun<std::uint64_t>, const detail::WeightRange&);

template <class Key>
DistinctValues<Key> Summarizer::distinct_values(RawRun<Key> run, detail::FeatureRule rule) {
  const detail::SortedRun<const Key*> sorted = sort(run, rule);
  std::uint32_t* starts = starts_.ensure(run.keys.size() + spare_lanes);
  const std::size_t size = find_value_starts<Key>({sorted.keys, sorted.size}, starts);
  double* ranks = sorted.ranks == nullptr ? nullptr : ranks_.data();
  DistinctValues<Key> values{
      sorted.keys, starts, ranks, size, {.present = run.keys.size(), .drift = rounding_error(sorted, run.keys.size())}};
  for (std::size_t i = 1; ranks != nullptr && size != sorted.size && i <= size; ++i) ranks[i] = ranks[starts[i]];
  values.most_of_others = 1;
  if (size <= rule.max_bin || rule.categorical || (ranks == nullptr && size == sorted.size)) return values;
  // The rule seeks the heavy values several times, so those near an estimate of the even share are listed. That may
  // depend on the instruction set, since the rule reads all the values if the list will not do.
  const auto heavier_than = [&](double limit, std::uint32_t* indices = nullptr) {
    return ranks != nullptr
               ? find_heavier<double>({ranks, size + 1}, limit, indices)
               : find_heavier<std::uint32_t>({starts, size + 1}, static_cast<std::uint32_t>(limit), indices);
  };
  values.most_of_others = 0.999 * detail::even_share(Solo(), values.weight(), rule.max_bin, heavier_than);
  const std::size_t count = heavier_than(values.most_of_others).count;
  values.large = {large_.ensure(count + spare_lanes), count};
  if (count != 0) heavier_than(values.most_of_others, large_.data());
  return values;
}

template DistinctValues<std::uint32_t> Summarizer::distinct_values(RawRun<std::uint32_t>, detail::FeatureRule);
template DistinctValues<std::uint64_t> Summarizer::distinct_values(RawRun<std::uint64_t>, detail::FeatureRule);

template <class Key>
const Summary& Summarizer::summarize(RawRun<Key> run, detail::FeatureRule rule, double allowance) {
  const std::size_t present = run.keys.size();
  const detail::SortedRun<const Key*> sorted = sort(run, rule);
  result_.header = detail::run_header(Solo(), sorted, present, rule);
  result_.header.drift = rounding_error(sorted, present);
  result_.entries.clear();
  const double limit = detail::gap_limit(result_.header, rule, allowance);
  if (limit <= 0) {
    // Every value is kept, as categories are, and one sweep finds them sooner than a search for each.
    std::uint32_t* starts = starts_.ensure(present + spare_lanes);
    result_.entries.resize(find_value_starts<Key>({sorted.keys, sorted.size}, starts));
    for (SummaryEntry& entry : result_.entries) {
      const double below = sorted.rank(starts[0]);
      const double through = sorted.rank(starts[1]);
      entry = {sorted.keys[*starts++], below, through, through - below};
    }
    return result_;
  }
  const bool skipped = detail::walk_run(Solo(), sorted, std::uint64_t{rule.max_bin} + 1, limit,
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
