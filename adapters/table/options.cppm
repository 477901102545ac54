export module quantbin.files:options;

import quantbin.base;
import quantbin.core;
import quantbin.sketch;

export namespace quantbin {

/// One column's own settings. A column of lists gives them to each of its features.
struct ColumnOptions {
  std::string column{};
  FeatureOptions settings{};  ///< Its `feature` is not read.
};

/// How files, or an `ArrowTable`, are read. A column is given by its name or, failing that, its 0-based position in the
/// first file.
/// Messages put the fields that they advise between backticks, as in `skip_rows = 2`.
/// Under a `reference`, an option that is empty or unset is what it was for the reference's own table.
struct FileOptions {
  std::vector<std::string> labels{};
  /// For each of `labels` in turn, the words that become 0, 1 and so on; any other is an error. Where there are none,
  /// a label of text takes all its values, in byte order.
  std::vector<std::vector<std::string>> classes{};
  std::string weight{};
  std::string group{};
  std::vector<std::string> features{};  ///< In this order. Empty: every column without another role.
  std::vector<std::string> ignore{};
  std::vector<std::string> categorical{};
  /// Numbers written out in these columns are read as doubles, even integers whose last digits that loses.
  std::vector<std::string> doubles{};
  std::vector<std::string> missing{};  ///< Words or numbers that mean missing, besides the usual spellings.

  std::optional<std::uint32_t> index_base{};  ///< LIBSVM: the index of the first feature, 0 (the default) or 1.

  std::optional<bool> header{};     ///< Unset: the first row is a header if it holds a word.
  char delimiter = '\0';            ///< 0: whichever of tab, `;`, `|`, `,` and space splits the first rows evenly.
  std::optional<char> decimal{};    ///< By default a point.
  std::optional<char> thousands{};  ///< The mark between groups of digits, if any.
  std::string date_format{};        ///< A `strptime` pattern, for dates that are not ISO 8601.
  std::string encoding{};           ///< An `iconv` name. Empty: UTF-8.
  std::optional<std::uint64_t> skip_rows{};  ///< Lines to pass over at the top of each text file.
  /// Whether a row of nothing but delimiters is data. Unset: such a row is refused where the table does not show that.
  std::optional<bool> keep_empty_rows{};

  std::uint64_t batch_rows = 0;  ///< The most rows in a batch. 0: as many as `batch_bytes` allows.
  unsigned threads = 0;          ///< 0: those of the caller's arena.

  /// For workers: columns are typed from all the files, but only files `part`, `part + parts`, ... are read.
  std::uint32_t part = 0;
  std::uint32_t parts = 1;

  /// Called on the reading thread, once for each warning.
  std::function<void(const std::string&)> warn{};

  /// Called now and then while opening reads ahead, to type columns or find classes. It may throw, to stop that.
  std::function<void()> poll{};

  /// Columns of categories as they are typed: `250.10` is not `250.1`, and only an empty cell or a word in `missing`
  /// is missing.
  std::vector<std::string> text{};
  std::optional<char> quote{};   ///< By default `"`. 0: no cell is quoted.
  std::optional<char> escape{};  ///< It makes the next character part of its cell.

  std::string weight_file{};  ///< A weight on each line, for the rows of all the files in turn.
  std::string group_file{};   ///< The number of rows in a ranking group on each line.

  /// The cuts that the rows will be binned under. Named columns are picked and ordered by their names, and text is read
  /// as their types. A word such as `NA` that is one of their categories is not missing.
  std::optional<Cuts> reference{};

  std::size_t batch_bytes = std::size_t{16} << 20U;  ///< About how much text, or decoded data, makes a batch.

  /// If the decoded table fits in this many bytes, the first pass keeps it in a scratch file and later ones read that.
  /// Parquet and Feather are not kept where many threads decode them sooner.
  std::uint64_t cache_bytes = 0;
  std::string scratch{};  ///< The folder for that file. If empty, the system's temporary folder.

  std::vector<ColumnOptions> columns{};  ///< They join `Options::per_feature`.

  /// Columns that are no features, unless listed there, and that `quantize_paged` stores as they are.
  std::vector<std::string> keep{};

  std::vector<std::string> base_margins{};  ///< A column for each target.

  /// Leaves out the columns that had another role in the reference's table, such as its label, as scoring needs.
  bool features_only = false;

  /// Whether the rows join a sketch. A LIBSVM file may then have features beyond the reference's; if not, those are
  /// left out.
  bool may_widen = false;

  // The next two serve Python, and are not part of the API.

  /// Roles whose values the caller has apart from the table, such as `labels`. A reference brings no column for them.
  std::vector<std::string> given_apart{};

  /// Whether a group of text gets the hash of that text as its id, as in memory. Parts that are read apart then agree.
  bool hash_groups = false;

  /// Adds text to the list of this name, or sets the option to it, as in `set("skip_rows", "2")`. `classes/0` is those
  /// of the first label, and `none` is no character. It takes neither `reference` and `columns`, nor the options for
  /// batches, threads and workers. Throws `UsageError`.
  void set(std::string_view name, const std::string& value);

  /// Lowers `batch_bytes` to suit a memory budget. Parsing a batch takes a few times its size.
  void fit_batches_to(std::uint64_t memory) {
    batch_bytes = std::min<std::uint64_t>(batch_bytes, std::max<std::uint64_t>(memory / 32, 64U << 10U));
  }

  /// For a table that will be read twice with no memory budget: sets `cache_bytes` to a quarter of the machine's
  /// memory, shared among the `parts`.
  void cache_in_spare_memory();
};

}  // namespace quantbin
