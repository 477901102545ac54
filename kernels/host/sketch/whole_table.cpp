// A table that is all in memory needs no sketch if its columns are short, or wanted exactly. Each column is
// copied, sorted in whole or in part, and cut while it is in the cache, and nothing of it is kept.

#include <optional>
#include <quantbin/api/operations.hpp>
#include <quantbin/host/runtime/huge_pages.hpp>
#include <quantbin/host/sketch/feature.hpp>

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
  for (std::uint64_t col = 0; col < (batch.layout == BatchLayout::dense ? 1 : batch.cols); ++col) {
    if (detail::is_wide(batch.domain(col))) return sizeof(std::uint64_t);
  }
  return sizeof(std::uint32_t);
}

class ColumnSorter {
 public:
  ColumnSorter(const Host& policy, const ChunkedBatch& batch, const detail::MissingKeys& missing,
               std::span<const detail::FeatureRule> rules, bool exact)
      : batch_(&batch),
        missing_(&missing),
        rules_(rules),
        threads_(policy),
        pitch_(column_pitch(batch.rows() * widest_key(batch.front()))),
        weights_(policy, batch.weighted() ? batch.rows() : 0),
        missing_counts_(batch.cols()),
        bins_(batch.cols()) {
    const RowBlocks blocks(weights_.size(), sizeof(double), huge_page);
    policy.parallel_for(blocks.count(), [&](std::size_t block, unsigned) {
      load_weights(batch, blocks.first(block), weights_.span().subspan(blocks.first(block), blocks.size(block)));
    });
    if (!exact) return;
    exact_.emplace();
    batch.for_each_chunk(0, batch.rows(), [&](ChunkRows chunk) {
      exact_->include(detail::BatchLoader<Host>(policy).weight_range(*chunk.batch));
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
      bins_[col] = scratch.cut_run(scratch.present_cells(loaded, weights_.data(), *batch_, *missing_), rules_[col],
                                   exact_ ? &*exact_ : nullptr);
    });
  }

  const ChunkedBatch* batch_;
  const detail::MissingKeys* missing_;
  std::span<const detail::FeatureRule> rules_;
  PerThread<SketchScratch> threads_;
  std::size_t pitch_;
  Buffer<double, Host> weights_;
  std::optional<detail::WeightRange> exact_;
  std::vector<std::size_t> missing_counts_;
  std::vector<FeatureBins> bins_;
};

}  // namespace
}  // namespace quantbin::host

namespace quantbin::detail {

using namespace host;

template <>
bool WholeTable<Host>::suits(const Host& policy, std::span<const BatchView> batches, std::span<const FeatureRule> rules,
                             bool exact) {
  if (batches.front().layout == BatchLayout::sparse) return false;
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
  const ChunkedBatch batch(batches);
  return ColumnSorter(policy, batch, missing, rules, exact).run(between_steps);
}

}  // namespace quantbin::detail
