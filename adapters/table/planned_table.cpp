// From the columns that are read to the library's batches and options, for files and for tables in memory alike.

module;
#include <algorithm>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <quantbin/api/batch.hpp>
#include <quantbin/api/error.hpp>
#include <quantbin/api/function_ref.hpp>
#include <quantbin/api/message.hpp>
#include <set>
#include <span>
#include <string>
#include <utility>
#include <vector>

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

std::optional<Scalar> as_number(const std::string& text, char decimal) {
  if (std::int64_t integer = 0; parse_number(text, integer)) return integer;
  if (std::uint64_t large = 0; parse_number(text, large)) return large;
  if (double real = 0; parse_number(text, real) || parse_number(text, real, decimal)) return real;
  return std::nullopt;
}

/// Adds the plan's settings to the options, unless they are there already. Those of a reference give way to any others.
void add_settings(Options& options, const TablePlan& plan, const FileOptions& given) {
  if (options.per_feature.empty() && given.missing.empty() &&
      std::ranges::adjacent_find(plan.settings, std::greater_equal(), &FeatureOptions::feature) ==
          plan.settings.end()) {
    options.per_feature = plan.settings;
    return;
  }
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

/// Leaves `features` strictly rising.
void add_features(std::vector<std::uint64_t>& features, std::span<const std::uint64_t> more) {
  features.insert(features.end(), more.begin(), more.end());
  if (!std::ranges::is_sorted(features)) std::ranges::sort(features);
  features.erase(std::ranges::unique(features).begin(), features.end());
}

/// Makes missing the cells of text that are among the words, and the times that those spell.
void mask_words(ColumnView& column, std::span<const std::string> words, const CellParser& parser, Arena& arena) {
  const ColumnView cells = column;
  for (const std::string& word : column.time == TimeKind::none ? words.first(0) : words) {
    const std::optional<Scalar> time = parse_scalar(word);
    if (!time || time->time != column.time) continue;
    visit_type(cells.values.type, [&]<class T>(T) {
      arena.mask(column, [&](std::uint64_t row) { return Scalar(cells.values.at<T>(row)) != *time; });
    });
  }
  if (!column.holds_text()) return;
  const auto is_word = [&parser](std::string_view text) { return parser.is_users_missing(text); };
  const std::span<const std::string_view> entries = column.dictionary;
  if (!entries.empty() && entries.size() <= column.values.size && std::ranges::none_of(entries, is_word)) return;
  arena.mask(column, [&](std::uint64_t row) { return !is_word(text_at(cells, row)); });
}

}  // namespace

PlannedTable::PlannedTable(const FileOptions& given, KnownFeatures known)
    : options_(checked_options(given)), state_(std::make_unique<State>(State{std::move(known), CellParser(options_)})) {
  if (given.reference) state_->known.emplace(reference_names(given).begin(), reference_names(given).end());
}

PlannedTable::~PlannedTable() = default;

const TablePlan& PlannedTable::plan() const { return *state_->plan; }
std::size_t PlannedTable::features() const { return plan().features; }
std::span<const std::string> PlannedTable::feature_names() const { return plan().names; }
void PlannedTable::note_classes(std::span<const ColumnView> labels) { state_->roles->note_classes(plan(), labels); }
void PlannedTable::settle_classes() { state_->roles->settle_classes(plan()); }
void PlannedTable::reset() { state_->roles->reset(); }
void PlannedTable::finish() { state_->roles->finish(); }

void PlannedTable::adopt(TablePlan made) {
  state_->plan = std::make_shared<const TablePlan>(std::move(made));
  if (state_->roles) return;
  state_->roles = std::make_unique<RoleReader>(options_);
  if (plan().whole) add_features(state_->categorical, SparseSelection(options_).categorical());
  for (std::size_t f = 0; f < plan().features; ++f) {
    if (plan().categorical[f]) state_->categorical.push_back(f);
  }
}

void PlannedTable::warn_if_categorical(const FeatureOptions& own, bool by_type) const {
  if (options_.columns.empty() || (own.max_bin == 0 && own.forced_cuts.empty())) return;
  if (!by_type && !std::ranges::binary_search(state_->categorical, own.feature)) return;
  warn(options_, message("{} is categorical, so its max_bin and cuts in `columns` are not used; max_categories caps it",
                         describe_column(plan().names, own.feature)));
}

const std::vector<ColumnRequest>& PlannedTable::locate(const Header& header,
                                                       FunctionRef<std::size_t(std::size_t)> list_length) {
  if (state_->plan && header == state_->located) return state_->requests;
  if (!state_->plan) replay_columns(options_, header);
  if (state_->plan && plan().header.names.empty() && !state_->known) state_->known.emplace();
  if (!state_->plan || state_->known) {
    adopt(select_columns(header, table_in_memory, options_, state_->known, list_length));
    state_->requests = plan().columns;
  } else {
    state_->requests = locate_columns(plan(), header, table_in_memory, options_);
  }
  state_->located = header;
  return state_->requests;
}

