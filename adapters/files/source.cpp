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
#include <set>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "batch_cache.hpp"
#include "numbers.hpp"

module quantbin.files;

import quantbin.core;
import quantbin.sketch;
import :plan;

namespace quantbin::detail::files {
namespace {

std::unique_ptr<Input> open_without_arrow(const InputFile& file, const FileOptions& options) {
  TextWindow text(open_stream(file.path), file.path);
  const FileFormat format = format_of(file.path, text, options.delimiter);
  if (format == FileFormat::blank) return nullptr;
  if (format == FileFormat::npy) return open_npy(file, options);
  if (format == FileFormat::libsvm) return open_libsvm(std::move(text), options);
  throw UsageError(
      message("{} is neither LIBSVM nor .npy; CSV, Parquet and Feather need quantbin's Arrow component", file.path));
}

/// Also takes what a reference brings, and makes `warn` say each thing once, since files are opened again on every
/// pass.
FileOptions checked_options(FileOptions options) {
  if (options.index_base > 1) throw UsageError(message("`index_base` is {}; it must be 0 or 1", options.index_base));
  if (options.part >= options.parts)
    throw UsageError(message("there is no part {} of {}", options.part, options.parts));
  if (options.decimal == options.thousands) throw UsageError("`decimal` and `thousands` must differ");
  if (is_digit(options.decimal) || is_digit(options.thousands)) {
    throw UsageError("`decimal` and `thousands` cannot be digits");
  }
  if (options.classes.size() > options.labels.size())
    throw UsageError("each list of `classes` needs an entry of `labels`");
  if (options.batch_bytes < 1024 || options.batch_bytes > longest_line) {
    throw UsageError(message("batch_bytes is {}; it must be from 1024 to {}", options.batch_bytes, longest_line));
  }
  if (options.parts != 1 && !(options.weight_file.empty() && options.group_file.empty())) {
    throw UsageError("`weight_file` and `group_file` cannot be shared among workers; give the rows columns instead");
  }
  if (const std::optional<Cuts>& cuts = options.reference) {
    options.index_base = std::max(options.index_base, cuts->index_base());
    options.reference_names.assign(cuts->names().begin(), cuts->names().end());
    options.reference_types.assign(cuts->view().types, cuts->view().types + cuts->features());
  }
  if (!options.warn) return options;
  options.warn = [warn = std::move(options.warn), said = std::set<std::string>()](const std::string& text) mutable {
    if (said.insert(text).second) warn(text);
  };
  return options;
}

/// Whether a column of int64 holds a value that no double does.
bool needs_integers(const ColumnView& column) {
  for (std::uint64_t row = 0; row < column.values.size; ++row) {
    const auto bits = column.values.at<std::uint64_t>(row);
    const std::uint64_t magnitude = column.values.at<std::int64_t>(row) < 0 ? -bits : bits;
    if (std::countl_zero(magnitude) + std::countr_zero(magnitude) < 64 - 53 && column.is_valid(row)) return true;
  }
  return false;
}

/// Columns of one type at even distances are a matrix, which kernels read fastest.
std::optional<MatrixView> as_matrix(std::span<const ColumnView> columns) {
  const auto address = [&](std::size_t col) { return reinterpret_cast<std::intptr_t>(columns[col].values.data); };
  const MatrixView matrix{columns[0].values, columns.size(), columns.size() > 1 ? address(1) - address(0) : 0};
  for (std::size_t col = 0; col < columns.size(); ++col) {
    if (columns[col].categorical || (col != 0 && address(col) - address(col - 1) != matrix.column_stride)) return {};
  }
  return matrix;
}

std::optional<Scalar> as_number(const std::string& text, char decimal) {
  if (std::int64_t integer = 0; parse_number(text, integer)) return integer;
  if (std::uint64_t large = 0; parse_number(text, large)) return large;
  if (double real = 0; parse_number(text, real) || parse_number(text, real, decimal)) return real;
  return std::nullopt;
}

/// A pooled bin would take in the table's missing words where the cuts are used later, so a capped feature stores them.
void add_missing_words(Options& options, const TablePlan& plan, std::span<const std::string> words) {
  for (std::size_t f = 0; !words.empty() && f < plan.features; ++f) {
    if (plan.columns[f].kind != CellKind::text) continue;
    auto own = std::ranges::find(options.per_feature, f, &FeatureOptions::feature);
    const bool listed = own != options.per_feature.end();
    if (options.max_categories == 0 && (!listed || own->max_categories == 0)) continue;
    if (!listed) own = options.per_feature.insert(own, {.feature = f});
    own->missing_words.insert(own->missing_words.end(), words.begin(), words.end());
  }
}

}  // namespace

class FileTable {
 public:
  FileTable(const std::vector<std::string>& paths, const FileOptions& its_options, InputOpener open)
      : options(checked_options(its_options)),
        files_(list_files(paths, options)),
        open_(open),
        plan_(plan_table(files_, open, options)),
        roles_(plan_, files_, open, options) {
    warn_of_surroundings(paths, files_, plan_.header, options);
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
    roles_.reset();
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
    return cache_.complete() ? cache_.position() : finished_bytes_ + (input_ ? input_->position() : 0);
  }
  [[nodiscard]] const TablePlan& plan() const { return plan_; }
  [[nodiscard]] const RoleReader& roles() const { return roles_; }

