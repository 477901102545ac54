#include <algorithm>
#include <quantbin/host/read/tile.hpp>
#include <quantbin/host/sketch/sparse_buffer.hpp>

namespace quantbin::host {

bool SparseBuffer::suits(const BatchView& batch) const {
  return chunks_.empty() || (batch.sparse.values.type == type_ && batch.weighted() == weighted_);
}

// A new chunk is as long as all those before, so that they are few, and nothing is copied twice.
SparseBuffer::Chunk& SparseBuffer::chunk_for(std::uint64_t rows, std::uint64_t entries) {
  if (Chunk* last = chunks_.empty() ? nullptr : &chunks_.back();
      last != nullptr && last->rows + rows < last->offsets.size() && last->entries + entries <= last->indices.size()) {
    return *last;
  }
  constexpr std::uint64_t longest = std::uint64_t{1} << 22U;
  rows += std::min(rows_, longest);
  entries += std::min(size_ - rows_, longest);
  Chunk& chunk = chunks_.emplace_back(Chunk{Buffer<std::uint32_t, Host>(policy_, rows + 1),
                                            Buffer<std::uint32_t, Host>(policy_, entries),
                                            Buffer<std::byte, Host>(policy_, entries * detail::size_of(type_)),
                                            Buffer<double, Host>(policy_, weighted_ ? rows : 0)});
  chunk.offsets.data()[0] = 0;
  return chunk;
}

void SparseBuffer::append(const BatchView& batch, const detail::MissingKeys& its_missing) {
  if (batch.rows == 0) return;
  if (chunks_.empty()) {
    missing_ = std::make_unique<detail::MissingKeys>(its_missing);
    type_ = batch.sparse.values.type;
    weighted_ = batch.weighted();
  }
  const SparseView& given = batch.sparse;
  const auto first = given.offsets.as<std::uint64_t>(0);
  const std::uint64_t entries = detail::entries_in(batch);
  Chunk& chunk = chunk_for(batch.rows, entries);
  const auto shift = static_cast<std::uint32_t>(chunk.entries - first);  // Wrapping.
  const RowBlocks blocks(batch.rows, entries / batch.rows + 1, std::uint64_t{1} << 15U);
  policy_.parallel_for(blocks.count(), [&](std::size_t block, unsigned) {
    const std::uint64_t row = blocks.first(block);
    const std::span ends = chunk.offsets.span().subspan(chunk.rows + row + 1, blocks.size(block));
    load_integers(given.offsets, row + 1, ends.size(), ends.data());
    for (std::uint32_t& end : ends) end += shift;
    if (weighted_) load_weights(batch.row_data, row, chunk.weights.span().subspan(chunk.rows + row, ends.size()));
    const auto from = given.offsets.as<std::uint64_t>(row);
    const std::uint64_t to = chunk.entries + (from - first);
    if (to == ends.back()) return;
    load_integers(given.indices, from, ends.back() - to, chunk.indices.data() + to);
    detail::visit_type(type_, [&]<class T>(T) {
      convert_array<T>(given.values.slice(from, ends.back() - to), reinterpret_cast<T*>(chunk.values.data()) + to,
                       [](T value) { return value; });
    });
  });
  chunk.rows += batch.rows;
  chunk.entries += entries;
  cols_ = std::max(cols_, batch.cols);
  rows_ += batch.rows;
  size_ += batch.rows + entries;
}

std::vector<BatchView> SparseBuffer::batches() const {
  std::vector<BatchView> all;
  for (const Chunk& chunk : chunks_) {
    const ArrayView values{chunk.values.data(), chunk.entries, static_cast<std::int64_t>(detail::size_of(type_)),
                           type_};
    all.push_back({.layout = BatchLayout::sparse,
                   .rows = chunk.rows,
                   .cols = cols_,
                   .sparse = {ArrayView::of(chunk.offsets.data(), chunk.rows + 1),
                              ArrayView::of(chunk.indices.data(), chunk.entries), values},
                   .row_data = {.weights = ArrayView::of(chunk.weights.data(), weighted_ ? chunk.rows : 0)}});
  }
  return all;
}

void SparseBuffer::clear() {
  chunks_.clear();
  cols_ = rows_ = size_ = 0;
}

}  // namespace quantbin::host
