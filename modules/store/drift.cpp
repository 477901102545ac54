// The population stability index. docs/drift.md states its rules.

module;
#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <optional>
#include <quantbin/algebra/cut_rule.hpp>
#include <quantbin/api/error.hpp>
#include <quantbin/api/message.hpp>
#include <ranges>
#include <span>
#include <utility>
#include <vector>

module quantbin.store;

import quantbin.core;
import quantbin.sketch;
import quantbin.pages;

namespace quantbin {
namespace {

/// The customary thresholds of 0.1 and 0.25 are for this many groups.
constexpr std::uint32_t usual_groups = 10;

/// By default, small tables get so few groups that chance alone gives them an index of about this much at most.
constexpr double tolerated_noise = 0.04;

/// One table's rows in one feature.
struct FeatureRows {
  FeatureRows(const BinCounts& table, std::uint32_t feature, bool unseen_apart, bool range_apart)
      : bins(table.counts.begin() + table.cuts.offsets()[feature],
             table.counts.begin() + table.cuts.offsets()[feature + 1]),
        missing(table.missing[feature] + (unseen_apart ? 0 : table.unseen[feature])),
        unseen(unseen_apart ? table.unseen[feature] : 0),
        below(range_apart ? table.below[feature] : 0),
        above(range_apart ? table.above[feature] : 0),
        present(std::reduce(bins.begin(), bins.end(), unseen)) {}

