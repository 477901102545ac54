// Every JSON document that the tool writes. The text is ASCII: bytes that are not UTF-8 become U+FFFD. Numbers read
// back exactly, and one that is not finite is a string, such as "inf".

module;
#include <charconv>
#include <cmath>
#include <nlohmann/json.hpp>
#include <span>
#include <string_view>
#include <utility>

#include "command.hpp"
#include "text.hpp"

module quantbin.tool;

import quantbin;

namespace quantbin::tool {
namespace {

using Json = nlohmann::ordered_json;

/// The library's digits read back exactly, but are not always the fewest: it writes 0.001298 as 0.0012979999999999999.
std::string to_text(const Json& json, int indent = -1) {
  const std::string dumped = json.dump(indent, ' ', true, Json::error_handler_t::replace);
  std::string text;
  bool in_string = false;
  for (const char *at = dumped.data(), *end = at + dumped.size(); at != end;) {
    double number = 0;
    const char* next = in_string ? at : std::from_chars(at, end, number).ptr;
    if (next == at) next += *at == '\\' ? 2 : 1;
    in_string = in_string != (*at == '"');
    const std::string_view token(std::exchange(at, next), next);
    text += token.size() > 16 && number != std::floor(number) ? formatted("{}", number) : std::string(token);
  }
  return text;
}

/// A float is written as the double that equals it, since that is what readers parse.
Json to_json(Scalar value) {
  if (value.domain == Domain::u64) return value.as<std::uint64_t>();
  if (value.domain != Domain::f32 && value.domain != Domain::f64) return value.as<std::int64_t>();
  if (value.is_nan()) return "nan";
  const auto number = value.as<double>();
  if (std::isinf(number)) return number < 0 ? "-inf" : "inf";
  return number;
}

template <class Range>
Json numbers_json(const Range& numbers) {
  Json::array_t array;
  array.reserve(numbers.size());
  for (const Scalar number : numbers) array.push_back(to_json(number));
  return array;
}

Json to_json(std::span<const LabelInfo> labels) {
  Json array = Json::array();
  for (const LabelInfo& label : labels) {
    Json& json = array.emplace_back();
    json["name"] = label.name;
    if (!label.classes.empty()) json["classes"] = label.classes;
  }
  return array;
}

/// An `ordered_json` copies its members each time that it grows, so this one starts with room for all.
Json object_for(std::size_t members) {
  Json json = Json::object();
  json.get_ref<Json::object_t&>().reserve(members);
  return json;
}

/// `notes` are null unless it is for a trainer.
Json feature_json(const Cuts& cuts, std::uint32_t feature, const TrainerNotes* notes) {
  const bool numeric = cuts.kind(feature) == FeatureKind::numeric;
  Json json = object_for(7);
  json["name"] = feature_name(cuts, feature);
  json["kind"] = numeric ? "numeric" : "categorical";
  json["bins"] = cuts.bins(feature);
  Json values = cuts.type(feature).text ? Json(cuts.strings(feature)) : numbers_json(cuts.values(feature));
  if (cuts.pooled(feature)) values.erase(values.size() - 1);  // The last bin has no one category.
  if (numeric && notes != nullptr && !notes->float_cuts.empty()) values = numbers_json(notes->float_cuts[feature]);
  json[numeric ? "cuts" : "categories"] = std::move(values);
  if (notes != nullptr && !numeric && cuts.bins(feature) != 0) json["codes"] = category_codes(cuts, feature);
  if (cuts.pooled(feature)) json["pooled"] = true;
  if (cuts.time_kind(feature) != TimeKind::none) json["unit"] = "ns";
  for (const Scalar& value : cuts.missing(feature)) json["missing_values"].push_back(to_json(value));
  for (const std::string& word : cuts.missing_words(feature)) json["missing_values"].push_back(word);
  return json;
}

Json parameters_of(const Command& command, const TrainerNotes& notes) {
  Json json = Json::object();
  if (command.to == "xgboost") {
    json["tree_method"] = "hist";
    json["max_bin"] = notes.max_bin;
  } else if (command.to == "lightgbm") {
    json["forcedbins_filename"] = command.output;
    json["max_bin_by_feature"] = notes.max_bin_by_feature;
    json["min_data_in_bin"] = 1;
    json["feature_pre_filter"] = false;
  } else if (command.to == "catboost") {
    json["nan_mode"] = "Min";
  }
  return json;
}

}  // namespace

std::string labels_json(std::span<const LabelInfo> labels) { return to_text(to_json(labels)); }

std::string inspect_json(const FileCounts& table, std::span<const std::uint32_t> features) {
  Json json = object_for(3);
  json["rows"] = table.rows;
  Json& all = json["features"] = Json::array();
  for (const std::uint32_t f : features) {
    Json& own = all.emplace_back(feature_json(table.cuts, f, nullptr));
    own["counts"] = table.is_sketch ? Json() : Json(of_feature(table.counts, table.cuts, f));
    own["missing"] = table.missing[f];
    own["rank_error"] = table.cuts.stats(f).rank_error;
  }
  if (!table.labels.empty()) json["labels"] = to_json(table.labels);
  return to_text(json) + '\n';
}

std::string compare_json(const BinCounts& reference, const BinCounts& now, std::span<const double> psi,
                         std::span<const std::uint32_t> features) {
  Json json = object_for(3);
  json["rows"] = now.rows;
  json["reference_rows"] = reference.rows;
  Json& all = json["features"] = Json::array();
  for (const std::uint32_t f : features) {
    const auto if_known = [f](const std::vector<std::uint64_t>& counts) {
      return counts.empty() ? Json() : Json(counts[f]);
    };
    Json& own = all.emplace_back(object_for(12));
    own["name"] = feature_name(reference.cuts, f);
    own["psi"] = psi[f];
    own["missing"] = now.missing[f];
    own["unseen"] = now.unseen[f];
    own["counts"] = of_feature(now.counts, now.cuts, f);
    own["below"] = if_known(now.below);
    own["above"] = if_known(now.above);
    own["reference_below"] = if_known(reference.below);
    own["reference_above"] = if_known(reference.above);
    own["reference_missing"] = reference.missing[f];
    own["reference_unseen"] = reference.unseen[f];
    own["reference_counts"] = of_feature(reference.counts, reference.cuts, f);
  }
  return to_text(json) + '\n';
}

std::string trainer_json(const Command& command, const Cuts& cuts, std::span<const LabelInfo> labels,
                         const TrainerNotes& notes) {
  const auto names_of = [&](const std::vector<std::uint32_t>& features) {
    Json names = Json::array();
    for (const std::uint32_t f : features) names.push_back(feature_name(cuts, f));
    return names;
  };
  Json json = object_for(10);
  json["trainer"] = command.to;
  json["parameters"] = parameters_of(command, notes);
  json["categorical"] = Json::array();
  json["feature_types"] = Json::array();
  json["missing"] = numbers_json(cuts.missing());
  json["absent"] = cuts.absent() == Absent::zero ? "zero" : "missing";
  json["merged"] = names_of(notes.losses.merged);
  json["not_finite"] = names_of(notes.losses.not_finite);
  json["labels"] = to_json(labels);
  for (std::uint32_t f = 0; f < cuts.features(); ++f) {
    const bool numeric = cuts.kind(f) == FeatureKind::numeric;
    if (!numeric) json["categorical"].push_back(f);
    json["feature_types"].push_back(numeric ? "q" : "c");
    json["features"].push_back(feature_json(cuts, f, &notes));
  }
  return to_text(json, 2) + '\n';
}

}  // namespace quantbin::tool
