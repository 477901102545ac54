module;
#include <cstdint>
#include <optional>

/// Column split: each worker has every row of some features.
export module quantbin.workers:columns;

import quantbin.sketch;
import quantbin.cuts;
import :communicator;
import :collective;

export namespace quantbin {

/// The cuts of a table whose columns are dealt out to workers. Features are numbered through them in rank order.
struct ColumnSplit {
  Cuts all;                         ///< Of every feature; the same on every worker.
  std::optional<Cuts> own{};        ///< Of this worker's features, numbered from 0; empty if it has none.
  std::uint32_t first_feature = 0;  ///< Feature f of `own` is feature `first_feature + f` of `all`.
};

namespace detail {

ColumnSplit join_cuts(CommunicatorRef world, const std::optional<Cuts>& own, std::uint64_t rows);

}  // namespace detail

/// Makes each worker's cuts and tells them to all. Workers that have columns must agree on the row count,
/// `max_bin`, the missing values and `absent`.
template <SketchPolicy P>
[[nodiscard]] ColumnSplit join_columns(Sketch<P>& sketch, CommunicatorRef world) {
  std::optional<Cuts> own;
  together(world, [&] {
    if (sketch.features() != 0) own = make_cuts(sketch);
  });
  return detail::join_cuts(world, own, sketch.rows());
}

}  // namespace quantbin
