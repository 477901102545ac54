// How a table is read, as text: what cuts and sketches store of it, how a reference hands that on to another table, and
// how the other interfaces give their options.

module;
#include <unistd.h>

#include <algorithm>
#include <concepts>
#include <map>
#include <optional>
#include <quantbin/api/error.hpp>
#include <quantbin/api/internals.hpp>
#include <quantbin/api/message.hpp>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "numbers.hpp"

module quantbin.files;

import quantbin.core;
import quantbin.sketch;
import :plan;

namespace quantbin::detail::files {
namespace {

using Words = std::vector<std::string>;

/// Calls `visit(name, field)` for each option that says how text is written. `Given` is `FileOptions`, perhaps const.
template <class Given, class Visit>
void for_each_text_option(Given& options, const Visit& visit) {
  visit("header", options.header);
  visit("delimiter", options.delimiter);
  visit("quote", options.quote);
  visit("escape", options.escape);
  visit("decimal", options.decimal);
  visit("thousands", options.thousands);
  visit("date_format", options.date_format);
  visit("encoding", options.encoding);
  visit("skip_rows", options.skip_rows);
  visit("keep_empty_rows", options.keep_empty_rows);
}

/// The same for each list of columns, but for those of labels and base margins.
template <class Given, class Visit>
void for_each_column_list(Given& options, const Visit& visit) {
  visit("features", options.features);
  visit("ignore", options.ignore);
  visit("keep", options.keep);
  visit("categorical", options.categorical);
  visit("text", options.text);
  visit("doubles", options.doubles);
}

// An option's value as text, which is empty if it is not set, and back, which is false if it cannot be read.

std::string option_text(const std::string& value) { return value; }
std::string option_text(char value) { return value == '\0' ? std::string() : std::string(1, value); }
std::string option_text(std::optional<char> value) { return value ? std::string(1, *value) : std::string(); }
std::string option_text(std::optional<std::uint64_t> value) { return value ? std::to_string(*value) : std::string(); }
std::string option_text(std::optional<bool> value) { return !value ? "" : *value ? "true" : "false"; }

bool set_option(std::string& field, const std::string& text) {
  field = text;
  return true;
}

bool set_option(Words& field, const std::string& text) { return set_option(field.emplace_back(), text); }

bool set_option(char& field, const std::string& text) {
  field = text == "none" ? '\0' : text == "tab" || text == "\\t" ? '\t' : text[0];
  return text.size() == 1 || text == "none" || field == '\t' || text == "\\\\";
}

bool set_option(bool& field, const std::string& text) {
  field = text == "true";
  return field || text == "false";
}

bool set_option(std::unsigned_integral auto& field, const std::string& text) { return parse_number(text, field); }

template <class T>
bool set_option(std::optional<T>& field, const std::string& text) {
  return set_option(field.emplace(), text);
}

std::string stored_one(const Cuts& reference, const std::string& name) {
  const std::span<const std::string> values = stored_option(reference, name);
  return values.empty() ? std::string() : values[0];
}

/// A feature goes by its name if it has one, so that its settings follow it when features are reordered.
std::string setting_name(std::string_view setting, std::span<const std::string> names, std::uint64_t feature) {
  return std::string(setting) + '/' + (feature < names.size() ? names[feature] : std::to_string(feature));
}

Words scalar_texts(std::span<const Scalar> values) {
  Words texts;
  texts.reserve(values.size());
  for (const Scalar& value : values)
    texts.push_back(to_string(value, value.time == TimeKind::duration ? TimeKind::none : value.time));
  return texts;
}

std::vector<Scalar> scalars_in(std::span<const std::string> texts) {
  std::vector<Scalar> values;
  for (const std::string& text : texts) {
    if (const std::optional<Scalar> value = parse_scalar(text)) values.push_back(*value);
  }
  return values;
}

/// Gives each label without classes those of the reference's label with its name or, if there are as many, its place.
void replay_classes(FileOptions& options, const Cuts& reference, const Header& header, const ColumnNames& columns) {
  const std::span<const std::string> known = stored_option(reference, "labels");
  options.classes.resize(std::max(options.classes.size(), options.labels.size()));
  for (std::size_t label = 0; label < options.labels.size(); ++label) {
    const std::size_t position = columns.find(options.labels[label]);
    const std::string& name = position < header.names.size() ? header.names[position] : options.labels[label];
    auto match = static_cast<std::size_t>(std::ranges::find(known, name) - known.begin());
    if (match == known.size() && known.size() == options.labels.size()) match = label;
    const std::span<const std::string> classes = stored_option(reference, message("classes/{}", match));
    if (options.classes[label].empty()) options.classes[label].assign(classes.begin(), classes.end());
  }
}

}  // namespace

std::span<const std::string> stored_option(const Cuts& reference, std::string_view name) {
  const TableReading& reading = internals(reference).notes.reading;
  const auto found = reading.find(std::string(name));
  return found == reading.end() ? std::span<const std::string>() : found->second;
}

Cuts with_stored_option(const Cuts& cuts, const std::string& name, std::vector<std::string> values) {
  TableNotes notes = internals(cuts).notes;
  notes.reading.erase(name);
  if (!values.empty()) notes.reading[name] = std::move(values);
  return with_notes(cuts, std::move(notes));
}

TableReading record_reading(const TablePlan& plan, const FileOptions& options,
                            std::span<const std::vector<std::string>> classes, const Options& completed) {
  TableReading reading;
  const auto put = [&](const std::string& name, Words values) {
    if (values.size() > 1 || (values.size() == 1 && !values[0].empty())) reading[name] = std::move(values);
  };
  for_each_text_option(options, [&](const char* name, const auto& field) {
    if (const std::string text = option_text(field); !text.empty()) put(name, {text});
  });
  put("missing", options.missing);

  const Words& names = plan.header.names;
  const ColumnNames columns(plan.header);
  // A position is stored as the column's name where that is unique, since another table may have another order.
  const auto put_columns = [&](const char* name, Words list) {
    for (std::string& column : list) {
      const std::size_t at = columns.find(column);
      if (!column.empty() && at < names.size() && !names[at].empty() && columns.count(names[at]) == 1)
        column = names[at];
    }
    put(name, std::move(list));
    if (reading.contains(name)) put("width", {std::to_string(plan.header.width)});
  };
  put_columns("labels", options.labels);
  put_columns("base_margins", options.base_margins);
  put_columns("weight", {options.weight});
  put_columns("group", {options.group});
  for_each_column_list(options, put_columns);
  if (!plan.names.empty()) reading.erase("features");  // The cuts have their names.
  for (std::size_t label = 0; label < classes.size(); ++label) put(message("classes/{}", label), classes[label]);

  for (const FeatureOptions& own : completed.per_feature) {
    const auto name = [&](const char* setting) { return setting_name(setting, plan.names, own.feature); };
    if (own.max_bin != 0 && own.max_bin != completed.max_bin) put(name("max_bin"), {std::to_string(own.max_bin)});
    if (own.max_categories != 0) put(name("max_categories"), {std::to_string(own.max_categories)});
    if (!own.forced_cuts.empty()) put(name("cuts"), scalar_texts(own.forced_cuts));
    if (!own.special.empty()) put(name("special"), scalar_texts(own.special));
    if (!own.special_words.empty()) put(name("special_words"), own.special_words);
  }
  return reading;
}

std::string replay_dialect(FileOptions& options) {
  if (!options.reference) return {};
  const Cuts& reference = *options.reference;
  if (!options.index_base) options.index_base = reference.index_base();
  const std::set<std::string> given(options.missing.begin(), options.missing.end());
  for (const std::string& word : stored_option(reference, "missing")) {
    if (!given.contains(word)) options.missing.push_back(word);
  }
  // The reference's mark between thousands belongs with its decimal mark.
  if (options.decimal && !options.thousands && stored_one(reference, "thousands") == option_text(options.decimal))
    options.thousands = '\0';
  if (options.thousands && !options.decimal && stored_one(reference, "decimal") == option_text(options.thousands))
    options.decimal = '.';
  // A file without the reference's title must not lose its first rows, and only a header shows where a table starts.
  std::uint64_t title_lines = 0;
  parse_number(stored_one(reference, "skip_rows"), title_lines);
  if (!options.skip_rows && title_lines != 0) {
    if (options.header.value_or(stored_one(reference, "header") != "false") && !reference.names().empty()) {
      options.header = true;
    } else {
      options.skip_rows = 0;
    }
  }
  std::string replayed;
  for_each_text_option(options, [&]<class Field>(const char* name, Field& field) {
    const std::string text = stored_one(reference, name);
    if (text.empty() || !option_text(field).empty()) return;
    if (!set_option(field, text)) field = {};
    const bool bare = std::is_same_v<Field, std::optional<bool>> || std::is_same_v<Field, std::optional<std::uint64_t>>;
    const std::string shown = text[0] == '\0' ? "0" : text == "\t" ? R"("\t")" : bare ? text : quote(text);
    replayed += message("{}`{} = {}`", replayed.empty() ? "" : " ", name, shown);
  });
  return replayed;
}

void replay_columns(FileOptions& options, const Header& header) {
  if (!options.reference) return;
  const Cuts& reference = *options.reference;
  const ColumnNames columns(header);
  // Positions mean the same columns only in a table of the same width.
  const bool same_width = stored_one(reference, "width") == std::to_string(header.width);
  const auto is_here = [&](const std::string& column) {
    const auto element = split_element_name(column);
    if (element && columns.count(element->first) != 0) return true;
    return !column.empty() && (same_width ? columns.find(column) != nowhere : columns.count(column) != 0);
  };
  // A column to which the user gives a role loses the one that it had.
  std::set<std::size_t> taken;
  for (const Words& given :
       {options.labels, options.base_margins, Words{options.weight, options.group}, options.features, options.ignore}) {
    for (const std::string& column : given) taken.insert(column.empty() ? nowhere : columns.find(column));
  }
  taken.erase(nowhere);
  const auto remembered = [&](const std::string& name, bool is_role) {
    Words found;
    for (const std::string& column : stored_option(reference, name)) {
      if (is_here(column) && !(is_role && taken.contains(columns.find(column)))) found.push_back(column);
    }
    return found;
  };
  for_each_column_list(options, [&](const std::string& name, Words& list) {
    if (list.empty()) list = remembered(name, name == "features" || name == "ignore");
  });
  Words left_out;
  const auto role = [&](const char* name, bool is_read) {
    Words found = remembered(name, true);
    if (is_read && !options.features_only && std::ranges::count(options.given_apart, name) == 0) return found;
    left_out.insert(left_out.end(), found.begin(), found.end());
    return Words();
  };
  if (options.labels.empty()) options.labels = role("labels", true);
  if (options.base_margins.empty()) options.base_margins = role("base_margins", true);
  if (options.weight.empty()) {
    for (const std::string& column : role("weight", options.weight_file.empty())) options.weight = column;
  }
  if (options.group.empty()) {
    for (const std::string& column : role("group", options.group_file.empty())) options.group = column;
  }
  if (options.features_only) {
    role("keep", false);
    options.keep.clear();
  }
  // Named features are picked by name, but others are whichever columns are left.
  if ((reference.names().empty() || header.names.empty()) && options.features.empty()) {
    const std::set<std::string> distinct(left_out.begin(), left_out.end());
    options.ignore.insert(options.ignore.end(), distinct.begin(), distinct.end());
  }
  replay_classes(options, reference, header, columns);
}

std::vector<FeatureOptions> replay_settings(const Cuts& reference) {
  std::vector<FeatureOptions> settings;
  const TableReading& reading = internals(reference).notes.reading;
  std::set<std::string_view> named;
  for (const auto& [name, values] : reading) {
    if (const std::size_t slash = name.find('/'); slash != std::string::npos && !name.starts_with("classes/"))
      named.insert(std::string_view(name).substr(slash + 1));
  }
  if (internals(reference).settings.empty() && named.empty()) return settings;
  for (std::uint32_t f = 0; f < reference.features(); ++f) {
    if (internals(reference).settings_of(f) == nullptr &&
        !named.contains(reference.names().empty() ? std::to_string(f) : reference.names()[f]))
      continue;
    const auto name = [&](const char* setting) { return setting_name(setting, reference.names(), f); };
    const std::span<const std::string> special_words = stored_option(reference, name("special_words"));
    FeatureOptions own{.feature = f,
                       .forced_cuts = scalars_in(stored_option(reference, name("cuts"))),
                       .special = scalars_in(stored_option(reference, name("special"))),
                       .missing = {reference.missing(f).begin(), reference.missing(f).end()},
                       .special_words = {special_words.begin(), special_words.end()},
                       .missing_words = {reference.missing_words(f).begin(), reference.missing_words(f).end()}};
    parse_number(stored_one(reference, name("max_bin")), own.max_bin);
    parse_number(stored_one(reference, name("max_categories")), own.max_categories);
    if (reference.pooled(f)) own.max_categories = reference.bins(f);
    if (own != FeatureOptions{f}) settings.push_back(std::move(own));
  }
  return settings;
}

}  // namespace quantbin::detail::files