  std::vector<std::uint64_t> bins;
  std::uint64_t missing;
  std::uint64_t unseen;
  std::uint64_t below;
  std::uint64_t above;
  std::uint64_t present;
};

/// How many cells of `other` may be new to `sample` although both have one source. The chance of a new value is about
/// the share of the sample's cells that would be new to the rest of it (Good and Turing), which are its `singletons`:
/// the categories that occur once, or the one cell at an end of the range. Two standard deviations are added.
std::uint64_t new_by_chance(std::uint64_t singletons, const FeatureRows& sample, const FeatureRows& other) {
  const double most = static_cast<double>(singletons) + 2 * std::sqrt(static_cast<double>(singletons));
  return static_cast<std::uint64_t>(most * static_cast<double>(other.present) /
                                    static_cast<double>(sample.present + 3));
}

/// Takes the cells beyond the range out of the outer bins. Where only one table has any, those that chance explains
/// stay in their bin.
void separate_range(FeatureRows& before, FeatureRows& now) {
  for (const auto side : {&FeatureRows::below, &FeatureRows::above}) {
    if (before.*side == 0) {
      now.*side -= std::min(now.*side, new_by_chance(1, before, now));
    } else if (now.*side == 0) {
      before.*side -= std::min(before.*side, new_by_chance(1, now, before));
    }
  }
  const auto take = [](auto&& from_outermost, std::uint64_t left) {
    for (std::uint64_t& bin : from_outermost) {
      const std::uint64_t taken = std::min(bin, left);
      bin -= taken;
      left -= taken;
    }
  };
  for (FeatureRows* rows : {&before, &now}) {
    take(rows->bins, rows->below);
    take(std::views::reverse(rows->bins), rows->above);
  }
}

/// Joins adjacent bins by the rule for cuts, with the reference's bins as the values. A heavy bin, such as that of
/// zero in a sparse column, thus takes one group and leaves all the others to the remaining bins.
void group_adjacent(FeatureRows& before, FeatureRows& now, std::uint32_t groups) {
  std::vector<SummaryEntry> entries;
  entries.reserve(before.bins.size());
  double rank = 0;
  for (const std::uint64_t count : before.bins) {
    const auto weight = static_cast<double>(count);
    entries.push_back({entries.size(), rank, rank + weight, weight});
    rank += weight;
  }
  std::vector<detail::LightRun<double>> runs(groups);
  std::vector<std::uint32_t> queue(groups);
  std::vector<std::uint64_t> starts(groups + 1, entries.size());
  std::vector<std::uint64_t> keys(groups);
  detail::plan_cuts(detail::Solo(), detail::Entries{entries.data(), entries.size()}, groups,
                    detail::CutWork<double>{runs.data(), queue.data(), starts.data(), keys.data()});
  for (std::vector<std::uint64_t>* bins : {&before.bins, &now.bins}) {
    for (std::uint32_t group = 0; group < groups; ++group)
      (*bins)[group] = std::reduce(bins->data() + starts[group], bins->data() + starts[group + 1]);
    bins->resize(groups);
  }
}

/// Keeps the reference's heaviest categories, and joins the rest in the last group. That also gets the unseen
/// categories that chance explains: a column of many rare ones has new ones in every sample.
void group_categories(FeatureRows& before, FeatureRows& now, std::uint32_t groups) {
  const auto singletons = static_cast<std::uint64_t>(std::ranges::count(before.bins, 1));
  std::vector<std::size_t> order(before.bins.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::nth_element(order, order.begin() + groups - 1, {},
                           [&](std::size_t bin) { return std::pair(~before.bins[bin], bin); });
  for (std::vector<std::uint64_t>* bins : {&before.bins, &now.bins}) {
    std::vector<std::uint64_t> grouped(groups);
    for (std::size_t at = 0; at < order.size(); ++at)
      grouped[std::min<std::size_t>(at, groups - 1)] += (*bins)[order[at]];
    *bins = std::move(grouped);
  }
  const std::uint64_t rare = before.unseen == 0 ? std::min(now.unseen, new_by_chance(singletons, before, now)) : 0;
  now.unseen -= rare;
  now.bins.back() += rare;
}

/// Two samples of one source, of m and n rows, have an index of about (groups - 1) x (1/m + 1/n).
std::uint32_t groups_for_rows(std::uint64_t m, std::uint64_t n) {
  const double noise = 1 / static_cast<double>(m) + 1 / static_cast<double>(n);
  return static_cast<std::uint32_t>(std::clamp<double>(std::round(1 + tolerated_noise / noise), 2, usual_groups));
}

/// A group that is empty on one side counts there as half a row, or as the other side's share if that is less: a
/// small table is not expected to have what is rare in a large one.
double stability_term(std::uint64_t before, std::uint64_t before_rows, std::uint64_t now, std::uint64_t now_rows) {
  double p = static_cast<double>(before) / static_cast<double>(before_rows);
  double q = static_cast<double>(now) / static_cast<double>(now_rows);
  if (before == 0) p = std::min(0.5 / static_cast<double>(before_rows), q);
  if (now == 0) q = std::min(0.5 / static_cast<double>(now_rows), p);
  return p == q ? 0 : (q - p) * std::log(q / p);
}

void check_counts(const BinCounts& table) {
  if (table.rows == 0) throw DataError("a table with no rows cannot be compared");
  const std::size_t features = table.cuts.features();
  if (table.counts.size() != table.cuts.total_bins() || table.missing.size() != features ||
      table.unseen.size() != features || table.below.size() != table.above.size() ||
      (!table.below.empty() && table.below.size() != features)) {
    throw UsageError("the counts do not match their cuts");
  }
}

void check_same_cuts(const Cuts& ours, const Cuts& theirs) {
  // A table may spell missing cells its own way.
  if (!ours.same_bins(theirs.with_missing({ours.missing().begin(), ours.missing().end()}, ours.absent()))) {
    throw UsageError("the two tables were binned under different cuts; bin one under those of the other");
  }
  // Two constant columns have the same single bin, whatever their values.
  if (const std::optional<std::uint32_t> feature = detail::first_other_range(ours, theirs)) {
    throw UsageError(
        detail::message("the two tables were binned under different cuts, made for other ranges of {}; bin one under "
                        "those of the other",
                        detail::describe_feature(ours.names(), *feature)));
  }
}

}  // namespace

std::vector<double> population_stability(const BinCounts& reference, const BinCounts& other,
                                         std::optional<std::uint32_t> groups) {
  const Cuts& cuts = reference.cuts;
  check_same_cuts(cuts, other.cuts);
  check_counts(reference);
  check_counts(other);
  // What one table does not tell apart is not told apart in the other, or a table would differ from itself.
  const bool unseen_apart = reference.unseen_apart && other.unseen_apart;
  const bool range_apart = !reference.below.empty() && !other.below.empty();
  const std::uint32_t most = groups.value_or(usual_groups);
  const std::uint32_t numeric_groups = groups.value_or(groups_for_rows(reference.rows, other.rows));
  const auto term = [&](std::uint64_t before, std::uint64_t now) {
    return stability_term(before, reference.rows, now, other.rows);
  };
  std::vector<double> indices(cuts.features());
  for (std::uint32_t f = 0; f < cuts.features(); ++f) {
    FeatureRows before(reference, f, unseen_apart, range_apart);
    FeatureRows now(other, f, unseen_apart, range_apart);
    separate_range(before, now);
    if (most != 0 && cuts.bins(f) > most) {
      cuts.kind(f) == FeatureKind::numeric ? group_adjacent(before, now, numeric_groups)
                                           : group_categories(before, now, most);
    }
    for (std::size_t group = 0; group < before.bins.size(); ++group)
      indices[f] += term(before.bins[group], now.bins[group]);
    indices[f] += term(before.missing, now.missing) + term(before.unseen, now.unseen) + term(before.below, now.below) +
                  term(before.above, now.above);
  }
  return indices;
}

}  // namespace quantbin
