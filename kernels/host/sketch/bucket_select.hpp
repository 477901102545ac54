#pragma once

// Bucket select. If a column has no heavy value, the rule for cuts aims at even ranks and reads only the values beside
// them. One sweep weighs buckets of keys, a second takes the keys of the buckets at those ranks, and only they are
// sorted. The cuts are those that sorting all the keys would give.

#include <optional>
#include <quantbin/host/read/buckets.hpp>
#include <quantbin/host/sketch/feature_summary.hpp>

namespace quantbin::host {

/// One thread's scratch.
class BucketSelector {
 public:
  explicit BucketSelector(const Host& policy)
      : sample_(policy),
        bucket_of_(policy),
        places_(policy),
        sums_(policy),
        wanted_(policy),
        keys_(policy),
        weights_(policy),
        ranks_(policy),
        whole_sums_(policy),
        whole_ranks_(policy) {}

  /// The values that the rule needs for so many bins, with their ranks in the whole run. Each also carries the weight
  /// of any that were left out after it. They are valid until the next call of this or of the summarizer. There are
  /// none if the run has a heavy value, or if sorting it is likely to be quicker.
  template <class Key>
  std::optional<DistinctValues<Key>> select(RawRun<Key> run, std::uint32_t max_bin, Summarizer& summarizer);

  /// The same for weights in this range, which `WholeRanks` hold.
  template <class Key>
  std::optional<ExactValues<Key>> select_exactly(RawRun<Key> run, std::uint32_t max_bin,
                                                 const detail::WeightRange& range, Summarizer& summarizer);

 private:
  /// Fits about so many buckets to a sample, and writes the bucket of each key.
  template <class Key>
  std::optional<detail::BucketMap<Key>> divide(RawRun<Key> run, std::uint32_t max_bin, std::size_t buckets);

  /// Marks the wanted buckets, and turns each bucket's weight into that of the unwanted buckets before it. `sums` has
  /// one more element, for the end. `ranks` has the weight below each bucket and then the total, which is positive.
  template <class Rank>
  void choose_buckets(std::span<Rank> sums, const Rank* ranks, std::uint32_t max_bin);

  /// The cells of the wanted buckets, unless they are most of the run.
  template <class Key>
  std::optional<RawRun<Key>> take(RawRun<Key> run);

  /// Writes the rank in the whole run of each of the values that were taken, and the total. Returns the heaviest one's
  /// own weight.
  template <class Key, class Values, class Rank>
  Rank rank_in_run(const Values& values, const detail::BucketMap<Key>& map, const Rank* sums, Rank* ranks);

  Buffer<std::uint64_t, Host> sample_;
  Buffer<std::uint16_t, Host> bucket_of_;  ///< For each key.
  Buffer<std::uint32_t, Host> places_;
  Buffer<double, Host> sums_;          ///< For each bucket, and the end.
  Buffer<std::uint8_t, Host> wanted_;  ///< For each bucket.
  Buffer<std::uint64_t, Host> keys_;   ///< Of the wanted buckets.
  Buffer<double, Host> weights_;
  Buffer<double, Host> ranks_;
  Buffer<WholeRanks::Rank, Host> whole_sums_;
  Buffer<WholeRanks::Rank, Host> whole_ranks_;
};

}  // namespace quantbin::host
