/// Which columns of the files play which role, and as what they are read.
module quantbin.files:plan;

import quantbin.base;
import quantbin.core;
import quantbin.sketch;
import :options;
import :input;

namespace quantbin::detail::files {

struct TablePlan {
  Header header{};  ///< The first file's, then the columns of later files that the options name.
  std::vector<ColumnRequest>
      columns{};  ///< The features, then the labels, the weight, the group, the base margins and those kept.
  std::size_t features = 0;
  std::vector<bool> categorical{};         ///< One for each of `columns`.
  std::vector<std::string> names{};        ///< Of the features, or empty.
  std::vector<FeatureOptions> settings{};  ///< `FileOptions::columns`, or else the reference's, by feature.
  std::vector<std::string> kept_names{};
  std::vector<bool> kept_untyped{};  ///< Whether no file states that the column is text.
};

/// Finds the columns of a header, which it borrows, in constant time.
class ColumnNames {
 public:
  explicit ColumnNames(const Header& header);

  [[nodiscard]] std::size_t count(std::string_view name) const;

  /// The first column of this name or, failing that, the position that it spells; otherwise `nowhere`.
  [[nodiscard]] std::size_t find(std::string_view column) const;

 private:
  struct Place {
    std::size_t first = 0;
    std::size_t count = 0;
  };

  std::unordered_map<std::string_view, Place> places_;
  std::size_t width_;
};

/// The plan's columns, at their positions in any of the files. A feature that was chosen by name may be `nowhere`.
std::vector<ColumnRequest> locate_columns(const TablePlan& plan, const Header& input, const std::string& path,
                                          const FileOptions& options);

/// Gives the first file's columns their roles. `list_length` is `Input::list_length` for that file.
TablePlan select_columns(const Header& first, const std::string& path, const FileOptions& options,
                         FunctionRef<std::size_t(std::size_t)> list_length);

/// Selects the columns, and reads as much of the files as it takes to type them. It does `replay_columns` first.
TablePlan plan_table(std::span<const InputFile> files, const Decoders& decoders, FileOptions& options);

/// What cuts and sketches store of how this table is read, and of the settings in `completed`.
TableReading record_reading(const TablePlan& plan, const FileOptions& options,
                            std::span<const std::vector<std::string>> classes, const Options& completed);

/// Gives the options for text that are unset the values that they had for the reference's table. Returns those, as a
/// message would advise them.
std::string replay_dialect(FileOptions& options);

/// The same for the options that name columns, as far as a table with this header has those columns.
void replay_columns(FileOptions& options, const Header& header);

/// The settings that a reference's features were made with, rising by feature.
std::vector<FeatureOptions> replay_settings(const Cuts& reference);

/// Reads some of the plan's columns from all the files, other workers' included.
void read_ahead(const TablePlan& plan, std::span<const std::size_t> columns, std::span<const InputFile> files,
                const Decoders& decoders, const FileOptions& options, FunctionRef<void(const BatchView&)> take);

/// The same selection for a sparse file, whose width is not known and whose columns have only positions.
class SparseSelection {
 public:
  explicit SparseSelection(const FileOptions& options);

  [[nodiscard]] std::optional<std::uint32_t> feature(std::uint32_t position) const;

  /// The number of features among the first `positions` columns; all of them if they were listed.
  [[nodiscard]] std::uint32_t features(std::uint32_t positions) const;

  [[nodiscard]] const std::vector<std::uint64_t>& categorical() const { return categorical_; }
  [[nodiscard]] const std::vector<FeatureOptions>& settings() const { return settings_; }
  [[nodiscard]] bool is_double(std::uint32_t position) const { return doubles_.contains(position); }

 private:
  std::map<std::uint32_t, std::uint32_t> listed_;
  std::vector<std::uint32_t> ignored_;
  std::vector<std::uint64_t> categorical_;
  std::set<std::uint32_t> doubles_;
  std::vector<FeatureOptions> settings_;
};

/// Throws `DataError` about a cell in one of the plan's columns.
[[noreturn]] void refuse_cell(const TablePlan& plan, const BatchPlace& place, std::size_t column, std::uint64_t row,
                              std::string_view problem);

/// A text file that has a number on each line.
class SideFile {
 public:
  explicit SideFile(const std::string& path);

  /// Nothing at the end. Throws `DataError` unless the number is finite and >= 0, and if it is a size, whole.
  std::optional<double> next(bool is_size);

 private:
  TextWindow text_;
};

/// Gives rows their labels, weights and groups: from columns, from a sparse file's lines, or from side files.
class RoleReader {
 public:
  /// Borrows the plan and the options. Reads all the files once for each label of text whose classes are not given.
  RoleReader(const TablePlan& plan, std::span<const InputFile> files, const Decoders& decoders,
             const FileOptions& options);
  RoleReader(const RoleReader&) = delete;
  RoleReader& operator=(const RoleReader&) = delete;

  /// From a batch of the plan's columns, or a sparse one. Valid until the next call.
  RowData read(const BatchView& batch, const BatchPlace& place);

  /// Ends a pass. Throws `DataError` if a side file describes more rows than were read.
  void finish();
  void reset();

  /// For each label; empty for one of numbers.
  [[nodiscard]] std::span<const std::vector<std::string>> classes() const { return classes_; }

 private:
  void read_label(std::size_t label, const ColumnView& cells, const BatchPlace& place);
  ArrayView read_weights(std::size_t column, const ColumnView& cells, const BatchPlace& place);
  MatrixView read_base_margins(std::size_t first, const BatchView& batch, const BatchPlace& place);
  ArrayView read_groups(std::size_t column, const ColumnView& cells, const BatchPlace& place);
  ArrayView read_weight_file(std::uint64_t rows);
  ArrayView read_group_file(std::uint64_t rows);

  const TablePlan* plan_;
  const FileOptions* options_;
  std::vector<std::vector<std::string>> classes_;
  std::vector<std::unordered_map<std::string_view, std::size_t>> codes_;  ///< Of `classes_`, which they borrow.
  std::vector<double> labels_;
  std::vector<double> weights_;
  std::vector<double> base_margins_;
  std::vector<std::int64_t> groups_;
  std::optional<std::string> group_name_;
  std::int64_t group_number_ = 0;                                ///< Of that name.
  std::int64_t groups_seen_ = 0;                                 ///< In the side file.
  std::unordered_map<std::size_t, std::int64_t> group_numbers_;  ///< By the hash of their text, to bound the memory.
  std::optional<SideFile> weight_file_;
  std::optional<SideFile> group_file_;
  std::uint64_t group_end_ = 0;  ///< The rows that the sizes read so far add up to.
  std::uint64_t rows_ = 0;
};

}  // namespace quantbin::detail::files
