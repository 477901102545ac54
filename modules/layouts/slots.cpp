module;
#include <algorithm>
#include <cstdint>
#include <vector>

module quantbin.layouts;

import quantbin.core;
import quantbin.cuts;

namespace quantbin::detail {

std::uint32_t width_for(std::uint64_t count) {
  std::uint32_t width = 1;
  while (width < 8 && count > std::uint64_t{1} << (8 * width)) width *= 2;
  return width;
}

std::uint32_t local_bin_width(const Cuts& cuts) {
  std::uint32_t most_bins = 0;
  for (std::uint32_t f = 0; f < cuts.features(); ++f) most_bins = std::max(most_bins, cuts.view().bins(f));
  return width_for(most_bins);
}

std::vector<std::uint32_t> absent_bins(const Cuts& cuts) {
  std::vector<std::uint32_t> bins(cuts.features(), missing_bin);
  for (std::uint32_t f = 0; f < cuts.features() && cuts.absent() == Absent::zero; ++f) bins[f] = cuts.view().bin(f, 0);
  return bins;
}

}  // namespace quantbin::detail
