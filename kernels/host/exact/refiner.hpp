#pragma once

#include <cstdint>
#include <memory>
#include <quantbin/algebra/exact_counts.hpp>
#include <quantbin/api/summary.hpp>
#include <quantbin/host/exact/counts.hpp>
#include <span>

namespace quantbin::host {

/// Where exact mode starts: the sketch's bins, which guide the first pass unless they are exact already.
struct RefinerStart {
  std::span<const FeatureType> types;
  std::span<const detail::FeatureRule> rules;
  detail::ChosenBins approximate;
  detail::WeightScale scale;
  Absent absent;
};

/// Decides what each pass of exact mode is to count, until the rule for cuts depends on nothing unknown.
class Refiner {
 public:
  Refiner(const Host& policy, RefinerStart start);
  Refiner(const Refiner&) = delete;
  Refiner& operator=(const Refiner&) = delete;
  ~Refiner();

  /// It has no windows once the bins are known.
  [[nodiscard]] const detail::CountPlan& plan() const;

  /// Takes in the counts of all rows under `plan()`, and makes the next plan. Throws `DataError` if they
  /// contradict an earlier pass.
  void learn(detail::BucketCounts counts);

  /// They are exact once the plan has no windows, and may then be moved from.
  [[nodiscard]] detail::ChosenBins& bins();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// Throws `DataError`, saying that the source is not as it was.
[[noreturn]] void throw_changed_source();

}  // namespace quantbin::host
