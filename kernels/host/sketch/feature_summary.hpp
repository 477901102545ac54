#pragma once

// One feature's running summary on the host, and the sort that feeds it.

#include <algorithm>
#include <memory_resource>
#include <quantbin/algebra/cut_rule.hpp>
#include <quantbin/algebra/weight_range.hpp>
#include <quantbin/api/policy.hpp>
#include <quantbin/host/host.hpp>
#include <quantbin/host/sketch/ties.hpp>
#include <span>
#include <vector>

namespace quantbin::host {

/// A summary that is held elsewhere.
struct SummaryRef {
  detail::Entries entries;
  SummaryHeader header;
};

struct Summary {
  explicit Summary(std::pmr::memory_resource* memory) : entries(memory) {}
  [[nodiscard]] detail::Entries view() const { return {entries.data(), entries.size()}; }
  operator SummaryRef() const { return {view(), header}; }  // NOLINT(google-explicit-constructor)

  std::pmr::vector<SummaryEntry> entries;
  SummaryHeader header;
};

/// All the distinct values of a sorted run, as entries for the rule for cuts. They are made on demand, since the rule
/// reads only a few for each bin.
template <class Key>
struct DistinctValues {
  const Key* keys;
  const std::uint32_t* starts;  ///< Each value's first position, and the end.
  const double* ranks;          ///< Below each value, and the total. Null if those are the `starts`.
  std::uint64_t size;
  SummaryHeader header;                    ///< Without its `share`.
  std::span<const std::uint32_t> large{};  ///< Most often, these include all the heavy values.
  double most_of_others = 0;               ///< A bound on the weight of any other.

  SummaryEntry operator[](std::uint64_t index) const {
    const double below = rank(index);
    const double through = rank(index + 1);
    return {keys[starts[index]], below, through, through - below};
  }

  [[nodiscard]] double rank(std::uint64_t index) const { return ranks == nullptr ? starts[index] : ranks[index]; }
  [[nodiscard]] double weight() const { return rank(size); }

  template <class IsHeavy, class Visit>
  void for_each_heavy(detail::IndexRange part, const IsHeavy& is_heavy, const Visit& visit) const {
    const bool scans_all = is_heavy(most_of_others);
    for (std::uint64_t at = 0, end = scans_all ? size : large.size(); at < end; ++at) {
      const std::uint64_t i = scans_all ? at : large[at];
      if (i >= part.first && i < part.last && is_heavy(rank(i + 1) - rank(i))) visit(i);
    }
  }
};

/// Weights as whole numbers of the lowest bit that any of them has, and their sums.
struct WholeRanks {
  __extension__ using Rank = unsigned __int128;

  /// Whether the rule for cuts can take so many such weights.
  static bool hold(const detail::WeightRange& range, std::uint64_t count);

  /// Whether doubles hold every sum of a run's weights without rounding, even times 2^`headroom_bits`.
  static bool fit_doubles(const detail::WeightRange& range, std::span<const double> weights, int headroom_bits);

  /// A large weight is converted in two halves, each of which a signed integer holds. No step rounds.
  static Rank units_of(double weight, double units_per_weight) {
    const double units = weight * units_per_weight;
    if (units < 0x1p63) return static_cast<std::uint64_t>(static_cast<std::int64_t>(units));
    const auto high = static_cast<std::int64_t>(units * 0x1p-56);
    const auto low = static_cast<std::int64_t>(units - static_cast<double>(high) * 0x1p56);
    return (Rank{static_cast<std::uint64_t>(high)} << 56U) + static_cast<std::uint64_t>(low);
  }
};

/// As `DistinctValues`, with weights that are summed without rounding.
template <class Key>
struct ExactValues : WholeRanks {
  const Key* keys;
  const std::uint32_t* starts;
  const Rank* ranks;  ///< Below each value, and the total.
  std::uint64_t size;
  Rank heaviest;
  detail::ChosenBins::Feature facts;

  detail::BasicEntry<Rank> operator[](std::uint64_t index) const {
    return {keys[starts[index]], ranks[index], ranks[index + 1], ranks[index + 1] - ranks[index]};
  }

  [[nodiscard]] Rank rank(std::uint64_t index) const { return ranks[index]; }
  [[nodiscard]] Rank weight() const { return ranks[size]; }

  template <class IsHeavy, class Visit>
  void for_each_heavy(detail::IndexRange part, const IsHeavy& is_heavy, const Visit& visit) const {
    for (std::uint64_t i = is_heavy(heaviest) ? part.first : part.last; i < part.last; ++i) {
      if (is_heavy(ranks[i + 1] - ranks[i])) visit(i);
    }
  }
};

/// One thread's scratch for sorting and merging.
class Summarizer {
 public:
  explicit Summarizer(const Host& policy)
      : ties_(policy),
        pairs_(policy),
        ranks_(policy),
        whole_ranks_(policy),
        starts_(policy),
        large_(policy),
        merged_(policy),
        result_(policy.memory()) {}

  /// Sorts the run in place and returns its summary, which is valid until the next call.
  template <class Key>
  const Summary& summarize(RawRun<Key> run, detail::FeatureRule rule, double allowance);

  /// The same with no summary made, for a run of fewer than 2^32 keys that is to be cut under this rule.
  template <class Key>
  DistinctValues<Key> distinct_values(RawRun<Key> run, detail::FeatureRule rule);

  /// The same for weights in this range, which `WholeRanks` hold.
  template <class Key>
  ExactValues<Key> exact_values(RawRun<Key> run, const detail::WeightRange& range);

  /// Merges two summaries and prunes the result into `target`, which may hold either, and is unchanged if this throws.
  void merge(SummaryRef one, SummaryRef two, detail::FeatureRule rule, double allowance, Summary& target);

  void merge_into(Summary& summary, SummaryRef other, detail::FeatureRule rule, double allowance) {
    merge(summary, other, rule, allowance, summary);
  }

 private:
  /// For each key of positive weight, in order: a word whose low bits are where it was.
  struct SortedWords {
    const std::uint64_t* words;
    std::size_t count;
    std::uint64_t mask;

    [[nodiscard]] std::size_t origin(std::size_t index) const { return words[index] & mask; }
  };

  template <class Key>
  detail::SortedRun<const Key*> sort(RawRun<Key> run, detail::FeatureRule rule);
  template <class Key>
  SortedWords sort_weighted(RawRun<Key> run);

  TieCombiner ties_;
  Buffer<std::uint64_t, Host> pairs_;
  Buffer<double, Host> ranks_;
  Buffer<WholeRanks::Rank, Host> whole_ranks_;
  Buffer<std::uint32_t, Host> starts_;
  Buffer<std::uint32_t, Host> large_;
  Buffer<SummaryEntry, Host> merged_;
  Summary result_;
};

}  // namespace quantbin::host
