// A table that is all in memory needs no sketch if its columns are short, or wanted exactly. Each column is
// copied, sorted in whole or in part, and cut while it is in the cache, and nothing of it is kept. Sparse rows are all
// turned into columns first.

#include <algorithm>
#include <quantbin/api/operations.hpp>
#include <quantbin/host/runtime/huge_pages.hpp>
#include <quantbin/host/sketch/feature.hpp>
#include <quantbin/host/sketch/scatter.hpp>

namespace quantbin::host {
namespace {

/// The most scratch that exact mode takes for long columns: their keys, and where each distinct value starts.
constexpr std::uint64_t most_exact_bytes = std::uint64_t{384} << 20U;

/// What weights add to that for each row: a weight, two words to sort by, and a rank of two words.
constexpr std::uint64_t weighted_row_bytes = 40;

/// One thread cuts a column of up to so many rows sooner than many threads would, in the passes that refine a sketch.
constexpr std::uint64_t most_lone_rows = std::uint64_t{1} << 20U;

/// A call can be stopped after about this many cells.
constexpr std::uint64_t step_cells = std::uint64_t{1} << 27U;

std::size_t widest_key(const BatchView& batch) {
  for (std::uint64_t col = 0; col < (batch.layout == BatchLayout::columns ? batch.cols : 1); ++col) {
    if (detail::is_wide(batch.domain(col))) return sizeof(std::uint64_t);
  }
  return sizeof(std::uint32_t);
}

/// What `SketchScratch::cut_run` needs in exact mode.
detail::WeightRange weight_range_of(const Host& policy, std::span<const BatchView> batches) {
  detail::WeightRange range;
  for (const BatchView& batch : batches) range.include(detail::BatchLoader<Host>(policy).weight_range(batch));
  return range;
}

class ColumnSorter {
 public:
  ColumnSorter(const Host& policy, const ChunkedBatch& batch, const detail::MissingKeys& missing,
               std::span<const detail::FeatureRule> rules, const detail::WeightRange* exact)
      : batch_(&batch),
        missing_(&missing),
        rules_(rules),
        threads_(policy),
        pitch_(column_pitch(batch.rows() * widest_key(batch.front()))),
        weights_(policy, batch.weighted() ? batch.rows() : 0),
        exact_(exact),
        missing_counts_(batch.cols()),
        bins_(batch.cols()) {
    const RowBlocks blocks(weights_.size(), sizeof(double), huge_page);
    policy.parallel_for(blocks.count(), [&](std::size_t block, unsigned) {
      load_weights(batch, blocks.first(block), weights_.span().subspan(blocks.first(block), blocks.size(block)));
    });
  }

  detail::ChosenBins run(detail::FunctionRef<void()> between_steps) {
    const Host& policy = threads_.policy();
    const std::size_t threads = policy.concurrency();
    const std::uint64_t rows = batch_->rows();
    const std::uint64_t cols = batch_->cols();
    const std::size_t cached_cols = (std::size_t{1} << 20U) / pitch_;
    if (const bool apart = is_contiguous(batch_->front().column(0).values);
        apart || rows * cols < 16'384 || (cached_cols >= 16 && cols >= 32 * threads)) {
      const std::size_t width = std::max<std::size_t>(apart ? 1 : std::min<std::size_t>(cached_cols, 32), 8192 / rows);
      const RowBlocks steps(cols, 1, width * std::max(threads, step_cells / rows / width));
      for (std::size_t step = 0; step < steps.count(); ++step) {
        if (step != 0) between_steps();
        sort_apart(steps.first(step), RowBlocks(steps.size(step), 1, width));
      }
    } else {
      // Sixteen columns use whole cache lines of a row.
      const std::uint64_t room = policy.ledger() != nullptr ? 0 : most_exact_bytes / 2;
      const std::size_t widest =
          std::max({threads, 2 * threads * cached_cols, std::min<std::size_t>(room / pitch_, 16)});
      const RowBlocks waves(cols, 1, detail::divide_up(cols, detail::divide_up(cols, widest)));
      Buffer<std::byte, Host> keys(policy, waves.block_rows * pitch_);
      fault_in(policy, keys.data(), keys.bytes());
      for (std::size_t wave = 0; wave < waves.count(); ++wave) {
        if (wave != 0 && rows * cols > step_cells) between_steps();
        sort_together(waves.first(wave), waves.size(wave), keys.data());
      }
    }
    return join_bins(policy, bins_);
  }

