#include "support/oracle.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <utility>

namespace oracle {
namespace {

struct Run {
  std::size_t first;
  std::size_t last;
  Value weight;
  std::size_t bins = 0;
};

/// The even share as a fraction: the weight of the light values over the bins left to them.
std::pair<Value, Value> share_fraction(const Distribution& data, std::uint32_t max_bin) {
  std::vector<Value> weights;
  for (std::size_t i = 0; i < data.values.size(); ++i) weights.push_back(data.weight(i));
  std::ranges::sort(weights, std::greater());
  Value light = data.total();
  std::size_t heavy = 0;
  while (weights[heavy] * static_cast<Value>(max_bin - heavy) > light) light -= weights[heavy++];
  return {light, max_bin - heavy};
}

void deal(std::vector<Run>& runs, std::size_t spare) {
  for (; spare > 0; --spare) {
    Run* best = nullptr;
    for (Run& run : runs) {
      if (run.bins == 0 && (best == nullptr || run.weight > best->weight)) best = &run;
    }
    const bool all_have_one = best == nullptr;
    for (Run& run : runs) {
      if (!all_have_one || run.bins == run.last - run.first) continue;
      if (best == nullptr || run.weight * best->bins > best->weight * run.bins) best = &run;
    }
    if (best != nullptr) ++best->bins;
  }
}

void cut_run(const Distribution& data, const Run& run, std::vector<std::size_t>& starts) {
  if (run.bins > 0) starts.push_back(run.first);
  std::size_t nearest = run.first;
  for (std::size_t j = 1; j < run.bins; ++j) {
    const auto distance = [&](std::size_t i) {
      return std::abs((data.below[i] - data.below[run.first]) * run.bins - run.weight * j);
    };
    while (nearest < run.last && distance(nearest + 1) < distance(nearest)) ++nearest;
    starts.push_back(std::clamp(nearest, starts.back() + 1, run.last - (run.bins - j)));
  }
}

/// The worst error among the cuts inside values `first` to `last`, taken to divide them evenly.
Value run_error(const Distribution& data, std::span<const std::size_t> starts, std::size_t first, std::size_t last) {
  const auto begin = std::ranges::upper_bound(starts, first);
  const auto count = std::ranges::lower_bound(starts, last) - begin;
  Value worst = 0;
  for (std::ptrdiff_t j = 0; j < count; ++j) {
    const Value aim = data.below[first] + (data.below[last] - data.below[first]) * (j + 1) / (count + 1);
    const auto holder = static_cast<std::size_t>(std::ranges::upper_bound(data.below, aim) - data.below.begin() - 1);
    Value heaviest = 0;
    for (std::size_t i = std::min(holder, begin[j]); i < std::max(holder + 1, begin[j]); ++i) {
      heaviest = std::max(heaviest, data.weight(i));
    }
    worst = std::max(worst, std::abs(data.below[begin[j]] - aim) - heaviest);
  }
  return worst;
}

}  // namespace

Distribution::Distribution(std::span<const Value> column, std::span<const double> weights) : below{0} {
  std::vector<std::pair<Value, double>> cells;
  for (std::size_t row = 0; row < column.size(); ++row) {
    const double weight = weights.empty() ? 1 : weights[row];
    if (!std::isnan(column[row]) && weight > 0) cells.emplace_back(column[row], weight);
  }
  std::ranges::sort(cells);
  for (const auto& [value, weight] : cells) {
    if (values.empty() || values.back() != value) {
      values.push_back(value);
      below.push_back(below.back());
    }
    below.back() += weight;
  }
}

Value Distribution::rank(Value value) const { return below[std::ranges::lower_bound(values, value) - values.begin()]; }

Value Distribution::even_share(std::uint32_t max_bin) const {
  if (values.size() <= max_bin) return 0;
  const auto [light, bins_left] = share_fraction(*this, max_bin);
  return light / bins_left;
}

std::vector<Value> Distribution::cuts(std::uint32_t max_bin) const {
  if (values.empty()) return {};
  if (values.size() <= max_bin) return {values.begin() + 1, values.end()};
  const auto [light, bins_left] = share_fraction(*this, max_bin);
  std::vector<std::size_t> starts;
  std::vector<Run> runs;
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (weight(i) * bins_left > light) {
      starts.push_back(i);
    } else {
      if (runs.empty() || runs.back().last != i) runs.push_back({i, i, 0});
      runs.back().last = i + 1;
      runs.back().weight += weight(i);
    }
  }
  deal(runs, max_bin - starts.size());
  for (const Run& run : runs) cut_run(*this, run, starts);
  std::ranges::sort(starts);
  std::vector<Value> result;
  for (std::size_t bin = 1; bin < starts.size(); ++bin) result.push_back(values[starts[bin]]);
  return result;
}

std::vector<Value> Distribution::bin_weights(std::span<const Value> cuts) const {
  std::vector<Value> result(cuts.size() + 1);
  const std::vector<std::uint32_t> of_value = bins(values, cuts);
  for (std::size_t i = 0; i < values.size(); ++i) result[of_value[i]] += weight(i);
  return result;
}

double Distribution::cut_error(std::span<const Value> cuts, std::uint32_t max_bin, double tolerance) const {
  constexpr double wrong = std::numeric_limits<double>::infinity();
  if (values.size() <= max_bin) return std::ranges::equal(cuts, this->cuts(max_bin)) ? 0 : wrong;
  std::vector<std::size_t> starts;
  for (const Value cut : cuts) starts.push_back(std::ranges::lower_bound(values, cut) - values.begin());
  const Value share = even_share(max_bin);
  const Value doubt = (tolerance + 1e-12) * total();
  const auto bin_of = [&](std::size_t i) { return std::ranges::upper_bound(starts, i) - starts.begin(); };
  // Each way of starting the current run, with the least error so far that leads to it.
  std::vector<std::pair<std::size_t, Value>> openings{{0, 0}};
  std::ptrdiff_t last_heavy_bin = -1;
  for (std::size_t i = 0; i <= values.size(); ++i) {
    if (i < values.size() && weight(i) < share - doubt) continue;
    Value best = std::numeric_limits<Value>::infinity();
    for (const auto& [first, so_far] : openings)
      best = std::min(best, std::max(so_far, run_error(*this, starts, first, i)));
    if (i == values.size() || weight(i) > share + doubt) {
      if (i < values.size() && std::exchange(last_heavy_bin, bin_of(i)) == bin_of(i)) return wrong;
      openings.clear();
    }
    openings.emplace_back(i + 1, best);
  }
  return static_cast<double>(openings.back().second / total());
}

std::vector<std::uint32_t> bins(std::span<const Value> column, std::span<const Value> cuts) {
  std::vector<std::uint32_t> result;
  result.reserve(column.size());
  for (const Value value : column) {
    result.push_back(
        std::isnan(value) ? missing : static_cast<std::uint32_t>(std::ranges::upper_bound(cuts, value) - cuts.begin()));
  }
  return result;
}

}  // namespace oracle
