// Labels, weights, groups and base margins, from a table's columns or from files beside it.

module;
#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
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

/// One of the plan's columns in a batch.
struct RoleReader::Cells {
  const TablePlan* plan;
  const BatchView* batch;
  const BatchPlace* place;
  std::size_t column;
  ColumnView view{};

  Cells& next() {
    if (batch->layout == BatchLayout::sparse) throw UsageError("a sparse table's columns can only be features");
    view = batch->column(column++);
    return *this;
  }

  [[noreturn]] void refuse(std::uint64_t row, std::string_view problem) const {
    refuse_cell(*plan, *place, column - 1, row, problem);
  }

  /// Whether the library can take the numbers where they lie. It then checks them itself.
  [[nodiscard]] bool can_be_lent() const {
    return plan->header.in_memory && view.validity == nullptr && !view.holds_text();
  }

  void require_host() const {
    if (batch->space == MemorySpace::host) return;
    throw UsageError("these columns would have to be converted, but are on a GPU; give them as arrays of their own");
  }
};

RoleReader::RoleReader(const FileOptions& options)
    : options_(&options), classes_(options.classes), codes_(options.labels.size()) {
  if (classes_.size() > options.labels.size()) throw UsageError("each list of `classes` needs an entry of `labels`");
  classes_.resize(options.labels.size());
  for (std::size_t label = 0; label < classes_.size(); ++label) index_classes(label);
  reset();
}

void RoleReader::index_classes(std::size_t label) {
  const FileOptions plain;
  const CellParser parser(plain);
  ClassCodes& codes = codes_[label] = {};
  for (const std::string& word : classes_[label]) {
    if (double number = 0; parser.read(word, CellKind::boolean, number) && !std::isnan(number))
      codes.of_numbers.emplace(number, codes.of_words.size());
    if (!codes.of_words.emplace(word, codes.of_words.size()).second)
      throw UsageError(message("`classes` has {} twice", quote(word)));
  }
  if (codes.of_numbers.size() != codes.of_words.size()) codes.of_numbers.clear();
}

void RoleReader::note_classes(const TablePlan& plan, std::span<const ColumnView> labels) {
  for (std::size_t label = 0; label < labels.size(); ++label) {
    const ColumnView& cells = labels[label];
    if (!classes_[label].empty() || !cells.holds_text()) continue;
    auto& noted = codes_[label].noted;
    for (std::uint64_t row = 0; row < cells.values.size; ++row) {
      if (!cells.is_valid(row) || noted.contains(text_at(cells, row))) continue;
      noted.emplace(text_at(cells, row));
      if (noted.size() <= max_classes) continue;
      throw LimitError(message("the label {} has over {} classes",
                               describe_column(plan.header.names, plan.columns[plan.features + label].position),
                               max_classes));
    }
  }
}

void RoleReader::settle_classes(const TablePlan& plan) {
  for (std::size_t label = 0; label < classes_.size(); ++label) {
    if (codes_[label].noted.empty()) continue;
    classes_[label].assign(codes_[label].noted.begin(), codes_[label].noted.end());
    index_classes(label);
    if (plan.header.in_memory) continue;
    warn(*options_,
         message("the label {} is text, so the values found here are numbered: {}; `classes` fixes the numbers",
                 describe_column(plan.header.names, plan.columns[plan.features + label].position),
                 list_classes(classes_[label])));
  }
}

