#pragma once

// Reading a batch's cells as keys, a cache-sized piece at a time.

#include <algorithm>
#include <array>
#include <cstddef>
#include <quantbin/api/batch.hpp>
#include <quantbin/api/policy.hpp>
#include <quantbin/host/host.hpp>
#include <span>
#include <vector>

namespace quantbin::host {

using detail::visit_key;

/// The bytes from one transposed column to the next. An odd number of cache lines keeps the columns out of each
/// other's cache sets.
inline std::size_t column_pitch(std::size_t column_bytes) { return (detail::divide_up(column_bytes, 64) | 1U) * 64; }

struct TileRange {
  std::uint64_t first_row;
  std::size_t rows;
  std::uint64_t first_col;
  std::size_t cols;
};

/// Writes the keys of `count` cells from `first`, of 4 or 8 bytes as the column's domain has it, and returns
/// how many are missing. A missing cell gets the key of all ones.
std::size_t load_keys(const ColumnView& column, std::uint64_t first, std::size_t count,
                      const detail::MissingKeys& missing, std::byte* keys);

/// `load_keys` for each column of a dense or columnar batch. Column c of the range starts at byte c x `pitch`
/// of `keys`, and its missing cells are added to `missing_counts[c]`.
void load_tile(const BatchView& batch, TileRange range, const detail::MissingKeys& missing, std::byte* keys,
               std::size_t pitch, std::size_t* missing_counts);

/// Whether the loaded key of a cell stands for a missing one. All ones is also the largest integer's key.
template <class Key>
bool is_missing(Key key, const ColumnView& column, std::uint64_t row, const detail::MissingKeys& missing) {
  return key == ~Key{0} && detail::visit_type(column.values.type, [&](auto zero) {
           detail::KeyOf<decltype(zero)> stored{};
           return !detail::read_key<decltype(zero)>(column, row, missing, stored);
         });
}

/// Walks rows of a dense or columnar batch in tiles that fit the first-level cache.
class TileReader {
 public:
  explicit TileReader(const Host& policy) : keys_(policy, tile_cols * pitch_of(tile_cells / tile_cols)) {}

  /// Calls `visit(col, first_row, keys, missing_count)` for each piece of each column, `keys` being a span.
  template <class Visit>
  void read(const BatchView& batch, TileRange whole, const detail::MissingKeys& missing, const Visit& visit) {
    for (std::size_t done_cols = 0; done_cols < whole.cols; done_cols += tile_cols) {
      const std::size_t cols = std::min(tile_cols, whole.cols - done_cols);
      const std::size_t tile_rows = tile_cells / cols;
      for (std::size_t done_rows = 0; done_rows < whole.rows; done_rows += tile_rows) {
        const TileRange range{whole.first_row + done_rows, std::min(tile_rows, whole.rows - done_rows),
                              whole.first_col + done_cols, cols};
        std::array<std::size_t, tile_cols> missing_counts{};
        load_tile(batch, range, missing, keys_.data(), pitch_of(tile_rows), missing_counts.data());
        for (std::size_t c = 0; c < cols; ++c) {
          visit_key(batch.domain(range.first_col + c), [&]<class Key>(Key) {
            const auto* keys = reinterpret_cast<const Key*>(keys_.data() + c * pitch_of(tile_rows));
            visit(range.first_col + c, range.first_row, std::span<const Key>(keys, range.rows), missing_counts[c]);
          });
        }
      }
    }
  }

 private:
  static constexpr std::size_t tile_cols = 16;
  static constexpr std::size_t tile_cells = 4096;
  /// The padding keeps columns out of each other's cache sets.
  static constexpr std::size_t pitch_of(std::size_t rows) { return rows * sizeof(std::uint64_t) + 64; }

  Buffer<std::byte, Host> keys_;
};

/// Rows of a checked sparse batch, unpacked into plain arrays.
class SparseReader {
 public:
  explicit SparseReader(const Host& policy) : offsets_(policy), features_(policy), keys_(policy) {}

