/// What a file format implements so that `FileSource` can read it.
export module quantbin.files:input;

import quantbin.base;
import quantbin.sketch;
import :options;

export namespace quantbin::detail::files {

/// The most bytes in a line of text, or in a row whose quoted cells span lines.
inline constexpr std::size_t longest_line = std::size_t{64} << 20U;

/// About how much of a batch's text one task parses: little enough to stay in cache.
inline constexpr std::size_t piece_bytes = std::size_t{256} << 10U;

/// Keeps alive the memory that a batch views.
struct Arena {
  template <class T>
  std::span<T> make(std::size_t count) {
    const auto values = detail::new_shared<std::vector<T>>(std::max<std::size_t>(count, 1));
    owned.push_back(values);
    return {values->data(), count};
  }

  /// Makes missing the rows for which `keep` is false. It is not called for those that already are.
  template <class Keep>
  void mask(ColumnView& column, const Keep& keep) {
    const auto bits = make<std::uint8_t>(divide_up(column.values.size, 8));
    for (std::uint64_t row = 0; row < column.values.size; ++row) {
      if (column.is_valid(row) && keep(row)) bits[row / 8] |= static_cast<std::uint8_t>(1U << (row % 8));
    }
    column.validity = bits.data();
    column.validity_offset = 0;
  }

  std::vector<std::shared_ptr<const void>> owned;
};

/// The threads that parse.
Host reading_threads(const FileOptions& options);

void warn(const FileOptions& options, const std::string& text);

/// The values that an option had when the reference's table was read; empty if it was not set.
std::span<const std::string> stored_option(const Cuts& reference, std::string_view name);
Cuts with_stored_option(const Cuts& cuts, const std::string& name, std::vector<std::string> values);

/// Those of the reference's features; empty without one.
std::span<const std::string> reference_names(const FileOptions& options);
std::span<const FeatureType> reference_types(const FileOptions& options);

/// Whether a reference says what kind a feature is. It does not if all of its own cells were missing.
bool has_kind(const FileOptions& options, std::size_t feature);

enum class CellKind : std::uint8_t { number, boolean, time, text };

/// The first cells of a column that are not missing, counted by what they look like.
struct TypeCounts {
  static constexpr std::uint64_t sample_size = 1000;

  std::uint64_t numbers = 0;
  std::uint64_t booleans = 0;
  std::uint64_t times = 0;
  std::uint64_t clock_times = 0;  ///< Of the times, those without a date.
  std::uint64_t words = 0;
  std::uint64_t numerals = 0;                           ///< Cells of any kind that start like a number.
  std::uint64_t plain = 0;                              ///< Numbers that can be read, and have no leading zero to lose.
  std::vector<std::size_t> hashes{};                    ///< Of the words.
  std::unordered_map<double, std::string> spellings{};  ///< How each number of a categorical column was first typed.
  std::string warning{};                                ///< It follows the column's name, if that is a feature.
  std::optional<CellKind> declared{};                   ///< By a format that stores types.
  bool stored_as_categories = false;                    ///< By such a format, even if they are numbers.
  bool categorical = false;                ///< Then all cells count, since a single word makes the column text.
  bool verbatim = false;                   ///< Text is not read as numbers.
  std::span<const std::string> missing{};  ///< The column's own words for it.

