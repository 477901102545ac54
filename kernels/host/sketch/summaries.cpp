#include <quantbin/host/sketch/feature_set.hpp>

namespace quantbin::host {

using detail::Solo;

struct SummariesState {
  explicit SummariesState(const Host& policy) : set(policy), offsets(policy), entries(policy), headers(policy) {}

  void drop_flat_copy() {
    flat = false;
    entries = Buffer<SummaryEntry, Host>(set.policy());
  }

  /// Replaces each summary by what `produce(entries, rule, sink)` emits; dropping any is a loss if `lossy`.
  template <class Produce>
  void rewrite(bool lossy, const Produce& produce) {
    drop_flat_copy();
    set.for_each([&](std::size_t, Feature& feature, SketchScratch& scratch) {
      feature.flush(set.allowance(), scratch);
      std::pmr::vector<SummaryEntry> result(set.policy().memory());
      produce(feature.summary.view(), feature.rule, [&](const SummaryEntry& entry) { result.push_back(entry); });
      if (lossy && result.size() < feature.summary.entries.size()) feature.summary.header.lossy = 1;
      feature.summary.entries = std::move(result);
    });
  }

  FeatureSet set;
  bool flat = false;  ///< Whether the three buffers below are current.
  Buffer<std::uint64_t, Host> offsets;
  Buffer<SummaryEntry, Host> entries;
  Buffer<SummaryHeader, Host> headers;
};

}  // namespace quantbin::host

namespace quantbin::detail {

using namespace host;

template <>
struct Summaries<Host>::State : SummariesState {
  using SummariesState::SummariesState;
};

template <>
Summaries<Host>::Summaries(const Host& policy) : state_(std::make_unique<State>(policy)) {}

template <>
Summaries<Host>::Summaries(Summaries&&) noexcept = default;

template <>
Summaries<Host>& Summaries<Host>::operator=(Summaries&&) noexcept = default;

template <>
Summaries<Host>::~Summaries() = default;

template <>
void Summaries<Host>::set_rules(std::span<const FeatureRule> rules) {
  state_->drop_flat_copy();
  state_->set.set_rules(rules);
}

template <>
void Summaries<Host>::push(const BatchView& batch, const MissingKeys& missing, Allowance allowance,
                           FingerprintTarget fingerprint) {
  state_->drop_flat_copy();
  state_->set.push({&batch, 1}, missing, allowance, fingerprint);
}

template <>
void Summaries<Host>::push_together(std::span<const BatchView> batches, const MissingKeys& missing,
                                    Allowance allowance) {
  state_->drop_flat_copy();
  state_->set.push(batches, missing, allowance, {});
}

template <>
void Summaries<Host>::assign(const SummaryView& summaries) {
  state_->set.for_each([&](std::size_t f, Feature& feature, SketchScratch&) {
    const Entries given = entries_of(summaries, f);
    feature.summary.entries.assign(given.data, given.data + given.size);
    feature.summary.header = summaries.headers[f];
    feature.drop_pending();
  });
  state_->drop_flat_copy();
}

template <>
void Summaries<Host>::merge(const SummaryView& summaries, double allowance) {
  FeatureSet& set = state_->set;
  std::pmr::vector<Summary> merged(set.policy().memory());
  merged.reserve(summaries.features);
  while (merged.size() < summaries.features) merged.emplace_back(set.policy().memory());
  set.for_each([&](std::size_t f, Feature& feature, SketchScratch& scratch) {
    if (f >= summaries.features) return;
    feature.flush(set.allowance(), scratch);
    scratch.summarizer.merge(feature.summary, {entries_of(summaries, f), summaries.headers[f]}, feature.rule, allowance,
                             merged[f]);
  });
  for (std::size_t f = 0; f < merged.size(); ++f) set.features()[f].summary = std::move(merged[f]);
  state_->drop_flat_copy();
}

template <>
void Summaries<Host>::prune(std::uint64_t entries) {
  state_->rewrite(true, [&](Entries all, FeatureRule rule, const auto& sink) {
    prune_entries(Solo(), all, rule.categorical ? all.size : entries, sink);
  });
}

template <>
void Summaries<Host>::fold_duplicates() {
  state_->rewrite(false, [](Entries all, FeatureRule, const auto& sink) { fold_entries(Solo(), all, sink); });
}

template <>
void Summaries<Host>::repair_rounding() {
  state_->rewrite(false, [](Entries all, FeatureRule, const auto& sink) { repair_entries(Solo(), all, sink); });
}

template <>
void Summaries<Host>::shrink() {
  state_->drop_flat_copy();
  state_->set.for_each([&](std::size_t, Feature& feature, SketchScratch& scratch) {
    feature.flush(state_->set.allowance(), scratch);
    feature.buffer.release();
    feature.summary.entries.shrink_to_fit();
  });
  state_->set.release_scratch();
}

template <>
SummaryView Summaries<Host>::view() {
  State& state = *state_;
  const std::span<Feature> features = state.set.features();
  if (!state.flat) {
    state.set.for_each(
        [&](std::size_t, Feature& feature, SketchScratch& scratch) { feature.flush(state.set.allowance(), scratch); });
    std::uint64_t* offsets = state.offsets.ensure(features.size() + 1);
    offsets[0] = 0;
    for (std::size_t f = 0; f < features.size(); ++f) offsets[f + 1] = offsets[f] + features[f].summary.entries.size();
    SummaryEntry* entries = state.entries.ensure(offsets[features.size()]);
    SummaryHeader* headers = state.headers.ensure(features.size());
    for (std::size_t f = 0; f < features.size(); ++f) {
      std::ranges::copy(features[f].summary.entries, entries + offsets[f]);
      headers[f] = features[f].summary.header;
    }
    state.flat = true;
  }
  return {.features = features.size(),
          .entry_count = state.offsets.data()[features.size()],
          .offsets = state.offsets.data(),
          .entries = state.entries.data(),
          .headers = state.headers.data()};
}

template <>
ChosenBins Summaries<Host>::choose_bins(std::span<const FeatureRule> rules) {
  return state_->set.choose_bins(rules);
}

template <>
SketchRoutes Summaries<Host>::routes() const {
  return state_->set.routes();
}

}  // namespace quantbin::detail
