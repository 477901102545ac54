module;
#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <quantbin/api/batch.hpp>
#include <quantbin/api/ellpack_view.hpp>
#include <quantbin/api/function_ref.hpp>
#include <quantbin/api/internals.hpp>
#include <quantbin/api/message.hpp>
#include <quantbin/api/operations.hpp>
#include <quantbin/api/slice.hpp>
#include <quantbin/host/host.hpp>
#include <quantbin/host/runtime/huge_pages.hpp>
#include <quantbin/host/runtime/strings.hpp>
#include <span>
#include <utility>
#include <vector>

#include QUANTBIN_POLICY_HEADER

module quantbin.pages;

import quantbin.core;
import quantbin.sketch;

namespace quantbin::detail {

namespace {

[[noreturn]] void refuse_category(const Cuts& cuts, std::uint64_t feature, std::uint64_t row,
                                  std::string_view category) {
  throw DataError(
      message("{}, row {}: the cuts have no category {}", describe_feature(cuts.names(), feature), row, category));
}

void check_kinds(const BatchView& batch, const Cuts& cuts) {
  const bool has_columns = batch.layout == BatchLayout::columns;
  if (!has_columns && detail::internals(cuts).texts.empty() && cuts.view().times == nullptr) return;
  for (std::uint32_t col = 0; col < batch.cols; ++col) {
    const ColumnView column = has_columns ? batch.columns[col] : ColumnView();
    const bool same = column.holds_text() == cuts.type(col).text && column.time == cuts.time_kind(col);
    if (!same && !is_untyped(batch, col)) check_kind(cuts, col, column.holds_text(), column.time);
  }
}

/// Checks a batch's width, names and kinds against the cuts, and returns it without weights.
BatchView conform(const BatchView& batch, const Cuts& cuts, std::uint64_t first_row) {
  BatchView cells = batch;
  cells.row_data = {};
  if (batch.layout == BatchLayout::sparse) {
    cells.cols = std::min<std::uint64_t>(batch.cols, cuts.features());
  } else if (batch.cols != cuts.features()) {
    throw DataError(message("the cuts have {} features, but the rows from row {} on have {}", cuts.features(),
                            first_row, batch.cols));
  }
  check_names(cuts.names(), batch.names);
  check_kinds(cells, cuts);
  return cells;
}

/// Throws for the first string of a column that was given no code.
void refuse_unseen_text(const Cuts& cuts, std::uint64_t col, const ColumnView& texts, const ArrayView& codes,
                        std::uint64_t first_row) {
  for (std::uint64_t row = 0; row < codes.size; ++row) {
    if (codes.at<std::uint32_t>(row) != host::StringIndex::absent) continue;
    refuse_category(cuts, col, first_row + row, message("\"{}\"", text_at(texts, row)));
  }
}

/// Replaces strings by their bins, or by a code that no category has. The result borrows from `coder`.
BatchView encode_texts(const Host& policy, const BatchView& cells, const Cuts& cuts, Unseen unseen,
                       std::uint64_t first_row, TextCoder& coder) {
  const BatchView coded =
      coder.encode_blocks(policy, cells, first_row, [&](const TextBlock& block) { find_categories(cuts, block); });
  for (std::uint64_t col = 0; col < cells.columns.size(); ++col) {
    if (!cells.columns[col].holds_text()) continue;
    if (unseen == Unseen::error && !cuts.pooled(col))
      refuse_unseen_text(cuts, col, cells.columns[col], coded.columns[col].values, first_row);
    // Text fits a numeric feature only if one of them has no values.
    if (!cuts.type(col).text) coder.make_missing(col);
  }
  return coded;
}

/// Names the first unseen category in a batch of one row.
[[noreturn]] void throw_unseen(const BatchView& row, const Cuts& cuts, std::uint64_t row_number, Fetch fetch) {
  const auto check = [&](std::uint64_t feature, Scalar value) {
    const auto own = static_cast<std::uint32_t>(feature);
    if (is_missing_in(cuts.view(), own, value) || cuts.view().bin_of_present(own, value) != missing_bin) return;
    refuse_category(cuts, feature, row_number, to_string(value));
  };
  if (row.layout == BatchLayout::sparse) {
    const auto last = fetch_scalar(row.sparse.offsets, 1, fetch).as<std::uint64_t>();
    std::vector<bool> stored(cuts.features());
    for (auto entry = fetch_scalar(row.sparse.offsets, 0, fetch).as<std::uint64_t>(); entry < last; ++entry) {
      const auto feature = fetch_scalar(row.sparse.indices, entry, fetch).as<std::uint64_t>();
      stored[feature] = true;
      check(feature, fetch_scalar(row.sparse.values, entry, fetch));
    }
    for (std::uint64_t feature = 0; cuts.absent() == Absent::zero && feature < stored.size(); ++feature) {
      if (!stored[feature]) check(feature, 0);
    }
  }
  for (std::uint64_t col = 0; row.layout != BatchLayout::sparse && col < row.cols; ++col) {
    const ColumnView column = row.column(col);
    std::uint8_t validity = 0xff;
    if (column.validity != nullptr) fetch(&validity, column.validity + column.validity_offset / 8, 1);
    if (((validity >> (column.validity_offset % 8)) & 1) != 0) check(col, fetch_scalar(column.values, 0, fetch));
  }
  throw DataError(message("row {} has a category that the cuts lack", row_number));
}

std::uint64_t rows_in(std::span<const BatchView> batches) {
  std::uint64_t rows = 0;
  for (const BatchView& batch : batches) rows += batch.rows;
  return rows;
}

void check_same_bins(const Cuts& ours, const Cuts& theirs) {
  if (!ours.same_bins(theirs)) throw UsageError("pages can only be combined if they have the same cuts");
}

/// The counts of a page under cuts with the same bins. Its cells were compared with the ranges of its own cuts.
OutsideCounts outside_under(const Cuts& ours, const Cuts& theirs, const PageExtent& page) {
  OutsideCounts counts = outside_of(page);
  if (first_other_range(ours, theirs)) counts.range_known = false;
  return counts;
}

/// Whether a row's weight may be 0. The host looks, unless that takes longer than to count a few columns' cells.
template <class P>
bool may_weigh_nothing([[maybe_unused]] const P& policy, const BatchView& batch) {
  if constexpr (P::space == MemorySpace::host) {
    if (batch.cols > 4 && batch.row_data.hessians.empty())
      return !RowValues<P>::are_positive(policy, batch.row_data.weights);
  }
  return batch.weighted();
}

}  // namespace

}  // namespace quantbin::detail

