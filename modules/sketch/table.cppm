module;
#include <cstdint>
#include <quantbin/api/batch.hpp>
#include <quantbin/api/summary.hpp>
#include <span>
#include <string>
#include <vector>

export module quantbin.sketch:table;

import quantbin.core;
import quantbin.policies;

export namespace quantbin {

/// A policy that can sketch: `Host` or `Cuda`. What it requires is not part of the API.
///
/// Its `Summaries`, made from the policy, holds one summary per feature and knows nothing of domains, so batches and
/// views must come in those already in use:
/// - `set_rules` adds features or changes how they are summarised;
/// - `push` takes in a checked batch in the policy's memory, leaving gaps within the allowance;
/// - `assign` adopts a view of all features as it is; `merge` adds a view of the first features and thins
///   the result to the given allowance, wholly or not at all. Views may be in host memory or the policy's;
/// - `view` is valid until the next call that changes the summaries;
/// - `choose_bins` applies the rule for cuts under the given rules.
template <class P>
concept SketchPolicy = detail::IntakePolicy<P> &&
                       requires(typename P::Summaries summaries, std::span<const detail::FeatureRule> rules,
                                const BatchView& batch, const detail::MissingKeys& missing, const SummaryView& view) {
                         requires std::constructible_from<typename P::Summaries, const P&>;
                         summaries.set_rules(rules);
                         summaries.push(batch, missing, detail::Allowance{});
                         summaries.assign(view);
                         summaries.merge(view, double{});
                         summaries.prune(std::uint64_t{});
                         summaries.fold_duplicates();
                         summaries.repair_rounding();
                         summaries.shrink();
                         { summaries.view() } -> std::same_as<SummaryView>;
                         { summaries.choose_bins(rules) } -> std::same_as<detail::ChosenBins>;
                       };

/// The weight strictly below some value lies between these, inclusive.
struct RankBounds {
  double lower;
  double upper;
};

/// A copy of every feature's summary in host memory.
struct SummaryTable {
  std::vector<std::uint64_t> offsets{0};
  std::vector<SummaryEntry> entries{};
  std::vector<SummaryHeader> headers{};
  std::vector<Domain> domains{};

  [[nodiscard]] std::uint64_t features() const { return headers.size(); }
  [[nodiscard]] std::span<const SummaryEntry> of(std::uint64_t feature) const;
  [[nodiscard]] SummaryView view() const;

  /// Throws `DataError` unless sizes agree, keys belong to their domains and never fall, and ranks are
  /// finite and in order to within rounding.
  void validate() const;

  [[nodiscard]] double weight(std::uint64_t feature) const;
  [[nodiscard]] RankBounds rank(std::uint64_t feature, Scalar value) const;

  /// A value of the data at this share of the weight; NaN if the feature has none.
  [[nodiscard]] Scalar quantile(std::uint64_t feature, double share) const;
};

namespace detail {

/// `view.domains` may be null, leaving the table's empty.
SummaryTable copy_table(const SummaryView& view, Fetch fetch);

template <DevicePolicy P>
SummaryTable copy_table(const P& policy, const SummaryView& view) {
  if (view.space == MemorySpace::device && P::space == MemorySpace::host) throw_device_batch();
  return copy_table(view, Fetcher<P>{&policy, view.space});
}

/// Rewrites the keys of the features that both tables have into one domain each that holds them all.
/// Throws `DataError` if there is none.
void unify_domains(SummaryTable& one, SummaryTable& two, std::span<const std::string> names);

void check_feature_index(std::uint64_t feature, std::uint64_t features);

}  // namespace detail
}  // namespace quantbin
