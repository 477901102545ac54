module;
#include <algorithm>
#include <quantbin/api/batch.hpp>
#include <quantbin/api/function_ref.hpp>
#include <quantbin/api/internals.hpp>
#include <quantbin/api/message.hpp>
#include <span>
#include <vector>

module quantbin.pages;

import quantbin.core;
import quantbin.policies;
import quantbin.sketch;
import quantbin.cuts;

namespace quantbin::detail {
namespace {

[[noreturn]] void refuse_category(const Cuts& cuts, std::uint64_t feature, std::uint64_t row,
                                  std::string_view category) {
  throw DataError(
      message("{}, row {}: the cuts have no category {}", describe_feature(cuts.names(), feature), row, category));
}

void check_kinds(const BatchView& batch, const Cuts& cuts) {
  if (batch.layout != BatchLayout::columns && detail::internals(cuts).texts.empty()) return;
  for (std::uint64_t col = 0; col < batch.cols; ++col) {
    const bool text = batch.layout == BatchLayout::columns && batch.columns[col].holds_text();
    if (text == cuts.type(col).text) continue;
    throw DataError(message("{} holds {} here, but {} where the cuts were made", describe_feature(cuts.names(), col),
                            text ? "text" : "numbers", text ? "numbers" : "text"));
  }
}

}  // namespace

BatchView conform(const BatchView& batch, const Cuts& cuts, Unseen unseen, std::uint64_t first_row, TextCoder& coder) {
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
  return coder.encode(cells, first_row, [&](std::uint64_t feature, std::uint64_t row, std::string_view text) {
    const std::uint32_t bin = cuts.bin(feature, text);
    if (bin == missing_bin && unseen == Unseen::error) refuse_category(cuts, feature, row, message("\"{}\"", text));
    return bin;
  });
}

void throw_unseen(const BatchView& row, const Cuts& cuts, std::uint64_t row_number, Fetch fetch) {
  const auto check = [&](std::uint64_t feature, Scalar value) {
    if (cuts.view().missing->holds(value.key, value.domain) || cuts.bin(feature, value) != missing_bin) return;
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

void check_same_bins(const Cuts& ours, const Cuts& theirs) {
  if (!ours.same_bins(theirs)) throw UsageError("pages can only be combined if they have the same cuts");
}

void check_selection(std::span<const std::uint64_t> rows, std::uint64_t row_count) {
  const auto outside = std::ranges::find_if(rows, [row_count](std::uint64_t row) { return row >= row_count; });
  if (outside != rows.end()) throw UsageError(message("there is no row {}; the page has {}", *outside, row_count));
}

}  // namespace quantbin::detail
