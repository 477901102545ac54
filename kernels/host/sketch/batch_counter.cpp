// Neighbouring columns are read together, as a group. In a wide batch each thread takes whole groups. In a narrow one
// several threads share out each group's rows, and count them into parts that are then added up.

#include <atomic>
#include <quantbin/algebra/counting.hpp>
#include <quantbin/host/sketch/batch_counter.hpp>

namespace quantbin::host {
namespace {

/// Reading across this many columns that are not wanted is cheaper than a second walk down the rows.
constexpr std::uint64_t most_skipped_cols = 3;

constexpr Attempt next(Attempt attempt) { return static_cast<Attempt>(static_cast<int>(attempt) + 1); }

/// `units` are those of the piece's rows.
template <class Key>
void add_weighted(ColumnCount& count, const ColumnPiece<Key>& piece, const ColumnView& column,
                  const detail::MissingKeys& missing, const std::uint64_t* units, bool has_zeros) {
  std::array<std::uint64_t, TileReader::piece_rows> weights;  // NOLINT(*-member-init)
  Host::copy(weights.data(), units, piece.keys.size() * sizeof(std::uint64_t));
  const std::span<Key> keys = piece.present(column, missing, weights.data());
  count.add(has_zeros ? keys.first(drop_weightless(keys, weights.data())) : keys, weights.data(), keys.size());
}

}  // namespace

struct BatchCounter::Pending {
  CountedColumn* column;
  Attempt attempt;
  bool is_done = false;
};

/// How columns are shared out: in groups, and the rows of each group in parts.
struct BatchCounter::Division {
  std::size_t groups;
  std::size_t parts;
};

// Time is reckoned in cells counted. Narrow groups of a row-major table read its cache lines several times, wide ones
// crowd the cache with their buckets, and each part of a count must be made and added up, one part of a column at a
// time.
BatchCounter::Division BatchCounter::divide(std::size_t cols, BucketNumbers buckets, std::size_t threads) const {
  const ChunkedBatch& batch = *task_.batch;
  const ArrayView cells = batch.front().column(0).values;
  const bool apart = is_contiguous(cells);
  const auto cell_bytes = static_cast<double>(detail::size_of(cells.type));
  const double part_rows = 4.0 * static_cast<double>(buckets.mean) + 1000;
  const auto time_of = [&](Division division) {
    const auto width = static_cast<double>(detail::divide_up(cols, division.groups));
    const double bytes = std::min(std::abs(static_cast<double>(cells.stride)), (width - 1) * cell_bytes + 64) / width;
    const double cell = apart ? 1 : 1 + 0.04 * bytes + 0.01 * std::max(width - 16, 0.0) + (width < 4 ? 0.3 : 0);
    const double rows = static_cast<double>(batch.rows()) / static_cast<double>(division.parts);
    const auto rounds = static_cast<double>(detail::divide_up(division.groups * division.parts, threads));
    // Columns differ in cost, so the last round of unlike groups ends unevenly.
    const double slack = division.groups > 1 && division.parts < threads ? 0.25 : 0;
    const auto waiting = static_cast<double>(2 * buckets.most * (division.parts - 1));
    return (rounds + slack) * width * (rows * cell + (division.parts > 1 ? part_rows : 0)) + waiting;
  };
  Division best{apart ? cols : detail::divide_up(cols, TileReader::tile_cols), 1};
  for (std::size_t parts = 1; parts <= threads; ++parts) {
    for (const std::size_t width : {TileReader::tile_cols, std::size_t{16}}) {
      const std::size_t fewest = apart ? cols : detail::divide_up(cols, width);
      const std::size_t at_once = threads / parts;
      for (const std::size_t groups : {fewest, std::min(detail::divide_up(fewest, at_once) * at_once, cols)}) {
        if (time_of({groups, parts}) < time_of(best)) best = {groups, parts};
      }
    }
  }
  return best;
}

std::span<const std::uint32_t> BatchCounter::sampled_rows(std::size_t draws, const FixedWeights* weights) {
  const std::scoped_lock lock(samples_mutex_);
  for (const Sample& sample : samples_) {
    if (sample.weights == weights && sample.rows.size() == draws) return sample.rows;
  }
  samples_.push_back({weights, std::vector<std::uint32_t>(draws)});
  const std::span<std::uint32_t> rows = samples_.back().rows;
  if (weights != nullptr) {
    weights->sample(*task_.batch, rows);
  } else {
    for (std::size_t i = 0; i < draws; ++i) rows[i] = detail::sample_row(i, draws, task_.batch->rows(), nullptr);
  }
  return rows;
}

template <class Key>
void BatchCounter::fit(Pending& pending, SketchScratch& scratch) {
  const ChunkedBatch& batch = *task_.batch;
  CountedColumn& column = *pending.column;
  const FixedWeights* weights = weights_of(column);
  const bool retry = pending.attempt == Attempt::finer_count;
  const std::span<const std::uint32_t> rows =
      sampled_rows(ColumnCount::sample_size(batch.rows(), column.goal, retry), weights);
  const std::span<Key> sample =
      load_sample(batch, column.col, rows, *task_.missing, reinterpret_cast<Key*>(scratch.keys.ensure(rows.size())));
  // A sample by weight says little about how many cells are present.
  if (weights == nullptr && !retry && sample.size() * batch.rows() < task_.least_present * rows.size()) {
    pending.attempt = Attempt::wait;
    return;
  }
  const CountOutlook outlook =
      weights == nullptr ? CountOutlook{static_cast<double>(batch.rows()), 0, retry}
                         : CountOutlook{weights->effective_rows(), weights->unit(), retry, weights->heaviest_part()};
  column.count = ColumnCount::fit(scratch.policy, sample, rows.size(), outlook, column.goal);
  scratch.routes.fitted_counts += column.count ? 1 : 0;
  // If one row weighs about as much as a gap may, a larger sample would be drawn for nothing.
  const double present_part = static_cast<double>(sample.size()) / static_cast<double>(rows.size());
  if (!column.count && outlook.heaviest_part * column.goal.rule.max_bin > 0.8 * column.goal.allowance * present_part)
    pending.attempt = Attempt::finer_count;
}

// Moves on to the first attempt that yields a count to fill, if any does.
void BatchCounter::prepare(Pending& pending, SketchScratch& scratch) {
  CountedColumn& column = *pending.column;
  const Domain domain = task_.batch->domain(column.col);
  const FixedWeights* weights = weights_of(column);
  if (pending.attempt == Attempt::extend_count &&
      (column.earlier == nullptr ||
       !column.earlier->accepts(detail::is_wide(domain) ? 8 : 4, weights == nullptr ? 0 : weights->unit()))) {
    column.first = pending.attempt = Attempt::new_count;
  }
  while (pending.attempt <= column.last) {
    if (pending.attempt == Attempt::extend_count) {
      column.count = column.earlier->copy();
    } else if (task_.batch->rows() >= least_fitted_rows) {
      visit_key(domain, [&]<class Key>(Key) { fit<Key>(pending, scratch); });
    }
    if (column.count) return column.count->share_cache();
    if (pending.attempt != Attempt::wait) pending.attempt = next(pending.attempt);
  }
  column.last = std::max(pending.attempt, Attempt::sort);
  pending.is_done = true;
  done_(column, scratch);
}

// There is an element of `counts` for each column of the range, which is null if that is only read across.
void BatchCounter::count_rows(std::span<ColumnCount* const> counts, const BatchView& chunk, TileRange range,
                              SketchScratch& scratch) const {
  // Those of a tile's rows, which its first weighted column loads.
  std::uint64_t* units = scratch.keys.ensure(task_.weights == nullptr ? 0 : tile_rows());
  std::uint64_t next_unloaded = range.first_row;
  const auto count_piece = [&]<class Key>(const ColumnPiece<Key>& piece) {
    const std::size_t at = piece.col - range.first_col;
    if (counts[at] == nullptr) return;
    const std::size_t pieces = tile_rows() / TileReader::piece_rows;
    if (const ColumnCount* following = counts[(at + 1) % range.cols]; range.cols > 4 && following != nullptr) {
      following->prefetch((piece.first_row - range.first_row) / TileReader::piece_rows % pieces, pieces);
    }
    if (counts[at]->unit() != 0) {
      const std::span own(units + (piece.first_row - range.first_row) % tile_rows(), piece.keys.size());
      if (piece.first_row == next_unloaded) {
        task_.weights->load(chunk, piece.first_row, own);
        next_unloaded += own.size();
      }
      return add_weighted(*counts[at], piece, chunk.column(piece.col), *task_.missing, own.data(),
                          task_.weights->has_zeros());
    }
    const std::span<Key> keys = piece.present();
    counts[at]->add(keys, nullptr, keys.size());
  };
  scratch.tiles.read(chunk, range, *task_.missing, *task_.fingerprint, count_piece, tile_rows());
}

void BatchCounter::fill(std::span<const Pending> columns, Division division, ForEach for_each) {
  const auto col_of = [&](std::size_t c) { return columns[c].column->col; };
  const std::size_t widest = detail::divide_up(columns.size(), division.groups);
  std::vector<std::size_t> starts{0};  // Of each group, and the end.
  for (std::size_t c = 1; c <= columns.size(); ++c) {
    if (c == columns.size() || c - starts.back() == widest || col_of(c) - col_of(c - 1) > most_skipped_cols + 1 ||
        col_of(c) - col_of(starts.back()) >= TileReader::tile_cols) {
      starts.push_back(c);
    }
  }
  const std::size_t parts = division.parts;
  const std::uint64_t rows = task_.batch->rows();
  const RowBlocks blocks(
      rows, 1,
      parts == 1 ? rows : std::clamp<std::uint64_t>(std::bit_floor(rows / (8 * parts)), tile_rows(), 1U << 18U));
  std::vector<std::atomic<std::size_t>> next_blocks(starts.size() - 1);
  std::vector<std::mutex> locks(parts == 1 ? 0 : columns.size());
  for_each(next_blocks.size() * parts, [&](std::size_t task, SketchScratch& scratch) {
    const std::size_t group = task / parts;
    std::size_t block = next_blocks[group]++;
    if (block >= blocks.count()) return;
    const std::size_t first = starts[group];
    const std::size_t size = starts[group + 1] - first;
    // Parts begin at different columns, so that they seldom wait for a lock.
    const auto for_each_column = [&](const auto& visit) {
      for (std::size_t i = 0; i < size; ++i) {
        const std::size_t c = first + (i + task % parts * size / parts) % size;
        const auto lock = parts == 1 ? std::unique_lock<std::mutex>() : std::unique_lock(locks[c]);
        visit(*columns[c].column->count, col_of(c) - col_of(first));
      }
    };
    std::array<std::unique_ptr<ColumnCount>, TileReader::tile_cols> own;
    std::array<ColumnCount*, TileReader::tile_cols> counts{};
    for_each_column([&](ColumnCount& whole, std::size_t at) {
      counts[at] = parts == 1 ? &whole : (own[at] = whole.share_out()).get();
    });
    const std::size_t width = col_of(first + size - 1) + 1 - col_of(first);
    for (; block < blocks.count(); block = next_blocks[group]++) {
      task_.batch->for_each_chunk(blocks.first(block), blocks.size(block), [&](ChunkRows chunk) {
        count_rows(counts, *chunk.batch, {chunk.first, chunk.count, col_of(first), width}, scratch);
      });
    }
    if (parts > 1) for_each_column([&](ColumnCount& whole, std::size_t at) { whole.absorb(*own[at]); });
  });
  for (std::size_t group = 0; group + 1 < starts.size(); ++group) {
    for (std::uint64_t col = col_of(starts[group]); col <= col_of(starts[group + 1] - 1); ++col) {
      task_.fingerprint->finish(col);
    }
  }
}

void BatchCounter::attempt_all(std::span<CountedColumn> columns, std::size_t threads, ForEach for_each) {
  std::vector<Pending> pending;
  pending.reserve(columns.size());
  for (CountedColumn& column : columns) pending.push_back({&column, column.first});
  const auto any_left = [&] {
    std::erase_if(pending, [](const Pending& own) { return own.is_done; });
    return !pending.empty();
  };
  while (any_left()) {
    for_each(pending.size(), [&](std::size_t c, SketchScratch& scratch) { prepare(pending[c], scratch); });
    if (!any_left()) break;
    BucketNumbers buckets{};
    for (const Pending& own : pending) {
      buckets.mean += own.column->count->buckets() / pending.size();
      buckets.most = std::max(buckets.most, own.column->count->buckets());
    }
    fill(pending, divide(pending.size(), buckets, threads), for_each);
    for_each(pending.size(), [&](std::size_t c, SketchScratch& scratch) {
      CountedColumn& column = *pending[c].column;
      pending[c].is_done = column.count->certify(column.goal);
      if (pending[c].is_done) {
        scratch.routes.counted_cells += task_.batch->rows();
        column.last = pending[c].attempt;
        done_(column, scratch);
      } else {
        ++scratch.routes.failed_counts;
        pending[c].attempt = next(pending[c].attempt);
        column.count.reset();
      }
    });
  }
}

void BatchCounter::run(std::span<CountedColumn> columns, SketchScratch& scratch) {
  attempt_all(columns, 1, [&](std::size_t size, Work work) {
    for (std::size_t index = 0; index < size; ++index) work(index, scratch);
  });
}

void BatchCounter::run(std::span<CountedColumn> columns, PerThread<SketchScratch>& threads) {
  const std::size_t concurrency = threads.policy().concurrency();
  const std::size_t likely_buckets = 12 * std::size_t{std::clamp(task_.max_bin, 256U, 4096U)};
  const Division division = divide(columns.size(), {likely_buckets, likely_buckets}, concurrency);
  if (division.parts > 1) {
    return attempt_all(columns, concurrency, [&](std::size_t size, Work work) { threads.parallel_for(size, work); });
  }
  threads.parallel_for(division.groups, [&](std::size_t group, SketchScratch& scratch) {
    const std::size_t first = columns.size() * group / division.groups;
    run(columns.subspan(first, columns.size() * (group + 1) / division.groups - first), scratch);
  });
}

}  // namespace quantbin::host
