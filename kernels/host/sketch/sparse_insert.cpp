// A sparse batch reaches the features' insert buffers by a counting sort. Each part of the rows counts its entries,
// then writes them after those of earlier parts, so the thread count changes nothing. A batch with only a few entries
// for each column is appended an entry at a time instead, so that its cost does not follow the width.

#include <algorithm>
#include <quantbin/host/runtime/huge_pages.hpp>
#include <quantbin/host/sketch/feature_set.hpp>

namespace quantbin::host {
namespace {

constexpr std::uint64_t block_entries = std::uint64_t{1} << 11U;

/// An allocation costs as much as dozens of keys, so a short buffer that has to grow takes a long step.
InsertBuffer::Growth growth_of(const InsertBuffer& buffer) {
  return {std::min<std::size_t>(8 * buffer.size(), 128), 0};
}

/// Calls `visit(feature, key, weight)` for each present entry of some blocks of rows, and `expect(feature)` well before
/// that. `weights` may be null.
template <class Key, class Expect, class Visit>
void for_each_entry(const BatchView& batch, const detail::MissingKeys& missing, const RowBlocks& blocks,
                    detail::IndexRange some, SparseReader& reader, const BatchFingerprint& fingerprint,
                    const double* weights, const Expect expect, const Visit visit) {
  for (std::size_t block = some.first; block < some.last; ++block) {
    reader.load(batch, blocks.first(block), blocks.size(block), missing);
    reader.add_to(fingerprint);
    const std::uint32_t* features = reader.features();
    const Key* keys = reader.keys<Key>();
    const std::size_t rows = blocks.size(block);
    const std::size_t entries = reader.row_start(rows);
    const auto visit_entries = [&, features, keys](std::size_t first, std::size_t last, double weight) {
      reader.prefetch_next(first, last);
      for (std::size_t i = first; i < last; ++i) {
        expect(features[std::min(i + 32, entries - 1)]);
        if (keys[i] != ~Key{0} || !reader.is_missing<Key>(i)) visit(features[i], keys[i], weight);
      }
    };
    if (weights == nullptr) {
      // The end of a short row is a mispredicted branch, and without weights rows do not matter.
      for (std::size_t i = 0; i < entries; i += 128) visit_entries(i, std::min(i + 128, entries), 1);
    } else {
      for (std::size_t row = 0; row < rows; ++row)
        visit_entries(reader.row_start(row), reader.row_start(row + 1), weights[blocks.first(block) + row]);
    }
  }
}

}  // namespace

void FeatureSet::lend_blocks(std::span<const std::size_t> sizes, InsertBuffer::Block block) {
  std::size_t bytes = 0;
  for (const std::size_t size : sizes) {
    block.capacity = size;
    bytes += block.bytes();
  }
  block.data = lent_.ensure(bytes);
  fault_in(policy_, block.data, bytes);
  for (std::size_t f = 0; f < sizes.size(); ++f) {
    block.capacity = sizes[f];
    features_[f].buffer.borrow(block);
    block.data += block.bytes();
  }
}

template <class Key>
bool FeatureSet::insert_sparse(const BatchView& batch, const detail::MissingKeys& missing,
                               const BatchFingerprint& fingerprint) {
  const double* weights = weights_of(batch, 0, batch.rows);
  const RowBlocks blocks(batch, block_entries);
  const auto ignore = [](std::uint32_t) {};
  const bool is_whole = allowance_.single_batch != 0 && rows_ == batch.rows;
  const ArrayView& offsets = batch.sparse.offsets;
  if (offsets.as<std::uint64_t>(batch.rows) - offsets.as<std::uint64_t>(0) <
      (is_whole ? batch.cols / 2 : 3 * batch.cols)) {
    bool filled = false;
    const auto append = [&](std::uint32_t f, Key key, double weight) {
      InsertBuffer& buffer = features_[f].buffer;
      const auto [key_out, weight_out] = buffer.room_for<Key>(1, weights != nullptr, growth_of(buffer));
      *key_out = key;
      if (weights != nullptr) *weight_out = weight;
      buffer.keep(1);
      filled = filled || is_full(features_[f]);
    };
    const auto expect = [this](std::uint32_t f) { __builtin_prefetch(&features_[f].buffer); };
    threads_.parallel_for(1, [&](std::size_t, SketchScratch& scratch) {
      for_each_entry<Key>(batch, missing, blocks, {0, blocks.count()}, scratch.sparse, fingerprint, weights, expect,
                          append);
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
    for_each_entry<Key>(batch, missing, blocks, blocks_of(part), scratch.sparse, fingerprint, nullptr, ignore,
                        [own = counts.data() + part * batch.cols](std::uint32_t f, Key, double) { ++own[f]; });
  });
  std::pmr::vector<std::size_t> totals(batch.cols, policy_.memory());
  std::pmr::vector<Key*> key_ends(counts.size(), policy_.memory());
  std::pmr::vector<double*> weight_ends(weights == nullptr ? 0 : counts.size(), policy_.memory());
  for (std::size_t part = 0; part < parts; ++part) {
    for (std::size_t f = 0; f < batch.cols; ++f) totals[f] += std::exchange(counts[part * batch.cols + f], totals[f]);
  }
  if (is_whole) lend_blocks(totals, {.key_bytes = sizeof(Key), .has_weights = weights != nullptr});
  for_each([&](std::size_t f, Feature& feature, SketchScratch&) {
    if (f >= batch.cols || totals[f] == 0) return;
    const auto [keys, their_weights] =
        feature.buffer.room_for<Key>(totals[f], weights != nullptr, growth_of(feature.buffer));
    for (std::size_t at = f; at < counts.size(); at += batch.cols) {
      key_ends[at] = keys + counts[at];
      if (weights != nullptr) weight_ends[at] = their_weights + counts[at];
    }
  });
  threads_.parallel_for(parts, [&](std::size_t part, SketchScratch& scratch) {
    Key** keys = key_ends.data() + part * batch.cols;
    const auto expect = [keys](std::uint32_t f) { __builtin_prefetch(keys[f], 1); };
    if (weights == nullptr) {
      return for_each_entry<Key>(batch, missing, blocks, blocks_of(part), scratch.sparse, {}, nullptr, expect,
                                 [keys](std::uint32_t f, Key key, double) { *keys[f]++ = key; });
    }
    double** their_weights = weight_ends.data() + part * batch.cols;
    const auto expect_both = [=](std::uint32_t f) {
      expect(f);
      __builtin_prefetch(their_weights[f], 1);
    };
    const auto put = [=](std::uint32_t f, Key key, double weight) {
      *keys[f]++ = key;
      *their_weights[f]++ = weight;
    };
    for_each_entry<Key>(batch, missing, blocks, blocks_of(part), scratch.sparse, {}, weights, expect_both, put);
  });
  for (std::size_t f = 0; f < batch.cols; ++f) features_[f].buffer.keep(totals[f]);
  return true;
}

template bool FeatureSet::insert_sparse<std::uint32_t>(const BatchView&, const detail::MissingKeys&,
                                                       const BatchFingerprint&);
template bool FeatureSet::insert_sparse<std::uint64_t>(const BatchView&, const detail::MissingKeys&,
                                                       const BatchFingerprint&);

}  // namespace quantbin::host
