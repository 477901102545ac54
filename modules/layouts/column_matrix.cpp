module;
#include <cstddef>
#include <cstdint>
#include <quantbin/api/portable.hpp>
#include <quantbin/host/operations.hpp>
#include <utility>

module quantbin.layouts;

import quantbin.core;
import quantbin.policies;
import quantbin.cuts;
import quantbin.pages;

namespace quantbin {
namespace {

bool fits(const detail::ColumnMatrixParts& parts, const ColumnMatrixView& view) {
  const std::uint32_t features = view.cuts.features;
  if (parts.slot_offsets.size() != features + 1 || parts.row_id_offsets.size() != features + 1) return false;
  const std::uint64_t slots = parts.bins.size() / view.bins.width;
  for (std::uint32_t f = 0; f < features; ++f) {
    if (view.slot_offsets[f + 1] < view.slot_offsets[f] || view.slots(f) > view.rows) return false;
    if (view.row_id_offsets[f + 1] - view.row_id_offsets[f] != (view.is_sparse(f) ? view.slots(f) : 0)) return false;
  }
  return view.slot_offsets[0] == 0 && view.slot_offsets[features] == slots && view.row_id_offsets[0] == 0 &&
         view.row_id_offsets[features] == parts.row_ids.size() / view.row_ids.width &&
         (parts.missing.size() == 0 || parts.missing.size() == detail::divide_up(slots, 32));
}

}  // namespace

ColumnMatrix::ColumnMatrix(Cuts cuts, PageExtent extent, detail::ColumnMatrixParts parts)
    : cuts_(std::move(cuts)),
      extent_(extent),
      parts_(std::move(parts)),
      view_{.rows = extent.rows,
            .first_row = extent.first_row,
            .absent = cuts_.absent(),
            .slot_offsets = parts_.slot_offsets.data(),
            .bins = {parts_.bins.data(), detail::local_bin_width(cuts_)},
            .missing = {parts_.missing.data()},
            .row_id_offsets = parts_.row_id_offsets.data(),
            .row_ids = {parts_.row_ids.data(), detail::width_for(extent.rows)},
            .cuts = cuts_.view()} {
  if (!fits(parts_, view_)) throw DataError("the parts of the column matrix do not fit its rows and cuts");
}

std::size_t ColumnMatrix::bytes() const {
  return parts_.slot_offsets.bytes() + parts_.bins.bytes() + parts_.missing.bytes() + parts_.row_id_offsets.bytes() +
         parts_.row_ids.bytes();
}

}  // namespace quantbin
