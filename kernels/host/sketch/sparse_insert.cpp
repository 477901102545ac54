// How sparse rows reach the features' insert buffers. That sweeps the features, so short batches first wait in a
// `SparseBuffer`.

#include <algorithm>
#include <quantbin/host/runtime/huge_pages.hpp>
#include <quantbin/host/sketch/feature_set.hpp>
#include <quantbin/host/sketch/scatter.hpp>

namespace quantbin::host {

// The buffers stay as they were if this throws.
template <class Key>
void FeatureSet::scatter(std::span<const BatchView> batches, const detail::MissingKeys& missing,
                         const BatchFingerprint& fingerprint, bool is_last) {
  const bool weighted = batches.back().weighted();
  const auto block_of = [weighted](std::size_t count) {
    return InsertBuffer::Block{.capacity = count, .key_bytes = sizeof(Key), .has_weights = weighted};
  };
  std::uint64_t rows = 0;
  for (const BatchView& batch : batches) rows += batch.rows;
  std::pmr::vector<std::size_t> places(policy_.memory());
  // A table that comes all at once takes one allocation, which can have huge pages.
  const auto reserve = [&](std::span<const std::size_t> totals) {
    if (!is_last || rows != rows_ || lent_.size() != 0) return;
    places.resize(totals.size() + 1);
    for (std::size_t f = 0; f < totals.size(); ++f) places[f + 1] = places[f] + block_of(totals[f]).bytes();
    fault_in(policy_, lent_.ensure(places.back()), places.back());
  };
  const auto room_for = [&](std::size_t f, std::size_t count) {
    InsertBuffer& buffer = features_[f].buffer;
    if (!places.empty()) buffer.borrow(block_of(count), lent_.data() + places[f]);
    // An allocation costs as much as dozens of keys, so a short buffer that has to grow takes a long step.
    return buffer.room_for<Key>(count, weighted, {std::min<std::size_t>(8 * buffer.size(), 128), 0});
  };
  const auto keep = [this](std::size_t f, std::size_t count) { features_[f].buffer.keep(count); };
  scatter_rows<Key>(threads_, batches, missing, fingerprint, {reserve, room_for, keep});
}

void FeatureSet::insert_sparse(std::span<const BatchView> later, const detail::MissingKeys& missing,
                               const BatchFingerprint& fingerprint) {
  std::vector<BatchView> batches = sparse_.batches();
  batches.insert(batches.end(), later.begin(), later.end());
  const bool is_last = later.empty() || allowance_.single_batch != 0;
  visit_key(batches.back().domain(0), [&]<class Key>(Key) { scatter<Key>(batches, missing, fingerprint, is_last); });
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
