// Planning files: which of their columns are of which type.

module;
#include <algorithm>
#include <functional>
#include <memory>
#include <numeric>
#include <optional>
#include <quantbin/api/cuts_view.hpp>
#include <quantbin/api/error.hpp>
#include <quantbin/api/function_ref.hpp>
#include <quantbin/api/message.hpp>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "numbers.hpp"

module quantbin.files;

import quantbin.core;
import quantbin.sketch;
import :plan;

namespace quantbin::detail::files {
namespace {

/// `text` is what the reference says, if there is one.
CellKind choose_kind(const TypeCounts& counts, std::optional<bool> text) {
  if (text.value_or(counts.is_text() || (counts.verbatim && !counts.declared))) return CellKind::text;
  if (counts.declared) return text && counts.declared == CellKind::text ? CellKind::number : *counts.declared;
  if (!text && counts.words != 0 && 2 * counts.words >= counts.cells()) return CellKind::text;
  if (counts.times > counts.numbers + counts.booleans) return CellKind::time;
  return counts.booleans > counts.numbers ? CellKind::boolean : CellKind::number;
}

void warn_of_text(const TypeCounts& counts, const std::string& column, const FileOptions& options) {
  const std::size_t distinct = std::set(counts.hashes.begin(), counts.hashes.end()).size();
  if (counts.cells() != 0 && 4 * counts.numerals >= counts.cells()) {
    const char* remedy = counts.declared ? "the file stores it as text" : "`missing` skips a word among numbers";
    warn(options, message("{} is read as categories, though {} of its first {} values start like numbers; "
                          "{}, and `categorical` confirms it",
                          column, counts.numerals, counts.cells(), remedy));
  } else if (distinct >= 18 && 10 * distinct >= 9 * counts.words) {
    warn(options, message("{} is text, and nearly every value differs ({} of the first {}); each gets a bin, "
                          "so use `ignore` if it is an identifier",
                          column, distinct, counts.words));
  }
}

/// A delimiter at the end of every line makes a column with no name and no cells, which is no feature.
void drop_phantoms(TablePlan& plan, std::vector<TypeCounts>& all_counts) {
  while (plan.features > 1 && !plan.names.empty() && plan.names.back().empty()) {
    const std::size_t last = plan.features - 1;
    if (all_counts[last].cells() != 0 || all_counts[last].declared ||
        std::ranges::count(plan.settings, last, &FeatureOptions::feature) != 0)
      return;
    const auto offset = static_cast<std::ptrdiff_t>(last);
    all_counts.erase(all_counts.begin() + offset);
    plan.columns.erase(plan.columns.begin() + offset);
    plan.categorical.erase(plan.categorical.begin() + offset);
    plan.names.pop_back();
    plan.features = last;
  }
}

/// Adds the columns that the options name, and that only these later files have.
void add_later_columns(Header& header, std::span<const InputFile> files, const Decoders& decoders,
                       const FileOptions& options) {
  if (header.names.empty()) return;
  std::set<std::string_view> wanted(reference_names(options).begin(), reference_names(options).end());
  for (const auto* names :
       {&options.features, &options.ignore, &options.categorical, &options.doubles, &options.text}) {
    for (const std::string& name : *names) {
      if (std::uint64_t position = 0; !parse_number(name, position) || position >= header.width) wanted.insert(name);
    }
  }
  for (const std::string& name : header.names) wanted.erase(name);
  std::erase_if(wanted, [&](std::string_view name) {
    const auto parts = split_element_name(name);
    return parts && std::ranges::count(header.names, parts->first) != 0;
  });
  for (std::size_t file = 0; file < files.size() && !wanted.empty(); ++file) {
    if (options.poll) options.poll();
    const std::unique_ptr<Input> input = open_input(files[file], options, decoders);
    if (!input) continue;
    for (const std::string& name : input->names) {
      if (wanted.erase(name) != 0) header.names.push_back(name);
    }
  }
  header.width = header.names.size();
}

/// Makes special words categories, even those like `NA`, and warns of a missing date that is not written as it must be.
void apply_settings_by_type(TablePlan& plan, const FileOptions& options) {
  for (const FeatureOptions& own : plan.settings) {
    ColumnRequest& request = plan.columns[own.feature];
    const bool text = request.kind == CellKind::text;
    if (text && !request.is_category) {
      request.is_category = [words = own.special_words](std::string_view word) {
        return std::ranges::count(words, word) != 0;
      };
    }
    for (const std::string& word : own.missing_words) {
      if (request.kind != CellKind::time || !options.date_format.empty() || parse_scalar(word) ||
          std::ranges::none_of(word, is_digit))
        continue;
      warn(options, message("{} in `columns` matches only cells of {} that are typed so; write a date as 2026-01-31",
                            quote(word), describe_column(plan.names, own.feature)));
    }
  }
}

/// What the options alone say of each column's type. A word that a reference or `classes` lists is made a category.
std::vector<TypeCounts> start_counts(TablePlan& plan, const FileOptions& options) {
  std::vector<TypeCounts> all_counts(plan.columns.size());
  for (std::size_t column = 0; column < plan.columns.size(); ++column) {
    TypeCounts& counts = all_counts[column];
    counts.missing = plan.columns[column].missing;
    auto& is_category = plan.columns[column].is_category;
    if (has_kind(options, column)) {
      if (!reference_types(options)[column].text) continue;
      counts.declared = CellKind::text;
      if (is_category || !options.reference) continue;
      is_category = [&cuts = *options.reference, column](std::string_view word) {
        const std::uint32_t bin = cuts.bin(column, word);
        return !word.empty() && bin != missing_bin && cuts.strings(column)[bin] == word;
      };
      continue;
    }
    counts.categorical = plan.categorical[column];
    counts.verbatim = is_category != nullptr;
    const std::size_t label = column - plan.features;
    if (column < plan.features || label >= options.classes.size() || options.classes[label].empty()) continue;
    counts.declared = CellKind::text;
    is_category = [&classes = options.classes[label]](std::string_view word) {
      return !word.empty() && std::ranges::count(classes, word) != 0;
    };
  }
  return all_counts;
}

TablePlan type_files(std::span<const InputFile> files, const Decoders& decoders, FileOptions& options,
                     const KnownFeatures& known) {
  if (files.empty()) return {};
  std::unique_ptr<Input> input = open_input(files[0], options, decoders);
  for (; !input; input = open_input(files[0], options, decoders)) {
    if (files.size() == 1) throw DataError(message("{} has no rows", files[0].path));
    files = files.subspan(1);
  }
  Header header = *input;
  add_later_columns(header, files.subspan(1), decoders, options);
  replay_columns(options, header);
  const auto list_length = [&](std::size_t position) {
    return position < input->width ? input->list_length(position) : 0;
  };
  TablePlan plan = select_columns(header, files[0].path, options, known, list_length);
  const bool referenced = !reference_types(options).empty();
  std::vector<TypeCounts> all_counts = start_counts(plan, options);
  for (std::size_t file = 0; file < files.size() && !std::ranges::all_of(all_counts, &TypeCounts::settled); ++file) {
    if (options.poll) options.poll();
    if (file != 0) input = open_input(files[file], options, decoders);
    if (input) input->count_types(locate_columns(plan, *input, files[file].path, options), all_counts);
  }
  if (options.features.empty() && !referenced) drop_phantoms(plan, all_counts);
  for (std::size_t column = 0; column < plan.columns.size(); ++column) {
    ColumnRequest& request = plan.columns[column];
    const bool feature = column < plan.features;
    if (2 * all_counts[column].clock_times > all_counts[column].times) request.time = TimeKind::time_of_day;
    if (feature && referenced) {
      const FeatureType type = reference_types(options)[column];
      request.kind =
          choose_kind(all_counts[column], has_kind(options, column) ? std::optional(type.text) : std::nullopt);
      plan.categorical[column] = type.kind == FeatureKind::categorical;
      continue;
    }
    request.kind = request.kept ? CellKind::text : choose_kind(all_counts[column], std::nullopt);
    if (request.kept)
      plan.kept_untyped.push_back(all_counts[column].declared != CellKind::text && !plan.categorical[column]);
    if (!feature) continue;
    if (all_counts[column].stored_as_categories && request.kind != CellKind::text) plan.categorical[column] = true;
    if (request.kind == CellKind::text) request.missing_cells = std::make_shared<MissingCells>();
    const std::string name = describe_column(plan.header.names, request.position);
    if (!all_counts[column].warning.empty() && !(plan.categorical[column] && request.kind == CellKind::text)) {
      warn(options, name + ' ' + all_counts[column].warning);
      continue;
    }
    if (plan.categorical[column]) continue;
    if (request.kind == CellKind::text) warn_of_text(all_counts[column], name, options);
    if (plan.names.empty() && request.position + 1 == plan.header.width && !all_counts[column].declared &&
        all_counts[column].cells() == 0) {
      warn(options,
           message("the last column is empty; if each line ends in a delimiter, use `ignore = {}`", request.position));
    }
    if (!plan.names.empty() && plan.names[column].empty()) {
      warn(options, message("{} has no name; if it numbers the rows, use `ignore = {}`", name, request.position));
    }
  }
  if (!header.sparse && (!referenced || !options.columns.empty())) apply_settings_by_type(plan, options);
  return plan;
}

}  // namespace

void PlannedTable::plan_files(std::span<const InputFile> files, const Decoders& decoders) {
  adopt(type_files(files, decoders, options_, state_->known));
  if (files.empty() || plan().whole) return;
  for (const FeatureOptions& own : plan().settings)
    warn_if_categorical(own, plan().columns[own.feature].kind == CellKind::text);
  std::vector<std::size_t> labels(options_.labels.size());
  std::iota(labels.begin(), labels.end(), plan().features);
  const auto is_unnumbered = [this](std::size_t column) {
    return plan().columns[column].kind == CellKind::text && label_classes(column - plan().features).empty();
  };
  if (std::ranges::none_of(labels, is_unnumbered)) return;
  read_ahead(labels, files, decoders, [this](const BatchView& batch) { note_classes(batch.columns); });
  settle_classes();
}

void PlannedTable::read_ahead(std::span<const std::size_t> columns, std::span<const InputFile> files,
                              const Decoders& decoders, FunctionRef<void(const BatchView&)> take) const {
  for (const InputFile& file : files) {
    const std::unique_ptr<Input> input = open_input(file, options_, decoders);
    if (!input) continue;
    const std::vector<ColumnRequest> all = locate_columns(plan(), *input, file.path, options_);
    std::vector<ColumnRequest> requests(columns.size());
    std::ranges::transform(columns, requests.begin(), [&](std::size_t column) { return all[column]; });
    while (const std::optional<BatchView> batch = input->next(requests)) {
      if (options_.poll) options_.poll();
      take(*batch);
    }
  }
}

}  // namespace quantbin::detail::files
