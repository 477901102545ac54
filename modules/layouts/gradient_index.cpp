module;
#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <quantbin/api/portable.hpp>
#include <quantbin/host/operations.hpp>
#include <span>
#include <utility>

module quantbin.layouts;

import quantbin.core;
import quantbin.policies;
import quantbin.cuts;
import quantbin.pages;

namespace quantbin {
namespace {

bool fits(const detail::GradientIndexParts& parts, const Cuts& cuts, std::uint64_t rows) {
  const IndexLayout sparse = cuts.absent() == Absent::zero ? IndexLayout::sparse_zero : IndexLayout::sparse;
  const std::uint32_t width = detail::bin_width(cuts, parts.layout);
  const std::uint64_t slots = parts.bins.size() / width;
  if (parts.bins.size() % width != 0 || parts.hits.size() != cuts.total_bins()) return false;
  if (parts.missing.size() != 0 && parts.missing.size() != detail::divide_up(slots, 32)) return false;
  const std::span<const std::uint64_t> offsets = parts.row_offsets.span();
  if (parts.layout == IndexLayout::dense) {
    return offsets.empty() && slots / cuts.features() == rows && slots % cuts.features() == 0;
  }
  const auto disordered = [&](std::uint64_t first, std::uint64_t end) {
    return end < first || end - first > cuts.features();
  };
  return parts.layout == sparse && !offsets.empty() && offsets.size() - 1 == rows && offsets.front() == 0 &&
         offsets.back() == slots && std::ranges::adjacent_find(offsets, disordered) == offsets.end();
}

}  // namespace

std::uint32_t detail::bin_width(const Cuts& cuts, IndexLayout layout) {
  return layout == IndexLayout::dense ? local_bin_width(cuts) : width_for(cuts.total_bins());
}

GradientIndex::GradientIndex(Cuts cuts, PageExtent extent, detail::GradientIndexParts parts)
    : cuts_(std::move(cuts)),
      extent_(extent),
      parts_(std::move(parts)),
      view_{.layout = parts_.layout,
            .rows = extent.rows,
            .first_row = extent.first_row,
            .bins = {parts_.bins.data(), detail::bin_width(cuts_, parts_.layout)},
            .row_offsets = parts_.row_offsets.data(),
            .missing = {parts_.missing.data()},
            .hits = parts_.hits.data(),
            .cuts = cuts_.view()} {
  if (!fits(parts_, cuts_, rows())) throw DataError("the parts of the gradient index do not fit its rows and cuts");
  for (std::uint32_t feature = 0; feature < features(); ++feature) {
    if (present(feature) > rows()) throw DataError("the gradient index counts more hits in a feature than it has rows");
  }
}

std::size_t GradientIndex::bytes() const {
  return parts_.bins.bytes() + parts_.row_offsets.bytes() + parts_.missing.bytes() + parts_.hits.bytes();
}

std::uint64_t GradientIndex::present() const { return std::reduce(hits().begin(), hits().end()); }

std::uint64_t GradientIndex::present(std::uint64_t feature) const {
  const std::uint32_t bins = cuts_.bins(feature);
  const std::span<const std::uint64_t> own = hits().subspan(cuts_.offsets()[feature], bins);
  return std::reduce(own.begin(), own.end());
}

}  // namespace quantbin
