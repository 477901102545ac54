#pragma once

#include <quantbin/cuda/sketch/bin_chooser.hpp>

namespace quantbin::gpu {

/// A batch that is the whole table and stays valid. Those of its columns that would be sorted wait here until bins are
/// asked for, and get them straight from their values. That takes less time than a summary, and leaves no error.
class HeldBatch {
 public:
  /// Nothing if a dense column does not fit one sort, or the weights' sums cannot be exact.
  static std::optional<HeldBatch> of_columns(const BatchJob& job, Columns columns);

  /// All columns of an unweighted sparse batch, in parts that each fit one sort.
  HeldBatch(const BatchJob& job, EntryRange entries, std::vector<SparseColumns> parts);

  [[nodiscard]] bool has_all_columns() const { return !parts_.empty() || columns_.size() == batch_.cols; }

  void add_to(BinChooser& chooser, const Cuda& policy, const detail::FeatureRule* rules_on_device);

 private:
  BatchView batch_;
  std::vector<ColumnView> descriptors_;  ///< The batch's own may be gone.
  detail::MissingKeys missing_;
  EntryRange entries_;
  std::vector<SparseColumns> parts_;
  Columns columns_;  ///< This and the next two are for a batch that is not sparse.
  std::vector<Domain> domains_;
  detail::WeightRange weights_;
};

}  // namespace quantbin::gpu
