// Short and sparse batches wait in each feature's insert buffer. Long ones are counted. Columns that cannot be counted
// are cut into runs of a fixed number of rows. A *wave* of runs and columns is transposed, sorted and summarized in
// parallel, and each feature then merges its runs in row order, so the thread count changes nothing.

#include <algorithm>
#include <bit>
#include <quantbin/api/slice.hpp>
#include <quantbin/host/runtime/huge_pages.hpp>
#include <quantbin/host/sketch/feature_set.hpp>

namespace quantbin::host {
namespace {

constexpr std::size_t wave_bytes = std::size_t{16} << 20U;
constexpr std::size_t rows_per_load_task = 4096;

/// An insert buffer is drained once it is about this fraction of a run.
constexpr std::size_t buffers_per_run = 4;

/// The insert buffers of a long table may take this much together. Fewer and longer counts then spare copies and
/// merges.
constexpr std::size_t most_gathered_bytes = std::size_t{12} << 20U;

/// Exact mode keeps up to this many keys and weights of a table, whose cuts then need no further pass.
constexpr std::size_t most_held_words = std::size_t{1} << 24U;

}  // namespace

struct FeatureSet::Wave {
  TileRange range;  ///< Its columns are counted among the selected ones.
  std::size_t run_rows;
  std::size_t pitch;  ///< Bytes from one column of a run to the next.
  const double* weights;
  std::vector<std::size_t> missing;  ///< For each run, for each column.

