module;
#include <algorithm>
#include <cmath>
#include <quantbin/algebra/summary_ops.hpp>
#include <quantbin/api/function_ref.hpp>
#include <quantbin/api/message.hpp>
#include <span>
#include <utility>
#include <vector>

module quantbin.sketch;

import quantbin.core;

namespace quantbin {
namespace {

bool is_amount(double value) { return std::isfinite(value) && value >= 0; }

/// What is wrong with a feature's entries, or null.
const char* find_fault(std::span<const SummaryEntry> entries, const SummaryHeader& header, Domain domain) {
  if (domain > Domain::u64) return "an unknown domain";
  if (!is_amount(header.share) || !is_amount(header.drift) || header.lossy > 1) return "an invalid header";
  const double slack = entries.empty() ? 0 : entries.back().rmax * 0x1p-20;
  const SummaryEntry* last = nullptr;
  for (const SummaryEntry& entry : entries) {
    if (entry.key < detail::lowest_key(domain) || entry.key > detail::highest_key(domain))
      return "a key outside its domain";
    if (!is_amount(entry.rmin) || !is_amount(entry.rmax) || !is_amount(entry.wmin))
      return "a negative or non-finite rank";
    if (last != nullptr && entry.key < last->key) return "keys out of order";
    const bool follows = last != nullptr && entry.key != last->key;
    if (entry.rank_uncertainty() < -slack ||
        (follows && (entry.rmin < last->least_through() - slack || entry.most_below() < last->rmax - slack))) {
      return "ranks out of order";
    }
    last = &entry;
  }
  return nullptr;
}

std::span<SummaryEntry> mutable_entries(SummaryTable& table, std::uint64_t feature) {
  return std::span(table.entries).subspan(table.offsets[feature], table.offsets[feature + 1] - table.offsets[feature]);
}

bool fits(const SummaryTable& table, std::uint64_t feature, Domain domain) {
  return std::ranges::all_of(table.of(feature), [&](const SummaryEntry& entry) {
    return detail::cross(entry.key, table.domains[feature], domain).exact;
  });
}

Domain common_domain(const SummaryTable& one, const SummaryTable& two, std::uint64_t feature,
                     detail::FunctionRef<std::string(std::uint64_t)> describe) {
  if (two.of(feature).empty()) return one.domains[feature];
  if (one.of(feature).empty()) return two.domains[feature];
  const bool floating = detail::is_floating(one.domains[feature]) || detail::is_floating(two.domains[feature]);
  for (const Domain domain : {floating ? Domain::f64 : Domain::i64, Domain::i64, Domain::u64}) {
    if (fits(one, feature, domain) && fits(two, feature, domain)) return domain;
  }
  throw DataError(describe(feature) +
                  " comes in two number types, and neither a double nor a 64-bit integer holds all its values");
}

}  // namespace

std::span<const SummaryEntry> SummaryTable::of(std::uint64_t feature) const {
  detail::check_feature_index(feature, features());
  return std::span(entries).subspan(offsets[feature], offsets[feature + 1] - offsets[feature]);
}

SummaryView SummaryTable::view() const {
  return {MemorySpace::host, features(),     entries.size(), offsets.data(),
          entries.data(),    headers.data(), domains.data()};
}

void SummaryTable::validate() const {
  if (offsets.size() != features() + 1 || domains.size() != features() || offsets.front() != 0 ||
      offsets.back() != entries.size() || !std::ranges::is_sorted(offsets)) {
    throw DataError("the summaries' offsets, headers and domains do not match their entries");
  }
  for (std::uint64_t feature = 0; feature < features(); ++feature) {
    if (const char* fault = find_fault(of(feature), headers[feature], domains[feature])) {
      throw DataError(detail::message("the summary of feature {} has {}", feature, fault));
    }
  }
}

double SummaryTable::weight(std::uint64_t feature) const { return of(feature).empty() ? 0 : of(feature).back().rmax; }

RankBounds SummaryTable::rank(std::uint64_t feature, Scalar value) const {
  const std::span<const SummaryEntry> own = of(feature);
  if (value.is_nan()) throw UsageError("NaN has no rank");
  std::uint64_t key = 0;
  const bool reachable = detail::cross_up(value.key, value.domain, domains[feature], key);
  const auto next = reachable ? std::ranges::lower_bound(own, key, {}, &SummaryEntry::key) : own.end();
  // Weights that were counted in fixed point were rounded up, by far more than any sum of doubles is.
  const double rounding = headers[feature].drift > weight(feature) * 0x1p-30 ? headers[feature].drift : 0;
  if (next == own.end()) return {std::max(weight(feature) - rounding, 0.0), weight(feature)};
  if (next == own.begin()) return {0, 0};
  const double lower = next->key == key ? next->rmin : std::prev(next)->least_through();
  return {std::max(lower - rounding, 0.0), next->most_below()};
}

Scalar SummaryTable::quantile(std::uint64_t feature, double share) const {
  if (std::isnan(share) || share < 0 || share > 1)
    throw UsageError(detail::message("quantile {} is not from 0 to 1", share));
  const std::span<const SummaryEntry> own = of(feature);
  if (own.empty()) return {};
  const std::uint64_t index = share == 0 ? 0 : detail::entry_at_rank({own.data(), own.size()}, share * weight(feature));
  return {own[index].key, domains[feature]};
}

namespace detail {

SummaryTable copy_table(const SummaryView& view, Fetch fetch) {
  SummaryTable table;
  if (view.features == 0) return table;
  const auto copy = [&]<class T>(std::vector<T>& to, const T* from, std::uint64_t count) {
    to.resize(count);
    fetch(to.data(), from, count * sizeof(T));
  };
  copy(table.offsets, view.offsets, view.features + 1);
  copy(table.entries, view.entries, view.entry_count);
  copy(table.headers, view.headers, view.features);
  if (view.domains != nullptr) table.domains.assign(view.domains, view.domains + view.features);
  return table;
}

void unify_domains(SummaryTable& one, SummaryTable& two, FunctionRef<std::string(std::uint64_t)> describe) {
  for (std::uint64_t feature = 0; feature < std::min(one.features(), two.features()); ++feature) {
    if (one.domains[feature] == two.domains[feature]) continue;
    const Domain common = common_domain(one, two, feature, describe);
    for (SummaryTable* table : {&one, &two}) {
      const Domain old = std::exchange(table->domains[feature], common);
      for (SummaryEntry& entry : mutable_entries(*table, feature)) entry.key = cross(entry.key, old, common).key;
    }
  }
}

SummaryTable select_summaries(const SummaryTable& table, std::span<const std::uint32_t> places) {
  SummaryTable result;
  result.offsets.reserve(places.size() + 1);
  result.headers.resize(places.size());
  result.domains.resize(places.size());
  for (std::size_t to = 0; to < places.size(); ++to) {
    if (const std::uint32_t from = places[to]; from < table.features()) {
      const std::span<const SummaryEntry> entries = table.of(from);
      result.entries.insert(result.entries.end(), entries.begin(), entries.end());
      result.headers[to] = table.headers[from];
      result.domains[to] = table.domains[from];
    }
    result.offsets.push_back(result.entries.size());
  }
  return result;
}

void throw_prune_size(std::uint64_t entries) {
  throw UsageError(message("cannot prune to {} entries; a summary keeps at least its two ends", entries));
}

void check_feature_index(std::uint64_t feature, std::uint64_t features) {
  if (feature >= features) throw UsageError(message("there is no feature {}; the table has {}", feature, features));
}

}  // namespace detail
}  // namespace quantbin
