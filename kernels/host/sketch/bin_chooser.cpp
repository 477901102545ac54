#include <hwy/contrib/sort/vqsort.h>

#include <algorithm>
#include <quantbin/api/cuts_view.hpp>
#include <quantbin/host/runtime/bin_keys.hpp>
#include <quantbin/host/sketch/bin_chooser.hpp>

namespace quantbin::host {

std::uint64_t* BinChooser::room_for(std::size_t count) {
  if (chunks_.empty() || used_ + count > chunks_.back().size()) {
    constexpr std::size_t longest = 4 * huge_page / sizeof(std::uint64_t);
    const std::size_t size = chunks_.empty() ? 4096 : std::min(16 * chunks_.back().size(), longest);
    chunks_.emplace_back(Host(std::pmr::new_delete_resource()), std::max(size, count));
    used_ = 0;
  }
  return chunks_.back().data() + used_;
}

// Of categories with as many rows, the lower is preferred.
template <class Values>
FeatureBins BinChooser::choose_heaviest(const Values& values, const SummaryHeader& header, std::uint32_t bins) {
  const auto rows_of = [&](std::size_t index) { return static_cast<std::uint64_t>(values[index].wmin); };
  std::uint64_t least_rows = 0;
  std::size_t ties = values.size;  // How many more that have just so many are wanted.
  if (bins < values.size) {
    const std::span others(others_.ensure(values.size), values.size - 1);
    for (std::size_t i = 1; i < values.size; ++i) others[i - 1] = rows_of(i);
    hwy::VQSelect(others.data(), others.size(), bins - 2, hwy::SortDescending());
    least_rows = others[bins - 2];
    ties = static_cast<std::size_t>(std::ranges::count(others.first(bins - 1), least_rows));
  }
  std::uint64_t* keys = room_for(2 * std::size_t{bins});
  std::uint64_t* rows = keys + bins;
  for (std::size_t i = 0, bin = 0; bin < bins; ++i) {
    if (i != 0 && rows_of(i) < least_rows + (ties == 0 ? 1 : 0)) continue;
    ties -= i != 0 && rows_of(i) == least_rows ? 1 : 0;
    keys[bin] = values[i].key;
    rows[bin++] = rows_of(i);
  }
  used_ += 2 * std::size_t{bins};
  return {{keys, bins},
          keys,
          {.maximum = values[values.size - 1].key, .present = header.present, .weight = values.weight()},
          rows};
}

// The rule gives the same in more steps, which in a short or sparse table take as long as the sort.
template <class Key>
FeatureBins BinChooser::choose_all(const DistinctValues<Key>& values) {
  const std::span keys(room_for(values.size), values.size);
  std::ranges::transform(std::span(values.starts, values.size), keys.begin(),
                         [sorted = values.keys](std::uint32_t start) { return sorted[start]; });
  used_ += keys.size();
  return {keys, keys.data(), {.maximum = keys.back(), .present = values.header.present, .weight = values.weight()}};
}

template <class Values>
FeatureBins BinChooser::choose(const Values& values, const SummaryHeader& header, detail::FeatureRule rule) {
  // Too many categories must show as too many bins.
  if (rule.capped && values.size > max_categories) rule = {max_categories + 1, true};
  const std::size_t bins = std::min<std::size_t>(values.size, rule.max_bin);
  if (rule.capped && bins != 0) return choose_heaviest(values, header, static_cast<std::uint32_t>(bins));
  if constexpr (!std::is_same_v<Values, detail::Entries>) {
    if (bins == values.size && bins != 0) return choose_all(values);
  }
  const std::size_t most_runs = bins < values.size ? bins : 0;
  std::uint64_t* lower = room_for(2 * bins);
  std::uint64_t* representatives = lower + bins;
  const detail::ChosenBins::Feature facts =
      detail::choose_bins(detail::Solo(), values, header, rule,
                          {runs_.ensure(most_runs), queue_.ensure(most_runs), representatives, lower});
  const bool same = std::equal(lower, lower + bins, representatives);
  used_ += same ? bins : 2 * bins;
  return {{lower, bins}, same ? lower : representatives, facts};
}

template FeatureBins BinChooser::choose(const detail::Entries&, const SummaryHeader&, detail::FeatureRule);
template FeatureBins BinChooser::choose(const DistinctValues<std::uint32_t>&, const SummaryHeader&,
                                        detail::FeatureRule);
template FeatureBins BinChooser::choose(const DistinctValues<std::uint64_t>&, const SummaryHeader&,
                                        detail::FeatureRule);

template <class Key>
FeatureBins BinChooser::choose_exactly(const ExactValues<Key>& values, detail::FeatureRule rule) {
  const std::size_t bins = std::min<std::size_t>(values.size, rule.max_bin);
  std::uint64_t* lower = room_for(2 * bins);
  const detail::CutWork<WholeRanks::Rank> work{exact_runs_.ensure(bins), queue_.ensure(bins), lower + bins, lower};
  detail::plan_cuts(detail::Solo(), values, rule.max_bin, work);
  used_ += bins;
  return {{lower, bins}, lower, values.facts};
}

template FeatureBins BinChooser::choose_exactly(const ExactValues<std::uint32_t>&, detail::FeatureRule);
template FeatureBins BinChooser::choose_exactly(const ExactValues<std::uint64_t>&, detail::FeatureRule);

detail::ChosenBins join_bins(const Host& policy, std::span<const FeatureBins> features) {
  detail::ChosenBins chosen;
  chosen.offsets.reserve(features.size() + 1);
  chosen.features.reserve(features.size());
  chosen.offsets.push_back(0);
  for (const FeatureBins& own : features) {
    chosen.offsets.push_back(chosen.offsets.back() + own.lower.size());
    detail::ChosenBins::Feature& facts = chosen.features.emplace_back(own.facts);
    if (own.rows == nullptr) continue;
    facts.is_weighed = true;
    facts.first_weight = static_cast<std::uint32_t>(chosen.weights.size());
    for (const std::uint64_t rows : std::span(own.rows, own.lower.size()))
      chosen.weights.push_back({static_cast<double>(rows)});
  }
  join_keys(policy, chosen, [&](std::uint64_t f) {
    return KeySpans{features[f].lower, {features[f].representatives, features[f].lower.size()}};
  });
  return chosen;
}

}  // namespace quantbin::host