 private:
  /// Each thread copies some columns for itself.
  void sort_apart(std::uint64_t first_col, RowBlocks groups) {
    threads_.parallel_for(groups.count(), [&](std::size_t group, SketchScratch& scratch) {
      const TileRange range{0, batch_->rows(), first_col + groups.first(group), groups.size(group)};
      auto* keys = reinterpret_cast<std::byte*>(scratch.keys.ensure(range.cols * pitch_ / sizeof(std::uint64_t)));
      scratch.tiles.copy(*batch_, range, *missing_, {keys, pitch_, 0, &missing_counts_[range.first_col]});
      for (std::size_t c = 0; c < range.cols; ++c) cut(range.first_col + c, keys + c * pitch_, scratch);
    });
  }

  /// Threads share out the rows to copy them, and then the columns.
  void sort_together(std::uint64_t first_col, std::size_t cols, std::byte* keys) {
    const RowBlocks blocks(batch_->rows(), 1, std::clamp<std::size_t>(std::bit_floor(65'536 / cols), 512, 8192));
    threads_.parallel_for(blocks.count(), [&](std::size_t block, SketchScratch& scratch) {
      scratch.tiles.copy(*batch_, {blocks.first(block), blocks.size(block), first_col, cols}, *missing_,
                         {keys, pitch_, 0, &missing_counts_[first_col]});
    });
    threads_.parallel_for(
        cols, [&](std::size_t c, SketchScratch& scratch) { cut(first_col + c, keys + c * pitch_, scratch); });
  }

  void cut(std::uint64_t col, std::byte* keys, SketchScratch& scratch) {
    if (rules_[col].unwanted) return;
    visit_key(batch_->domain(col), [&]<class Key>(Key) {
      const ColumnPiece<Key> loaded{col, 0, {reinterpret_cast<Key*>(keys), batch_->rows()}, missing_counts_[col]};
      bins_[col] =
          scratch.cut_run(scratch.present_cells(loaded, weights_.data(), *batch_, *missing_), rules_[col], exact_);
    });
  }

  const ChunkedBatch* batch_;
  const detail::MissingKeys* missing_;
  std::span<const detail::FeatureRule> rules_;
  PerThread<SketchScratch> threads_;
  std::size_t pitch_;
  Buffer<double, Host> weights_;
  const detail::WeightRange* exact_;
  std::vector<std::size_t> missing_counts_;
  std::vector<FeatureBins> bins_;
};

/// Whether the entries of sparse batches can all be copied at once.
bool fit_memory(std::span<const BatchView> batches, std::size_t features) {
  std::uint64_t entries = 0;
  std::uint64_t rows = 0;
  for (const BatchView& batch : batches) {
    entries += detail::entries_in(batch);
    rows += batch.rows;
  }
  const std::uint64_t bytes = entries * (widest_key(batches[0]) + (batches[0].weighted() ? sizeof(double) : 0));
  return rows <= 2 * most_lone_rows && entries <= step_cells && bytes <= (16U << 20U) + (features << 17U);
}

template <class Key>
detail::ChosenBins cut_sparse(const Host& policy, std::span<const BatchView> batches,
                              const detail::MissingKeys& missing, std::span<const detail::FeatureRule> rules,
                              const detail::WeightRange* exact) {
  std::vector<std::uint32_t> starts(rules.size() + 1);
  std::vector<std::uint32_t> sizes(rules.size());
  Buffer<Key, Host> keys(policy);
  Buffer<double, Host> weights(policy);
  const bool weighted = batches[0].weighted();
  const auto reserve = [&](std::span<const std::size_t> totals) {
    for (std::size_t f = 0; f < rules.size(); ++f)
      starts[f + 1] = starts[f] + static_cast<std::uint32_t>(f < totals.size() ? totals[f] : 0);
    fault_in(policy, keys.ensure(starts.back()), starts.back() * sizeof(Key));
    if (weighted) fault_in(policy, weights.ensure(starts.back()), starts.back() * sizeof(double));
  };
  const auto room_for = [&](std::size_t f, std::size_t /*count*/) {
    return std::pair(keys.data() + starts[f], weighted ? weights.data() + starts[f] : nullptr);
  };
  const auto keep = [&](std::size_t f, std::size_t count) { sizes[f] = static_cast<std::uint32_t>(count); };
  PerThread<SketchScratch> threads(policy);
  scatter_rows<Key>(threads, batches, missing, {}, {reserve, room_for, keep});

  // A few features have most of the entries. Tasks are stretches of about equal work, and the longest go first.
  struct Stretch {
    std::size_t first;
    std::size_t last;
    std::size_t work;
  };
  std::vector<Stretch> stretches{{}};
  for (std::size_t f = 0; f < rules.size(); ++f) {
    if (stretches.back().work + sizes[f] > 16'384) stretches.push_back({f, f, 0});
    ++stretches.back().last;
    stretches.back().work += sizes[f] + 16;
  }
  std::ranges::sort(stretches, std::greater(), &Stretch::work);
  std::vector<FeatureBins> bins(rules.size());
  threads.parallel_for(stretches.size(), [&](std::size_t task, SketchScratch& scratch) {
    for (std::size_t f = stretches[task].first; f < stretches[task].last; ++f) {
      if (rules[f].unwanted) continue;
      const auto [own_keys, own_weights] = room_for(f, 0);
      bins[f] = scratch.cut_run<Key>({{own_keys, sizes[f]}, own_weights}, rules[f], exact);
    }
  });
  keys = Buffer<Key, Host>(policy);
  weights = Buffer<double, Host>(policy);
  return join_bins(policy, bins);
}

}  // namespace
}  // namespace quantbin::host

namespace quantbin::detail {

using namespace host;

template <>
bool WholeTable<Host>::suits(const Host& policy, std::span<const BatchView> batches, std::span<const FeatureRule> rules,
                             bool exact) {
  if (batches.front().layout == BatchLayout::sparse)
    return policy.ledger() == nullptr && fit_memory(batches, rules.size());
  const ChunkedBatch batch(batches);
  std::uint32_t max_bin = 0;
  for (const FeatureRule rule : rules) max_bin = std::max(max_bin, rule.categorical ? 0 : rule.max_bin);
  if (batch.rows() <= most_sorted_keys(max_bin, batch.weighted())) return true;
  if (!exact || policy.ledger() != nullptr) return false;
  // Exact cuts are the same by any route, so this may depend on the threads. One thread sorts each column.
  const std::uint64_t threads = policy.concurrency();
  const std::uint64_t row_bytes =
      widest_key(batch.front()) + sizeof(std::uint32_t) + (batch.weighted() ? weighted_row_bytes : 0);
  const bool is_quicker = 3 * batch.cols() >= threads || batch.rows() <= most_lone_rows;
  return is_quicker && std::min(batch.cols(), threads) * batch.rows() * row_bytes <= most_exact_bytes;
}

template <>
ChosenBins WholeTable<Host>::choose_bins(const Host& policy, std::span<const BatchView> batches,
                                         const MissingKeys& missing, std::span<const FeatureRule> rules, bool exact,
                                         FunctionRef<void()> between_steps) {
  const WeightRange range = exact ? weight_range_of(policy, batches) : WeightRange();
  const WeightRange* if_exact = exact ? &range : nullptr;
  const ChunkedBatch batch(batches);
  if (batch.front().layout != BatchLayout::sparse)
    return ColumnSorter(policy, batch, missing, rules, if_exact).run(between_steps);
  return visit_key(batch.domain(0),
                   [&]<class Key>(Key) { return cut_sparse<Key>(policy, batches, missing, rules, if_exact); });
}

}  // namespace quantbin::detail
