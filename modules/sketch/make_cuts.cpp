module;
#include <algorithm>
#include <map>
#include <numeric>
#include <optional>
#include <quantbin/api/batch.hpp>
#include <quantbin/api/message.hpp>
#include <quantbin/api/scalar.hpp>
#include <quantbin/api/summary.hpp>
#include <quantbin/host/runtime/strings.hpp>
#include <span>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

module quantbin.sketch;

import quantbin.core;

namespace quantbin::detail {
namespace {

using Keys = std::span<const std::uint64_t>;

[[noreturn]] void refuse_weights(const Schema& schema, std::uint64_t slot) {
  throw DataError(message("the weights of {} add up to more than {}", schema.describe(slot), most_weight));
}

void append(std::vector<std::uint64_t>& to, Keys keys) { to.insert(to.end(), keys.begin(), keys.end()); }

/// Adds the special categories to those of the data; both rise. If there are then more than `cap`, it keeps the special
/// ones and the heaviest, in order, follows them with the heaviest of the rest, and returns true.
template <class Category, class WeightOf>
bool choose_categories(std::vector<Category>& categories, const std::vector<Category>& special, std::uint32_t cap,
                       const WeightOf& weight_of) {
  const auto added = categories.insert(categories.end(), special.begin(), special.end());
  std::ranges::inplace_merge(categories, added);
  categories.erase(std::ranges::unique(categories).begin(), categories.end());
  if (cap == 0 || categories.size() <= cap) return false;
  std::vector<std::tuple<bool, double, double, std::size_t>> order;
  order.reserve(categories.size());
  for (const Category& category : categories) {
    const WeightSum weight = weight_of(category);
    order.emplace_back(!std::ranges::binary_search(special, category), -weight.high, -weight.low, order.size());
  }
  const auto pooled = order.begin() + cap - 1;
  std::ranges::nth_element(order, pooled);
  std::ranges::sort(order.begin(), pooled, {}, [](const auto& entry) { return std::get<3>(entry); });
  std::vector<Category> kept;
  for (const auto& entry : std::span(order).first(cap)) kept.push_back(std::move(categories[std::get<3>(entry)]));
  categories = std::move(kept);
  return true;
}

/// Puts the categories in their declared order. Those that it lacks go last, and keep their order.
void follow_order(std::span<std::string> categories, const std::vector<std::string>& declared) {
  const host::StringIndex index(declared);
  std::vector<std::pair<std::uint32_t, std::size_t>> places;  // Declared, and present. `absent` is above them all.
  places.reserve(categories.size());
  for (const std::string& category : categories)
    places.emplace_back(index.position_of(declared, category), places.size());
  std::ranges::sort(places);
  std::vector<std::string> ordered;
  ordered.reserve(places.size());
  for (const auto& place : places) ordered.push_back(std::move(categories[place.second]));
  std::ranges::move(ordered, categories.begin());
}

/// Returns whether its last bin is pooled.
bool append_categories(CutsData& data, const Schema& schema, const Options& options, const FeatureOptions& own,
                       const ChosenBins& chosen, Keys seen, std::uint64_t slot) {
  const std::uint64_t feature = schema.feature_in(slot);
  const FeatureType type = schema.types[slot];
  const auto weights = schema.category_weights.find(feature);
  const auto weight_of = [&](const auto& category) {
    if (weights == schema.category_weights.end()) return WeightSum();
    const WeightSum weight = weights->second.of(category);
    if (!(weight.high < most_weight)) refuse_weights(schema, slot);
    return weight;
  };
  const std::uint32_t cap = category_cap(options, feature);
  std::vector<std::uint64_t> keys;
  bool pooled = false;
  if (type.text) {
    std::vector<std::string>& strings = data.texts[slot];
    host::sort_strings(strings);
    pooled = choose_categories(strings, own.special_words, cap, weight_of);
    if (const auto declared = schema.orders.find(slot); declared != schema.orders.end())
      follow_order(std::span(strings).first(strings.size() - (pooled ? 1 : 0)), declared->second);
    keys.resize(strings.size());
    std::iota(keys.begin(), keys.end(), std::uint64_t{0});
  } else {
    std::vector<std::uint64_t> special;
    for (const Scalar& value : own.special) {
      if (const std::optional<std::uint64_t> key = special_key(value, type.domain)) special.push_back(*key);
    }
    keys.assign(seen.begin(), seen.end());
    const auto found = chosen.heaviest.find(slot);
    const auto heaviest = found == chosen.heaviest.end() ? std::span<const KeyWeight>() : std::span(found->second);
    pooled = choose_categories(keys, special, cap, [&](std::uint64_t key) {
      if (heaviest.empty()) return weight_of(Scalar(key, type.domain));
      const auto entry = std::ranges::lower_bound(heaviest, key, {}, &KeyWeight::key);
      return entry != heaviest.end() && entry->key == key ? entry->weight : WeightSum();
    });
  }
  append(data.lower, keys);
  append(data.representatives, keys);
  return pooled;
}

/// Throws `UsageError` for a setting that the feature's kind has no use for, or that leaves it too few bins.
void check_settings(const Schema& schema, const Options& options, const FeatureOptions& own, std::uint64_t slot) {
  const FeatureType type = schema.types[slot];
  if (!type.text && !own.special_words.empty()) {
    throw UsageError(message("{} holds no text, and its special value \"{}\" is neither a number nor a date",
                             schema.describe(slot), own.special_words.front()));
  }
  if (type.kind == FeatureKind::numeric && own.max_categories != 0) {
    throw UsageError(message("{} has max_categories, but is numeric; make it categorical, or give it max_bin",
                             schema.describe(slot)));
  }
  const std::uint32_t cap = category_cap(options, own.feature);
  const std::size_t special = own.special.size() + own.special_words.size();
  if (type.kind == FeatureKind::categorical && cap != 0 && special >= cap) {
    throw UsageError(message("{} has {} special values, too many for {} bins", schema.describe(slot), special, cap));
  }
}

void check_listed_features(const Options& options, std::uint64_t features) {
  if (features == 0) throw DataError("the table has no columns");
  if (!options.categorical.empty()) check_feature_index(options.categorical.back(), features);
  if (!options.per_feature.empty()) check_feature_index(options.per_feature.back().feature, features);
}

FeatureStats checked_stats(const Schema& schema, const ChosenBins& chosen, std::uint64_t f) {
  const std::size_t bins = chosen.offsets[f + 1] - chosen.offsets[f];
  if (!(chosen.features[f].weight < most_weight)) refuse_weights(schema, f);
  if (bins > max_categories) schema.refuse_categories(f);
  // Summaries made elsewhere can weigh nothing, which leaves no error to certify.
  FeatureStats stats{.rank_error = std::min(1.0, chosen.features[f].rank_error), .present = chosen.features[f].present};
  if (bins != 0 && !schema.types[f].text) {
    stats.minimum = {chosen.representatives[chosen.offsets[f]], schema.types[f].domain};
    stats.maximum = {chosen.features[f].maximum, schema.types[f].domain};
  }
  return stats;
}

void adopt_bins(CutsData& data, const Schema& schema, ChosenBins chosen) {
  data.types = schema.types;
  for (std::uint64_t f = 0; f < schema.types.size(); ++f) {
    data.stats.append(checked_stats(schema, chosen, f));
    data.offsets.push_back(static_cast<std::uint32_t>(chosen.offsets[f + 1]));
    if (schema.types[f].kind == FeatureKind::numeric) chosen.lower[chosen.offsets[f]] = 0;
  }
  data.lower = std::move(chosen.lower);
  data.representatives = std::move(chosen.representatives);
}

void append_feature(CutsData& data, const Schema& schema, const Options& options, const ChosenBins& chosen,
                    std::uint64_t f) {
  const FeatureStats stats = checked_stats(schema, chosen, f);
  const std::size_t bins = chosen.offsets[f + 1] - chosen.offsets[f];
  Keys lower = std::span(chosen.lower).subspan(chosen.offsets[f], bins);
  Keys representatives = std::span(chosen.representatives).subspan(chosen.offsets[f], bins);
  FeatureType type = schema.types[f];
  const Scalar nan;
  FeatureOptions own = settings_for(schema, options, f);
  // A column with no values passes for one of numbers, whatever it was meant to hold.
  if (bins != 0 || type.kind == FeatureKind::categorical) check_settings(schema, options, own, f);
  std::vector<std::uint64_t> widened;
  if (bins == 0 && type.kind == FeatureKind::numeric) {
    // The cuts around special values were counted in this domain.
    type.domain = own.special.empty() ? nan.domain : cuts_domain(own, type.domain);
    lower = representatives = {&nan.key, 1};
  } else if (type.kind == FeatureKind::numeric && cuts_domain(own, type.domain) != type.domain) {
    for (const Keys keys : {lower, representatives}) {
      for (const std::uint64_t key : keys) {
        const Crossing crossed = cross(key, type.domain, Domain::f64);
        if (!crossed.exact)
          throw DataError(message("{} has integers that no double holds, and a special value that only one does",
                                  schema.describe(f)));
        widened.push_back(crossed.key);
      }
    }
    type.domain = Domain::f64;
    lower = std::span(widened).first(bins);
    representatives = std::span(widened).last(bins);
  }
  FeatureOptions settings{.feature = data.types.size()};
  if (type.kind == FeatureKind::categorical) {
    if (append_categories(data, schema, options, own, chosen, lower, f))
      settings.max_categories = category_cap(options, settings.feature);
  } else if (!own.forced_cuts.empty() || !own.special.empty()) {
    append_forced_bins(data, lower, representatives, own, type.domain);
  } else {
    append(data.lower, lower);
    append(data.representatives, representatives);
    data.lower[data.offsets.back()] = 0;
  }
  settings.missing = std::move(own.missing);
  settings.missing_words = std::move(own.missing_words);
  if (settings != FeatureOptions{settings.feature}) data.settings.push_back(std::move(settings));
  data.close_feature(type, stats);
}

/// At least as many as `append_feature` gives all the features.
std::uint64_t most_bins_of(const Schema& schema, const Options& options, const ChosenBins& chosen) {
  std::uint64_t bins = chosen.offsets.back() + schema.width();
  for (const auto& [feature, strings] : schema.texts) bins += strings.size();
  for (const FeatureOptions& own : options.per_feature)
    bins += own.forced_cuts.size() + 2 * (own.special.size() + own.special_words.size());
  return std::min(bins, max_total_bins);
}

void append_features(CutsData& data, const Schema& schema, const Options& options, const ChosenBins& chosen) {
  const FeatureSlots& slots = schema.slots;
  CutsData blank;
  for (std::uint64_t f = 0, width = schema.width(); f < width;) {
    const std::uint64_t first = f;
    while (slots.in_use() && f < width && slots.slot_of[f] == slots.blank) ++f;
    if (f == first) {
      append_feature(data, schema, options, chosen, schema.slot_of(f++));
      continue;
    }
    if (blank.types.empty()) append_feature(blank, schema, options, chosen, slots.blank);
    data.append_copies(blank, 0, f - first);
  }
}

}  // namespace

std::vector<FeatureRule> cut_rules(const Schema& schema, const Options& options, CutOptions cut_options) {
  check_listed_features(options, schema.width());
  if (cut_options.max_bin != 0) check_max_bin(cut_options.max_bin);
  if (cut_options.max_bin > options.max_bin) {
    throw UsageError(message("cannot make {} bins from a sketch made for {}; sketch with the larger max_bin",
                             cut_options.max_bin, options.max_bin));
  }
  std::vector<FeatureRule> rules(schema.types.size());
  for (std::uint64_t f = 0; f < rules.size(); ++f) {
    rules[f] = schema.rule(f, options);
    if (rules[f].categorical) continue;
    if (cut_options.max_bin != 0) rules[f].max_bin = std::min(rules[f].max_bin, cut_options.max_bin);
  }
  return rules;
}

bool needs_no_additions(const Schema& schema, const Options& options, const ChosenBins& chosen) {
  return !schema.slots.in_use() && std::ranges::none_of(schema.types, &FeatureType::text) &&
         std::ranges::adjacent_find(chosen.offsets) == chosen.offsets.end() && !caps_categories(options) &&
         std::ranges::all_of(options.per_feature,
                             [](const FeatureOptions& own) { return own == FeatureOptions{own.feature, own.max_bin}; });
}

Cuts assemble_cuts(Schema schema, const Options& options, CutOptions cut_options, ChosenBins chosen, Ledger* ledger) {
  check_total_bins(chosen.offsets.back());
  // The chosen bins and the cuts. Strings are on their sketch's account.
  Charge charge(ledger);
  charge.raise_to(cuts_memory(schema.width(), 3 * schema.types.size(), 2 * chosen.offsets.back() + schema.width()));
  CutsData data;
  data.names = schema.names;
  data.missing = options.missing;
  data.absent = options.absent;
  data.index_base = options.index_base;
  data.max_bin = cut_options.max_bin == 0 ? options.max_bin : cut_options.max_bin;
  if (needs_no_additions(schema, options, chosen)) {
    data.keys_rise = std::ranges::all_of(chosen.features, &ChosenBins::Feature::is_exact);
    adopt_bins(data, schema, std::move(chosen));
  } else {
    data.reserve(schema.width(), most_bins_of(schema, options, chosen));
    data.texts = std::move(schema.texts);
    append_features(data, schema, options, chosen);
  }
  data.notes = std::move(schema.notes);
  return Cuts(std::move(data));
}

}  // namespace quantbin::detail
