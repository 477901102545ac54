/// The host layouts, and conversions between all layouts and back to values. Every conversion keeps each cell's bin and
/// the page's extent, and gives the same bytes for any thread count.
export module quantbin.pages:layouts;

import quantbin.base;
import quantbin.core;
import quantbin.sketch;
import :ellpack;

export namespace quantbin {

// NOLINTBEGIN(misc-unused-using-decls)
using quantbin::ColumnMatrixView, quantbin::GradientIndexView, quantbin::IndexLayout, quantbin::MissingBitmap,
    quantbin::NarrowArray;
// NOLINTEND(misc-unused-using-decls)

/// Rows of 8, 16 or 32-bit bins in host memory, for building histograms. Move-only and immutable.
class GradientIndex {
 public:
  /// Adopts the parts that a conversion has made.
  GradientIndex(Cuts cuts, PageExtent extent, detail::GradientIndexParts parts);

  /// Valid while the index lives, even if it is moved.
  [[nodiscard]] const GradientIndexView& view() const { return view_; }

  [[nodiscard]] const Cuts& cuts() const { return cuts_; }
  [[nodiscard]] const PageExtent& extent() const { return extent_; }
  [[nodiscard]] IndexLayout layout() const { return parts_.layout; }
  [[nodiscard]] std::uint64_t rows() const { return extent_.rows; }
  [[nodiscard]] std::uint64_t first_row() const { return extent_.first_row; }
  [[nodiscard]] std::uint64_t unseen() const { return extent_.unseen; }
  [[nodiscard]] std::uint32_t features() const { return cuts_.features(); }
  [[nodiscard]] std::span<const std::uint64_t> hits() const { return parts_.hits.span(); }
  [[nodiscard]] const Host& policy() const { return parts_.hits.policy(); }
  [[nodiscard]] std::size_t bytes() const;

  /// The cells that are not missing, in all features or in one.
  [[nodiscard]] std::uint64_t present() const;
  [[nodiscard]] std::uint64_t present(std::uint64_t feature) const;

 private:
  friend detail::Access;
  [[nodiscard]] const detail::GradientIndexParts& internals() const { return parts_; }

  Cuts cuts_;
  PageExtent extent_;
  detail::GradientIndexParts parts_;
  GradientIndexView view_;
};

/// Columns of bins in host memory, for partitioning rows by a split. Move-only and immutable.
class ColumnMatrix {
 public:
  /// Adopts the parts that a conversion has made.
  ColumnMatrix(Cuts cuts, PageExtent extent, detail::ColumnMatrixParts parts);

  /// Valid while the matrix lives, even if it is moved.
  [[nodiscard]] const ColumnMatrixView& view() const { return view_; }

  [[nodiscard]] const Cuts& cuts() const { return cuts_; }
  [[nodiscard]] const PageExtent& extent() const { return extent_; }
  [[nodiscard]] std::uint64_t rows() const { return extent_.rows; }
  [[nodiscard]] std::uint64_t first_row() const { return extent_.first_row; }
  [[nodiscard]] std::uint64_t unseen() const { return extent_.unseen; }
  [[nodiscard]] std::uint32_t features() const { return cuts_.features(); }
  [[nodiscard]] const Host& policy() const { return parts_.slot_offsets.policy(); }
  [[nodiscard]] std::size_t bytes() const;

 private:
  friend detail::Access;
  [[nodiscard]] const detail::ColumnMatrixParts& internals() const { return parts_; }

  Cuts cuts_;
  PageExtent extent_;
  detail::ColumnMatrixParts parts_;
  ColumnMatrixView view_;
};

struct ColumnMatrixOptions {
  /// From 0 to 1. A column is sparse if less than this share of its cells differ from an absent one.
  double sparse_threshold = 0.2;

