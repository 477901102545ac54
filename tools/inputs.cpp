// Turns the command line into the library's sources and options.

module;
#include <unistd.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "column_file.hpp"
#include "command.hpp"
#include "ending.hpp"
#include "paths.hpp"
#include "progress.hpp"
#include "text.hpp"

module quantbin.tool;

import quantbin;

namespace quantbin::tool {
namespace {

char character(std::string_view option, const std::string& text, char otherwise) {
  if (text.empty()) return otherwise;
  if (text == "tab" || text == "\\t") return '\t';
  if (text == "\\\\") return '\\';
  if (text.size() != 1) throw UsageError(formatted("{} takes one ASCII character, not \"{}\"", option, text));
  return text.front();
}

std::uint64_t machine_memory() { return static_cast<std::uint64_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE)); }

/// Each label without classes of its own takes those of the reference's label with its name or, failing that, place.
void inherit_classes(const std::string& reference, FileOptions& options) {
  const PagedQuantizedMatrix matrix = PagedQuantizedMatrix::open(reference);
  const std::span<const LabelInfo> known = matrix.label_infos();
  options.classes.resize(std::max(options.classes.size(), options.labels.size()));
  for (std::size_t label = 0; label < options.labels.size(); ++label) {
    auto match =
        static_cast<std::size_t>(std::ranges::find(known, options.labels[label], &LabelInfo::name) - known.begin());
    if (match == known.size() && known.size() == options.labels.size()) match = label;
    if (match != known.size() && options.classes[label].empty()) options.classes[label] = known[match].classes;
  }
}

std::vector<ColumnOptions> column_options(const std::string& path) {
  std::vector<ColumnOptions> columns;
  for (const ColumnEntry& entry : read_column_file(path)) {
    std::vector<Scalar> cuts = entry.cuts.numbers;
    for (const std::string& word : entry.cuts.words) {
      const std::optional<Scalar> cut = parse_scalar(word);
      if (!cut)
        throw UsageError(
            formatted(R"({}: the cut "{}" of column "{}" is neither a number nor a date)", path, word, entry.column));
      cuts.push_back(*cut);
    }
    columns.push_back({entry.column,
                       {.max_bin = entry.max_bin,
                        .forced_cuts = cuts,
                        .special = entry.special.numbers,
                        .missing = entry.missing.numbers,
                        .max_categories = entry.max_categories,
                        .special_words = entry.special.words,
                        .missing_words = entry.missing.words}});
  }
  return columns;
}

}  // namespace

std::optional<StoredKind> own_kind(const std::string& path) {
  if (!is_regular_file(path)) return std::nullopt;
  try {
    return stored_kind(path);
  } catch (const FormatError&) {
    if (path.ends_with(".qsk") || path.ends_with(".qbin")) throw;
    return std::nullopt;
  }
}

FileSource open_table(const Command& command, const Components& components, const std::vector<std::string>& paths,
                      CommunicatorRef world, const std::optional<Cuts>& reference, ProgressBar& bar) {
  FileOptions options{.labels = command.labels,
                      .classes = command.classes,
                      .weight = command.weight,
                      .group = command.group,
                      .features = command.features,
                      .ignore = command.ignore,
                      .categorical = command.categorical,
                      .doubles = command.doubles,
                      .missing = command.missing,
                      .index_base = command.index_base.value_or(reference ? reference->index_base() : 0),
                      .header = command.header,
                      .delimiter = character("--delimiter", command.delimiter, '\0'),
                      .decimal = character("--decimal", command.decimal, '.'),
                      .thousands = character("--thousands", command.thousands, '\0'),
                      .date_format = command.date_format,
                      .encoding = command.encoding,
                      .skip_rows = command.skip_rows,
                      .keep_empty_rows = command.keep_empty_rows,
                      .batch_rows = command.batch_rows,
                      .threads = command.threads,
                      .part = static_cast<std::uint32_t>(world.rank()),
                      .parts = static_cast<std::uint32_t>(world.size()),
                      .poll = check_interrupt,
                      .text = command.text,
                      .quote = command.quote == "none" ? '\0' : character("--quote", command.quote, '"'),
                      .escape = character("--escape", command.escape, '\0'),
                      .weight_file = command.weight_file,
                      .group_file = command.group_file,
                      .scratch = command.scratch,
                      .keep = command.keep};
  if (!command.columns.empty() && (!reference || command.name == "sketch")) {
    options.columns = column_options(command.columns);
  }
  if (command.memory != 0) {
    // Parsing a batch takes a few times its size.
    options.batch_bytes = std::clamp<std::uint64_t>(command.memory / 32, 64U << 10U, options.batch_bytes);
  } else if (command.name == "quantize" && !reference) {
    options.cache_bytes = machine_memory() / 4 / options.parts;
  }
  if (reference) {
    const bool same_base = options.index_base == reference->index_base();
    options.reference = same_base ? *reference : reference->with_index_base(options.index_base);
    if (stored_kind(command.ref) == StoredKind::matrix) inherit_classes(command.ref, options);
  }
  // All ranks open every file, so only the first warns of what that finds. Later, each warns of its own files.
  const auto warns = std::make_shared<bool>(world.rank() == 0);
  options.warn = [warns, &bar](const std::string& warning) {
    bar.clear();
    if (*warns) tell("warning: " + with_flags(warning));
  };
  FileSource source =
      components.open_files != nullptr ? components.open_files(paths, options) : FileSource(paths, options);
  *warns = true;
  return source;
}

Options bin_options(const Command& command, const FileSource* source, Options options) {
  options.max_bin = command.max_bin.value_or(options.max_bin);
  options.max_error = command.max_error.value_or(options.max_error);
  options.exact = command.exact;
  options.max_categories = command.max_categories.value_or(options.max_categories);
  if (!command.columns.empty() && source != nullptr) options.per_feature.clear();
  if (!command.absent.empty()) options.absent = command.absent == "zero" ? Absent::zero : Absent::missing;
  if (source != nullptr) options = source->complete(options);
  std::vector<Scalar> distinct;
  for (const Scalar& value : options.missing) {
    if (std::ranges::count(distinct, value) == 0) distinct.push_back(value);
  }
  options.missing = distinct;
  return options;
}

}  // namespace quantbin::tool
