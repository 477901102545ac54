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

namespace detail {

/// A matrix with one page and its metadata: a `QuantizedMatrix` of any policy.
template <class M>
concept InMemoryMatrix = requires(const M& matrix) {
  { matrix.ellpack()->view() } -> std::same_as<EllpackView>;
  { matrix.metadata() } -> std::same_as<const Metadata&>;
};

}  // namespace detail

/// A matrix in memory or in a file, as pages on the host. It borrows the metadata of one in memory, and holds a copy of
/// bins that are on a device. The members are those of `PagedQuantizedMatrix`.
class MatrixRef {
 public:
  MatrixRef(const PagedQuantizedMatrix& matrix);  // NOLINT(google-explicit-constructor)

  /// Borrows both. Throws `DataError` unless they have as many rows.
  MatrixRef(const Ellpack<Host>& page, const Metadata& metadata);

  template <detail::InMemoryMatrix M>
  MatrixRef(const M& matrix)  // NOLINT(google-explicit-constructor)
      : MatrixRef(on_host(matrix.ellpack()), matrix.metadata()) {}

  [[nodiscard]] const Cuts& cuts() const { return directory_->cuts; }
  [[nodiscard]] const PageExtent& extent() const { return extent_; }
  [[nodiscard]] std::uint64_t rows() const { return extent_.rows; }
  [[nodiscard]] std::span<const PageInfo> page_infos() const { return directory_->pages; }
  [[nodiscard]] std::span<const LabelInfo> label_infos() const { return directory_->labels; }
  [[nodiscard]] std::span<const KeptInfo> kept_infos() const { return directory_->kept; }
  [[nodiscard]] bool has_sparse_pages() const;

  /// The same under cuts that differ only in their notes. Not part of the API.
  [[nodiscard]] MatrixRef under(const Cuts& noted) const;

  /// A sweep reads one page ahead.
  [[nodiscard]] Pages<Ellpack<Host>> pages() const { return pages_; }
  [[nodiscard]] Pages<Metadata> metadata_pages() const { return metadata_; }
  [[nodiscard]] Pages<std::vector<KeptColumn>> kept_pages() const { return kept_; }

 private:
  friend detail::Access;
  [[nodiscard]] const detail::Directory& internals() const { return *directory_; }

  MatrixRef(const std::shared_ptr<const Ellpack<Host>>& page, const Metadata& metadata);

  template <DevicePolicy P>
  static std::shared_ptr<const Ellpack<Host>> on_host(const std::shared_ptr<const Ellpack<P>>& page) {
    if constexpr (P::space == MemorySpace::host) {
      return page;
    } else {
      return detail::new_shared<const Ellpack<Host>>(page->to(Host()));
    }
  }

  PageExtent extent_;
  std::shared_ptr<const detail::Directory> directory_;  ///< That of a file is kept alive by its pages.
  Pages<Ellpack<Host>> pages_;
  Pages<Metadata> metadata_;
  Pages<std::vector<KeptColumn>> kept_;
};

}  // namespace quantbin