  [[nodiscard]] std::uint64_t cells() const { return numbers + booleans + times + words; }
  [[nodiscard]] bool is_text() const { return categorical && (verbatim ? 0 : std::max(plain, booleans)) < cells(); }
  [[nodiscard]] bool settled() const { return declared || (categorical ? is_text() : cells() >= sample_size); }
};

/// The position of a column that a file lacks.
inline constexpr std::size_t nowhere = ~std::size_t{0};

/// How the missing cells of a column of text were written, in all the files so far.
struct MissingCells {
  bool has_empty = false;
  std::string word{};  ///< The first, such as `NA`, that is missing only by custom.
};

struct ColumnRequest {
  std::size_t position = 0;
  CellKind kind = CellKind::number;  ///< Of a table in memory, only `text` counts: it makes decimals their digits.
  std::optional<Domain> domain{};    ///< What text is to be read as. Unset: the first of int64, uint64, double to fit.
  /// Whether a word that usually means missing is a category here. Unset: none is.
  std::function<bool(std::string_view)> is_category{};
  std::vector<std::string> missing{};  ///< The column's own words for it. In a column of text they are left in place.
  TimeKind time = TimeKind::instant;   ///< What times in text are.
  bool kept = false;                   ///< Then no word means missing, and decimals are text.
  bool is_feature = true;              ///< Only then does a number in `FileOptions::missing` apply.
  bool keeps_order =
      true;  ///< Whether ordered categories of numbers that do not rise are read as text, for their bins.
  std::size_t list_length = 0;                    ///< For a column of lists, which must all be so long.
  std::size_t element = 0;                        ///< The one that is wanted of each.
  std::shared_ptr<MissingCells> missing_cells{};  ///< If not null, delimited files fill it in.
};

/// Rows of LIBSVM files.
struct SparseRows {
  std::vector<std::uint64_t> offsets{0};
  std::vector<std::uint32_t> indices;
  std::vector<double> values;
  std::vector<std::int64_t> integers;  ///< The same values, up to the first that is not an integer.
  std::vector<double> labels;
  std::vector<double> weights;
  std::vector<std::int64_t> groups;
  std::uint64_t cols = 0;
  bool rounded = false;  ///< Whether `values` lacks the last digits of an integer.

  void clear();

  /// Whether the two have the same parts, and one type holds the values of both.
  [[nodiscard]] bool can_append(const SparseRows& more) const;
  void append(const SparseRows& more);

  [[nodiscard]] BatchView view() const;
};

/// A table's columns.
struct Header {
  std::vector<std::string> names{};  ///< Empty if the columns have none.
  std::size_t width = 0;
  bool sparse = false;     ///< LIBSVM, whose width is not known.
  bool matrix = false;     ///< The cells are numbers of one type, in one array or in compressed rows.
  bool in_memory = false;  ///< Its columns have types of their own, and are borrowed where they can be.
  std::vector<std::size_t> index_columns{};  ///< They name the rows, and so are features only if they are listed.

  bool operator==(const Header&) const = default;
};

/// What messages call a table in memory, in place of a file's path.
inline constexpr const char* table_in_memory = "the table";

/// One open file, or Arrow stream. It is either sampled for its types or read, once.
class Input : public Header {
 public:
  Input() = default;
  Input(const Input&) = delete;
  Input& operator=(const Input&) = delete;
  virtual ~Input() = default;

  /// Adds to each column's counts until all are settled or the file ends.
  virtual void count_types(std::span<const ColumnRequest> columns, std::span<TypeCounts> all_counts) = 0;

  /// The next rows: the columns asked for, the same on every call, or else a finished sparse batch. They are valid
  /// until the next call or, for a table in memory, while `memory` is held.
  virtual std::optional<BatchView> next(std::span<const ColumnRequest> columns) = 0;

  /// For a column of lists, the length of the first that is not null; otherwise 0. It is `nowhere` if all cells are
  /// null, and so may be lists of any length. Only before sampling or reading.
  virtual std::size_t list_length(std::size_t /*position*/) { return 0; }

  /// How far into the file on disk the reading is.
  [[nodiscard]] virtual std::uint64_t position() const = 0;

  std::optional<std::uint64_t> rows;  ///< Set only for a file that is one matrix.
  bool is_columnar = false;           ///< Parquet or Feather, whose columns are decoded in parallel.
  SparseRows sparse_rows;             ///< What the last batch of a sparse file views.
  std::shared_ptr<const void> memory;
};

struct InputFile {
  std::string path{};
  std::string folders{};  ///< For a file found in a folder: those between the two, separated by `/`.
  std::uint64_t bytes = 0;
};

/// Where a batch or a row starts, for messages.
struct BatchPlace {
  std::string_view path;
  std::uint64_t first_row = 0;
};

class ByteStream {
 public:
  ByteStream() = default;
  ByteStream(const ByteStream&) = delete;
  ByteStream& operator=(const ByteStream&) = delete;
  virtual ~ByteStream() = default;

