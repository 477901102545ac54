// The `inspect` command: counts the rows in a stored file's bins, and shows them.

module;
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <functional>
#include <memory>
#include <numeric>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "command.hpp"
#include "progress.hpp"
#include "text.hpp"

module quantbin.tool;

import quantbin;

namespace quantbin::tool {
namespace {

constexpr std::size_t picture_width = 20;
constexpr std::size_t name_width = 28;

FileCounts count_pages(const PagedQuantizedMatrix& matrix, bool quiet) {
  FileCounts table{.cuts = matrix.cuts(), .rows = matrix.rows()};
  table.labels.assign(matrix.label_infos().begin(), matrix.label_infos().end());
  for (const KeptInfo& kept : matrix.kept_infos()) table.kept.push_back(kept.name);
  BinCounts counted = count_with_progress(matrix, quiet);
  table.counts = std::move(counted.counts);
  table.missing = std::move(counted.missing);
  std::ranges::transform(table.missing, counted.unseen, table.missing.begin(), std::plus());
  table.weights.assign(table.counts.begin(), table.counts.end());
  return table;
}

FileCounts estimate(const SketchSnapshot& sketch) {
  FileCounts table{.cuts = make_cuts(Sketch<Host>(Host(), sketch)), .rows = sketch.rows(), .is_sketch = true};
  const Cuts& cuts = table.cuts;
  table.weights.resize(cuts.total_bins());
  for (std::uint32_t f = 0; f < cuts.features(); ++f) {
    table.missing.push_back(table.rows - std::min(cuts.stats(f).present, table.rows));
    if (cuts.type(f).text) continue;
    double above = sketch.summaries().weight(f);
    for (std::uint32_t bin = cuts.bins(f); bin-- > 0;) {
      const RankBounds rank =
          bin == 0 ? RankBounds{0, 0} : sketch.summaries().rank(f, cuts.view().bounds(f, bin).lower);
      const double below = std::min((rank.lower + rank.upper) / 2, above);
      table.weights[cuts.offsets()[f] + bin] = above - below;
      above = below;
    }
  }
  return table;
}

const char* kind_name(const Cuts& cuts, std::uint32_t feature) {
  return cuts.kind(feature) == FeatureKind::numeric ? "numeric" : "categorical";
}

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

std::string picture(const FileCounts& table, std::uint32_t feature) {
  const std::span<const double> weights = of_feature(table.weights, table.cuts, feature);
  if (table.cuts.kind(feature) == FeatureKind::numeric) return sparkline(density(table.cuts, feature, weights));
  std::vector<double> heights(std::min(weights.size(), picture_width));
  for (std::size_t bin = 0; bin < weights.size(); ++bin) heights[bin * heights.size() / weights.size()] += weights[bin];
  return sparkline(heights);
}

std::string brief(Scalar value, TimeKind time) {
  if (value.is_nan()) return "";
  if (time != TimeKind::none) return to_string(value, time);
  const bool floating = value.domain == Domain::f32 || value.domain == Domain::f64;
  return floating ? formatted("{:.6g}", value.as<double>()) : to_string(value);
}

std::string category(const Cuts& cuts, std::uint32_t feature, std::uint32_t bin, std::size_t width) {
  if (cuts.pooled(feature) && bin + 1 == cuts.bins(feature)) return "(all others)";
  if (cuts.type(feature).text) return printable(cuts.strings(feature)[bin], width);
  return to_string(cuts.view().representative(feature, bin), cuts.time_kind(feature));
}

std::string label_lines(std::span<const LabelInfo> labels) {
  constexpr std::size_t most_shown = 20;
  std::string lines;
  for (const LabelInfo& label : labels) {
    lines += label.name.empty() ? "label" : "label " + printable(label.name, name_width);
    for (std::size_t code = 0; code < std::min(label.classes.size(), most_shown); ++code) {
      lines += formatted("{} {} = {}", code == 0 ? ":" : ",", printable(label.classes[code], name_width), code);
    }
    lines += label.classes.size() > most_shown ? ", ...\n" : "\n";
  }
  return lines;
}

/// Whether the feature has no value but, perhaps, zero.
bool is_blank(const FileCounts& table, std::uint32_t feature) {
  const FeatureStats& stats = table.cuts.stats(feature);
  return table.cuts.bins(feature) == 1 && table.cuts.kind(feature) == FeatureKind::numeric &&
         (table.missing[feature] == table.rows || (stats.minimum == 0 && stats.maximum == 0));
}

std::string feature_table(const FileCounts& table) {
  constexpr std::uint32_t most_listed_whole = 65'536;
  const Cuts& cuts = table.cuts;
  std::vector<TableRow> rows{{"#", "feature", "kind", "bins", "missing", "min", "max", "error", "distribution"}};
  for (std::uint32_t f = 0; f < cuts.features(); ++f) {
    if (cuts.features() > most_listed_whole && is_blank(table, f)) continue;
    const FeatureStats& stats = cuts.stats(f);
    const bool text = cuts.type(f).text && cuts.bins(f) != 0;
    rows.push_back({std::to_string(f), printable(feature_name(cuts, f), name_width), kind_name(cuts, f),
                    with_commas(cuts.bins(f)), with_commas(table.missing[f]),
                    text ? category(cuts, f, 0, 12) : brief(stats.minimum, cuts.time_kind(f)),
                    text ? category(cuts, f, cuts.bins(f) - (cuts.pooled(f) ? 2 : 1), 12)
                         : brief(stats.maximum, cuts.time_kind(f)),
                    stats.rank_error == 0 ? "0" : percent(stats.rank_error), picture(table, f)});
  }
  const std::uint64_t blank = cuts.features() + 1 - rows.size();
  std::string note = blank == 0 ? "" : formatted("Not listed: {} with no value but 0\n", counted(blank, "feature"));
  for (const std::string& name : table.kept) note += "kept " + printable(name, name_width) + '\n';
  return formatted("{}{}, {}, {}\n{}\n{}", table.is_sketch ? "A sketch of " : "", counted(table.rows, "row"),
                   counted(cuts.features(), "feature"), counted(cuts.total_bins(), "bin"),
                   label_lines(table.labels) + note, aligned(rows, "rllrrrrrl"));
}

std::string bin_table(const FileCounts& table, std::uint32_t feature) {
  const Cuts& cuts = table.cuts;
  const bool numeric = cuts.kind(feature) == FeatureKind::numeric;
  const std::span<const double> weights = of_feature(table.weights, table.cuts, feature);
  const double tallest = weights.empty() ? 0 : std::ranges::max(weights);
  std::vector<TableRow> rows{
      {"bin", numeric ? "from" : "category", numeric ? "below" : "", table.is_sketch ? "weight (about)" : "rows"}};
  for (std::uint32_t bin = 0; bin < weights.size(); ++bin) {
    TableRow row = describe_bin(cuts, feature, bin);
    row.insert(row.end(), {"", tallest > 0 ? bar(weights[bin] / tallest, 40) : ""});
    if (!table.is_sketch) {
      row[3] = with_commas(table.counts[cuts.offsets()[feature] + bin]);
    } else if (tallest > 0) {
      row[3] = formatted("{:.6g}", weights[bin]);
    }
    rows.push_back(row);
  }
  return formatted("{}: {}, {}, {} missing of {}, rank error at most {}\n\n{}", printable(feature_name(cuts, feature)),
                   kind_name(cuts, feature), counted(weights.size(), "bin"), with_commas(table.missing[feature]),
                   counted(table.rows, "row"), percent(cuts.stats(feature).rank_error),
                   aligned(rows, numeric ? "rrrrl" : "rlrrl"));
}

}  // namespace

std::vector<std::uint32_t> chosen_features(const Cuts& cuts, const Command& command) {
  std::vector<std::uint32_t> all(cuts.features());
  std::iota(all.begin(), all.end(), 0U);
  if (!command.feature) return all;
  const std::string& wanted = *command.feature;
  for (const std::uint32_t f : all) {
    if (feature_name(cuts, f) == wanted) return {f};
  }
  for (const std::uint32_t f : all) {
    if (std::to_string(f) == wanted) return {f};
  }
  throw UsageError(formatted("--feature: there is no feature \"{}\"; give a name, or a position from 0 to {}", wanted,
                             cuts.features() - 1));
}

std::vector<std::string> describe_bin(const Cuts& cuts, std::uint32_t feature, std::uint32_t bin) {
  if (cuts.kind(feature) == FeatureKind::categorical)
    return {std::to_string(bin), category(cuts, feature, bin, 40), ""};
  const BinBounds bounds = cuts.view().bounds(feature, bin);
  return {std::to_string(bin), to_string(bounds.lower, cuts.time_kind(feature)),
          to_string(bounds.upper, cuts.time_kind(feature))};
}

BinCounts count_with_progress(const PagedQuantizedMatrix& matrix, bool quiet) {
  ProgressBar bar(quiet);
  const auto show = [&](const Progress& done) {
    bar.update("counting", done.rows_done, done.rows_done, matrix.rows());
  };
  return count_bins(matrix, {.progress = show});
}

FileCounts count_file(const std::string& path, bool quiet) {
  if (stored_kind(path) == StoredKind::sketch) return estimate(load_sketch(path));
  return count_pages(PagedQuantizedMatrix::open(path), quiet);
}

std::string feature_name(const Cuts& cuts, std::uint32_t feature) {
  return cuts.names().empty() ? "f" + std::to_string(feature) : cuts.names()[feature];
}

void run_inspect(const Command& command) {
  const FileCounts table = count_file(command.inputs.front(), command.quiet);
  const std::vector<std::uint32_t> features = chosen_features(table.cuts, command);
  if (command.json) return print(inspect_json(table, features));
  print(command.feature ? bin_table(table, features[0]) : feature_table(table));
}

}  // namespace quantbin::tool
