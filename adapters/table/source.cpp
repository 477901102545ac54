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

/// Also makes `warn` say each thing once, since files are opened again on every pass.
FileOptions checked_options(FileOptions options) {
  replay_dialect(options);
  if (const std::uint32_t base = options.index_base.value_or(0); base > 1)
    throw UsageError(message("`index_base` is {}; it must be 0 or 1", base));
  if (options.part >= options.parts)
    throw UsageError(message("there is no part {} of {}", options.part, options.parts));
  if (options.decimal.value_or('.') == options.thousands) throw UsageError("`decimal` and `thousands` must differ");
  if (is_digit(options.decimal.value_or('.')) || is_digit(options.thousands.value_or(','))) {
    throw UsageError("`decimal` and `thousands` cannot be digits");
  }
  if (options.batch_bytes < 1024 || options.batch_bytes > longest_line) {
    throw UsageError(message("batch_bytes is {}; it must be from 1024 to {}", options.batch_bytes, longest_line));
  }
  if (options.parts != 1 && !(options.weight_file.empty() && options.group_file.empty())) {
    throw UsageError("`weight_file` and `group_file` cannot be shared among workers; give the rows columns instead");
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

/// Adds the plan's settings to the options, unless they are there already. Those of a reference give way to any others.
void add_settings(Options& options, const TablePlan& plan, const FileOptions& given) {
  std::map<std::uint64_t, std::size_t> listed;
  for (std::size_t at = 0; at < options.per_feature.size(); ++at) listed.emplace(options.per_feature[at].feature, at);
  const auto with_table_words = [&](FeatureOptions own) {
    own.missing_words.insert(own.missing_words.end(), given.missing.begin(), given.missing.end());
    return own;
  };
  const auto in_full = [&](const FeatureOptions& own) {
    return checked({.max_bin = options.max_bin, .per_feature = {with_table_words(own)}}).per_feature;
  };
  for (const FeatureOptions& own : plan.settings) {
    const auto [entry, is_new] = listed.emplace(own.feature, options.per_feature.size());
    // Two different settings for one feature both stay, and are refused when the options are checked.
    if (is_new || (!given.columns.empty() && in_full(own) != in_full(options.per_feature[entry->second])))
      options.per_feature.push_back(own);
  }
  // A pooled bin would take in the table's missing words where the cuts are used later, so a capped feature stores
  // them.
  for (std::size_t f = 0; !given.missing.empty() && f < plan.features; ++f) {
    const bool has_cap = listed.contains(f) && options.per_feature[listed[f]].max_categories != 0;
    if (plan.columns[f].kind != CellKind::text || (options.max_categories == 0 && !has_cap)) continue;
    if (listed.emplace(f, options.per_feature.size()).second) options.per_feature.push_back({.feature = f});
    options.per_feature[listed[f]] = with_table_words(options.per_feature[listed[f]]);
  }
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
  FileTable(const std::vector<std::string>& paths, const FileOptions& its_options, const Decoders& decoders)
      : given(its_options),
        options(checked_options(its_options)),
        files_(list_files(paths, options)),
        decoders_(decoders),
        plan_(plan_table(files_, decoders, options)),
        roles_(plan_, files_, decoders, options) {
    warn_of_surroundings(files_, plan_.header, options);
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

  FileOptions given;
  FileOptions options;  ///< With what the reference brings.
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
    } else if ((input_ && input_->rows) || !options.base_margins.empty()) {
      cache_.give_up();  // A mapped matrix needs no decoding, and the cache has no place for base margins.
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
        input_ = open_input(file, options, decoders_);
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
      read_ahead(plan_, dates, files_, decoders_, options, take);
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

  /// Where empty cells stand for missing, a word such as `NA` may well be a category, like North America or Namibia.
  void check_missing_cells(std::size_t col, const BatchPlace& place) const {
    const MissingCells* seen = plan_.columns[col].missing_cells.get();
    if (seen == nullptr || !seen->has_empty || seen->word.empty()) return;
    const std::size_t position = plan_.columns[col].position;
    throw DataError(
        message("{}: {} has both empty cells and {}; use `text = {}` if that is a category, or "
                "`missing = {}` if it means missing too",
                place.path, describe_column(plan_.header.names, position), quote(seen->word),
                plan_.names.empty() ? std::to_string(position) : quote(plan_.names[col]), quote(seen->word)));
  }

  BatchView assemble(const BatchView& read, const BatchPlace& place) {
    const std::span<const ColumnView> kept = read.columns.last(plan_.kept_names.size());
    for (std::size_t column = 0; column < read.cols - kept.size(); ++column) {
      if (read.columns[column].holds_text() == (plan_.columns[column].kind == CellKind::text)) continue;
      if (column < plan_.features && is_untyped(read, column)) continue;
      refuse_cell(plan_, place, column, 0, "holds text in one file and numbers in another, or in the reference");
    }
    features_.assign(read.columns.begin(), read.columns.begin() + static_cast<std::ptrdiff_t>(plan_.features));
    for (std::size_t col = 0; col < plan_.features; ++col) {
      features_[col].categorical = plan_.categorical[col];
      round_dates(col);
      check_missing_cells(col, place);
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
  Decoders decoders_;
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
    : FileSource(paths, options, Decoders()) {}

FileSource::FileSource(const std::vector<std::string>& paths, const FileOptions& options, const Decoders& decoders)
    : table_(naming_replayed(options, [&] { return std::make_unique<FileTable>(paths, options, decoders); })) {}

FileSource::FileSource(FileSource&& other) noexcept = default;
FileSource& FileSource::operator=(FileSource&& other) noexcept = default;
FileSource::~FileSource() = default;

std::optional<FileBatch> FileSource::next() {
  return naming_replayed(table_->given, [this] { return table_->next(); });
}
void FileSource::reset() { table_->reset(); }
std::uint64_t FileSource::bytes_read() const { return table_->bytes_read(); }
std::uint64_t FileSource::total_bytes() const { return table_->total_bytes; }

Options FileSource::complete(Options options) const {
  const FileOptions& given = table_->options;
  for (const std::string& text : given.missing) {
    const std::optional<Scalar> number = as_number(text, given.decimal.value_or('.'));
    if (number && !number->is_nan() && std::ranges::count(options.missing, *number) == 0)
      options.missing.push_back(*number);
  }
  add_settings(options, table_->plan(), given);
  std::set<std::uint64_t> categorical(options.categorical.begin(), options.categorical.end());
  for (std::size_t f = 0; f < table_->plan().features; ++f) {
    if (table_->plan().categorical[f]) categorical.insert(f);
  }
  if (table_->plan().header.sparse) {
    options.index_base = given.index_base.value_or(options.index_base);
    const SparseSelection selection(given);
    categorical.insert(selection.categorical().begin(), selection.categorical().end());
  }
  options.categorical.assign(categorical.begin(), categorical.end());
  options.reading = record_reading(table_->plan(), given, table_->roles().classes(), options);
  return options;
}

std::vector<std::string> FileSource::paths() const {
  std::vector<std::string> result;
  for (const detail::files::InputFile& file : table_->files()) result.push_back(file.path);
  return result;
}

std::span<const std::string> FileSource::feature_names() const { return table_->plan().names; }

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
    : FileSource({path}, options), rows_(options.part == 0 ? *open_npy({.path = path}, options)->rows : 0) {}

}  // namespace quantbin
