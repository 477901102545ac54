module;
#include <cstdint>
#include <vector>

export module quantbin.matrix:folds;

import quantbin.pages;
import quantbin.metadata;
import :matrix;

export namespace quantbin {

struct FoldOptions {
  std::uint32_t folds = 5;  ///< At least 2.
  bool shuffle = true;      ///< If not, each fold is a run of adjacent rows.
  std::uint64_t seed = 0;
};

/// Both are rising.
struct FoldRows {
  std::vector<std::uint64_t> train{};
  std::vector<std::uint64_t> test{};
};

/// Deals rows, or whole ranking groups, into folds whose counts differ by at most one, and holds out fold `index`.
/// The same options give the same folds on every machine.
[[nodiscard]] FoldRows fold_rows(const Metadata& metadata, std::uint32_t index, const FoldOptions& options = {});

template <PackPolicy P>
struct Fold {
  QuantizedMatrix<P> train;
  QuantizedMatrix<P> test;
};

/// One split for cross-validation, under the whole matrix's cuts.
template <PackPolicy P>
[[nodiscard]] Fold<P> make_fold(const QuantizedMatrix<P>& matrix, std::uint32_t index,
                                const FoldOptions& options = {}) {
  const FoldRows rows = fold_rows(matrix.metadata(), index, options);
  return {matrix.subset(rows.train), matrix.subset(rows.test)};
}

}  // namespace quantbin
