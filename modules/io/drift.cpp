module;
#include <cmath>
#include <cstdint>
#include <map>
#include <numeric>
#include <optional>
#include <quantbin/api/ellpack_view.hpp>
#include <quantbin/api/error.hpp>
#include <quantbin/api/internals.hpp>
#include <quantbin/host/host.hpp>
#include <span>
#include <utility>
#include <vector>

module quantbin.io;

import quantbin.core;
import quantbin.sketch;
import quantbin.pages;

namespace quantbin {
namespace {

BinCounts with_missing_rows(const Cuts& cuts, const PageExtent& extent, std::vector<std::uint64_t> counts,
                            detail::UnseenCounts unseen) {
  if (const std::optional<std::uint32_t> only = detail::only_feature_with_unseen(cuts)) unseen[*only] = extent.unseen;
  BinCounts table{cuts,
                  extent.rows,
                  std::move(counts),
                  {},
                  std::vector<std::uint64_t>(cuts.features()),
                  extent.unseen == 0 || !unseen.empty()};
  for (std::uint32_t f = 0; f < cuts.features(); ++f) {
    const auto own = std::span(table.counts).subspan(cuts.offsets()[f], cuts.bins(f));
    table.missing.push_back(table.rows - std::reduce(own.begin(), own.end()));
  }
  for (const auto& [feature, count] : unseen) {
    detail::require_sound(count <= table.missing[feature], "its unseen categories do not fit its rows");
    table.missing[feature] -= table.unseen[feature] = count;
  }
  return table;
}

void check_counts(const BinCounts& table) {
  if (table.rows == 0) throw DataError("a table with no rows cannot be compared");
  if (table.counts.size() != table.cuts.total_bins() || table.missing.size() != table.cuts.features() ||
      table.unseen.size() != table.cuts.features()) {
    throw UsageError("the counts do not match their cuts");
  }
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

BinCounts count_bins(const PagedQuantizedMatrix& matrix, const Control& control) {
  const detail::QuantizedFile& file = detail::internals(matrix);
  std::vector<std::uint64_t> counts = file.bin_counts();
  if (counts.empty()) {
    detail::Monitor monitor(control, Stage::pack, matrix.rows());
    detail::BinTally tally(Host(), matrix.cuts());
    for (const auto& page : matrix.pages()) {
      tally.add(page->view());
      monitor.advance(page->rows());
    }
    counts = tally.counts();
  }
  return with_missing_rows(matrix.cuts(), file.extent(), std::move(counts), file.unseen_counts());
}

BinCounts count_bins(const Ellpack<Host>& page) {
  detail::BinTally tally(page.policy(), page.cuts());
  tally.add(page.view());
  return with_missing_rows(page.cuts(), page.extent(), tally.counts(), {});
}

std::vector<double> population_stability(const BinCounts& reference, const BinCounts& other) {
  const Cuts& cuts = reference.cuts;
  // A table may spell missing cells its own way.
  if (!cuts.same_bins(other.cuts.with_missing({cuts.missing().begin(), cuts.missing().end()}, cuts.absent()))) {
    throw UsageError("the two tables were binned under different cuts; bin one under those of the other");
  }
  check_counts(reference);
  check_counts(other);
  const auto term = [&](std::uint64_t before, std::uint64_t now) {
    const auto share = [](std::uint64_t count, std::uint64_t rows) {
      return (count == 0 ? 0.5 : static_cast<double>(count)) / static_cast<double>(rows);
    };
    const double p = share(before, reference.rows);
    const double q = share(now, other.rows);
    return before == 0 && now == 0 ? 0 : (q - p) * std::log(q / p);
  };
  std::vector<double> indices(cuts.features());
  for (std::uint32_t f = 0; f < cuts.features(); ++f) {
    for (std::uint32_t bin = cuts.offsets()[f]; bin < cuts.offsets()[f + 1]; ++bin)
      indices[f] += term(reference.counts[bin], other.counts[bin]);
    indices[f] += term(reference.missing[f], other.missing[f]) + term(reference.unseen[f], other.unseen[f]);
  }
  return indices;
}

}  // namespace quantbin