bool PlannedTable::lacks_classes(const BatchView& read) const {
  for (std::size_t label = 0; state_->roles->rows() == 0 && label < options_.labels.size(); ++label) {
    if (read.layout == BatchLayout::columns && read.columns[plan().features + label].holds_text() &&
        label_classes(label).empty())
      return true;
  }
  return false;
}

BatchView PlannedTable::assemble(const BatchView& read, const BatchPlace& place, Arena& arena) {
  BatchView batch = read;
  batch.row_data = state_->roles->read(plan(), read, place, arena);
  if (plan().whole) return batch;
  const std::size_t kept = plan().kept_names.size();
  batch.names = plan().names;
  if (read.layout == BatchLayout::sparse && kept != 0) throw UsageError("a sparse table's columns cannot be kept");
  if (read.space != MemorySpace::host && kept != 0) throw UsageError("a column on a GPU cannot be kept");
  if (read.layout == BatchLayout::sparse) return batch;
  const auto columns = arena.make<ColumnView>(plan().features + kept);
  for (std::size_t col = 0; col < columns.size(); ++col) {
    columns[col] = read.column(col < plan().features ? col : read.cols - columns.size() + col);
    if (col < plan().features && !options_.missing.empty())
      mask_words(columns[col], options_.missing, state_->parser, arena);
  }
  const std::optional<MatrixView> matrix =
      plan().header.matrix && kept == 0 ? matrix_of_columns(columns) : std::nullopt;
  batch.cols = plan().features;
  batch.layout = matrix ? BatchLayout::dense : BatchLayout::columns;
  batch.dense = matrix.value_or(MatrixView());
  batch.columns = columns.first(matrix ? 0 : columns.size());
  return batch;
}

void PlannedTable::set_kept_apart(BatchView& batch, std::vector<KeptColumnView>& kept) const {
  if (plan().kept_names.empty()) return;
  kept.clear();
  for (std::size_t i = 0; i < plan().kept_names.size(); ++i) {
    const bool untyped = !plan().header.in_memory && plan().kept_untyped[i];
    kept.push_back({plan().kept_names[i], batch.columns[plan().features + i], untyped});
  }
  batch.columns = batch.columns.first(plan().features);
  batch.kept = kept;
}

std::shared_ptr<const BatchView> PlannedTable::batch_of(const BatchView& read, std::shared_ptr<const void> memory) {
  struct Owned {
    Arena arena;
    std::vector<KeptColumnView> kept;
    BatchView view;
  };
  const std::uint64_t first_row = state_->roles->rows();
  const auto owned = std::make_shared<Owned>();
  owned->arena.owned = {std::move(memory), state_->plan};
  BatchView& batch = owned->view = assemble(read, {table_in_memory, first_row}, owned->arena);
  set_kept_apart(batch, owned->kept);
  for (const FeatureOptions& own : first_row == 0 ? plan().settings : std::span<const FeatureOptions>()) {
    const ColumnView column = own.feature < batch.columns.size() ? batch.columns[own.feature] : ColumnView();
    warn_if_categorical(own, column.categorical || column.holds_text());
  }
  return {owned, &owned->view};
}

Options PlannedTable::complete(Options given) const {
  for (const std::string& text : options_.missing) {
    const std::optional<Scalar> number = as_number(text, options_.decimal.value_or('.'));
    if (number && !number->is_nan() && std::ranges::count(given.missing, *number) == 0)
      given.missing.push_back(*number);
  }
  add_settings(given, plan(), options_);
  add_features(given.categorical, state_->categorical);
  if (plan().header.sparse) given.index_base = options_.index_base.value_or(given.index_base);
  given.reading = record_reading(plan(), options_, state_->roles->classes(), given);
  return given;
}

std::vector<LabelInfo> PlannedTable::labels() const {
  std::vector<LabelInfo> infos(plan().header.sparse ? 1 : options_.labels.size());
  for (std::size_t label = 0; label < infos.size() && !plan().whole; ++label) {
    if (!plan().header.names.empty())
      infos[label].name = plan().header.names[plan().columns[plan().features + label].position];
    infos[label].classes = state_->roles->classes()[label];
  }
  return infos;
}

std::span<const std::string> PlannedTable::label_classes(std::size_t label) const {
  return label < options_.labels.size() ? state_->roles->classes()[label] : std::span<const std::string>();
}

}  // namespace quantbin::detail::files
