// What budget a call needs. A survey counts the table's rows, cells and distinct categories in a little memory, and
// each stage's need follows from those counts. Every figure is meant as a bound: it must err high, since a user retries
// with it. test/modules/store/budget.cpp holds them to that.

module;
#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <map>
#include <quantbin/algebra/summary_ops.hpp>
#include <quantbin/api/batch.hpp>
#include <quantbin/api/error.hpp>
#include <quantbin/api/function_ref.hpp>
#include <quantbin/api/internals.hpp>
#include <quantbin/api/row_parts.hpp>
#include <quantbin/host/host.hpp>
#include <quantbin/host/runtime/ledger.hpp>
#include <quantbin/host/runtime/strings.hpp>
#include <string_view>
#include <vector>

module quantbin.sketch;

import quantbin.core;

namespace quantbin::detail {
namespace {

constexpr double mebibyte = 1U << 20U;

/// Estimates the total size of a stream's distinct items, by priority sampling (Duffield, Lund and Thorup, 2007).
class DistinctTotal {
 public:
  /// An item has the same identity and size each time it comes.
  void add(std::uint64_t identity, double size) {
    const double rank = static_cast<double>((scramble(identity) >> 11U) + 1) * 0x1p-53 / size;
    if (sample_.size() > kept && rank >= sample_.rbegin()->first) return;
    sample_.try_emplace(rank, size);
    if (sample_.size() > kept + 1) sample_.erase(std::prev(sample_.end()));
  }

  /// Exact for a few items. Otherwise it is raised by six standard errors.
  [[nodiscard]] double bound() const {
    const double threshold = sample_.size() > kept ? 1 / sample_.rbegin()->first : 0;
    double total = 0;
    for (const auto& [rank, size] : sample_) total += std::max(size, threshold);
    return threshold == 0 ? total : total * (1 + 6 / std::sqrt(double{kept}));
  }

 private:
  static constexpr std::size_t kept = 4096;
  std::map<double, double> sample_;
};

struct Survey {
  double rows = 0;
  double batches = 0;
  double batch_rows = 0;  ///< These three are the most in any batch.
  double batch_bytes = 0;
  double longest_row = 0;
  double cells = 0;      ///< Stored ones.
  double row_bytes = 0;  ///< Of metadata in a page.
  std::uint64_t width = 0;
  std::uint64_t unslotted = 0;  ///< The width that was reached before a sketch would use slots.
  bool slotted = false;
  bool sparse = false;
  bool weighted = false;
  bool mixed = false;           ///< Whether some feature changes its number type.
  std::vector<Domain> domains;  ///< The first batch's; one for all of a sparse table.
  DistinctTotal features;       ///< Those with a sparse cell.
  DistinctTotal kept_values;  ///< Numbers that a summary may not leave out: categories, or all if no error is allowed.
  DistinctTotal strings;      ///< In bytes.

  void add_shape(const BatchView& batch, std::uint64_t its_longest_row) {
    const bool is_sparse = batch.layout == BatchLayout::sparse;
    const auto count = static_cast<double>(batch.rows);
    rows += count;
    ++batches;
    batch_rows = std::max(batch_rows, count);
    longest_row = std::max(longest_row, static_cast<double>(its_longest_row));
    cells += static_cast<double>(is_sparse ? entries_in(batch) : batch.rows * batch.cols);
    double parts = 2;  // A group has an offset and a weight besides its id.
    for (const MatrixView& part : parts_of(batch.row_data)) {
      parts += part.first_column.empty() ? 0 : static_cast<double>(part.columns);
    }
    row_bytes = std::max(row_bytes, parts * sizeof(double) + static_cast<double>(kept_row_bytes(batch)));
    slotted = is_sparse && batch.names.empty() && (slotted || calls_for_slots(batch, width));
    width = std::max(width, batch.cols);
    if (!slotted) unslotted = width;
    sparse = sparse || is_sparse;
    weighted = weighted || batch.weighted();
    const std::vector<Domain> own = is_sparse ? std::vector{batch.domain(0)} : domains_of(batch);
    if (domains.empty()) domains = own;
    mixed = mixed || own != domains;
  }

