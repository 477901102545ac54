module;
#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <optional>
#include <quantbin/api/batch.hpp>
#include <quantbin/api/message.hpp>
#include <quantbin/api/scalar.hpp>
#include <quantbin/api/summary.hpp>
#include <span>
#include <string>
#include <utility>
#include <vector>

module quantbin.sketch;

import quantbin.core;

namespace quantbin::detail {
namespace {

/// The key that a special value has in the domain, if it has one.
std::optional<std::uint64_t> special_key(Scalar value, Domain domain) {
  const MissingKeys keys = missing_keys({&value, 1});
  return keys.count(domain) == 0 ? std::nullopt : std::optional(keys.keys[static_cast<int>(domain)][0]);
}

/// A number with few digits, well inside a bin of floats that no known value is in. Trainers that read another type
/// would take one at the bin's very edge for a value of its neighbour.
std::optional<std::uint64_t> round_key_within(std::uint64_t first, std::uint64_t last, Domain domain) {
  auto low = Scalar(first, domain).as<double>();
  auto high = Scalar(last, domain).as<double>();
  if (std::isinf(low)) low = high - std::max(std::abs(high), 2.0);
  if (std::isinf(high)) high = low + std::max(std::abs(low), 2.0);
  for (int digits = 0; digits < 17; ++digits) {
    std::array<char, 32> text{};
    const char* end =
        std::to_chars(text.begin(), text.end(), low / 2 + high / 2, std::chars_format::scientific, digits).ptr;
    const std::optional<Scalar> number = parse_scalar({text.cbegin(), end});
    const std::optional<std::uint64_t> key = number ? special_key(*number, domain) : std::nullopt;
    if (key && *key > first && *key < last) return key;
  }
  return std::nullopt;
}

}  // namespace

FeatureOptions settings_for(const Schema& schema, const Options& options, std::uint64_t slot) {
  const FeatureOptions* listed = options_of(options.per_feature, schema.feature_in(slot));
  if (listed == nullptr) return {};
  FeatureOptions own = *listed;
  if (schema.types[slot].text) {
    for (const Scalar& number : std::exchange(own.special, {})) own.special_words.push_back(to_string(number));
    std::ranges::sort(own.special_words);
    own.missing.clear();
    return own;
  }
  std::erase_if(own.missing_words, [](const std::string& word) { return parse_scalar(word).has_value(); });
  std::erase_if(own.special_words, [&](const std::string& word) {
    const std::optional<Scalar> number = parse_scalar(word);
    if (number) own.special.insert(std::upper_bound(own.special.begin(), own.special.end(), *number), *number);
    return number.has_value();
  });
  return own;
}

void check_time_settings(const BatchView& batch, const Options& options) {
  for (const FeatureOptions& own : options.per_feature) {
    if (own.feature >= batch.columns.size()) break;
    const ColumnView& column = batch.columns[own.feature];
    if (column.time == TimeKind::none || column.tick == 1) continue;
    for (const std::vector<Scalar>* values : {&own.forced_cuts, &own.special, &own.missing}) {
      for (const Scalar& value : *values) {
        if (value == 0 || is_same_kind(value.time, column.time)) continue;
        throw UsageError(message("{} holds {}, but its setting {} is not one; give it as a std::chrono value",
                                 describe_feature(batch.names, own.feature), kind_name(false, column.time),
                                 to_string(value)));
      }
    }
  }
}

std::vector<std::uint64_t> special_keys(const FeatureOptions& own, Domain domain) {
  std::vector<std::uint64_t> keys;
  for (const Scalar& value : own.special) {
    if (const std::optional<std::uint64_t> key = special_key(value, domain)) keys.push_back(*key);
  }
  return keys;
}

Domain cuts_domain(const FeatureOptions& own, Domain domain) {
  return is_floating(domain) || special_keys(own, domain).size() == own.special.size() ? domain : Domain::f64;
}

std::vector<std::uint64_t> forced_keys(const FeatureOptions& own, Domain domain) {
  std::vector<std::uint64_t> keys;
  for (const Scalar& cut : own.forced_cuts) {
    if (std::uint64_t key = 0; meet_up(cut.key, cut.domain, domain, key)) keys.push_back(key);
  }
  for (const Scalar& value : own.special) {
    std::uint64_t first = 0;
    if (!special_key(value, domain) || !meet_up(value.key, value.domain, domain, first)) continue;
    keys.push_back(first);
    const std::uint64_t last = meet(value.key, value.domain, domain).key;
    if (last != highest_key(domain)) keys.push_back(last + 1);
  }
  std::erase(keys, lowest_key(domain));
  std::ranges::sort(keys);
  keys.erase(std::ranges::unique(keys).begin(), keys.end());
  return keys;
}

BinKeys with_forced_cuts(std::span<const std::uint64_t> lower, std::span<const std::uint64_t> representatives,
                         const FeatureOptions& own, std::span<const Scalar> missing, Domain domain) {
  const std::vector<std::uint64_t> keys = forced_keys(own, domain);
  std::vector<Scalar> all_missing(missing.begin(), missing.end());
  all_missing.insert(all_missing.end(), own.missing.begin(), own.missing.end());
  const MissingKeys skipped = missing_keys(all_missing);
  std::vector<std::uint64_t> special = special_keys(own, domain);
  std::ranges::sort(special);
  BinKeys bins{KeyVector(lower.size() + keys.size()), {}};
  bins.lower.front() = 0;
  const auto end = std::ranges::set_union(lower.subspan(1), keys, bins.lower.begin() + 1).out;
  bins.lower.erase(std::unique(bins.lower.begin() + 1, end), bins.lower.end());
  bins.representatives.reserve(bins.lower.size());
  auto old = representatives.begin();
  for (std::size_t bin = 0; bin < bins.lower.size(); ++bin) {
    const std::uint64_t last_key = bin + 1 < bins.lower.size() ? bins.lower[bin + 1] - 1 : highest_key(domain);
    while (old != representatives.end() && *old < bins.lower[bin]) ++old;
    const bool inside = old != representatives.end() && *old <= last_key;
    const std::uint64_t first_key = bin == 0 ? lowest_key(domain) : bins.lower[bin];
    std::uint64_t from = bin == 0 ? last_key : first_key;
    if (!inside && is_floating(domain) && (bin == 0 || std::ranges::binary_search(special, first_key - 1))) {
      from = round_key_within(first_key, last_key, domain).value_or(from);
    }
    bins.representatives.push_back(inside ? *old
                                          : skipped.first_present(from, bin == 0 ? first_key : last_key, domain));
  }
  return bins;
}

}  // namespace quantbin::detail
