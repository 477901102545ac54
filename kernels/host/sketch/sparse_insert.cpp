// Sparse rows reach the features' insert buffers by a counting sort. Each part of the rows counts its entries, then
// writes them after those of earlier parts, so the thread count changes nothing. That sweeps the features, so short
// batches first wait in a `SparseBuffer`.

#include <algorithm>
#include <array>
#include <cstring>
#include <quantbin/host/runtime/huge_pages.hpp>
#include <quantbin/host/sketch/feature_set.hpp>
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

}  // namespace

// The buffers stay as they were if this throws.
template <class Key, bool Weighted>
void FeatureSet::scatter(std::span<const BatchView> batches, const detail::MissingKeys& missing,
                         const BatchFingerprint& fingerprint, bool is_last) {
  std::vector<SparseBlock> blocks;
  std::size_t cols = 0;
  for (const BatchView& batch : batches) {
    const RowBlocks own(batch, block_entries);
    for (std::size_t i = 0; i < own.count(); ++i) blocks.push_back({&batch, own.first(i), own.size(i)});
    cols = std::max<std::size_t>(cols, batch.cols);
  }
  const std::size_t most_parts = std::max<std::size_t>(blocks.size() * block_entries / (4 * cols + 8192), 1);
  const std::size_t parts = std::min<std::size_t>(most_parts, policy_.concurrency());
  const auto blocks_of = [&](std::size_t part) {
    const std::size_t first = blocks.size() * part / parts;
    return std::span(blocks).subspan(first, blocks.size() * (part + 1) / parts - first);
  };
  // Each part's counts, which then become its starts, and after them the totals.
  const std::size_t pitch = detail::divide_up(cols, 8) * 8;
  Buffer<std::size_t, Host> starts(policy_, (parts + 1) * pitch);
  const std::span<std::size_t> totals = starts.span().subspan(parts * pitch, cols);
  threads_.parallel_for(parts, [&](std::size_t part, SketchScratch& scratch) {
    std::size_t* counts = starts.data() + part * pitch;
    std::fill_n(counts, cols, 0);
    for (const SparseBlock& block : blocks_of(part)) count_entries(block, scratch.sparse, counts);
  });
  const RowBlocks groups(cols, parts, 16'384);
  policy_.parallel_for(groups.count(), [&](std::size_t group, unsigned) {
    for (std::size_t f = groups.first(group), end = f + groups.size(group); f < end; ++f) {
      std::size_t total = 0;
      for (std::size_t part = 0; part < parts; ++part) total += std::exchange(starts.data()[part * pitch + f], total);
      totals[f] = total;
    }
  });

  // A table that comes all at once takes one allocation, which can have huge pages.
  const auto block_of = [&](std::size_t f) {
    return InsertBuffer::Block{.capacity = totals[f], .key_bytes = sizeof(Key), .has_weights = Weighted};
  };
  std::uint64_t rows = 0;
  for (const BatchView& batch : batches) rows += batch.rows;
  std::pmr::vector<std::size_t> places(is_last && rows == rows_ && lent_.size() == 0 ? cols + 1 : 0, policy_.memory());
  for (std::size_t f = 0; f + 1 < places.size(); ++f) places[f + 1] = places[f] + block_of(f).bytes();
  if (!places.empty()) fault_in(policy_, lent_.ensure(places.back()), places.back());

  Buffer<Cursor<Key, Weighted>, Host> cursors(policy_, parts * pitch);
  const auto room_in = [&](std::size_t f) {
    // An allocation costs as much as dozens of keys, so a short buffer that has to grow takes a long step.
    InsertBuffer& buffer = features_[f].buffer;
    return buffer.room_for<Key>(totals[f], Weighted, {std::min<std::size_t>(8 * buffer.size(), 128), 0});
  };
  const auto for_each_filled = [&](const auto& task) {
    const RowBlocks some(cols, 1, std::max<std::size_t>(cols / (4 * parts - 3), 1));
    policy_.parallel_for(some.count(), [&](std::size_t group, unsigned) {
      for (std::size_t f = some.first(group), end = f + some.size(group); f < end; ++f) {
        if (totals[f] != 0) task(f);
      }
    });
  };
  for_each_filled([&](std::size_t f) {
    if (!places.empty()) features_[f].buffer.borrow(block_of(f), lent_.data() + places[f]);
    const auto [keys, weights] = room_in(f);
    for (std::size_t at = f; at < cursors.size(); at += pitch) {
      cursors.data()[at].key = keys + starts.data()[at];
      if constexpr (Weighted) cursors.data()[at].weight = weights + starts.data()[at];
    }
  });
  threads_.parallel_for(parts, [&](std::size_t part, SketchScratch& scratch) {
    for (const SparseBlock& block : blocks_of(part)) {
      scratch.sparse.load(*block.batch, block.first_row, block.rows, missing);
      if (block.batch == &batches.back()) scratch.sparse.add_to(fingerprint);
      scatter_entries(block, scratch, cursors.data() + part * pitch);
    }
  });

  // Missing entries leave a gap after their part's.
  for_each_filled([&](std::size_t f) {
    InsertBuffer& buffer = features_[f].buffer;
    const auto [keys, weights] = buffer.room<Key>();
    std::size_t kept = 0;
    for (std::size_t at = f; at < cursors.size(); at += pitch) {
      const std::size_t start = starts.data()[at];
      const auto count = static_cast<std::size_t>(cursors.data()[at].key - (keys + start));
      if (kept != start) std::memmove(keys + kept, keys + start, count * sizeof(Key));
      if (Weighted && kept != start) std::memmove(weights + kept, weights + start, count * sizeof(double));
      kept += count;
    }
    buffer.keep(kept);
  });
}

void FeatureSet::insert_sparse(std::span<const BatchView> later, const detail::MissingKeys& missing,
                               const BatchFingerprint& fingerprint) {
  std::vector<BatchView> batches = sparse_.batches();
  batches.insert(batches.end(), later.begin(), later.end());
  const bool is_last = later.empty() || allowance_.single_batch != 0;
  visit_key(batches.back().domain(0), [&]<class Key>(Key) {
    batches.back().weighted() ? scatter<Key, true>(batches, missing, fingerprint, is_last)
                              : scatter<Key, false>(batches, missing, fingerprint, is_last);
  });
  sparse_.clear();
}

void FeatureSet::drain_sparse() {
  if (sparse_.size() != 0) insert_sparse({}, sparse_.missing(), {});
}

bool FeatureSet::push_sparse(std::span<const BatchView> batches, const detail::MissingKeys& missing,
                             const BatchFingerprint& fingerprint) {
  const bool drains = !sparse_.suits(batches.front());
  if (drains) drain_sparse();
  const std::uint64_t cols = features_.size();
  const std::uint64_t most = policy_.ledger() != nullptr
                                 ? 16 * cols
                                 : std::max(std::clamp<std::uint64_t>(2048 * cols, 1U << 20U, 1U << 24U), 64 * cols);
  std::uint64_t size = 0;
  for (const BatchView& batch : batches) size += batch.rows + detail::entries_in(batch);
  const auto differs = [&](const BatchView& batch) {
    return batch.sparse.values.type != batches[0].sparse.values.type;
  };
  if (allowance_.single_batch != 0 || 4 * size >= most || sparse_.size() + size >= most ||
      std::ranges::any_of(batches, differs)) {
    insert_sparse(batches, missing, fingerprint);
    return true;
  }
  sweep_fingerprint(policy_, batches.front(), batches.front().rows, missing, fingerprint);
  for (const BatchView& batch : batches) sparse_.append(batch, missing);
  return drains;
}

}  // namespace quantbin::host