  bool operator==(const ColumnMatrixOptions&) const = default;
};

/// The index is sparse only if that makes it smaller. It is made with the threads and memory of `host`.
[[nodiscard]] GradientIndex to_gradient_index(const Ellpack<Host>& page, const Host& host);

/// Consumes the page. If it is dense, with whole bytes to a bin, its memory becomes the index's, so that
/// `to_gradient_index(quantize(source))` writes each bin once.
[[nodiscard]] GradientIndex to_gradient_index(Ellpack<Host>&& page);

/// With the page's own policy if that is the host's. A device page is first copied to the host.
template <DevicePolicy P>
[[nodiscard]] GradientIndex to_gradient_index(const Ellpack<P>& page) {
  if constexpr (P::space == MemorySpace::host) {
    return to_gradient_index(page, page.policy());
  } else {
    return to_gradient_index(page.to(Host()));
  }
}

/// A dense index gives a dense page.
[[nodiscard]] Ellpack<Host> to_ellpack(const GradientIndex& index);

/// Packs on the host, then copies to the policy's memory and waits.
template <DevicePolicy P>
[[nodiscard]] Ellpack<P> to_ellpack(const GradientIndex& index, const P& policy) {
  return to_ellpack(index).to(policy);
}

[[nodiscard]] ColumnMatrix to_column_matrix(const GradientIndex& index, ColumnMatrixOptions options = {});

namespace detail {

/// Throws `UsageError` unless `out` suits the bins of such a page. Returns the size of an element.
std::uint32_t check_bin_array(const Cuts& cuts, const EllpackFormat& format, std::uint64_t rows, const ArrayView& out);

}  // namespace detail

/// Writes each cell's bin, row-major, into `count` integers in the memory of the page's policy, and waits. A missing
/// cell has all bits set, which is -1 in a signed type. Throws `UsageError` unless there is an integer for each cell,
/// and the type holds every bin. An unsigned one needs a value to spare, unless the page's layout is `dense`.
template <detail::KernelPolicy P>
void unpack(const Ellpack<P>& page, void* out, ElementType type, std::uint64_t count) {
  const std::uint32_t width = detail::check_bin_array(page.cuts(), page.format(), page.rows(), {out, count, 0, type});
  detail::Unpacker<P>::unpack(page.policy(), page.view(), out, width);
}

/// The same for a container or a span.
template <detail::KernelPolicy P, BorrowedArray R>
  requires std::integral<std::ranges::range_value_t<R>> && (!std::same_as<std::ranges::range_value_t<R>, bool>)
void unpack(const Ellpack<P>& page, R&& out) {
  unpack(page, std::ranges::data(out), ArrayView::of(out).type, std::ranges::size(out));
}

/// A type that has a NaN for missing cells. `Scalar` holds every representative exactly.
template <class T>
concept Representative = std::same_as<T, float> || std::same_as<T, double> || std::same_as<T, Scalar>;

/// An `Ellpack` on any policy, a `GradientIndex` or a `ColumnMatrix`.
template <class Page>
concept BinnedPage = requires(const Page& page, void (*visit)(std::uint32_t, std::uint32_t)) {
  { page.cuts() } -> std::same_as<const Cuts&>;
  { page.rows() } -> std::same_as<std::uint64_t>;
  requires DevicePolicy<std::remove_cvref_t<decltype(page.policy())>>;
  page.view().for_each_stored(std::uint64_t{}, visit);
};

/// Compressed rows, with rising indices.
template <Representative T>
struct SparseValues {
  std::vector<std::uint64_t> offsets{};
  std::vector<std::uint32_t> indices{};
  std::vector<T> values{};
};

namespace detail {

/// For each global bin, its representative if `domain` has it, or else a neighbour in the same bin.
/// Throws `DataError` if there is none.
std::vector<Scalar> representatives_in(const Cuts& cuts, Domain domain);

template <Representative T>
class Decoder {
 public:
  explicit Decoder(const Cuts& cuts) : offsets_(cuts.view().offsets) {
    if constexpr (std::same_as<T, Scalar>) {
      for (std::uint32_t f = 0; f < cuts.features(); ++f) {
        for (std::uint32_t bin = 0; bin < cuts.bins(f); ++bin) values_.push_back(cuts.view().representative(f, bin));
      }
    } else {
      for (const Scalar& value : representatives_in(cuts, domain_of<T>())) values_.push_back(value.as<T>());
    }
  }

