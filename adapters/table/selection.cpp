// Finds the columns that the options name, in a table's first part and in the others.

module;
#include <algorithm>
#include <functional>
#include <map>
#include <memory>
#include <numeric>
#include <optional>
#include <quantbin/api/cuts_view.hpp>
#include <quantbin/api/error.hpp>
#include <quantbin/api/function_ref.hpp>
#include <quantbin/api/message.hpp>
#include <quantbin/host/runtime/strings.hpp>
#include <range/v3/range/conversion.hpp>
#include <range/v3/view/join.hpp>
#include <range/v3/view/take.hpp>
#include <range/v3/view/transform.hpp>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <tuple>
#include <unordered_map>
#include <utility>
#include <vector>

#include "numbers.hpp"

module quantbin.files;

import quantbin.core;
import quantbin.sketch;
import :plan;

namespace quantbin::detail::files {
namespace {

namespace views = ranges::views;

/// Where each wanted name is among `names`, or `nowhere`. Repeats of a name pair off in order.
std::vector<std::size_t> match_names(std::span<const std::string> wanted, std::span<const std::string> names) {
  std::vector<std::size_t> found(wanted.size());
  std::iota(found.begin(), found.end(), std::size_t{0});
  if (std::ranges::mismatch(wanted, names).in1 == wanted.end()) return found;
  std::unordered_map<std::string_view, std::vector<std::size_t>> places(names.size());
  for (std::size_t position = names.size(); position-- > 0;) places[names[position]].push_back(position);
  for (std::size_t& position : found) {
    std::vector<std::size_t>& left = places[wanted[position]];
    position = left.empty() ? nowhere : left.back();
    if (!left.empty()) left.pop_back();
  }
  return found;
}

std::string list_columns(const Header& input) {
  if (input.names.empty()) return message("its {} columns have no names, and count from 0", input.width);
  const auto shown = input.names | views::take(12) | views::transform(quote) | ranges::to_vector;
  const std::string list =
      "its columns are " + (shown | views::join(std::string_view(", ")) | ranges::to<std::string>());
  return input.width > 12 ? message("{} and {} more", list, input.width - 12) : list;
}

std::uint32_t sparse_position(std::string_view option, const std::string& column) {
  std::uint32_t position = 0;
  if (parse_number(column, position)) return position;
  throw UsageError(message("{}: the columns have no names, so {} must be a position", option, quote(column)));
}

/// Whether the names are 0, 1, 2 and so on, as pandas labels the columns of an array.
bool are_numbered(std::span<const std::string> names) {
  std::size_t number = 0;
  return std::ranges::all_of(names, [&](const std::string& name) { return name == std::to_string(number++); });
}

/// Gives the columns of the first part their roles.
class Selection {
 public:
  Selection(const Header& first, const std::string& path, const FileOptions& options, const KnownFeatures& known,
            FunctionRef<std::size_t(std::size_t)> list_length)
      : plan_{.header = first},
        path_(&path),
        options_(&options),
        known_(&known),
        list_length_(list_length),
        roles_(first.width) {}

  TablePlan plan() && {
    const FileOptions& options = *options_;
    for (const std::string& name : known_->has_value() ? std::span(known_->value()) : std::span<const std::string>()) {
      if (const auto parts = split_element_name(name))
        known_lists_[parts->first] = std::max<std::size_t>(known_lists_[parts->first], parts->second + 1);
    }
    std::vector<ColumnRequest> others;
    others.reserve(options.labels.size() + 2 + options.base_margins.size() + options.keep.size());
    // Labels and weights are doubles in any case.
    for (const std::string& name : options.labels)
      others.push_back({.position = claim("`labels`", name), .domain = Domain::f64});
    if (!options.weight.empty())
      others.push_back({.position = claim("`weight`", options.weight), .domain = Domain::f64});
    if (!options.group.empty()) others.push_back({.position = claim("`group`", options.group), .kind = CellKind::text});
    for (const std::string& name : options.base_margins)
      others.push_back({.position = claim("`base_margins`", name), .domain = Domain::f64});
    for (const std::string& name : options.ignore) ignore(name);
    plan_.columns.reserve(header().width);
    for (const std::string& name : options.features) add_listed(name);
    for (const std::string& name : options.keep) others.push_back(keep(name));
    if (const KnownFeatures& known = *known_; known && !known->empty() && !header().names.empty()) {
      add_known(*known);
    } else if (options.features.empty()) {
      for (const std::size_t position : header().index_columns) leave_out_index(position);
      for (const std::size_t position : free_columns()) add_all(position);
    }
    name_features();
    for (ColumnRequest& other : others) other.is_feature = other.keeps_order = false;
    plan_.columns.insert(plan_.columns.end(), others.begin(), others.end());
    apply_types();
    apply_settings();
    return std::move(plan_);
  }

