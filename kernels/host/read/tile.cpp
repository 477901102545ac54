#include <atomic>
#include <bit>
#include <cstring>
#include <quantbin/host/read/tile.hpp>

namespace quantbin::host {
namespace {

constexpr std::size_t cache_line = 64;

/// Marks the cells that a validity bitmap lacks, and returns how many of them were not marked already.
template <class Key>
std::size_t mark_nulls(const ColumnView& column, std::uint64_t first, std::span<Key> keys, bool nans_are_marked) {
  std::size_t marked = 0;
  for (std::size_t done = 0, count = 0; done < keys.size(); done += count) {
    const std::uint64_t bit = column.validity_offset + first + done;
    count = std::min<std::size_t>(64 - bit % 8, keys.size() - done);
    std::uint64_t valid = 0;
    if (bit % 8 + count == 64) {
      valid = detail::load<std::uint64_t>(column.validity + bit / 8);
    } else {
      Host::copy(&valid, column.validity + bit / 8, detail::divide_up(bit % 8 + count, 8));
    }
    for (std::uint64_t nulls = (~valid >> (bit % 8)) & (~std::uint64_t{0} >> (64 - count)); nulls != 0;
         nulls &= nulls - 1) {
      Key& key = keys[done + std::countr_zero(nulls)];
      marked += nans_are_marked && key == ~Key{0} ? 0 : 1;
      key = ~Key{0};
    }
  }
  return marked;
}

/// Whether keys are made straight from the array, so that `load_raw` has nothing to do.
bool holds_plain_floats(const ArrayView& values) {
  return (values.type == ElementType::f32 && values.stride == 4) ||
         (values.type == ElementType::f64 && values.stride == 8);
}

/// Turns what `load_raw` wrote into keys, marks every missing cell, and returns their count.
template <class Key>
std::size_t finish_keys(const ColumnView& column, Domain domain, std::uint64_t first, std::span<Key> keys,
                        const detail::MissingKeys& missing) {
  const bool floating = detail::is_floating(domain);
  const void* floats =
      holds_plain_floats(column.values) ? column.values.address(first) : static_cast<void*>(keys.data());
  std::size_t absent = floating ? floats_to_keys(floats, keys) : 0;
  if (column.validity != nullptr) absent += mark_nulls(column, first, keys, floating);
  const auto mark = [&](std::uint64_t wide_key) {
    const auto key = static_cast<Key>(wide_key);
    // If all ones is itself a missing value, it finds the cells that were marked before as well.
    absent = mark_missing(keys, key) + (key == ~Key{0} ? 0 : absent);
  };
  for (int i = 0; !column.literal && i < missing.count(domain); ++i) mark(missing.keys[static_cast<int>(domain)][i]);
  std::ranges::for_each(column.missing_keys, mark);
  return absent;
}

template <class T>
detail::KeyOf<T> raw_key(T value) {
  if constexpr (std::is_integral_v<T>) {
    return detail::to_key(value);
  } else if constexpr (detail::ShortFloat<T>) {
    return detail::bit_copy<std::uint32_t>(detail::widen(value));
  } else {
    return detail::bit_copy<detail::KeyOf<T>>(value);
  }
}

/// Writes integers' keys, and the bits of floats.
void load_raw(const ArrayView& values, std::uint64_t first, std::size_t count, std::byte* keys) {
  if (holds_plain_floats(values)) return;
  detail::visit_type(values.type, [&]<class T>(T) {
    auto* out = reinterpret_cast<detail::KeyOf<T>*>(keys);
    constexpr bool is_as_wide_as_key = sizeof(T) >= 4 && std::is_integral_v<T>;
    if (values.stride == sizeof(T) && is_as_wide_as_key) {
      std::is_signed_v<T> ? integers_to_keys(values.address(first), std::span(out, count))
                          : Host::copy(out, values.address(first), count * sizeof(T));
    } else if (values.stride == 0 && count != 0) {
      const auto key = raw_key(values.at<T>(0));
      key == 0 ? Host::zero(out, count * sizeof(key)) : void(std::fill_n(out, count, key));
    } else {
      convert_array<T>(values.slice(first, count), out, [](T value) { return raw_key(value); });
    }
  });
}

/// Whether each row of a tile is cells of one type side by side. Columns with bitmaps may still be those of a matrix.
bool is_row_major(const BatchView& batch, TileRange range) {
  const ArrayView corner = batch.column(range.first_col).values;
  const std::size_t cell_bytes = detail::size_of(corner.type);
  if (batch.layout == BatchLayout::dense) return batch.dense.column_stride == static_cast<std::int64_t>(cell_bytes);
  for (std::size_t c = 1; c < range.cols; ++c) {
    const ArrayView& values = batch.columns[range.first_col + c].values;
    const std::uintptr_t distance =
        reinterpret_cast<std::uintptr_t>(values.data) - reinterpret_cast<std::uintptr_t>(corner.data);
    if (distance != c * cell_bytes || values.type != corner.type || values.stride != corner.stride) return false;
  }
  return true;
}

/// `load_raw` for each column of a tile, after the `skipped` keys at the start of each.
void load_raw_tile(const BatchView& batch, TileRange range, std::byte* keys, std::size_t pitch,
                   std::size_t skipped = 0) {
  const ArrayView corner = batch.column(range.first_col).values;
  const std::size_t cell_bytes = detail::size_of(corner.type);
  if ((corner.type == ElementType::f32 || corner.type == ElementType::f64) && range.cols * cell_bytes >= 16 &&
      is_row_major(batch, range)) {
    return transpose_cells(corner.address(range.first_row), cell_bytes, corner.stride, range.rows, range.cols,
                           keys + skipped * cell_bytes, pitch);
  }
  // Columns that share cache lines take turns, so that the lines are still there.
  const std::size_t step = is_contiguous(corner) ? range.rows : 128;
  for (std::size_t done = 0; done < range.rows; done += step) {
    for (std::size_t c = 0; c < range.cols; ++c) {
      const ArrayView values = batch.column(range.first_col + c).values;
      const std::size_t key_bytes = detail::is_wide(detail::domain_of(values.type)) ? 8 : 4;
      load_raw(values, range.first_row + done, std::min(step, range.rows - done),
               keys + c * pitch + (skipped + done) * key_bytes);
    }
  }
}

/// Asks for a tile's cache lines, a few at a time: a burst would stall, and leave the wait for memory unhidden.
class Prefetcher {
 public:
  Prefetcher(const BatchView& batch, TileRange tile, std::size_t steps) {
    if (tile.rows == 0) return;
    const ArrayView first = batch.column(tile.first_col).values;
    const auto span = reinterpret_cast<std::intptr_t>(batch.column(tile.first_col + tile.cols - 1).values.data) -
                      reinterpret_cast<std::intptr_t>(first.data);
    if (first.stride <= 0 || span < 0 || span >= first.stride) return;
    next_ = first.address(tile.first_row);
    left_ = tile.rows;
    stride_ = static_cast<std::size_t>(first.stride);
    last_offset_ = static_cast<std::size_t>(span);
    if (last_offset_ + cache_line >= stride_) {  // It takes every line, so rows do not matter.
      left_ = ((tile.rows - 1) * stride_ + last_offset_) / cache_line + 1;
      stride_ = cache_line;
      last_offset_ = 0;
    }
    each_step_ = detail::divide_up(left_, steps);
  }

