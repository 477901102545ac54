module;
#include <cstdint>
#include <memory>
#include <quantbin/algebra/symbols.hpp>
#include <quantbin/api/batch.hpp>
#include <quantbin/api/ellpack_view.hpp>
#include <quantbin/api/internals.hpp>
#include <quantbin/api/operations.hpp>
#include <quantbin/host/host.hpp>
#include <span>
#include <utility>
#include <vector>

#include QUANTBIN_POLICY_HEADER

module quantbin.pages;

import quantbin.base;
import quantbin.core;
import quantbin.sketch;

namespace quantbin::detail {

namespace {

/// A feature's range as the cells of one domain meet it.
struct CarriedRange {
  CarriedRange(const FeatureStats& stats, FeatureKind kind, Domain domain)
      : keys{lowest_key(domain), highest_key(domain)} {
    if (kind != FeatureKind::numeric || stats.minimum.is_nan() || stats.maximum.is_nan()) return;
    all_below = !meet_up(stats.minimum.key, stats.minimum.domain, domain, keys.low);
    const Crossing top = meet(stats.maximum.key, stats.maximum.domain, domain);
    keys.high = top.key;
    all_above = top.below;
    if (all_below || all_above) keys = {lowest_key(domain) + 1, lowest_key(domain)};
  }

  /// If the whole domain is on one side, this only says that every key is outside, and not on which side.
  KeyRange keys;
  bool all_below = false;
  bool all_above = false;
};

/// One for each column, or one for all.
std::vector<Domain> domains_in(const BatchView& batch) {
  std::vector<Domain> domains(batch.layout == BatchLayout::columns ? batch.cols : 1);
  for (std::size_t col = 0; col < domains.size(); ++col) domains[col] = batch.domain(col);
  return domains;
}

Domain domain_among(std::span<const Domain> domains, std::uint32_t feature) {
  return domains[domains.size() == 1 ? 0 : feature];
}

std::vector<KeyRange> ranges_in(const Cuts& cuts, std::span<const Domain> domains) {
  const StatsRuns& stats = internals(cuts).stats;
  std::vector<KeyRange> ranges;
  ranges.reserve(cuts.features());
  for (std::uint32_t f = 0, run = 0; f < cuts.features(); ++f) {
    while (f == stats.ends[run]) ++run;
    ranges.push_back(CarriedRange(stats.values[run], cuts.view().types[f].kind, domain_among(domains, f)).keys);
  }
  return ranges;
}

}  // namespace

template <PackPolicy P>
OutsideTarget OutsideCounter<P>::begin(const BatchView& batch, bool may_be_repeated) {
  roll_back();
  const P& policy = counters_.policy();
  if (std::vector<Domain> domains = domains_in(batch); domains != domains_) {
    collect();
    domains_.clear();
    const std::vector<KeyRange> ranges = ranges_in(cuts_, domains);
    ranges_ = Buffer<KeyRange, P>(policy, std::span<const KeyRange>(ranges));
    counters_.ensure(2 * ranges.size());
    domains_ = std::move(domains);
  }
  if (!in_use_) {
    policy.zero(counters_.data(), counters_.bytes());
  } else if (may_be_repeated) {
    policy.copy(saved_.ensure(counters_.size()), counters_.data(), counters_.bytes());
    pending_ = Pending::saved;
  } else {
    pending_ = Pending::unsaved;
  }
  return {ranges_.data(), counters_.data()};
}

template <PackPolicy P>
void OutsideCounter<P>::commit(const BatchView& batch) {
  pending_ = Pending::none;
  in_use_ = true;
  if (batch.layout == BatchLayout::sparse && cuts_.absent() == Absent::zero) zero_rows_ += batch.rows;
}

template <PackPolicy P>
std::shared_ptr<const OutsideCounts> OutsideCounter<P>::take() {
  roll_back();
  collect();
  return new_shared<const OutsideCounts>(std::exchange(counts_, {}));
}

template <PackPolicy P>
void OutsideCounter<P>::roll_back() {
  if (pending_ == Pending::saved) counters_.policy().copy(counters_.data(), saved_.data(), counters_.bytes());
  if (pending_ == Pending::unsaved) counts_.unseen_known = counts_.range_known = false;
  pending_ = Pending::none;
}

template <PackPolicy P>
void OutsideCounter<P>::collect() {
  if (!in_use_) return;
  const std::vector<std::uint64_t> counters = counters_.to_vector();
  const AbsentBins absent(cuts_.view(), zero_rows_ == 0 ? Absent::missing : Absent::zero);
  OutsideCounts found;
  const StatsRuns& stats = internals(cuts_).stats;
  for (std::uint32_t f = 0, run = 0; f < cuts_.features(); ++f) {
    while (f == stats.ends[run]) ++run;
    std::uint64_t first = counters[first_counter(f)];
    std::uint64_t second = counters[first_counter(f) + 1];
    if (first == 0 && second == 0 && zero_rows_ == 0) continue;
    const Domain domain = domain_among(domains_, f);
    const CarriedRange range(stats.values[run], cuts_.kind(f), domain);
    if (range.keys.is_below(zero_key(domain)) || (absent.unseen != 0 && absent.bins[f] == missing_bin))
      first += zero_rows_;
    if (range.keys.is_above(zero_key(domain))) second += zero_rows_;
    if (range.all_below) first += std::exchange(second, 0);
    if (range.all_above) second += std::exchange(first, 0);
    if (first == 0 && second == 0) continue;
    found.features.push_back(cuts_.kind(f) == FeatureKind::numeric
                                 ? OutsideCount{.feature = f, .below = first, .above = second}
                                 : OutsideCount{.feature = f, .unseen = first});
  }
  counts_.add(found);
  in_use_ = false;
  zero_rows_ = 0;
}

template class OutsideCounter<QUANTBIN_POLICY>;

}  // namespace quantbin::detail
