#include <quantbin/cuda/sketch/summary_set.hpp>

namespace quantbin::detail {

using namespace gpu;

template <>
struct Summaries<Cuda>::State : SummarySet {
  using SummarySet::SummarySet;
};

template <>
Summaries<Cuda>::Summaries(const Cuda& policy) : state_(std::make_unique<State>(policy)) {}

template <>
Summaries<Cuda>::Summaries(Summaries&&) noexcept = default;

template <>
Summaries<Cuda>& Summaries<Cuda>::operator=(Summaries&&) noexcept = default;

template <>
Summaries<Cuda>::~Summaries() = default;

template <>
void Summaries<Cuda>::set_rules(std::span<const FeatureRule> rules) {
  state_->set_rules(rules);
}

template <>
void Summaries<Cuda>::push(const BatchView& batch, const MissingKeys& missing, Allowance allowance,
                           FingerprintTarget fingerprint) {
  state_->push(batch, missing, allowance, fingerprint);
}

template <>
void Summaries<Cuda>::assign(const SummaryView& summaries) {
  state_->replace(copy_of(state_->policy(), summaries));
}

template <>
void Summaries<Cuda>::merge(const SummaryView& summaries, double allowance) {
  state_->merge(copy_of(state_->policy(), summaries).view(), allowance);
}

template <>
void Summaries<Cuda>::prune(std::uint64_t entries) {
  state_->rewrite(Rewriting::prune, entries);
}

template <>
void Summaries<Cuda>::fold_duplicates() {
  state_->rewrite(Rewriting::fold);
}

template <>
void Summaries<Cuda>::repair_rounding() {
  state_->rewrite(Rewriting::repair);
}

template <>
SummaryView Summaries<Cuda>::view() {
  const SummaryView result = state_->settled();
  state_->policy().wait();
  return result;
}

// Summaries are allocated to size, and no scratch outlives the work that pushes put off.
template <>
void Summaries<Cuda>::shrink() {
  static_cast<void>(view());
}

template <>
ChosenBins Summaries<Cuda>::choose_bins(std::span<const FeatureRule> rules) {
  return state_->choose_bins(rules);
}

}  // namespace quantbin::detail
