/// The table plan: which columns play which role, and as what they are read.
module quantbin.files:plan;

import quantbin.base;
import quantbin.core;
import quantbin.sketch;
import :options;
import :input;
import :formats;
import :planned_table;

namespace quantbin::detail::files {

struct TablePlan {
  Header header{};  ///< The first file's, then the columns of later files that the options name.
  /// Whether batches are the features as they come. The plan then has no `columns`, of which there may be millions.
  bool whole = false;
  /// The features, then the labels, the weight, the group, the base margins and those kept.
  std::vector<ColumnRequest> columns{};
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
  std::span<const std::string> names_;
  host::StringIndex index_;
  std::vector<std::uint32_t> counts_;  ///< Of each name, at its first column.
  std::size_t width_;
};

/// The plan's columns, at their positions in any part of the table. In a file, a feature that was chosen by name may be
/// `nowhere`.
std::vector<ColumnRequest> locate_columns(const TablePlan& plan, const Header& input, const std::string& path,
                                          const FileOptions& options);

/// Gives the first file's columns their roles. `list_length` is `Input::list_length` for that file.
TablePlan select_columns(const Header& first, const std::string& path, const FileOptions& options,
                         const KnownFeatures& known, FunctionRef<std::size_t(std::size_t)> list_length);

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

/// The selection for a `whole` plan, whose columns have only positions.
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
  /// Borrows the options.
  explicit RoleReader(const FileOptions& options);

  // As in `PlannedTable`.
  void note_classes(const TablePlan& plan, std::span<const ColumnView> labels);
  void settle_classes(const TablePlan& plan);
  void finish();
  void reset();

  /// From a batch of the plan's columns, or a whole one. A table in memory lends its own numbers where it can;
  /// otherwise they are doubles, and groups 64-bit integers.
  RowData read(const TablePlan& plan, const BatchView& batch, const BatchPlace& place, Arena& arena);

  /// In this pass.
  [[nodiscard]] std::uint64_t rows() const { return rows_; }

  /// For each label; empty for one of numbers.
  [[nodiscard]] std::span<const std::vector<std::string>> classes() const { return classes_; }

 private:
  struct Cells;

  /// Finds a label's number among its classes.
  struct ClassCodes {
    std::unordered_map<std::string_view, std::size_t> of_words{};
    std::map<double, std::size_t> of_numbers{};  ///< Empty unless every class spells a number or a boolean.
    std::set<std::string, std::less<>> noted{};
  };

  void index_classes(std::size_t label);
  [[nodiscard]] double class_of(std::size_t label, const Cells& cells, std::uint64_t row) const;
  MatrixView read_numbers(std::string_view role, std::size_t count, Cells& cells, Arena& arena) const;
  ArrayView read_groups(const Cells& cells, Arena& arena);
  ArrayView read_weight_file(std::span<double> weights);
  ArrayView read_group_file(std::span<std::int64_t> groups);

  const FileOptions* options_;
  std::vector<std::vector<std::string>> classes_;
  std::vector<ClassCodes> codes_;
  std::unordered_map<std::size_t, std::int64_t> group_numbers_;  ///< By the hash of their text, to bound the memory.
  std::optional<SideFile> weight_file_;
  std::optional<SideFile> group_file_;
  std::int64_t groups_seen_ = 0;  ///< In the side file.
  std::uint64_t group_end_ = 0;   ///< The rows that its sizes add up to, so far.
  std::uint64_t rows_ = 0;
};

struct PlannedTable::State {
  KnownFeatures known;
  CellParser parser;
  std::shared_ptr<const TablePlan> plan{};
  std::vector<std::uint64_t> categorical{};  ///< The features that the plan makes so, rising.
  std::unique_ptr<RoleReader> roles{};
  Header located{};
  std::vector<ColumnRequest> requests{};  ///< For that header.
};

}  // namespace quantbin::detail::files
