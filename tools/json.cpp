#include "json.hpp"

#include <charconv>
#include <cmath>
#include <nlohmann/json.hpp>
#include <string_view>
#include <utility>

#include "text.hpp"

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

Json to_json(const std::string& text) { return text; }
Json to_json(std::uint64_t count) { return count; }
Json to_json(std::uint32_t count) { return count; }
Json to_json(const Label& label);
Json to_json(const FeatureBins& feature);
Json to_json(const FeatureCounts& counted);
Json to_json(const FeatureDrift& drift);

template <class Range>
Json array_of(const Range& elements) {
  Json::array_t array;
  array.reserve(elements.size());
  for (const auto& element : elements) array.push_back(to_json(element));
  return array;
}

Json to_json(const Label& label) {
  Json json;
  json["name"] = label.name;
  if (!label.classes.empty()) json["classes"] = array_of(label.classes);
  return json;
}

/// An `ordered_json` copies its members each time that it grows, so this one starts with room for all.
Json object_for(std::size_t members) {
  Json json = Json::object();
  json.get_ref<Json::object_t&>().reserve(members);
  return json;
}

Json to_json(const FeatureBins& feature) {
  Json json = object_for(7);
  json["name"] = feature.name;
  json["kind"] = feature.numeric ? "numeric" : "categorical";
  json["bins"] = feature.bins;
  json[feature.numeric ? "cuts" : "categories"] =
      feature.strings.empty() ? array_of(feature.values) : array_of(feature.strings);
  if (!feature.codes.empty()) json["codes"] = feature.codes;
  if (feature.pooled) json["pooled"] = true;
  if (feature.is_time) json["unit"] = "ns";
  for (const Scalar& value : feature.missing) json["missing_values"].push_back(to_json(value));
  for (const std::string& word : feature.missing_words) json["missing_values"].push_back(word);
  return json;
}

Json to_json(const FeatureCounts& counted) {
  Json json = to_json(counted.feature);
  json["counts"] = counted.counts ? array_of(*counted.counts) : Json();
  json["missing"] = counted.missing;
  json["rank_error"] = counted.rank_error;
  return json;
}

Json to_json(const FeatureDrift& drift) {
  const auto if_known = [](std::optional<std::uint64_t> count) { return count ? Json(*count) : Json(); };
  Json json = object_for(12);
  json["name"] = drift.name;
  json["psi"] = drift.psi;
  json["missing"] = drift.now.missing;
  json["unseen"] = drift.now.unseen;
  json["counts"] = array_of(drift.now.counts);
  json["below"] = if_known(drift.now.below);
  json["above"] = if_known(drift.now.above);
  json["reference_below"] = if_known(drift.reference.below);
  json["reference_above"] = if_known(drift.reference.above);
  json["reference_missing"] = drift.reference.missing;
  json["reference_unseen"] = drift.reference.unseen;
  json["reference_counts"] = array_of(drift.reference.counts);
  return json;
}

Json parameters_of(const TrainerNotes& notes) {
  Json json = Json::object();
  if (notes.trainer == "xgboost") {
    json["tree_method"] = "hist";
    json["max_bin"] = notes.max_bin;
  } else if (notes.trainer == "lightgbm") {
    json["forcedbins_filename"] = notes.bounds_path;
    json["max_bin_by_feature"] = array_of(notes.max_bin_by_feature);
    json["min_data_in_bin"] = 1;
    json["feature_pre_filter"] = false;
  } else if (notes.trainer == "catboost") {
    json["nan_mode"] = "Min";
  }
  return json;
}

}  // namespace

std::string labels_json(std::span<const Label> labels) { return to_text(array_of(labels)); }

std::string inspect_json(std::uint64_t rows, std::span<const FeatureCounts> features, std::span<const Label> labels) {
  Json json = object_for(3);
  json["rows"] = rows;
  json["features"] = array_of(features);
  if (!labels.empty()) json["labels"] = array_of(labels);
  return to_text(json) + '\n';
}

std::string compare_json(std::uint64_t rows, std::uint64_t reference_rows, std::span<const FeatureDrift> features) {
  Json json = object_for(3);
  json["rows"] = rows;
  json["reference_rows"] = reference_rows;
  json["features"] = array_of(features);
  return to_text(json) + '\n';
}

std::string trainer_json(const TrainerNotes& notes) {
  const auto names_of = [&](const std::vector<std::uint32_t>& features) {
    Json names = Json::array();
    for (const std::uint32_t f : features) names.push_back(notes.features[f].name);
    return names;
  };
  Json categorical = Json::array();
  Json types = Json::array();
  for (std::size_t f = 0; f < notes.features.size(); ++f) {
    if (!notes.features[f].numeric) categorical.push_back(f);
    types.push_back(notes.features[f].numeric ? "q" : "c");
  }
  Json json = object_for(10);
  json["trainer"] = notes.trainer;
  json["parameters"] = parameters_of(notes);
  json["categorical"] = std::move(categorical);
  json["feature_types"] = std::move(types);
  json["missing"] = array_of(notes.missing);
  json["absent"] = notes.absent_is_zero ? "zero" : "missing";
  json["merged"] = names_of(notes.merged);
  json["not_finite"] = names_of(notes.not_finite);
  json["labels"] = array_of(notes.labels);
  json["features"] = array_of(notes.features);
  return to_text(json, 2) + '\n';
}

}  // namespace quantbin::tool
