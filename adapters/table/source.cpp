// Files as one source: which of them is open, and its batches in turn.

module;
#include <algorithm>
#include <bit>
#include <map>
#include <memory>
#include <optional>
#include <quantbin/api/batch.hpp>
#include <quantbin/api/error.hpp>
#include <quantbin/api/message.hpp>
#include <quantbin/api/slice.hpp>
#include <quantbin/host/host.hpp>
#include <span>
#include <string>
#include <utility>
#include <vector>

module quantbin.files;

import quantbin.core;
import quantbin.sketch;
import :batch_cache;
import :plan;

namespace quantbin::detail::files {
namespace {

/// Whether a column of int64 holds a value that no double does.
bool needs_integers(const ColumnView& column) {
  for (std::uint64_t row = 0; row < column.values.size; ++row) {
    const auto bits = column.values.at<std::uint64_t>(row);
    const std::uint64_t magnitude = column.values.at<std::int64_t>(row) < 0 ? -bits : bits;
    if (std::countl_zero(magnitude) + std::countr_zero(magnitude) < 64 - 53 && column.is_valid(row)) return true;
  }
  return false;
}

/// Returns `read()`. An error in the data may be due to an option that the user did not give, so it names those.
template <class Read>
auto naming_replayed(const FileOptions& given, const Read& read) {
  try {
    return read();
  } catch (const DataError& error) {
    FileOptions options = given;
    const std::string replayed = replay_dialect(options);
    if (replayed.empty()) throw;
    throw DataError(message("{} (the reference brings {}, unless you give another)", error.what(), replayed));
  }
}

}  // namespace

class FileTable {
 public:
  FileTable(const std::vector<std::string>& paths, const FileOptions& its_options, const Decoders& decoders,
            const KnownFeatures& known)
      : given(its_options), planned(its_options, known), files_(list_files(paths, options)), decoders_(decoders) {
    planned.plan_files(files_, decoders);
    warn_of_surroundings(files_, plan().header, options);
    for (std::size_t file = options.part; file < files_.size(); file += options.parts)
      total_bytes += files_[file].bytes;
    reset();
  }

  void reset() {
    input_.reset();
    file_ = options.part;
    finished_bytes_ = sliced_ = 0;
    started_ = false;
    batch_ = {};
    held_.reset();
    planned.reset();
    cache_.rewind();
  }

  std::optional<FileBatch> next() {
    while (sliced_ == batch_.rows) {
      if (!advance()) return std::exchange(started_, true) ? std::nullopt : columns_alone();
    }
    started_ = true;
    const std::uint64_t left = batch_.rows - sliced_;
    const std::uint64_t count = options.batch_rows == 0 ? left : std::min(left, options.batch_rows);
    sliced_ += count;
    return with_kept_apart(slice_rows(batch_, sliced_ - count, count, slice_columns_));
  }

  [[nodiscard]] std::uint64_t bytes_read() const {
    if (cache_.complete()) return static_cast<std::uint64_t>(cache_.share_read() * static_cast<double>(total_bytes));
    return finished_bytes_ + (input_ ? input_->position() : 0);
  }

  FileOptions given;
  PlannedTable planned;
  const FileOptions& options = planned.options();
  std::uint64_t total_bytes = 0;

  [[nodiscard]] std::span<const InputFile> files() const { return files_; }

 private:
  [[nodiscard]] const TablePlan& plan() const { return planned.plan(); }

  /// Until they are handed out, kept columns follow a batch's features, so that they are cached and sliced with those.
  FileBatch with_kept_apart(BatchView batch) {
    planned.set_kept_apart(batch, kept_);
    return {batch};
  }

  /// A batch of no rows, so that a table without any still has its features.
  std::optional<FileBatch> columns_alone() {
    if (plan().features == 0 || options.parts != 1) return std::nullopt;
    columns_.assign(plan().features + plan().kept_names.size(), {});
    for (std::size_t col = 0; col < plan().features; ++col) {
      columns_[col].values.type = plan().columns[col].kind == CellKind::text ? ElementType::string : ElementType::f64;
      columns_[col].categorical = plan().categorical[col];
    }
    return with_kept_apart(
        {.layout = BatchLayout::columns, .cols = plan().features, .columns = columns_, .names = plan().names});
  }

