/// Tables that are held in arrays: dense, compressed by row or by column, or a column to an array.
export module quantbin.adapters:arrays;

import quantbin.base;
import :shared_batch;

export namespace quantbin {

/// The distance between neighbouring rows and columns, in elements. Either may be negative.
struct Strides {
  std::int64_t row;
  std::int64_t col;
};

template <Element T>
[[nodiscard]] TypedBatch<BatchLayout::dense> dense(const T* values, std::uint64_t rows, std::uint64_t cols,
                                                   Strides strides) {
  const MatrixView cells{ArrayView::of(values, rows, strides.row), cols,
                         strides.col * static_cast<std::int64_t>(sizeof(T))};
  return TypedBatch<BatchLayout::dense>({.rows = rows, .cols = cols, .dense = cells});
}

/// A row-major table.
template <Element T>
[[nodiscard]] TypedBatch<BatchLayout::dense> dense(const T* values, std::uint64_t rows, std::uint64_t cols) {
  return dense(values, rows, cols, {static_cast<std::int64_t>(cols), 1});
}

/// A row-major table of exactly `rows` x `cols` values.
template <BorrowedArray R>
  requires Element<std::ranges::range_value_t<R>> && (!std::is_array_v<std::remove_cvref_t<R>>)
[[nodiscard]] TypedBatch<BatchLayout::dense> dense(R&& values, std::uint64_t rows, std::uint64_t cols) {
  const std::uint64_t size = std::ranges::size(values);
  if (cols != 0 && (size / cols != rows || size % cols != 0)) {
    throw DataError(std::to_string(size) + " values do not make " + std::to_string(rows) + " rows of " +
                    std::to_string(cols));
  }
  return dense(std::ranges::data(values), rows, cols);
}

namespace detail {

template <class Pointer>
concept ElementPointer = std::is_pointer_v<Pointer> && Element<std::remove_const_t<std::remove_pointer_t<Pointer>>>;

/// Only an accessor that gives references reads the elements as they are stored.
template <class M>
concept LikeMdspan = requires(const M& matrix) {
  requires M::rank() == 2 && std::is_lvalue_reference_v<typename M::reference>;
  requires ElementPointer<std::remove_cvref_t<decltype(matrix.data_handle())>>;
  { matrix.extent(0) } -> std::convertible_to<std::uint64_t>;
  { matrix.stride(0) } -> std::convertible_to<std::int64_t>;
};

template <class M>
concept LikeEigen = requires(const M& matrix) {
  { matrix.data() } -> ElementPointer;
  { matrix.rows() * matrix.cols() } -> std::convertible_to<std::uint64_t>;
  { matrix.rowStride() + matrix.colStride() } -> std::convertible_to<std::int64_t>;
};

/// Whether a matrix or range may hold its own elements, which would then go with a temporary. Eigen's matrices of fixed
/// size have no destructor, and are known by a member that its views lack.
template <class T>
concept OwnsElements =
    !std::is_lvalue_reference_v<T> && !std::ranges::borrowed_range<T> && !LikeMdspan<T> &&
    (!LikeEigen<T> || !std::is_trivially_destructible_v<T> || requires(T& matrix) { matrix.conservativeResize(1, 1); });

template <class R>
concept IndexedRange = std::ranges::random_access_range<R> && std::ranges::sized_range<R>;

template <class R>
using RowOf = std::ranges::range_reference_t<const std::remove_reference_t<R>&>;

[[noreturn]] void throw_ragged_row(std::uint64_t row, std::uint64_t length, std::uint64_t cols);

/// A range of rows as a `CellBatch`.
template <class R>
class RowCells {
 public:
  explicit RowCells(const R& all) : first_(std::ranges::begin(all)), rows_(std::ranges::size(all)) {
    for (std::uint64_t row = 0; row < rows_; ++row) {
      const std::uint64_t length = std::ranges::size(first_[static_cast<std::ptrdiff_t>(row)]);
      if (row != 0 && length != cols_) throw_ragged_row(row, length, cols_);
      cols_ = length;
    }
  }

