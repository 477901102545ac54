module;
#include <algorithm>
#include <map>
#include <numeric>
#include <optional>
#include <quantbin/api/batch.hpp>
#include <quantbin/api/message.hpp>
#include <quantbin/api/scalar.hpp>
#include <quantbin/api/summary.hpp>
#include <quantbin/host/runtime/bin_keys.hpp>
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

[[noreturn]] void refuse_weights(const Schema& schema, std::uint64_t slot) {
  throw DataError(message("the weights of {} add up to more than {}", schema.describe(slot), most_weight));
}

/// Adds the special categories to those of the data; both rise. If there are then more than `cap`, it keeps the special
/// ones and the heaviest, in order, follows them with the heaviest of the rest, and returns true. It asks for their
/// weights in order.
template <class Categories, class Category, class WeightOf>
bool choose_categories(Categories& categories, const std::vector<Category>& special, std::uint32_t cap,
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
  Categories kept;
  kept.reserve(cap);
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

/// A slot whose bins may be other than those that the rule chose, or that has settings to record.
struct Revision {
  std::uint64_t slot;
  FeatureType type;
  FeatureOptions settings{};
  std::optional<BinKeys> keys{};  ///< Nothing if the chosen ones stay.
};

/// Of `data`, it changes only the feature's own strings.
void revise_categories(Revision& revision, CutsData& data, const Schema& schema, const Options& options,
                       const FeatureOptions& own, const ChosenBins& chosen) {
  const std::uint64_t slot = revision.slot;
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
  KeyVector keys;
  bool pooled = false;
  if (type.text) {
    std::vector<std::string>& strings = data.texts.at(slot);
    host::sort_strings(strings);
    pooled = choose_categories(strings, own.special_words, cap, weight_of);
    if (const auto declared = schema.orders.find(slot); declared != schema.orders.end())
      follow_order(std::span(strings).first(strings.size() - (pooled ? 1 : 0)), declared->second);
    keys.resize(strings.size());
    std::iota(keys.begin(), keys.end(), std::uint64_t{0});
  } else {
    const std::span seen = host::keys_of(chosen, slot).lower;
    keys.assign(seen.begin(), seen.end());
    const ChosenBins::Feature& facts = chosen.features[slot];
    std::size_t bin = 0;
    pooled = choose_categories(keys, special_keys(own, type.domain), cap, [&](std::uint64_t key) {
      if (!facts.is_weighed) return weight_of(Scalar(key, type.domain));
      while (bin < seen.size() && seen[bin] < key) ++bin;
      return bin < seen.size() && seen[bin] == key ? chosen.weights[facts.first_weight + bin] : WeightSum();
    });
  }
  if (!std::ranges::equal(keys, host::keys_of(chosen, slot).lower)) revision.keys = BinKeys{keys, std::move(keys)};
  revision.settings.max_categories = pooled ? cap : 0;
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

/// The chosen bins of a numeric feature. One with no values gets a bin all the same.
host::KeySpans numeric_keys(const ChosenBins& chosen, std::uint64_t slot) {
  static constexpr std::uint64_t nan = Scalar().key;
  const host::KeySpans keys = host::keys_of(chosen, slot);
  return keys.lower.empty() ? host::KeySpans{{&nan, 1}, {&nan, 1}} : keys;
}

void revise_numbers(Revision& revision, const Schema& schema, const Options& options, const FeatureOptions& own,
                    const ChosenBins& chosen) {
  const bool has_values = !host::keys_of(chosen, revision.slot).lower.empty();
  const Domain given = revision.type.domain;
  // The cuts around special values were counted in this domain.
  const Domain domain = revision.type.domain =
      has_values || !own.special.empty() ? cuts_domain(own, given) : Scalar().domain;
  if (own.forced_cuts.empty() && own.special.empty()) return;
  host::KeySpans keys = numeric_keys(chosen, revision.slot);
  std::vector<std::uint64_t> widened;
  if (has_values && domain != given) {
    for (const std::span half : {keys.lower, keys.representatives}) {
      for (const std::uint64_t key : half) {
        const Crossing crossed = cross(key, given, domain);
        if (!crossed.exact)
          throw DataError(message("{} has integers that no double holds, and a special value that only one does",
                                  schema.describe(revision.slot)));
        widened.push_back(crossed.key);
      }
    }
    keys = {std::span(widened).first(widened.size() / 2), std::span(widened).last(widened.size() / 2)};
  }
  revision.keys = with_forced_cuts(keys.lower, keys.representatives, own, options.missing, domain);
}

/// Rising by slot.
std::vector<Revision> revisions_of(const Host& policy, CutsData& data, const Schema& schema, const Options& options,
                                   const ChosenBins& chosen) {
  std::vector<Revision> revisions;
  std::uint64_t work = 0;
  for (std::uint64_t slot = 0; slot < schema.types.size(); ++slot) {
    const FeatureType type = schema.types[slot];
    const std::uint64_t bins = chosen.offsets[slot + 1] - chosen.offsets[slot];
    const bool over_cap =
        type.kind == FeatureKind::categorical && options.max_categories != 0 && bins > options.max_categories;
    if (!type.text && !over_cap && options_of(options.per_feature, schema.feature_in(slot)) == nullptr) continue;
    revisions.push_back({slot, type});
    work += 512 + 8 * (type.text ? data.texts[slot].size() : bins);
  }
  host::for_each_index(policy, revisions.size(), work, [&](std::uint64_t index) {
    Revision& revision = revisions[index];
    const bool categorical = revision.type.kind == FeatureKind::categorical;
    FeatureOptions own = settings_for(schema, options, revision.slot);
    // A column with no values passes for one of numbers, whatever it was meant to hold.
    if (categorical || !host::keys_of(chosen, revision.slot).lower.empty())
      check_settings(schema, options, own, revision.slot);
    categorical ? revise_categories(revision, data, schema, options, own, chosen)
                : revise_numbers(revision, schema, options, own, chosen);
    revision.settings.feature = schema.feature_in(revision.slot);
    revision.settings.missing = std::move(own.missing);
    revision.settings.missing_words = std::move(own.missing_words);
  });
  return revisions;
}

void add_stats(CutsData& data, const Schema& schema, const ChosenBins& chosen) {
  const std::uint64_t width = schema.width();
  if (!schema.slots.in_use()) data.stats.values.reserve(width);
  for (std::uint64_t first = 0, last = 0; first < width; first = last) {
    const std::uint64_t slot = schema.slot_of(first);
    while (last < width && schema.slot_of(last) == slot) ++last;
    // Each feature's least key is a cache miss.
    __builtin_prefetch(chosen.representatives.data() + chosen.offsets[std::min(slot + 16, schema.types.size())]);
    data.stats.append(checked_stats(schema, chosen, slot), last - first);
  }
}

/// Adds the features' types, keys and settings.
void add_bins(const Host& policy, CutsData& data, const Schema& schema, ChosenBins& chosen,
              std::span<Revision> revisions) {
  std::vector<Revision*> revision_of(revisions.empty() ? 0 : schema.types.size());
  for (Revision& revision : revisions) revision_of[revision.slot] = &revision;
  const auto revision_in = [&](std::uint64_t slot) { return revisions.empty() ? nullptr : revision_of[slot]; };
  const auto keys_of = [&](std::uint64_t feature) -> host::KeySpans {
    const std::uint64_t slot = schema.slot_of(feature);
    if (const Revision* own = revision_in(slot); own != nullptr && own->keys)
      return {own->keys->lower, own->keys->representatives};
    return schema.types[slot].kind == FeatureKind::numeric ? numeric_keys(chosen, slot) : host::keys_of(chosen, slot);
  };
  const std::uint64_t width = schema.width();
  data.reserve(width, 0);
  std::uint64_t bins = 0;
  for (std::uint64_t feature = 0; feature < width; ++feature) {
    const std::uint64_t slot = schema.slot_of(feature);
    check_total_bins(bins += keys_of(feature).lower.size());
    data.offsets.push_back(static_cast<std::uint32_t>(bins));
    FeatureType& type = data.types.emplace_back(schema.types[slot]);
    if (Revision* own = revision_in(slot)) {
      type = own->type;
      if (own->settings != FeatureOptions{feature}) data.settings.push_back(std::move(own->settings));
    } else if (type.kind == FeatureKind::numeric && chosen.offsets[slot] == chosen.offsets[slot + 1]) {
      type.domain = Scalar().domain;
    }
  }
  const auto has_keys = [](const Revision& own) { return own.keys.has_value(); };
  if (schema.slots.in_use() || bins != chosen.offsets.back() || std::ranges::any_of(revisions, has_keys)) {
    host::join_keys(policy, data, keys_of);
  } else {
    data.keys_rise = std::ranges::all_of(chosen.features, &ChosenBins::Feature::is_exact);
    data.lower = std::move(chosen.lower);
    data.representatives = std::move(chosen.representatives);
  }
  host::for_each_index(policy, width, 16 * width, [&](std::uint64_t feature) {
    if (data.types[feature].kind == FeatureKind::numeric) data.lower[data.offsets[feature]] = 0;
  });
}

/// `data` has the schema's strings and notes.
Cuts complete_cuts(const Host& policy, CutsData data, const Schema& schema, const Options& options,
                   CutOptions cut_options, ChosenBins chosen) {
  check_total_bins(chosen.offsets.back());
  // The chosen bins and the cuts. Strings are on their sketch's account.
  Charge charge(policy.ledger());
  charge.raise_to(cuts_memory(schema.width(), 3 * schema.types.size(), 2 * chosen.offsets.back() + schema.width()));
  data.names = schema.names;
  data.missing = options.missing;
  data.absent = options.absent;
  data.index_base = options.index_base;
  data.max_bin = cut_options.max_bin == 0 ? options.max_bin : cut_options.max_bin;
  add_stats(data, schema, chosen);
  std::vector<Revision> revisions = revisions_of(policy, data, schema, options, chosen);
  add_bins(policy, data, schema, chosen, revisions);
  return Cuts(std::move(data), &policy);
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

Cuts assemble_cuts(const Host& policy, const Schema& schema, const Options& options, CutOptions cut_options,
                   ChosenBins chosen) {
  CutsData data;
  data.texts = schema.texts;
  data.notes = schema.notes;
  return complete_cuts(policy, std::move(data), schema, options, cut_options, std::move(chosen));
}

Cuts assemble_cuts(const Host& policy, Schema&& schema, const Options& options, CutOptions cut_options,
                   ChosenBins chosen) {
  CutsData data;
  data.texts = std::move(schema.texts);
  data.notes = std::move(schema.notes);
  return complete_cuts(policy, std::move(data), schema, options, cut_options, std::move(chosen));
}

}  // namespace quantbin::detail
