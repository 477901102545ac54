/// A quantized table in memory, in whichever layouts a trainer asks for, and its folds.
export module quantbin.quantize:matrix;

import quantbin.base;
import quantbin.core;
import quantbin.sketch;
import quantbin.pages;

export namespace quantbin {

enum class Layout : std::uint8_t { ellpack, gradient_index, column_matrix };

/// What a trainer expects of a layout.
struct LayoutRequest {
  std::uint32_t max_bin = 0;      ///< If not 0, it must be the one that the cuts were made with.
  ColumnMatrixOptions columns{};  ///< For the column matrix, which is made again if these change.
};

/// Cuts, metadata and bins. Each layout is made on its first request and kept until it is dropped: ELLPACK in the
/// policy's memory, the others in the host's. Any number of threads may use one matrix at once, and a layout
/// stays valid for as long as its pointer is held. Move-only.
template <PackPolicy P = Host>
class QuantizedMatrix {
 public:
  static constexpr MemorySpace space = P::space;

  /// Shares or adopts a page, with the metadata of its rows.
  QuantizedMatrix(std::shared_ptr<const Ellpack<P>> page, Metadata metadata);

  QuantizedMatrix(Ellpack<P> page, Metadata metadata);

  /// Adopts a page whose rows have no metadata.
  explicit QuantizedMatrix(Ellpack<P> page) : QuantizedMatrix(page.rows(), page) {}

  QuantizedMatrix(QuantizedMatrix&&) noexcept;
  QuantizedMatrix& operator=(QuantizedMatrix&&) noexcept;
  ~QuantizedMatrix();

  [[nodiscard]] const Cuts& cuts() const { return cuts_; }
  [[nodiscard]] const Metadata& metadata() const { return metadata_; }
  [[nodiscard]] const P& policy() const { return policy_; }
  [[nodiscard]] std::uint64_t rows() const { return extent_.rows; }
  [[nodiscard]] std::uint64_t first_row() const { return extent_.first_row; }
  [[nodiscard]] std::uint64_t unseen() const { return extent_.unseen; }
  [[nodiscard]] std::uint32_t features() const { return cuts_.features(); }

  /// The cells that are not missing. If the metadata does not know, the first call counts them.
  [[nodiscard]] std::uint64_t present() const;

  [[nodiscard]] double density() const;

  [[nodiscard]] std::shared_ptr<const Ellpack<P>> ellpack(const LayoutRequest& request = {}) const;

  [[nodiscard]] std::shared_ptr<const GradientIndex> gradient_index(const LayoutRequest& request = {}) const;

  /// Made from the gradient index, which is then held too.
  [[nodiscard]] std::shared_ptr<const ColumnMatrix> column_matrix(const LayoutRequest& request = {}) const;

  [[nodiscard]] bool holds(Layout layout) const;

  /// Lets go of a layout, if it is held. Throws `UsageError` if that would leave neither ELLPACK nor the
  /// gradient index, from which the others are made.
  void drop(Layout layout);

  /// The listed rows with their metadata, under the same cuts. The list is in host memory and may repeat rows.
  [[nodiscard]] QuantizedMatrix subset(std::span<const std::uint64_t> selection) const;

 private:
  struct Layouts;

  QuantizedMatrix(std::uint64_t row_count, Ellpack<P>& page);

  P policy_;
  Cuts cuts_;
  PageExtent extent_;
  Metadata metadata_;
  std::unique_ptr<Layouts> layouts_;
};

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
