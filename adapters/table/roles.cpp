module;
#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <quantbin/api/batch.hpp>
#include <quantbin/api/error.hpp>
#include <quantbin/api/message.hpp>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "numbers.hpp"

module quantbin.files;

import :plan;

namespace quantbin::detail::files {
namespace {

constexpr std::size_t max_classes = 65'536;

std::string list_classes(std::span<const std::string> classes) {
  constexpr std::size_t most_shown = 10;
  std::string list;
  for (std::size_t code = 0; code < std::min(classes.size(), most_shown); ++code) {
    list += message("{}{} = {}", code == 0 ? "" : ", ", quote(classes[code]), code);
  }
  return classes.size() > most_shown ? list + ", ..." : list;
}

void add_words(const ColumnView& cells, std::set<std::string, std::less<>>& seen) {
  for (std::uint64_t row = 0; row < cells.values.size && cells.holds_text(); ++row) {
    if (cells.is_valid(row) && !seen.contains(text_at(cells, row))) seen.emplace(text_at(cells, row));
  }
}

/// Gives each text label that has no classes yet all of its values, in byte order. It reads the files once.
void find_classes(const TablePlan& plan, std::span<const InputFile> files, const Decoders& decoders,
                  const FileOptions& options, std::vector<std::vector<std::string>>& classes) {
  std::vector<std::size_t> labels;
  for (std::size_t label = 0; label < classes.size(); ++label) {
    if (classes[label].empty() && plan.columns[plan.features + label].kind == CellKind::text) labels.push_back(label);
  }
  if (labels.empty()) return;
  const auto name = [&](std::size_t i) {
    return describe_column(plan.header.names, plan.columns[plan.features + labels[i]].position);
  };
  std::vector<std::set<std::string, std::less<>>> seen(labels.size());
  std::vector<std::size_t> columns = labels;
  for (std::size_t& column : columns) column += plan.features;
  const auto take = [&](const BatchView& batch) {
    for (std::size_t i = 0; i < labels.size(); ++i) {
      add_words(batch.columns[i], seen[i]);
      if (seen[i].size() > max_classes)
        throw LimitError(message("the label {} has over {} classes", name(i), max_classes));
    }
  };
  read_ahead(plan, columns, files, decoders, options, take);
  for (std::size_t i = 0; i < labels.size(); ++i) {
    classes[labels[i]].assign(seen[i].begin(), seen[i].end());
    warn(options,
         message("the label {} is text, so the values found here are numbered: {}; `classes` fixes the numbers",
                 name(i), list_classes(classes[labels[i]])));
  }
}

}  // namespace

void refuse_cell(const TablePlan& plan, const BatchPlace& place, std::size_t column, std::uint64_t row,
                 std::string_view problem) {
  throw DataError(message("{}, row {}: {} {}", place.path, place.first_row + row,
                          describe_column(plan.header.names, plan.columns[column].position), problem));
}

SideFile::SideFile(const std::string& path) : text_(open_stream(path), path) { text_.skip_top(0); }

std::optional<double> SideFile::next(bool is_size) {
  constexpr std::string_view blanks = " \t\r\n";
  for (;;) {
    const std::string_view text = text_.peek_lines(256);
    if (text.empty()) return std::nullopt;
    const std::string_view line = text.substr(0, line_length(text));
    std::string_view word = line.substr(0, line.find_last_not_of(blanks) + 1);
    word.remove_prefix(std::min(word.size(), word.find_first_not_of(blanks)));
    double number = 0;
    const bool sound = parse_number(word, number) && std::isfinite(number) && number >= 0 &&
                       (!is_size || (number == std::floor(number) && number < dense_integers));
    if (!word.empty() && !sound) {
      throw DataError(message("{}: {} is not {}", text_.place(line), quote(word),
                              is_size ? "a group's number of rows" : "a finite weight >= 0"));
    }
    text_.consume(line.size());
    if (!word.empty()) return number;
  }
}

RoleReader::RoleReader(const TablePlan& plan, std::span<const InputFile> files, const Decoders& decoders,
                       const FileOptions& options)
    : plan_(&plan), options_(&options), classes_(options.classes), codes_(options.labels.size()) {
  if (classes_.size() > options.labels.size()) throw UsageError("each list of `classes` needs an entry of `labels`");
  classes_.resize(options.labels.size());
  if (files.empty()) return;
  find_classes(plan, files, decoders, options, classes_);
  for (std::size_t label = 0; label < classes_.size(); ++label) {
    for (const std::string& word : classes_[label]) {
      if (codes_[label].emplace(word, codes_[label].size()).second) continue;
      throw UsageError(message("`classes` has {} twice", quote(word)));
    }
  }
}

void RoleReader::reset() {
  group_name_.reset();
  groups_seen_ = 0;
  group_numbers_.clear();
  rows_ = group_end_ = 0;
  if (!options_->weight_file.empty()) weight_file_.emplace(options_->weight_file);
  if (!options_->group_file.empty()) group_file_.emplace(options_->group_file);
}

void RoleReader::finish() {
  std::uint64_t weights = rows_;
  while (weight_file_ && weight_file_->next(false)) ++weights;
  if (weights != rows_) {
    throw DataError(message("{} has {} weights, but the table has {} rows", options_->weight_file, weights, rows_));
  }
  if (!group_file_) return;
  while (const std::optional<double> size = group_file_->next(true)) group_end_ += static_cast<std::uint64_t>(*size);
  if (group_end_ == rows_) return;
  throw DataError(
      message("the groups of {} have {} rows, but the table has {}", options_->group_file, group_end_, rows_));
}

RowData RoleReader::read(const BatchView& batch, const BatchPlace& place) {
  RowData data = batch.row_data;
  if (options_->features_only) data.groups = {};
  std::size_t column = plan_->features;
  labels_.resize(batch.rows * classes_.size());
  for (std::size_t label = 0; label < classes_.size(); ++label) read_label(label, batch.columns[column++], place);
  if (!classes_.empty()) data.labels = MatrixView::row_major(labels_.data(), batch.rows, classes_.size());
  if (!options_->weight.empty()) {
    data.weights = read_weights(column, batch.columns[column], place);
    ++column;
  }
  if (!options_->group.empty()) data.groups = read_groups(column, batch.columns[column], place);
  if (!options_->base_margins.empty())
    data.base_margins = read_base_margins(column + (options_->group.empty() ? 0 : 1), batch, place);
  if ((weight_file_ && !data.weights.empty()) || (group_file_ && !data.groups.empty())) {
    throw UsageError(message(
        "{} already gives its rows {}", place.path,
        weight_file_ && !data.weights.empty() ? "weights; leave out `weight_file`" : "groups; leave out `group_file`"));
  }
  if (weight_file_) data.weights = read_weight_file(batch.rows);
  if (group_file_) data.groups = read_group_file(batch.rows);
  rows_ += batch.rows;
  return data;
}

ArrayView RoleReader::read_weight_file(std::uint64_t rows) {
  weights_.resize(rows);
  for (std::uint64_t row = 0; row < rows; ++row) {
    const std::optional<double> weight = weight_file_->next(false);
    if (!weight) {
      throw DataError(message("{} has {} weights, but the table has at least {} rows, and each needs one",
                              options_->weight_file, rows_ + row, rows_ + rows));
    }
    weights_[row] = *weight;
  }
  return ArrayView::of(weights_);
}

ArrayView RoleReader::read_group_file(std::uint64_t rows) {
  groups_.resize(rows);
  for (std::uint64_t row = 0; row < rows; ++row) {
    for (; group_end_ == rows_ + row; ++groups_seen_) {
      const std::optional<double> size = group_file_->next(true);
      if (!size) {
        throw DataError(message("the groups of {} have {} rows, but the table has at least {}", options_->group_file,
                                group_end_, rows_ + rows));
      }
      group_end_ += static_cast<std::uint64_t>(*size);
    }
    groups_[row] = groups_seen_ - 1;
  }
  return ArrayView::of(groups_);
}

void RoleReader::read_label(std::size_t label, const ColumnView& cells, const BatchPlace& place) {
  const std::size_t column = plan_->features + label;
  for (std::uint64_t row = 0; row < cells.values.size; ++row) {
    if (!cells.is_valid(row)) {
      refuse_cell(*plan_, place, column, row,
                  "is missing, but every row needs a label; for rows without, give the column to `ignore`");
    }
    double& value = labels_[row * classes_.size() + label];
    if (!cells.holds_text()) {
      value = cells.values.as<double>(row);
      if (!std::isfinite(value))
        refuse_cell(*plan_, place, column, row, message("is {}, but labels are finite", value));
      continue;
    }
    const auto code = codes_[label].find(text_at(cells, row));
    if (code == codes_[label].end()) {
      refuse_cell(*plan_, place, column, row,
                  message("is {}, which is not among the label's classes: {}; `classes` gives others",
                          quote(text_at(cells, row)), list_classes(classes_[label])));
    }
    value = static_cast<double>(code->second);
  }
}

ArrayView RoleReader::read_weights(std::size_t column, const ColumnView& cells, const BatchPlace& place) {
  if (cells.holds_text()) refuse_cell(*plan_, place, column, 0, "is text, but weights must be numbers");
  weights_.resize(cells.values.size);
  for (std::uint64_t row = 0; row < weights_.size(); ++row) {
    if (!cells.is_valid(row)) refuse_cell(*plan_, place, column, row, "is missing, but every row needs a weight");
    weights_[row] = cells.values.as<double>(row);
    if (std::isfinite(weights_[row]) && weights_[row] >= 0) continue;
    refuse_cell(*plan_, place, column, row, message("is {}, but weights must be finite and >= 0", weights_[row]));
  }
  return ArrayView::of(weights_);
}

MatrixView RoleReader::read_base_margins(std::size_t first, const BatchView& batch, const BatchPlace& place) {
  const std::size_t targets = options_->base_margins.size();
  base_margins_.resize(batch.rows * targets);
  for (std::size_t target = 0; target < targets; ++target) {
    const ColumnView& cells = batch.columns[first + target];
    for (std::uint64_t row = 0; row < batch.rows; ++row) {
      if (cells.holds_text() || !cells.is_valid(row))
        refuse_cell(*plan_, place, first + target, row, "is not a number, but every row needs a base margin");
      base_margins_[row * targets + target] = cells.values.as<double>(row);
    }
  }
  return MatrixView::row_major(base_margins_.data(), batch.rows, targets);
}

/// Groups named by text are numbered as they first come, so that the library sees one that comes back.
ArrayView RoleReader::read_groups(std::size_t column, const ColumnView& cells, const BatchPlace& place) {
  groups_.resize(cells.values.size);
  for (std::uint64_t row = 0; row < groups_.size(); ++row) {
    if (!cells.is_valid(row)) refuse_cell(*plan_, place, column, row, "is missing, but every row needs a group");
    if (cells.holds_text()) {
      if (group_name_ != text_at(cells, row)) {
        group_name_ = text_at(cells, row);
        const auto unused = static_cast<std::int64_t>(group_numbers_.size());
        group_number_ = group_numbers_.try_emplace(std::hash<std::string>()(*group_name_), unused).first->second;
      }
      groups_[row] = group_number_;
      continue;
    }
    const auto id = cells.values.as<double>(row);
    if (!is_integer(cells.values.type) && (id != std::floor(id) || std::abs(id) > dense_integers)) {
      refuse_cell(*plan_, place, column, row, message("is {}, but groups are integers or text", id));
    }
    groups_[row] = cells.values.as<std::int64_t>(row);
  }
  return ArrayView::of(groups_);
}

}  // namespace quantbin::detail::files
