/// Tables in CSV, LIBSVM and `.npy` files. `quantbin.arrow` adds Parquet, Feather, compression and other encodings.
export module quantbin.files;

import quantbin.base;

export import :options;
export import :input;
export import :formats;
export import :planned_table;

import quantbin.core;

namespace quantbin::detail::files {
class FileTable;
}

export namespace quantbin {

/// Rows of a file, valid until the next are asked for.
struct FileBatch {
  BatchView rows{};

  [[nodiscard]] const BatchView& view() const { return rows; }
};

/// Files read as one table, in order, with named columns matched by name. A replayable source that keeps one file
/// open and one batch in memory. Labels and weights arrive as doubles, and groups as 64-bit integers.
///
/// Throws `IoError` for a file that cannot be read, `FormatError` for a damaged one, `DataError` for a bad cell or
/// row, and `UsageError` for options that do not fit the files.
class FileSource {
 public:
  /// Reads plain CSV, LIBSVM and `.npy`; `open_files` in `quantbin.arrow` makes a source that reads every format.
  explicit FileSource(const std::vector<std::string>& paths, const FileOptions& options = {});
  FileSource(FileSource&& other) noexcept;
  FileSource& operator=(FileSource&& other) noexcept;
  ~FileSource();

  std::optional<FileBatch> next();
  void reset();

  /// `options`, plus what batches cannot say: the numbers that mean missing, the columns' own settings, the
  /// categorical features, a sparse file's index base, and how the table is read. Each call of the library that is
  /// given this source does that itself; a source of your own that wraps it should pass this function on.
  [[nodiscard]] Options complete(Options options) const;

  /// Every file of the table, in order, with folders replaced by the files found in them. Other workers' are included.
  [[nodiscard]] std::vector<std::string> paths() const;

  /// Empty if the columns have no names.
  [[nodiscard]] std::span<const std::string> feature_names() const;

  /// The label columns' names, each empty if it has none.
  [[nodiscard]] std::vector<std::string> label_names() const;

  /// Each label's name and classes, as `StoreOptions` takes them.
  [[nodiscard]] std::vector<LabelInfo> labels() const;

  /// For a label column of text: its values, which the labels number from 0. Otherwise empty.
  [[nodiscard]] std::span<const std::string> label_classes(std::size_t label) const;

  /// Progress through this pass, in bytes on disk.
  [[nodiscard]] std::uint64_t bytes_read() const;
  [[nodiscard]] std::uint64_t total_bytes() const;

 protected:
  FileSource(const std::vector<std::string>& paths, const FileOptions& options, const detail::files::Decoders& decoders,
             const detail::files::KnownFeatures& known = {});

  [[nodiscard]] detail::files::PlannedTable& planned() const;

 private:
  std::unique_ptr<detail::files::FileTable> table_;
};

/// One `.npy` file, mapped into memory. It knows its row count, and its passes are not compared.
class NpySource : public FileSource {
 public:
  static constexpr bool stable = true;

  explicit NpySource(const std::string& path, const FileOptions& options = {});

  [[nodiscard]] std::uint64_t rows() const { return rows_; }

 private:
  std::uint64_t rows_ = 0;
};

}  // namespace quantbin