  FileOptions options;
  std::uint64_t total_bytes = 0;

  [[nodiscard]] std::span<const InputFile> files() const { return files_; }

 private:
  /// Until they are handed out, kept columns follow a batch's features, so that they are cached and sliced with those.
  FileBatch with_kept_apart(BatchView batch) {
    if (plan_.kept_names.empty()) return {batch};
    kept_.clear();
    for (std::size_t i = 0; i < plan_.kept_names.size(); ++i) {
      kept_.push_back({plan_.kept_names[i], batch.columns[plan_.features + i], plan_.kept_untyped[i]});
    }
    batch.columns = batch.columns.first(plan_.features);
    batch.kept = kept_;
    return {batch};
  }

  /// A batch of no rows, so that a table without any still has its features.
  std::optional<FileBatch> columns_alone() {
    if (plan_.features == 0 || options.parts != 1) return std::nullopt;
    features_.assign(plan_.features + plan_.kept_names.size(), {});
    for (std::size_t col = 0; col < plan_.features; ++col) {
      features_[col].values.type = plan_.columns[col].kind == CellKind::text ? ElementType::string : ElementType::f64;
      features_[col].categorical = plan_.categorical[col];
    }
    return with_kept_apart(
        {.layout = BatchLayout::columns, .cols = plan_.features, .columns = features_, .names = plan_.names});
  }

  /// Moves on to the next batch that has rows. False at the end.
  bool advance() {
    batch_ = {};
    sliced_ = 0;
    const bool cached = cache_.complete();
    const std::optional<BatchView> batch = cached ? cache_.read() : plan_.header.sparse ? join_sparse() : decode();
    if (batch) batch_ = *batch;
    if (cached) return batch.has_value();
    if (!batch) {
      roles_.finish();
      cache_.finish(total_bytes);
    } else if (input_ && input_->rows) {
      cache_.give_up();  // A mapped matrix needs no decoding.
    } else {
      cache_.write(*batch, bytes_read());
    }
    return batch.has_value();
  }