  [[nodiscard]] std::uint64_t rows() const { return rows_; }
  [[nodiscard]] std::uint64_t cols() const { return cols_; }

  [[nodiscard]] std::ranges::range_value_t<RowOf<R>> operator()(std::size_t row, std::size_t col) const {
    RowOf<R> cells = first_[static_cast<std::ptrdiff_t>(row)];
    return std::ranges::begin(cells)[static_cast<std::ptrdiff_t>(col)];
  }

 private:
  decltype(std::ranges::begin(std::declval<const R&>())) first_;
  std::uint64_t rows_;
  std::uint64_t cols_ = 0;
};

}  // namespace detail

/// A matrix of `Element`s with the members of a `std::mdspan` of rank 2, or of an Eigen matrix, map or block.
template <class M>
concept StridedMatrix = detail::LikeMdspan<std::remove_cvref_t<M>> || detail::LikeEigen<std::remove_cvref_t<M>>;

/// Rows that can be indexed, each of `Quantizable` or optional cells that can be: `vector<vector<float>>`, for one.
template <class R>
concept RowRange = !StridedMatrix<R> && detail::IndexedRange<const std::remove_reference_t<R>&> &&
                   detail::IndexedRange<detail::RowOf<R>> &&
                   Quantizable<detail::CellType<std::ranges::range_value_t<detail::RowOf<R>>>>;

/// Read in place, through its strides.
template <StridedMatrix M>
  requires(!detail::OwnsElements<M>)
[[nodiscard]] TypedBatch<BatchLayout::dense> dense(M&& matrix) {
  const auto view = [](const auto* values, auto rows, auto cols, auto row_stride, auto col_stride) {
    return dense(values, static_cast<std::uint64_t>(rows), static_cast<std::uint64_t>(cols),
                 {static_cast<std::int64_t>(row_stride), static_cast<std::int64_t>(col_stride)});
  };
  if constexpr (detail::LikeMdspan<std::remove_cvref_t<M>>) {
    return view(matrix.data_handle(), matrix.extent(0), matrix.extent(1), matrix.stride(0), matrix.stride(1));
  } else {
    return view(matrix.data(), matrix.rows(), matrix.cols(), matrix.rowStride(), matrix.colStride());
  }
}

namespace detail {

/// Arrays of `Element`s, side by side.
template <class R, class Shape = ArrayShape<std::remove_cvref_t<RowOf<R>>>>
concept AdjacentRows = std::ranges::contiguous_range<R> && Shape::extent != 0 && Element<typename Shape::Item>;

}  // namespace detail

/// Rows that are arrays side by side, as in `vector<array<float, 8>>`, are read in place.
template <RowRange R>
  requires(!detail::OwnsElements<R> && detail::AdjacentRows<R>)
[[nodiscard]] TypedBatch<BatchLayout::dense> dense(R&& rows) {
  using Row = std::remove_cvref_t<detail::RowOf<R>>;
  using Item = typename detail::ArrayShape<Row>::Item;
  return dense(reinterpret_cast<const Item*>(std::ranges::data(rows)), std::ranges::size(rows),
               detail::ArrayShape<Row>::extent, {sizeof(Row) / sizeof(Item), 1});
}

/// Other rows are borrowed, and copied a block at a time. Rows of different lengths are a `DataError`.
template <RowRange R>
  requires(!detail::OwnsElements<R> && !detail::AdjacentRows<R>)
[[nodiscard]] detail::RowCells<std::remove_cvref_t<R>> dense(R&& rows) {
  return detail::RowCells<std::remove_cvref_t<R>>(rows);
}

namespace detail {

template <class T>
concept TemporaryTable = OwnsElements<T> && (StridedMatrix<T> || std::ranges::input_range<T>);

/// For GCC's message, which has the function's type but loses the reason of an imported `delete`.
struct KeepTheTemporaryInAVariable {};

}  // namespace detail

/// A table is borrowed, so a temporary that holds it would dangle.
#ifdef __cpp_deleted_function
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wc++26-extensions"
template <detail::TemporaryTable T, class... Shape>
TypedBatch<BatchLayout::dense> dense(T&&, Shape...) =
    delete ("quantbin: dense borrows its table, so keep the temporary in a variable");
#pragma GCC diagnostic pop
#else
template <detail::TemporaryTable T, class... Shape>
detail::KeepTheTemporaryInAVariable dense(T&&, Shape...) = delete;
#endif

template <class R>
concept IndexArray =
    BorrowedArray<R> && std::integral<std::ranges::range_value_t<R>> && Element<std::ranges::range_value_t<R>>;

/// Compressed sparse rows: row r holds entries offsets[r] to offsets[r + 1] of `indices` and `values`.
/// A row's indices may come in any order but may not repeat. They are checked when the table is read.
template <IndexArray Offsets, IndexArray Indices, BorrowedArray Values>
  requires Element<std::ranges::range_value_t<Values>>
[[nodiscard]] TypedBatch<BatchLayout::sparse> csr(Offsets&& offsets, Indices&& indices, Values&& values,
                                                  std::uint64_t cols) {
  const SparseView cells{ArrayView::of(offsets), ArrayView::of(indices), ArrayView::of(values)};
  return TypedBatch<BatchLayout::sparse>(
      {.rows = cells.offsets.empty() ? 0 : cells.offsets.size - 1, .cols = cols, .sparse = cells});
}

struct CscOptions {
  RowData row_data{};                ///< Borrowed, as in `{.weights = ArrayView::of(weights)}`.
  std::vector<std::string> names{};  ///< Empty, or one per column.
  /// About how many entries are transposed at a time. It is raised to the column count, and to a sixteenth of
  /// the table if a column's indices are out of order, so that reading stays linear in time.
  std::uint64_t block_entries = std::uint64_t{1} << 22U;
};

namespace detail {

/// One pass over a CSC table. Making one checks the offsets and indices.
class CscCursor {
 public:
  CscCursor() = default;
  CscCursor(const SparseView& cells, std::uint64_t rows, const CscOptions& options);

