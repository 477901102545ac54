// Neighbouring columns are read together, as a group. In a wide batch each thread takes whole groups. In a narrow one
// the threads share out each group's rows, and count them into parts that are then added up.

#include <atomic>
#include <quantbin/algebra/counting.hpp>
#include <quantbin/host/sketch/batch_counter.hpp>

namespace quantbin::host {
namespace {

/// With fewer rows, a part costs more to make and to add up than to fill.
constexpr std::uint64_t least_part_rows = 16'384;

/// Reading across this many columns that are not wanted is cheaper than a second walk down the rows.
constexpr std::uint64_t most_skipped_cols = 3;

template <class Key>
void add_weighted(ColumnCount& count, const ColumnPiece<Key>& piece, const ColumnView& column,
                  const detail::MissingKeys& missing, const std::uint64_t* before) {
  std::array<std::uint64_t, TileReader::piece_rows> weights;  // NOLINT(*-member-init)
  const std::span<Key> keys = piece.keys;
  before += piece.first_row;
  for (std::size_t i = 0; i < keys.size(); ++i) weights[i] = before[i + 1] - before[i];
  if (piece.missing != 0) {
    const bool marks_are_missing = mark_missing(keys, static_cast<Key>(~Key{0})) == piece.missing;
    for (std::size_t i = 0; i < keys.size(); ++i) {
      const bool absent =
          marks_are_missing ? keys[i] == ~Key{0} : is_missing(keys[i], column, piece.first_row + i, missing);
      weights[i] *= absent ? 0 : 1;
    }
  }
  const std::size_t kept = drop_weightless(keys, weights.data());
  count.add(keys.first(kept), weights.data(), keys.size() - piece.missing);
}

}  // namespace

struct BatchCounter::Column {
  std::uint64_t col;
  Attempt first;
  Attempt attempt;
  std::vector<std::unique_ptr<ColumnCount>> parts{};  ///< The first also has what was counted before. Empty: no count.
};

CountGoal BatchCounter::goal_of(std::uint64_t col) const {
  return {features_[col].rule, std::max(task_.allowance.running, task_.allowance.single_batch)};
}

std::span<const std::uint32_t> BatchCounter::sampled_rows(std::size_t draws) {
  const std::scoped_lock lock(samples_mutex_);
  const auto found = std::ranges::find_if(samples_, [&](const auto& rows) { return rows.size() == draws; });
  if (found != samples_.end()) return *found;
  std::vector<std::uint32_t>& rows = samples_.emplace_back(draws);
  const std::uint64_t* before = task_.weights != nullptr ? task_.weights->before() : nullptr;
  for (std::size_t i = 0; i < draws; ++i) rows[i] = detail::sample_row(i, draws, task_.batch->rows, before);
  return rows;
}

template <class Key>
std::unique_ptr<ColumnCount> BatchCounter::fit(const Column& column, SketchScratch& scratch) {
  const BatchView& batch = *task_.batch;
  const CountGoal goal = goal_of(column.col);
  const bool retry = column.attempt == Attempt::finer_count;
  const std::span<const std::uint32_t> rows = sampled_rows(ColumnCount::sample_size(batch.rows, goal, retry));
  const ColumnView cells = batch.column(column.col);
  auto* sample = reinterpret_cast<Key*>(scratch.keys.ensure(rows.size()));
  std::size_t size = 0;
  detail::visit_type(cells.values.type, [&]<class T>(T) {
    if constexpr (std::is_same_v<detail::KeyOf<T>, Key>) {
      for (std::size_t i = 0; i < rows.size(); ++i) {
        __builtin_prefetch(cells.values.address(rows[std::min(i + 16, rows.size() - 1)]));
        size += detail::read_key<T>(cells, rows[i], *task_.missing, sample[size]) ? 1 : 0;
      }
    }
  });
  // A sample by weight says little about how many cells are present.
  const bool few_present = task_.weights == nullptr && size * batch.rows < task_.buffer_rows * rows.size();
  if (few_present && !retry) {
    routes_[column.col] = Route::buffered;
    return nullptr;
  }
  const double effective = task_.weights != nullptr ? task_.weights->effective_rows() : static_cast<double>(batch.rows);
  return ColumnCount::fit(scratch.policy, std::span(sample, size), rows.size(), {effective, unit(), retry}, goal);
}

// Moves on to the first attempt that yields a count to fill, if any does.
void BatchCounter::prepare(Column& column, std::size_t parts, SketchScratch& scratch) {
  Feature& feature = features_[column.col];
  for (; column.attempt != Attempt::sort; column.attempt = next(column.attempt)) {
    std::unique_ptr<ColumnCount> count =
        column.attempt == Attempt::extend_count
            ? feature.count()->copy()
            : visit_key(task_.batch->domain(column.col), [&]<class Key>(Key) { return fit<Key>(column, scratch); });
    if (routes_[column.col] == Route::buffered) return;
    if (!count) continue;
    count->share_cache();
    column.parts.push_back(std::move(count));
    while (column.parts.size() < parts) column.parts.push_back(column.parts[0]->share_out());
    return;
  }
  feature.finish_attempts(column.first, Attempt::sort, nullptr, task_.allowance, scratch);
}

void BatchCounter::count_rows(std::span<Column> columns, TileRange range, std::size_t part,
                              SketchScratch& scratch) const {
  std::array<ColumnCount*, TileReader::tile_cols> counts{};
  for (const Column& column : columns) counts[column.col - range.first_col] = column.parts[part].get();
  const auto count_piece = [&]<class Key>(const ColumnPiece<Key>& piece) {
    ColumnCount* count = counts[piece.col - range.first_col];
    if (count == nullptr) return;
    constexpr std::size_t pieces = SketchScratch::counted_tile_rows / TileReader::piece_rows;
    if (const ColumnCount* next = counts[(piece.col - range.first_col + 1) % range.cols];
        range.cols > 4 && next != nullptr) {
      next->prefetch((piece.first_row - range.first_row) / TileReader::piece_rows % pieces, pieces);
    }
    if (task_.weights != nullptr) {
      return add_weighted(*count, piece, task_.batch->column(piece.col), *task_.missing, task_.weights->before());
    }
    const std::span<Key> keys = piece.present();
    count->add(keys, nullptr, keys.size());
  };
  scratch.tall_tiles.read(*task_.batch, range, *task_.missing, *task_.fingerprint, count_piece);
}

void BatchCounter::count_group(std::uint64_t first_col, std::size_t cols, std::size_t parts, ForEach for_each) {
  const BatchView& batch = *task_.batch;
  std::vector<Column> columns;
  for (std::uint64_t col = first_col; col < first_col + cols; ++col) {
    if (features_[col].rule.categorical && task_.weights != nullptr) continue;
    const Attempt first = features_[col].first_attempt(detail::is_wide(batch.domain(col)) ? 8 : 4, unit());
    columns.push_back({col, first, first});
  }
  const RowBlocks blocks(
      batch.rows, 1,
      parts == 1 ? batch.rows : std::clamp<std::uint64_t>(std::bit_floor(batch.rows / (4 * parts)), 4096, 1U << 18U));
  while (!columns.empty()) {
    for_each(columns.size(), [&](std::size_t c, SketchScratch& scratch) { prepare(columns[c], parts, scratch); });
    std::erase_if(columns, [](const Column& column) { return column.parts.empty(); });
    for (std::size_t first = 0, last = 1; first < columns.size(); first = last++) {
      while (last < columns.size() && columns[last].col - columns[last - 1].col <= most_skipped_cols + 1) ++last;
      const std::uint64_t low = columns[first].col;
      const std::size_t width = columns[last - 1].col + 1 - low;
      std::atomic<std::size_t> next_block = 0;
      for_each(parts, [&](std::size_t part, SketchScratch& scratch) {
        for (std::size_t block = next_block++; block < blocks.count(); block = next_block++) {
          count_rows(std::span(columns).subspan(first, last - first),
                     {blocks.first(block), blocks.size(block), low, width}, part, scratch);
        }
      });
      for (std::uint64_t col = low; col < low + width; ++col) task_.fingerprint->finish(col);
    }
    for_each(columns.size(), [&](std::size_t c, SketchScratch& scratch) {
      Column& column = columns[c];
      ColumnCount& whole = *column.parts[0];
      for (const auto& part : std::span(column.parts).subspan(1)) whole.absorb(*part);
      if (whole.certify(goal_of(column.col))) {
        features_[column.col].finish_attempts(column.first, column.attempt, std::move(column.parts[0]), task_.allowance,
                                              scratch);
        routes_[column.col] = Route::counted;
      }
      column.parts.clear();
      column.attempt = next(column.attempt);
    });
    std::erase_if(columns, [this](const Column& column) { return routes_[column.col] == Route::counted; });
  }
}

std::vector<Route> BatchCounter::run(const Host& policy, PerThread<SketchScratch>& threads) {
  const std::uint64_t cols = task_.batch->cols;
  // Groups of one cache line's floats, as many for each thread, keep the fewest buckets in use, if the batch has those.
  const std::uint64_t shared_groups =
      detail::divide_up(cols, 16 * std::uint64_t{policy.concurrency()}) * policy.concurrency();
  const bool by_columns = cols >= 12 * shared_groups;
  const std::uint64_t groups = by_columns ? shared_groups : detail::divide_up(cols, TileReader::tile_cols);
  const auto count = [&](std::uint64_t group, std::size_t parts, ForEach for_each) {
    const std::uint64_t first = cols * group / groups;
    count_group(first, cols * (group + 1) / groups - first, parts, for_each);
  };
  routes_.assign(cols, Route::sorted);
  const std::uint64_t parts = std::clamp<std::uint64_t>(task_.batch->rows / least_part_rows, 1, policy.concurrency());
  if (by_columns || groups >= 4 * std::uint64_t{policy.concurrency()} ||
      (groups > parts && parts < policy.concurrency())) {
    threads.parallel_for(groups, [&](std::size_t group, SketchScratch& scratch) {
      count(group, 1, [&](std::size_t size, Work work) {
        for (std::size_t index = 0; index < size; ++index) work(index, scratch);
      });
    });
  } else {
    for (std::uint64_t group = 0; group < groups; ++group) {
      count(group, parts, [&](std::size_t size, Work work) { threads.parallel_for(size, work); });
    }
  }
  return std::move(routes_);
}

}  // namespace quantbin::host
