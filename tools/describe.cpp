module;
#include <cmath>
#include <cstdint>
#include <quantbin/api/cuts_view.hpp>
#include <quantbin/api/message.hpp>
#include <span>
#include <string>
#include <vector>

#include "text.hpp"

module quantbin.tool;

import quantbin;

namespace quantbin::tool {

std::string feature_name(const Cuts& cuts, std::uint32_t feature) {
  return cuts.names().empty() ? "f" + std::to_string(feature) : cuts.names()[feature];
}

const char* kind_name(const Cuts& cuts, std::uint32_t feature) {
  return cuts.kind(feature) == FeatureKind::numeric ? "numeric" : "categorical";
}

std::string json_number(Scalar value) {
  if (!detail::is_floating(value.domain)) return to_string(value);
  // A float is written as the double that equals it, and a whole one with a point, so that readers which
  // parse doubles and unbounded integers get the very number.
  const auto number = value.as<double>();
  const std::string digits = to_string(number);
  if (!std::isfinite(number)) return json_string(digits);
  return digits.find_first_of(".e") == std::string::npos ? digits + ".0" : digits;
}

std::string feature_members(const Cuts& cuts, std::uint32_t feature, std::span<const Scalar> values) {
  return detail::message(
      R"("name": {}, "kind": "{}", "bins": {}, "{}": {})", json_string(feature_name(cuts, feature)),
      kind_name(cuts, feature), cuts.bins(feature), cuts.kind(feature) == FeatureKind::numeric ? "cuts" : "categories",
      cuts.type(feature).text ? json_array(cuts.strings(feature), json_string) : json_array(values, json_number));
}

std::string json_labels(std::span<const LabelInfo> labels) {
  return json_array(labels, [](const LabelInfo& label) {
    const std::string classes =
        label.classes.empty() ? "" : R"(, "classes": )" + json_array(label.classes, json_string);
    return detail::message(R"({{"name": {}{}}})", json_string(label.name), classes);
  });
}

}  // namespace quantbin::tool
