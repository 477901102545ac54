module;
#include <cstdint>
#include <optional>
#include <quantbin/api/batch.hpp>
#include <quantbin/api/function_ref.hpp>
#include <quantbin/host/operations.hpp>

/// Every pass before the packing one.
export module quantbin.pipeline:survey;

import quantbin.core;
import quantbin.policies;
import quantbin.sketch;
import quantbin.cuts;
import quantbin.pages;
import quantbin.workers;
import quantbin.exact;
import :passes;

export namespace quantbin::detail {

/// All that the last pass needs to pack straight into the final page.
struct Survey {
  Cuts cuts;
  std::uint64_t rows = 0;       ///< This worker's.
  PageShape shape{};            ///< Of the whole table, so that all workers' pages have one format.
  std::uint64_t first_row = 0;  ///< The rows of lower ranks.
};

/// A source, with its type erased.
struct Replay {
  FunctionRef<void(BatchConsumer)> run;
  FunctionRef<std::uint64_t()> rows;
  bool one_batch;
};

/// What the first pass finds out about some rows, apart from their values.
struct Census {
  std::uint64_t rows = 0;
  std::uint64_t longest_row = 0;
  WeightRange weights{};  ///< In exact mode only.
};

/// The census of all workers. Sets `first_row` to this one's place among them.
Census total_census(CommunicatorRef world, const Census& own, std::uint64_t& first_row);

PageShape shape_of_table(const Cuts& cuts, const Census& table);

template <ExactPolicy P>
Census sketch_and_count(Sketcher<P>& sketch, const Replay& source, BatchConsumer observe) {
  const Options& options = sketch.options();
  Monitor monitor(options.control, Stage::sketch, source.rows());
  GroupWeights<P> groups(sketch.policy());
  WeightRange weights;
  source.run([&](const BatchView& batch) {
    sketch.push(batch, monitor);
    if (options.exact) {
      weights.include(groups.apply(batch, options.group_weights), Fetcher<P>{&sketch.policy(), batch.space});
    }
    observe(batch);
  });
  return {sketch.rows(), sketch.schema().longest_row, weights};
}

template <ExactPolicy P>
Survey survey_replay(const P& policy, const Replay& source, const Options& options, BatchConsumer observe,
                     CommunicatorRef world) {
  SketchUse use = source.one_batch ? SketchUse::sole_batch : SketchUse::final;
  if (world.size() > 1) {
    agree_on_options(world, options);
    use = SketchUse::mergeable;
  }
  std::optional<Sketcher<P>> sketch;
  Census own;
  // Both lambdas are named: Clang 22 would give one in a statement the symbol of one in an initializer.
  const auto first_pass = [&] { own = sketch_and_count(sketch.emplace(policy, options, use), source, observe); };
  const auto sketched_cuts = [&] { return choose_cuts(*sketch); };
  together(world, first_pass);
  std::uint64_t first_row = 0;
  const Census table = total_census(world, own, first_row);
  if (world.size() > 1) merge_on_first(world, *sketch);
  const Cuts cuts = options.exact ? exact_cuts(world, *sketch, table.weights.scale(table.rows), own.rows, source.run)
                                  : share_cuts(world, sketched_cuts);
  return {cuts, own.rows, shape_of_table(cuts, table), first_row};
}

/// The same, compiled once.
Survey survey_replay(const Host& policy, const Replay& source, const Options& options, BatchConsumer observe,
                     CommunicatorRef world);

/// `observe` sees each batch of the first pass, once it has been checked. Each worker passes its own rows, and
/// must run whatever can fail afterwards under `together`.
template <ExactPolicy P, ReplayableSource S>
Survey survey(const P& policy, Passes<P, S>& passes, const Options& options, BatchConsumer observe,
              CommunicatorRef world = CommunicatorRef::alone()) {
  const auto run = [&](BatchConsumer consume) { passes.run(consume); };
  const auto rows = [&] { return passes.rows(); };
  return survey_replay(policy, Replay{run, rows, ViewBatch<S>}, options, observe, world);
}

}  // namespace quantbin::detail