  /// Moves on to the next batch that has rows. False at the end.
  bool advance() {
    batch_ = {};
    sliced_ = 0;
    const bool cached = cache_.complete();
    const std::optional<BatchView> batch = cached                 ? cache_.read(plan().names)
                                           : plan().header.sparse ? join_sparse()
                                                                  : decode();
    if (batch) batch_ = *batch;
    if (cached) return batch.has_value();
    if (!batch) {
      planned.finish();
      cache_.finish();
    } else if (repays_caching(*batch)) {
      cache_.write(*batch);
    } else {
      cache_.give_up();
    }
    return batch.has_value();
  }

  /// A mapped matrix needs no decoding. One thread copies rows to the cache and back, which takes as long as about four
  /// take to decode a columnar file again. Text takes far longer to parse.
  [[nodiscard]] bool repays_caching(const BatchView& batch) const {
    if ((input_ && input_->rows) || batch.layout == BatchLayout::dense) return false;
    return !input_ || !input_->is_columnar || batch.cols <= 4 || reading_threads(options).concurrency() <= 4;
  }

  /// The next rows of this file or a later one.
  std::optional<BatchView> decode() {
    for (; file_ < files_.size(); file_ += options.parts) {
      const InputFile& file = files_[file_];
      if (!input_) {
        input_ = open_input(file, options, decoders_);
        if (input_) requests_ = locate_columns(plan(), *input_, file.path, options);
        file_rows_ = 0;
      }
      while (const std::optional<BatchView> read = input_ ? input_->next(requests_) : std::nullopt) {
        if (read->rows == 0) continue;
        const BatchPlace place{file.path, std::exchange(file_rows_, file_rows_ + read->rows)};
        arena_ = {};
        return planned.assemble(plan().whole ? *read : as_planned(*read, place), place, arena_);
      }
      input_.reset();
      finished_bytes_ += file.bytes;
    }
    return std::nullopt;
  }

  /// A sparse batch costs its reader time for every feature of the table, so those of small files are joined.
  std::optional<BatchView> join_sparse() {
    joined_.clear();
    while (joined_.values.size() + joined_.labels.size() < options.batch_bytes / 32) {
      if (!held_) held_ = decode();
      if (!held_) break;
      SparseRows& more = input_->sparse_rows;
      const RowData& data = held_->row_data;
      const auto* weights = static_cast<const double*>(data.weights.data);
      const auto* groups = static_cast<const std::int64_t*>(data.groups.data);
      if (more.weights.empty()) more.weights.assign(weights, weights + data.weights.size);  // From a side file.
      if (more.groups.empty()) more.groups.assign(groups, groups + data.groups.size);
      if (!joined_.can_append(more)) break;
      joined_.append(more);
      held_.reset();
    }
    return joined_.labels.empty() ? std::nullopt : std::optional(joined_.view());
  }

  /// Whether any file has a date in this feature that int64 does not reach. The first call reads all the dates.
  bool has_far_dates(std::size_t feature) {
    if (far_dates_.empty()) {
      std::vector<std::size_t> dates;
      for (std::size_t col = 0; col < plan().features; ++col) {
        if (plan().columns[col].kind == CellKind::time && !plan().columns[col].domain) dates.push_back(col);
      }
      std::vector<bool> far(plan().features);
      const auto take = [&](const BatchView& batch) {
        for (std::size_t i = 0; i < dates.size(); ++i) {
          if (batch.columns[i].values.type == ElementType::f64) far[dates[i]] = true;
        }
      };
      planned.read_ahead(dates, files_, decoders_, take);
      far_dates_ = std::move(far);
    }
    return far_dates_[feature];
  }

  /// One far date makes a feature doubles. Its other dates must then be rounded in every batch alike.
  void round_dates(std::size_t col) {
    ArrayView& values = columns_[col].values;
    const std::optional<Domain> domain = plan().columns[col].domain;
    if (plan().columns[col].kind != CellKind::time || values.type != ElementType::i64) return;
    if (domain ? domain != Domain::f64 : !needs_integers(columns_[col]) || !has_far_dates(col)) return;
    std::vector<double>& rounded = rounded_dates_[col];
    rounded.resize(values.size);
    for (std::uint64_t row = 0; row < values.size; ++row)
      rounded[row] = static_cast<double>(values.at<std::int64_t>(row));
    values = ArrayView::of(rounded);
  }

