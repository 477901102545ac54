module;
#include <algorithm>
#include <cstdint>
#include <optional>
#include <quantbin/api/batch.hpp>
#include <quantbin/api/ellpack_view.hpp>
#include <quantbin/api/function_ref.hpp>
#include <utility>

module quantbin.quantize;

import quantbin.core;
import quantbin.sketch;
import quantbin.pages;
import quantbin.store;

namespace quantbin::detail {
namespace {

/// Sparse offsets are looked at this many at a time.
constexpr std::uint64_t scanned_rows = std::uint64_t{1} << 16U;

}  // namespace

PageSplitter::PageSplitter(Cuts cuts, std::uint64_t page_bytes, std::uint64_t rows, std::optional<PageShape> shape)
    : cuts_(std::move(cuts)), page_bytes_(page_bytes), rows_left_(rows), shape_(shape) {}

std::uint64_t PageSplitter::capacity_for(std::uint64_t length) const {
  const EllpackFormat format = ellpack_format(cuts_, shape_.value_or(PageShape{length, true}));
  const std::uint64_t row_bits =
      std::max<std::uint64_t>(std::uint64_t{format.stride} * format.bits + 8 * metadata_bytes_, 1);
  // Less the spare word, and the part of one that the last row may leave.
  const std::uint64_t page_bits = 8 * (page_bytes_ - std::min<std::uint64_t>(page_bytes_, 8));
  return std::clamp<std::uint64_t>(page_bits / row_bits, 1, max_page_rows);
}

bool PageSplitter::make_room(std::uint64_t length) {
  if (rows_ != 0 && length <= longest_row_) return rows_ < capacity_;
  const std::uint64_t capacity = capacity_for(length);
  if (rows_ >= capacity) return false;
  longest_row_ = length;
  capacity_ = capacity;
  return true;
}

std::uint64_t PageSplitter::admit(const BatchView& batch, std::uint64_t first, std::uint64_t row_bytes, Fetch fetch) {
  if (rows_ == 0 || row_bytes > metadata_bytes_) {
    metadata_bytes_ = row_bytes;
    if (rows_ != 0) capacity_ = capacity_for(longest_row_);
  }
  const std::uint64_t before = rows_;
  if (shape_ || batch.layout != BatchLayout::sparse) {
    if (make_room(cuts_.features())) rows_ = std::min(capacity_, rows_ + batch.rows - first);
    return rows_ - before;
  }
  // The offsets have not been checked yet: nonsense only ends a page early, and packing then reports it.
  const std::uint64_t count = std::min(scanned_rows, batch.rows - first);
  std::vector<std::byte> copy;
  const ArrayView offsets = fetch_array(batch.sparse.offsets.slice(first, count + 1), batch.space, fetch, copy);
  for (std::uint64_t row = 0; row < count; ++row, ++rows_) {
    if (!make_room(offsets.as<std::uint64_t>(row + 1) - offsets.as<std::uint64_t>(row))) break;
  }
  return rows_ - before;
}

void PageSplitter::next_page() {
  rows_left_ -= std::min(rows_left_, rows_);
  rows_ = 0;
}

std::uint64_t PageSplitter::expected_rows() const {
  return rows_left_ < rows_ ? capacity_ : std::min(capacity_, rows_left_);
}

}  // namespace quantbin::detail
