module;
#include <algorithm>
#include <array>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <quantbin/api/batch.hpp>
#include <quantbin/api/function_ref.hpp>
#include <quantbin/api/message.hpp>
#include <quantbin/api/operations.hpp>
#include <quantbin/api/summary.hpp>
#include <quantbin/host/host.hpp>
#include <quantbin/host/runtime/ledger.hpp>
#include <quantbin/host/runtime/strings.hpp>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

module quantbin.sketch;

import quantbin.core;

namespace quantbin::detail {
namespace {

FeatureKind kind_of(std::uint64_t feature, bool marked, const Options& options) {
  return marked || lists_categorical(options, feature) ? FeatureKind::categorical : FeatureKind::numeric;
}

FeatureType type_in(const BatchView& batch, std::uint64_t col, std::uint64_t feature, const Options& options) {
  const ColumnView column = batch.layout == BatchLayout::columns ? batch.columns[col] : ColumnView();
  if (column.holds_text()) return {Domain::u32, FeatureKind::categorical, true};
  return {batch.domain(col), kind_of(feature, column.categorical, options), false};
}

const char* type_name(FeatureType type) {
  if (type.text) return "text";
  return type.kind == FeatureKind::numeric ? "numeric" : "categorical";
}

/// `type_of(f)` gives the newcomer's type of slot f, and the first `agreed` are known to be of the same kind. Where
/// kinds differ, a side with no values gives way. Returns whether a slot's type changed.
template <class TypeOf>
bool widen(Schema& schema, std::uint64_t cols, bool fixed, std::span<const std::string> names, std::uint64_t agreed,
           const TypeOf& type_of, Schema::HasValues has_values, Schema::HasValues newcomer_has_values) {
  const std::uint64_t known = schema.types.size();
  if ((fixed && cols < known) || (schema.fixed_width && cols > known)) {
    throw DataError(message("the table has {} columns, but the rows from row {} on have {}", known, schema.rows, cols));
  }
  check_names(schema.names, names);
  std::vector<std::uint64_t> retyped;
  for (std::uint64_t f = agreed; f < std::min(known, cols); ++f) {
    const FeatureType ours = schema.types[f];
    const FeatureType theirs = type_of(f);
    if (theirs.kind == ours.kind && theirs.text == ours.text) continue;
    if (!has_values(f)) {
      // Of two with no values, plain numbers say the least: they are what untyped nulls are read as.
      if (ours.kind == FeatureKind::numeric || theirs.text || newcomer_has_values(f)) retyped.push_back(f);
    } else if (newcomer_has_values(f)) {
      throw DataError(message("{} is {}, but {} from row {} on", schema.describe(f), type_name(ours), type_name(theirs),
                              schema.rows));
    }
  }
  for (const std::uint64_t f : retyped) {
    schema.types[f] = type_of(f);
    schema.texts.erase(f);
    schema.uniform = 0;
  }
  for (std::uint64_t f = known; f < cols; ++f) schema.types.push_back(type_of(f));
  if (names.size() > schema.names.size()) schema.names.assign(names.begin(), names.end());
  if (schema.names.size() < schema.types.size()) schema.names.clear();
  schema.fixed_width = schema.fixed_width || fixed;
  return !retyped.empty();
}

using Orders = std::map<std::uint64_t, std::vector<std::string>>;

/// If `declared` adds to the feature's order, puts the one order that agrees with both in `changed`. Throws `DataError`
/// if there is none, or more than one.
template <class Text>
void extend_order(const Schema& schema, std::uint64_t feature, std::span<const Text> declared, Orders& changed) {
  const auto found = schema.orders.find(feature);
  const auto known = found == schema.orders.end() ? std::span<const std::string>() : std::span(found->second);
  if (std::ranges::equal(known, declared)) return;
  host::StringIndex in_given;
  std::vector<std::string> given;  // Each once.
  for (const std::string_view category : declared) in_given.add(given, {&category, 1}, declared.size());
  const host::StringIndex in_known(known);
  std::vector<std::string>& merged = changed[feature];
  auto ours = known.begin();
  auto theirs = given.begin();
  while (ours != known.end() && theirs != given.end()) {
    const bool only_ours = in_given.position_of(given, *ours) == host::StringIndex::absent;
    const bool only_theirs = in_known.position_of(known, *theirs) == host::StringIndex::absent;
    if (only_ours == only_theirs && *ours != *theirs) {
      throw DataError(message(R"({} is ordered, but its parts do not agree on whether "{}" comes before "{}"; )"
                              "give them all the same categories, or make it unordered",
                              schema.describe(feature), *ours, *theirs));
    }
    merged.emplace_back(only_theirs ? *theirs : *ours);
    if (!only_theirs) ++ours;
    if (!only_ours) ++theirs;
  }
  merged.insert(merged.end(), ours, known.end());
  merged.insert(merged.end(), theirs, given.end());
}

/// Whether a few rows of a large dictionary have their categories in the places that the feature's order has them. They
/// then need not pay for comparing all its entries.
bool keeps_order(const Schema& schema, std::uint64_t feature, const ColumnView& column) {
  const std::size_t entries = column.dictionary.size();
  const auto known = schema.orders.find(feature);
  if (entries < 4096 || column.values.size >= entries || known == schema.orders.end() ||
      known->second.size() != entries)
    return false;
  for (std::uint64_t row = 0; row < column.values.size; ++row) {
    const auto code = column.values.as<std::uint64_t>(row);
    if (column.is_valid(row) && (code >= entries || known->second[code] != column.dictionary[code])) return false;
  }
  return true;
}

[[noreturn]] void refuse_time(const Schema& schema, std::uint64_t slot, TimeKind given) {
  throw DataError(message("{} holds {}, but {} from row {} on", schema.describe(slot),
                          kind_name(false, schema.notes.time_kind(slot)), kind_name(false, given), schema.rows));
}

/// The features whose kind of time the batch sets. Throws `DataError` if one already has values of another kind.
std::map<std::uint64_t, TimeKind> new_times(const Schema& schema, const BatchView& batch,
                                            Schema::HasValues has_values) {
  std::map<std::uint64_t, TimeKind> found;
  const bool has_columns = batch.layout == BatchLayout::columns;
  for (std::uint64_t col = 0; (has_columns || !schema.notes.times.empty()) && col < batch.cols; ++col) {
    const TimeKind given = has_columns ? batch.columns[col].time : TimeKind::none;
    const TimeKind known = schema.notes.time_kind(col);
    if (is_same_kind(given, known) || (has_columns && batch.columns[col].holds_text())) continue;
    const bool open = col >= schema.types.size() || (known == TimeKind::none && !schema.notes.times_marked);
    const bool empty = batch.rows == 0 || is_untyped(batch, col);
    if (open || (!(empty && given == TimeKind::none) && !has_values(col))) {
      found[col] = given;
    } else if (!empty) {
      refuse_time(schema, col, given);
    }
  }
  return found;
}

/// Records new kinds of time and orders, in the features whose type has a use for them.
void annotate(Schema& schema, const std::map<std::uint64_t, TimeKind>& times, Orders orders) {
  for (const auto& [feature, time] : times) schema.notes.times[feature] = time;
  std::erase_if(schema.notes.times,
                [&](const auto& entry) { return entry.second == TimeKind::none || schema.types[entry.first].text; });
  orders.merge(schema.orders);
  std::erase_if(orders, [&](const auto& entry) { return !schema.types[entry.first].text; });
  schema.orders = std::move(orders);
}

/// A sketch without slots, whose place i holds what place `places[i]` of this one does. A place beyond it is empty.
SketchData rearranged(const SketchData& sketch, std::span<const std::uint32_t> places) {
  const Schema& old = sketch.schema;
  SketchData result{sketch.options, {}, select_summaries(sketch.summaries, places), sketch.sparse_rows, sketch.spent};
  Schema& schema = result.schema;
  schema.fixed_width = old.fixed_width;
  schema.notes = old.notes;
  schema.notes.times.clear();
  schema.rows = old.rows;
  schema.longest_row = old.longest_row;
  schema.category_weights = old.category_weights;
  schema.types.resize(places.size());
  for (std::size_t to = 0; to < places.size(); ++to) {
    if (places[to] >= old.types.size()) continue;
    schema.types[to] = old.types[places[to]];
    if (!old.names.empty()) schema.names.push_back(old.names[places[to]]);
    if (const auto strings = old.texts.find(places[to]); strings != old.texts.end()) schema.texts[to] = strings->second;
    if (const auto order = old.orders.find(places[to]); order != old.orders.end()) schema.orders[to] = order->second;
    if (const TimeKind time = old.notes.time_kind(places[to]); time != TimeKind::none) schema.notes.times[to] = time;
  }
  return result;
}

}  // namespace

std::uint32_t FeatureSlots::take(std::uint32_t feature) {
  if (slot_of[feature] != blank) return slot_of[feature];
  feature_in.push_back(feature);
  return slot_of[feature] = static_cast<std::uint32_t>(feature_in.size() - 1);
}

bool calls_for_slots(const BatchView& batch, std::uint64_t width) {
  return batch.layout == BatchLayout::sparse && batch.cols > width + std::max(wide_table, entries_in(batch));
}

std::string Schema::describe(std::uint64_t slot) const {
  if (slots.in_use() && slot == slots.blank) return "a feature with no stored cell";
  return describe_feature(names, feature_in(slot));
}

void Schema::widen_slots(std::uint64_t features, const Options& options) {
  if (!slots.in_use()) {
    FeatureSlots first{std::vector<std::uint32_t>(types.size()), {}, static_cast<std::uint32_t>(types.size())};
    for (std::uint32_t f = 0; f < first.blank; ++f) first.slot_of[f] = f;
    first.feature_in = first.slot_of;
    first.feature_in.push_back(max_features);
    slots = std::move(first);
  }
  const std::uint64_t known = width();
  if (features <= known) return;
  slots.slot_of.resize(features, slots.blank);
  const auto take_if_new = [&](std::uint64_t feature) {
    if (feature >= known && feature < features) slots.take(static_cast<std::uint32_t>(feature));
  };
  std::ranges::for_each(options.categorical, take_if_new);
  std::ranges::for_each(options.per_feature, take_if_new, &FeatureOptions::feature);
}

void Schema::refuse_categories(std::uint64_t slot) const {
  throw LimitError(message("{} has more than {} categories", describe(slot), max_categories));
}

bool Schema::admit(const BatchView& batch, const Options& options, HasValues has_values) {
  const std::map<std::uint64_t, TimeKind> times = new_times(*this, batch, has_values);
  Orders extended;
  for (std::uint64_t col = 0; col < batch.columns.size(); ++col) {
    const ColumnView& column = batch.columns[col];
    if (column.ordered && !column.dictionary.empty() && !keeps_order(*this, col, column))
      extend_order(*this, col, column.dictionary, extended);
  }
  const bool sparse = batch.layout == BatchLayout::sparse;
  const bool has_one_type = batch.layout != BatchLayout::columns;
  const auto type_of = [&](std::uint64_t col) { return type_in(batch, col, feature_in(col), options); };
  const bool changed = widen(*this, batch.cols, !sparse, batch.names, has_one_type ? uniform : 0, type_of, has_values,
                             [&](std::uint64_t col) { return !is_untyped(batch, col); });
  annotate(*this, times, std::move(extended));
  notes.sparse = !fixed_width;
  // A dense column with no values may have left a slot of another kind as it was.
  while (has_one_type && uniform < batch.cols && types[uniform].domain == types.front().domain &&
         (sparse || types[uniform] == type_of(uniform)))
    ++uniform;
  return changed;
}

bool Schema::join(const Schema& other, HasValues has_values, HasValues other_has_values) {
  std::map<std::uint64_t, TimeKind> times = other.notes.times;
  for (const auto& entry : notes.times) times.try_emplace(entry.first, TimeKind::none);
  std::erase_if(times, [&](const auto& entry) {
    const auto [feature, given] = entry;
    if (feature >= types.size()) return false;
    if (is_same_kind(given, notes.time_kind(feature))) return true;
    const bool empty = feature >= other.types.size() || !other_has_values(feature);
    if (!has_values(feature)) return empty && given == TimeKind::none;
    if (!empty) refuse_time(*this, feature, given);
    return true;
  });
  Orders extended;
  for (const auto& [feature, declared] : other.orders) extend_order<std::string>(*this, feature, declared, extended);
  const bool changed = widen(
      *this, other.types.size(), other.fixed_width, other.names, 0, [&](std::uint64_t f) { return other.types[f]; },
      has_values, other_has_values);
  annotate(*this, times, std::move(extended));
  notes.times_marked = notes.times_marked && other.notes.times_marked;
  notes.own_codes = notes.own_codes && other.notes.own_codes;
  notes.sparse = (notes.sparse || other.notes.sparse) && !fixed_width;
  if (notes.reading.empty()) notes.reading = other.notes.reading;
  rows += other.rows;
  longest_row = std::max(longest_row, other.longest_row);
  return changed;
}

bool Schema::matches_domains(const BatchView& batch) const {
  const std::uint64_t alike = batch.layout == BatchLayout::columns ? 0 : std::min(uniform, batch.cols);
  for (std::uint64_t col = alike == 0 ? 0 : alike - 1; col < batch.cols; ++col) {
    if (batch.domain(col) != types[col].domain) return false;
  }
  return true;
}

std::vector<Domain> Schema::domains() const {
  std::vector<Domain> result(types.size());
  std::ranges::transform(types, result.begin(), &FeatureType::domain);
  return result;
}

void Schema::set_domains(std::span<const Domain> its_domains) {
  for (std::size_t slot = 0; slot < types.size(); ++slot) types[slot].domain = its_domains[slot];
  uniform = 0;
}

FeatureRule Schema::rule(std::uint64_t slot, const Options& options) const {
  // One more than the limit, so that too many categories show as too many bins.
  if (types[slot].kind == FeatureKind::categorical) return {max_categories + 1, true};
  const FeatureOptions* own = options_of(options.per_feature, feature_in(slot));
  return {own == nullptr ? options.max_bin : own->max_bin, false};
}

std::uint64_t TextCollector::add(Schema& schema, std::uint64_t feature, std::span<const std::string_view> texts) {
  std::vector<std::string>& strings = schema.texts.at(feature);
  const std::size_t known = strings.size();
  if (!indexes_.at(feature).add(strings, texts, max_categories)) schema.refuse_categories(feature);
  std::uint64_t bytes = 0;
  for (const std::string& text : std::span(strings).subspan(known)) bytes += host::category_bytes(text.size());
  return bytes;
}

BatchView TextCollector::note(const Host& policy, Schema& schema, const BatchView& batch) {
  for (std::uint64_t col = 0; col < batch.columns.size(); ++col) {
    if (!batch.columns[col].holds_text() || is_untyped(batch, col)) continue;
    schema.texts.try_emplace(col);
    indexes_.try_emplace(col);
  }
  std::mutex charging;
  const auto find = [&](const TextBlock& block) {
    indexes_.at(block.feature).positions_of(schema.texts.at(block.feature), block.texts, block.codes);
  };
  collect_texts(policy, batch, schema.rows, find, [&](std::uint64_t feature, std::span<const std::string_view> texts) {
    if (const std::uint64_t bytes = add(schema, feature, texts); bytes != 0) {
      const std::scoped_lock lock(charging);
      charge_.raise_to(bytes_ += bytes);
    }
  });
  return coder_.with_zeros(batch);
}

void TextCollector::join(Schema& schema, const Schema& other) {
  std::array<std::string_view, host::StringIndex::block_size> block;
  for (const auto& [feature, strings] : other.texts) {
    for (std::size_t done = 0; done < strings.size(); done += block.size()) {
      const std::size_t count = std::min(block.size(), strings.size() - done);
      std::copy_n(strings.data() + done, count, block.begin());
      schema.texts.try_emplace(feature);
      indexes_.try_emplace(feature);
      charge_.raise_to(bytes_ += add(schema, feature, std::span(block).first(count)));
    }
  }
}

void TextCollector::shrink() {
  indexes_.clear();
  coder_ = TextCoder();
}

BatchView SlotIndices::apply(const Host& policy, BatchView batch, FunctionRef<std::uint32_t(std::uint32_t)> slot_of,
                             const MissingKeys& missing, FingerprintTarget& fingerprint) {
  if (batch.rows == 0) return batch;
  if (std::uint64_t* sum = std::exchange(fingerprint.sum, nullptr)) {
    *sum += BatchLoader<Host>(policy).fingerprint(batch, fingerprint.first_row, missing);
  }
  const SparseView given = batch.sparse;
  const auto first = given.offsets.as<std::uint64_t>(0);
  offsets_.resize(batch.rows + 1);
  for (std::size_t row = 0; row < offsets_.size(); ++row) offsets_[row] = given.offsets.as<std::uint64_t>(row) - first;
  indices_.resize(offsets_.back());
  for (std::size_t i = 0; i < indices_.size(); ++i) indices_[i] = slot_of(given.indices.as<std::uint32_t>(first + i));
  batch.sparse = {ArrayView::of(offsets_), ArrayView::of(indices_), given.values.slice(first, indices_.size())};
  return batch;
}

SketchData without_slots(const SketchData& sketch) {
  return sketch.schema.slots.in_use() ? rearranged(sketch, sketch.schema.slots.slot_of) : sketch;
}

SketchData in_stored_order(SketchData sketch) {
  for (auto& [feature, strings] : sketch.schema.texts) host::sort_strings(strings);
  if (!sketch.schema.slots.in_use()) return sketch;
  FeatureSlots slots = std::move(sketch.schema.slots);
  const std::uint32_t old_blank = std::exchange(slots.blank, max_features);
  std::vector<std::uint32_t> places;
  slots.feature_in.clear();
  for (std::uint32_t f = 0; f < slots.slot_of.size(); ++f) {
    const std::uint32_t old = std::exchange(slots.slot_of[f], slots.blank);
    if (old == old_blank && slots.blank != max_features) continue;
    slots.slot_of[f] = static_cast<std::uint32_t>(places.size());
    if (old == old_blank) slots.blank = slots.slot_of[f];
    slots.feature_in.push_back(old == old_blank ? max_features : f);
    places.push_back(old);
  }
  SketchData result = rearranged(sketch, places);
  if (slots.blank != max_features) result.schema.slots = std::move(slots);
  return result;
}

SketchData share_slots(Schema& schema, const Options& options, const SketchData& other) {
  const Schema& theirs = other.schema;
  schema.widen_slots(theirs.width(), options);
  for (std::uint64_t slot = 0; slot < theirs.types.size(); ++slot) {
    const std::uint64_t feature = theirs.feature_in(slot);
    if (feature != max_features) schema.slots.take(static_cast<std::uint32_t>(feature));
  }
  std::vector<std::uint32_t> places = schema.slots.feature_in;
  for (std::uint32_t& place : places) {
    place = static_cast<std::uint32_t>(place < theirs.width() ? theirs.slot_of(place) : theirs.types.size());
  }
  SketchData result = rearranged(other, places);
  const Domain usual = theirs.types.empty() ? Domain::f32 : theirs.types.back().domain;
  for (std::size_t slot = 0; slot < places.size(); ++slot) {
    if (places[slot] < theirs.types.size()) continue;
    const FeatureType fresh{usual, kind_of(schema.feature_in(slot), false, options), false};
    result.schema.types[slot] = slot < schema.types.size() ? schema.types[slot] : fresh;
    result.summaries.domains[slot] = result.schema.types[slot].domain;
  }
  return result;
}

std::vector<Domain> domains_of(const BatchView& batch) {
  std::vector<Domain> result(batch.cols);
  for (std::uint64_t col = 0; col < batch.cols; ++col) result[col] = batch.domain(col);
  return result;
}

Schema schema_of(const SummaryTable& table, const Options& options) {
  Schema schema;
  for (std::uint64_t f = 0; f < table.features(); ++f) {
    schema.types.push_back({table.domains[f], kind_of(f, false, options), false});
    schema.rows = std::max(schema.rows, table.headers[f].present);
    if (schema.types[f].kind == FeatureKind::numeric || category_cap(options, f) == 0) continue;
    for (const SummaryEntry& entry : table.of(f))
      schema.category_weights[f].numbers(table.domains[f])[entry.key].add(entry.wmin);
  }
  schema.longest_row = table.features();
  return schema;
}

void check_mergeable(const Options& one, const Options& two) {
  const auto require = [](bool same, std::string_view option) {
    if (!same) throw UsageError(message("cannot merge sketches that differ in {}", option));
  };
  require(one.max_bin == two.max_bin, message("max_bin ({} and {})", one.max_bin, two.max_bin));
  require(one.max_error == two.max_error, message("max_error ({} and {})", one.max_error, two.max_error));
  require(std::ranges::is_permutation(one.missing, two.missing), "their missing values");
  require(one.absent == two.absent, "what an absent cell means");
  require(one.max_categories == two.max_categories, "max_categories");
  const auto [ours, theirs] = std::ranges::mismatch(one.per_feature, two.per_feature);
  const std::uint64_t first = std::min(ours == one.per_feature.end() ? max_features : ours->feature,
                                       theirs == two.per_feature.end() ? max_features : theirs->feature);
  require(one.per_feature == two.per_feature, message("their per-feature options, first for feature {}", first));
}

void check_names(std::span<const std::string> known, std::span<const std::string> given) {
  const auto [ours, theirs] = std::ranges::mismatch(known, given);
  if (ours == known.end() || theirs == given.end()) return;
  throw DataError(message(R"(column {} is named "{}", but "{}" was expected)", ours - known.begin(), *theirs, *ours));
}

}  // namespace quantbin::detail

