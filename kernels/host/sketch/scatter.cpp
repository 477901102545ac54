#include <algorithm>
#include <array>
#include <cstring>
#include <quantbin/host/sketch/scatter.hpp>
#include <tuple>

namespace quantbin::host {
namespace {

constexpr std::uint64_t block_entries = std::uint64_t{1} << 11U;

/// Some rows of a sparse batch.
struct SparseBlock {
  const BatchView* batch;
  std::uint64_t first_row;
  std::size_t rows;
};

/// Adds the block's entries to their features' counts. Missing ones count too, which spares reading the values.
void count_entries(const SparseBlock& block, SparseReader& reader, std::size_t* counts) {
  const std::span<const std::uint32_t> features = reader.load_features(*block.batch, block.first_row, block.rows);
#pragma GCC unroll 8
  for (const std::uint32_t feature : features) ++counts[feature];
}

/// The weight of each loaded entry.
double* entry_weights(const SparseBlock& block, SketchScratch& scratch) {
  constexpr std::size_t step = 8;  // Most short rows take one, so that their ends are not mispredicted.
  const SparseReader& reader = scratch.sparse;
  double* of_rows = scratch.weights.ensure(block.rows + reader.row_start(block.rows) + step);
  double* of_entries = of_rows + block.rows;
  load_weights(block.batch->row_data, block.first_row, {of_rows, block.rows});
  for (std::size_t row = 0; row < block.rows; ++row) {
    const double weight = of_rows[row];
    for (std::size_t i = reader.row_start(row), end = reader.row_start(row + 1); i < end; i += step)
      std::fill_n(of_entries + i, step, weight);
  }
  return of_entries;
}

/// Where one part of the rows writes a feature's next entry.
template <class Key, bool Weighted>
struct Cursor {
  /// The processor follows only a few streams of stores, so each fetches its own next cache line.
  template <class T>
  static void put(T*& end, T value) {
    T* place = end++;
    *place = value;
    __builtin_prefetch(reinterpret_cast<const std::byte*>(place) + 64, 1);
  }

