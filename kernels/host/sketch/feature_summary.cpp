#include <hwy/contrib/sort/vqsort.h>

#include <quantbin/algebra/sorted_run.hpp>
#include <quantbin/host/sketch/feature_summary.hpp>

namespace quantbin::host {

using detail::Solo;

// Each key is sorted with its position attached, so equal keys add their weights in one order on any
// instruction set. Returns the count of keys of positive weight.
template <class Key>
std::size_t Summarizer::sort_weighted(RawRun<Key> run) {
  using Pair = std::conditional_t<sizeof(Key) == 4, std::uint64_t, hwy::uint128_t>;
  auto* pairs = reinterpret_cast<Pair*>(pairs_.ensure(run.keys.size() * sizeof(Pair) / sizeof(std::uint64_t)));
  std::size_t count = 0;
  for (std::size_t i = 0; i < run.keys.size(); ++i) {
    if constexpr (sizeof(Key) == 4) {
      pairs[count] = (std::uint64_t{run.keys[i]} << 32U) | i;
    } else {
      pairs[count] = {i, run.keys[i]};
    }
    count += run.weights[i] > 0 ? 1 : 0;
  }
  hwy::VQSort(pairs, count, hwy::SortAscending());
  double* ranks = ranks_.ensure(count);
  double rank = 0;
  for (std::size_t i = 0; i < count; ++i) {
    if constexpr (sizeof(Key) == 4) {
      __builtin_prefetch(run.weights + static_cast<std::uint32_t>(pairs[std::min(i + 24, count - 1)]));
      run.keys[i] = static_cast<Key>(pairs[i] >> 32U);
      rank += run.weights[static_cast<std::uint32_t>(pairs[i])];
    } else {
      run.keys[i] = pairs[i].hi;
      rank += run.weights[pairs[i].lo];
    }
    ranks[i] = rank;
  }
  return count;
}

template <class Key>
const Summary& Summarizer::summarize(RawRun<Key> run, detail::FeatureRule rule, double allowance) {
  const std::size_t present = run.keys.size() - run.missing;
  detail::SortedRun<const Key*> sorted{run.keys.data(), present};
  if (run.weights == nullptr || rule.categorical) {
    hwy::VQSort(run.keys.data(), run.keys.size(), hwy::SortAscending());
  } else {
    sorted.size = sort_weighted(run);
    sorted.ranks = ranks_.data();
  }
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
  SummaryHeader result = detail::merged_header(Solo(), one.header, two.header, merged, rule);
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
