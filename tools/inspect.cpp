module;
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <numeric>
#include <quantbin/api/cuts_view.hpp>
#include <quantbin/api/error.hpp>
#include <quantbin/api/message.hpp>
#include <span>
#include <string>
#include <vector>

#include "command.hpp"
#include "text.hpp"

module quantbin.tool;

import quantbin;

namespace quantbin::tool {
namespace {

using detail::message;

constexpr std::size_t picture_width = 20;
constexpr std::size_t name_width = 28;

/// A histogram over the feature's range, in equal steps. A bin's weight is spread up to the next cut, unless the
/// bin is likely to hold a single value.
std::vector<double> density(const Cuts& cuts, std::uint32_t feature, std::span<const double> weights) {
  std::vector<double> starts;
  starts.reserve(weights.size() + 1);
  for (std::uint32_t bin = 0; bin < weights.size(); ++bin) {
    starts.push_back(cuts.view().representative(feature, bin).as<double>() / 2);  // Halved: differences stay finite.
  }
  starts.push_back(cuts.stats(feature).maximum.as<double>() / 2);
  std::vector<double> finite = starts;
  std::erase_if(finite, [](double value) { return !std::isfinite(value); });
  if (finite.empty()) return {};
  const double low = finite.front();
  const double range = finite.back() - low;
  constexpr auto width = static_cast<double>(picture_width);
  const auto place = [&](double value) {
    return range > 0 && !std::isnan(value) ? std::clamp((value - low) / range, 0.0, 1.0) * width : 0.0;
  };
  const double even = std::reduce(weights.begin(), weights.end()) / static_cast<double>(weights.size());
  std::vector<double> heights(picture_width);
  for (std::size_t bin = 0; bin < weights.size(); ++bin) {
    const double from = place(starts[bin]);
    const double to = place(starts[bin + 1]);
    const std::size_t first = std::min(static_cast<std::size_t>(from), picture_width - 1);
    if (weights.size() < cuts.max_bin() || weights[bin] > 2 * even || to <= from) {
      heights[first] += weights[bin];
      continue;
    }
    for (std::size_t cell = first; static_cast<double>(cell) < to; ++cell) {
      const auto edge = static_cast<double>(cell);
      heights[cell] += weights[bin] * (std::min(to, edge + 1) - std::max(from, edge)) / (to - from);
    }
  }
  return heights;
}

std::string picture(const Census& census, std::uint32_t feature) {
  const std::span<const double> weights = census.weights_of(feature);
  if (census.cuts.kind(feature) == FeatureKind::numeric) return sparkline(density(census.cuts, feature, weights));
  std::vector<double> heights(std::min(weights.size(), picture_width));
  for (std::size_t bin = 0; bin < weights.size(); ++bin) heights[bin * heights.size() / weights.size()] += weights[bin];
  return sparkline(heights);
}

std::string brief(Scalar value) {
  if (value.is_nan()) return "";
  return detail::is_floating(value.domain) ? message("{:.6g}", value.as<double>()) : to_string(value);
}

std::string category(const Cuts& cuts, std::uint32_t feature, std::uint32_t bin, std::size_t width) {
  if (cuts.type(feature).text) return printable(cuts.strings(feature)[bin], width);
  return to_string(cuts.view().representative(feature, bin));
}

std::string label_lines(std::span<const LabelInfo> labels) {
  constexpr std::size_t most_shown = 20;
  std::string lines;
  for (const LabelInfo& label : labels) {
    lines += label.name.empty() ? "label" : "label " + printable(label.name, name_width);
    for (std::size_t code = 0; code < std::min(label.classes.size(), most_shown); ++code) {
      lines += message("{} {} = {}", code == 0 ? ":" : ",", printable(label.classes[code], name_width), code);
    }
    lines += label.classes.size() > most_shown ? ", ...\n" : "\n";
  }
  return lines;
}

std::string feature_table(const Census& census) {
  const Cuts& cuts = census.cuts;
  std::vector<TableRow> rows{{"#", "feature", "kind", "bins", "missing", "min", "max", "error", "distribution"}};
  for (std::uint32_t f = 0; f < cuts.features(); ++f) {
    const FeatureStats& stats = cuts.stats(f);
    const bool text = cuts.type(f).text && cuts.bins(f) != 0;
    rows.push_back({std::to_string(f), printable(feature_name(cuts, f), name_width), kind_name(cuts, f),
                    with_commas(cuts.bins(f)), with_commas(census.missing[f]),
                    text ? category(cuts, f, 0, 12) : brief(stats.minimum),
                    text ? category(cuts, f, cuts.bins(f) - 1, 12) : brief(stats.maximum),
                    stats.rank_error == 0 ? "0" : percent(stats.rank_error), picture(census, f)});
  }
  return message("{}{}, {}, {}\n{}\n{}", census.is_sketch ? "A sketch of " : "", counted(census.rows, "row"),
                 counted(cuts.features(), "feature"), counted(cuts.total_bins(), "bin"), label_lines(census.labels),
                 aligned(rows, "rllrrrrrl"));
}

std::string bin_table(const Census& census, std::uint32_t feature) {
  const Cuts& cuts = census.cuts;
  const bool numeric = cuts.kind(feature) == FeatureKind::numeric;
  const std::span<const double> weights = census.weights_of(feature);
  const double tallest = weights.empty() ? 0 : std::ranges::max(weights);
  std::vector<TableRow> rows{
      {"bin", numeric ? "from" : "category", numeric ? "below" : "", census.is_sketch ? "weight (about)" : "rows"}};
  for (std::uint32_t bin = 0; bin < weights.size(); ++bin) {
    TableRow row{std::to_string(bin), "", "", "", tallest > 0 ? bar(weights[bin] / tallest, 40) : ""};
    if (numeric) {
      const BinBounds bounds = cuts.view().bounds(feature, bin);
      row[1] = to_string(bounds.lower);
      row[2] = to_string(bounds.upper);
    } else {
      row[1] = category(cuts, feature, bin, 40);
    }
    if (!census.is_sketch) {
      row[3] = with_commas(census.counts[cuts.offsets()[feature] + bin]);
    } else if (tallest > 0) {
      row[3] = message("{:.6g}", weights[bin]);
    }
    rows.push_back(row);
  }
  return message("{}: {}, {}, {} missing of {}, rank error at most {}\n\n{}", printable(feature_name(cuts, feature)),
                 kind_name(cuts, feature), counted(weights.size(), "bin"), with_commas(census.missing[feature]),
                 counted(census.rows, "row"), percent(cuts.stats(feature).rank_error),
                 aligned(rows, numeric ? "rrrrl" : "rlrrl"));
}

std::string feature_json(const Census& census, std::uint32_t feature) {
  const Cuts& cuts = census.cuts;
  const std::string counts =
      census.is_sketch ? "null"
                       : json_array(std::span(census.counts).subspan(cuts.offsets()[feature], cuts.bins(feature)),
                                    [](std::uint64_t count) { return std::to_string(count); });
  return message(R"({{{}, "counts": {}, "missing": {}, "rank_error": {}}})",
                 feature_members(cuts, feature, cuts.values(feature)), counts, census.missing[feature],
                 cuts.stats(feature).rank_error);
}

std::uint32_t find_feature(const Cuts& cuts, const std::string& wanted) {
  for (std::uint32_t f = 0; f < cuts.features(); ++f) {
    if (feature_name(cuts, f) == wanted) return f;
  }
  for (std::uint32_t f = 0; f < cuts.features(); ++f) {
    if (std::to_string(f) == wanted) return f;
  }
  throw UsageError(message("--feature: there is no feature \"{}\"; give a name, or a position from 0 to {}", wanted,
                           cuts.features() - 1));
}

}  // namespace

void run_inspect(const Command& command) {
  const Census census = take_census(command.inputs.front(), command.quiet);
  const std::uint32_t first = command.feature ? find_feature(census.cuts, *command.feature) : 0;
  const std::uint32_t end = command.feature ? first + 1 : census.cuts.features();
  if (!command.json) {
    print(command.feature ? bin_table(census, first) : feature_table(census));
    return;
  }
  std::string json = message(R"({{"rows": {}, "features": [)", census.rows);
  for (std::uint32_t f = first; f < end; ++f) json += (f == first ? "\n  " : ",\n  ") + feature_json(census, f);
  json += census.labels.empty() ? "\n]" : "\n], \"labels\": " + json_labels(census.labels);
  print(json + "}\n");
}

}  // namespace quantbin::tool