  void add_values(const BatchView& batch, const Options& options) {
    const auto keeps = [&](std::uint64_t feature) {
      return options.max_error == 0 || std::ranges::binary_search(options.categorical, feature);
    };
    const auto keep = [&](std::uint64_t feature, const ArrayView& values, std::uint64_t at) {
      visit_type(values.type, [&]<class T>(T) { kept_values.add(scramble(feature) ^ to_key(values.at<T>(at)), 1); });
    };
    if (batch.layout == BatchLayout::sparse) {
      const auto first = batch.sparse.offsets.as<std::uint64_t>(0);
      for (std::uint64_t entry = first, last = first + entries_in(batch); entry < last; ++entry) {
        const auto feature = batch.sparse.indices.as<std::uint64_t>(entry);
        if (slotted) features.add(feature, 1);
        if (keeps(feature)) keep(feature, batch.sparse.values, entry);
      }
      return;
    }
    for (std::uint64_t col = 0; col < batch.cols; ++col) {
      const ColumnView column = batch.column(col);
      if (column.holds_text() || !(column.categorical || keeps(col))) continue;
      for (std::uint64_t row = 0; row < batch.rows; ++row) keep(col, column.values, row);
    }
    TextCoder().encode(batch, 0, [&](std::uint64_t feature, std::string_view text) {
      strings.add(scramble(feature) ^ std::hash<std::string_view>()(text),
                  static_cast<double>(host::category_bytes(text.size())));
      return 0U;
    });
  }
};

Survey survey_of(const Ledger& ledger, const BudgetedCall& call) {
  Survey table;
  table.batch_bytes = static_cast<double>(ledger.largest_batch);
  if (call.source == nullptr) {
    table.rows = table.cells = 0x1p60;
    table.width = call.cuts->features();
    table.sparse = table.width > wide_table;
    table.longest_row = static_cast<double>(std::min(table.width, wide_table));
    return table;
  }
  const Host policy = Host::with_threads(1);
  const Options options = call.options == nullptr ? Options() : checked(*call.options);
  Monitor monitor(*call.control, Stage::sketch, call.source->declared_rows());
  call.source->for_each_batch([&](const BatchView& batch) {
    table.add_shape(batch, check_cells(policy, batch, static_cast<std::uint64_t>(table.rows)));
    if (call.options != nullptr && batch.rows != 0) table.add_values(batch, options);
    if (!call.source->stable()) table.batch_bytes = std::max(table.batch_bytes, static_cast<double>(memory_of(batch)));
    monitor.advance(batch.rows);
  });
  table.weighted = table.weighted || !options.group_weights.empty();
  return table;
}

/// Each stage's bytes, for a table whose features all have the mean number of values. A feature's need grows ever more
/// slowly with its values, so no uneven table needs more.
class Needs {
 public:
  Needs(const Survey& table, const BudgetedCall& call) : table_(&table), call_(call) {
    width_ = static_cast<double>(call.cuts != nullptr ? call.cuts->features() : table.width);
    if (call.options != nullptr) {
      const Options& options = *call.options;
      const double listed = static_cast<double>(options.categorical.size() + options.per_feature.size());
      const double used = static_cast<double>(table.unslotted) + table.features.bound() + listed;
      slots_ = std::min(used, width_) + 1;
      zeros_ = table.sparse && options.absent == Absent::zero;
      values_ = std::min(table.cells / std::max(slots_ - 1, 1.0), table.rows) + 1;
      max_bin_ = options.max_bin;
      for (const FeatureOptions& own : options.per_feature) max_bin_ = std::max<double>(max_bin_, own.max_bin);
      kept_ = table.kept_values.bound();
      strings_ = table.strings.bound();
      // Capped categories are weighed in a table of their own, and again for each batch.
      if (caps_categories(options)) weights_ = 3 * (strings_ + kept_ * static_cast<double>(host::category_bytes(0)));
      numeric_bins_ = slots_ * std::min(values_, max_bin_);
      bins_ = numeric_bins_ + kept_ + width_;
      cuts_ = strings_ + 7 * width_ + 192 * slots_ + 16 * bins_;
      bins_ += strings_ / static_cast<double>(host::category_bytes(0));
    }
    if (call.cuts != nullptr) {
      cuts_ = static_cast<double>(memory_of(*call.cuts));
      bins_ = call.cuts->total_bins();
      slots_ = std::max(slots_, static_cast<double>(internals(*call.cuts).stats.values.size()));
    }
  }

