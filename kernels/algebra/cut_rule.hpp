#pragma once

// The rule for cuts, stated in docs/behaviour.md. `Rank` is double for a sketch and a wide integer in
// exact mode: it needs +, -, < and multiplication by a count. Nothing divides, so ties are exact.
// `Values` is `BasicEntries<Rank>`, or a type with the same members that makes its entries on demand.

#include <cmath>
#include <quantbin/algebra/sorted_run.hpp>
#include <type_traits>

namespace quantbin::detail {

/// The bits that an integer `Rank` needs beyond the total weight's. The rule doubles ranks, multiplies them by up to
/// 65,536 bins, and adds two such products.
inline constexpr int rule_headroom_bits = 18;

template <class Rank>
QUANTBIN_PORTABLE Rank times(const Rank& rank, std::uint64_t count) {
  if constexpr (std::is_floating_point_v<Rank>) {
    return rank * static_cast<Rank>(count);
  } else {
    return rank * count;
  }
}

/// The even share, as the fraction `light_weight / light_bins`.
template <class Rank>
struct Share {
  Rank light_weight;
  std::uint32_t light_bins;

  [[nodiscard]] QUANTBIN_PORTABLE bool is_below(const Rank& weight) const {
    return light_weight < times(weight, light_bins);
  }
};

/// The light values after one heavy value and before the next; possibly none.
template <class Rank>
struct LightRun {
  std::uint64_t first;  ///< Entries `first` to `last`; entry `last`, if any, is heavy.
  std::uint64_t last;
  Rank twice_start;  ///< Ranks are doubled so that the midpoint of two bounds stays whole.
  Rank twice_weight;
  std::uint32_t bins;
  std::uint32_t first_bin;
};

/// Scratch and results for one feature. Each array needs min(entries, max_bin) elements.
template <class Rank>
struct CutWork {
  LightRun<Rank>* runs;
  std::uint32_t* queue;
  std::uint64_t* starts;  ///< Result: each bin's first entry.
  std::uint64_t* lower;   ///< Result: each bin's least key.
};

template <class Rank, class Team, class Values>
QUANTBIN_PORTABLE Share<Rank> find_share(const Team& team, const Values& entries, std::uint32_t max_bin) {
  Share<Rank> share{entries.weight(), max_bin};
  Share<Rank> previous{entries.weight(), 0};  // Calls nothing heavy.
  for (;;) {
    std::uint64_t count = 0;
    Rank weight{};
    const auto is_heavy = [&](const Rank& own) { return share.is_below(own); };
    entries.for_each_heavy(own_part(team, entries.size), is_heavy, [&](std::uint64_t i) {
      ++count;
      weight = weight + entries[i].wmin;
    });
    count = team.sum(count);
    if (count >= max_bin) return previous;  // Only rounding can bring this about.
    if (count <= max_bin - share.light_bins) return share;
    previous = share;
    share = {entries.weight() - team.sum(weight), static_cast<std::uint32_t>(max_bin - count)};
  }
}

/// Lists the runs, one more than there are heavy values, and returns their count.
template <class Team, class Values, class Rank>
QUANTBIN_PORTABLE std::uint32_t find_runs(const Team& team, const Values& entries, const Share<Rank>& share,
                                          const CutWork<Rank>& work) {
  const auto is_heavy = [&](const Rank& own) { return share.is_below(own); };
  const std::uint64_t heavy = collect(
      team, work.starts, [&](auto&& sink) { entries.for_each_heavy(own_part(team, entries.size), is_heavy, sink); });
  for (std::uint64_t r = team.member(); r <= heavy; r += Team::size) {
    const std::uint64_t first = r == 0 ? 0 : work.starts[r - 1] + 1;
    const std::uint64_t last = r == heavy ? entries.size : work.starts[r];
    const Rank start = r == 0 ? Rank{} : entries[first - 1].least_through() + entries[first - 1].rmax;
    const Rank end = r == heavy ? times(entries.weight(), 2) : entries[last].rmin + entries[last].most_below();
    work.runs[r] = {first, last, start, end - start, 0, 0};
  }
  team.sync();
  return static_cast<std::uint32_t>(heavy + 1);
}

/// A run's claim to one more bin, when it has `held` of them.
struct BinClaim {
  std::uint32_t run;
  std::uint32_t held;
};

/// The order in which the claims of two runs are met: first bins before others, and then by weight for each bin.
template <class Rank>
QUANTBIN_PORTABLE bool precedes(const LightRun<Rank>* runs, BinClaim one, BinClaim two) {
  if ((one.held == 0) != (two.held == 0)) return one.held == 0;
  const Rank claim = times(runs[one.run].twice_weight, larger(two.held, 1U));
  const Rank rival = times(runs[two.run].twice_weight, larger(one.held, 1U));
  return rival < claim || (!(claim < rival) && one.run < two.run);
}

/// The bins that all runs are sure to get, and the most that they may.
struct BinBounds {
  std::uint64_t least;
  std::uint64_t most;
};

/// Spares one thread most rounds of `deal_bins`. The claims that precede a given weight for each bin are counted by a
/// multiplication, and interpolating between such weights soon leaves only a few undecided, or ties.
QUANTBIN_PORTABLE inline BinBounds narrow_claims(std::uint32_t run_count, std::uint64_t spare, BinBounds bounds,
                                                 const CutWork<double>& work) {
  LightRun<double>* runs = work.runs;
  std::uint64_t firsts = 0;
  double total = 0;
  for (std::uint32_t r = 0; r < run_count; ++r) {
    firsts += runs[r].first_bin != 0 ? 1 : 0;
    total += larger(runs[r].twice_weight, -runs[r].twice_weight);  // Rounding can make one negative.
  }
  if (!(total > 1e-250 && total < 1e300)) return bounds;
  // First bins precede all others, so either each run gets one or none gets two.
  const bool each_gets_one = firsts < spare;
  for (std::uint32_t r = 0; r < run_count; ++r) {
    std::uint32_t& bound = each_gets_one ? runs[r].bins : runs[r].first_bin;
    bound = smaller(runs[r].first_bin, 1U);
  }
  (each_gets_one ? bounds.least : bounds.most) = firsts;
  double low = 0;  // Bins for each unit of weight. These two gave the bounds, unless they are 0.
  double high = 0;
  for (int round = 0; round < 10 && bounds.least < spare && spare < bounds.most; ++round) {
    const double part = static_cast<double>(spare - bounds.least) / static_cast<double>(bounds.most - bounds.least);
    const double rate = high != 0 ? low + (high - low) * part : larger(2 * low, static_cast<double>(spare) / total);
    if (rate <= low) break;
    std::uint64_t met = 0;
    for (std::uint32_t r = 0; r < run_count; ++r) {
      const double due = runs[r].twice_weight * rate;
      const auto whole = static_cast<std::int64_t>(due);
      // Equal claims must fall on the same side, so it matters whether a whole number came of rounding.
      const bool has_rest = static_cast<double>(whole) == due && due != 0
                                ? std::fma(runs[r].twice_weight, rate, -due) > 0
                                : static_cast<double>(whole) < due;
      const std::int64_t claims = whole + (has_rest ? 1 : 0) - (each_gets_one ? 0 : 1);
      const std::int64_t least = runs[r].bins;
      const std::int64_t most = runs[r].first_bin;
      const std::int64_t raised = claims < least ? least : claims;
      met += work.queue[r] = static_cast<std::uint32_t>(raised < most ? raised : most);
    }
    for (std::uint32_t r = 0; r < run_count; ++r) (met <= spare ? runs[r].bins : runs[r].first_bin) = work.queue[r];
    (met <= spare ? bounds.least : bounds.most) = met;
    (met <= spare ? low : high) = rate;
  }
  return bounds;
}

/// Deals out the bins that heavy values leave, and numbers all bins.
///
/// The claims that are met are selected as in quickselect, so that a team can share the work. Until that ends, a run's
/// `bins` is the least that it may get and its `first_bin` the most. Each round picks an undecided claim, and counts in
/// `work.queue` each run's claims up to that one.
template <class Team, class Rank>
QUANTBIN_PORTABLE void deal_bins(const Team& team, std::uint32_t run_count, std::uint32_t max_bin,
                                 const CutWork<Rank>& work) {
  LightRun<Rank>* runs = work.runs;
  const IndexRange part = own_part(team, run_count);
  const auto sum_own = [&](const auto& term) {
    std::uint64_t sum = 0;
    for (auto r = static_cast<std::uint32_t>(part.first); r < part.last; ++r) sum += term(r);
    return sum;
  };
  const std::uint64_t spare = max_bin - (run_count - 1);
  std::uint64_t least = 0;
  std::uint64_t most = team.sum(sum_own([&](std::uint32_t r) {
    return runs[r].first_bin = static_cast<std::uint32_t>(smaller(runs[r].last - runs[r].first, spare));
  }));
  if constexpr (Team::size == 1 && std::is_same_v<Rank, double>) {
    if (spare < most) {
      const BinBounds bounds = narrow_claims(run_count, spare, {least, most}, work);
      least = bounds.least;
      most = bounds.most;
    }
  }
  for (std::uint64_t round = 0; least < spare && spare < most; ++round) {
    const auto undecided = [&](std::uint32_t r) { return runs[r].first_bin - runs[r].bins; };
    // This wraps around for the members after the one that has the claim.
    std::uint64_t place = scramble(round) % (most - least) - team.sum_before(sum_own(undecided));
    const std::uint64_t picked = team.sum(sum_own([&](std::uint32_t r) {
      const std::uint64_t code = place < undecided(r) ? (std::uint64_t{r} << 32U) + runs[r].bins + place : 0;
      place -= undecided(r);
      return code;
    }));
    const BinClaim pivot{static_cast<std::uint32_t>(picked >> 32U), static_cast<std::uint32_t>(picked)};
    const std::uint64_t met = team.sum(sum_own([&](std::uint32_t r) {
      const auto follows = [&](std::uint64_t held) {
        return r == pivot.run ? held > pivot.held : !precedes(runs, {r, static_cast<std::uint32_t>(held)}, pivot);
      };
      return work.queue[r] = static_cast<std::uint32_t>(first_where(runs[r].bins, runs[r].first_bin, follows));
    }));
    for (std::uint64_t r = part.first; r < part.last; ++r) {
      if (met <= spare) runs[r].bins = work.queue[r];
      if (met > spare) runs[r].first_bin = work.queue[r] - (r == pivot.run ? 1 : 0);
    }
    if (met <= spare) least = met;
    if (met > spare) most = met - 1;
  }
  std::uint64_t next_bin = team.sum_before(sum_own([&](std::uint32_t r) {
    if (least < spare) runs[r].bins = runs[r].first_bin;
    return runs[r].bins + 1;
  }));
  for (std::uint64_t r = part.first; r < part.last; ++r) {
    runs[r].first_bin = static_cast<std::uint32_t>(next_bin);
    next_bin += runs[r].bins + 1;
  }
  team.sync();
}

/// Twice the rank that the run's `bin` aims to start at, times the run's bin count.
template <class Rank>
QUANTBIN_PORTABLE Rank scaled_aim(const LightRun<Rank>& run, std::uint32_t bin) {
  return times(run.twice_start, run.bins) + times(run.twice_weight, bin - run.first_bin);
}

/// The run that holds `bin`, or that ends at the heavy value in it.
template <class Rank>
QUANTBIN_PORTABLE const LightRun<Rank>& run_of(const CutWork<Rank>& work, std::uint32_t run_count, std::uint32_t bin) {
  return work.runs[first_where(1, run_count, [&](std::uint64_t r) { return work.runs[r].first_bin > bin; }) - 1];
}

/// Starts each bin at the entry nearest its aim, moved the least that leaves no bin empty.
template <class Team, class Values, class Rank>
QUANTBIN_PORTABLE void place_bins(const Team& team, const Values& entries, std::uint32_t run_count,
                                  std::uint32_t max_bin, const CutWork<Rank>& work) {
  const IndexRange part = own_part(team, max_bin);
  const LightRun<Rank>* next_run = &run_of(work, run_count, static_cast<std::uint32_t>(part.first));
  for (auto bin = static_cast<std::uint32_t>(part.first); bin < part.last; ++bin) {
    const LightRun<Rank>& run = *next_run;
    if (bin == run.first_bin + run.bins) ++next_run;  // That of the heavy value which ends the run.
    const std::uint32_t later = run.first_bin + run.bins - bin;
    if (later == 0 || bin == run.first_bin) {
      work.starts[bin] = later == 0 ? run.last : run.first;
      continue;
    }
    const Rank aim = scaled_aim(run, bin);
    const auto reaches = [&](std::uint64_t i) {
      return !(times(entries[i].rmin + entries[i + 1].most_below(), run.bins) < aim);
    };
    if (bin == part.first) {
      work.starts[bin] = first_where(run.first, run.last - later, reaches);
    } else {
      const double entries_per_bin = static_cast<double>(static_cast<std::int64_t>(run.last - run.first)) / run.bins;
      // If the run's entries weighed the same, its first bins would have this many.
      const auto even = [&](std::int64_t bins) {
        return static_cast<std::int64_t>(entries_per_bin * static_cast<double>(bins) + 0.499'999);
      };
      const std::uint64_t before = work.starts[bin - 1];
      const std::uint64_t guess = before + even(bin - run.first_bin) - even(bin - run.first_bin - 1);
      work.starts[bin] = search_near(before, run.last - later, guess, reaches);
    }
  }
  // Each bin must start after the one before. So the bins from any one on need the entries up to its `least_end`.
  const auto least_end = [&](std::uint64_t bin) { return (bin == 0 ? 0 : work.starts[bin]) + (max_bin - bin); };
  std::uint64_t end = 0;
  for (std::uint64_t bin = part.first; bin < part.last; ++bin) end = larger(end, least_end(bin));
  end = team.max_before(end);
  for (std::uint64_t bin = part.first; bin < part.last; ++bin) {
    end = larger(end, least_end(bin));
    work.starts[bin] = end - (max_bin - bin);
  }
  team.sync();
}

/// What the rule decided for one feature.
template <class Rank>
struct CutPlan {
  std::uint32_t bins;
  std::uint32_t run_count;  ///< 0 if every entry has its own bin.
  Share<Rank> share;
};

/// Fills `work.starts`, and `work.lower` with the keys of those entries.
template <class Team, class Values, class Rank>
QUANTBIN_PORTABLE CutPlan<Rank> plan_cuts(const Team& team, const Values& entries, std::uint32_t max_bin,
                                          const CutWork<Rank>& work) {
  CutPlan<Rank> plan{static_cast<std::uint32_t>(smaller<std::uint64_t>(entries.size, max_bin)), 0, {Rank{}, 1}};
  if (entries.size > max_bin) {
    plan.share = find_share<Rank>(team, entries, max_bin);
    plan.run_count = find_runs(team, entries, plan.share, work);
    deal_bins(team, plan.run_count, max_bin, work);
    place_bins(team, entries, plan.run_count, max_bin, work);
  }
  for (std::uint32_t bin = team.member(); bin < plan.bins; bin += Team::size) {
    if (plan.run_count == 0) work.starts[bin] = bin;
    work.lower[bin] = entries[work.starts[bin]].key;
  }
  return plan;
}

/// Where values were left out just below a bin's first entry, moves the cut down to the key after
/// the entry before, if that is heavy, which keeps it alone in its bin, or if the cut would otherwise be more than
/// half the `widest` gap past its aim. Other cuts stay values of the data.
template <class Team>
QUANTBIN_PORTABLE void tighten_cuts(const Team& team, Entries entries, const CutPlan<double>& plan, double widest,
                                    double rounding_error, const CutWork<double>& work) {
  for (std::uint32_t bin = team.member(); bin < plan.bins; bin += Team::size) {
    if (bin == 0) continue;
    const SummaryEntry& below = entries[work.starts[bin] - 1];
    const SummaryEntry& start = entries[work.starts[bin]];
    const LightRun<double>& run = run_of(work, plan.run_count, bin);
    if (bin == run.first_bin + run.bins || gap(below, start) <= rounding_error) continue;
    if (bin == run.first_bin || scaled_aim(run, bin) < times(2 * start.most_below() - widest, run.bins)) {
      work.lower[bin] = below.key + 1;
    }
  }
}

/// A cut is within half a gap of its aim, and the aim within half the rank uncertainty of the heavy values that
/// bound its run. The bound also covers the most by which a value taken for light may be heavy.
/// It is doubled, because half of the least weight rounds to 0.
template <class Team>
QUANTBIN_PORTABLE double twice_error_bound(const Team& team, Entries entries, const CutPlan<double>& plan,
                                           double widest) {
  if (plan.run_count == 0) return 2 * widest;
  const double share = plan.share.light_weight / plan.share.light_bins;
  double bound = widest;
  for (std::uint64_t i = team.member(); i < entries.size; i += Team::size) {
    const SummaryEntry& entry = entries[i];
    bound = larger(bound, plan.share.is_below(entry.wmin) ? widest + entry.rank_uncertainty()
                                                          : 2 * (entry.rmax - entry.rmin - share));
  }
  return team.max(bound);
}

/// Applies the rule to a sketch's summary, or to other `Values` that have every value with exact ranks. Leaves each
/// bin's least key in `work.lower` and its representative in `work.starts`.
template <class Team, class Values>
QUANTBIN_PORTABLE ChosenBins::Feature choose_bins(const Team& team, const Values& entries, const SummaryHeader& header,
                                                  FeatureRule rule, const CutWork<double>& work) {
  ChosenBins::Feature feature{.present = header.present, .weight = entries.weight()};
  if (entries.size == 0) return feature;
  feature.maximum = entries[entries.size - 1].key;
  const CutPlan<double> plan = plan_cuts(team, entries, rule.max_bin, work);
  // Even in a short table, a few huge weights can round away the others.
  const bool exact = is_exact(header) && !plan.share.is_below(header.drift * 0x1p20);
  const bool has_error = header.lossy != 0 || (plan.run_count != 0 && !exact);
  double twice_error = 4 * header.drift;
  if constexpr (std::is_same_v<Values, Entries>) {
    const double widest = widest_gap(team, entries);
    if (header.lossy != 0 && plan.run_count != 0) tighten_cuts(team, entries, plan, widest, header.drift, work);
    if (has_error) twice_error += twice_error_bound(team, entries, plan, widest);
  }
  if (has_error) feature.rank_error = twice_error / feature.weight / 2;
  for (std::uint32_t bin = team.member(); bin < plan.bins; bin += Team::size) {
    work.starts[bin] = entries[work.starts[bin]].key;
  }
  return feature;
}

}  // namespace quantbin::detail
