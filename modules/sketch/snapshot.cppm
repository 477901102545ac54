module;
#include <cstdint>
#include <quantbin/api/internals.hpp>
#include <span>
#include <string>
#include <utility>

export module quantbin.sketch:snapshot;

import quantbin.core;
import :schema;
import :table;
import :zeros;

export namespace quantbin {
namespace detail {

/// The contents of a `SketchSnapshot`.
struct SketchData {
  Options options;
  Schema schema;
  SummaryTable summaries;
  RowMass sparse_rows;  ///< Under `Absent::zero`: rows that are zero in any feature added later.
  double spent = 0;     ///< The share of the error budget that thinning has been allowed so far.
};

}  // namespace detail

/// All that a sketch knows, in host memory: how it moves between policies, files and workers. Immutable.
class SketchSnapshot {
 public:
  /// Of no rows, under the default options.
  SketchSnapshot() = default;
  explicit SketchSnapshot(detail::SketchData data) : data_(std::move(data)) {}

  /// Without `control` and `group_weights`.
  [[nodiscard]] const Options& options() const { return data_.options; }
  [[nodiscard]] const SummaryTable& summaries() const { return data_.summaries; }
  [[nodiscard]] std::uint64_t rows() const { return data_.schema.rows; }
  [[nodiscard]] std::uint64_t features() const { return data_.schema.types.size(); }

  /// Empty if the features have no names.
  [[nodiscard]] std::span<const std::string> names() const { return data_.schema.names; }

 private:
  friend detail::Access;
  [[nodiscard]] const detail::SketchData& internals() const { return data_; }

  detail::SketchData data_;
};

}  // namespace quantbin