  void step() {
    const std::size_t count = std::min(each_step_, left_);
    for (std::size_t i = 0; i < count; ++i) {
      const std::byte* row = next_ + (done_ + i) * stride_;
      for (std::size_t offset = 0; offset < last_offset_; offset += cache_line) __builtin_prefetch(row + offset, 0, 2);
      __builtin_prefetch(row + last_offset_, 0, 2);
    }
    done_ += count;
    left_ -= count;
  }

 private:
  const std::byte* next_ = nullptr;
  std::size_t stride_ = 0;
  std::size_t last_offset_ = 0;
  std::size_t done_ = 0;
  std::size_t left_ = 0;
  std::size_t each_step_ = 0;
};

/// The sum of `key_hash` times `row_hash` over a piece's present cells.
template <class Key>
std::uint64_t hash_piece(const ColumnPiece<Key>& piece, const ColumnView& column, const detail::MissingKeys& missing,
                         const std::uint32_t* row_hashes) {
  HashedKeys hashed = hash_keys<Key>(piece.keys, row_hashes);
  for (std::size_t i = 0; hashed.left_out != piece.missing && i < piece.keys.size(); ++i) {
    if (piece.keys[i] != ~Key{0} || is_missing(piece.keys[i], column, piece.first_row + i, missing)) continue;
    hashed.sum += detail::key_hash(piece.keys[i]) * row_hashes[i];
  }
  return hashed.sum;
}

}  // namespace

std::size_t load_keys(const ColumnView& column, std::uint64_t first, std::size_t count,
                      const detail::MissingKeys& missing, std::byte* keys) {
  load_raw(column.values, first, count, keys);
  const Domain domain = detail::domain_of(column.values.type);
  return visit_key(domain, [&]<class Key>(Key) {
    return finish_keys(column, domain, first, std::span(reinterpret_cast<Key*>(keys), count), missing);
  });
}

template <class Key>
std::span<Key> load_sample(const ChunkedBatch& batch, std::uint64_t col, std::span<const std::uint32_t> rows,
                           const detail::MissingKeys& missing, Key* keys) {
  std::size_t size = 0;
  batch.for_each_chunk(0, batch.rows(), [&](ChunkRows chunk) {
    const std::span own(rows.begin(), std::ranges::lower_bound(rows, chunk.first_of_all + chunk.count));
    if (own.empty()) return;
    rows = rows.subspan(own.size());
    const ColumnView column = chunk.batch->column(col);
    std::span<Key> sample;
    detail::visit_type(column.values.type, [&]<class T>(T) {
      const ColumnView cells = column;  // No store can change a copy, so it stays in registers.
      const std::uint64_t to_chunk = chunk.first - chunk.first_of_all;  // Wrapping.
      Key* out = keys + size;
      std::size_t valid = 0;
      for (std::size_t i = 0; i < own.size(); ++i) {
        __builtin_prefetch(cells.values.address(own[std::min(i + 32, own.size() - 1)] + to_chunk));
        out[valid] = static_cast<Key>(raw_key(cells.values.at<T>(own[i] + to_chunk)));
        valid += cells.is_valid(own[i] + to_chunk) ? 1 : 0;
      }
      sample = {out, valid};
    });
    finish_keys({.literal = column.literal, .missing_keys = column.missing_keys}, batch.domain(col), 0, sample,
                missing);
    size += sample.size();
  });
  return {keys, drop_key(std::span(keys, size), static_cast<Key>(~Key{0}))};
}

template std::span<std::uint32_t> load_sample(const ChunkedBatch&, std::uint64_t, std::span<const std::uint32_t>,
                                              const detail::MissingKeys&, std::uint32_t*);
template std::span<std::uint64_t> load_sample(const ChunkedBatch&, std::uint64_t, std::span<const std::uint32_t>,
                                              const detail::MissingKeys&, std::uint64_t*);

void load_doubles(const ArrayView& array, std::uint64_t first, std::span<double> out) {
  if (array.type == ElementType::f32 && holds_plain_floats(array)) return widen_floats(array.address(first), out);
  detail::visit_type(array.type, [&]<class T>(T) {
    convert_array<T>(array.slice(first, out.size()), out.data(),
                     [](T value) { return detail::convert_to<double>(value); });
  });
}

void load_weights(const RowData& data, std::uint64_t first, std::span<double> weights) {
  if (weights.empty()) return;
  load_doubles(data.weights.empty() ? data.hessians : data.weights, first, weights);
  if (data.weights.empty() || data.hessians.empty()) return;
  std::array<double, 512> hessians;  // NOLINT(*-member-init)
  for (std::size_t done = 0; done < weights.size(); done += hessians.size()) {
    const std::size_t count = std::min(hessians.size(), weights.size() - done);
    load_doubles(data.hessians, first + done, {hessians.data(), count});
    for (std::size_t i = 0; i < count; ++i) weights[done + i] *= hessians[i];
  }
}

void load_weights(const ChunkedBatch& batch, std::uint64_t first, std::span<double> weights) {
  batch.for_each_chunk(first, weights.size(), [&](ChunkRows chunk) {
    load_weights(chunk.batch->row_data, chunk.first, weights.subspan(chunk.first_of_all - first, chunk.count));
  });
}

void TileReader::copy(const ChunkedBatch& batch, TileRange range, const detail::MissingKeys& missing,
                      const KeyColumns& to) {
  for_each_part(batch, range, [&](const BatchView& part, TileRange own, std::uint64_t first_of_all) {
    const auto place_of = [&](std::uint64_t col, std::uint64_t row, std::size_t key_bytes) {
      return to.keys + (col - range.first_col) * to.pitch + (first_of_all + row - to.first_row) * key_bytes;
    };
    const auto add_missing = [&](std::uint64_t col, std::size_t count) {
      if (count != 0)
        std::atomic_ref(to.missing_counts[col - range.first_col]).fetch_add(count, std::memory_order_relaxed);
    };
    // The processor fetches ahead in a long column by itself, so that needs no tiles.
    if (own.rows >= 2 * piece_rows && is_contiguous(part.column(own.first_col).values)) {
      for (std::uint64_t col = own.first_col; col < own.first_col + own.cols; ++col) {
        std::byte* keys = place_of(col, 0, detail::is_wide(batch.domain(col)) ? 8 : 4);
        add_missing(col, load_keys(part.column(col), own.first_row, own.rows, missing, keys));
      }
      return;
    }
    const RowBlocks across(own.cols, 1, tile_cols);
    const RowBlocks down(own.rows, 1, piece_rows);
    const auto tile_at = [&](std::size_t at) -> TileRange {
      const std::size_t row = at / across.count();
      if (row == down.count()) return {};
      const std::size_t col = at % across.count();
      return {own.first_row + down.first(row), down.size(row), own.first_col + across.first(col), across.size(col)};
    };
    for (std::size_t at = 0; at < across.count() * down.count(); ++at) {
      const TileRange tile = tile_at(at);
      const std::uint64_t row = tile.first_row - own.first_row;
      Prefetcher prefetcher(part, tile_at(at + 1), tile.cols);
      load_raw_tile(part, tile, place_of(tile.first_col, 0, 0), to.pitch, first_of_all + row - to.first_row);
      for (std::uint64_t col = tile.first_col; col < tile.first_col + tile.cols; ++col) {
        prefetcher.step();
        const ColumnView column = part.column(col);
        const Domain domain = detail::domain_of(column.values.type);
        visit_key(domain, [&]<class Key>(Key) {
          const std::span keys(reinterpret_cast<Key*>(place_of(col, row, sizeof(Key))), tile.rows);
          add_missing(col, finish_keys(column, domain, tile.first_row, keys, missing));
        });
      }
    }
  });
}

void TileReader::walk(const BatchView& batch, TileRange whole, const detail::MissingKeys& missing,
                      const BatchFingerprint& fingerprint, Visitors visitors, std::size_t tile_rows) {
  if (whole.rows == 0 || whole.cols == 0) return;
  const std::size_t most_cols = is_contiguous(batch.column(whole.first_col).values) ? 1 : tile_cols;
  const std::size_t cols = detail::divide_up(whole.cols, detail::divide_up(whole.cols, most_cols));
  const std::size_t rows =
      std::min(whole.rows, std::max(tile_rows, tile_cols / std::max<std::size_t>(cols, 8) * piece_rows));
  const std::size_t pitch =
      column_pitch(rows * (batch.layout == BatchLayout::dense && !detail::is_wide(batch.domain(0)) ? 4 : 8));
  std::byte* keys = keys_.ensure(cols * pitch);
  std::uint32_t* row_hashes = row_hashes_.ensure(fingerprint.is_wanted() ? rows : 0);
  const std::uint64_t last_row = whole.first_row + whole.rows;
  const std::uint64_t last_col = whole.first_col + whole.cols;
  std::uint64_t sum = 0;
  for (TileRange tile{whole.first_row, rows, whole.first_col, cols}, next{}; tile.first_row < last_row; tile = next) {
    tile.rows = std::min<std::uint64_t>(tile.rows, last_row - tile.first_row);
    // After the last tile come the rows that this thread is likely to be given next.
    const std::uint64_t next_row = tile.first_row + tile.rows;
    const std::uint64_t next_col = tile.first_col + tile.cols;
    next = next_col < last_col
               ? TileRange{tile.first_row, tile.rows, next_col, std::min<std::size_t>(cols, last_col - next_col)}
               : TileRange{next_row, std::min<std::size_t>(rows, batch.rows - next_row), whole.first_col, cols};
    Prefetcher prefetcher(batch, next, 2 * tile.cols * detail::divide_up(tile.rows, piece_rows));
    load_raw_tile(batch, tile, keys, pitch);
    if (fingerprint.is_wanted() && tile.first_col == whole.first_col)
      hash_rows(fingerprint.first_row() + tile.first_row, {row_hashes, tile.rows});
    for (std::size_t c = 0; c < tile.cols; ++c) {
      const ColumnView column = batch.column(tile.first_col + c);
      const Domain domain = detail::domain_of(column.values.type);
      const std::uint64_t factor = fingerprint.factor(tile.first_col + c);
      const auto visit_pieces = [&]<class Key>(detail::FunctionRef<void(const ColumnPiece<Key>&)> visit) {
        for (std::size_t done = 0; done < tile.rows; done += piece_rows) {
          ColumnPiece<Key> piece{
              tile.first_col + c,
              tile.first_row + done,
              {reinterpret_cast<Key*>(keys + c * pitch) + done, std::min(piece_rows, tile.rows - done)},
              0};
          prefetcher.step();
          piece.missing = finish_keys(column, domain, piece.first_row, piece.keys, missing);
          if (factor != 0) sum += factor * hash_piece(piece, column, missing, row_hashes + done);
          prefetcher.step();
          visit(piece);
        }
      };
      detail::is_wide(domain) ? visit_pieces(visitors.wide) : visit_pieces(visitors.narrow);
    }
  }
  fingerprint.add(sum);
}

void sweep_fingerprint(const Host& policy, const BatchView& batch, std::uint64_t rows,
                       const detail::MissingKeys& missing, const BatchFingerprint& fingerprint) {
  if (!fingerprint.is_wanted()) return;
  RowBlocks blocks(batch, std::uint64_t{1} << 18U);
  blocks.rows = rows;
  if (batch.layout == BatchLayout::sparse) {
    return PerThread<SparseReader>(policy).parallel_for(blocks.count(), [&](std::size_t block, SparseReader& reader) {
      reader.load(batch, blocks.first(block), blocks.size(block), missing);
      reader.add_to(fingerprint);
    });
  }
  PerThread<TileReader>(policy).parallel_for(blocks.count(), [&](std::size_t block, TileReader& reader) {
    reader.read(batch, {blocks.first(block), blocks.size(block), 0, batch.cols}, missing, fingerprint,
                [](const auto&) {});
  });
}

void SparseReader::add_to(const BatchFingerprint& fingerprint) const {
  if (!fingerprint.is_wanted()) return;
  visit_key(detail::domain_of(values_.values.type), [&]<class Key>(Key) {
    std::uint64_t total = 0;
    for (std::size_t row = 0; row < rows_; ++row) {
      std::uint64_t sum = 0;
      for (std::size_t i = row_start(row); i < row_start(row + 1); ++i) {
        if (!is_missing<Key>(i)) sum += detail::key_hash(keys<Key>()[i]) * detail::column_hash(features()[i]);
      }
      total += sum * detail::row_hash(fingerprint.first_row() + first_row_ + row);
    }
    fingerprint.add(total);
  });
}

std::span<const std::uint32_t> SparseReader::load_features(const BatchView& batch, std::uint64_t first_row,
                                                           std::size_t rows) {
  const ArrayView& indices = batch.sparse.indices;
  const auto first = batch.sparse.offsets.as<std::uint64_t>(first_row);
  const std::size_t entries = batch.sparse.offsets.as<std::uint64_t>(first_row + rows) - first;
  if (detail::size_of(indices.type) == 4 && indices.stride == 4 &&
      reinterpret_cast<std::uintptr_t>(indices.data) % 4 == 0) {
    features_ = reinterpret_cast<const std::uint32_t*>(indices.address(first));
  } else {
    load_integers(indices, first, entries, converted_.ensure(entries));
    features_ = converted_.data();
  }
  return {features_, entries};
}

void SparseReader::load(const BatchView& batch, std::uint64_t first_row, std::size_t rows,
                        const detail::MissingKeys& missing) {
  values_ = {.values = batch.sparse.values};
  indices_ = batch.sparse.indices;
  missing_ = &missing;
  only_missing_are_marked_ = detail::is_floating(batch.domain(0));
  first_row_ = first_row;
  rows_ = rows;
  load_integers(batch.sparse.offsets, first_row, rows + 1, offsets_.ensure(rows + 1));
  const std::uint64_t first = offsets_.data()[0];
  const std::size_t entries = row_start(rows);
  next_entry_ = first + entries;
  for (std::uint64_t row = first_row + rows; row < std::min(first_row + 2 * rows, batch.rows); row += 16)
    __builtin_prefetch(batch.sparse.offsets.address(row), 0, 2);
  load_features(batch, first_row, rows);
  has_missing_ = load_keys(values_, first, entries, missing, reinterpret_cast<std::byte*>(keys_.ensure(entries))) != 0;
}

RowBlocks::RowBlocks(std::uint64_t all_rows, std::uint64_t row_cells, std::uint64_t cells)
    : rows(all_rows), block_rows(std::max<std::uint64_t>(cells / std::max<std::uint64_t>(row_cells, 1), 1)) {}

RowBlocks::RowBlocks(const BatchView& batch, std::uint64_t cells) : RowBlocks(batch.rows, batch.cols, cells) {
  if (batch.layout != BatchLayout::sparse || batch.rows == 0) return;
  const ArrayView& offsets = batch.sparse.offsets;
  *this = RowBlocks(rows, (offsets.as<std::uint64_t>(rows) - offsets.as<std::uint64_t>(0)) / rows, cells);
}

}  // namespace quantbin::host
