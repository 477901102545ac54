module;
#include <algorithm>
#include <cstdint>
#include <map>
#include <quantbin/api/function_ref.hpp>
#include <quantbin/api/message.hpp>
#include <quantbin/api/scalar.hpp>
#include <quantbin/api/summary.hpp>
#include <quantbin/host/runtime/bin_keys.hpp>
#include <queue>
#include <span>
#include <tuple>
#include <utility>
#include <vector>

module quantbin.sketch;

import quantbin.core;

namespace quantbin::detail {
namespace {

/// Each bin's least key, and its representative.
using BinList = std::vector<std::pair<std::uint64_t, std::uint64_t>>;

BinList bins_in(const ChosenBins& chosen, std::uint64_t slot) {
  BinList bins;
  bins.reserve(chosen.offsets[slot + 1] - chosen.offsets[slot]);
  for (std::uint64_t at = chosen.offsets[slot]; at < chosen.offsets[slot + 1]; ++at)
    bins.emplace_back(chosen.lower[at], chosen.representatives[at]);
  return bins;
}

/// Adds up to `count` of the finer bins' cuts. Those are about evenly spaced by weight, so each time the middle one of
/// the longest run between two cuts is taken, which halves about the heaviest bin.
void split_heaviest(BinList& bins, const BinList& finer, std::span<const std::uint64_t> forced, std::size_t count) {
  std::vector<std::span<const BinList::value_type>> runs;
  std::pair<std::size_t, std::size_t> last_place;
  for (const auto& candidate : std::span(finer).subspan(1)) {
    const auto [cut, inside] = candidate;
    const auto next = std::ranges::upper_bound(bins.begin() + 1, bins.end(), cut, {}, &BinList::value_type::first);
    const auto next_forced = std::ranges::lower_bound(forced, cut);
    // Both parts of the bin must keep a value, and the cut must be new.
    if (cut <= std::prev(next)->second || (next != bins.end() && inside >= next->first)) continue;
    if (next_forced != forced.end() && *next_forced == cut) continue;
    const std::pair<std::size_t, std::size_t> place(next - bins.begin(), next_forced - forced.begin());
    if (std::exchange(last_place, place) != place) runs.emplace_back(&candidate, 0);
    runs.back() = {runs.back().data(), &candidate + 1};
  }
  const auto is_less_urgent = [](auto one, auto two) {
    return one.size() != two.size() ? one.size() < two.size() : one.data() > two.data();
  };
  std::priority_queue longest(is_less_urgent, std::move(runs));
  for (; count > 0 && !longest.empty() && !longest.top().empty(); --count) {
    const auto run = longest.top();
    longest.pop();
    bins.push_back(run[run.size() / 2]);
    longest.push(run.first(run.size() / 2));
    longest.push(run.subspan(run.size() / 2 + 1));
  }
  std::ranges::sort(bins.begin() + 1, bins.end());
}

}  // namespace

BinBudget::BinBudget(Host policy, const Schema& schema, const Options& options, std::vector<FeatureRule> rules)
    : policy_(std::move(policy)), whole_(std::move(rules)) {
  for (const FeatureOptions& listed : options.per_feature) {
    const std::uint64_t slot = schema.slot_of(listed.feature);
    if (whole_[slot].categorical ||
        (listed.forced_cuts.empty() && listed.special.empty() && listed.special_words.empty()))
      continue;
    const FeatureOptions own = settings_for(schema, options, slot);
    const Domain domain = schema.types[slot].domain;
    const Domain of_cuts = cuts_domain(own, domain);
    const std::vector<std::uint64_t> keys = forced_keys(own, of_cuts);
    if (keys.empty()) continue;
    if (keys.size() >= whole_[slot].max_bin) {
      throw UsageError(message("{} has {} forced cuts{}, too many for {} bins", schema.describe(slot), keys.size(),
                               own.special.empty() ? "" : " with those on either side of its special values",
                               whole_[slot].max_bin));
    }
    if (reduced_.empty()) reduced_ = whole_;
    reduced_[slot].max_bin -= static_cast<std::uint32_t>(keys.size());
    auto& [count, in_domain] = forced_[slot];
    count = keys.size();
    for (const std::uint64_t key : keys) {
      if (const Crossing crossed = cross(key, of_cuts, domain); crossed.exact) in_domain.push_back(crossed.key);
    }
  }
  for (std::uint64_t slot = 0; has_forced_cuts() && slot < whole_.size(); ++slot)
    whole_[slot].unwanted = reduced_[slot].max_bin == whole_[slot].max_bin;
}

std::size_t BinBudget::bins_with_forced(const ChosenBins& chosen, std::uint64_t slot) const {
  const auto& [count, keys] = forced_.at(slot);
  const std::span lower = host::keys_of(chosen, slot).lower;
  const std::span cuts = lower.subspan(lower.empty() ? 0 : 1);
  const auto is_cut = [cuts](std::uint64_t key) { return std::ranges::binary_search(cuts, key); };
  return 1 + count + cuts.size() - static_cast<std::size_t>(std::ranges::count_if(keys, is_cut));
}

std::size_t BinBudget::spare_bins(const ChosenBins& first, std::uint64_t slot) const {
  // A rule that did not use all its bins has given each value its own.
  if (whole_[slot].unwanted || first.offsets[slot + 1] - first.offsets[slot] < reduced_[slot].max_bin) return 0;
  return whole_[slot].max_bin - bins_with_forced(first, slot);
}

bool BinBudget::has_spare_bins(const ChosenBins& first) const {
  return std::ranges::any_of(forced_, [&](const auto& entry) { return spare_bins(first, entry.first) != 0; });
}

ChosenBins BinBudget::fill(const ChosenBins& first, const ChosenBins& second) const {
  ChosenBins filled{
      .offsets = {0}, .lower = {}, .representatives = {}, .features = first.features, .weights = first.weights};
  std::vector<BinKeys> refilled(whole_.size());
  const auto refill = [&](std::uint64_t slot) {
    const std::size_t spare = spare_bins(first, slot);
    if (spare == 0) return;
    const bool second_fits = bins_with_forced(second, slot) <= whole_[slot].max_bin;
    BinList bins = bins_in(second_fits ? second : first, slot);
    if (!second_fits) split_heaviest(bins, bins_in(second, slot), forced_.at(slot).second, spare);
    BinKeys& own = refilled[slot] = {KeyVector(bins.size()), KeyVector(bins.size())};
    for (std::size_t bin = 0; bin < bins.size(); ++bin) std::tie(own.lower[bin], own.representatives[bin]) = bins[bin];
    filled.features[slot].rank_error = std::max(first.features[slot].rank_error, second.features[slot].rank_error);
  };
  host::for_each_index(policy_, whole_.size(), 16 * second.lower.size(), refill);
  const auto keys_of = [&](std::uint64_t slot) {
    const BinKeys& own = refilled[slot];
    return own.lower.empty() ? host::keys_of(first, slot) : host::KeySpans{own.lower, own.representatives};
  };
  for (std::uint64_t slot = 0; slot < whole_.size(); ++slot)
    filled.offsets.push_back(filled.offsets.back() + keys_of(slot).lower.size());
  host::join_keys(policy_, filled, keys_of);
  return filled;
}

ChosenBins BinBudget::choose(FunctionRef<ChosenBins(std::span<const FeatureRule>)> choose_bins) const {
  ChosenBins first = choose_bins(first_rules());
  if (!has_spare_bins(first)) return first;
  std::vector<FeatureRule> rules = whole_;
  for (const auto& [slot, forced] : forced_) rules[slot].unwanted = spare_bins(first, slot) == 0;
  return fill(first, choose_bins(rules));
}

}  // namespace quantbin::detail
