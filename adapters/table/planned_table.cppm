/// What every interface reads a table through.
export module quantbin.files:planned_table;

import quantbin.base;
import quantbin.core;
import :options;
import :input;

namespace quantbin::detail::files {
struct TablePlan;
}  // namespace quantbin::detail::files

export namespace quantbin::detail::files {

/// The names of features that a reference or an earlier table has fixed. They are empty if those have none.
using KnownFeatures = std::optional<std::vector<std::string>>;

/// A table's plan at work: it turns the columns that are read into batches, and has the settings that those cannot
/// carry.
class PlannedTable {
 public:
  /// Checks the options. Under a reference, `known` is ignored.
  explicit PlannedTable(const FileOptions& given, KnownFeatures known = {});
  PlannedTable(const PlannedTable&) = delete;
  PlannedTable& operator=(const PlannedTable&) = delete;
  ~PlannedTable();

  /// Selects the columns, and reads as much of the files as it takes to type them and to find the labels' classes.
  void plan_files(std::span<const InputFile> files, const Decoders& decoders);

  /// Reads some of the plan's columns from all the files, other workers' included.
  void read_ahead(std::span<const std::size_t> columns, std::span<const InputFile> files, const Decoders& decoders,
                  FunctionRef<void(const BatchView&)> take) const;

  /// The columns to read of a part in memory, or none if it is a matrix that is wanted as it is. The first call makes
  /// the plan, and one with the header of the last costs only that comparison.
  const std::vector<ColumnRequest>& locate(const Header& header, FunctionRef<std::size_t(std::size_t)> list_length);

  // The rest need a plan.

  /// Whether these are the first rows, and have a label of text whose classes are still to be found.
  [[nodiscard]] bool lacks_classes(const BatchView& read) const;

  /// Takes the label columns of a batch, which follow its `features()`. Those of text that have no classes yet get
  /// every word that is noted, in byte order, once `settle_classes` is called.
  void note_classes(std::span<const ColumnView> labels);
  void settle_classes();

  /// The batch that the plan makes of its columns. Kept columns follow its features, until `set_kept_apart`.
  BatchView assemble(const BatchView& read, const BatchPlace& place, Arena& arena);
  void set_kept_apart(BatchView& batch, std::vector<KeptColumnView>& kept) const;

  /// Both of those, for the next rows in memory. The result keeps `memory` alive, and may outlive this object.
  std::shared_ptr<const BatchView> batch_of(const BatchView& read, std::shared_ptr<const void> memory);

  /// Ends a pass. Throws `DataError` if a side file describes more rows than were read.
  void finish();

  // As in `FileSource`.
  void reset();
  [[nodiscard]] Options complete(Options given) const;
  [[nodiscard]] std::span<const std::string> feature_names() const;
  [[nodiscard]] std::vector<LabelInfo> labels() const;
  [[nodiscard]] std::span<const std::string> label_classes(std::size_t label) const;

  [[nodiscard]] std::size_t features() const;
  [[nodiscard]] const TablePlan& plan() const;
  [[nodiscard]] const FileOptions& options() const { return options_; }  ///< With what the reference brings.

 private:
  void adopt(TablePlan made);
  void warn_if_categorical(const FeatureOptions& own, bool by_type) const;

  struct State;

  FileOptions options_;
  std::unique_ptr<State> state_;
};

}  // namespace quantbin::detail::files