 private:
  /// A position in the file, an element of its lists, and the plan's column that reads it.
  using Cell = std::tuple<std::size_t, std::size_t, std::size_t>;

  [[nodiscard]] const Header& header() const { return plan_.header; }

  /// Where the cells do not show it, the known features may.
  [[nodiscard]] std::size_t list_length(std::size_t position) const {
    if (const std::size_t length = list_length_(position); length != nowhere) return length;
    const auto known =
        position < header().names.size() ? known_lists_.find(header().names[position]) : known_lists_.end();
    return known == known_lists_.end() ? 0 : known->second;
  }

  /// Those without a role. Where the known features have no names, columns named 0, 1, 2 and so on go by those numbers.
  [[nodiscard]] std::vector<std::size_t> free_columns() const {
    const auto has_role = [this](std::size_t position) { return !roles_[position].empty(); };
    std::vector<std::size_t> free(roles_.size());
    std::iota(free.begin(), free.end(), std::size_t{0});
    std::erase_if(free, has_role);
    std::vector<std::size_t> numbered;
    for (std::size_t number = 0; *known_ && columns_.count(std::to_string(number)) == 1;)
      numbered.push_back(columns_.find(std::to_string(number++)));
    std::erase_if(numbered, has_role);
    return numbered.size() == free.size() ? numbered : free;
  }

  [[nodiscard]] std::size_t find(std::string_view option, const std::string& name) const {
    if (const std::size_t count = columns_.count(name); count > 1)
      throw UsageError(message("{}: {} has {} columns {}; give a position", option, *path_, count, quote(name)));
    if (const std::size_t position = columns_.find(name); position != nowhere) return position;
    throw UsageError(message("{}: {} has no column {}; {}", option, *path_, quote(name), list_columns(header())));
  }

  /// For a name such as `v[2]` that is no column's, if `v` has lists that are long enough.
  [[nodiscard]] std::optional<ColumnRequest> find_element(const std::string& name) const {
    const auto parts = split_element_name(name);
    if (!parts || columns_.count(name) != 0 || columns_.count(parts->first) != 1) return std::nullopt;
    const std::size_t position = columns_.find(parts->first);
    const std::size_t length = list_length(position);
    if (parts->second >= length) return std::nullopt;
    return ColumnRequest{.position = position, .list_length = length, .element = parts->second};
  }

  std::size_t claim(std::string_view option, std::size_t position) {
    if (!roles_[position].empty()) {
      throw UsageError(message("{} is given to both {} and {}", describe_column(header().names, position),
                               roles_[position], option));
    }
    roles_[position] = option;
    return position;
  }

  std::size_t claim(std::string_view option, const std::string& name) { return claim(option, find(option, name)); }

  void ignore(const std::string& name) {
    if (const std::optional<ColumnRequest> element = find_element(name)) {
      ignored_elements_.emplace(element->position, element->element);
    } else if (const std::size_t position = find("`ignore`", name); roles_[position].empty()) {
      roles_[position] = "`ignore`";
    }
  }

  void leave_out_index(std::size_t position) {
    if (!roles_[position].empty()) return;
    roles_[position] = "the index";
    // In a frame it is plainly no column. In a file pandas hides one whose name it made up.
    if (header().in_memory || header().names[position].starts_with("__")) return;
    warn(*options_,
         message("{} is the rows' index, and so is left out; `features` can list it, and `ignore` confirms it",
                 describe_column(header().names, position)));
  }

  /// A column, or each element of its lists.
  void add_all(std::size_t position) {
    const std::size_t length = list_length(position);
    for (std::size_t element = 0; element < std::max<std::size_t>(length, 1); ++element) {
      if (ignored_elements_.contains({position, element})) continue;
      plan_.columns.push_back({.position = position, .list_length = length, .element = element});
    }
  }

  void add_listed(const std::string& name) {
    const std::optional<ColumnRequest> element = find_element(name);
    if (!element) return add_all(claim("`features`", name));
    if (roles_[element->position] != "`features`") claim("`features`", element->position);
    plan_.columns.push_back(*element);
  }