  std::shared_ptr<const BatchView> next();

 private:
  struct Plan;
  struct Block;
  std::shared_ptr<const Plan> plan_;
  std::shared_ptr<Block> block_;
  std::size_t next_block_ = 0;
};

}  // namespace detail

/// Compressed sparse columns in host memory, read as blocks of compressed rows. See `csc`.
class Csc {
 public:
  static constexpr bool stable = true;
  using Iterator = detail::CursorIterator<detail::CscCursor, true>;

  /// The offsets of `cells` are the columns', and its indices are rows.
  Csc(const SparseView& cells, std::uint64_t rows, CscOptions options = {})
      : cells_(cells), rows_(rows), options_(std::move(options)) {}

  [[nodiscard]] std::uint64_t rows() const { return rows_; }
  [[nodiscard]] Iterator begin() const { return Iterator(detail::CscCursor(cells_, rows_, options_)); }
  [[nodiscard]] std::default_sentinel_t end() const { return {}; }

 private:
  SparseView cells_;
  std::uint64_t rows_;
  CscOptions options_;
};

/// Column c holds entries offsets[c] to offsets[c + 1] of `indices` and `values`, which are borrowed.
/// A column's row indices may come in any order but may not repeat. They are checked when the table is read.
template <IndexArray Offsets, IndexArray Indices, BorrowedArray Values>
  requires Element<std::ranges::range_value_t<Values>>
[[nodiscard]] Csc csc(Offsets&& offsets, Indices&& indices, Values&& values, std::uint64_t rows,
                      CscOptions options = {}) {
  return {{ArrayView::of(offsets), ArrayView::of(indices), ArrayView::of(values)}, rows, std::move(options)};
}

/// A borrowed bitmap, lowest bit first, in which a set bit means that the cell is present.
struct Validity {
  std::span<const std::uint8_t> bytes{};  ///< Empty: every cell is present.
  std::uint64_t offset = 0;               ///< The bit of row 0.

  Validity() = default;

