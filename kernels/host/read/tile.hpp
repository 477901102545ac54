#pragma once

// Reading a batch's cells as keys, a cache-sized piece at a time.

#include <algorithm>
#include <array>
#include <cstddef>
#include <quantbin/api/batch.hpp>
#include <quantbin/api/policy.hpp>
#include <quantbin/host/host.hpp>
#include <quantbin/host/read/fingerprint.hpp>
#include <quantbin/host/read/simd_keys.hpp>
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

/// Some consecutive cells of one column, as keys that the visitor may overwrite.
template <class Key>
struct ColumnPiece {
  std::uint64_t col;
  std::uint64_t first_row;
  std::span<Key> keys;
  std::size_t missing;

  /// Moves the present keys to the front, in any order, and returns them.
  [[nodiscard]] std::span<Key> present() const {
    if (missing == 0) return keys;
    const std::span<Key> kept = keys.first(keys.size() - missing);
    // What is dropped beyond the missing cells is the largest integer.
    std::ranges::fill(kept.subspan(drop_key(keys, static_cast<Key>(~Key{0}))), ~Key{0});
    return kept;
  }
};

/// Walks a dense or columnar batch in tiles that fit the cache. It fetches the next tile while this one is visited.
class TileReader {
 public:
  static constexpr std::size_t tile_cols = 32;
  static constexpr std::size_t piece_rows = 512;

  /// Taller tiles suit a visitor that has much to bring into the cache for each column.
  explicit TileReader(const Host& policy, std::size_t tile_rows = piece_rows)
      : tile_rows_(tile_rows), keys_(policy), row_hashes_(policy) {}

  /// Calls `visit(piece)` for each `ColumnPiece` of the range, and adds its cells to the fingerprint. A column's pieces
  /// come in row order, and have at most `piece_rows` rows.
  template <class Visit>
  void read(const BatchView& batch, TileRange range, const detail::MissingKeys& missing,
            const BatchFingerprint& fingerprint, const Visit& visit) {
    walk(batch, range, missing, fingerprint, {visit, visit});
  }

 private:
  struct Visitors {
    detail::FunctionRef<void(const ColumnPiece<std::uint32_t>&)> narrow;
    detail::FunctionRef<void(const ColumnPiece<std::uint64_t>&)> wide;
  };

  void walk(const BatchView& batch, TileRange whole, const detail::MissingKeys& missing,
            const BatchFingerprint& fingerprint, Visitors visitors);

  std::size_t tile_rows_;
  Buffer<std::byte, Host> keys_;
  Buffer<std::uint32_t, Host> row_hashes_;
};

/// Adds the first `rows` rows of a batch to its fingerprint, in a sweep of its own.
void sweep_fingerprint(const Host& policy, const BatchView& batch, std::uint64_t rows,
                       const detail::MissingKeys& missing, const BatchFingerprint& fingerprint);

/// Rows of a checked sparse batch, unpacked into plain arrays.
class SparseReader {
 public:
  explicit SparseReader(const Host& policy) : offsets_(policy), features_(policy), keys_(policy) {}

  void load(const BatchView& batch, std::uint64_t first_row, std::size_t rows, const detail::MissingKeys& missing);

  /// Adds the loaded rows to the batch's fingerprint.
  void add_to(const BatchFingerprint& fingerprint) const;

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
  std::uint64_t first_row_ = 0;
  std::size_t rows_ = 0;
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

/// One lazily made `T` for each of a policy's threads.
template <class T>
class PerThread {
 public:
  explicit PerThread(const Host& policy) : policy_(policy) {}

  /// `Host::parallel_for`, with each task given its thread's `T`.
  template <class Task>
  void parallel_for(std::size_t count, const Task& task) {
    items_.resize(std::max<std::size_t>(items_.size(), count <= 1 ? 1 : policy_.concurrency()));
    policy_.parallel_for(count, [&](std::size_t index, unsigned thread) {
      if (!items_[thread]) items_[thread] = std::make_unique<T>(policy_);
      task(index, *items_[thread]);
    });
  }

  void clear() { items_.clear(); }

 private:
  Host policy_;
  std::vector<std::unique_ptr<T>> items_;
};

}  // namespace quantbin::host