  void add_known(std::span<const std::string> wanted) {
    const char* owner = options_->reference ? "the reference" : "an earlier table";
    const std::vector<std::size_t> positions = match_names(wanted, header().names);
    const std::vector<ColumnRequest> listed = plan_.columns;
    plan_.columns.clear();
    for (std::size_t feature = 0; feature < wanted.size(); ++feature) {
      const std::optional<ColumnRequest> found =
          positions[feature] == nowhere ? find_element(wanted[feature]) : ColumnRequest{.position = positions[feature]};
      if (!found) {
        throw DataError(
            message("{} lacks {}'s {}; {}", *path_, owner, describe_column(wanted, feature), list_columns(header())));
      }
      plan_.columns.push_back(*found);
      const std::string_view role = roles_[found->position];
      if (role.empty() || role == "`features`" || role == "`keep`") continue;
      throw UsageError(message("{} is given to {}, but it is a feature of {}; make new cuts without it",
                               describe_column(header().names, found->position), role, owner));
    }
    const auto cells_of = [](const std::vector<ColumnRequest>& columns) {
      std::set<std::pair<std::size_t, std::size_t>> cells;
      for (const ColumnRequest& column : columns) cells.emplace(column.position, column.element);
      return cells;
    };
    if (!listed.empty() && !std::ranges::equal(cells_of(listed), cells_of(plan_.columns))) {
      throw UsageError("`features` lists other columns than the reference has, and it brings its own; leave it out");
    }
    if (!options_->features.empty() || !ignored_elements_.empty()) return;
    if (!options_->reference && !options_->may_widen) refuse_other_columns();
    std::map<std::size_t, std::size_t> taken;
    for (const ColumnRequest& feature : plan_.columns) {
      if (feature.list_length != 0) ++taken[feature.position];
    }
    for (const ColumnRequest& feature : plan_.columns) {
      if (feature.list_length == 0) continue;
      const std::size_t count = std::exchange(taken[feature.position], nowhere);
      if (count >= feature.list_length) continue;
      warn(*options_, message("{} has lists of {} items, of which the reference has only {}",
                              describe_column(header().names, feature.position), feature.list_length, count));
    }
  }

  /// The parts of one table must agree, as its files must.
  void refuse_other_columns() const {
    std::vector<bool> read(header().width);
    for (const std::size_t position : header().index_columns) read[position] = true;
    for (const ColumnRequest& feature : plan_.columns) read[feature.position] = true;
    for (const std::size_t position : free_columns()) {
      if (read[position] || header().names[position].empty()) continue;
      throw DataError(message("{} has a {} that the first part lacks; choose among them with `features`", *path_,
                              describe_column(header().names, position)));
    }
  }

  /// A kept column may have another role too.
  ColumnRequest keep(const std::string& name) {
    const std::size_t position = find("`keep`", name);
    if (roles_[position].empty() || roles_[position] == "`keep`") claim("`keep`", position);
    plan_.kept_names.push_back(header().names.empty() ? message("column_{}", position) : header().names[position]);
    return {.position = position, .kind = CellKind::text, .kept = true};
  }

  void name_features() {
    plan_.features = plan_.columns.size();
    if (plan_.features == 0) throw DataError(message("{} has no columns left to be features", *path_));
    if (!reference_types(*options_).empty() && plan_.features != reference_types(*options_).size()) {
      throw DataError(message("{} has {} features, but the reference has {}; use `labels`, `ignore` or `features`",
                              *path_, plan_.features, reference_types(*options_).size()));
    }
    if (header().names.empty()) return;
    plan_.names.reserve(plan_.features);
    for (const ColumnRequest& feature : plan_.columns) {
      const std::string& name = header().names[feature.position];
      plan_.names.push_back(feature.list_length == 0 ? name : element_name(name, feature.element));
    }
    if (header().in_memory && reference_names(*options_).empty() && are_numbered(plan_.names)) plan_.names.clear();
  }

  /// The plan's columns that a name stands for.
  [[nodiscard]] std::vector<std::size_t> named(std::string_view option, const std::string& name) const {
    const std::optional<ColumnRequest> element = find_element(name);
    const std::size_t position = element ? element->position : find(option, name);
    std::vector<std::size_t> found;
    const Cell last{position, element ? element->element : nowhere, nowhere};
    for (auto cell = std::ranges::lower_bound(planned_, Cell{position, element ? element->element : 0, 0});
         cell != planned_.end() && *cell < last; ++cell)
      found.push_back(std::get<2>(*cell));
    return found;
  }

