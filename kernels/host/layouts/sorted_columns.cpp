#include <hwy/contrib/sort/vqsort.h>

#include <algorithm>
#include <numeric>
#include <optional>
#include <quantbin/algebra/sorted_run.hpp>
#include <quantbin/api/operations.hpp>
#include <quantbin/api/policy.hpp>
#include <quantbin/host/layouts/sorted_columns.hpp>
#include <quantbin/host/read/tile.hpp>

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
    column.cells.push_back({row, key});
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
  RowWeight total;  ///< Only if absent cells are zero.
  bool absent_is_zero;
  double allowance;

  /// What the rows that the column leaves out weigh. Rounding cannot make that vanish, or appear.
  [[nodiscard]] double absent_weight(const SortedColumn& column) const {
    RowWeight stored;
    for (const SortedCell& cell : column.cells) stored.add(weights[cell.row]);
    for (const std::uint64_t row : column.missing_rows) stored.add(weights[row]);
    return stored.rows == total.rows ? 0 : std::max(total.weight - stored.weight, total.weight * 0x1p-53);
  }

  /// Each bucket's weight. Neighbouring rows may go to different sums, so that they do not wait for each other.
  [[nodiscard]] std::span<const double> weigh_buckets(const SortedColumn& column, Scratch& scratch) const {
    const std::size_t buckets = column.bucket_starts.size();
    const std::size_t apart = column.has_frequent_bucket ? buckets : 0;
    double* sums = scratch.ranks.ensure(buckets + 3 * apart);
    std::fill_n(sums, buckets + 3 * apart, 0);
    const std::uint16_t* bucket_of = column.bucket_of_row.data();
    const double* weight_of = weights.data();
    std::size_t row = 0;
    for (; row + 4 <= weights.size(); row += 4) {
#pragma GCC unroll 4
      for (std::size_t i = 0; i < 4; ++i) sums[i * apart + bucket_of[row + i]] += weight_of[row + i];
    }
    for (; row < weights.size(); ++row) sums[bucket_of[row]] += weight_of[row];
    for (std::size_t i = 0; i < apart; ++i) sums[i] += sums[apart + i] + sums[2 * apart + i] + sums[3 * apart + i];
    return {sums, buckets - 1};
  }

  /// A summary from the buckets' weights, unless its gaps are too wide. A bucket of several values is scanned if it
  /// holds the least or the greatest of positive weight, or would make a gap too wide.
  std::optional<SummaryHeader> summarize_buckets(const SortedColumn& column, FeatureRule rule, Scratch& scratch,
                                                 std::vector<SummaryEntry>& entries) const {
    const std::span<const std::uint64_t> starts = column.bucket_starts;
    double rank = 0;
    const auto add = [&](std::uint64_t key, double weight) {
      if (!(weight > 0)) return;
      if (entries.empty() || entries.back().key != key) entries.push_back({key, rank, rank, 0});
      SummaryEntry& entry = entries.back();
      entry.rmax = rank += weight;
      entry.wmin = entry.rmax - entry.rmin;
    };
    SummaryHeader header{.present = column.cells.size()};
    if (rule.categorical) {
      for (std::size_t bucket = 0; bucket < starts.size(); bucket += 2) add(column.cells[starts[bucket]].key, 1);
      return header;
    }
    const std::span<const double> sums = weigh_buckets(column, scratch);
    std::size_t last_filled = sums.size() - 1;
    while (last_filled > 0 && !(sums[last_filled] > 0)) --last_filled;
    const double wide = 1.9 * allowance * std::accumulate(sums.begin(), sums.end(), 0.0) / rule.max_bin;
    for (std::size_t bucket = 0; bucket <= last_filled; ++bucket) {
      if (bucket % 2 == 0 || !(sums[bucket] > 0)) {
        add(column.cells[starts[bucket]].key, sums[bucket]);
      } else if (entries.empty() || bucket == last_filled || rank - entries.back().rmax + sums[bucket] > wide) {
        for (const SortedCell& cell :
             std::span(column.cells).subspan(starts[bucket], starts[bucket + 1] - starts[bucket]))
          add(cell.key, weights[cell.row]);
      } else {
        rank += sums[bucket];
        header.lossy = 1;
      }
    }
    const Entries all{entries.data(), entries.size()};
    header.drift = rank * static_cast<double>(column.cells.size()) * 0x1p-53;
    header.share = least_even_share(Solo(), all, rule.max_bin, header.lossy != 0);
    const double limit = gap_limit(header, rule, 2 * allowance);
    if (header.lossy == 0 || (limit > 0 && widest_gap(Solo(), all) <= limit)) return header;
    entries.clear();
    return std::nullopt;
  }

  SummaryHeader summarize(const SortedColumn& column, Domain domain, FeatureRule rule, Scratch& scratch,
                          std::vector<SummaryEntry>& entries) const {
    const std::span<const SortedCell> cells = column.cells;
    const std::uint64_t absent = absent_is_zero ? weights.size() - cells.size() - column.missing_rows.size() : 0;
    if (absent == 0 && !column.bucket_starts.empty()) {
      if (const std::optional<SummaryHeader> header = summarize_buckets(column, rule, scratch, entries)) return *header;
    }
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
    static_assert(sizeof(SortedCell) == sizeof(hwy::uint128_t));
    hwy::VQSort(reinterpret_cast<hwy::uint128_t*>(column.cells.data()), column.cells.size(), hwy::SortAscending());
  });
}