void quantbin::FileOptions::set(std::string_view name, const std::string& value) {
  using namespace detail::files;
  bool known = false;
  const auto offer = [&]<class Field>(std::string_view own, Field& field) {
    if (own != name) return;
    known = true;
    if (set_option(field, value)) return;
    const bool is_mark = std::is_same_v<Field, char> || std::is_same_v<Field, std::optional<char>>;
    const bool is_flag = std::is_same_v<Field, bool> || std::is_same_v<Field, std::optional<bool>>;
    const char* expected = is_mark ? "one ASCII character" : is_flag ? "true or false" : "a whole number";
    throw UsageError(detail::message("`{}` takes {}, not {}", name, expected, detail::files::quote(value)));
  };
  for_each_text_option(*this, offer);
  for_each_column_list(*this, offer);
  offer("labels", labels);
  offer("weight", weight);
  offer("group", group);
  offer("base_margins", base_margins);
  offer("weight_file", weight_file);
  offer("group_file", group_file);
  offer("missing", missing);
  offer("index_base", index_base);
  offer("cache_bytes", cache_bytes);
  offer("scratch", scratch);
  offer("features_only", features_only);
  offer("may_widen", may_widen);
  offer("hash_groups", hash_groups);
  offer("given_apart", given_apart);
  if (std::uint16_t label = 0; name.starts_with("classes/") && parse_number(name.substr(8), label)) {
    classes.resize(std::max<std::size_t>(classes.size(), label + 1));
    offer(name, classes[label]);
  }
  if (!known) throw UsageError(detail::message("there is no option {}", detail::files::quote(name)));
}

void quantbin::FileOptions::cache_in_spare_memory() {
  cache_bytes = static_cast<std::uint64_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE)) / 4 / parts;
}