  /// Gives 0 only at the end.
  virtual std::size_t read(std::span<char> into) = 0;

  /// In the file on disk.
  [[nodiscard]] virtual std::uint64_t position() const = 0;
};

/// The next stretch of a stream, in one piece of memory.
class TextWindow {
 public:
  TextWindow(std::unique_ptr<ByteStream> stream, std::string path);

  /// At least `size` bytes, unless the stream ends first. Ends the life of earlier views.
  std::string_view peek(std::size_t size);

  /// At least one whole line, and about `size` bytes of them; empty at the end. Throws `LimitError` for a line
  /// beyond `longest_line`.
  std::string_view peek_lines(std::size_t size);

  void consume(std::size_t size);

  /// The same, for a caller that has counted the lines in those bytes.
  void consume(std::size_t size, std::uint64_t lines);

  /// A part of the last view, to be changed in place.
  [[nodiscard]] std::span<char> edit(std::string_view part) {
    return {buffer_.data() + (part.data() - buffer_.data()), part.size()};
  }

  /// How many lines of the stream end before `part`, which is in the last view.
  [[nodiscard]] std::uint64_t lines_before(std::string_view part) const;

  /// `a.csv, line 3`, for the start of such a part.
  [[nodiscard]] std::string place(std::string_view part) const;

  /// Passes over a byte order mark and then `count` lines.
  void skip_top(std::uint64_t count);

  /// Whether the last `peek` reached the end of the stream.
  [[nodiscard]] bool ended() const { return ended_; }
  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] std::uint64_t position() const { return stream_->position(); }

 private:
  std::unique_ptr<ByteStream> stream_;
  std::string path_;
  std::uint64_t lines_ = 0;  ///< Those consumed.
  Buffer<char, Host> buffer_{Host()};
  std::size_t begin_ = 0;
  std::size_t end_ = 0;
  bool ended_ = false;
};

enum class FileFormat : std::uint8_t { blank, delimited, libsvm, npy, parquet, feather };

/// What reading takes from another library: Arrow's, or PyArrow. Where one is null, the files that need it are refused.
struct Decoders {
  /// The file's text as UTF-8. `compression` is an extension such as `.gz`. It or `encoding` may be empty.
  std::unique_ptr<ByteStream> (*open_text)(const std::string& path, const std::string& compression,
                                           const std::string& encoding) = nullptr;
  /// Parquet or Feather. It may be asked for no columns, but not for one that is `nowhere`.
  std::unique_ptr<Input> (*open_stored)(const InputFile& file, FileFormat format, const FileOptions& options) = nullptr;
};

/// The result borrows `options`. It is null for a blank file, which does not even show its format.
std::unique_ptr<Input> open_input(const InputFile& file, const FileOptions& options, const Decoders& decoders);

/// By the first bytes, or else by the extension. Text with a given delimiter is not tried for LIBSVM. Throws
/// `DataError` for an archive or another known format that cannot be read.
FileFormat format_of(std::string_view path, TextWindow& text, char delimiter = '\0');

/// In lower case, with its dot.
std::string extension_of(std::string_view path);

/// A folder gives its tables, and a pattern such as `*.csv` its matches, in order of name. Throws `DataError` if those
/// belong to a Delta, Iceberg or Hudi table, or if a folder has both Parquet files and others.
std::vector<InputFile> list_files(std::span<const std::string> paths, const FileOptions& options);

/// Warns of what lies around the files and would change the table: partitions and side files.
void warn_of_surroundings(std::span<const InputFile> files, const Header& header, const FileOptions& options);

std::unique_ptr<ByteStream> open_stream(const std::string& path);
std::unique_ptr<Input> open_libsvm(TextWindow text, const FileOptions& options);
std::unique_ptr<Input> open_npy(const InputFile& file, const FileOptions& options);

/// A user's text in quotes for a message: shortened, and without control characters or backticks.
std::string quote(std::string_view text);

/// `column "age"`, or `column 3` if it has no name.
std::string describe_column(std::span<const std::string> names, std::size_t position);

}  // namespace quantbin::detail::files
