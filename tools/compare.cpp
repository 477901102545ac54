// The `compare` command: how a table's rows fall into the bins of a stored one.

module;
#include <algorithm>
#include <cstdint>
#include <numeric>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "command.hpp"
#include "text.hpp"

module quantbin.tool;

import quantbin;

namespace quantbin::tool {
namespace {

struct Comparison {
  BinCounts reference;
  BinCounts now;
  std::vector<double> psi;

  [[nodiscard]] const Cuts& cuts() const { return reference.cuts; }
};

BinCounts comparable(BinCounts table, const std::string& name) {
  if (table.rows == 0) throw DataError(name + " has no rows to compare");
  const auto warn = [&](const char* cells, const char* place) {
    tell(
        formatted("warning: {} is from an earlier release, which did not record {}, so both tables count them {}; "
                  "quantize it again to tell them apart",
                  name, cells, place));
  };
  if (!table.unseen_apart) warn("unseen categories", "as missing");
  if (table.below.empty()) warn("values beyond the range of the cuts", "in the first or last bin");
  return table;
}

double share_of(const BinCounts& table, std::uint64_t count) {
  return static_cast<double>(count) / static_cast<double>(table.rows);
}

/// The mean share of the rows in a bin, over each of up to 20 stretches of bins.
std::vector<double> profile(const BinCounts& table, std::uint32_t feature) {
  const std::span<const std::uint64_t> counts = of_feature(table.counts, table.cuts, feature);
  std::vector<double> heights(std::min<std::size_t>(counts.size(), 20));
  for (std::size_t cell = 0; cell < heights.size(); ++cell) {
    const std::size_t first = cell * counts.size() / heights.size();
    const auto own = counts.subspan(first, (cell + 1) * counts.size() / heights.size() - first);
    heights[cell] = share_of(table, std::reduce(own.begin(), own.end())) / static_cast<double>(own.size());
  }
  return heights;
}

/// "2% -> 10%", or nothing if neither table has any, or one does not record them.
std::string change(const Comparison& both, std::vector<std::uint64_t> BinCounts::* cells, std::uint32_t feature) {
  const std::vector<std::uint64_t>& before = both.reference.*cells;
  const std::vector<std::uint64_t>& now = both.now.*cells;
  if (before.empty() || now.empty() || (before[feature] == 0 && now[feature] == 0)) return "";
  return formatted("{} -> {}", percent(share_of(both.reference, before[feature])),
                   percent(share_of(both.now, now[feature])));
}

std::string drift_table(const Comparison& both) {
  constexpr std::size_t most_listed = 1000;
  std::vector<std::uint32_t> order(both.psi.size());
  std::iota(order.begin(), order.end(), 0U);
  std::ranges::stable_sort(order, {}, [&](std::uint32_t f) { return -both.psi[f]; });
  std::vector<TableRow> rows{
      {"#", "feature", "PSI", "reference", "now", "missing", "unseen", "below range", "above range"}};
  for (const std::uint32_t f : std::span(order).first(std::min(order.size(), most_listed))) {
    const std::vector<double> before = profile(both.reference, f);
    const std::vector<double> now = profile(both.now, f);
    const double full = before.empty() ? 0 : std::max(std::ranges::max(before), std::ranges::max(now));
    rows.push_back({std::to_string(f), printable(feature_name(both.cuts(), f), 28), formatted("{:.4f}", both.psi[f]),
                    sparkline(before, full), sparkline(now, full), change(both, &BinCounts::missing, f),
                    change(both, &BinCounts::unseen, f), change(both, &BinCounts::below, f),
                    change(both, &BinCounts::above, f)});
  }
  const std::string rest = order.size() <= most_listed ? ""
                                                       : formatted("and {} that changed less\n",
                                                                   counted(order.size() - most_listed, "feature"));
  return formatted("{} against {} in the reference, most changed first\n\n{}{}", counted(both.now.rows, "row"),
                   with_commas(both.reference.rows), aligned(rows, "rlrllllll"), rest);
}

std::string bin_comparison(const Comparison& both, std::uint32_t feature) {
  const BinCounts& before = both.reference;
  const BinCounts& now = both.now;
  const bool numeric = both.cuts().kind(feature) == FeatureKind::numeric;
  std::vector<TableRow> rows{
      {"bin", numeric ? "from" : "category", numeric ? "below" : "", "reference", "", "now", ""}};
  std::vector<double> shares;
  const auto add = [&](TableRow bin, std::uint64_t old_count, std::uint64_t new_count) {
    rows.push_back(std::move(bin));
    shares.insert(shares.end(), {share_of(both.reference, old_count), share_of(both.now, new_count)});
  };
  for (std::uint32_t bin = 0, first = both.cuts().offsets()[feature]; bin < both.cuts().bins(feature); ++bin)
    add(describe_bin(both.cuts(), feature, bin), before.counts[first + bin], now.counts[first + bin]);
  add({"", "(missing)", ""}, before.missing[feature], now.missing[feature]);
  if (!numeric) add({"", "(unseen)", ""}, before.unseen[feature], now.unseen[feature]);
  if (numeric && !before.below.empty() && !now.below.empty()) {
    add({"", "(below range)", ""}, before.below[feature], now.below[feature]);
    add({"", "(above range)", ""}, before.above[feature], now.above[feature]);
  }
  const double tallest = std::ranges::max(shares);
  for (std::size_t i = 0; i < shares.size(); ++i)
    rows[i / 2 + 1].insert(rows[i / 2 + 1].end(), {percent(shares[i]), bar(shares[i] / tallest, 20)});
  return formatted("{}: PSI {:.4f}\n\n{}", printable(feature_name(both.cuts(), feature)), both.psi[feature],
                   aligned(rows, numeric ? "rrrrlrl" : "rlrrlrl"));
}

}  // namespace

void run_compare(const Command& command, const Components& components) {
  if (own_kind(command.ref).value_or(StoredKind::matrix) != StoredKind::matrix) {
    throw UsageError(
        formatted("{} is a sketch or bare cuts, with no rows to compare; give it to --ref of quantize", command.ref));
  }
  const PagedQuantizedMatrix reference = PagedQuantizedMatrix::open(command.ref);
  const std::vector<std::uint32_t> features = chosen_features(reference.cuts(), command);
  const std::string& input = command.inputs.front();
  const bool is_binned = command.inputs.size() == 1 && own_kind(input) == StoredKind::matrix;
  Comparison both{comparable(count_with_progress(reference, command.quiet), command.ref),
                  comparable(is_binned ? count_with_progress(PagedQuantizedMatrix::open(input), command.quiet)
                                       : count_inputs(command, components, reference.cuts()),
                             input),
                  {}};
  both.psi = population_stability(both.reference, both.now, command.groups);
  if (command.json) return print(compare_json(both.reference, both.now, both.psi, features));
  print(command.feature ? bin_comparison(both, features[0]) : drift_table(both));
}

}  // namespace quantbin::tool