  void make_categorical(std::string_view option, std::size_t column) {
    plan_.categorical[column] = true;
    const std::span<const FeatureType> types = reference_types(*options_);
    if (column >= types.size() || types[column].kind == FeatureKind::categorical) return;
    throw UsageError(message("{} is given to {}, but it is numeric in the reference; leave that out, or make new cuts",
                             describe_column(header().names, plan_.columns[column].position), option));
  }

  void apply_types() {
    for (std::size_t column = 0; column < plan_.columns.size(); ++column)
      planned_.emplace_back(plan_.columns[column].position, plan_.columns[column].element, column);
    if (!std::ranges::is_sorted(planned_)) std::ranges::sort(planned_);
    plan_.categorical.resize(plan_.columns.size());
    for (std::size_t f = 0; const FeatureType type : reference_types(*options_)) {
      if (!has_kind(*options_, f++)) continue;
      ColumnRequest& own = plan_.columns[f - 1];
      if (type.text) own.kind = CellKind::text;
      own.keeps_order = type.text;
      own.domain = type.domain;
    }
    for (const std::string& name : options_->categorical) {
      for (const std::size_t column : named("`categorical`", name)) make_categorical("`categorical`", column);
    }
    for (const std::string& name : options_->text) {
      for (const std::size_t column : named("`text`", name)) {
        make_categorical("`text`", column);
        plan_.columns[column].kind = CellKind::text;
        plan_.columns[column].is_category = [](std::string_view word) { return !word.empty(); };
      }
    }
    for (const std::string& name : options_->doubles) {
      for (const std::size_t column : named("`doubles`", name)) plan_.columns[column].domain = Domain::f64;
    }
  }

  void apply_settings() {
    if (const std::optional<Cuts>& cuts = options_->reference; cuts && options_->columns.empty()) {
      plan_.settings = replay_settings(*cuts);
      for (const FeatureOptions& own : plan_.settings) plan_.columns[own.feature].missing = own.missing_words;
    }
    std::vector<bool> has_settings(plan_.features);
    plan_.settings.reserve(options_->columns.size());
    for (const ColumnOptions& own : options_->columns) {
      std::vector<std::size_t> features = named("`columns`", own.column);
      std::erase_if(features, [this](std::size_t column) { return column >= plan_.features; });
      if (features.empty()) throw UsageError(message("`columns`: column {} is not a feature", quote(own.column)));
      for (const std::size_t f : features) {
        if (has_settings[f])
          throw UsageError(message("`columns` has settings for {} twice", describe_column(plan_.names, f)));
        has_settings[f] = true;
        plan_.settings.emplace_back(own.settings).feature = f;
        plan_.columns[f].missing = own.settings.missing_words;
      }
    }
  }

