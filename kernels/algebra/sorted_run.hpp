#pragma once

// Summaries of sorted runs. The work is proportional to the entries made, not to the run.

#include <quantbin/algebra/summary_ops.hpp>

namespace quantbin::detail {

/// As `first_where`, in time logarithmic in the distance from `first`.
template <class Predicate>
QUANTBIN_PORTABLE std::uint64_t gallop(std::uint64_t first, std::uint64_t last, Predicate holds) {
  std::uint64_t step = 1;
  for (; step <= last - first && !holds(first + step - 1); step *= 2) first += step;
  return first_where(first, smaller(first + step - 1, last), holds);
}

/// As `first_where`, in time logarithmic in the distance from `guess`.
template <class Predicate>
QUANTBIN_PORTABLE std::uint64_t search_near(std::uint64_t first, std::uint64_t last, std::uint64_t guess,
                                            Predicate holds) {
  guess = smaller(guess, last);
  if (guess <= first || !holds(guess - 1)) return gallop(larger(guess, first), last, holds);
  return guess - gallop(1, guess - first, [&](std::uint64_t back) { return !holds(guess - back - 1); });
}

/// Sorted keys, read through `Keys::operator[]`. With `ranks` null each weighs 1.
template <class Keys>
struct SortedRun {
  Keys keys;
  std::uint64_t size;
  const double* ranks = nullptr;  ///< The weight up to and including each position.

  [[nodiscard]] QUANTBIN_PORTABLE double rank(std::uint64_t position) const {
    if (ranks == nullptr) return static_cast<double>(position);
    return position == 0 ? 0 : ranks[position - 1];
  }

  /// A bound on what rounding has done to any rank.
  [[nodiscard]] QUANTBIN_PORTABLE double rounding_error() const {
    return ranks == nullptr ? 0 : rank(size) * static_cast<double>(size) * 0x1p-53;
  }

  /// The last position whose rank is within `weight` of `position`'s.
  [[nodiscard]] QUANTBIN_PORTABLE std::uint64_t reach(std::uint64_t position, double weight) const {
    if (ranks == nullptr) return smaller(position + static_cast<std::uint64_t>(weight), size - 1);
    const double limit = rank(position) + weight;
    return gallop(position, size - 1, [&](std::uint64_t i) { return ranks[i] > limit; });
  }

  /// The first position, not before `floor`, that holds the key at `position`.
  [[nodiscard]] QUANTBIN_PORTABLE std::uint64_t tie_start(std::uint64_t position, std::uint64_t floor) const {
    return position + 1 -
           gallop(1, position + 1 - floor, [&](std::uint64_t back) { return keys[position - back] != keys[position]; });
  }

  [[nodiscard]] QUANTBIN_PORTABLE std::uint64_t tie_end(std::uint64_t position) const {
    return gallop(position + 1, size, [&](std::uint64_t i) { return keys[i] != keys[position]; });
  }
};

/// The position after the run's `count` lowest values, or its size. The team counts the values that start in ever
/// longer windows, since one member would take a search for each value.
template <class Team, class Keys>
QUANTBIN_PORTABLE std::uint64_t end_of_lowest(const Team& team, const SortedRun<Keys>& run, std::uint64_t count) {
  std::uint64_t start = 0;
  for (std::uint64_t window = count; count != 0 && start < run.size; window *= 4) {
    const std::uint64_t length = smaller(window, run.size - start);
    const IndexRange part = own_part(team, length);
    std::uint64_t at = 0;
    // Moves `at` past the values that start in this member's part, but at most so many, and counts them.
    const auto pass = [&](std::uint64_t most) {
      at = part.first == 0 ? start : run.tie_end(start + part.first - 1);
      std::uint64_t passed = 0;
      for (; passed < most && at < start + part.last; ++passed) at = run.tie_end(at);
      return passed;
    };
    const std::uint64_t own = pass(count);
    const std::uint64_t total = team.sum(own);
    if (total >= count) {
      const std::uint64_t before = team.sum_before(own);
      const bool has_last = before < count && count <= before + own;
      if (has_last && count < before + own) pass(count - before);
      return team.max(has_last ? at : std::uint64_t{0});
    }
    count -= total;
    start = run.tie_end(start + length - 1);
  }
  return start;
}

/// Emits exact entries for this member's part of the run, leaving no gap wider than `limit`, under
/// the same exceptions as `prune_to_gap`; `keep_lowest` is the count of lowest values to keep.
/// Returns whether it left a value out.
template <class Team, class Keys, class Sink>
QUANTBIN_PORTABLE bool walk_run(const Team& team, const SortedRun<Keys>& run, std::uint64_t keep_lowest, double limit,
                                Sink&& sink) {
  const std::uint64_t kept_until = end_of_lowest(team, run, keep_lowest);
  const IndexRange part = own_part(team, run.size);
  if (part.first == part.last) return false;
  std::uint64_t at = part.first == 0 ? 0 : run.tie_end(part.first - 1);
  const std::uint64_t stop = run.tie_end(part.last - 1);
  bool skipped = false;
  while (at < stop) {
    const std::uint64_t end = run.tie_end(at);
    const double weight = larger(run.rank(end) - run.rank(at), 0.0);
    sink(SummaryEntry{run.keys[at], run.rank(at), run.rank(end), weight});
    at = end;
    if (at < stop && at >= kept_until && limit > 0 && weight <= limit) {
      at = run.tie_start(run.reach(end, limit), end);
      skipped = skipped || at != end;
    }
  }
  return skipped;
}

/// The header of a run's summary, but for `lossy`. `present` includes cells of zero weight.
template <class Team, class Keys>
QUANTBIN_PORTABLE SummaryHeader run_header(const Team& team, const SortedRun<Keys>& run, std::uint64_t present,
                                           FeatureRule rule) {
  SummaryHeader header{.present = present, .drift = run.rounding_error()};
  if (rule.categorical || run.size <= rule.max_bin) return header;
  header.share = even_share(team, run.rank(run.size), rule.max_bin, [&](double limit) {
    HeavyValues heavy;
    walk_run(team, run, 0, limit, [&](const SummaryEntry& entry) {
      if (entry.wmin > limit) heavy = {heavy.count + 1, heavy.weight + entry.wmin};
    });
    return heavy;
  });
  return header;
}

}  // namespace quantbin::detail