namespace quantbin {

struct SketchSnapshot::AllSummaries {
  std::mutex mutex;
  std::optional<SummaryTable> table;
};

SketchSnapshot::SketchSnapshot(detail::SketchData data)
    : data_(std::move(data)), all_(data_.schema.slots.in_use() ? std::make_shared<AllSummaries>() : nullptr) {}

const SummaryTable& SketchSnapshot::summaries() const {
  if (all_.get() == nullptr) return data_.summaries;
  const std::scoped_lock lock(all_->mutex);
  if (!all_->table) all_->table = detail::select_summaries(data_.summaries, data_.schema.slots.slot_of);
  return *all_->table;
}

SketchSnapshot SketchSnapshot::matched_to(std::span<const std::string> wanted) const {
  if (wanted.size() != features() || std::ranges::equal(wanted, names())) return *this;
  std::map<std::string, std::uint64_t> positions;
  for (std::uint64_t f = 0; f < features(); ++f) positions.emplace(names().empty() ? std::to_string(f) : names()[f], f);
  std::vector<std::uint64_t> order;
  for (const std::string& name : wanted) {
    const auto found = positions.extract(name);
    if (!found) return *this;
    order.push_back(found.mapped());
  }
  return reordered(order);
}

SketchSnapshot SketchSnapshot::reordered(std::span<const std::uint64_t> order) const {
  std::vector<std::uint64_t> place(features(), features());
  for (std::uint64_t to = 0; to < order.size(); ++to) {
    if (order[to] < features()) place[order[to]] = to;
  }
  if (order.size() != features() || std::ranges::count(place, features()) != 0) {
    throw UsageError(detail::message("the order must name each of the sketch's {} features once", features()));
  }
  std::vector<std::uint32_t> slots(order.size());
  for (std::size_t to = 0; to < order.size(); ++to)
    slots[to] = static_cast<std::uint32_t>(data_.schema.slot_of(order[to]));
  detail::SketchData result = detail::rearranged(data_, slots);
  // Options may name features that a sparse table has yet to show.
  const auto move = [&](std::uint64_t& feature) { feature = feature < features() ? place[feature] : feature; };
  std::ranges::for_each(result.options.categorical, move);
  for (FeatureOptions& own : result.options.per_feature) move(own.feature);
  for (auto& [feature, weights] : std::exchange(result.schema.category_weights, {})) {
    std::uint64_t moved = feature;
    move(moved);
    result.schema.category_weights[moved] = std::move(weights);
  }
  result.options = detail::checked(std::move(result.options));
  return SketchSnapshot(std::move(result));
}

}  // namespace quantbin