void RoleReader::reset() {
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

RowData RoleReader::read(const TablePlan& plan, const BatchView& batch, const BatchPlace& place, Arena& arena) {
  RowData data = batch.row_data;
  if (options_->features_only) data.groups = {};
  for (std::size_t label = 0; plan.header.in_memory && rows_ == 0 && batch.rows != 0 && label < codes_.size();
       ++label) {
    // Numbers under classes that are words have been numbered already, or are another target.
    if (batch.layout == BatchLayout::sparse || batch.column(plan.features + label).holds_text() ||
        !codes_[label].of_numbers.empty())
      continue;
    classes_[label].clear();
    index_classes(label);
  }
  Cells cells{&plan, &batch, &place, plan.features};
  if (!classes_.empty()) data.labels = read_numbers("label", classes_.size(), cells, arena);
  if (!options_->weight.empty()) data.weights = read_numbers("weight", 1, cells, arena).first_column;
  if (!options_->group.empty()) data.groups = read_groups(cells.next(), arena);
  if (!options_->base_margins.empty())
    data.base_margins = read_numbers("base margin", options_->base_margins.size(), cells, arena);
  if ((weight_file_ && !data.weights.empty()) || (group_file_ && !data.groups.empty())) {
    throw UsageError(message(
        "{} already gives its rows {}", place.path,
        weight_file_ && !data.weights.empty() ? "weights; leave out `weight_file`" : "groups; leave out `group_file`"));
  }
  if (weight_file_) data.weights = read_weight_file(arena.make<double>(batch.rows));
  if (group_file_) data.groups = read_group_file(arena.make<std::int64_t>(batch.rows));
  rows_ += batch.rows;
  return data;
}

ArrayView RoleReader::read_weight_file(std::span<double> weights) {
  const std::uint64_t rows = weights.size();
  for (std::uint64_t row = 0; row < rows; ++row) {
    const std::optional<double> weight = weight_file_->next(false);
    if (!weight) {
      throw DataError(message("{} has {} weights, but the table has at least {} rows, and each needs one",
                              options_->weight_file, rows_ + row, rows_ + rows));
    }
    weights[row] = *weight;
  }
  return ArrayView::of(weights);
}

ArrayView RoleReader::read_group_file(std::span<std::int64_t> groups) {
  const std::uint64_t rows = groups.size();
  for (std::uint64_t row = 0; row < rows; ++row) {
    for (; group_end_ == rows_ + row; ++groups_seen_) {
      const std::optional<double> size = group_file_->next(true);
      if (!size) {
        throw DataError(message("the groups of {} have {} rows, but the table has at least {}", options_->group_file,
                                group_end_, rows_ + rows));
      }
      group_end_ += static_cast<std::uint64_t>(*size);
    }
    groups[row] = groups_seen_ - 1;
  }
  return ArrayView::of(groups);
}

double RoleReader::class_of(std::size_t label, const Cells& cells, std::uint64_t row) const {
  const ClassCodes& codes = codes_[label];
  const bool is_text = cells.view.holds_text();
  if (is_text) {
    const auto found = codes.of_words.find(text_at(cells.view, row));
    if (found != codes.of_words.end()) return static_cast<double>(found->second);
  } else if (const auto number = cells.view.values.as<double>(row); !std::isnan(number)) {
    const auto found = codes.of_numbers.find(number);
    if (found != codes.of_numbers.end()) return static_cast<double>(found->second);
  }
  if (classes_[label].empty())
    cells.refuse(row, "is text, but no reference says how it was numbered; give the label's `classes`");
  cells.refuse(row,
               message("is {}, which is not among the label's classes: {}; `classes` gives others",
                       is_text ? quote(text_at(cells.view, row)) : message("{}", cells.view.values.as<double>(row)),
                       list_classes(classes_[label])));
}

MatrixView RoleReader::read_numbers(std::string_view role, std::size_t count, Cells& cells, Arena& arena) const {
  const std::uint64_t rows = cells.batch->rows;
  const bool is_label = role == "label";
  const bool is_weight = role == "weight";
  std::span<double> values;
  for (std::size_t target = 0; target < count; ++target) {
    const ColumnView& view = cells.next().view;
    const bool has_classes = is_label && (view.holds_text() || !classes_[target].empty());
    if (count == 1 && !has_classes && cells.can_be_lent()) return {view.values, 1, 0};
    cells.require_host();
    if (target == 0) values = arena.make<double>(rows * count);
    for (std::uint64_t row = 0; row < rows; ++row) {
      if (!view.is_valid(row)) {
        cells.refuse(row, message("is missing, but every row needs a {}{}", role,
                                  is_label ? "; for rows without, give the column to `ignore`" : ""));
      }
      if (view.holds_text() && !is_label) cells.refuse(row, message("is text, but {}s must be numbers", role));
      const double value = has_classes ? class_of(target, cells, row) : view.values.as<double>(row);
      if (!std::isfinite(value) || (is_weight && value < 0))
        cells.refuse(row, message("is {}, but {}s must be finite{}", value, role, is_weight ? " and >= 0" : ""));
      values[row * count + target] = value;
    }
  }
  return MatrixView::row_major(values.data(), rows, count);
}

/// In files, groups of text are numbered as they first come. In memory a group's id is the hash of its text, so that
/// parts that are read apart agree. Either way, the library sees one that comes back.
ArrayView RoleReader::read_groups(const Cells& cells, Arena& arena) {
  const ColumnView& view = cells.view;
  if (cells.can_be_lent() && is_integer(view.values.type) && view.values.type != ElementType::u64) return view.values;
  cells.require_host();
  const auto groups = arena.make<std::int64_t>(view.values.size);
  for (std::uint64_t row = 0; row < groups.size(); ++row) {
    if (!view.is_valid(row)) cells.refuse(row, "is missing, but every row needs a group");
    if (!view.holds_text()) {
      const auto id = view.values.as<double>(row);
      if (!is_integer(view.values.type) && (id != std::floor(id) || std::abs(id) > dense_integers))
        cells.refuse(row, message("is {}, but groups are integers or text", id));
      groups[row] = view.values.as<std::int64_t>(row);
    } else if (row != 0 && text_at(view, row) == text_at(view, row - 1)) {
      groups[row] = groups[row - 1];
    } else {
      const std::size_t hash = std::hash<std::string_view>()(text_at(view, row));
      groups[row] = cells.plan->header.in_memory || options_->hash_groups
                        ? static_cast<std::int64_t>(hash >> 1U)
                        : group_numbers_.try_emplace(hash, std::ssize(group_numbers_)).first->second;
    }
  }
  return ArrayView::of(groups);
}

}  // namespace quantbin::detail::files
