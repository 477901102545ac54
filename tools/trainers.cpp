module;
#include <cstdint>
#include <quantbin/api/cuts_view.hpp>
#include <quantbin/api/error.hpp>
#include <quantbin/api/message.hpp>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "command.hpp"
#include "table_writer.hpp"
#include "text.hpp"

module quantbin.tool;

import quantbin;

namespace quantbin::tool {
namespace {

using detail::message;

std::string json_integers(const std::vector<std::uint32_t>& numbers) {
  return json_array(numbers, [](std::uint32_t number) { return std::to_string(number); });
}

/// What a trainer is given, and what is to be said about it.
struct Handover {
  std::string contents{};
  std::string parameters{};
  BridgeLosses losses{};
  std::vector<std::vector<float>> float_cuts{};  ///< Empty if the trainer reads doubles.
};

Handover hand_over(const Command& command, const Census& census) {
  const Cuts& cuts = census.cuts;
  if (command.to == "xgboost") {
    const XgboostAnchor anchor = to_xgboost(cuts);
    return {npy_header("<f4", anchor.rows, cuts.features()).append(bytes_of(anchor.values)),
            message(R"("tree_method": "hist", "max_bin": {})", anchor.max_bin), anchor.cuts.losses, anchor.cuts.values};
  }
  BridgeOptions options;
  for (std::uint32_t f = 0; f < cuts.features(); ++f) {
    if (census.missing[f] == 0) options.complete.push_back(f);
  }
  if (command.to == "catboost") {
    const CatboostBorders borders = to_catboost(cuts, options);
    return {borders.borders, R"("nan_mode": "Min")", borders.cuts.losses, borders.cuts.values};
  }
  const LightgbmBounds bounds = to_lightgbm(cuts, options);
  return {bounds.forced_bins,
          message(R"("forcedbins_filename": {}, "max_bin_by_feature": {}, "min_data_in_bin": 1, )"
                  R"("feature_pre_filter": false)",
                  json_string(command.output), json_integers(bounds.max_bin_by_feature)),
          bounds.losses};
}

std::string companion(const Command& command, const Census& census, const Handover& handover) {
  const Cuts& cuts = census.cuts;
  std::vector<std::uint32_t> categorical;
  std::vector<std::string> types;
  std::string features;
  for (std::uint32_t f = 0; f < cuts.features(); ++f) {
    const bool numeric = cuts.kind(f) == FeatureKind::numeric;
    if (!numeric) categorical.push_back(f);
    types.emplace_back(numeric ? "q" : "c");
    std::vector<Scalar> values = cuts.values(f);
    if (numeric && !handover.float_cuts.empty()) {
      values.assign(handover.float_cuts[f].begin(), handover.float_cuts[f].end());
    }
    features += message("{}\n    {{{}}}", f == 0 ? "" : ",", feature_members(cuts, f, values));
  }
  const auto name = [&](std::uint32_t feature) { return json_string(feature_name(cuts, feature)); };
  return message(R"({{
  "trainer": "{}",
  "parameters": {{{}}},
  "categorical": {},
  "feature_types": {},
  "missing": {},
  "absent": "{}",
  "merged": {},
  "not_finite": {},
  "labels": {},
  "features": [{}
  ]
}}
)",
                 command.to, handover.parameters, json_integers(categorical), json_array(types, json_string),
                 json_array(cuts.missing(), json_number), cuts.absent() == Absent::zero ? "zero" : "missing",
                 json_array(handover.losses.merged, name), json_array(handover.losses.not_finite, name),
                 json_labels(census.labels), features);
}

void warn_of(const Cuts& cuts, const std::vector<std::uint32_t>& features, std::string_view fault) {
  std::string names;
  for (const std::uint32_t f : features) names += message("{}\"{}\"", names.empty() ? "" : ", ", feature_name(cuts, f));
  if (!names.empty()) tell(message("warning: {}: {}", fault, names));
}

}  // namespace

void export_cuts(const Command& command) {
  Output output(command.output, command);
  const Census census = take_census(command.inputs.front(), command.quiet);
  const Handover handover = hand_over(command, census);
  output.write(handover.contents);
  if (command.output == "-") {
    tell("warning: names, categories and trainer parameters are written only beside a file, as PATH.json");
  } else {
    Output about(command.output + ".json", command);
    about.write(companion(command, census, handover));
    about.commit();
  }
  output.commit();
  const char* type = handover.float_cuts.empty() ? "LightGBM's doubles" : "float32";
  warn_of(census.cuts, handover.losses.merged, message("cuts merge in {}", type));
  warn_of(census.cuts, handover.losses.not_finite, message("cuts that are not finite in {} were left out", type));
}

}  // namespace quantbin::tool
