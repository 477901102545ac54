module;
#include <cstdint>
#include <memory_resource>
#include <quantbin/api/message.hpp>
#include <quantbin/host/host.hpp>
#include <quantbin/host/layouts/sorted_columns.hpp>
#include <span>
#include <utility>
#include <vector>

module quantbin.quantize;

import quantbin.core;
import quantbin.sketch;

namespace quantbin {

void detail::check_hessian_count(std::uint64_t hessians, std::uint64_t rows) {
  if (hessians != rows) throw DataError(message("the table has {} rows but {} hessians", rows, hessians));
}

void SortedColumns::collect(const BatchView& batch, std::uint64_t first_row, detail::Fetch fetch) {
  while (columns_.size() < batch.cols) {
    columns_.push_back(
        {std::pmr::vector<detail::SortedCell>(host_.memory()), std::pmr::vector<std::uint64_t>(host_.memory())});
  }
  if (batch.rows == 0) return;
  const detail::MissingKeys missing = detail::missing_keys(options_.missing);
  const auto add = [&](std::size_t first_col, const BatchView& on_host) {
    detail::collect_cells(host_, std::span(columns_).subspan(first_col), on_host, first_row, missing, options_.absent);
  };
  if (batch.layout == BatchLayout::columns && batch.space == MemorySpace::device) {
    for (std::size_t col = 0; col < batch.cols; ++col) {
      detail::HostCells on_host(batch, fetch);
      const ColumnView cells = on_host.column(col);
      add(col, {.layout = BatchLayout::columns, .rows = batch.rows, .cols = 1, .columns = {&cells, 1}});
    }
    return;
  }
  detail::TextCoder coder;
  add(0, batch.space == MemorySpace::host ? coder.with_zeros(batch) : detail::HostCells(batch, fetch).whole_batch());
}

Cuts SortedColumns::cuts_for(const ArrayView& hessians, const Control& control) const {
  detail::check_hessian_count(hessians.size, rows());
  detail::Monitor monitor(control, Stage::sketch, rows());
  const RowData data{.weights = ArrayView::of(weights_), .hessians = hessians};
  detail::check_weights(host_, BatchView{.rows = rows(), .row_data = data}, 0);
  const detail::BinBudget budget(host_, schema_, options_, detail::cut_rules(schema_, options_, {}));
  std::uint64_t rows_done = 0;
  const auto progress = [&](std::size_t features_done) {
    const std::uint64_t before = std::exchange(rows_done, std::max(rows_done, rows() * features_done / features()));
    monitor.advance(rows_done - before);
  };
  const auto choose = [&](std::span<const detail::FeatureRule> rules) {
    const detail::SortedCutsRequest request{
        schema_.types, rules, rows(), data.weights, hessians, options_.absent, detail::error_budget(options_)};
    return detail::choose_sorted_bins(host_, columns_, request, progress);
  };
  return detail::assemble_cuts(host_, schema_, options_, {}, budget.choose(choose));
}

}  // namespace quantbin
