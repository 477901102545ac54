module;
#include <concepts>
#include <cstdint>
#include <limits>
#include <quantbin/algebra/tally.hpp>
#include <quantbin/api/batch.hpp>
#include <quantbin/api/function_ref.hpp>
#include <quantbin/api/summary.hpp>
#include <quantbin/cuda/exact/counter.hpp>
#include <quantbin/host/exact/counter.hpp>
#include <span>

/// Exact mode: cuts that are a function of the weighted values alone. `Options::exact` turns it on.
export module quantbin.exact;

import quantbin.core;
import quantbin.policies;
import quantbin.sketch;
import quantbin.cuts;
import quantbin.workers;

export namespace quantbin::detail {

/// A policy that can make exact cuts. Its counter is made from the policy, a plan and the missing values:
/// - `count` takes in a checked batch in the policy's memory, of the plan's width;
/// - `finish` waits, and hands over the counts in host memory.
template <class P>
concept ExactPolicy = SketchPolicy<P> && requires(typename CounterOf<P>::Type counter, const BatchView& batch) {
  requires std::constructible_from<typename CounterOf<P>::Type, const P&, const TallyPlan&, const MissingKeys&>;
  counter.count(batch);
  { counter.finish() } -> std::same_as<Tally>;
};

// Named here so that no compiler drops them from the module.
static_assert(sizeof(CounterOf<Host>::Type) != 0 && sizeof(CounterOf<Cuda>::Type) != 0);

/// The binary places that a table's positive weights occupy.
struct WeightRange {
  int lowest_place = std::numeric_limits<int>::max();  ///< Of any set bit.
  double least = std::numeric_limits<double>::infinity();
  double greatest = 0;

  void include(double weight);
  void include(const WeightRange& other);

  /// Takes in the weights of a batch that has been through `check_weights`.
  void include(const BatchView& batch, Fetch fetch);

  /// A scale in which the sum of any `rows` of these weights is exact.
  [[nodiscard]] WeightScale scale(std::uint64_t rows) const;
};

/// What worker 0 knows after the first pass. Other workers' are not read.
struct ExactStart {
  const Schema* schema;
  const Options* options;
  WeightScale scale;
  FunctionRef<ChosenBins(std::span<const FeatureRule>)> choose_bins;
};

/// Worker 0 plans each pass on `planner`; every worker makes it with `count`.
Cuts refine_cuts(CommunicatorRef world, const Host& planner, const ExactStart& start,
                 FunctionRef<Tally(const TallyPlan&)> count);

/// Checks the batch's width, and returns it with no strings. The result borrows from `coder`.
BatchView conform_to_plan(const BatchView& batch, const TallyPlan& plan, std::uint64_t first_row, TextCoder& coder);

/// Worker 0's sketch must hold all workers' rows. `replay` makes one more pass over this worker's `rows`.
template <ExactPolicy P>
Cuts exact_cuts(CommunicatorRef world, Sketcher<P>& sketch, WeightScale scale, std::uint64_t rows,
                FunctionRef<void(BatchConsumer)> replay) {
  const P& policy = sketch.policy();
  const Options& options = sketch.options();
  const auto choose_bins = [&](std::span<const FeatureRule> rules) { return sketch.choose_bins(rules); };
  const auto count = [&](const TallyPlan& plan) {
    Monitor monitor(options.control, Stage::refine, rows);
    typename CounterOf<P>::Type counter(policy, plan, missing_keys(options.missing));
    GroupWeights<P> groups(policy);
    TextCoder coder;
    std::uint64_t done = 0;
    replay([&](const BatchView& batch) {
      const BatchView cells = conform_to_plan(batch, plan, done, coder);
      check_cells(policy, cells, done);
      if (batch.rows == 0) return;
      typename P::Intake(policy).feed(groups.apply(cells, options.group_weights), [&](const BatchView& piece) {
        counter.count(piece);
        monitor.advance(piece.rows);
      });
      done += batch.rows;
    });
    return counter.finish();
  };
  const ExactStart start{&sketch.schema(), &options, scale, choose_bins};
  return refine_cuts(world, host_beside(policy), start, count);
}

}  // namespace quantbin::detail
