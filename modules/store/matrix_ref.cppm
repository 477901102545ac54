/// One way to read a quantized matrix, wherever it is.
export module quantbin.store:matrix_ref;

import quantbin.base;
import quantbin.core;
import quantbin.sketch;
import quantbin.pages;
import :budget;
import :qbin;
import :paged_quantized;

export namespace quantbin {

/// A matrix with one page and its metadata: a `QuantizedMatrix` of any policy.
template <class M>
concept InMemoryMatrix = requires(const M& matrix) {
  { matrix.ellpack()->view() } -> std::same_as<EllpackView>;
  { matrix.metadata() } -> std::same_as<const Metadata&>;
};

/// A matrix in memory or in a file, as pages on the host. It borrows the metadata of one in memory, and holds a copy of
/// bins that are on a device. The members are those of `PagedQuantizedMatrix`.
class MatrixRef {
 public:
  MatrixRef(const PagedQuantizedMatrix& matrix);  // NOLINT(google-explicit-constructor)

  /// Borrows both. Throws `DataError` unless they have as many rows.
  MatrixRef(const Ellpack<Host>& page, const Metadata& metadata);

  template <InMemoryMatrix M>
  MatrixRef(const M& matrix)  // NOLINT(google-explicit-constructor)
      : MatrixRef(on_host(matrix.ellpack()), matrix.metadata()) {}

  [[nodiscard]] const Cuts& cuts() const { return cuts_; }
  [[nodiscard]] const PageExtent& extent() const { return extent_; }
  [[nodiscard]] std::uint64_t rows() const { return extent_.rows; }
  [[nodiscard]] std::span<const PageInfo> page_infos() const;
  [[nodiscard]] std::span<const LabelInfo> label_infos() const;
  [[nodiscard]] std::span<const KeptInfo> kept_infos() const;
  [[nodiscard]] bool has_sparse_pages() const;

  /// Whether it was opened as one of several `OpenOptions::parts`.
  [[nodiscard]] bool is_share() const;

  /// The same under cuts that differ only in their notes. Not part of the API.
  [[nodiscard]] MatrixRef under(const Cuts& noted) const {
    MatrixRef result = *this;
    result.cuts_ = noted;
    return result;
  }

  /// A sweep reads one page ahead.
  [[nodiscard]] Pages<Ellpack<Host>> pages() const;
  [[nodiscard]] Pages<Metadata> metadata_pages() const;
  [[nodiscard]] Pages<std::vector<KeptColumn>> kept_pages() const;

 private:
  MatrixRef(std::shared_ptr<const Ellpack<Host>> page, const Metadata& metadata);

  template <DevicePolicy P>
  static std::shared_ptr<const Ellpack<Host>> on_host(const std::shared_ptr<const Ellpack<P>>& page) {
    if constexpr (P::space == MemorySpace::host) {
      return page;
    } else {
      return detail::new_shared<const Ellpack<Host>>(page->to(Host()));
    }
  }

  Cuts cuts_;
  PageExtent extent_;
  std::optional<PagedQuantizedMatrix> file_;  ///< Or else the next three.
  std::shared_ptr<const Ellpack<Host>> page_;
  const Metadata* metadata_ = nullptr;
  PageInfo info_;
};

}  // namespace quantbin
