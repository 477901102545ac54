module;
#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <quantbin/api/batch.hpp>
#include <quantbin/api/function_ref.hpp>
#include <quantbin/api/row_parts.hpp>
#include <quantbin/api/slice.hpp>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

module quantbin.store;

import quantbin.core;
import quantbin.sketch;

namespace quantbin {
namespace detail {
namespace {

/// Rows are costed this many at a time.
constexpr std::uint64_t slice_cells = std::uint64_t{1} << 16U;

/// Each row's position among the declared categories. Empty if the column has another, or holds no text.
std::vector<std::uint32_t> codes_among(const std::vector<std::string>& declared, const ColumnView& column) {
  std::map<std::string_view, std::uint32_t> places;
  for (const std::string& category : declared) places.emplace(category, static_cast<std::uint32_t>(places.size()));
  std::vector<std::uint32_t> codes(column.holds_text() ? column.values.size : 0);
  for (std::uint64_t row = 0; row < codes.size(); ++row) {
    if (!column.is_valid(row)) continue;
    const auto found = places.find(text_at(column, row));
    if (found == places.end()) return {};
    codes[row] = found->second;
  }
  return codes;
}

}  // namespace

std::vector<RawPager::Strip::Form> RawPager::forms_of(const BatchView& batch) {
  std::vector<Strip::Form> forms;
  for (const MatrixView& part : parts_of(batch.row_data)) {
    forms.push_back(part.first_column.empty() ? Strip::Form() : Strip::Form{part.first_column.type, part.columns});
  }
  if (batch.layout == BatchLayout::dense) forms.push_back({batch.dense.first_column.type, batch.cols});
  if (batch.layout == BatchLayout::sparse) forms.push_back({batch.sparse.values.type, 1});
  for (std::uint64_t col = 0; batch.layout == BatchLayout::columns && col < batch.cols; ++col) {
    const ColumnView& column = batch.columns[col];
    forms.push_back(column.holds_text() ? Strip::Form{ElementType::u32, 1, true}
                                        : Strip::Form{column.values.type, 1, false, column.categorical, column.literal,
                                                      column.time, column.tick});
  }
  return forms;
}

std::vector<std::uint64_t> RawPager::row_costs(const BatchView& batch) {
  const bool sparse = batch.layout == BatchLayout::sparse;
  std::uint64_t fixed = sparse ? sizeof(std::uint64_t) : batch.cols * raw_cell_bytes;
  for (std::size_t part = 0; part < row_parts; ++part) fixed += strips_[part].form.width * sizeof(double);
  std::vector<std::uint64_t> costs(batch.rows, fixed);
  for (std::uint64_t row = 0; sparse && row < batch.rows; ++row) {
    const ArrayView& offsets = batch.sparse.offsets;
    costs[row] += (offsets.as<std::uint64_t>(row + 1) - offsets.as<std::uint64_t>(row)) * raw_cell_bytes;
  }
  const BatchView lengths = coder_.encode(
      batch, first_row_ + rows_, [](std::uint64_t, auto text) { return static_cast<std::uint32_t>(text.size()); });
  for (std::size_t col = 0; col < batch.columns.size(); ++col) {
    if (!batch.columns[col].holds_text()) continue;
    const ArrayView& own = lengths.columns[col].values;
    for (std::uint64_t row = 0; row < batch.rows; ++row) costs[row] += own.at<std::uint32_t>(row);
  }
  return costs;
}

void RawPager::append(const BatchView& batch, Emit emit) {
  if (batch.rows == 0 && first_row_ + rows_ != 0) return;
  const std::vector<Strip::Form> forms = forms_of(batch);
  if (batch.layout != layout_ || !std::ranges::equal(strips_, forms, {}, &Strip::form)) {
    if (rows_ != 0) flush(emit);
    layout_ = batch.layout;
    strips_.clear();
    for (const Strip::Form& form : forms) strips_.push_back({.form = form});
  }
  const std::uint64_t step = std::max<std::uint64_t>(slice_cells / forms.size(), 256);
  std::vector<ColumnView> columns;
  for (std::uint64_t start = 0; start < batch.rows; start += step) {
    const std::vector<std::uint64_t> costs =
        row_costs(slice_rows(batch, start, std::min(step, batch.rows - start), columns));
    std::uint64_t taken = 0;
    for (std::uint64_t row = 0; row < costs.size(); cost_ += costs[row++]) {
      if (cost_ == 0 || (cost_ + costs[row] <= page_bytes_ && rows_ + row - taken < max_page_rows)) continue;
      take(slice_rows(batch, start + taken, row - taken, columns));
      flush(emit);
      taken = row;
    }
    take(slice_rows(batch, start + taken, costs.size() - taken, columns));
  }
}

void RawPager::take(const BatchView& batch) {
  const std::array<MatrixView, row_parts> parts = parts_of(batch.row_data);
  for (std::size_t part = 0; part < row_parts; ++part) append_rows(strips_[part].values, parts[part]);
  if (batch.layout == BatchLayout::dense) append_rows(strips_.back().values, batch.dense);
  if (batch.layout == BatchLayout::columns) take_columns(batch);
  if (batch.layout == BatchLayout::sparse) {
    const SparseView& sparse = batch.sparse;
    const auto first = sparse.offsets.as<std::uint64_t>(0);
    const auto last = sparse.offsets.as<std::uint64_t>(batch.rows);
    for (std::uint64_t row = 1; row <= batch.rows; ++row) {
      offsets_.push_back(indices_.size() + sparse.offsets.as<std::uint64_t>(row) - first);
    }
    for (std::uint64_t entry = first; entry < last; ++entry)
      indices_.push_back(sparse.indices.as<std::uint32_t>(entry));
    append_rows(strips_.back().values, as_matrix(sparse.values.slice(first, last - first)));
  }
  rows_ += batch.rows;
}

void RawPager::take_columns(const BatchView& batch) {
  const auto code = [this](std::uint64_t col, std::string_view text) {
    auto& codes = strips_[row_parts + col].codes;
    const auto known = codes.find(text);
    return known != codes.end() ? known->second
                                : codes.emplace(text, static_cast<std::uint32_t>(codes.size())).first->second;
  };
  const BatchView coded = coder_.encode(batch, first_row_ + rows_, code);
  for (std::uint64_t col = 0; col < batch.cols; ++col) {
    const ColumnView& column = coded.columns[col];
    Strip& strip = strips_[row_parts + col];
    append_rows(strip.values, as_matrix(column.values));
    for (std::uint64_t row = 0; column.validity != nullptr && row < batch.rows; ++row) {
      if (column.is_valid(row)) continue;
      const std::uint64_t bit = rows_ + row;
      strip.validity.resize(bit / 8 + 1, 0xff);
      strip.validity[bit / 8] &= static_cast<std::uint8_t>(~(1U << (bit % 8)));
    }
  }
}

void RawPager::flush(Emit emit) {
  std::vector<MatrixView> parts;
  parts.reserve(strips_.size());
  for (const Strip& strip : strips_) parts.push_back(row_major(strip.values, strip.form.type, strip.form.width));
  BatchView page{.layout = layout_, .rows = rows_, .row_data = row_data_of(parts)};
  if (layout_ == BatchLayout::dense) page.dense = parts.back();
  if (layout_ == BatchLayout::sparse)
    page.sparse = {ArrayView::of(offsets_), ArrayView::of(indices_), parts.back().first_column};
  std::vector<ColumnView> columns;
  std::vector<std::vector<std::string_view>> dictionaries;
  for (std::size_t index = row_parts; layout_ == BatchLayout::columns && index < strips_.size(); ++index) {
    auto& [form, values, validity, codes] = strips_[index];
    if (!validity.empty()) validity.resize(divide_up(rows_, 8), 0xff);
    // A column is text only if its dictionary has an entry, even when every cell is null.
    auto& dictionary = dictionaries.emplace_back(form.text ? std::max<std::size_t>(codes.size(), 1) : 0);
    for (const auto& [text, code] : codes) dictionary[code] = text;
    columns.push_back({.values = parts[index].first_column,
                       .validity = validity.empty() ? nullptr : validity.data(),
                       .dictionary = dictionary,
                       .categorical = form.categorical,
                       .literal = form.literal,
                       .time = form.time,
                       .tick = form.tick});
  }
  page.columns = columns;
  ByteWriter out;
  out.put(first_row_);
  put_batch(out, page, false);
  for (Strip& strip : strips_) strip = {.form = strip.form};
  offsets_.resize(1);
  indices_.clear();
  first_row_ += std::exchange(rows_, 0);
  cost_ = 0;
  emit(std::make_shared<const std::vector<std::byte>>(out.take()));
}

void RawPager::finish(Emit emit) {
  if (!strips_.empty()) flush(emit);
}

}  // namespace detail

RawPage::RawPage(detail::Blob blob, std::shared_ptr<const detail::Schema> schema)
    : blob_(std::move(blob)), schema_(std::move(schema)) {
  detail::ByteReader in(*blob_);
  first_row_ = in.get<std::uint64_t>();
  view_ = stored_.read(in);
  view_.cols = schema_->types.size();
  view_.names = schema_->names;
  if (view_.layout != BatchLayout::columns) return;
  columns_.assign(view_.columns.begin(), view_.columns.end());
  for (const auto& [feature, declared] : schema_->orders) {
    ColumnView& column = columns_[feature];
    std::vector<std::uint32_t> codes = detail::codes_among(declared, column);
    if (codes.empty()) continue;
    column.values = ArrayView::of(ordered_codes_.emplace_back(std::move(codes)));
    column.dictionary = dictionaries_.emplace_back(declared.begin(), declared.end());
    column.ordered = true;
  }
  view_.columns = columns_;
}

}  // namespace quantbin
