module;
#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <numeric>
#include <quantbin/api/message.hpp>
#include <span>
#include <vector>

module quantbin.pages;

import quantbin.core;
import quantbin.sketch;

namespace quantbin {
namespace {

void check_same_offsets(const Cuts& ours, const Cuts& theirs) {
  if (!std::ranges::equal(ours.offsets(), theirs.offsets())) throw UsageError("the histograms have different bins");
}

}  // namespace

void detail::check_same_count(std::size_t gradients, std::size_t hessians) {
  if (gradients != hessians) throw DataError(message("there are {} gradients but {} hessians", gradients, hessians));
}

void detail::check_covers(std::uint64_t first, std::uint64_t count, const PageExtent& page) {
  if (page.first_row >= first && page.first_row - first + page.rows <= count) return;
  throw UsageError(message("the page has {} rows from row {}, but the gradients are of {} from row {}", page.rows,
                           page.first_row, count, first));
}

void detail::check_list_length(std::size_t listed, std::size_t gradients) {
  if (listed <= gradients) return;
  throw UsageError(
      message("{} rows are listed, but sums are exact only for the {} that have gradients", listed, gradients));
}

std::vector<std::uint8_t> detail::sides_of(const Split& split, const Cuts& cuts) {
  const std::uint32_t bins = cuts.bins(split.feature);
  if (split.bin > bins || std::ranges::any_of(split.categories, [bins](std::uint32_t bin) { return bin >= bins; })) {
    throw UsageError(message("the split names a bin beyond the {} of feature {}", bins, split.feature));
  }
  std::vector<std::uint8_t> goes_left(std::size_t{bins} + 1);
  goes_left[0] = split.missing_goes_left ? 1 : 0;
  std::fill_n(goes_left.begin() + 1, split.bin, 1);
  for (const std::uint32_t bin : split.categories) goes_left[bin + 1] = 1;
  return goes_left;
}

std::span<const GradientPair> GradientHistogram::bins(std::uint64_t feature) const {
  const std::uint32_t count = cuts_.bins(feature);
  return bins().subspan(cuts_.offsets()[feature], count);
}

GradientPair GradientHistogram::missing(std::uint64_t feature) const {
  const std::span<const GradientPair> own = bins(feature);
  return total() - std::accumulate(own.begin(), own.end(), GradientPair());
}

GradientHistogram& GradientHistogram::operator+=(const GradientHistogram& other) {
  check_same_offsets(cuts_, other.cuts_);
  std::ranges::transform(sums_, other.sums_, sums_.begin(), std::plus());
  return *this;
}

GradientHistogram& GradientHistogram::operator-=(const GradientHistogram& other) {
  check_same_offsets(cuts_, other.cuts_);
  std::ranges::transform(sums_, other.sums_, sums_.begin(), std::minus());
  return *this;
}

bool GradientHistogram::operator==(const GradientHistogram& other) const {
  return std::ranges::equal(cuts_.offsets(), other.cuts_.offsets()) && sums_ == other.sums_;
}

}  // namespace quantbin
