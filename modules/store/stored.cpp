module;
#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <quantbin/api/cuts_view.hpp>
#include <quantbin/api/error.hpp>
#include <quantbin/api/function_ref.hpp>
#include <quantbin/api/internals.hpp>
#include <quantbin/api/summary.hpp>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

module quantbin.store;

import quantbin.core;
import quantbin.sketch;

namespace quantbin {
namespace {

using detail::ByteReader;
using detail::ByteWriter;
using detail::CutsData;
using detail::require_sound;
using detail::Section;

constexpr std::size_t scalar_bytes = 9;

bool is_amount(double value) { return std::isfinite(value) && value >= 0; }

/// What the library's own checks refuse in stored bytes is damage.
template <class Check>
auto as_format_error(const Check& check) {
  try {
    return check();
  } catch (const Error& error) {
    detail::throw_damaged(error.what());
  }
}

ByteReader open(std::span<const std::byte> bytes, StoredKind kind) {
  const detail::Preamble preamble = detail::read_preamble(bytes);
  detail::require_kind(preamble.kind, kind);
  ByteReader in(detail::unseal(bytes), preamble.version);
  in.get_bytes(detail::preamble_bytes);
  return in;
}

void put_scalars(ByteWriter& out, const std::vector<Scalar>& values) {
  out.put_each(values, [&](Scalar value) { out.put_scalar(value); });
}

std::vector<Scalar> get_scalars(ByteReader& in) {
  return in.get_each(scalar_bytes, [&] { return in.get_scalar(); });
}

/// What cuts and a sketch's schema both know of the features: types, names and strings.
template <class Features>
void put_features(ByteWriter& out, const Features& features) {
  out.put_each(features.types, [&](FeatureType type) {
    out.put(type.domain);
    out.put(type.kind);
    out.put_flag(type.text);
  });
  out.put_strings(features.names);
  for (std::uint64_t f = 0; f < features.types.size(); ++f) {
    if (!features.types[f].text) continue;
    const auto strings = features.texts.find(f);
    if (strings == features.texts.end()) {
      out.put<std::uint64_t>(0);
    } else {
      out.put_strings(strings->second);
    }
  }
}

template <class Features>
void get_features(ByteReader& in, Features& features) {
  features.types = in.get_each(
      3, [&] { return FeatureType{in.get_enum(Domain::u64), in.get_enum(FeatureKind::categorical), in.get_flag()}; });
  features.names = in.get_strings();
  require_sound(features.types.size() <= max_features, "it has too many features");
  require_sound(features.names.empty() || features.names.size() == features.types.size(),
                "the names do not match the features");
  for (std::uint64_t f = 0; f < features.types.size(); ++f) {
    const FeatureType type = features.types[f];
    if (!type.text) continue;
    std::vector<std::string> strings = in.get_strings();
    require_sound(
        type.kind == FeatureKind::categorical && type.domain == Domain::u32 && strings.size() <= max_categories,
        "a text feature is malformed");
    features.texts.try_emplace(f, std::move(strings));
  }
}

/// Readers look strings up by a category's, and take a numeric bin's for a value of that bin.
bool has_sound_representatives(const CutsView& cuts, std::uint32_t feature) {
  const std::span lower(cuts.lower + cuts.offsets[feature], cuts.bins(feature));
  const std::span keys(cuts.representatives + cuts.offsets[feature], lower.size());
  if (cuts.types[feature].kind == FeatureKind::categorical) return std::ranges::equal(lower, keys);
  const Domain domain = cuts.types[feature].domain;
  if (keys.size() == 1 && Scalar(keys[0], domain).is_nan()) return true;
  for (std::size_t bin = 0; bin < keys.size(); ++bin) {
    const std::uint64_t least = bin == 0 ? detail::lowest_key(domain) : lower[bin];
    // A cut at the least number of its type leaves the first bin only that.
    const std::uint64_t most =
        bin + 1 == keys.size() ? detail::highest_key(domain) : std::max(lower[bin + 1], least + 1) - 1;
    if (keys[bin] < least || keys[bin] > most) return false;
  }
  return true;
}

void put_options(ByteWriter& out, const Options& options) {
  out.put(options.max_bin);
  out.put(options.max_error);
  put_scalars(out, options.missing);
  out.put(options.absent);
  out.put_array(options.categorical);
  out.put_each(options.per_feature, [&](const FeatureOptions& own) {
    out.put(own.feature);
    out.put(own.max_bin);
    put_scalars(out, own.forced_cuts);
  });
}

Options get_options(ByteReader& in) {
  Options options;
  options.max_bin = in.get<std::uint32_t>();
  options.max_error = in.get<double>();
  options.missing = get_scalars(in);
  options.absent = in.get_enum(Absent::zero);
  options.categorical = in.get_array<std::uint64_t>();
  options.per_feature = in.get_each(
      20, [&] { return FeatureOptions{in.get<std::uint64_t>(), in.get<std::uint32_t>(), get_scalars(in)}; });
  return options;
}

/// Whether the options have anything that version 1 has no room for.
bool needs_settings(const Options& options) {
  return options.max_categories != 0 || std::ranges::any_of(options.per_feature, [](const FeatureOptions& own) {
           return own != FeatureOptions{own.feature, own.max_bin, own.forced_cuts};
         });
}

/// What decides a feature's bins, besides its cuts or categories.
void put_bin_settings(ByteWriter& out, const FeatureOptions& own) {
  put_scalars(out, own.missing);
  out.put_strings(own.missing_words);
  out.put(own.max_categories);
}

void get_bin_settings(ByteReader& in, FeatureOptions& own) {
  own.missing = get_scalars(in);
  own.missing_words = in.get_strings();
  own.max_categories = in.get<std::uint32_t>();
}

void put_sketch_settings(ByteWriter& out, const detail::SketchData& sketch) {
  out.put(sketch.options.max_categories);
  for (const FeatureOptions& own : sketch.options.per_feature) {
    put_bin_settings(out, own);
    put_scalars(out, own.special);
    out.put_strings(own.special_words);
  }
  out.put_each(sketch.schema.category_weights, [&](const auto& feature) {
    out.put(feature.first);
    out.put_each(feature.second.listed(), [&](const auto& entry) {
      const auto& [category, sum] = entry;
      out.put_array(std::string_view(category));
      out.put(sum.high);
      out.put(sum.low);
    });
  });
}

void get_sketch_settings(ByteReader& in, detail::SketchData& sketch) {
  sketch.options.max_categories = in.get<std::uint32_t>();
  for (FeatureOptions& own : sketch.options.per_feature) {
    get_bin_settings(in, own);
    own.special = get_scalars(in);
    own.special_words = in.get_strings();
  }
  for (std::size_t features = in.get_count(16); features > 0; --features) {
    detail::CategoryWeights& weights = sketch.schema.category_weights[in.get<std::uint64_t>()];
    for (std::size_t categories = in.get_count(24); categories > 0; --categories) {
      const std::string category(in.get_text());
      const detail::WeightSum sum{in.get<double>(), in.get<double>()};
      require_sound(std::isfinite(sum.high) && std::isfinite(sum.low), "a category's weight is out of range");
      weights.add(category, sum);
    }
  }
}

void put_summaries(ByteWriter& out, const SummaryTable& table) {
  out.put_array(table.offsets);
  out.put_array(table.domains);
  static_assert(sizeof(SummaryHeader) == 32 && sizeof(SummaryEntry) == 32, "these have no padding");
  out.put_array(table.headers);
  out.put_array(table.entries);
}

SummaryTable get_summaries(ByteReader& in) {
  SummaryTable table;
  table.offsets = in.get_array<std::uint64_t>();
  table.domains = in.get_array<Domain>();
  table.headers = in.get_array<SummaryHeader>();
  table.entries = in.get_array<SummaryEntry>();
  as_format_error([&] { table.validate(); });
  return table;
}

void check_sketch(const detail::SketchData& sketch) {
  const detail::Schema& schema = sketch.schema;
  require_sound(sketch.summaries.domains == schema.domains() && schema.longest_row <= schema.types.size(),
                "the summaries do not match the features");
  require_sound(is_amount(sketch.spent) && sketch.spent <= 1 && is_amount(sketch.sparse_rows.weight) &&
                    is_amount(sketch.sparse_rows.rounding_error) && sketch.sparse_rows.rows <= schema.rows,
                "a total of the sketch is out of range");
  require_sound(schema.notes.times.empty() || schema.notes.times.rbegin()->first < schema.types.size(),
                "a feature of times does not exist");
  for (const auto& [feature, strings] : schema.texts) {
    require_sound(std::ranges::adjacent_find(strings, std::greater_equal()) == strings.end(),
                  "a text feature is malformed");
  }
  for (std::uint64_t f = 0; f < schema.types.size(); ++f) {
    const std::span<const SummaryEntry> entries = sketch.summaries.of(f);
    require_sound(std::ranges::adjacent_find(entries, {}, &SummaryEntry::key) == entries.end(),
                  "a summary repeats a value");
  }
}

/// A bit for each feature, set for those that are the same as the first so marked. Only that one is stored.
class BlankFeatures {
 public:
  explicit BlankFeatures(std::uint64_t width) : width_(width), bits_(detail::divide_up(width, 8)) {}