  [[nodiscard]] double under(std::uint64_t limit, unsigned most_threads) const {
    const double threads = threads_under(limit, most_threads);
    double most = 0;
    if (call_.options != nullptr) {
      // The schema and the cuts, with the bins that they are made from.
      const double learnt = cuts_ + weights_ + 160 * slots_ + 4 * width_ + 16 * (numeric_bins_ + kept_);
      most = learnt + std::max(sketching(threads), call_.options->exact ? refining(threads) : 0);
    }
    if (call_.page_bytes != 0) most = std::max(most, packing(threads, page_bytes_under(limit, call_.page_bytes)));
    return most + table_->batch_bytes + mebibyte;
  }

 private:
  /// Insert buffers, counts and summaries, as kernels/host/sketch/feature_set.cpp sizes them.
  [[nodiscard]] double sketching(double threads) const {
    const Survey& table = *table_;
    const double budget = error_budget(*call_.options) / (call_.mergeable ? 2 : 1);
    const double bins =
        rule_for_summary({static_cast<std::uint32_t>(max_bin_), false}, error_budget(*call_.options)).max_bin;
    const auto run = static_cast<double>(
        std::bit_ceil(static_cast<std::uint64_t>(std::clamp(32 * bins / (budget + 1e-9), 0x1p17, 0x1p21))));
    const double key = table.mixed || std::ranges::any_of(table.domains, is_wide) ? 8 : 4;
    const double cell = key + (table.weighted ? 16 : 0);
    const double buffered = table.sparse ? std::min(2 * values_, run + 2 * table.batch_rows)
                                         : std::min((table.batches > 1 ? 4 : 1.25) * values_, 0.75 * run);
    const double entries = budget == 0 ? 0 : std::min(values_, 4 * bins / budget);
    const bool merged = call_.mergeable || table.mixed || zeros_;
    const bool drained = table.rows >= run / 4;
    const double summary = sizeof(SummaryEntry) * entries;
    // A histogram may grow to 16,384 values, and a merge holds each summary several times.
    const double count = drained ? std::max(summary * 1.5, std::min(values_, 16'384.0) * 3 * key) : 0;
    const double feature = 256 + buffered * cell + count + (merged ? 256 + (table.mixed ? 6 : 2) * summary : 0);
    // A second sketch takes batches of another type, and absent zeros are weighed by up to two more.
    const double others = (table.mixed ? 1 : 0) + (zeros_ ? (table.weighted ? 2 : 1) : 0);
    const double features = slots_ * (feature + others * (384 + buffered * (cell + 8) + count));
    const double sorted = std::min(table.rows, 2 * run + (table.sparse ? table.batch_rows : 0));
    const double thread =
        std::min(2 * mebibyte, 16 * table.cells + 0.25 * mebibyte) + sorted * (table.weighted ? 48 : 16) + 6 * summary +
        (table.batch_rows >= run / 4 ? std::min(slots_, 32.0) * count : 0) +
        (table.sparse ? 64 * slots_ + std::min(128 * slots_, 2 * table.batch_bytes + 2 * table.cells) : 0);
    const double wave =
        table.batch_rows < run / 4 ? 0 : std::min(20 * mebibyte + threads * run * key, 2 * key * table.cells);
    const double weights = table.weighted ? 16 * table.batch_rows * (1 + others) : 0;
    return features + (merged ? 384 : 256) * kept_ + threads * thread * (1 + others) + wave + weights;
  }

  /// Exact mode's plans, buckets and records, as kernels/host/exact/refiner.cpp sizes them.
  [[nodiscard]] double refining(double threads) const {
    const double bins = std::min(values_, max_bin_) + 2;
    const double most_records = std::max(std::clamp(6 * mebibyte / slots_, 8192.0, 0x1p18), 8 * bins);
    const double most_buckets = std::max(std::clamp(mebibyte / slots_, 4096.0, 0x1p18), 8 * bins);
    const bool narrows = values_ > most_records;
    const double buckets = narrows ? most_buckets : std::min(std::sqrt(values_ * bins) + 2 * bins, most_buckets);
    const double records = std::min(values_, most_records);
    const double bucket = table_->weighted ? 48 : 24;
    const double copies = table_->sparse ? threads : std::ceil(threads / std::ceil(slots_ / 16));
    const double feature = 640 + 320 * bins + buckets * bucket * (narrows ? 4 : 1 + copies) + 16 * records;
    const double thread = std::min(4 * mebibyte, 32 * table_->cells) + (buckets + records) * (2 * bucket + 104);
    return slots_ * feature + searching(slots_, slots_ * bins) + threads * thread +
           (narrows ? (copies - 1) * slots_ * buckets * bucket : 0);
  }

  /// The trees and tables of kernels/host/pack/cut_index.cpp.
  [[nodiscard]] double searching(double features, double bins) const {
    if (table_->sparse)
      return 5 * features + 9 * bins + 176 * (features > wide_table ? std::min(slots_, features) : features);
    return 176 * features + 9 * bins + std::min(features, bins / 17) * (table_->rows < 8192 ? 1024 : 7424);
  }

  /// Pages as they are packed, repacked and written, their metadata, and the tally of their bins.
  [[nodiscard]] double packing(double threads, std::uint64_t page_bytes) const {
    const Survey& table = *table_;
    const double row = table.row_bytes + (table.sparse ? 5 : 4) * table.longest_row;
    // Under given cuts the row count may be unknown, and a whole page is then reserved.
    const double all_rows = call_.options == nullptr ? 0x1p60 : table.rows * row;
    const double page = std::max(std::min(static_cast<double>(page_bytes), all_rows), row);
    const double tally = table.rows * row < 64 * bins_ ? 0 : 8 * (bins_ + width_);
    const double thread = std::min(6 * mebibyte, 16 * table.cells + mebibyte) + 512 * table.longest_row;
    const double outside = call_.options == nullptr || table.weighted ? 48 * width_ : 0;  // See `OutsideCounter`.
    return cuts_ + searching(width_, bins_) + outside + 4 * width_ + 4.5 * page + tally + threads * thread;
  }

  const Survey* table_;
  BudgetedCall call_;
  double width_ = 0;
  double slots_ = 0;   ///< Features that have a summary.
  double values_ = 0;  ///< In each of those.
  double max_bin_ = 0;
  double kept_ = 0;
  double strings_ = 0;
  double weights_ = 0;
  double numeric_bins_ = 0;
  double bins_ = 0;
  double cuts_ = 0;  ///< Their bytes.
  bool zeros_ = false;
};

}  // namespace

void refuse_budget(const Ledger& ledger, const BudgetedCall& call) {
  const Survey table = survey_of(ledger, call);
  const Needs needs(table, call);
  // A larger budget gets more threads and larger pages, which need more in turn.
  std::uint64_t limit = ledger.limit;
  double needed = std::max(needs.under(limit, ledger.most_threads), 1.25 * static_cast<double>(limit) + 1);
  while (needed > static_cast<double>(limit)) {
    limit = static_cast<std::uint64_t>(std::ceil(needed / mebibyte)) << 20U;
    needed = needs.under(limit, ledger.most_threads);
  }
  throw_small_budget(ledger.limit, limit, "to be sure of this table");
}

void sketch_within(Ledger* ledger, SourceRef source, const Options& options, FunctionRef<void()> push) {
  if (ledger == nullptr || !source.replayable()) return push();
  ledger->crossed = false;
  try {
    push();
  } catch (const LimitError&) {
    if (!ledger->crossed) throw;
    Options one_pass = options;
    one_pass.exact = false;
    refuse_budget(*ledger, {.source = &source, .options = &one_pass, .control = &options.control, .mergeable = true});
  }
}

}  // namespace quantbin::detail