  template <BorrowedArray R>
    requires std::same_as<std::ranges::range_value_t<R>, std::uint8_t>
  Validity(R&& bitmap, std::uint64_t first_bit = 0)  // NOLINT(*-explicit-constructor,*-forwarding-reference-overload)
      : bytes(bitmap), offset(first_bit) {}
};

struct ColumnSpec {
  std::string name{};  ///< If only some columns are named, the others are named by their position.
  Validity validity{};
  bool categorical = false;  ///< Strings are categorical regardless.
  TimeKind time = TimeKind::none;
  double tick = 1;  ///< For a time, the nanoseconds in one unit of its numbers.
};

template <class R>
concept StringArray = BorrowedArray<R> && (std::same_as<std::ranges::range_value_t<R>, std::string> ||
                                           std::same_as<std::ranges::range_value_t<R>, std::string_view>);

namespace detail {

/// For a host column of codes into an empty dictionary, which would pass for numbers. All its cells must be missing.
void mark_as_text(ColumnView& column, const std::string& title);

}  // namespace detail

/// A table held as separate arrays, each of its own type. It borrows them, and is a batch. A `std::string` must not
/// change once it is added.
/// A column or bitmap of the wrong length is a `DataError`, and is not added.
class Columns {
 public:
  static constexpr BatchLayout layout = BatchLayout::columns;

  template <BorrowedArray R>
    requires Element<std::ranges::range_value_t<R>>
  Columns& add(R&& values, const ColumnSpec& spec = {}) & {
    return add(ArrayView::of(values), spec);
  }

  /// `std::chrono` durations or time points, which bring their own `time` and `tick`.
  template <BorrowedArray R, class Time = detail::TimeTraits<std::ranges::range_value_t<R>>>
    requires(Time::time != TimeKind::none)
  Columns& add(R&& times, ColumnSpec spec = {}) & {
    using Ticks = typename Time::Value;
    static_assert(sizeof(Ticks) == sizeof(std::ranges::range_value_t<R>));
    spec.time = Time::time;
    spec.tick = Time::tick;
    return add(ArrayView::of(reinterpret_cast<const Ticks*>(std::ranges::data(times)), std::ranges::size(times)), spec);
  }

  template <StringArray R>
  Columns& add(R&& strings, const ColumnSpec& spec = {}) & {
    return add(ArrayView::of(keep(strings)), spec);
  }

  /// For a column that is strided, or whose type is known only at run time.
  Columns& add(const ArrayView& values, const ColumnSpec& spec = {}) &;

  /// Strings given as positions in a dictionary, which may hold unused and repeated entries.
  template <BorrowedArray Codes, StringArray Dictionary>
    requires std::integral<std::ranges::range_value_t<Codes>>
  Columns& add_dictionary(Codes&& codes, Dictionary&& dictionary, const ColumnSpec& spec = {}) & {
    return append({.values = ArrayView::of(codes), .dictionary = keep(dictionary)}, true, spec);
  }

  [[nodiscard]] BatchView view() const;

  /// For `with_weights` and its kin, and for `on_device`. Valid until this object changes.
  [[nodiscard]] TypedBatch<BatchLayout::columns> batch() const& { return TypedBatch<BatchLayout::columns>(view()); }
  void batch() const&& = delete;

 private:
  using Strings = std::span<const std::string_view>;

  Strings keep(Strings strings) { return strings; }
  Strings keep(std::span<const std::string> strings);
  Columns& append(ColumnView column, bool coded, const ColumnSpec& spec);

  std::vector<ColumnView> columns_;
  std::vector<std::string> names_;
  bool named_ = false;
  std::vector<std::shared_ptr<const std::vector<std::string_view>>> string_views_;
};

/// Declares that a batch's cells are in device memory and ready in the order of `stream`:
/// `on_device(dense(pointer, rows, cols), stream)`. Labels, weights and groups may each be there too, or on the host.
template <BatchLayout Layout, bool Weighted>
[[nodiscard]] TypedBatch<Layout, MemorySpace::device, Weighted> on_device(
    const TypedBatch<Layout, MemorySpace::host, Weighted>& batch, Stream stream) {
  BatchView view = batch.view();
  view.stream = stream;
  return TypedBatch<Layout, MemorySpace::device, Weighted>(view);
}

}  // namespace quantbin
