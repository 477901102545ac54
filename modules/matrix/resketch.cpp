module;
#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory_resource>
#include <quantbin/algebra/sorted_run.hpp>
#include <quantbin/api/batch.hpp>
#include <quantbin/api/function_ref.hpp>
#include <quantbin/api/message.hpp>
#include <quantbin/api/summary.hpp>
#include <quantbin/host/operations.hpp>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

module quantbin.matrix;

import quantbin.core;
import quantbin.policies;
import quantbin.sketch;
import quantbin.cuts;
import quantbin.metadata;

namespace quantbin {
namespace {

using detail::SortedCell;
using detail::SortedColumn;

/// Features are summarised about this many cells at a time, between reports of progress.
constexpr std::size_t cells_at_once = std::size_t{1} << 21U;

struct CellReader {
  detail::MissingKeys missing;
  bool absent_is_zero;

  template <class T>
  void add(SortedColumn& column, const ColumnView& cells, std::uint64_t index, std::uint64_t row) const {
    detail::KeyOf<T> key = 0;
    if (!detail::read_key<T>(cells, index, missing, key)) {
      if (absent_is_zero) column.missing_rows.push_back(row);
      return;
    }
    constexpr Domain domain = detail::domain_of<T>();
    if (column.domains.empty() || column.domains.back().second != domain) {
      column.domains.emplace_back(column.cells.size(), domain);
    }
    column.cells.push_back({key, row});
  }

  void add_column(SortedColumn& column, const ColumnView& cells, std::uint64_t first_row) const {
    detail::visit_type(cells.values.type, [&](auto zero) {
      for (std::uint64_t row = 0; row < cells.values.size; ++row)
        add<decltype(zero)>(column, cells, row, first_row + row);
    });
  }

  void add_sparse(std::span<SortedColumn> columns, const BatchView& batch, std::uint64_t first_row,
                  detail::Fetch fetch) const {
    const detail::HostArray offsets(batch.sparse.offsets, batch.space, fetch);
    const detail::HostArray indices(batch.sparse.indices, batch.space, fetch);
    const detail::HostArray values(batch.sparse.values, batch.space, fetch);
    const ColumnView cells{.values = values.view()};
    detail::visit_type(cells.values.type, [&](auto zero) {
      for (std::uint64_t row = 0; row < batch.rows; ++row) {
        const auto end = offsets.view().as<std::uint64_t>(row + 1);
        for (auto entry = offsets.view().as<std::uint64_t>(row); entry < end; ++entry) {
          add<decltype(zero)>(columns[indices.view().as<std::size_t>(entry)], cells, entry, first_row + row);
        }
      }
    });
  }
};

/// Some rows' weight, and how many of them have any.
struct Mass {
  double weight = 0;
  std::uint64_t rows = 0;

  void add(double more) {
    weight += more;
    rows += more > 0 ? 1 : 0;
  }
};

/// One worker's copy of a column's keys of positive weight, and the weight up to and including each.
struct Scratch {
  Buffer<std::uint64_t, Host> keys;
  Buffer<double, Host> ranks;
};

/// One round's weights. Categories ignore them.
struct Weighing {
  std::vector<double> weights;
  Mass total;
  bool absent_is_zero;
  double allowance;

  /// What the rows that the column leaves out weigh. Rounding cannot make that vanish, or appear.
  [[nodiscard]] double absent_weight(const SortedColumn& column) const {
    Mass stored;
    for (const SortedCell& cell : column.cells) stored.add(weights[cell.row]);
    for (const std::uint64_t row : column.missing_rows) stored.add(weights[row]);
    return stored.rows == total.rows ? 0 : std::max(total.weight - stored.weight, total.weight * 0x1p-53);
  }

