#pragma once

// Reading a batch's cells as keys, a cache-sized piece at a time.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstring>
#include <quantbin/api/batch.hpp>
#include <quantbin/api/policy.hpp>
#include <quantbin/host/host.hpp>
#include <quantbin/host/read/chunked_batch.hpp>
#include <quantbin/host/read/fingerprint.hpp>
#include <quantbin/host/read/simd_keys.hpp>
#include <quantbin/host/read/stacked_rows.hpp>
#include <span>
#include <vector>

namespace quantbin::host {

using detail::visit_key;

/// The bytes from one transposed column to the next. An odd number of cache lines keeps the columns out of each
/// other's cache sets.
inline std::size_t column_pitch(std::size_t column_bytes) { return (detail::divide_up(column_bytes, 64) | 1U) * 64; }

/// Writes the keys of `count` cells from `first`, of 4 or 8 bytes as the column's domain has it, and returns
/// how many are missing. A missing cell gets the key of all ones.
std::size_t load_keys(const ColumnView& column, std::uint64_t first, std::size_t count,
                      const detail::MissingKeys& missing, std::byte* keys);

/// The same for the listed rows, which do not fall. It returns the present keys, less any of all ones.
template <class Key>
std::span<Key> load_sample(const ChunkedBatch& batch, std::uint64_t col, std::span<const std::uint32_t> rows,
                           const detail::MissingKeys& missing, Key* keys);

/// Writes `row_weight` of some rows from `first`, whose weights have been checked.
void load_weights(const RowData& data, std::uint64_t first, std::span<double> weights);
void load_weights(const ChunkedBatch& batch, std::uint64_t first, std::span<double> weights);

/// Converts some numbers of an array from `first`.
void load_doubles(const ArrayView& array, std::uint64_t first, std::span<double> out);

/// Whether a column can be read alone without fetching the cells of others.
inline bool is_contiguous(const ArrayView& values) {
  return values.stride == 0 || values.stride == static_cast<std::int64_t>(detail::size_of(values.type));
}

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

  /// The same in order, and with a word for each key, such as its weight.
  [[nodiscard]] std::span<Key> present(const ColumnView& column, const detail::MissingKeys& missing_keys,
                                       std::uint64_t* words) const {
    if (missing == 0) return keys;
    constexpr auto mark = static_cast<Key>(~Key{0});
    if (mark_missing(keys, mark) == missing) return keys.first(drop_key(keys, words, words, mark).kept);
    std::size_t kept = 0;
    for (std::size_t i = 0; i < keys.size(); ++i) {
      if (is_missing(keys[i], column, first_row + i, missing_keys)) continue;
      keys[kept] = keys[i];
      words[kept++] = words[i];
    }
    return keys.first(kept);
  }
};

/// Whole columns of keys, for `TileReader::copy`.
struct KeyColumns {
  std::byte* keys;
  std::size_t pitch;  ///< Bytes from one column to the next.
  std::uint64_t first_row;
  std::size_t* missing_counts;  ///< For each column. Threads may add to one at once.
};

/// Walks a dense or columnar batch in tiles that fit the cache. It fetches the next tile while this one is visited.
class TileReader {
 public:
  static constexpr std::size_t tile_cols = 32;
  static constexpr std::size_t piece_rows = 512;

  explicit TileReader(const Host& policy) : keys_(policy), row_hashes_(policy), stacked_(policy) {}

  /// Calls `visit(piece)` for each `ColumnPiece` of the range, and adds its cells to the fingerprint. A column's pieces
  /// come in row order, and have at most `piece_rows` rows. Taller tiles suit a visitor that has much to bring into the
  /// cache for each column.
  template <class Visit>
  void read(const BatchView& batch, TileRange range, const detail::MissingKeys& missing,
            const BatchFingerprint& fingerprint, const Visit& visit, std::size_t tile_rows = piece_rows) {
    walk(batch, range, missing, fingerprint, {visit, visit}, tile_rows);
  }

  /// `StackedRows::for_each_part`, whose visitor may call `read`.
  void for_each_part(const ChunkedBatch& batch, TileRange range, StackedRows::Visit visit) {
    stacked_.for_each_part(batch, range, visit);
  }

  /// Writes each column of the range as `load_keys` would.
  void copy(const ChunkedBatch& batch, TileRange range, const detail::MissingKeys& missing, const KeyColumns& to);

 private:
  struct Visitors {
    detail::FunctionRef<void(const ColumnPiece<std::uint32_t>&)> narrow;
    detail::FunctionRef<void(const ColumnPiece<std::uint64_t>&)> wide;
  };

  void walk(const BatchView& batch, TileRange whole, const detail::MissingKeys& missing,
            const BatchFingerprint& fingerprint, Visitors visitors, std::size_t tile_rows);

  Buffer<std::byte, Host> keys_;
  Buffer<std::uint32_t, Host> row_hashes_;
  StackedRows stacked_;
};