  TablePlan plan_;
  const std::string* path_;
  const FileOptions* options_;
  const KnownFeatures* known_;
  FunctionRef<std::size_t(std::size_t)> list_length_;
  std::set<std::pair<std::size_t, std::size_t>> ignored_elements_;  ///< By their column's position.
  ColumnNames columns_{plan_.header};
  std::map<std::string_view, std::size_t> known_lists_;  ///< The length of each.
  std::vector<Cell> planned_;                            ///< Rising.
  std::vector<std::string_view> roles_;                  ///< The option that has claimed each column, if any.
};

}  // namespace

ColumnNames::ColumnNames(const Header& header)
    : names_(header.names),
      index_(names_),
      counts_(names_.size()),
      width_(header.sparse ? max_features : header.width) {
  for (const std::string& name : names_) ++counts_[index_.position_of(names_, name)];
}

std::size_t ColumnNames::count(std::string_view name) const {
  const std::uint32_t found = index_.position_of(names_, name);
  return found == host::StringIndex::absent ? 0 : counts_[found];
}

std::size_t ColumnNames::find(std::string_view column) const {
  if (const std::uint32_t found = index_.position_of(names_, column); found != host::StringIndex::absent) return found;
  std::uint64_t position = 0;
  return parse_number(column, position) && position < width_ ? position : nowhere;
}

TablePlan select_columns(const Header& first, const std::string& path, const FileOptions& options,
                         const KnownFeatures& known, FunctionRef<std::size_t(std::size_t)> list_length) {
  const bool picks =
      !(options.labels.empty() && options.weight.empty() && options.group.empty() && options.base_margins.empty() &&
        options.keep.empty() && options.ignore.empty() && options.features.empty() && options.text.empty());
  if (!first.sparse && (picks || !first.matrix || !first.in_memory))
    return Selection(first, path, options, known, list_length).plan();
  if (!options.keep.empty() || !options.base_margins.empty()) {
    throw UsageError(message("{} does not apply to LIBSVM files, whose columns are all features",
                             options.keep.empty() ? "`base_margins`" : "`keep`"));
  }
  return {.header = first,
          .whole = true,
          .settings = options.reference && options.columns.empty() ? replay_settings(*options.reference)
                                                                   : SparseSelection(options).settings()};
}

std::vector<ColumnRequest> locate_columns(const TablePlan& plan, const Header& input, const std::string& path,
                                          const FileOptions& options) {
  if (input.sparse != plan.header.sparse)
    throw DataError(message("{}: LIBSVM cannot be mixed with other formats", path));
  const char* part = input.in_memory ? "table" : "file";
  std::vector<ColumnRequest> columns = plan.columns;
  if (plan.header.names.empty() || input.names.empty()) {
    if (input.width == plan.header.width) return columns;
    throw DataError(message("{} has {} columns, but the first {} has {}", path, input.width, part, plan.header.width));
  }
  const std::vector<std::size_t> places = match_names(plan.header.names, input.names);
  const bool chosen = !options.features.empty() || !reference_names(options).empty();
  for (std::size_t column = 0; column < columns.size(); ++column) {
    const std::size_t wanted = std::exchange(columns[column].position, places[columns[column].position]);
    if (columns[column].position != nowhere) continue;
    const std::string name = describe_column(plan.header.names, wanted);
    if (const bool may_lack = column < plan.features && !input.in_memory; !may_lack || !chosen) {
      throw DataError(message("{} lacks another {}'s {}{}; {}", path, part, name,
                              may_lack ? ", which is missing there if `features` lists it" : "", list_columns(input)));
    }
    warn(options, message("{} is not in every file; it is missing in the rows of those that lack it", name));
  }
  if (chosen) return columns;
  const std::vector<std::size_t> origins = match_names(input.names, plan.header.names);
  for (std::size_t position = 0; position < input.width; ++position) {
    if (origins[position] != nowhere || input.names[position].empty() ||
        std::ranges::count(input.index_columns, position) != 0)
      continue;
    throw DataError(message("{} has a {} that the first {} lacks; choose among them with `features`", path,
                            describe_column(input.names, position), part));
  }
  return columns;
}

SparseSelection::SparseSelection(const FileOptions& options) {
  for (const std::string& column : options.ignore) ignored_.push_back(sparse_position("`ignore`", column));
  std::ranges::sort(ignored_);
  ignored_.erase(std::ranges::unique(ignored_).begin(), ignored_.end());
  for (const std::string& column : options.features) {
    const std::uint32_t position = sparse_position("`features`", column);
    if (std::ranges::binary_search(ignored_, position) ||
        !listed_.emplace(position, static_cast<std::uint32_t>(listed_.size())).second) {
      throw UsageError(message("column {} is given twice to `features` or `ignore`", position));
    }
  }
  for (const std::string& column : options.categorical) {
    if (const auto found = feature(sparse_position("`categorical`", column))) categorical_.push_back(*found);
  }
  for (const std::string& column : options.doubles) doubles_.insert(sparse_position("`doubles`", column));
  settings_.reserve(options.columns.size());
  for (const ColumnOptions& own : options.columns) {
    const std::optional<std::uint32_t> found = feature(sparse_position("`columns`", own.column));
    if (!found) throw UsageError(message("`columns`: column {} is not a feature", own.column));
    settings_.emplace_back(own.settings).feature = *found;
  }
}

std::optional<std::uint32_t> SparseSelection::feature(std::uint32_t position) const {
  if (listed_.empty()) {
    if (std::ranges::binary_search(ignored_, position)) return std::nullopt;
    return features(position);
  }
  const auto found = listed_.find(position);
  if (found == listed_.end()) return std::nullopt;
  return found->second;
}

std::uint32_t SparseSelection::features(std::uint32_t positions) const {
  if (!listed_.empty()) return static_cast<std::uint32_t>(listed_.size());
  return positions - static_cast<std::uint32_t>(std::ranges::lower_bound(ignored_, positions) - ignored_.begin());
}

}  // namespace quantbin::detail::files
