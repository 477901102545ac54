/// New matrices from the rows or features of others, with no second binning.
///
/// A call that takes `StoreOptions` writes a file, and holds a few pages at a time. Kept columns and the descriptions
/// of labels go with the rows. The others give a matrix in host memory, which has no place for those. For a matrix in
/// memory, `QuantizedMatrix::subset` takes rows, and its constructor shares the bins with other metadata.
export module quantbin.quantize:reuse;

import quantbin.base;
import quantbin.core;
import quantbin.sketch;
import quantbin.pages;
import quantbin.store;
import :matrix;

export namespace quantbin {

/// Writes a `.qbin` file, as an `OutputFile`.
void save(const std::string& path, const MatrixRef& matrix);

/// The listed features, in that order. Unless they have names, the result is for tables that have only these. Throws
/// `UsageError` if the list is empty or repeats one.
[[nodiscard]] Cuts select_features(const Cuts& cuts, std::span<const std::uint64_t> features);
[[nodiscard]] QuantizedMatrix<Host> select_features(const MatrixRef& matrix, std::span<const std::uint64_t> features);
PagedQuantizedMatrix select_features(const MatrixRef& matrix, std::span<const std::uint64_t> features,
                                     const StoreOptions& store, const Control& control = {});

/// The listed rows, counted from the matrix's first. They may repeat. A rising list takes one sweep; any other takes
/// scratch files, and eight sweeps for each eightfold of the pages.
PagedQuantizedMatrix subset(const MatrixRef& matrix, std::span<const std::uint64_t> rows, const StoreOptions& store,
                            const Control& control = {});

/// All the parts' rows, under the first one's cuts. If a part starts with the group id that the last ended with, that
/// is one group. Throws `UsageError` unless their cuts give the same bins, and `DataError` if their names, classes,
/// kept columns or kinds of metadata differ.
[[nodiscard]] QuantizedMatrix<Host> concat(std::span<const MatrixRef> parts);
PagedQuantizedMatrix concat(std::span<const MatrixRef> parts, const StoreOptions& store, const Control& control = {});

/// The same bins with other metadata, whose labels only `store` describes.
PagedQuantizedMatrix with_metadata(const MatrixRef& matrix, const Metadata& metadata, const StoreOptions& store,
                                   const Control& control = {});

}  // namespace quantbin

namespace quantbin::detail {

/// Some features of some cuts, and of what was binned under them.
class FeatureSelection {
 public:
  FeatureSelection(const Cuts& all, std::span<const std::uint64_t> features);

  [[nodiscard]] const Cuts& cuts() const { return cuts_; }
  [[nodiscard]] PageExtent of(const PageExtent& extent) const;
  [[nodiscard]] Ellpack<Host> of(const Ellpack<Host>& page) const;

 private:
  Cuts cuts_;
  std::vector<std::uint32_t> features_;
  std::vector<std::uint32_t> place_of_;  ///< For each of all the features; `missing_bin` if it is left out.
  bool has_only_unseen_ = false;         ///< Just one of all the features can have unseen cells, and it is selected.
};

}  // namespace quantbin::detail
