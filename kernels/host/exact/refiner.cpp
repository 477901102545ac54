#include <hwy/contrib/sort/vqsort.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>
#include <quantbin/host/exact/histogram.hpp>
#include <quantbin/host/exact/refiner.hpp>
#include <quantbin/host/runtime/bin_keys.hpp>
#include <utility>
#include <vector>

namespace quantbin::host {
namespace {

using detail::CountPlan;
using detail::Window;

/// What one pass may spend on a feature: an equal part of the table's allowance, within limits.
struct Budget {
  Budget(std::uint64_t features, detail::WeightScale scale)
      : buckets(part_of(std::uint64_t{1} << 20U, 4096, features, scale)),
        records(part_of(std::uint64_t{6} << 20U, 8192, features, scale)) {}

  static std::uint64_t part_of(std::uint64_t whole, std::uint64_t least, std::uint64_t features,
                               detail::WeightScale scale) {
    constexpr std::uint64_t most = std::uint64_t{1} << 18U;
    return std::clamp(whole / std::max<std::uint64_t>(features, 1), least, most) / (1 + scale.limbs / 4);
  }

  std::uint64_t buckets;
  std::uint64_t records;
};

/// Every value lands in a bucket of the first pass, so those must be few enough to stay in the cache.
constexpr std::uint64_t most_first_parts = 64;
constexpr std::uint64_t least_later_parts = 4;

/// Adds a window of at most `parts` >= 2 buckets or, if `room` is not 0, of that many records.
void add_window(CountPlan& plan, std::uint64_t low, std::uint64_t high, std::uint64_t parts, std::uint64_t room) {
  const int shift = std::max(detail::bit_width(high - low) - (detail::bit_width(parts) - 1), 0);
  plan.windows.push_back({low, high - low, plan.buckets, plan.records, static_cast<std::uint32_t>(shift),
                          static_cast<std::uint32_t>(room)});
  plan.buckets += plan.windows.back().buckets();
  plan.records += room;
}

void close_feature(CountPlan& plan) {
  if (plan.windows.size() > max_total_bins) throw LimitError("the table has too many bins for exact mode");
  plan.offsets.push_back(static_cast<std::uint32_t>(plan.windows.size()));
}

void append_records(Histogram& histogram, std::span<detail::KeyRecord> records) {
  static_assert(sizeof(detail::KeyRecord) == sizeof(hwy::K64V64));
  hwy::VQSort(reinterpret_cast<hwy::K64V64*>(records.data()), records.size(), hwy::SortAscending());
  std::size_t distinct = 1;
  for (std::size_t i = 1; i < records.size(); ++i) distinct += records[i].key != records[i - 1].key ? 1 : 0;
  std::uint64_t* bucket = histogram.extend(distinct);
  for (std::size_t i = 0; i < records.size(); ++i) {
    if (i > 0 && records[i].key != records[i - 1].key) bucket += histogram.scale().bucket_words();
    detail::add_value<detail::Unshared>(bucket, histogram.scale(), records[i].key, records[i].weight);
  }
}

/// Whether the buckets from `first` on add up to `whole`.
bool add_up_to(const Histogram& histogram, std::size_t first, const std::uint64_t* whole) {
  std::vector<std::uint64_t> sum(histogram.scale().bucket_words());
  for (std::size_t i = first; i < histogram.size(); ++i) {
    detail::add_bucket(sum.data(), histogram.scale(), histogram.bucket(i));
  }
  return std::equal(sum.begin(), sum.end(), whole);
}

/// Whether the sketch has already applied the rule to the data itself, as it does to a column that was sorted whole or
/// has few values. An error of 0 shows the second, except in a short table with weights, whose rounding is overlooked,
/// and where doubles cannot hold the rule's sums.
bool is_settled(const detail::ChosenBins::Feature& feature, detail::WeightScale scale) {
  if (feature.is_exact) return true;
  return feature.rank_error == 0 && (scale.all_one || feature.present > detail::exact_rows) &&
         feature.present < std::uint64_t{1} << 35U && feature.weight >= 1;
}

}  // namespace

void throw_changed_source() { throw DataError("the source gave other values or weights on a later pass"); }

struct Refiner::State {
  /// One whose bins the sketch did not settle.
  struct Feature {
    std::uint64_t index;
    Histogram histogram;  ///< Emptied once the bins are known.
    Verdict verdict;
    std::uint32_t max_bin;
  };

