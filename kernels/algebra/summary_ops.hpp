#pragma once

// Operations on one feature's summary (Chen and Guestrin 2016, appendix A), with pruning measured
// against the even share. A function that takes a sink emits this member's part of the result.

#include <quantbin/algebra/team.hpp>
#include <quantbin/api/summary.hpp>

namespace quantbin::detail {

template <class Rank>
struct BasicEntries {
  const BasicEntry<Rank>* data = nullptr;
  std::uint64_t size = 0;

  QUANTBIN_PORTABLE const BasicEntry<Rank>& operator[](std::uint64_t index) const { return data[index]; }
  [[nodiscard]] QUANTBIN_PORTABLE Rank weight() const { return size == 0 ? Rank{} : data[size - 1].rmax; }

  /// The first entry whose key is at least `key`.
  [[nodiscard]] QUANTBIN_PORTABLE std::uint64_t find(std::uint64_t key) const {
    return first_where(0, size, [&](std::uint64_t i) { return data[i].key >= key; });
  }

  /// Calls `visit(i)` for each entry of the part for whose weight `is_heavy` holds.
  template <class IsHeavy, class Visit>
  QUANTBIN_PORTABLE void for_each_heavy(IndexRange part, const IsHeavy& is_heavy, const Visit& visit) const {
    for (std::uint64_t i = part.first; i < part.last; ++i) {
      if (is_heavy(data[i].wmin)) visit(i);
    }
  }
};

using Entries = BasicEntries<double>;

QUANTBIN_PORTABLE inline Entries entries_of(const SummaryView& view, std::uint64_t feature) {
  return {view.entries + view.offsets[feature], view.offsets[feature + 1] - view.offsets[feature]};
}

/// The most weight that can lie strictly between two entries.
template <class Rank>
QUANTBIN_PORTABLE Rank gap(const BasicEntry<Rank>& low, const BasicEntry<Rank>& high) {
  return high.most_below() - low.least_through();
}

template <class Team>
QUANTBIN_PORTABLE double widest_gap(const Team& team, Entries entries) {
  double widest = 0;
  for (std::uint64_t i = team.member() + 1; i < entries.size; i += Team::size) {
    widest = larger(widest, gap(entries[i - 1], entries[i]));
  }
  return team.max(widest);
}

/// The values heavier than some share, taken together.
struct HeavyValues {
  std::uint64_t count = 0;
  double weight = 0;
};

/// Solves sum(min(weight, s)) = max_bin x s by Newton's method from above. `heavier_than(s)` gives
/// this member's part of the values that weigh more than s.
template <class Team, class Heavier>
QUANTBIN_PORTABLE double even_share(const Team& team, double total, std::uint32_t max_bin,
                                    const Heavier& heavier_than) {
  double share = total / max_bin;
  for (std::uint64_t known = 0; share > 0;) {
    const HeavyValues own = heavier_than(share);
    const std::uint64_t count = team.sum(own.count);
    if (count <= known) return share;
    if (count >= max_bin) break;
    known = count;
    share = (total - team.sum(own.weight)) / static_cast<double>(max_bin - count);
  }
  return 0;
}

/// A lower bound on the data's even share, from the summary alone.
template <class Team>
QUANTBIN_PORTABLE double least_even_share(const Team& team, Entries entries, std::uint32_t max_bin, bool lossy) {
  if (entries.size <= max_bin) return 0;
  const double share = even_share(team, entries.weight(), max_bin, [&](double limit) {
    HeavyValues heavy;
    for (std::uint64_t i = team.member(); i < entries.size; i += Team::size) {
      const double most = entries[i].rmax - entries[i].rmin;
      if (most > limit) heavy = {heavy.count + 1, heavy.weight + most};
    }
    return heavy;
  });
  // The bound assumes that no heavy value hides in a gap.
  return lossy && widest_gap(team, entries) > share ? 0 : share;
}

/// The header of a union of this weight, before pruning. Even shares are superadditive, so their sum is a bound too.
QUANTBIN_PORTABLE inline SummaryHeader summed_header(const SummaryHeader& left, const SummaryHeader& right,
                                                     double weight) {
  const double rounding_error = left.drift + right.drift;
  return {left.present + right.present, left.share + right.share,
          rounding_error > 0 ? rounding_error + weight * 0x1p-51 : 0, left.lossy | right.lossy};
}

/// The same with the bound on the share that `merged` itself gives, if that is better.
template <class Team>
QUANTBIN_PORTABLE SummaryHeader merged_header(const Team& team, const SummaryHeader& left, const SummaryHeader& right,
                                              Entries merged, FeatureRule rule) {
  SummaryHeader header = summed_header(left, right, merged.weight());
  if (!rule.categorical) {
    header.share = larger(header.share, least_even_share(team, merged, rule.max_bin, header.lossy != 0));
  }
  return header;
}

/// The rule under which to summarize a feature, for an error of at most `budget` even shares. So that asking for few
/// bins does not make cuts worse, it has as many as keep the error within 1/2048 of the weight, up to 256. A budget
/// above the default of 1/8 gives that up.
inline FeatureRule rule_for_summary(FeatureRule rule, double budget) {
  if (rule.categorical || budget > 0.125) return rule;
  return {larger(rule.max_bin, smaller(static_cast<std::uint32_t>(2048 * budget) + 1, 256U)), false};
}

/// The widest gap that pruning may leave; not positive if it may drop nothing.
QUANTBIN_PORTABLE inline double gap_limit(const SummaryHeader& header, FeatureRule rule, double allowance) {
  if (rule.categorical || header.present <= exact_rows) return 0;
  return allowance * header.share - (4 + allowance * rule.max_bin) * header.drift;
}

/// `entry`, with the bounds that `other` implies for a value just before its entry `next`.
QUANTBIN_PORTABLE inline SummaryEntry placed_among(SummaryEntry entry, Entries other, std::uint64_t next) {
  entry.rmin += next == 0 ? 0 : other[next - 1].least_through();
  entry.rmax += next == other.size ? other.weight() : other[next].most_below();
  return entry;
}

/// A place in the merge of two summaries, as the count of entries passed in each.
struct MergePoint {
  std::uint64_t one;
  std::uint64_t two;
};

/// The place after about `passed` entries of both, such that equal keys lie on the same side of it.
QUANTBIN_PORTABLE inline MergePoint merge_point(Entries one, Entries two, std::uint64_t passed) {
  const std::uint64_t i = first_where(passed - smaller(passed, two.size), smaller(passed, one.size),
                                      [&](std::uint64_t at) { return one[at].key > two[passed - at - 1].key; });
  const std::uint64_t j = passed - i;
  return {i, i > 0 && j < two.size && one[i - 1].key == two[j].key ? j + 1 : j};
}

/// The union of two summaries. Its gaps are at most the sum of theirs.
template <class Team, class Sink>
QUANTBIN_PORTABLE void merge_entries(const Team& team, Entries one, Entries two, Sink&& sink) {
  const IndexRange part = own_part(team, one.size + two.size);
  const MergePoint first = merge_point(one, two, part.first);
  const MergePoint last = merge_point(one, two, part.last);
  std::uint64_t i = first.one;
  std::uint64_t j = first.two;
  while (i < last.one && j < last.two) {
    if (one[i].key < two[j].key) {
      sink(placed_among(one[i++], two, j));
    } else if (two[j].key < one[i].key) {
      sink(placed_among(two[j++], one, i));
    } else {
      sink(SummaryEntry{one[i].key, one[i].rmin + two[j].rmin, one[i].rmax + two[j].rmax, one[i].wmin + two[j].wmin});
      ++i;
      ++j;
    }
  }
  for (; i < last.one; ++i) sink(placed_among(one[i], two, j));
  for (; j < last.two; ++j) sink(placed_among(two[j], one, i));
}

/// Greedily drops entries while no gap grows beyond `limit`. It keeps both ends, the value after any
/// that outweighs `limit`, and the lowest `max_bin` + 1, so a summary of at most `max_bin` entries
/// is always complete.
template <class Team, class Sink>
QUANTBIN_PORTABLE void prune_to_gap(const Team& team, Entries entries, std::uint32_t max_bin, double limit,
                                    Sink&& sink) {
  const IndexRange part = own_part(team, entries.size);
  double reach = 0;
  for (std::uint64_t i = part.first; i < part.last; ++i) {
    if (i == part.first || i <= max_bin || i + 1 == entries.size || limit <= 0 || entries[i + 1].most_below() > reach ||
        entries[i - 1].wmin > limit) {
      sink(entries[i]);
      reach = entries[i].least_through() + limit;
    }
  }
}

/// The entry whose ranks are nearest `rank`: within half the widest gap.
QUANTBIN_PORTABLE inline std::uint64_t entry_at_rank(Entries entries, double rank) {
  return first_where(0, entries.size - 1, [&](std::uint64_t i) {
    return 2 * rank < entries[i].least_through() + entries[i + 1].most_below();
  });
}

/// Keeps at most `size` >= 2 entries, evenly spaced in rank. Gaps grow by at most weight / (size - 1).
template <class Team, class Sink>
QUANTBIN_PORTABLE void prune_entries(const Team& team, Entries entries, std::uint64_t size, Sink&& sink) {
  const auto pick = [&](std::uint64_t step) {
    if (entries.size <= size || step == 0) return step;
    if (step + 1 == size) return entries.size - 1;
    return entry_at_rank(entries, entries.weight() * static_cast<double>(step) / static_cast<double>(size - 1));
  };
  const IndexRange part = own_part(team, smaller(size, entries.size));
  for (std::uint64_t step = part.first; step < part.last; ++step) {
    if (step == 0 || pick(step) != pick(step - 1)) sink(entries[pick(step)]);
  }
}

/// Replaces entries of equal key by one with the tightest of their bounds.
template <class Team, class Sink>
QUANTBIN_PORTABLE void fold_entries(const Team& team, Entries entries, Sink&& sink) {
  const IndexRange part = own_part(team, entries.size);
  for (std::uint64_t i = part.first; i < part.last; ++i) {
    if (i > 0 && entries[i - 1].key == entries[i].key) continue;
    SummaryEntry folded = entries[i];
    for (std::uint64_t j = i + 1; j < entries.size && entries[j].key == folded.key; ++j) {
      folded = {folded.key, larger(folded.rmin, entries[j].rmin), smaller(folded.rmax, entries[j].rmax),
                larger(folded.wmin, entries[j].wmin)};
    }
    sink(folded);
  }
}

/// Lifts bounds that rounding has left out of order. One member does all the work.
template <class Team, class Sink>
QUANTBIN_PORTABLE void repair_entries(const Team& team, Entries entries, Sink&& sink) {
  if (team.member() != 0) return;
  SummaryEntry last{};
  for (std::uint64_t i = 0; i < entries.size; ++i) {
    SummaryEntry entry = entries[i];
    entry.rmin = larger(entry.rmin, last.least_through());
    entry.rmax = larger(entry.rmax, larger(entry.least_through(), last.rmax + entry.wmin));
    sink(entry);
    last = entry;
  }
}

/// Whether the summary's ranks are taken as exact.
QUANTBIN_PORTABLE inline bool is_exact(const SummaryHeader& header) {
  return header.lossy == 0 && (header.drift == 0 || header.present <= exact_rows);
}

}  // namespace quantbin::detail
