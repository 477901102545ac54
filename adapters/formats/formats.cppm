/// Delimited text, and cells of text from any format as numbers, times or categories.
export module quantbin.files:formats;

import quantbin.base;
import quantbin.core;
import :options;
import :input;

export namespace quantbin::detail::files {

/// How cells are spelled under some options, which it borrows. Any number of threads may use it.
class CellParser {
 public:
  explicit CellParser(const FileOptions& options);

  /// Words like `None` and `-` mean missing only where they cannot be categories.
  [[nodiscard]] bool is_missing(std::string_view cell, CellKind kind) const;
  [[nodiscard]] bool is_users_missing(std::string_view cell) const;

  /// Whether every cell that C would read as a number is that number.
  [[nodiscard]] bool is_plain() const { return decimal_ == '.' && options_->missing.empty(); }

  /// What a cell that is not missing looks like, whether or not it can be read as that.
  [[nodiscard]] CellKind infer_kind(std::string_view cell) const;
  void count(std::string_view cell, TypeCounts& type_counts) const;

  /// `T` is a 64-bit integer or a floating type. Times are nanoseconds since 1970.
  template <class T>
  bool read(std::string_view cell, CellKind kind, T& value) const;

  /// Whether the cell is an integer whose last digits its nearest double, `value`, drops.
  [[nodiscard]] bool is_rounded(std::string_view cell, double value) const;

  /// Why a column cannot hold the cell, and which options mend that. `column` is as the user would type it.
  [[nodiscard]] std::string complaint(std::string_view cell, CellKind kind, std::string_view column) const;

 private:
  [[nodiscard]] std::optional<Instant> read_time(std::string_view cell) const;

  const FileOptions* options_;
  std::vector<std::string_view> missing_;  ///< Sorted.
  char decimal_;
  char thousands_;
  std::function<bool(std::string_view, std::int64_t&)> read_formatted_;
};

/// One column of a batch, made from cells of text. A cell with a null pointer is missing.
class CellColumn {
 public:
  /// `stored` strings are missing only if the user says so.
  CellColumn(const CellParser& cell_parser, const ColumnRequest& request, bool stored = false);

  void resize(std::size_t rows);

  /// Reads cells into the rows from `first` on, and returns how many it could. Threads may fill different rows.
  std::size_t put(std::span<const std::string_view> cells, std::size_t first);

  /// Moves on to a type that holds a cell which `put` stopped at, after which every cell must be put again.
  /// False if there is none.
  bool widen(std::string_view cell);

  /// The cells' text must still be there.
  ColumnView finish();

  /// All of the above for one run of cells. Gives nothing for a cell that no type holds, and then its row.
  std::optional<ColumnView> read(std::span<const std::string_view> cells, std::size_t& bad_row);

 private:
  template <class T>
  std::size_t put_values(std::span<const std::string_view> cells, std::size_t first);

  void encode_texts();
  void note_missing_cells();

  const CellParser* cell_parser_;
  CellKind kind_;
  std::function<bool(std::string_view)> is_category_;
  std::vector<std::string> own_missing_;
  std::shared_ptr<MissingCells> missing_cells_;
  TimeKind time_;
  bool kept_;
  bool is_feature_;
  bool stored_;
  bool keeps_integers_;  ///< Whether an integer that a double would round stops `put`.
  ElementType type_ = ElementType::i64;
  Buffer<std::uint64_t, Host> values_{Host()};  ///< Room for one of `type_` in each row.
  std::vector<std::string_view> texts_;
  std::vector<std::uint32_t> codes_;
  std::vector<std::string> strings_;
  std::vector<std::string_view> dictionary_;
  std::vector<std::uint8_t> present_;
  std::vector<std::uint8_t> validity_;
};

/// What the top of a delimited file says of the rest.
struct Dialect {
  char delimiter = ',';
  char quote = '"';
  char escape = '\0';
  std::size_t width = 0;
  std::vector<std::string> names{};
  std::uint64_t lines = 0;  ///< Before the data.
};

/// Consumes everything before the first row of data.
Dialect read_dialect(TextWindow& text, const FileOptions& options, const CellParser& cell_parser);

/// Throws `DataError` unless a part of the window is UTF-8.
void check_encoding(const TextWindow& text, std::string_view part);

/// Takes a `RowScan::stray` of the window. Throws `DataError` if there is one, unless `quote` was given.
void check_stray_quote(const TextWindow& text, std::string_view cell, const FileOptions& options);

/// It may be asked for no columns, but not for one that is `nowhere`.
std::unique_ptr<Input> open_csv(TextWindow text, const FileOptions& options);

/// Adds a column for each `key=value` folder above the file, and gives those that are `nowhere` as missing.
std::unique_ptr<Input> with_constant_columns(std::unique_ptr<Input> input, const InputFile& file,
                                             const FileOptions& options);

}  // namespace quantbin::detail::files