  SummaryHeader summarize(const SortedColumn& column, Domain domain, detail::FeatureRule rule, Scratch& scratch,
                          std::vector<SummaryEntry>& entries) const {
    const std::span<const SortedCell> cells = column.cells;
    const std::uint64_t absent = absent_is_zero ? weights.size() - cells.size() - column.missing_rows.size() : 0;
    std::uint64_t* keys = scratch.keys.ensure(cells.size() + 1);
    double* ranks = scratch.ranks.ensure(cells.size() + 1);
    std::uint64_t size = 0;
    double rank = 0;
    const auto add = [&](std::uint64_t key, double weight) {
      rank += weight;
      keys[size] = key;
      ranks[size] = rank;
      size += weight > 0 ? 1 : 0;
    };
    const auto add_cells = [&](std::span<const SortedCell> some) {
      for (const SortedCell& cell : some) add(cell.key, rule.categorical ? 1 : weights[cell.row]);
    };
    const std::uint64_t zero = detail::zero_key(domain);
    const std::uint64_t negative =
        detail::first_where(0, cells.size(), [&](std::uint64_t i) { return cells[i].key >= zero; });
    add_cells(cells.first(negative));
    if (absent != 0) add(zero, rule.categorical ? 1 : absent_weight(column));
    add_cells(cells.subspan(negative));

    const detail::SortedRun<const std::uint64_t*> run{keys, size, rule.categorical ? nullptr : ranks};
    SummaryHeader header = detail::run_header(detail::Solo(), run, cells.size() + absent, rule);
    if (absent != 0 && !rule.categorical) header.drift += total.weight * static_cast<double>(weights.size()) * 0x1p-53;
    const bool skipped = detail::walk_run(detail::Solo(), run, std::uint64_t{rule.max_bin} + 1,
                                          detail::gap_limit(header, rule, allowance),
                                          [&](const SummaryEntry& entry) { entries.push_back(entry); });
    header.lossy = skipped ? 1 : 0;
    return header;
  }
};

detail::ChosenBins choose_bins(const Host& host, const Weighing& weighing, std::span<const SortedColumn> columns,
                               std::span<const FeatureType> types, std::span<const detail::FeatureRule> rules,
                               std::span<Scratch> scratch) {
  std::vector<std::vector<SummaryEntry>> entries(columns.size());
  SummaryTable table{.headers = std::vector<SummaryHeader>(columns.size())};
  host.parallel_for(columns.size(), [&](std::size_t f, unsigned worker) {
    table.headers[f] = weighing.summarize(columns[f], types[f].domain, rules[f], scratch[worker], entries[f]);
  });
  for (const std::vector<SummaryEntry>& own : entries) table.offsets.push_back(table.offsets.back() + own.size());
  for (const std::vector<SummaryEntry>& own : entries)
    table.entries.insert(table.entries.end(), own.begin(), own.end());
  Host::Summaries summaries(host);
  summaries.set_rules(rules);
  summaries.assign(table.view());
  return summaries.choose_bins(rules);
}

void append(detail::ChosenBins& to, const detail::ChosenBins& more) {
  for (const std::uint64_t end : std::span(more.offsets).subspan(1)) to.offsets.push_back(to.lower.size() + end);
  to.lower.insert(to.lower.end(), more.lower.begin(), more.lower.end());
  to.representatives.insert(to.representatives.end(), more.representatives.begin(), more.representatives.end());
  to.features.insert(to.features.end(), more.features.begin(), more.features.end());
}

}  // namespace

void detail::check_hessian_count(std::uint64_t hessians, std::uint64_t rows) {
  if (hessians != rows) throw DataError(message("the table has {} rows but {} hessians", rows, hessians));
}

void detail::throw_exact_resketch() {
  throw UsageError("resketch has no exact mode; give the batches their hessians, and quantize them");
}

void SortedColumns::collect(const BatchView& batch, std::uint64_t first_row, detail::Fetch fetch) {
  while (columns_.size() < batch.cols) {
    columns_.push_back({std::pmr::vector<SortedCell>(host_.memory()), std::pmr::vector<std::uint64_t>(host_.memory())});
  }
  if (batch.rows == 0) return;
  const CellReader reader{detail::missing_keys(options_.missing), options_.absent == Absent::zero};
  if (batch.layout == BatchLayout::sparse) return reader.add_sparse(columns_, batch, first_row, fetch);
  if (batch.layout == BatchLayout::columns && batch.space == MemorySpace::device) {
    for (std::size_t col = 0; col < batch.cols; ++col) {
      ColumnView cells = batch.columns[col];
      const std::uint64_t bytes =
          cells.validity == nullptr ? 0 : detail::divide_up(cells.validity_offset + batch.rows, 8);
      const detail::HostArray validity(ArrayView::of(cells.validity, bytes), batch.space, fetch);
      const detail::HostArray values(cells.values, batch.space, fetch);
      cells.validity = static_cast<const std::uint8_t*>(validity.view().data);
      cells.values = values.view();
      reader.add_column(columns_[col], cells, first_row);
    }
    return;
  }
  detail::TextCoder coder;
  BatchView cells = coder.encode(batch, first_row, [](std::uint64_t, std::uint64_t, std::string_view) { return 0U; });
  const detail::HostMatrix dense(cells.dense, batch.space, fetch);
  cells.dense = dense.view();
  host_.parallel_for(
      batch.cols, [&](std::size_t col, unsigned) { reader.add_column(columns_[col], cells.column(col), first_row); });
}

void SortedColumns::sort(const detail::Schema& schema, const Metadata& metadata) {
  schema_ = schema;
  weights_ = metadata.row_weights();
  host_.parallel_for(columns_.size(), [this](std::size_t f, unsigned) {
    SortedColumn& column = columns_[f];
    std::size_t end = column.cells.size();
    for (; !column.domains.empty(); column.domains.pop_back()) {
      const auto [first, domain] = column.domains.back();
      for (SortedCell& cell : std::span(column.cells).subspan(first, end - first)) {
        cell.key = detail::cross(cell.key, domain, schema_.types[f].domain).key;
      }
      end = first;
    }
    column.cells.shrink_to_fit();
    std::ranges::sort(column.cells, [](const SortedCell& left, const SortedCell& right) {
      return left.key != right.key ? left.key < right.key : left.row < right.row;
    });
  });
}

Cuts SortedColumns::cuts_for(const ArrayView& hessians, const Control& control) const {
  detail::check_hessian_count(hessians.size, rows());
  detail::Monitor monitor(control, Stage::sketch, rows());
  const RowData data{.weights = ArrayView::of(weights_), .hessians = hessians};
  detail::check_weights(host_, BatchView{.rows = rows(), .row_data = data}, 0);
  Weighing weighing{std::vector<double>(rows()), {}, options_.absent == Absent::zero, detail::error_budget(options_)};
  for (std::uint64_t row = 0; row < rows(); ++row) {
    weighing.weights[row] = detail::row_weight(data.weights, data.hessians, row);
    weighing.total.add(weighing.weights[row]);
  }
  const std::vector<detail::FeatureRule> rules = detail::cut_rules(schema_, options_, {});
  const auto rows_done = [this](std::size_t features_done) { return rows() * features_done / features(); };
  detail::ChosenBins chosen;
  chosen.offsets.push_back(0);
  const std::size_t threads = host_.concurrency();
  std::vector<Scratch> scratch;
  while (scratch.size() < threads) scratch.push_back({Buffer<std::uint64_t, Host>(host_), Buffer<double, Host>(host_)});
  for (std::size_t first = 0, count = 0; first < features(); first += count) {
    std::size_t cells = 0;
    for (count = 0; first + count < features() && (cells < cells_at_once || count < threads); ++count) {
      cells += columns_[first + count].cells.size();
    }
    append(chosen,
           choose_bins(host_, weighing, std::span(columns_).subspan(first, count),
                       std::span(schema_.types).subspan(first), std::span(rules).subspan(first, count), scratch));
    monitor.advance(rows_done(first + count) - rows_done(first));
  }
  return detail::assemble_cuts(schema_, options_, {}, std::move(chosen));
}

}  // namespace quantbin