  /// One window for each approximate bin. Absent zeros get one to themselves, so no later pass needs them.
  void plan_first_pass(const Feature& feature, bool zeros, const Budget& budget) {
    const std::uint64_t f = feature.index;
    std::vector<std::uint64_t> lows = feature.verdict.lower;
    std::uint64_t high = bins.features[f].maximum;
    if (zeros) {
      const std::uint64_t zero = detail::zero_key(plan.types[f].domain);
      high = std::max(high, zero);
      lows.insert(lows.end(), {zero, std::min(zero + 1, high)});
      std::ranges::sort(lows);
      lows.erase(std::ranges::unique(lows).begin(), lows.end());
    }
    if (lows.empty()) return;
    // The square root balances this pass's buckets against the next one's records.
    const auto balanced = static_cast<std::uint64_t>(
        std::sqrt(static_cast<double>(bins.features[f].present) / static_cast<double>(lows.size())));
    const std::uint64_t parts =
        std::clamp<std::uint64_t>(std::min(balanced, budget.buckets / lows.size()), 2, most_first_parts);
    for (std::size_t i = 0; i < lows.size(); ++i) {
      add_window(plan, lows[i], i + 1 < lows.size() ? lows[i + 1] - 1 : high, parts, 0);
    }
  }

  /// Each unresolved bucket has its values written out if they fit, and is divided if not.
  void plan_later_pass(const Feature& feature, const Budget& budget) {
    const Histogram& histogram = feature.histogram;
    const std::vector<std::size_t>& unresolved = feature.verdict.unresolved;
    std::uint64_t total = 0;
    for (const std::size_t i : unresolved) total += histogram.bucket(i)[detail::BucketWord::count];
    for (const std::size_t i : unresolved) {
      const std::uint64_t count = histogram.bucket(i)[detail::BucketWord::count];
      const std::uint64_t parts = std::max(budget.buckets / unresolved.size(), least_later_parts);
      const bool fits = total <= budget.records || count <= std::max(budget.records / unresolved.size(), parts);
      // More parts than this would cost more than the records that they spare the next pass.
      const auto balanced = static_cast<std::uint64_t>(2 * std::sqrt(static_cast<double>(count)));
      add_window(plan, histogram.least(i), histogram.greatest(i), std::clamp(balanced, least_later_parts, parts),
                 fits ? count : 0);
    }
  }

  /// The bucket of all sparse rows that do not store the feature.
  [[nodiscard]] std::vector<std::uint64_t> absent_zeros(std::uint64_t f, const std::uint64_t* buckets) const {
    const std::uint64_t words = plan.scale.bucket_words();
    const std::uint64_t* all = buckets + (plan.row_buckets - 1) * words;
    std::vector<std::uint64_t> zeros(all, all + words);
    const std::uint64_t* stored = buckets + f * words;
    zeros[detail::BucketWord::count] -= stored[detail::BucketWord::count];
    zeros[detail::BucketWord::greatest] = detail::zero_key(plan.types[f].domain);
    zeros[detail::BucketWord::not_least] = ~zeros[detail::BucketWord::greatest];
    // Subtracts by adding the two's complement.
    for (std::uint32_t limb = 0; limb < plan.scale.limbs; ++limb) {
      detail::add_at_limb<detail::Unshared>(zeros.data(), plan.scale, limb, ~stored[detail::BucketWord::weight + limb],
                                            0);
    }
    detail::add_at_limb<detail::Unshared>(zeros.data(), plan.scale, 0, 1, 0);
    return zeros;
  }

  void append_window(Histogram& histogram, std::uint64_t f, const Window& window, detail::BucketCounts& counts) const {
    const std::uint64_t words = plan.scale.bucket_words();
    std::uint64_t* bucket = counts.buckets.data() + window.first_bucket * words;
    if (window.room != 0) {
      if (bucket[detail::BucketWord::count] != window.room) throw_changed_source();
      return append_records(histogram, counts.records.span().subspan(window.first_record, window.room));
    }
    if (plan.row_buckets != 0 && window.low == detail::zero_key(plan.types[f].domain)) {
      detail::add_bucket(bucket, plan.scale, absent_zeros(f, counts.buckets.data()).data());
    }
    for (std::uint64_t i = 0; i < window.buckets(); ++i, bucket += words) {
      if (bucket[detail::BucketWord::count] != 0) histogram.append(bucket);
    }
  }

