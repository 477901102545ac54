#pragma once

// Applies the rule for cuts to one feature after another, and joins the results of all threads.

#include <quantbin/host/sketch/feature_summary.hpp>
#include <span>
#include <vector>

namespace quantbin::host {

/// One feature's part of `ChosenBins`. Its keys are held by the `BinChooser` that made it.
struct FeatureBins {
  std::span<const std::uint64_t> lower;
  const std::uint64_t* representatives = nullptr;
  detail::ChosenBins::Feature facts;
  const std::uint64_t* rows = nullptr;  ///< Of each category, under a rule that is `capped`.
};

/// One thread's. It keeps each feature's keys until `clear`, since their number is not known beforehand.
class BinChooser {
 public:
  explicit BinChooser(const Host& policy) : runs_(policy), exact_runs_(policy), queue_(policy), others_(policy) {}

  /// `Values` is `Entries` or a `DistinctValues`.
  template <class Values>
  FeatureBins choose(const Values& values, const SummaryHeader& header, detail::FeatureRule rule);

  template <class Key>
  FeatureBins choose_exactly(const ExactValues<Key>& values, detail::FeatureRule rule);

  void clear() { chunks_.clear(); }

 private:
  template <class Values>
  FeatureBins choose_heaviest(const Values& values, const SummaryHeader& header, std::uint32_t bins);

  /// For values, at least one, that each get a bin.
  template <class Key>
  FeatureBins choose_all(const DistinctValues<Key>& values);

  /// Room for so many keys after the `used_` ones.
  std::uint64_t* room_for(std::size_t count);

  Buffer<detail::LightRun<double>, Host> runs_;
  Buffer<detail::LightRun<WholeRanks::Rank>, Host> exact_runs_;
  Buffer<std::uint32_t, Host> queue_;
  Buffer<std::uint64_t, Host> others_;
  std::vector<Buffer<std::uint64_t, Host>> chunks_;  ///< On the heap, as the cuts will be.
  std::size_t used_ = 0;                             ///< Of the last chunk.
};

detail::ChosenBins join_bins(const Host& policy, std::span<const FeatureBins> features);

}  // namespace quantbin::host