/// Adds the first `rows` rows of a batch to its fingerprint, in a sweep of its own.
void sweep_fingerprint(const Host& policy, const BatchView& batch, std::uint64_t rows,
                       const detail::MissingKeys& missing, const BatchFingerprint& fingerprint);

/// Rows of a checked sparse batch, unpacked into plain arrays.
class SparseReader {
 public:
  explicit SparseReader(const Host& policy) : offsets_(policy), converted_(policy), keys_(policy) {}

  void load(const BatchView& batch, std::uint64_t first_row, std::size_t rows, const detail::MissingKeys& missing);

  /// Loads only the feature of each of those rows' entries.
  std::span<const std::uint32_t> load_features(const BatchView& batch, std::uint64_t first_row, std::size_t rows);

  /// Adds the loaded rows to the batch's fingerprint.
  void add_to(const BatchFingerprint& fingerprint) const;

  /// The first entry of a loaded row; `rows` gives the count of entries.
  [[nodiscard]] std::size_t row_start(std::size_t row) const { return offsets_.data()[row] - offsets_.data()[0]; }
  [[nodiscard]] const std::uint32_t* features() const { return features_; }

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
    return keys<Key>()[entry] == ~Key{0} &&
           (only_missing_are_marked_ || host::is_missing(~Key{0}, values_, offsets_.data()[0] + entry, *missing_));
  }

  /// Writes those of some entries that are not missing, and returns their count.
  template <class Key>
  std::size_t list_present(std::size_t first, std::size_t last, std::size_t* present) const {
    const Key* own = keys<Key>();
    std::size_t count = 0;
    for (std::size_t i = first; i < last; ++i) {
      present[count] = i;
      count += (only_missing_are_marked_ ? own[i] == ~Key{0} : is_missing<Key>(i)) ? 0 : 1;
    }
    return count;
  }

 private:
  Buffer<std::uint64_t, Host> offsets_;
  Buffer<std::uint32_t, Host> converted_;
  const std::uint32_t* features_ = nullptr;  ///< The batch's own indices, unless they had to be converted.
  Buffer<std::uint64_t, Host> keys_;
  ArrayView indices_;
  ColumnView values_;
  std::uint64_t first_row_ = 0;
  std::size_t rows_ = 0;
  std::uint64_t next_entry_ = 0;
  const detail::MissingKeys* missing_ = nullptr;
  bool has_missing_ = false;
  bool only_missing_are_marked_ = false;
};

/// Writes `convert(element)` for each element of an array of `T`.
template <class T, class To, class Convert>
void convert_array(const ArrayView& array, To* __restrict out, const Convert& convert) {
  const auto* cell = static_cast<const std::byte*>(array.data);
  const std::int64_t stride = array.stride;
  const std::size_t count = array.size;
  std::size_t i = 0;
  // A step of fixed length, through a copy, is what compilers vectorize, unless it fits two registers.
  // NOLINTNEXTLINE(*-member-init)
  for (std::array<T, sizeof(T) == 1 ? 32 : 16> some; stride == sizeof(T) && i + some.size() <= count;
       i += some.size(), cell += sizeof(some)) {
    std::memcpy(some.data(), cell, sizeof(some));
#pragma GCC unroll 32
    for (std::size_t k = 0; k < some.size(); ++k) out[i + k] = convert(some[k]);
  }
  for (; i < count; ++i, cell += stride) out[i] = convert(detail::load<T>(cell));
}

/// Whether the numbers of each row rise strictly. `offsets` never fall, the first row starts at `numbers`, and `falls`
/// are those of all the numbers together.
template <class T>
bool rows_rise(const std::byte* numbers, std::span<const std::uint64_t> offsets, Falls<T> falls) {
  const std::uint64_t count = offsets.back() - offsets.front();
  for (std::size_t row = 1; row + 1 < offsets.size(); ++row) {
    const std::uint64_t start = offsets[row] - offsets.front();
    if (offsets[row] == offsets[row - 1] || start == count) continue;
    const std::byte* first = numbers + start * sizeof(T);
    falls.count -= detail::load<T>(first - sizeof(T)) >= detail::load<T>(first) ? 1 : 0;
  }
  return falls.count == 0;
}

/// Converts `count` integers from `first` of an array.
template <class To>
void load_integers(const ArrayView& array, std::uint64_t first, std::size_t count, To* __restrict out) {
  detail::visit_type(array.type, [&]<class T>(T) {
    if constexpr (std::is_integral_v<T>) {
      const ArrayView part = array.slice(first, count);
      convert_array<T>(part, out, [](T value) { return static_cast<To>(value); });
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

  template <class Visit>
  void for_each_made(const Visit& visit) const {
    for (const std::unique_ptr<T>& item : items_) {
      if (item) visit(*item);
    }
  }

  void clear() { items_.clear(); }
  [[nodiscard]] const Host& policy() const { return policy_; }

 private:
  Host policy_;
  std::vector<std::unique_ptr<T>> items_;
};

}  // namespace quantbin::host
