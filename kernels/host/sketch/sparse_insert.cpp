// A sparse batch reaches the features' insert buffers by a counting sort. Each part of the rows counts its entries,
// then writes them after those of earlier parts, so the thread count changes nothing. A batch with far fewer entries
// than columns is appended an entry at a time instead, so that its cost does not follow the width.

#include <algorithm>
#include <quantbin/host/runtime/scatter.hpp>
#include <quantbin/host/sketch/feature_set.hpp>

namespace quantbin::host {
namespace {

constexpr std::uint64_t block_entries = std::uint64_t{1} << 11U;

/// Calls `visit(feature, key, row)` for each present entry of some blocks of rows.
template <class Key, class Visit>
void for_each_entry(const BatchView& batch, const detail::MissingKeys& missing, const RowBlocks& blocks,
                    detail::IndexRange some, SparseReader& reader, const BatchFingerprint& fingerprint,
                    const Visit& visit) {
  for (std::size_t block = some.first; block < some.last; ++block) {
    reader.load(batch, blocks.first(block), blocks.size(block), missing);
    reader.add_to(fingerprint);
    const std::uint32_t* features = reader.features();
    const Key* keys = reader.keys<Key>();
    const bool complete = !reader.has_missing();
    for (std::size_t row = 0, rows = blocks.size(block); row < rows; ++row) {
      reader.prefetch_next(reader.row_start(row), reader.row_start(row + 1));
      for (std::size_t i = reader.row_start(row), last = reader.row_start(row + 1); i < last; ++i) {
        if (complete || !reader.is_missing<Key>(i)) visit(features[i], keys[i], blocks.first(block) + row);
      }
    }
  }
}

}  // namespace

template <class Key>
bool FeatureSet::insert_sparse(const BatchView& batch, const detail::MissingKeys& missing,
                               const BatchFingerprint& fingerprint) {
  const double* weights = load_weights(batch, 0, batch.rows);
  const RowBlocks blocks(batch, block_entries);
  const ArrayView& offsets = batch.sparse.offsets;
  if (offsets.as<std::uint64_t>(batch.rows) - offsets.as<std::uint64_t>(0) < batch.cols / 2) {
    bool filled = false;
    const auto append = [&](std::uint32_t f, Key key, std::uint64_t row) {
      const auto [key_out, weight_out] = features_[f].buffer.room_for<Key>(1, weights != nullptr);
      *key_out = key;
      if (weights != nullptr) *weight_out = weights[row];
      features_[f].buffer.keep(1);
      filled = filled || is_full(features_[f]);
    };
    threads_.parallel_for(1, [&](std::size_t, SketchScratch& scratch) {
      for_each_entry<Key>(batch, missing, blocks, {0, blocks.count()}, scratch.sparse, fingerprint, append);
    });
    return filled;
  }
  const std::size_t most_parts = std::max<std::size_t>(blocks.count() * block_entries / (4 * batch.cols + 1), 1);
  const std::size_t parts = std::min({blocks.count(), most_parts, std::size_t{policy_.concurrency()}});
  const auto blocks_of = [&](std::size_t part) {
    return detail::IndexRange{blocks.count() * part / parts, blocks.count() * (part + 1) / parts};
  };
  std::pmr::vector<std::size_t> counts(parts * batch.cols, policy_.memory());
  threads_.parallel_for(parts, [&](std::size_t part, SketchScratch& scratch) {
    for_each_entry<Key>(batch, missing, blocks, blocks_of(part), scratch.sparse, fingerprint,
                        [own = counts.data() + part * batch.cols](std::uint32_t f, Key, std::uint64_t) { ++own[f]; });
  });
  std::pmr::vector<std::size_t> totals(batch.cols, policy_.memory());
  std::pmr::vector<Key*> key_ends(counts.size(), policy_.memory());
  std::pmr::vector<double*> weight_ends(weights == nullptr ? 0 : counts.size(), policy_.memory());
  for_each([&](std::size_t f, Feature& feature, SketchScratch&) {
    if (f >= batch.cols) return;
    for (std::size_t slot = f; slot < counts.size(); slot += batch.cols)
      totals[f] += std::exchange(counts[slot], totals[f]);
    if (totals[f] == 0) return;
    const auto [keys, their_weights] = feature.buffer.room_for<Key>(totals[f], weights != nullptr);
    for (std::size_t slot = f; slot < counts.size(); slot += batch.cols) {
      key_ends[slot] = keys + counts[slot];
      if (weights != nullptr) weight_ends[slot] = their_weights + counts[slot];
    }
  });
  threads_.parallel_for(parts, [&](std::size_t part, SketchScratch& scratch) {
    const auto scatter = [&]<class T>(std::pmr::vector<T*>& ends, const auto& value_of) {
      Scatter<T> out(policy_, std::span(ends).subspan(part * batch.cols, batch.cols),
                     blocks.count() * block_entries / parts);
      for_each_entry<Key>(batch, missing, blocks, blocks_of(part), scratch.sparse, {},
                          [&](std::uint32_t f, Key key, std::uint64_t row) { out.put(f, value_of(key, row)); });
      out.finish();
    };
    scatter(key_ends, [](Key key, std::uint64_t) { return key; });
    if (weights != nullptr) scatter(weight_ends, [weights](Key, std::uint64_t row) { return weights[row]; });
  });
  for (std::size_t f = 0; f < batch.cols; ++f) features_[f].buffer.keep(totals[f]);
  return true;
}

template bool FeatureSet::insert_sparse<std::uint32_t>(const BatchView&, const detail::MissingKeys&,
                                                       const BatchFingerprint&);
template bool FeatureSet::insert_sparse<std::uint64_t>(const BatchView&, const detail::MissingKeys&,
                                                       const BatchFingerprint&);

}  // namespace quantbin::host