namespace quantbin {

template <PackPolicy P>
EllpackBuilder<P>::EllpackBuilder(ResidentCuts<P> cuts, PackOptions options)
    : cuts_(std::move(cuts)),
      options_(std::move(options)),
      packer_(policy(), cuts_.cuts().view(), cuts_.view(), cuts_.cuts().absent()),
      outside_(policy(), cuts_.cuts()),
      own_missing_(policy()),
      extent_{.first_row = options_.first_row},
      format_(ellpack_format(cuts_.cuts(), {})),
      words_(policy()) {
  detail::check_same_max_bin(cuts_.cuts(), options_.max_bin);
}

template <PackPolicy P>
void EllpackBuilder<P>::append(const BatchView& batch, detail::Monitor& monitor, detail::FingerprintTarget fingerprint,
                               bool own_cuts, bool borrowed) {
  const Cuts& cuts = cuts_.cuts();
  const BatchView given = detail::conform(batch, cuts, next_row());
  BatchView cells = given;
  const std::uint64_t longest_row = detail::check_cells(policy(), cells, next_row());
  cells = times_.apply(
      cells, [&](std::uint64_t col) { return detail::counts_in_ticks(cuts.view(), static_cast<std::uint32_t>(col)); });
  cells = own_missing_.apply(cells, detail::internals(cuts).settings);
  cells = detail::encode_texts(detail::host_beside(policy()), cells, cuts, options_.unseen, next_row(), coder_);
  if (batch.rows == 0) return;
  demand({longest_row, false});
  // A row of weight 0 plays no part in the cuts, so it can lie outside them. Once counted, later batches are too, so
  // that they can be packed together.
  const bool count_outside = !own_cuts || !options_.group_weights.empty() || pending_counts_outside_ ||
                             detail::may_weigh_nothing(policy(), batch);
  const bool waits = P::space == MemorySpace::host && borrowed && fingerprint.sum == nullptr &&
                     options_.unseen != Unseen::error && detail::PendingBatches::can_wait(given, cells);
  if (!waits || !pending_.can_take(cells) || count_outside != pending_counts_outside_) pack_pending();
  if (waits) {
    pending_.add(cells);
    pending_counts_outside_ = count_outside;
    return monitor.advance(batch.rows);
  }
  make_room(batch.rows);
  detail::BatchLoader<P>(policy()).feed(cells, [&](const BatchView& piece) {
    pack({&piece, 1}, count_outside, fingerprint);
    fingerprint = fingerprint.from(piece.rows);
    monitor.advance(piece.rows);
  });
}

template <PackPolicy P>
void EllpackBuilder<P>::append(const Ellpack<P>& page) {
  recode(page, page.rows(), nullptr);
  extent_.unseen += page.unseen();
  outside_.add(detail::outside_under(cuts_.cuts(), page.cuts(), page.extent()));
}

template <PackPolicy P>
void EllpackBuilder<P>::append(const Ellpack<P>& page, std::span<const std::uint64_t> rows) {
  detail::check_row_numbers(rows, page.rows());
  const Buffer<std::uint64_t, P> selection(policy(), rows);
  recode(page, rows.size(), selection.data());
  if (!rows.empty()) outside_.add(detail::outside_under(cuts_.cuts(), page.cuts(), page.extent()).of_part());
}

template <PackPolicy P>
Ellpack<P> EllpackBuilder<P>::finish() {
  pack_pending();
  const EllpackFormat exact = ellpack_format(cuts_.cuts(), shape_);
  if (exact != format_ || words_.size() != exact.words(extent_.rows)) reshape(exact, extent_.rows);
  extent_.outside = outside_.take();
  policy().wait();
  shape_ = {};
  planned_rows_ = 0;
  return {cuts_, exact, std::exchange(extent_, {.first_row = next_row()}), std::move(words_)};
}

template <PackPolicy P>
void EllpackBuilder<P>::append_all(detail::SourceRef source) {
  const std::uint64_t declared = source.declared_rows();
  if (extent_.rows == 0) planned_rows_ = std::max(planned_rows_, declared);
  detail::Monitor monitor(options_.control, Stage::pack, declared);
  source.for_each_batch([&](const BatchView& batch) { append(batch, monitor); });
}

template <PackPolicy P>
void EllpackBuilder<P>::demand(PageShape shape) {
  shape_ = {std::max(shape_.longest_row, shape.longest_row), shape_.missing || shape.missing};
}

template <PackPolicy P>
void EllpackBuilder<P>::clear_tail(Buffer<std::uint32_t, P>& words, const EllpackFormat& format,
                                   std::uint64_t used_rows, std::uint64_t rows) const {
  const std::uint64_t end = format.words(rows);
  const std::uint64_t first = std::max(format.words(used_rows) - 1, std::max<std::uint64_t>(end, 2) - 2);
  policy().zero(words.data() + first, (end - first) * sizeof(std::uint32_t));
}

template <PackPolicy P>
void EllpackBuilder<P>::reshape(const EllpackFormat& format, std::uint64_t capacity) {
  if (extent_.rows == 0) words_ = Buffer<std::uint32_t, P>(policy());
  Buffer<std::uint32_t, P> words(policy(), format.words(capacity));
  if constexpr (P::space == MemorySpace::host) host::fault_in(policy(), words.data(), words.bytes());
  if (format == format_ && extent_.rows != 0) {
    const std::size_t bytes = format.words(extent_.rows) * sizeof(std::uint32_t);
    if constexpr (P::space == MemorySpace::host) {
      host::copy_pages(policy(), words.data(), words_.data(), bytes);
    } else {
      policy().copy(words.data(), words_.data(), bytes);
    }
  } else {
    clear_tail(words, format, 0, extent_.rows);
    detail::Packer<P>::recode(policy(), view(), extent_.rows, nullptr, {words.data(), format, 0});
  }
  words_ = std::move(words);
  format_ = format;
}

template <PackPolicy P>
void EllpackBuilder<P>::make_room(std::uint64_t more_rows) {
  const std::uint64_t rows = extent_.rows + more_rows;
  EllpackFormat format = ellpack_format(cuts_.cuts(), shape_);
  if (format.is_sparse() && extent_.rows != 0) {
    format.stride = format.stride <= format_.stride ? format_.stride : format.stride + format.stride / 4;
  }
  if (format != format_ || format.words(rows) > words_.size()) {
    reshape(format, rows <= planned_rows_ ? planned_rows_ : std::max(rows, extent_.rows + extent_.rows / 2));
  }
}

template <PackPolicy P>
detail::PackReport EllpackBuilder<P>::write(std::span<const BatchView> batches, bool count_outside,
                                            detail::FingerprintTarget fingerprint) {
  clear_tail(words_, format_, extent_.rows, extent_.rows + detail::rows_in(batches));
  const bool may_be_repeated = format_.layout == EllpackLayout::dense || options_.unseen == Unseen::error;
  const detail::OutsideTarget outside =
      count_outside ? outside_.begin(batches.front(), may_be_repeated) : detail::OutsideTarget();
  const detail::PackTarget target{words_.data(), format_, extent_.rows, outside};
  if constexpr (P::space == MemorySpace::host) {
    if (batches.size() > 1) return packer_.pack_together(batches, target);
  }
  return packer_.pack(batches.front(), target, fingerprint);
}

template <PackPolicy P>
void EllpackBuilder<P>::pack(std::span<const BatchView> batches, bool count_outside,
                             detail::FingerprintTarget fingerprint) {
  const std::uint64_t rows = detail::rows_in(batches);
  make_room(rows);
  detail::PackReport report = write(batches, count_outside, fingerprint);
  demand({0, report.missing || format_.is_sparse()});
  if (report.missing && format_.layout == EllpackLayout::dense) {
    const EllpackFormat with_missing = ellpack_format(cuts_.cuts(), shape_);
    if (P::space == MemorySpace::device && with_missing.bits == format_.bits) {
      format_ = with_missing;  // A device has written the null symbols, and they fit.
    } else {
      make_room(rows);
      report = write(batches, count_outside);
    }
  }
  if (report.unseen != 0 && options_.unseen == Unseen::error) refuse_unseen(batches.front());
  extent_.unseen += report.unseen;
  extent_.rows += rows;
  for (const BatchView& batch : batches.first(count_outside ? batches.size() : 0)) outside_.commit(batch);
}

template <PackPolicy P>
void EllpackBuilder<P>::pack_pending() {
  if (pending_.rows() != 0) pack(std::exchange(pending_, {}).views(), pending_counts_outside_);
}

template <PackPolicy P>
void EllpackBuilder<P>::refuse_unseen(const BatchView& piece) {
  std::vector<ColumnView> columns;
  const std::uint64_t row = detail::first_where(0, piece.rows - 1, [&](std::uint64_t last) {
    const BatchView first_rows = detail::slice_rows(piece, 0, last + 1, columns);
    return write({&first_rows, 1}, false).unseen != 0;
  });
  detail::throw_unseen(detail::slice_rows(piece, row, 1, columns), cuts_.cuts(), next_row() + row,
                       detail::Fetcher<P>{&policy(), piece.space});
}

template <PackPolicy P>
void EllpackBuilder<P>::recode(const Ellpack<P>& page, std::uint64_t rows, const std::uint64_t* selection) {
  detail::check_same_bins(cuts_.cuts(), page.cuts());
  if (rows == 0) return;
  demand(detail::shape_of(page.format()));
  make_room(rows);
  clear_tail(words_, format_, extent_.rows, extent_.rows + rows);
  detail::Packer<P>::recode(policy(), page.view(), rows, selection, {words_.data(), format_, extent_.rows});
  policy().wait();
  extent_.rows += rows;
}

template class EllpackBuilder<QUANTBIN_POLICY>;

}  // namespace quantbin
