module;
#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <quantbin/api/internals.hpp>
#include <quantbin/api/message.hpp>
#include <quantbin/host/host.hpp>
#include <quantbin/host/layouts/layouts.hpp>
#include <quantbin/host/layouts/slots.hpp>
#include <span>
#include <utility>

module quantbin.pages;

import quantbin.core;
import quantbin.sketch;

namespace quantbin {

GradientIndex::GradientIndex(Cuts cuts, PageExtent extent, detail::GradientIndexParts parts)
    : cuts_(std::move(cuts)),
      extent_(std::move(extent)),
      parts_(std::move(parts)),
      view_{.layout = parts_.layout,
            .rows = extent_.rows,
            .first_row = extent_.first_row,
            .bins = {parts_.words.size() != 0 ? static_cast<const void*>(parts_.words.data()) : parts_.bins.data(),
                     detail::bin_width(cuts_.view(), parts_.layout)},
            .row_offsets = parts_.row_offsets.data(),
            .missing = {parts_.missing.data()},
            .hits = parts_.hits.data(),
            .cuts = cuts_.view()} {}

std::size_t GradientIndex::bytes() const {
  return parts_.bins.bytes() + parts_.words.bytes() + parts_.row_offsets.bytes() + parts_.missing.bytes() +
         parts_.hits.bytes();
}

std::uint64_t GradientIndex::present() const { return std::reduce(hits().begin(), hits().end()); }

std::uint64_t GradientIndex::present(std::uint64_t feature) const {
  const std::uint32_t bins = cuts_.bins(feature);
  const std::span<const std::uint64_t> own = hits().subspan(cuts_.offsets()[feature], bins);
  return std::reduce(own.begin(), own.end());
}

ColumnMatrix::ColumnMatrix(Cuts cuts, PageExtent extent, detail::ColumnMatrixParts parts)
    : cuts_(std::move(cuts)),
      extent_(std::move(extent)),
      parts_(std::move(parts)),
      view_{.rows = extent_.rows,
            .first_row = extent_.first_row,
            .absent = cuts_.absent(),
            .slot_offsets = parts_.slot_offsets.data(),
            .bins = {parts_.bins.data(), detail::local_bin_width(cuts_.view())},
            .missing = {parts_.missing.data()},
            .row_id_offsets = parts_.row_id_offsets.data(),
            .row_ids = {parts_.row_ids.data(), detail::width_for(extent_.rows)},
            .cuts = cuts_.view()} {}

std::size_t ColumnMatrix::bytes() const {
  return parts_.slot_offsets.bytes() + parts_.bins.bytes() + parts_.missing.bytes() + parts_.row_id_offsets.bytes() +
         parts_.row_ids.bytes();
}

namespace {

EllpackFormat format_for(const GradientIndex& index) {
  const GradientIndexView& view = index.view();
  PageShape shape{view.is_sparse() ? 0 : index.features(), index.present() < index.rows() * index.features()};
  for (std::uint64_t row = 0; view.is_sparse() && row < view.rows; ++row) {
    shape.longest_row = std::max(shape.longest_row, view.first_slot(row + 1) - view.first_slot(row));
  }
  return ellpack_format(index.cuts(), shape);
}

}  // namespace

GradientIndex to_gradient_index(const Ellpack<Host>& page, const Host& host) {
  return {page.cuts(), page.extent(), detail::make_gradient_index(host, page.view(), page.cuts().absent())};
}

GradientIndex to_gradient_index(Ellpack<Host>&& page) {
  Ellpack<Host> taken = std::move(page);
  return {taken.cuts(), taken.extent(),
          detail::make_gradient_index(taken.policy(), taken.view(), taken.cuts().absent(), &detail::internals(taken))};
}

Ellpack<Host> to_ellpack(const GradientIndex& index) {
  const EllpackFormat format = format_for(index);
  return {ResidentCuts<Host>(index.policy(), index.cuts()), format, index.extent(),
          detail::make_ellpack_words(index.policy(), index.view(), index.cuts().absent(), format)};
}

ColumnMatrix to_column_matrix(const GradientIndex& index, ColumnMatrixOptions options) {
  const bool valid = options.sparse_threshold >= 0 && options.sparse_threshold <= 1;
  if (!valid) {
    throw UsageError(detail::message("sparse_threshold is {}; it must be from 0 to 1", options.sparse_threshold));
  }
  return {index.cuts(), index.extent(),
          detail::make_column_matrix(index.policy(), index.view(), index.cuts().absent(), options.sparse_threshold)};
}

}  // namespace quantbin
