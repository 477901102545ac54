// The counts that drift is measured on: the rows in each bin, and the cells that the cuts were not made for.

module;
#include <cstdint>
#include <memory>
#include <numeric>
#include <optional>
#include <quantbin/api/ellpack_view.hpp>
#include <quantbin/api/internals.hpp>
#include <quantbin/host/host.hpp>
#include <span>
#include <utility>
#include <vector>

module quantbin.store;

import quantbin.core;
import quantbin.sketch;
import quantbin.pages;

namespace quantbin {
namespace {

std::uint64_t rows_in_bins(const BinCounts& table, std::uint32_t feature) {
  const auto own = std::span(table.counts).subspan(table.cuts.offsets()[feature], table.cuts.bins(feature));
  return std::reduce(own.begin(), own.end());
}

/// For a file of a release that did not count cells beyond the range: whether it can be taken to have none. That is so
/// if each feature has as many cells as its cuts were made from, which marks the very rows, or if none has a range.
bool is_within_ranges(const BinCounts& table) {
  bool same_cells = true;
  bool any_range = false;
  for (std::uint32_t f = 0; f < table.cuts.features(); ++f) {
    const FeatureStats& stats = table.cuts.stats(f);
    same_cells = same_cells && rows_in_bins(table, f) == stats.present;
    any_range = any_range || (table.cuts.kind(f) == FeatureKind::numeric && !stats.minimum.is_nan());
  }
  return same_cells || !any_range;
}

}  // namespace

std::optional<std::uint32_t> detail::only_feature_with_unseen(const Cuts& cuts) {
  std::optional<std::uint32_t> found;
  for (std::uint32_t f = 0; f < cuts.features(); ++f) {
    if (cuts.view().types[f].kind == FeatureKind::numeric || cuts.view().pooled(f)) continue;
    if (found) return std::nullopt;
    found = f;
  }
  return found;
}

BinCounts detail::complete_counts(const Cuts& cuts, const PageExtent& extent, std::vector<std::uint64_t> counts) {
  const OutsideCounts& outside = outside_of(extent);
  BinCounts table{.cuts = cuts, .rows = extent.rows, .counts = std::move(counts), .unseen_apart = outside.unseen_known};
  table.unseen.resize(cuts.features());
  table.below.resize(outside.range_known ? cuts.features() : 0);
  table.above.resize(table.below.size());
  for (const OutsideCount& own : outside.features) {
    if (outside.unseen_known) table.unseen[own.feature] = own.unseen;
    if (!outside.range_known) continue;
    table.below[own.feature] = own.below;
    table.above[own.feature] = own.above;
    require_sound(own.below + own.above <= rows_in_bins(table, own.feature),
                  "its cells beyond the range do not fit its rows");
  }
  if (const auto only = only_feature_with_unseen(cuts); only && !outside.unseen_known && extent.unseen != 0) {
    table.unseen[*only] = extent.unseen;
    table.unseen_apart = true;
  }
  for (std::uint32_t f = 0; f < cuts.features(); ++f) {
    const std::uint64_t without_bin = table.rows - rows_in_bins(table, f);
    require_sound(table.unseen[f] <= without_bin, "its unseen categories do not fit its rows");
    table.missing.push_back(without_bin - table.unseen[f]);
  }
  return table;
}

std::vector<std::uint64_t> detail::count_pages(const Cuts& cuts, const Pages<Ellpack<Host>>& pages, Monitor& monitor) {
  BinCounter counter(Host(), cuts);
  for (const auto& page : pages) {
    counter.add(page->view());
    monitor.advance(page->rows());
  }
  return counter.counts();
}

BinCounts count_bins(const PagedQuantizedMatrix& matrix, const Control& control) {
  const detail::QuantizedFile& file = detail::internals(matrix);
  std::vector<std::uint64_t> counts = file.bin_counts();
  if (counts.empty()) {
    detail::Monitor monitor(control, Stage::pack, matrix.rows());
    counts = detail::count_pages(matrix.cuts(), matrix.pages(), monitor);
  }
  BinCounts table = detail::naming_file(
      file.name(), [&] { return detail::complete_counts(matrix.cuts(), file.extent(), std::move(counts)); });
  if (table.below.empty() && is_within_ranges(table)) {
    table.below.resize(matrix.features());
    table.above.resize(matrix.features());
  }
  return table;
}

}  // namespace quantbin
