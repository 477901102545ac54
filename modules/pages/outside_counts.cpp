module;
#include <algorithm>
#include <cstdint>
#include <iterator>
#include <memory>
#include <optional>
#include <quantbin/api/cuts_view.hpp>
#include <utility>
#include <vector>

module quantbin.pages;

import quantbin.sketch;

namespace quantbin::detail {

void OutsideCounts::add(const OutsideCounts& other) {
  unseen_known = unseen_known && other.unseen_known;
  range_known = range_known && other.range_known;
  if (other.features.empty()) return;
  std::vector<OutsideCount> both;
  std::ranges::merge(features, other.features, std::back_inserter(both), {}, &OutsideCount::feature,
                     &OutsideCount::feature);
  features.clear();
  for (const OutsideCount& own : both) {
    if (features.empty() || features.back().feature != own.feature) features.push_back({.feature = own.feature});
    features.back().unseen += own.unseen;
    features.back().below += own.below;
    features.back().above += own.above;
  }
}

OutsideCounts OutsideCounts::of_part() const {
  OutsideCounts part{.unseen_known = unseen_known, .range_known = range_known};
  for (const OutsideCount& own : features) {
    if (own.unseen != 0) part.unseen_known = false;
    if (own.below != 0 || own.above != 0) part.range_known = false;
  }
  return part;
}

const OutsideCounts& outside_of(const PageExtent& extent) {
  static const OutsideCounts none_unseen{.range_known = false};
  static const OutsideCounts unknown{.unseen_known = false, .range_known = false};
  if (extent.outside) return *extent.outside;
  return extent.unseen == 0 ? none_unseen : unknown;
}

std::optional<std::uint32_t> first_other_range(const Cuts& one, const Cuts& two) {
  for (std::uint32_t f = 0; one.view().types != two.view().types && f < one.features(); ++f) {
    const bool same = one.stats(f).minimum == two.stats(f).minimum && one.stats(f).maximum == two.stats(f).maximum;
    if (!same && one.kind(f) == FeatureKind::numeric) return f;
  }
  return std::nullopt;
}

}  // namespace quantbin::detail