  T operator()(std::uint32_t feature, std::uint32_t bin) const {
    return bin == missing_bin ? T(std::numeric_limits<float>::quiet_NaN()) : values_[offsets_[feature] + bin];
  }

 private:
  const std::uint32_t* offsets_;
  std::vector<T> values_;
};

template <class Page>
concept DevicePage = std::remove_cvref_t<decltype(std::declval<const Page&>().policy())>::space == MemorySpace::device;

}  // namespace detail

/// Each cell's representative, row-major in host memory: a value that falls in the cell's bin again, NaN for a
/// missing cell, and a text's bin number. Throws `DataError` if `T` cannot tell two bins apart.
template <Representative T = double, BinnedPage Page>
[[nodiscard]] std::vector<T> to_values(const Page& page) {
  if constexpr (detail::DevicePage<Page>) {
    return to_values<T>(page.to(Host()));
  } else {
    const detail::Decoder<T> decode(page.cuts());
    const std::vector<std::uint32_t> absent = detail::absent_bins(page.cuts().view(), page.cuts().absent());
    const detail::SlotBlocks blocks(page.rows(), absent.size());
    const auto view = page.view();
    std::vector<T> values(page.rows() * absent.size());
    page.policy().parallel_for(blocks.count(), [&](std::size_t block, unsigned) {
      for (std::uint64_t row = blocks.first(block); row < blocks.first(block + 1); ++row) {
        T* own = values.data() + row * absent.size();
        for (std::uint32_t f = 0; f < absent.size(); ++f) own[f] = decode(f, absent[f]);
        view.for_each_stored(row, [&](std::uint32_t f, std::uint32_t bin) { own[f] = decode(f, bin); });
      }
    });
    return values;
  }
}

/// The same without the cells that an absent one stands for under the page's cuts: missing ones, or those in the
/// bin of zero.
template <Representative T = double, BinnedPage Page>
[[nodiscard]] SparseValues<T> to_sparse_values(const Page& page) {
  if constexpr (detail::DevicePage<Page>) {
    return to_sparse_values<T>(page.to(Host()));
  } else {
    const detail::Decoder<T> decode(page.cuts());
    const std::vector<std::uint32_t> absent = detail::absent_bins(page.cuts().view(), page.cuts().absent());
    const detail::SlotBlocks blocks(page.rows(), 64);
    const auto view = page.view();
    const auto for_each_row = [&](const auto& visit) {
      page.policy().parallel_for(blocks.count(), [&](std::size_t block, unsigned) {
        for (std::uint64_t row = blocks.first(block); row < blocks.first(block + 1); ++row) visit(row);
      });
    };
    SparseValues<T> table{.offsets = std::vector<std::uint64_t>(page.rows() + 1)};
    for_each_row([&](std::uint64_t row) {
      detail::for_each_non_default(view, row, absent, [&](std::uint32_t, std::uint32_t) { ++table.offsets[row + 1]; });
    });
    std::partial_sum(table.offsets.begin(), table.offsets.end(), table.offsets.begin());
    table.indices.resize(table.offsets.back());
    table.values.resize(table.offsets.back());
    for_each_row([&](std::uint64_t row) {
      std::uint64_t at = table.offsets[row];
      detail::for_each_non_default(view, row, absent, [&](std::uint32_t f, std::uint32_t bin) {
        table.indices[at] = f;
        table.values[at++] = decode(f, bin);
      });
    });
    return table;
  }
}

}  // namespace quantbin
