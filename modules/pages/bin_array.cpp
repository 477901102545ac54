module;
#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <quantbin/api/array.hpp>
#include <quantbin/api/ellpack_view.hpp>
#include <quantbin/api/message.hpp>

module quantbin.pages;

import quantbin.core;
import quantbin.sketch;

namespace quantbin::detail {

std::uint32_t check_bin_array(const Cuts& cuts, const EllpackFormat& format, std::uint64_t rows, const ArrayView& out) {
  if (!is_integer(out.type)) throw UsageError("the array for the bins must hold integers");
  if (out.size != rows * cuts.features()) {
    throw UsageError(message("there are {} rows of {} bins, but the array for them has {} elements", rows,
                             cuts.features(), out.size));
  }
  const auto width = static_cast<std::uint32_t>(size_of(out.type));
  if (out.size != 0 && (out.data == nullptr || reinterpret_cast<std::uintptr_t>(out.data) % width != 0)) {
    throw UsageError("the array for the bins is null, or is not aligned to the size of its elements");
  }
  const bool is_signed = out.type <= ElementType::i64;
  const bool spares_one = !is_signed && format.layout != EllpackLayout::dense;
  const std::size_t bits = 8 * std::min<std::size_t>(width, 4) - (is_signed ? 1 : 0);
  const std::uint64_t most_bins = (std::uint64_t{1} << bits) - (spares_one ? 1 : 0);
  for (std::uint32_t f = 0; f < cuts.features(); ++f) {
    if (cuts.view().bins(f) <= most_bins) continue;
    throw UsageError(message("{} has {} bins, but {} {}-bit integers hold only {}{}; give a wider array",
                             describe_feature(cuts.names(), f), cuts.view().bins(f), is_signed ? "signed" : "unsigned",
                             8 * width, most_bins, spares_one ? " besides the mark of a missing cell" : ""));
  }
  return width;
}

}  // namespace quantbin::detail
