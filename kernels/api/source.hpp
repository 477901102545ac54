#pragma once

// The concepts through which tables reach the library.

#include <concepts>
#include <cstdint>
#include <optional>
#include <quantbin/api/batch.hpp>
#include <quantbin/api/error.hpp>
#include <ranges>
#include <type_traits>
#include <utility>

namespace quantbin {
namespace detail {

template <class T>
struct Unwrapped {
  using Type = T;
};

template <class T>
struct Unwrapped<std::optional<T>> {
  using Type = T;
};

/// `T`, less reference, const and `std::optional`.
template <class T>
using CellType = typename Unwrapped<std::remove_cvref_t<T>>::Type;

}  // namespace detail

/// A batch that describes its memory, and so is read in place. It may state
/// `static constexpr MemorySpace space`, `BatchLayout layout` and `bool weighted`.
template <class B>
concept ViewBatch = requires(const std::remove_cvref_t<B>& batch) {
  { batch.view() } -> std::convertible_to<BatchView>;
};

/// A host batch read cell by cell: `batch(row, col)` gives a `Quantizable` value or an optional one.
/// `batch.weight(row)` is read if there is one.
template <class B>
concept CellBatch = requires(const std::remove_cvref_t<B>& batch, std::size_t index) {
  { batch.rows() } -> std::convertible_to<std::uint64_t>;
  { batch.cols() } -> std::convertible_to<std::uint64_t>;
  requires Quantizable<detail::CellType<decltype(batch(index, index))>>;
};

template <class B>
concept Batch = ViewBatch<B> || CellBatch<B>;

template <class B>
concept DeviceBatch = ViewBatch<B> && (std::remove_cvref_t<B>::space == MemorySpace::device);

template <class B>
concept SparseBatch = ViewBatch<B> && (std::remove_cvref_t<B>::layout == BatchLayout::sparse);

namespace detail {

template <class B>
concept WeightedCellBatch = CellBatch<B> && requires(const std::remove_cvref_t<B>& batch, std::size_t row) {
  { batch.weight(row) } -> std::convertible_to<double>;
};

template <class S>
concept BatchReader = requires(S& source) {
  static_cast<bool>(source.next());
  { *source.next() } -> Batch;
};

template <class S>
concept BatchRange = std::ranges::input_range<S&> && Batch<std::ranges::range_reference_t<S&>>;

}  // namespace detail

/// A batch whose type says that it carries weights. Any `BatchView` may also carry them at run time.
template <class B>
concept WeightedBatch = detail::WeightedCellBatch<B> || (ViewBatch<B> && std::remove_cvref_t<B>::weighted);

/// A table: one batch, a range or generator of batches, or a reader. A reader's `next()` gives an optional batch or
/// a pointer to one, empty at the end. A batch need only stay valid until the next is asked for.
template <class S>
concept BatchSource = Batch<S> || detail::BatchReader<S> || detail::BatchRange<S>;

/// A source that can be read again from its start. A reader says so by having `reset()`, which is
/// called before every pass.
template <class S>
concept ReplayableSource = Batch<S> || (detail::BatchReader<S> && requires(S& source) { source.reset(); }) ||
                           (detail::BatchRange<S> && std::ranges::forward_range<S&>);

/// A source that knows its row count before it is read.
template <class S>
concept SizedSource = BatchSource<S> && (ViewBatch<S> || requires(S& source) {
                        { source.rows() } -> std::convertible_to<std::uint64_t>;
                      });

/// A source that borrows a table in memory or maps a file, so that its passes are not compared.
/// A reader says so with `static constexpr bool stable = true`.
template <class S>
concept StableSource =
    ReplayableSource<S> && (ViewBatch<S> || std::remove_cvref_t<S>::stable ||
                            (std::ranges::contiguous_range<S&> && ViewBatch<std::ranges::range_reference_t<S&>>));

namespace detail {

template <BatchSource S>
auto batch_type_of() {
  if constexpr (Batch<S>) {
    return std::type_identity<std::remove_cvref_t<S>>{};
  } else if constexpr (BatchReader<S>) {
    return std::type_identity<std::remove_cvref_t<decltype(*std::declval<S&>().next())>>{};
  } else {
    return std::type_identity<std::remove_cvref_t<std::ranges::range_reference_t<S&>>>{};
  }
}

}  // namespace detail

template <BatchSource S>
using BatchOf = typename decltype(detail::batch_type_of<S>())::type;

/// A source whose batches are in device memory.
template <class S>
concept DeviceSource = BatchSource<S> && DeviceBatch<BatchOf<S>>;

/// A `BatchView` whose layout and memory space are known at compile time; most adapters return one.
/// Each `with_` function gives a copy that also borrows one value per row.
template <BatchLayout Layout, MemorySpace Space = MemorySpace::host, bool Weighted = false>
class TypedBatch {
 public:
  static constexpr BatchLayout layout = Layout;
  static constexpr MemorySpace space = Space;
  static constexpr bool weighted = Weighted;
  static constexpr bool borrowed = true;  ///< Its view stays valid while those of other batches are taken.