  [[nodiscard]] std::size_t runs() const { return detail::divide_up(range.rows, run_rows); }
};

void FeatureSet::set_rules(std::span<const detail::FeatureRule> rules) {
  // A sparse table may widen in every batch, which must not cost a sweep of its features.
  const std::size_t first = rules.size() == rules_.size() ? 0 : rules_.size();
  rules_.resize(rules.size());
  std::ranges::copy(rules.subspan(first), rules_.data() + first);
  applied_rules_ = std::min(applied_rules_, first);
}

void FeatureSet::apply_rules() {
  if (rules_.size() > features_.capacity()) features_.reserve(std::max(rules_.size(), features_.size() / 2 * 3));
  while (features_.size() < rules_.size()) features_.emplace_back(policy_.memory());
  for (; applied_rules_ < rules_.size(); ++applied_rules_) {
    const detail::FeatureRule rule = features_[applied_rules_].rule = rules_[applied_rules_];
    if (!rule.categorical) largest_max_bin_ = std::max(largest_max_bin_, rule.max_bin);
  }
}

// A merge costs about ten times as much per entry as a sort per key, so a run must be far longer than its summary.
std::size_t FeatureSet::run_rows() const {
  const double wanted = std::clamp(16 * std::max(largest_max_bin_, 1U) / allowance_.batch, 0x1p17, 0x1p21);
  return std::bit_ceil(static_cast<std::size_t>(wanted));
}

void FeatureSet::push(std::span<const BatchView> batches, const detail::MissingKeys& missing,
                      detail::Allowance allowance, detail::FingerprintTarget fingerprint) {
  apply_rules();
  allowance_ = allowance;
  buffer_rows_ = run_rows() / buffers_per_run;
  for (const BatchView& batch : batches) {
    rows_ += batch.rows;
    if (!allowance.exact) continue;
    weight_range_.include(detail::BatchLoader<Host>(policy_).weight_range(batch));
    const std::uint64_t cells =
        batch.layout == BatchLayout::sparse ? detail::entries_in(batch) : batch.rows * batch.cols;
    held_words_ += cells * (batch.weighted() ? 2 : 1);
  }
  gathered_bytes_ =
      std::min({most_gathered_bytes / std::max<std::size_t>(features_.size(), 1), 2 * rows_, 8 * run_rows()});
  const BatchView& batch = batches.front();
  holds_all_ = allowance.exact && policy_.ledger() == nullptr && held_words_ <= most_held_words;
  if (batch.layout == BatchLayout::sparse) {
    if (!push_sparse(batches, missing, {fingerprint, batch})) return;
  } else {
    drain_sparse();
    const ChunkedBatch all(batches);
    const RowBlocks slices(all.rows(), 1, all.weighted() ? FixedWeights::most_rows : BatchCounter::most_rows);
    if (slices.count() > 1) allowance_.single_batch = 0;
    for (std::size_t slice = 0; slice < slices.count(); ++slice) {
      push_dense(all.slice(slices.first(slice), slices.size(slice)), missing,
                 {fingerprint.from(slices.first(slice)), batch});
    }
  }
  if (allowance_.single_batch == 0) drain_full_buffers();  // Otherwise no more values are to come.
}

void FeatureSet::drain_full_buffers() {
  if (std::ranges::none_of(features_, [this](const Feature& feature) { return is_full(feature); })) return;
  for_each([this](std::size_t, Feature& feature, SketchScratch& scratch) { drain_if_full(feature, scratch); });
}

std::vector<CountedColumn> FeatureSet::count(const ChunkedBatch& batch, const detail::MissingKeys& missing,
                                             BatchFingerprint& fingerprint) {
  const bool countable = !batch.weighted() || fixed_weights_.fit(batch);
  std::vector<CountedColumn> columns(batch.cols());
  for (std::uint64_t col = 0; col < batch.cols(); ++col) {
    columns[col] = countable ? features_[col].begin_count(col, std::max(allowance_.running, allowance_.single_batch))
                             : CountedColumn{.col = col, .goal = {}, .last = Attempt::sort};
  }
  if (!countable) return columns;
  const auto end_count = [this](CountedColumn& column, SketchScratch& scratch) {
    features_[column.col].end_count(column, allowance_, scratch);
  };
  const std::size_t least_present = allowance_.single_batch != 0 ? BatchCounter::least_fitted_rows : buffer_rows_;
  const FixedWeights* weights = batch.weighted() ? &fixed_weights_ : nullptr;
  BatchCounter({&batch, &missing, weights, &fingerprint, least_present, largest_max_bin_}, end_count)
      .run(columns, threads_);
  return columns;
}

void FeatureSet::push_dense(const ChunkedBatch& batch, const detail::MissingKeys& missing,
                            BatchFingerprint fingerprint) {
  // A fit or a sort, and a merge, for every batch of a column cost more than gathering the batches.
  const bool gathers = !batch.weighted() && 2 * batch.rows() * sizeof(std::uint32_t) <= gathered_bytes_ &&
                       std::ranges::any_of(features_, &Feature::has_failed);
  const bool all_wait = allowance_.single_batch == 0 && (batch.rows() < buffer_rows_ || holds_all_ || gathers);
  const std::vector<CountedColumn> counted =
      all_wait ? std::vector<CountedColumn>() : count(batch, missing, fingerprint);
  const auto is_left = [](const CountedColumn& column) { return column.last >= Attempt::sort; };
  if (!all_wait && std::ranges::none_of(counted, is_left)) return;
  if (all_wait) lend_buffers(batch);
  const std::size_t tail = batch.rows() % run_rows();
  const std::uint64_t in_runs = batch.rows() - (tail < buffer_rows_ ? tail : 0);
  select(counted, Attempt::sort);
  if (in_runs != 0 && !selected_.empty()) sort_runs(batch, in_runs, missing);
  std::vector<ColumnView> columns;
  batch.for_each_chunk(0, batch.rows(), [&](ChunkRows chunk) {
    if (chunk.first_of_all != 0) drain_full_buffers();
    const BatchView rows = chunk.count == chunk.batch->rows
                               ? *chunk.batch
                               : detail::slice_rows(*chunk.batch, chunk.first, chunk.count, columns);
    selected_.clear();
    if (all_wait) return insert(rows, 0, missing, fingerprint);
    const std::uint64_t sorted_rows = std::min(in_runs - std::min(in_runs, chunk.first_of_all), chunk.count);
    for (const Attempt route : {Attempt::wait, Attempt::sort}) {
      select(counted, route);
      if (!selected_.empty()) insert_selected(rows, route == Attempt::sort ? sorted_rows : 0, missing, fingerprint);
    }
  });
}

void FeatureSet::lend_buffers(const ChunkedBatch& batch) {
  constexpr std::uint64_t most_rows = 1024;  // Longer columns cost more than their allocations.
  if (batch.rows() != rows_ || rows_ > most_rows || lent_.size() != 0 || policy_.ledger() != nullptr) return;
  const auto block_of = [&](std::uint64_t col) {
    const bool weighted = batch.weighted() && !features_[col].rule.categorical;
    const std::uint8_t key_bytes = detail::is_wide(batch.domain(col)) ? 8 : 4;
    return InsertBuffer::Block{.capacity = rows_, .key_bytes = key_bytes, .has_weights = weighted};
  };
  std::size_t bytes = 0;
  for (std::uint64_t col = 0; col < batch.cols(); ++col) bytes += block_of(col).bytes();
  std::byte* place = lent_.ensure(bytes);
  fault_in(policy_, place, bytes);
  for (std::uint64_t col = 0; col < batch.cols(); ++col) {
    const InsertBuffer::Block block = block_of(col);
    features_[col].buffer.borrow(block, std::exchange(place, place + block.bytes()));
  }
}

void FeatureSet::select(std::span<const CountedColumn> counted, Attempt route) {
  selected_.clear();
  for (std::uint32_t col = 0; col < counted.size(); ++col) {
    if (counted[col].last == route) selected_.push_back(col);
  }
}

void FeatureSet::insert_selected(const BatchView& batch, std::uint64_t first_row, const detail::MissingKeys& missing,
                                 const BatchFingerprint& fingerprint) {
  BatchView rest = batch;
  std::vector<ColumnView> columns;
  if (selected_.size() < batch.cols) {
    for (const std::uint32_t col : selected_) columns.push_back(batch.column(col));
    rest.layout = BatchLayout::columns;
    rest.cols = columns.size();
    rest.columns = columns;
  }
  const BatchFingerprint its_fingerprint = fingerprint.select(selected_);
  if (first_row != 0) sweep_fingerprint(policy_, rest, first_row, missing, its_fingerprint);
  if (first_row < rest.rows) insert(rest, first_row, missing, its_fingerprint);
}

const double* FeatureSet::weights_of(const ChunkedBatch& batch, std::uint64_t first_row, std::size_t rows) {
  if (!batch.weighted()) return nullptr;
  double* weights = weights_.ensure(rows);
  const RowBlocks blocks(rows, 1, rows_per_load_task);
  policy_.parallel_for(blocks.count(), [&](std::size_t block, unsigned) {
    load_weights(batch, first_row + blocks.first(block), {weights + blocks.first(block), blocks.size(block)});
  });
  return weights;
}

void FeatureSet::sort_runs(const ChunkedBatch& batch, std::uint64_t rows, const detail::MissingKeys& missing) {
  const std::size_t cols = selected_.size();
  std::size_t key_bytes = sizeof(std::uint32_t);
  for (const std::uint32_t col : selected_) {
    if (detail::is_wide(batch.domain(col))) key_bytes = sizeof(std::uint64_t);
  }
  const std::size_t run = std::min<std::uint64_t>(run_rows(), rows);
  const std::size_t wave_runs = std::max<std::size_t>(wave_bytes / (run * key_bytes), policy_.concurrency());
  const std::size_t wave_cols = std::min(cols, wave_runs > 16 ? wave_runs - wave_runs % 16 : wave_runs);
  const std::size_t wave_rows = run * (wave_runs / wave_cols);
  const std::size_t pitch = column_pitch(run * key_bytes);
  for (std::uint64_t row = 0; row < rows; row += wave_rows) {
    const std::size_t count = std::min<std::uint64_t>(wave_rows, rows - row);
    const double* weights = weights_of(batch, row, count);
    for (std::uint64_t col = 0; col < cols; col += wave_cols) {
      Wave wave{{row, count, col, std::min<std::size_t>(wave_cols, cols - col)}, run, pitch, weights, {}};
      load_wave(batch, wave, missing);
      summarize_wave(batch, wave, missing);
    }
  }
}

void FeatureSet::load_wave(const ChunkedBatch& batch, Wave& wave, const detail::MissingKeys& missing) {
  const TileRange& all = wave.range;
  wave.missing.resize(wave.runs() * all.cols);
  std::byte* keys = wave_.ensure(wave.missing.size() * wave.pitch);
  const RowBlocks blocks(all.rows, 1, rows_per_load_task);
  threads_.parallel_for(blocks.count(), [&](std::size_t block, SketchScratch& scratch) {
    const std::size_t run = blocks.first(block) / wave.run_rows;
    const std::uint32_t* cols = selected_.data() + all.first_col;
    for (std::size_t first = 0, last = 0; first < all.cols; first = last) {
      while (last < all.cols && cols[last] - cols[first] == last - first) ++last;  // Neighbours are read together.
      const std::size_t at = run * all.cols + first;
      scratch.tiles.copy(batch, {all.first_row + blocks.first(block), blocks.size(block), cols[first], last - first},
                         missing,
                         {keys + at * wave.pitch, wave.pitch, all.first_row + run * wave.run_rows, &wave.missing[at]});
    }
  });
}

void FeatureSet::summarize_wave(const ChunkedBatch& batch, const Wave& wave, const detail::MissingKeys& missing) {
  const TileRange& all = wave.range;
  const auto summarize = [&](std::size_t at, SketchScratch& scratch) -> const Summary& {
    const std::uint64_t col = selected_[all.first_col + at % all.cols];
    const std::size_t first = at / all.cols * wave.run_rows;
    return *visit_key(batch.domain(col), [&]<class Key>(Key) {
      const std::span keys(reinterpret_cast<Key*>(wave_.data() + at * wave.pitch),
                           std::min(wave.run_rows, all.rows - first));
      scratch.routes.sorted_cells += keys.size();
      const RawRun<Key> run =
          scratch.present_cells<Key>({col, all.first_row + first, keys, wave.missing[at]},
                                     wave.weights == nullptr ? nullptr : wave.weights + first, batch, missing);
      return &scratch.summarizer.summarize(run, features_[col].rule, allowance_.batch);
    });
  };
  const auto absorb = [&](std::size_t at, const Summary& of_run, SketchScratch& scratch) {
    const std::uint64_t col = selected_[all.first_col + at % all.cols];
    Feature& feature = features_[col];
    if (!feature.rule.categorical || feature.summary.entries.size() < 2 * wave.run_rows) {
      return scratch.summarizer.merge_into(feature.summary, of_run, feature.rule, allowance_.running);
    }
    // The run starts with its present keys.
    visit_key(batch.domain(col), [&]<class Key>(Key) {
      Host::copy(feature.buffer.room_for<Key>(of_run.header.present, false).first, wave_.data() + at * wave.pitch,
                 of_run.header.present * sizeof(Key));
    });
    feature.buffer.keep(of_run.header.present);
    drain_if_full(feature, scratch);
  };
  if (wave.runs() == 1) {
    threads_.parallel_for(all.cols,
                          [&](std::size_t c, SketchScratch& scratch) { absorb(c, summarize(c, scratch), scratch); });
    return;
  }
  std::vector<Summary> summaries;
  while (summaries.size() < wave.missing.size()) summaries.emplace_back(policy_.memory());
  threads_.parallel_for(summaries.size(),
                        [&](std::size_t at, SketchScratch& scratch) { summaries[at] = summarize(at, scratch); });
  threads_.parallel_for(all.cols, [&](std::size_t c, SketchScratch& scratch) {
    for (std::size_t at = c; at < summaries.size(); at += all.cols) absorb(at, summaries[at], scratch);
  });
}

void FeatureSet::insert(const BatchView& batch, std::uint64_t first_row, const detail::MissingKeys& missing,
                        const BatchFingerprint& fingerprint) {
  const std::size_t rows = batch.rows - first_row;
  const double* weights = weights_of(ChunkedBatch(batch), first_row, rows);
  const auto append = [&]<class Key>(const ColumnPiece<Key>& piece) {
    Feature& feature = features_[selected_.empty() ? piece.col : selected_[piece.col]];
    InsertBuffer& buffer = feature.buffer;
    const std::size_t present = piece.keys.size() - piece.missing;
    const std::size_t rest = present * (batch.rows - piece.first_row) / piece.keys.size();
    const InsertBuffer::Growth growth{
        std::max(buffer.size() + rest + rest / 4, 4 * buffer.size()),
        holds_all_ ? most_held_words / features_.size() : full_size(feature, sizeof(Key)) + rows};
    const bool weighted = weights != nullptr && !feature.rule.categorical;
    const auto [key_out, weight_out] = buffer.room_for<Key>(present, weighted, growth);
    buffer.keep(present);
    if (!weighted) return Host::copy(key_out, piece.present().data(), present * sizeof(Key));
    std::array<std::uint64_t, TileReader::piece_rows> bits;  // NOLINT(*-member-init)
    Host::copy(bits.data(), weights + (piece.first_row - first_row), piece.keys.size() * sizeof(double));
    Host::copy(key_out, piece.present(batch.column(piece.col), missing, bits.data()).data(), present * sizeof(Key));
    Host::copy(weight_out, bits.data(), present * sizeof(double));
  };
  const std::size_t narrowest = is_contiguous(batch.column(0).values) ? 1 : 4;
  const std::size_t shared_out = std::max<std::size_t>(batch.cols / policy_.concurrency(), narrowest);
  const RowBlocks groups(batch.cols, 1, std::max(std::min(shared_out, TileReader::tile_cols), 32'768 / rows));
  threads_.parallel_for(groups.count(), [&](std::size_t group, SketchScratch& scratch) {
    scratch.tiles.read(batch, {first_row, rows, groups.first(group), groups.size(group)}, missing, fingerprint, append);
  });
}

std::size_t FeatureSet::full_size(const Feature& feature, std::size_t key_bytes) const {
  if (!feature.rule.categorical) {
    // A steady count gains less from a longer buffer than that loses by leaving the cache.
    const std::size_t gathered =
        !feature.has_failed() ? 0 : gathered_bytes_ / (key_bytes + (feature.buffer.is_weighted() ? sizeof(double) : 0));
    // A count that starts on more keys needs fewer buckets. Once there is a count, it and the buffer share the memory.
    if (feature.has_count()) return std::max(gathered, buffer_rows_ * 3 / 4);
    const bool has_room = key_bytes == 4 && feature.summary.entries.empty() && !feature.buffer.is_weighted();
    return std::max(gathered, has_room ? buffer_rows_ * 7 / 4 : buffer_rows_);
  }
  // A summary of categories is never pruned, so its buffer grows with it, which keeps the cost of merging constant per
  // value. It is cut short where it could cross the limit.
  const std::size_t categories = feature.summary.entries.size();
  const std::size_t room = max_categories + 1 - std::min<std::size_t>(categories, max_categories);
  return std::max(buffer_rows_, std::min(categories / 2, room));
}

void FeatureSet::drain_if_full(Feature& feature, SketchScratch& scratch) const {
  if (!is_full(feature)) return;
  feature.drain_buffer(allowance_, scratch);
  if (feature.rule.categorical && feature.summary.entries.size() > max_categories) {
    throw detail::TooManyCategories(&feature - features_.data());
  }
}

detail::ChosenBins FeatureSet::choose_bins(std::span<const detail::FeatureRule> rules) {
  const auto clear = [](SketchScratch& scratch) { scratch.chooser.clear(); };
  threads_.for_each_made(clear);
  std::vector<FeatureBins> bins(rules.size());
  for_each([&](std::size_t f, Feature& feature, SketchScratch& scratch) {
    if (rules[f].unwanted) return;
    bins[f] = feature.choose_bins(rules[f], allowance_, allowance_.exact ? &weight_range_ : nullptr, scratch);
  });
  detail::ChosenBins chosen = join_bins(policy_, bins);
  threads_.for_each_made(clear);
  return chosen;
}

detail::SketchRoutes FeatureSet::routes() const {
  detail::SketchRoutes all = earlier_routes_;
  threads_.for_each_made([&](const SketchScratch& scratch) { all += scratch.routes; });
  return all;
}

void FeatureSet::release_scratch() {
  earlier_routes_ = routes();
  threads_.clear();
  wave_ = Buffer<std::byte, Host>(policy_);
  lent_ = Buffer<std::byte, Host>(policy_);
  weights_ = Buffer<double, Host>(policy_);
  fixed_weights_ = FixedWeights(policy_);
}

}  // namespace quantbin::host
