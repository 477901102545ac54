module;
#include <algorithm>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <quantbin/api/cuts_view.hpp>
#include <quantbin/api/ellpack_view.hpp>
#include <quantbin/api/error.hpp>
#include <quantbin/api/internals.hpp>
#include <quantbin/api/message.hpp>
#include <quantbin/host/host.hpp>
#include <quantbin/host/layouts/selected_features.hpp>
#include <set>
#include <span>
#include <string>
#include <utility>
#include <vector>

module quantbin.quantize;

import quantbin.core;
import quantbin.sketch;
import quantbin.pages;
import quantbin.store;

namespace quantbin {
namespace {

/// How to read a table for some of its features. docs/format.md lists the options.
detail::TableReading reading_of_selection(const Cuts& cuts, std::span<const std::uint64_t> features) {
  const bool named = !cuts.names().empty();
  detail::TableReading reading = detail::internals(cuts).notes.reading;
  if (reading.empty()) return reading;
  std::map<std::string, std::string> renamed;  // A feature goes by its name, or else by its position.
  for (std::size_t place = 0; place < features.size(); ++place) {
    const std::string old = named ? cuts.names()[features[place]] : std::to_string(features[place]);
    renamed[old] = named ? old : std::to_string(place);
  }
  std::set<std::string> left_out(cuts.names().begin(), cuts.names().end());
  for (const auto& entry : renamed) left_out.erase(entry.first);
  detail::TableReading result;
  for (auto& [option, values] : reading) {
    const std::size_t slash = option.find('/');
    if (slash != std::string::npos && !option.starts_with("classes/")) {
      if (const auto kept = renamed.find(option.substr(slash + 1)); kept != renamed.end())
        result[option.substr(0, slash + 1) + kept->second] = std::move(values);
      continue;
    }
    // Without the old width, no position in the old table is applied to a new one.
    if (!named && (option == "width" || option == "features")) continue;
    if (option == "categorical" || option == "text" || option == "doubles")
      std::erase_if(values, [&](const std::string& column) { return left_out.contains(column); });
    if (!values.empty()) result[option] = std::move(values);
  }
  return result;
}

}  // namespace

Cuts select_features(const Cuts& cuts, std::span<const std::uint64_t> features) {
  if (features.empty()) throw UsageError("no feature is selected");
  const detail::CutsData& all = detail::internals(cuts);
  detail::CutsData data;
  data.missing = all.missing;
  data.absent = all.absent;
  data.max_bin = all.max_bin;
  data.index_base = all.index_base;
  data.notes = all.notes;
  data.notes.times.clear();
  std::vector<bool> taken(cuts.features());
  for (const std::uint64_t f : features) {
    const std::uint64_t place = data.types.size();
    if (const TimeKind time = cuts.time_kind(f); time != TimeKind::none) data.notes.times[place] = time;
    if (taken[f]) throw UsageError(detail::describe_feature(cuts.names(), f) + " is selected twice");
    taken[f] = true;
    if (cuts.type(f).text) data.texts[place] = all.texts.at(f);
    if (!all.names.empty()) data.names.push_back(all.names[f]);
    data.append_copies(all, f);
  }
  data.notes.reading = reading_of_selection(cuts, features);
  return Cuts(std::move(data));
}

detail::FeatureSelection::FeatureSelection(const Cuts& all, std::span<const std::uint64_t> features)
    : cuts_(select_features(all, features)), place_of_(all.features(), missing_bin) {
  for (const std::uint64_t f : features) {
    place_of_[f] = static_cast<std::uint32_t>(features_.size());
    features_.push_back(static_cast<std::uint32_t>(f));
  }
  const std::optional<std::uint32_t> only = only_feature_with_unseen(all);
  has_only_unseen_ = only && place_of_[*only] != missing_bin;
}

PageExtent detail::FeatureSelection::of(const PageExtent& extent) const {
  const OutsideCounts& all = outside_of(extent);
  OutsideCounts counts{.unseen_known = all.unseen_known, .range_known = all.range_known};
  std::uint64_t unseen = 0;
  for (OutsideCount own : all.features) {
    own.feature = place_of_[own.feature];
    if (own.feature == missing_bin) continue;
    counts.features.push_back(own);
    if (all.unseen_known) unseen += own.unseen;
  }
  std::ranges::sort(counts.features, {}, &OutsideCount::feature);
  return {extent.rows, extent.first_row, has_only_unseen_ ? extent.unseen : unseen,
          std::make_shared<const OutsideCounts>(std::move(counts))};
}

Ellpack<Host> detail::FeatureSelection::of(const Ellpack<Host>& page) const {
  const SelectedFeatures selected{page.view(), features_, place_of_};
  const EllpackFormat format = ellpack_format(cuts_, {selected.longest_row(), shape_of(page.format()).missing});
  return {ResidentCuts<Host>(page.policy(), cuts_), format, of(page.extent()),
          selected.pack(page.policy(), cuts_.view(), format)};
}

}  // namespace quantbin