  /// Reads the section's contents, for `stored` features.
  BlankFeatures(ByteReader& in, std::uint64_t stored)
      : width_(in.get<std::uint64_t>()), bits_(in.get_array<std::uint8_t>()) {
    require_sound(width_ <= max_features && bits_.size() == detail::divide_up(width_, 8) && in.left() == 0,
                  "its blank features are malformed");
    for (std::uint64_t f = 0; f < width_; ++f) marked_ += has(f) ? 1 : 0;
    require_sound(marked_ != 0 && width_ - marked_ + 1 == stored, "its blank features do not match the others");
  }

  [[nodiscard]] std::uint64_t width() const { return width_; }
  [[nodiscard]] std::uint64_t marked() const { return marked_; }
  [[nodiscard]] bool has(std::uint64_t feature) const { return ((bits_[feature / 8] >> (feature % 8)) & 1) != 0; }

  void mark(std::uint64_t feature) {
    bits_[feature / 8] |= static_cast<std::uint8_t>(1U << (feature % 8));
    ++marked_;
  }

  void put_section(ByteWriter& out) const {
    out.put_section(Section::blank_features, [this](ByteWriter& section) {
      section.put(width_);
      section.put_array(bits_);
    });
  }

  /// Calls `visit(first, count, place)` for each run of blank features and each other feature, with its place among
  /// those that are stored. Returns the place of the blank ones.
  std::uint32_t for_each_run(detail::FunctionRef<void(std::uint32_t, std::uint32_t, std::uint32_t)> visit) const {
    std::optional<std::uint32_t> blank;
    for (std::uint32_t first = 0, last = 1, next = 0; first < width_; first = last++) {
      while (has(first) && last < width_ && has(last)) ++last;
      if (has(first) && !blank) blank = next++;
      visit(first, last - first, has(first) ? *blank : next++);
    }
    return *blank;
  }

