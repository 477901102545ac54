#include <algorithm>
#include <quantbin/algebra/sorted_run.hpp>
#include <quantbin/api/operations.hpp>
#include <quantbin/api/policy.hpp>
#include <quantbin/host/layouts/sorted_columns.hpp>

namespace quantbin::detail {

namespace {

/// Features are summarised about this many cells at a time, between reports of progress.
constexpr std::size_t cells_at_once = std::size_t{1} << 21U;

struct CellReader {
  MissingKeys missing;
  bool absent_is_zero;

  template <class T>
  void add(SortedColumn& column, const ColumnView& cells, std::uint64_t index, std::uint64_t row) const {
    KeyOf<T> key = 0;
    if (!read_key<T>(cells, index, missing, key)) {
      if (absent_is_zero) column.missing_rows.push_back(row);
      return;
    }
    constexpr Domain domain = domain_of<T>();
    if (column.domains.empty() || column.domains.back().second != domain) {
      column.domains.emplace_back(column.cells.size(), domain);
    }
    column.cells.push_back({key, row});
  }

  void add_column(SortedColumn& column, const ColumnView& cells, std::uint64_t first_row) const {
    visit_type(cells.values.type, [&](auto zero) {
      for (std::uint64_t row = 0; row < cells.values.size; ++row)
        add<decltype(zero)>(column, cells, row, first_row + row);
    });
  }

  void add_sparse(std::span<SortedColumn> columns, const BatchView& batch, std::uint64_t first_row) const {
    const ColumnView cells{.values = batch.sparse.values};
    visit_type(cells.values.type, [&](auto zero) {
      for (std::uint64_t row = 0; row < batch.rows; ++row) {
        const auto end = batch.sparse.offsets.as<std::uint64_t>(row + 1);
        for (auto entry = batch.sparse.offsets.as<std::uint64_t>(row); entry < end; ++entry) {
          add<decltype(zero)>(columns[batch.sparse.indices.as<std::size_t>(entry)], cells, entry, first_row + row);
        }
      }
    });
  }
};

/// Some rows' weight, and how many of them have any.
struct RowWeight {
  double weight = 0;
  std::uint64_t rows = 0;

  void add(double more) {
    weight += more;
    rows += more > 0 ? 1 : 0;
  }
};

/// One thread's copy of a column's keys of positive weight, and the weight up to and including each.
struct Scratch {
  Buffer<std::uint64_t, Host> keys;
  Buffer<double, Host> ranks;
};

/// One round's weights. Categories ignore them.
struct RoundWeights {
  std::vector<double> weights;
  RowWeight total;
  bool absent_is_zero;
  double allowance;

  /// What the rows that the column leaves out weigh. Rounding cannot make that vanish, or appear.
  [[nodiscard]] double absent_weight(const SortedColumn& column) const {
    RowWeight stored;
    for (const SortedCell& cell : column.cells) stored.add(weights[cell.row]);
    for (const std::uint64_t row : column.missing_rows) stored.add(weights[row]);
    return stored.rows == total.rows ? 0 : std::max(total.weight - stored.weight, total.weight * 0x1p-53);
  }