  explicit TypedBatch(const BatchView& view) : view_(view) {
    view_.layout = Layout;
    view_.space = Space;
  }

  [[nodiscard]] const BatchView& view() const { return view_; }

  template <BorrowedArray R>
  [[nodiscard]] TypedBatch<Layout, Space, true> with_weights(R&& weights) const {
    return TypedBatch<Layout, Space, true>(with(&RowData::weights, ArrayView::of(weights)));
  }

  template <BorrowedArray R>
  [[nodiscard]] TypedBatch<Layout, Space, true> with_hessians(R&& hessians) const {
    return TypedBatch<Layout, Space, true>(with(&RowData::hessians, ArrayView::of(hessians)));
  }

  template <BorrowedArray R>
  [[nodiscard]] TypedBatch with_groups(R&& ids) const {
    return TypedBatch(with(&RowData::groups, ArrayView::of(ids)));
  }

  /// Row-major, `targets` to a row.
  template <BorrowedArray R>
  [[nodiscard]] TypedBatch with_labels(R&& labels, std::uint64_t targets = 1) const {
    return TypedBatch(with(&RowData::labels, per_row(labels, targets)));
  }

  /// Row-major, `outputs` to a row.
  template <BorrowedArray R>
  [[nodiscard]] TypedBatch with_base_margins(R&& margins, std::uint64_t outputs = 1) const {
    return TypedBatch(with(&RowData::base_margins, per_row(margins, outputs)));
  }

  template <BorrowedArray Lower, BorrowedArray Upper>
  [[nodiscard]] TypedBatch with_label_bounds(Lower&& lower, Upper&& upper) const {
    TypedBatch copy(with(&RowData::label_lower_bounds, ArrayView::of(lower)));
    copy.view_.row_data.label_upper_bounds = ArrayView::of(upper);
    return copy;
  }

  /// One name per column.
  template <BorrowedArray R>
  [[nodiscard]] TypedBatch with_names(R&& names) const {
    TypedBatch copy = *this;
    copy.view_.names = names;
    return copy;
  }

  /// A range of `KeptColumnView`.
  template <BorrowedArray R>
  [[nodiscard]] TypedBatch with_kept(R&& columns) const {
    TypedBatch copy = *this;
    copy.view_.kept = columns;
    return copy;
  }

 private:
  template <class Part>
  [[nodiscard]] BatchView with(Part RowData::* member, const Part& part) const {
    BatchView copy = view_;
    copy.row_data.*member = part;
    return copy;
  }

  template <class R>
  static MatrixView per_row(const R& values, std::uint64_t width) {
    const std::uint64_t size = std::ranges::size(values);
    if (width == 0 || size % width != 0) {
      throw DataError(std::to_string(size) + " values do not make rows of " + std::to_string(width));
    }
    return MatrixView::row_major(std::ranges::data(values), size / width, width);
  }

  BatchView view_;
};

}  // namespace quantbin
