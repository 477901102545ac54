/// Pages of values as the source gave them, by row or by column.
export module quantbin.store:raw_pages;

import quantbin.base;
import quantbin.core;
import quantbin.sketch;
import :bytes;

export namespace quantbin {
namespace detail {

/// A page as it is stored.
using Blob = std::shared_ptr<const std::vector<std::byte>>;

/// An array that can be used where it lies in a blob.
void put_aligned(ByteWriter& out, std::span<const std::byte> bytes);
std::span<const std::byte> get_aligned(ByteReader& in);

template <class T>
std::span<const T> get_aligned_as(ByteReader& in) {
  const std::span<const std::byte> bytes = get_aligned(in);
  return {reinterpret_cast<const T*>(bytes.data()), bytes.size() / sizeof(T)};
}

/// Writes a host batch, whose text has dictionaries, for this process to read back. Its names and kept columns are left
/// out. With `narrow`, integers take as few bytes as hold them, which saves more in writing than it costs in reading.
void put_batch(ByteWriter& out, const BatchView& batch, bool narrow);

/// Reads what `put_batch` wrote.
class ScratchBatch {
 public:
  /// The result borrows the reader's bytes, and from this object until the next call.
  BatchView read(ByteReader& in);

 private:
  MatrixView get_rows(ByteReader& in, std::size_t array);

  std::vector<ColumnView> columns_;
  std::vector<std::vector<std::string_view>> dictionaries_;
  std::vector<std::vector<std::byte>> widened_;  ///< For each array. They are kept, since fresh memory is slow.
};

/// What a cell counts for towards a raw page's size: as much as in a column page, the largest made from it.
inline constexpr std::uint64_t raw_cell_bytes = 12;

/// Joins and splits checked host batches into pages. A page also ends where the layout or a type changes.
class RawPager {
 public:
  using Emit = FunctionRef<void(const Blob&)>;

  explicit RawPager(std::uint64_t page_bytes) : page_bytes_(page_bytes) {}

  void append(const BatchView& batch, Emit emit);

  /// Emits the last page. A table with columns but no rows has one empty page.
  void finish(Emit emit);

 private:
  /// One array of a page: `width` elements to a row.
  struct Strip {
    struct Form {
      ElementType type = ElementType::f32;
      std::uint64_t width = 0;
      bool text = false;
      bool categorical = false;
      bool literal = false;
      TimeKind time = TimeKind::none;
      double tick = 1;

      bool operator==(const Form&) const = default;
    };

    Form form{};
    std::vector<std::byte> values{};
    std::vector<std::uint8_t> validity{};  ///< Empty until a cell is null.
    std::map<std::string, std::uint32_t, std::less<>> codes{};
  };

  static std::vector<Strip::Form> forms_of(const BatchView& batch);
  [[nodiscard]] std::vector<std::uint64_t> row_costs(const BatchView& batch);
  void take(const BatchView& batch);
  void take_columns(const BatchView& batch);
  void flush(Emit emit);

  std::uint64_t page_bytes_;
  std::uint64_t first_row_ = 0;
  std::uint64_t rows_ = 0;
  std::uint64_t cost_ = 0;
  BatchLayout layout_ = BatchLayout::dense;
  std::vector<Strip> strips_;  ///< The parts of `RowData`, then the cells.
  std::vector<std::uint64_t> offsets_{0};
  std::vector<std::uint32_t> indices_;
  TextCoder coder_;
};

}  // namespace detail

/// Consecutive rows with their labels and weights, in the source's layout and types. It is a batch, so every stage
/// takes it. Strings come as dictionary columns.
class RawPage {
 public:
  RawPage(detail::Blob blob, std::shared_ptr<const detail::Schema> schema);
  RawPage(const RawPage&) = delete;
  RawPage& operator=(const RawPage&) = delete;
  ~RawPage() = default;

  /// Valid while the page lives.
  [[nodiscard]] const BatchView& view() const { return view_; }
  [[nodiscard]] std::uint64_t rows() const { return view_.rows; }
  [[nodiscard]] std::uint64_t first_row() const { return first_row_; }

 private:
  detail::Blob blob_;
  std::shared_ptr<const detail::Schema> schema_;
  detail::ScratchBatch stored_;
  /// These two are for the columns whose categories have a declared order.
  std::vector<std::vector<std::string_view>> dictionaries_;
  std::vector<std::vector<std::uint32_t>> ordered_codes_;
  std::vector<ColumnView> columns_;
  BatchView view_;
  std::uint64_t first_row_ = 0;
};

/// One feature's cells in a `ColumnPage`, which they borrow from.
struct ColumnEntries {
  std::span<const std::uint32_t> rows{};  ///< Counted from the page's first.
  std::span<const std::uint64_t> keys{};  ///< In the order of the values that they stand for.
  Domain domain = Domain::f32;
  /// For a text feature, the page's strings in byte order; a key is then a position among them.
  std::span<const std::string_view> strings{};

  [[nodiscard]] std::size_t size() const { return rows.size(); }
  [[nodiscard]] Scalar value(std::size_t entry) const { return {keys[entry], domain}; }
};

/// A raw page's stored cells that are not missing, column by column: in row order, or sorted by value and then row.
class ColumnPage {
 public:
  explicit ColumnPage(detail::Blob blob);

  /// Throws `UsageError` if there is no such feature.
  [[nodiscard]] ColumnEntries column(std::uint64_t feature) const;

  [[nodiscard]] std::uint64_t rows() const { return rows_; }
  [[nodiscard]] std::uint64_t first_row() const { return first_row_; }
  [[nodiscard]] std::uint64_t features() const { return domains_.size(); }

 private:
  detail::Blob blob_;
  std::uint64_t first_row_ = 0;
  std::uint64_t rows_ = 0;
  std::span<const Domain> domains_;
  std::span<const std::uint64_t> offsets_;
  std::span<const std::uint32_t> entry_rows_;
  std::span<const std::uint64_t> keys_;
  std::vector<std::uint64_t> string_offsets_;
  std::vector<std::string_view> strings_;
};

namespace detail {

/// The stored form of a `ColumnPage`.
Blob transpose(const Host& policy, const RawPage& page, const Options& options, bool sorted);

}  // namespace detail
}  // namespace quantbin
