module;
#include <algorithm>
#include <cstddef>
#include <optional>
#include <quantbin/api/function_ref.hpp>
#include <quantbin/api/internals.hpp>
#include <span>
#include <utility>
#include <vector>

#include QUANTBIN_POLICY_HEADER

module quantbin.quantize;

import quantbin.core;
import quantbin.sketch;
import quantbin.store;

namespace quantbin {
namespace {

std::vector<std::byte> to_message(const SketchSnapshot& sketch) {
  return detail::sketch_bytes(detail::internals(sketch), detail::Pruning::none);
}

}  // namespace

template <SketchPolicy P>
void detail::merge_on_first(CommunicatorRef world, Sketcher<P>& sketch) {
  std::optional<Monitor> monitor;
  reduce(
      world, [&] { monitor.emplace(sketch.options().control, Stage::reduce); },
      [&](std::span<const std::byte> bytes, double levels_done) {
        const SketchSnapshot part = sketch_from_bytes(bytes);
        // Pushes spent half the error budget; the levels share the rest evenly.
        sketch.merge(part, std::max(detail::internals(part).spent, (1 + levels_done) / 2));
        monitor->advance(part.rows());
      },
      [&] { return to_message(sketch.snapshot()); });
}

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
      world, [&] { return to_message(merged->snapshot()); },
      [&](std::span<const std::byte> bytes) { resume(sketch_from_bytes(bytes)); });
  sketch = std::move(*merged);
}

template void detail::merge_on_first(CommunicatorRef, detail::Sketcher<QUANTBIN_POLICY>&);
template void all_reduce(Sketch<QUANTBIN_POLICY>&, CommunicatorRef);

}  // namespace quantbin