  /// The next rows of this file or a later one.
  std::optional<BatchView> decode() {
    for (; file_ < files_.size(); file_ += options.parts) {
      const InputFile& file = files_[file_];
      if (!input_) {
        input_ = open_(file, options);
        if (input_) requests_ = locate_columns(plan_, *input_, file.path, options);
        file_rows_ = 0;
      }
      while (const std::optional<BatchView> read = input_ ? input_->next(requests_) : std::nullopt) {
        if (read->rows == 0) continue;
        const BatchPlace place{file.path, std::exchange(file_rows_, file_rows_ + read->rows)};
        BatchView batch = plan_.header.sparse ? *read : assemble(*read, place);
        batch.row_data = roles_.read(*read, place);
        return batch;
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
      for (std::size_t col = 0; col < plan_.features; ++col) {
        if (plan_.columns[col].kind == CellKind::time && !plan_.columns[col].domain) dates.push_back(col);
      }
      std::vector<bool> far(plan_.features);
      const auto take = [&](const BatchView& batch) {
        for (std::size_t i = 0; i < dates.size(); ++i) {
          if (batch.columns[i].values.type == ElementType::f64) far[dates[i]] = true;
        }
      };
      read_ahead(plan_, dates, files_, open_, options, take);
      far_dates_ = std::move(far);
    }
    return far_dates_[feature];
  }

  /// One far date makes a feature doubles. Its other dates must then be rounded in every batch alike.
  void round_dates(std::size_t col) {
    ArrayView& values = features_[col].values;
    const std::optional<Domain> domain = plan_.columns[col].domain;
    if (plan_.columns[col].kind != CellKind::time || values.type != ElementType::i64) return;
    if (domain ? domain != Domain::f64 : !needs_integers(features_[col]) || !has_far_dates(col)) return;
    std::vector<double>& rounded = rounded_dates_[col];
    rounded.resize(values.size);
    for (std::uint64_t row = 0; row < values.size; ++row)
      rounded[row] = static_cast<double>(values.at<std::int64_t>(row));
    values = ArrayView::of(rounded);
  }

  BatchView assemble(const BatchView& read, const BatchPlace& place) {
    const std::span<const ColumnView> kept = read.columns.last(plan_.kept_names.size());
    for (std::size_t column = 0; column < read.cols - kept.size(); ++column) {
      if (read.columns[column].holds_text() == (plan_.columns[column].kind == CellKind::text)) continue;
      refuse_cell(plan_, place, column, 0, "holds text in one file and numbers in another, or in the reference");
    }
    features_.assign(read.columns.begin(), read.columns.begin() + static_cast<std::ptrdiff_t>(plan_.features));
    for (std::size_t col = 0; col < plan_.features; ++col) {
      features_[col].categorical = plan_.categorical[col];
      round_dates(col);
    }
    BatchView batch{.layout = BatchLayout::columns, .rows = read.rows, .cols = plan_.features, .names = plan_.names};
    features_.insert(features_.end(), kept.begin(), kept.end());
    if (const std::optional<MatrixView> matrix = input_->rows && kept.empty() ? as_matrix(features_) : std::nullopt) {
      batch.layout = BatchLayout::dense;
      batch.dense = *matrix;
    } else {
      batch.columns = features_;
    }
    return batch;
  }

  std::vector<InputFile> files_;
  InputOpener open_;
  TablePlan plan_;
  RoleReader roles_;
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
  std::vector<ColumnView> features_;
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
    : FileSource(paths, options, open_without_arrow) {}

FileSource::FileSource(const std::vector<std::string>& paths, const FileOptions& options, InputOpener open)
    : table_(std::make_unique<FileTable>(paths, options, open)) {}

FileSource::FileSource(FileSource&& other) noexcept = default;
FileSource& FileSource::operator=(FileSource&& other) noexcept = default;
FileSource::~FileSource() = default;

std::optional<FileBatch> FileSource::next() { return table_->next(); }
void FileSource::reset() { table_->reset(); }
std::uint64_t FileSource::bytes_read() const { return table_->bytes_read(); }
std::uint64_t FileSource::total_bytes() const { return table_->total_bytes; }

Options FileSource::complete(Options options) const {
  const char decimal = table_->options.decimal;
  for (const std::string& text : table_->options.missing) {
    if (const std::optional<Scalar> number = as_number(text, decimal)) options.missing.push_back(*number);
  }
  const std::vector<FeatureOptions>& settings = table_->plan().settings;
  options.per_feature.insert(options.per_feature.end(), settings.begin(), settings.end());
  add_missing_words(options, table_->plan(), table_->options.missing);
  if (table_->plan().header.sparse) {
    options.index_base = table_->options.index_base;
    const SparseSelection selection(table_->options);
    options.categorical.insert(options.categorical.end(), selection.categorical().begin(),
                               selection.categorical().end());
    options.per_feature.insert(options.per_feature.end(), selection.settings().begin(), selection.settings().end());
  }
  return options;
}

std::vector<std::string> FileSource::paths() const {
  std::vector<std::string> result;
  for (const detail::files::InputFile& file : table_->files()) result.push_back(file.path);
  return result;
}

std::vector<std::string> FileSource::label_names() const {
  const TablePlan& plan = table_->plan();
  std::vector<std::string> names(plan.header.sparse ? 1 : table_->options.labels.size());
  for (std::size_t label = 0; label < names.size() && !plan.header.names.empty(); ++label) {
    names[label] = plan.header.names[plan.columns[plan.features + label].position];
  }
  return names;
}

std::span<const std::string> FileSource::label_classes(std::size_t label) const {
  if (label >= table_->options.labels.size()) return {};
  return table_->roles().classes()[label];
}

NpySource::NpySource(const std::string& path, const FileOptions& options)
    : FileSource({path}, options, open_npy), rows_(options.part == 0 ? *open_npy({.path = path}, options)->rows : 0) {}

}  // namespace quantbin