 private:
  std::uint64_t width_;
  std::vector<std::uint8_t> bits_;
  std::uint64_t marked_ = 0;
};

/// Reads the sections that are left, and hands some to their own readers. `summaries` is null for cuts.
std::optional<BlankFeatures> get_sections(ByteReader& sections, std::uint64_t stored,
                                          detail::FunctionRef<void(ByteReader&)> get_settings,
                                          detail::FunctionRef<void(ByteReader&)> get_orders,
                                          SummaryTable* summaries = nullptr) {
  std::optional<BlankFeatures> blanks;
  sections.finish([&](Section tag, ByteReader& in) {
    if (tag == Section::packed_summaries && summaries != nullptr) {
      detail::unpack_summaries(in, *summaries);
      as_format_error([&] { summaries->validate(); });
      return true;
    }
    if (tag == Section::blank_features) blanks.emplace(in, stored);
    if (tag == Section::feature_settings) get_settings(in);
    if (tag == Section::category_order) get_orders(in);
    return tag == Section::blank_features || tag == Section::feature_settings || tag == Section::category_order;
  });
  return blanks;
}

void put_orders(ByteWriter& out, const detail::Schema& schema) {
  out.put_each(schema.orders, [&](const auto& entry) {
    out.put(entry.first);
    out.put_strings(entry.second);
  });
}

void get_orders(ByteReader& in, detail::Schema& schema) {
  for (std::size_t left = in.get_count(16); left > 0; --left) {
    const auto feature = in.get<std::uint64_t>();
    const std::vector<std::string>& order = schema.orders[feature] = in.get_strings();
    require_sound(
        schema.texts.contains(feature) && std::set<std::string_view>(order.begin(), order.end()).size() == order.size(),
        "an order of categories is malformed");
  }
}

bool can_be_blank(const CutsData& data, std::uint64_t feature) {
  return data.names.empty() && data.texts.empty() && data.types[feature].kind == FeatureKind::numeric &&
         data.offsets[feature + 1] - data.offsets[feature] == 1 && data.settings_of(feature) == nullptr;
}

/// Those like the longest run of features with the same statistics, if they are most of a wide table.
std::optional<BlankFeatures> find_blank_features(const CutsData& data) {
  const detail::StatsRuns& stats = data.stats;
  if (stats.size() < detail::wide_table) return std::nullopt;
  std::size_t longest = 0;
  for (std::size_t run = 0; run < stats.ends.size(); ++run) {
    if (stats.length(run) > stats.length(longest)) longest = run;
  }
  const std::uint32_t model = stats.ends[longest] - 1;
  if (!can_be_blank(data, model)) return std::nullopt;
  const std::uint32_t model_bin = data.offsets[model];
  BlankFeatures blanks(stats.size());
  for (std::size_t run = 0; run < stats.ends.size(); ++run) {
    if (!detail::are_identical(stats.values[run], stats.values[longest])) continue;
    for (std::uint32_t f = stats.ends[run] - stats.length(run); f < stats.ends[run]; ++f) {
      const std::uint32_t bin = data.offsets[f];
      if (data.types[f] == data.types[model] && data.offsets[f + 1] == bin + 1 &&
          data.lower[bin] == data.lower[model_bin] && data.representatives[bin] == data.representatives[model_bin] &&
          data.settings_of(f) == nullptr) {
        blanks.mark(f);
      }
    }
  }
  return 2 * blanks.marked() > blanks.width() ? std::optional(std::move(blanks)) : std::nullopt;
}

/// No features yet, under the other's settings.
CutsData settings_of(const CutsData& other) {
  CutsData data;
  data.missing = other.missing;
  data.absent = other.absent;
  data.max_bin = other.max_bin;
  data.index_base = other.index_base;
  return data;
}

void put_cut_fields(ByteWriter& out, const CutsData& data) {
  put_features(out, data);
  out.put_array(data.offsets);
  out.put_array(data.lower);
  out.put_array(data.representatives);
  out.put(data.stats.size());
  for (std::uint64_t f = 0; f < data.stats.size(); ++f) {
    const FeatureStats& stats = data.stats[f];
    out.put_scalar(stats.minimum);
    out.put_scalar(stats.maximum);
    out.put(stats.rank_error);
    out.put(stats.present);
  }
  put_scalars(out, data.missing);
  out.put(data.absent);
  out.put(data.max_bin);
}

CutsData get_cut_fields(ByteReader& in) {
  CutsData data;
  get_features(in, data);
  data.offsets = in.get_array<std::uint32_t>();
  data.lower = in.get_array<std::uint64_t, detail::KeyVector>();
  data.representatives = in.get_array<std::uint64_t, detail::KeyVector>();
  const std::size_t features = in.get_count(2 * scalar_bytes + 16);
  require_sound(features == data.types.size(), "the statistics do not match the features");
  for (std::size_t f = 0; f < features; ++f) {
    const FeatureStats stats{in.get_scalar(), in.get_scalar(), in.get<double>(), in.get<std::uint64_t>()};
    require_sound(is_amount(stats.rank_error), "a rank error is out of range");
    data.stats.append(stats);
  }
  data.missing = get_scalars(in);
  data.absent = in.get_enum(Absent::zero);
  data.max_bin = in.get<std::uint32_t>();
  return data;
}

/// `ordered` are the features whose strings are said not to be in byte order.
Cuts checked_cuts(CutsData data, const std::vector<std::uint64_t>& ordered = {}) {
  Cuts cuts = as_format_error([&] {
    detail::check_max_bin(data.max_bin);
    return Cuts(std::move(data));
  });
  require_sound(detail::internals(cuts).ordered_features == ordered, "a text feature is malformed");
  for (std::uint32_t f = 0; f < cuts.features(); ++f) {
    require_sound(has_sound_representatives(cuts.view(), f), "a representative is outside its bin");
  }
  return cuts;
}

/// Puts the slots of a sketch in use, as its blank features say.
void restore_slots(detail::SketchData& sketch, const BlankFeatures& blanks) {
  detail::FeatureSlots& slots = sketch.schema.slots;
  slots.slot_of.reserve(blanks.width());
  slots.feature_in.resize(sketch.schema.types.size());
  slots.blank = blanks.for_each_run([&](std::uint32_t first, std::uint32_t count, std::uint32_t place) {
    slots.slot_of.insert(slots.slot_of.end(), count, place);
    slots.feature_in[place] = first;
  });
  slots.feature_in[slots.blank] = max_features;
  require_sound(sketch.schema.allows_slots() && sketch.schema.types[slots.blank].kind == FeatureKind::numeric &&
                    sketch.summaries.of(slots.blank).size() <= 1,
                "a blank feature has values");
}

}  // namespace

std::uint32_t detail::version_for(const Cuts& cuts) {
  const CutsData& data = detail::internals(cuts);
  if (!data.ordered_features.empty()) return 3;
  return !data.settings.empty() || find_blank_features(data) ? 2 : 1;
}

void detail::put_cuts(ByteWriter& out, const Cuts& cuts, std::uint32_t version) {
  const CutsData& data = detail::internals(cuts);
  if (version == 1) return put_cut_fields(out, data);
  ByteWriter sections;
  const auto put_fields = [&](const CutsData& stored) {
    put_cut_fields(out, stored);
    if (stored.settings.empty()) return;
    sections.put_section(Section::feature_settings, [&](ByteWriter& section) {
      section.put_each(stored.settings, [&](const FeatureOptions& own) {
        section.put(own.feature);
        put_bin_settings(section, own);
      });
    });
  };
  if (const std::optional<BlankFeatures> blanks = find_blank_features(data)) {
    CutsData stored = settings_of(data);
    stored.reserve(blanks->width() - blanks->marked() + 1, data.lower.size() - blanks->marked() + 1);
    blanks->for_each_run([&](std::uint32_t first, std::uint32_t, std::uint32_t place) {
      if (place == stored.types.size()) stored.append_copies(data, first);
    });
    put_fields(stored);
    blanks->put_section(sections);
  } else {
    put_fields(data);
  }
  if (!data.ordered_features.empty()) {
    sections.put_section(Section::category_order,
                         [&](ByteWriter& section) { section.put_array(data.ordered_features); });
  }
  out.put<std::uint64_t>(sections.bytes().size());
  out.put_bytes(sections.bytes());
}

Cuts detail::get_cuts(ByteReader& in) {
  CutsData fields = get_cut_fields(in);
  if (in.version() == 1) return checked_cuts(std::move(fields));
  ByteReader sections(in.get_bytes(in.get_count(1)), in.version());
  const auto get_settings = [&](ByteReader& section) {
    fields.settings = section.get_each(28, [&] {
      FeatureOptions own{.feature = section.get<std::uint64_t>()};
      get_bin_settings(section, own);
      return own;
    });
  };
  std::vector<std::uint64_t> ordered;
  const std::optional<BlankFeatures> blanks =
      get_sections(sections, fields.types.size(), get_settings,
                   [&](ByteReader& section) { ordered = section.get_array<std::uint64_t>(); });
  Cuts cuts = checked_cuts(std::move(fields), ordered);
  if (!blanks) return cuts;
  const CutsData& stored = detail::internals(cuts);
  CutsData data = settings_of(stored);
  as_format_error([&] { data.reserve(blanks->width(), stored.lower.size() + blanks->marked() - 1); });
  blanks->for_each_run([&](std::uint32_t first, std::uint32_t count, std::uint32_t place) {
    require_sound(!blanks->has(first) || can_be_blank(stored, place), "a blank feature has values");
    data.append_copies(stored, place, count);
  });
  return Cuts(std::move(data));
}

std::vector<std::byte> to_bytes(const Cuts& cuts) {
  const std::uint32_t version = detail::version_for(cuts);
  ByteWriter out;
  detail::put_preamble(out, {version, StoredKind::cuts});
  detail::put_cuts(out, cuts, version);
  out.put_notes(cuts.index_base(), detail::internals(cuts).notes);
  detail::seal(out);
  return out.take();
}

Cuts cuts_from_bytes(std::span<const std::byte> bytes) {
  ByteReader in = open(bytes, StoredKind::cuts);
  const Cuts cuts = detail::get_cuts(in);
  in.finish();
  return in.with_notes(cuts);
}

std::vector<std::byte> to_bytes(const SketchSnapshot& sketch) {
  return detail::sketch_bytes(detail::internals(sketch), detail::Pruning::to_fit);
}

std::vector<std::byte> detail::sketch_bytes(const SketchData& sketch, Pruning pruning) {
  const PackedSummaries summaries = pack_summaries(sketch, pruning);
  ByteWriter out;
  const detail::FeatureSlots& slots = sketch.schema.slots;
  std::uint32_t version = slots.in_use() || needs_settings(sketch.options) ? 2 : 1;
  if (!sketch.schema.orders.empty() || !summaries.packed.empty()) version = 3;
  detail::put_preamble(out, {version, StoredKind::sketch});
  put_options(out, sketch.options);
  put_features(out, sketch.schema);
  out.put_flag(sketch.schema.fixed_width);
  out.put(sketch.schema.rows);
  out.put(sketch.schema.longest_row);
  put_summaries(out, summaries.plain);
  out.put(sketch.sparse_rows.rows);
  out.put(sketch.sparse_rows.weight);
  out.put(sketch.sparse_rows.rounding_error);
  out.put(summaries.spent);
  out.put_notes(sketch.options.index_base, sketch.schema.notes);
  if (needs_settings(sketch.options)) {
    out.put_section(Section::feature_settings, [&](ByteWriter& section) { put_sketch_settings(section, sketch); });
  }
  if (!sketch.schema.orders.empty()) {
    out.put_section(Section::category_order, [&](ByteWriter& section) { put_orders(section, sketch.schema); });
  }
  if (slots.in_use()) {
    BlankFeatures blanks(slots.slot_of.size());
    for (std::size_t f = 0; f < slots.slot_of.size(); ++f) {
      if (slots.slot_of[f] == slots.blank) blanks.mark(f);
    }
    blanks.put_section(out);
  }
  summaries.put_section(out);
  detail::seal(out);
  return out.take();
}

SketchSnapshot sketch_from_bytes(std::span<const std::byte> bytes) {
  ByteReader in = open(bytes, StoredKind::sketch);
  detail::SketchData sketch;
  sketch.options = get_options(in);
  get_features(in, sketch.schema);
  sketch.schema.fixed_width = in.get_flag();
  sketch.schema.rows = in.get<std::uint64_t>();
  sketch.schema.longest_row = in.get<std::uint64_t>();
  sketch.summaries = get_summaries(in);
  sketch.sparse_rows = {in.get<std::uint64_t>(), in.get<double>(), in.get<double>()};
  sketch.spent = in.get<double>();
  const std::optional<BlankFeatures> blanks = get_sections(
      in, sketch.schema.types.size(), [&](ByteReader& section) { get_sketch_settings(section, sketch); },
      [&](ByteReader& section) { get_orders(section, sketch.schema); }, &sketch.summaries);
  sketch.options = as_format_error([&] { return detail::checked(sketch.options); });
  sketch.options.index_base = in.index_base();
  sketch.schema.notes = in.notes();
  check_sketch(sketch);
  if (blanks) restore_slots(sketch, *blanks);
  return SketchSnapshot(std::move(sketch));
}

}  // namespace quantbin