  SummaryHeader summarize(const SortedColumn& column, Domain domain, FeatureRule rule, Scratch& scratch,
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
    const std::uint64_t zero = zero_key(domain);
    const std::uint64_t negative = first_where(0, cells.size(), [&](std::uint64_t i) { return cells[i].key >= zero; });
    add_cells(cells.first(negative));
    if (absent != 0) add(zero, rule.categorical ? 1 : absent_weight(column));
    add_cells(cells.subspan(negative));

    const SortedRun<const std::uint64_t*> run{keys, size, rule.categorical ? nullptr : ranks};
    SummaryHeader header = run_header(Solo(), run, cells.size() + absent, rule);
    if (absent != 0 && !rule.categorical) header.drift += total.weight * static_cast<double>(weights.size()) * 0x1p-53;
    const bool skipped = walk_run(Solo(), run, std::uint64_t{rule.max_bin} + 1, gap_limit(header, rule, allowance),
                                  [&](const SummaryEntry& entry) { entries.push_back(entry); });
    header.lossy = skipped ? 1 : 0;
    return header;
  }
};

ChosenBins choose_some_bins(const Host& host, const RoundWeights& round, std::span<const SortedColumn> columns,
                            std::span<const FeatureType> types, std::span<const FeatureRule> rules,
                            std::span<Scratch> scratch) {
  std::vector<std::vector<SummaryEntry>> entries(columns.size());
  std::vector<SummaryHeader> headers(columns.size());
  host.parallel_for(columns.size(), [&](std::size_t f, unsigned thread) {
    headers[f] = round.summarize(columns[f], types[f].domain, detail::rule_for_summary(rules[f], round.allowance),
                                 scratch[thread], entries[f]);
  });
  std::vector<std::uint64_t> offsets{0};
  std::vector<SummaryEntry> joined;
  for (const std::vector<SummaryEntry>& own : entries) offsets.push_back(offsets.back() + own.size());
  joined.reserve(offsets.back());
  for (const std::vector<SummaryEntry>& own : entries) joined.insert(joined.end(), own.begin(), own.end());
  Summaries<Host> summaries(host);
  summaries.set_rules(rules);
  summaries.assign({MemorySpace::host, columns.size(), joined.size(), offsets.data(), joined.data(), headers.data()});
  return summaries.choose_bins(rules);
}

void append(ChosenBins& to, const ChosenBins& more) {
  for (const std::uint64_t end : std::span(more.offsets).subspan(1)) to.offsets.push_back(to.lower.size() + end);
  to.lower.insert(to.lower.end(), more.lower.begin(), more.lower.end());
  to.representatives.insert(to.representatives.end(), more.representatives.begin(), more.representatives.end());
  to.features.insert(to.features.end(), more.features.begin(), more.features.end());
}

}  // namespace

void collect_cells(const Host& policy, std::span<SortedColumn> columns, const BatchView& batch, std::uint64_t first_row,
                   const MissingKeys& missing, Absent absent) {
  const CellReader reader{missing, absent == Absent::zero};
  if (batch.layout == BatchLayout::sparse) return reader.add_sparse(columns, batch, first_row);
  policy.parallel_for(
      batch.cols, [&](std::size_t col, unsigned) { reader.add_column(columns[col], batch.column(col), first_row); });
}

void sort_columns(const Host& policy, std::span<SortedColumn> columns, std::span<const FeatureType> types) {
  policy.parallel_for(columns.size(), [&](std::size_t f, unsigned) {
    SortedColumn& column = columns[f];
    std::size_t end = column.cells.size();
    for (; !column.domains.empty(); column.domains.pop_back()) {
      const auto [first, domain] = column.domains.back();
      for (SortedCell& cell : std::span(column.cells).subspan(first, end - first)) {
        cell.key = cross(cell.key, domain, types[f].domain).key;
      }
      end = first;
    }
    column.cells.shrink_to_fit();
    std::ranges::sort(column.cells, [](const SortedCell& left, const SortedCell& right) {
      return left.key != right.key ? left.key < right.key : left.row < right.row;
    });
  });
}

ChosenBins choose_sorted_bins(const Host& policy, std::span<const SortedColumn> columns,
                              const SortedCutsRequest& request, FunctionRef<void(std::size_t)> progress) {
  RoundWeights round{std::vector<double>(request.rows), {}, request.absent == Absent::zero, request.allowance};
  for (std::uint64_t row = 0; row < request.rows; ++row) {
    round.weights[row] = row_weight(request.weights, request.hessians, row);
    round.total.add(round.weights[row]);
  }
  ChosenBins chosen;
  chosen.offsets.push_back(0);
  const std::size_t threads = policy.concurrency();
  std::vector<Scratch> scratch;
  while (scratch.size() < threads)
    scratch.push_back({Buffer<std::uint64_t, Host>(policy), Buffer<double, Host>(policy)});
  for (std::size_t first = 0, count = 0; first < columns.size(); first += count) {
    std::size_t cells = 0;
    for (count = 0; first + count < columns.size() && (cells < cells_at_once || count < threads); ++count) {
      cells += columns[first + count].cells.size();
    }
    append(chosen, choose_some_bins(policy, round, columns.subspan(first, count), request.types.subspan(first),
                                    request.rules.subspan(first, count), scratch));
    progress(first + count);
  }
  return chosen;
}

}  // namespace quantbin::detail