  void load(const BatchView& batch, std::uint64_t first_row, std::size_t rows, const detail::MissingKeys& missing);

  /// The first entry of a loaded row; `rows` gives the count of entries.
  [[nodiscard]] std::size_t row_start(std::size_t row) const { return offsets_.data()[row] - offsets_.data()[0]; }
  [[nodiscard]] const std::uint32_t* features() const { return features_.data(); }

  template <class Key>
  [[nodiscard]] const Key* keys() const {
    return reinterpret_cast<const Key*>(keys_.data());
  }

  /// Starts to fetch what the next load will read in place of these entries. Spread over the work on them, this hides
  /// the wait for memory.
  void prefetch_next(std::size_t first, std::size_t last) const {
    for (std::size_t entry = first; entry < last; entry += 16) {
      const std::uint64_t ahead = std::min(next_entry_ + entry, indices_.size - 1);
      __builtin_prefetch(indices_.address(ahead), 0, 2);
      __builtin_prefetch(values_.values.address(ahead), 0, 2);
    }
  }

  [[nodiscard]] bool has_missing() const { return has_missing_; }

  template <class Key>
  [[nodiscard]] bool is_missing(std::size_t entry) const {
    return has_missing_ && host::is_missing(keys<Key>()[entry], values_, offsets_.data()[0] + entry, *missing_);
  }

 private:
  Buffer<std::uint64_t, Host> offsets_;
  Buffer<std::uint32_t, Host> features_;
  Buffer<std::uint64_t, Host> keys_;
  ArrayView indices_;
  ColumnView values_;
  std::uint64_t next_entry_ = 0;
  const detail::MissingKeys* missing_ = nullptr;
  bool has_missing_ = false;
};

/// Converts `count` integers from `first` of an array.
template <class To>
void load_integers(const ArrayView& array, std::uint64_t first, std::size_t count, To* __restrict out) {
  detail::visit_type(array.type, [&]<class T>(T) {
    if constexpr (std::is_integral_v<T>) {
      const ArrayView part = array.slice(first, count);
      if (part.stride == sizeof(T)) {  // Kept apart so that it vectorizes.
        const auto* bytes = static_cast<const std::byte*>(part.data);
        for (std::size_t i = 0; i < count; ++i) out[i] = static_cast<To>(detail::load<T>(bytes + i * sizeof(T)));
      } else {
        for (std::size_t i = 0; i < count; ++i) out[i] = static_cast<To>(part.at<T>(i));
      }
    }
  });
}

/// A batch's rows cut into blocks of about `cells` stored cells.
struct RowBlocks {
  RowBlocks(const BatchView& batch, std::uint64_t cells);
  RowBlocks(std::uint64_t all_rows, std::uint64_t row_cells, std::uint64_t cells);

  [[nodiscard]] std::size_t count() const { return detail::divide_up(rows, block_rows); }
  [[nodiscard]] std::uint64_t first(std::size_t block) const { return block * block_rows; }
  [[nodiscard]] std::size_t size(std::size_t block) const { return std::min(block_rows, rows - first(block)); }

  std::uint64_t rows;
  std::uint64_t block_rows;
};

/// One lazily made `T` for each of a policy's workers.
template <class T>
class PerWorker {
 public:
  explicit PerWorker(const Host& policy) : policy_(policy) {}

  /// `Host::parallel_for`, with each task given its worker's `T`.
  template <class Task>
  void parallel_for(std::size_t count, const Task& task) {
    items_.resize(std::max<std::size_t>(items_.size(), count <= 1 ? 1 : policy_.concurrency()));
    policy_.parallel_for(count, [&](std::size_t index, unsigned worker) {
      if (!items_[worker]) items_[worker] = std::make_unique<T>(policy_);
      task(index, *items_[worker]);
    });
  }

  void clear() { items_.clear(); }

 private:
  Host policy_;
  std::vector<std::unique_ptr<T>> items_;
};

}  // namespace quantbin::host
