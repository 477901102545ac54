module;
#include <algorithm>
#include <cstddef>
#include <optional>
#include <quantbin/api/function_ref.hpp>
#include <quantbin/api/internals.hpp>
#include <span>
#include <utility>
#include <vector>

/// Row split: each worker has some rows of every feature.
export module quantbin.workers:reduce;

import quantbin.core;
import quantbin.sketch;
import quantbin.cuts;
import quantbin.bytes;
import :communicator;
import :collective;

export namespace quantbin {
namespace detail {

/// Throws `UsageError` unless all workers' options are valid and alike. `control` and `group_weights` are
/// each worker's own.
void agree_on_options(CommunicatorRef world, const Options& options);

/// The cuts that `make` gives on worker 0.
Cuts share_cuts(CommunicatorRef world, FunctionRef<Cuts()> make);

/// Leaves the sketch of all rows on worker 0, and that of some on each other worker.
template <SketchPolicy P>
void merge_on_first(CommunicatorRef world, Sketcher<P>& sketch) {
  std::optional<Monitor> monitor;
  reduce(
      world, [&] { monitor.emplace(sketch.options().control, Stage::reduce); },
      [&](std::span<const std::byte> bytes, double levels_done) {
        const SketchSnapshot part = sketch_from_bytes(bytes);
        // Pushes spent half the error budget; the levels share the rest evenly.
        sketch.merge(part, std::max(detail::internals(part).spent, (1 + levels_done) / 2));
        monitor->advance(part.rows());
      },
      [&] { return to_bytes(sketch.snapshot()); });
}

}  // namespace detail

/// Replaces each worker's sketch by that of all workers' rows, so that all make the same cuts, within `max_error`.
/// Workers may differ in policy and may have no rows. If it throws, every sketch is as it was.
template <SketchPolicy P>
void all_reduce(Sketch<P>& sketch, CommunicatorRef world) {
  if (world.size() == 1) return;
  detail::agree_on_options(world, sketch.options());
  std::optional<Sketch<P>> merged;
  const auto resume = [&](const SketchSnapshot& snapshot) {
    merged.emplace(sketch.policy(), snapshot, sketch.options().control);
  };
  together(world, [&] { resume(sketch.snapshot()); });
  detail::merge_on_first(world, detail::internals(*merged));
  detail::broadcast(
      world, [&] { return to_bytes(merged->snapshot()); },
      [&](std::span<const std::byte> bytes) { resume(sketch_from_bytes(bytes)); });
  sketch = std::move(*merged);
}

}  // namespace quantbin