  /// Where empty cells stand for missing, a word such as `NA` may well be a category, like North America or Namibia.
  void check_missing_cells(std::size_t col, const BatchPlace& place) const {
    const MissingCells* seen = plan().columns[col].missing_cells.get();
    if (seen == nullptr || !seen->has_empty || seen->word.empty()) return;
    const std::size_t position = plan().columns[col].position;
    throw DataError(
        message("{}: {} has both empty cells and {}; use `text = {}` if that is a category, or "
                "`missing = {}` if it means missing too",
                place.path, describe_column(plan().header.names, position), quote(seen->word),
                plan().names.empty() ? std::to_string(position) : quote(plan().names[col]), quote(seen->word)));
  }

  /// Holds a file's columns to the types that the plan found in all the files.
  BatchView as_planned(BatchView read, const BatchPlace& place) {
    for (std::size_t column = 0; column < read.cols - plan().kept_names.size(); ++column) {
      if (read.columns[column].holds_text() == (plan().columns[column].kind == CellKind::text)) continue;
      if (column < plan().features ? is_untyped(read, column)
                                   : !planned.label_classes(column - plan().features).empty())
        continue;
      refuse_cell(plan(), place, column, 0, "holds text in one file and numbers in another, or in the reference");
    }
    columns_.assign(read.columns.begin(), read.columns.end());
    for (std::size_t col = 0; col < plan().features; ++col) {
      columns_[col].categorical = plan().categorical[col];
      round_dates(col);
      check_missing_cells(col, place);
    }
    read.columns = columns_;
    return read;
  }

  std::vector<InputFile> files_;
  Decoders decoders_;
  BatchCache cache_{options.cache_bytes, options.scratch};
  std::vector<bool> far_dates_;  ///< For each feature, once known.

  bool started_ = false;
  std::size_t file_ = 0;
  std::unique_ptr<Input> input_;
  std::vector<ColumnRequest> requests_;
  std::uint64_t finished_bytes_ = 0;
  std::uint64_t file_rows_ = 0;

  BatchView batch_;
  std::uint64_t sliced_ = 0;  ///< Rows of the batch handed out so far.
  Arena arena_;
  std::vector<ColumnView> columns_;
  std::vector<ColumnView> slice_columns_;
  std::vector<KeptColumnView> kept_;
  std::map<std::size_t, std::vector<double>> rounded_dates_;
  SparseRows joined_;
  std::optional<BatchView> held_;  ///< Decoded, and not yet joined.
};

}  // namespace quantbin::detail::files

namespace quantbin {

using namespace detail::files;

FileSource::FileSource(const std::vector<std::string>& paths, const FileOptions& options)
    : FileSource(paths, options, Decoders()) {}

FileSource::FileSource(const std::vector<std::string>& paths, const FileOptions& options, const Decoders& decoders,
                       const KnownFeatures& known)
    : table_(naming_replayed(options, [&] { return std::make_unique<FileTable>(paths, options, decoders, known); })) {}

FileSource::FileSource(FileSource&& other) noexcept = default;
FileSource& FileSource::operator=(FileSource&& other) noexcept = default;
FileSource::~FileSource() = default;

std::optional<FileBatch> FileSource::next() {
  return naming_replayed(table_->given, [this] { return table_->next(); });
}
void FileSource::reset() { table_->reset(); }
std::uint64_t FileSource::bytes_read() const { return table_->bytes_read(); }
std::uint64_t FileSource::total_bytes() const { return table_->total_bytes; }

PlannedTable& FileSource::planned() const { return table_->planned; }
Options FileSource::complete(Options options) const { return table_->planned.complete(std::move(options)); }
std::span<const std::string> FileSource::feature_names() const { return table_->planned.feature_names(); }
std::vector<LabelInfo> FileSource::labels() const { return table_->planned.labels(); }
std::span<const std::string> FileSource::label_classes(std::size_t label) const {
  return table_->planned.label_classes(label);
}

std::vector<std::string> FileSource::label_names() const {
  std::vector<std::string> names;
  for (const LabelInfo& label : labels()) names.push_back(label.name);
  return names;
}

std::vector<std::string> FileSource::paths() const {
  std::vector<std::string> result;
  for (const detail::files::InputFile& file : table_->files()) result.push_back(file.path);
  return result;
}

NpySource::NpySource(const std::string& path, const FileOptions& options)
    : FileSource({path}, options), rows_(options.part == 0 ? *open_npy({.path = path}, options)->rows : 0) {}

}  // namespace quantbin