  /// Replaces each unresolved bucket by what its window found. The first pass has windows but no buckets to replace.
  void refine(Feature& feature, detail::BucketCounts& counts) {
    const std::uint64_t f = feature.index;
    const auto windows = std::span(plan.windows).subspan(plan.offsets[f], plan.offsets[f + 1] - plan.offsets[f]);
    if (windows.empty()) return;
    const Histogram& old = feature.histogram;
    Histogram refined(plan.scale, policy.memory());
    std::size_t most_buckets = old.size();
    for (const Window& window : windows) most_buckets += window.buckets() + window.room;
    refined.reserve(most_buckets);
    std::size_t next = 0;
    for (const Window& window : windows) {
      for (; next < old.size() && old.least(next) < window.low; ++next) refined.append(old.bucket(next));
      const std::size_t first = refined.size();
      append_window(refined, f, window, counts);
      if (next == old.size()) continue;
      if (!add_up_to(refined, first, old.bucket(next))) throw_changed_source();
      ++next;
    }
    for (; next < old.size(); ++next) refined.append(old.bucket(next));
    feature.verdict = judge(refined, feature.max_bin, policy.memory());
    if (refined.size() != 0) bins.features[f].maximum = refined.greatest(refined.size() - 1);
    feature.histogram =
        feature.verdict.unresolved.empty() ? Histogram(plan.scale, policy.memory()) : std::move(refined);
  }

  /// Puts the refined features' keys in place of the sketch's.
  void update_bins() {
    std::vector<const Feature*> refined(bins.features.size());
    for (const Feature& feature : features) refined[feature.index] = &feature;
    const auto own_keys = [&](std::uint64_t f) {
      return refined[f] == nullptr ? keys_of(bins, f) : KeySpans{refined[f]->verdict.lower, refined[f]->verdict.lower};
    };
    detail::ChosenBins exact{
        .offsets = {0}, .lower = {}, .representatives = {}, .features = bins.features, .weights = bins.weights};
    for (std::uint64_t f = 0; f < refined.size(); ++f)
      exact.offsets.push_back(exact.offsets.back() + own_keys(f).lower.size());
    join_keys(policy, exact, own_keys);
    bins = std::move(exact);
  }

  Host policy;
  detail::ChosenBins bins;
  CountPlan plan{};
  std::vector<Feature> features{};  ///< Rising by index.
};

Refiner::Refiner(const Host& policy, RefinerStart start)
    : state_(std::make_unique<State>(State{policy, std::move(start.approximate)})) {
  detail::ChosenBins& chosen = state_->bins;
  chosen.resident.reset();
  const bool zeros = start.absent == Absent::zero;
  CountPlan& first = state_->plan;
  first.types.assign(start.types.begin(), start.types.end());
  first.scale = start.scale;
  first.buckets = first.row_buckets = zeros ? start.types.size() + 1 : 0;
  const Budget budget(start.types.size(), start.scale);
  for (std::uint64_t f = 0; f < start.types.size(); ++f) {
    if (!start.rules[f].categorical && !is_settled(chosen.features[f], start.scale)) {
      const std::span keys = keys_of(chosen, f).representatives;
      state_->features.push_back(
          {f, Histogram(start.scale, policy.memory()), {{keys.begin(), keys.end()}, {}}, start.rules[f].max_bin});
      state_->plan_first_pass(state_->features.back(), zeros, budget);
    }
    chosen.features[f].rank_error = 0;
    close_feature(first);
  }
}

Refiner::~Refiner() = default;

const CountPlan& Refiner::plan() const { return state_->plan; }

void Refiner::learn(detail::BucketCounts counts) {
  State& state = *state_;
  state.policy.parallel_for(state.features.size(),
                            [&](std::size_t at, unsigned) { state.refine(state.features[at], counts); });
  const auto unfinished = std::ranges::count_if(
      state.features, [](const State::Feature& feature) { return !feature.verdict.unresolved.empty(); });
  const Budget budget(static_cast<std::uint64_t>(unfinished), state.plan.scale);
  state.plan = {.types = std::move(state.plan.types), .scale = state.plan.scale};
  auto next = state.features.begin();
  for (std::uint64_t f = 0; f < state.plan.types.size(); ++f) {
    if (next != state.features.end() && next->index == f) state.plan_later_pass(*next++, budget);
    close_feature(state.plan);
  }
  if (state.plan.windows.empty()) state.update_bins();
}

detail::ChosenBins& Refiner::bins() { return state_->bins; }

}  // namespace quantbin::host