  Key* key;
  [[no_unique_address]] std::conditional_t<Weighted, double*, std::tuple<>> weight;
};

/// Writes the present entries of the block, which has been loaded.
template <class Key, bool Weighted>
void scatter_entries(const SparseBlock& block, SketchScratch& scratch, Cursor<Key, Weighted>* cursors) {
  const SparseReader& reader = scratch.sparse;
  const std::uint32_t* features = reader.features();
  const Key* keys = reader.keys<Key>();
  [[maybe_unused]] const double* weights = Weighted ? entry_weights(block, scratch) : nullptr;
  const auto put = [=](std::size_t i) {
    Cursor<Key, Weighted>& cursor = cursors[features[i]];
    cursor.put(cursor.key, keys[i]);
    if constexpr (Weighted) cursor.put(cursor.weight, weights[i]);
  };
  std::array<std::size_t, 128> present;  // NOLINT(*-member-init)
  for (std::size_t first = 0, entries = reader.row_start(block.rows); first < entries; first += present.size()) {
    const std::size_t last = std::min(first + present.size(), entries);
    reader.prefetch_next(first, last);
    if (!reader.has_missing()) {
#pragma GCC unroll 4
      for (std::size_t i = first; i < last; ++i) put(i);
      continue;
    }
    const std::size_t count = reader.list_present<Key>(first, last, present.data());
#pragma GCC unroll 4
    for (std::size_t i = 0; i < count; ++i) put(present[i]);
  }
}

template <class Key, bool Weighted>
void scatter(PerThread<SketchScratch>& threads, std::span<const BatchView> batches, const detail::MissingKeys& missing,
             const BatchFingerprint& fingerprint, ColumnRooms<Key> rooms) {
  const Host& policy = threads.policy();
  std::vector<SparseBlock> blocks;
  std::size_t cols = 0;
  for (const BatchView& batch : batches) {
    const RowBlocks own(batch, block_entries);
    for (std::size_t i = 0; i < own.count(); ++i) blocks.push_back({&batch, own.first(i), own.size(i)});
    cols = std::max<std::size_t>(cols, batch.cols);
  }
  const std::size_t most_parts = std::max<std::size_t>(blocks.size() * block_entries / (4 * cols + 8192), 1);
  const std::size_t parts = std::min<std::size_t>(most_parts, policy.concurrency());
  const auto blocks_of = [&](std::size_t part) {
    const std::size_t first = blocks.size() * part / parts;
    return std::span(blocks).subspan(first, blocks.size() * (part + 1) / parts - first);
  };
  // Each part's counts, which then become its starts, and after them the totals.
  const std::size_t pitch = detail::divide_up(cols, 8) * 8;
  Buffer<std::size_t, Host> starts(policy, (parts + 1) * pitch);
  const std::span<std::size_t> totals = starts.span().subspan(parts * pitch, cols);
  threads.parallel_for(parts, [&](std::size_t part, SketchScratch& scratch) {
    std::size_t* counts = starts.data() + part * pitch;
    std::fill_n(counts, cols, 0);
    for (const SparseBlock& block : blocks_of(part)) count_entries(block, scratch.sparse, counts);
  });
  const RowBlocks groups(cols, parts, 16'384);
  policy.parallel_for(groups.count(), [&](std::size_t group, unsigned) {
    for (std::size_t f = groups.first(group), end = f + groups.size(group); f < end; ++f) {
      std::size_t total = 0;
      for (std::size_t part = 0; part < parts; ++part) total += std::exchange(starts.data()[part * pitch + f], total);
      totals[f] = total;
    }
  });

  rooms.reserve(totals);

  Buffer<Cursor<Key, Weighted>, Host> cursors(policy, parts * pitch);
  const auto for_each_filled = [&](const auto& task) {
    const RowBlocks some(cols, 1, std::max<std::size_t>(cols / (4 * parts - 3), 1));
    policy.parallel_for(some.count(), [&](std::size_t group, unsigned) {
      for (std::size_t f = some.first(group), end = f + some.size(group); f < end; ++f) {
        if (totals[f] != 0) task(f);
      }
    });
  };
  for_each_filled([&](std::size_t f) {
    const auto [keys, weights] = rooms.room_for(f, totals[f]);
    for (std::size_t at = f; at < cursors.size(); at += pitch) {
      cursors.data()[at].key = keys + starts.data()[at];
      if constexpr (Weighted) cursors.data()[at].weight = weights + starts.data()[at];
    }
  });
  // Where each feature's room starts, which the first part's cursor is about to leave.
  Buffer<Cursor<Key, Weighted>, Host> firsts(policy, cols);
  Host::copy(firsts.data(), cursors.data(), firsts.bytes());
  threads.parallel_for(parts, [&](std::size_t part, SketchScratch& scratch) {
    for (const SparseBlock& block : blocks_of(part)) {
      scratch.sparse.load(*block.batch, block.first_row, block.rows, missing);
      if (block.batch == &batches.back()) scratch.sparse.add_to(fingerprint);
      scatter_entries(block, scratch, cursors.data() + part * pitch);
    }
  });

  // Missing entries leave a gap after their part's.
  for_each_filled([&](std::size_t f) {
    const Cursor<Key, Weighted> first = firsts.data()[f];
    std::size_t kept = 0;
    for (std::size_t at = f; at < cursors.size(); at += pitch) {
      const std::size_t start = starts.data()[at];
      const auto count = static_cast<std::size_t>(cursors.data()[at].key - (first.key + start));
      if (kept != start) {
        std::memmove(first.key + kept, first.key + start, count * sizeof(Key));
        if constexpr (Weighted) std::memmove(first.weight + kept, first.weight + start, count * sizeof(double));
      }
      kept += count;
    }
    rooms.keep(f, kept);
  });
}

}  // namespace

template <class Key>
void scatter_rows(PerThread<SketchScratch>& threads, std::span<const BatchView> batches,
                  const detail::MissingKeys& missing, const BatchFingerprint& fingerprint, ColumnRooms<Key> rooms) {
  batches.back().weighted() ? scatter<Key, true>(threads, batches, missing, fingerprint, rooms)
                            : scatter<Key, false>(threads, batches, missing, fingerprint, rooms);
}

template void scatter_rows(PerThread<SketchScratch>&, std::span<const BatchView>, const detail::MissingKeys&,
                           const BatchFingerprint&, ColumnRooms<std::uint32_t>);
template void scatter_rows(PerThread<SketchScratch>&, std::span<const BatchView>, const detail::MissingKeys&,
                           const BatchFingerprint&, ColumnRooms<std::uint64_t>);

}  // namespace quantbin::host