void divide_columns(const Host& policy, std::span<SortedColumn> columns, std::span<const FeatureRule> rules,
                    std::uint64_t rows, double allowance) {
  policy.parallel_for(columns.size(), [&](std::size_t f, unsigned) {
    SortedColumn& column = columns[f];
    if (column.cells.size() < std::max<std::uint64_t>(rows / 3, 8 * exact_rows)) return;
    struct Keys {
      std::uint64_t operator[](std::uint64_t at) const { return cells[at].key; }
      const SortedCell* cells;
    };
    const SortedRun<Keys> run{{column.cells.data()}, column.cells.size()};
    const FeatureRule rule = rule_for_summary(rules[f], allowance);
    // Gaps may be twice the allowance, so this leaves room for a bucket's rows to weigh three times the mean.
    const double limit = gap_limit(run_header(Solo(), run, run.size, rule), rule, allowance / 1.5);
    std::vector<std::uint64_t> starts;
    walk_run(Solo(), run, std::uint64_t{rule.max_bin} + 1, limit, [&](const SummaryEntry& entry) {
      starts.insert(starts.end(), {static_cast<std::uint64_t>(entry.rmin), static_cast<std::uint64_t>(entry.rmax)});
    });
    if (starts.size() > std::min<std::uint64_t>(0xffff, run.size / 2)) return;
    column.bucket_of_row.assign(rows, static_cast<std::uint16_t>(starts.size() - 1));
    for (std::size_t bucket = 0; bucket + 1 < starts.size(); ++bucket) {
      for (std::uint64_t at = starts[bucket]; at < starts[bucket + 1]; ++at)
        column.bucket_of_row[column.cells[at].row] = static_cast<std::uint16_t>(bucket);
    }
    column.has_frequent_bucket =
        run.size < rows - rows / 8 ||
        std::ranges::adjacent_find(
            starts, [rows](auto first, auto last) { return last - first > rows / 8; }) != starts.end();
    column.bucket_starts = std::move(starts);
  });
}

ChosenBins choose_sorted_bins(const Host& policy, std::span<const SortedColumn> columns,
                              const SortedCutsRequest& request, FunctionRef<void(std::size_t)> progress) {
  RoundWeights round{std::vector<double>(request.rows), {}, request.absent == Absent::zero, request.allowance};
  host::load_weights({.weights = request.weights, .hessians = request.hessians}, 0, round.weights);
  for (std::uint64_t row = 0; round.absent_is_zero && row < request.rows; ++row) round.total.add(round.weights[row]);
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
