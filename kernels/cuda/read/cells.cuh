#pragma once

// How kernels read a batch's cells, whatever their types and layout.

#include <quantbin/algebra/fingerprint.hpp>
#include <quantbin/api/operations.hpp>
#include <quantbin/cuda/runtime/launch.cuh>
#include <quantbin/cuda/sketch/batch_summaries.hpp>

namespace quantbin::gpu {

using detail::visit_key;

/// A dense or columnar batch as kernels read it.
struct Cells {
  MatrixView dense;
  const ColumnView* columns;  ///< In device memory; null for the dense layout.
  detail::MissingKeys missing;

  [[nodiscard]] __device__ ColumnView column(std::uint64_t index) const {
    return columns != nullptr ? columns[index] : ColumnView{.values = dense.column(index)};
  }
};

/// Keeps what `Cells` points to.
class CellsOwner {
 public:
  CellsOwner(const Cuda& policy, const BatchView& batch, const detail::MissingKeys& missing)
      : columns_(upload(policy, batch.columns)),
        cells_{batch.dense, batch.layout == BatchLayout::columns ? columns_.data() : nullptr, missing} {}

  [[nodiscard]] const Cells& cells() const { return cells_; }

 private:
  DeviceBuffer<ColumnView> columns_;
  Cells cells_;
};

/// The cells that a thread loads before it uses any, which hides the latency of memory.
inline constexpr int strip_rows = 8;

/// `to_key` in two instructions, for a value that is not NaN.
__device__ inline std::uint32_t key_of_number(float value) {
  const int bits = __float_as_int(value);
  const auto negated = 0U - static_cast<std::uint32_t>(bits);
  return bits < 0 ? negated : static_cast<std::uint32_t>(bits) | 0x8000'0000U;
}

/// Some cells of one column, as keys.
template <class Key>
struct Strip {
  Key keys[strip_rows];   ///< Those of missing cells mean nothing.
  std::uint32_t present;  ///< A bit for each.

  [[nodiscard]] __device__ bool has(int i) const { return (present & 1U << i) != 0; }
  [[nodiscard]] __device__ std::uint64_t hash(int i) const { return detail::key_hash(keys[i]); }

  /// A bit for each cell that has this key.
  [[nodiscard]] __device__ std::uint32_t equal_to(Key key) const {
    std::uint32_t equal = 0;
#pragma unroll
    for (int i = 0; i < strip_rows; ++i) equal |= keys[i] == key ? 1U << i : 0;
    return equal;
  }
};

/// The same for a whole strip of floats, in which a missing cell is NaN. That is the commonest kind, and the kernels,
/// which are bound by their instructions, need a third fewer for it.
struct FloatStrip {
  float values[strip_rows];
  std::uint32_t keys[strip_rows];

  /// `step` counts bytes.
  __device__ FloatStrip(const std::byte* address, std::int64_t step) {
#pragma unroll
    for (int i = 0; i < strip_rows; ++i, address += step) {
#ifdef __CUDA_ARCH__  // Clang, which only lints this file, lacks the function.
      // Unlike a read-only load, this one is not put off until after the stores that follow it.
      values[i] = __ldca(reinterpret_cast<const float*>(address));
#else
      values[i] = detail::load<float>(address);
#endif
      keys[i] = key_of_number(values[i]);
    }
  }

  [[nodiscard]] __device__ bool has(int i) const { return !isnan(values[i]); }
  /// No number's key is all ones, so its hash has 32 bits.
  [[nodiscard]] __device__ std::uint32_t hash(int i) const {
    return static_cast<std::uint32_t>(detail::key_hash(keys[i]));
  }
};

/// Calls `visit(key)` for each number that is missing in the column: the table's, and then its own.
template <class Visit>
__device__ void for_each_missing_key(const ColumnView& column, Domain domain, const detail::MissingKeys& missing,
                                     const Visit& visit) {
#pragma unroll 1
  for (int m = column.literal ? 0 : missing.count(domain); m > 0; --m) {
    visit(missing.keys[static_cast<int>(domain)][m - 1]);
  }
#pragma unroll 1
  // NOLINTNEXTLINE(readability-simplify-subscript-expr): a span's checked subscript is host code.
  for (auto m = static_cast<int>(column.missing_keys.size()); m > 0; --m) visit(column.missing_keys.data()[m - 1]);
}

/// Whether a cell is present, given its key.
__device__ inline bool is_present(const ColumnView& column, const detail::MissingKeys& missing, std::uint64_t row,
                                  std::uint64_t key) {
  const Domain domain = detail::domain_of(column.values.type);
  bool present = column.is_valid(row) && !(detail::is_floating(domain) && key > detail::highest_key(domain));
  for_each_missing_key(column, domain, missing, [&](std::uint64_t code) { present = present && key != code; });
  return present;
}

/// Whether any of the batch's floats may be missing without being NaN.
inline bool has_marked_floats(const BatchView& batch, const detail::MissingKeys& missing) {
  return missing.count(Domain::f32) != 0 || std::ranges::any_of(batch.columns, [](const ColumnView& column) {
           return column.values.type == ElementType::f32 &&
                  (column.validity != nullptr || !column.missing_keys.empty());
         });
}

/// Makes NaN of the other missing cells in a column of floats. One missing number, the usual case, stays in a register.
class FloatMarks {
 public:
  FloatMarks() = default;

  __device__ FloatMarks(const ColumnView& column, const detail::MissingKeys& missing)
      : has_more_(column.validity != nullptr) {
    for_each_missing_key(column, Domain::f32, missing, [&](std::uint64_t key) {
      has_more_ = has_more_ || !isnan(number_);
      number_ = detail::from_key<float>(key);
    });
  }

  /// The values are of rows `step` apart.
  template <int Count>
  __device__ void apply(float (&values)[Count], const Cells& cells, std::uint32_t col, std::uint64_t first_row,
                        std::uint32_t step) const {
    const auto drop = [&](float number) {
#pragma unroll
      for (float& value : values) value = value == number ? NAN : value;
    };
    if (!has_more_) return drop(number_);
    const ColumnView column = cells.column(col);
    for_each_missing_key(column, Domain::f32, cells.missing,
                         [&](std::uint64_t key) { drop(detail::from_key<float>(key)); });
    if (column.validity == nullptr) return;
#pragma unroll
    for (int i = 0; i < Count; ++i) values[i] = column.is_valid(first_row + i * step) ? values[i] : NAN;
  }

 private:
  float number_ = NAN;
  bool has_more_ = false;
};

/// Out of line, as few tables are that long.
__device__ __noinline__ inline std::uint32_t far_row_hash(std::uint64_t row) {
  return static_cast<std::uint32_t>(detail::row_hash(row));
}

/// A strip's part of the fingerprint, less the column's factor. Its rows in the table are `step` apart.
template <class AnyStrip>
__device__ std::uint64_t fingerprint_of(const AnyStrip& strip, std::uint64_t first_row, std::uint32_t step) {
  std::uint32_t factors[strip_rows];
  // Hashing takes half the instructions for a row that is known to have 31 bits.
  if (first_row < (std::uint64_t{1} << 31U) - step * strip_rows) {
#pragma unroll
    for (int i = 0; i < strip_rows; ++i) {
      const std::uint32_t row = static_cast<std::uint32_t>(first_row) + i * step;
      __builtin_assume(row >> 31U == 0);
      factors[i] = static_cast<std::uint32_t>(detail::row_hash(row));
    }
  } else {
#pragma unroll
    for (int i = 0; i < strip_rows; ++i) factors[i] = far_row_hash(first_row + i * step);
  }
  std::uint64_t sum = 0;
#pragma unroll
  for (int i = 0; i < strip_rows; ++i) sum += std::uint64_t{strip.has(i) ? factors[i] : 0} * strip.hash(i);
  return sum;
}

/// Reads rows `first` + i x `step` for each i from `begin` to `end`; the rest of the strip is missing. The column's
/// keys must fit `Key`.
template <class Key>
__device__ Strip<Key> read_strip(const ColumnView& column, const detail::MissingKeys& missing, std::uint64_t first,
                                 std::uint64_t step, int begin, int end) {
  Strip<Key> strip{{}, (1U << end) - (1U << begin)};
  if (end == 0) return strip;
  const std::byte* address = column.values.address(first + begin * step);
  const std::int64_t stride = column.values.stride * static_cast<std::int64_t>(step);
  const Domain domain = detail::visit_type(column.values.type, [&](auto zero) {
    using T = decltype(zero);
    if constexpr (sizeof(T) <= sizeof(Key)) {
      T values[strip_rows];
#pragma unroll
      for (int i = 0; i < strip_rows; ++i) {
        values[i] = detail::load<T>(address);
        address += strip.has(i) && strip.has(i + 1) ? stride : 0;  // Reading a cell again beats a branch.
      }
#pragma unroll
      for (int i = 0; i < strip_rows; ++i) {
        if constexpr (std::is_same_v<T, float>) {
          strip.keys[i] = key_of_number(values[i]);
          if (isnan(values[i])) strip.present &= ~(1U << i);
        } else {
          strip.keys[i] = detail::to_key(values[i]);
          if (!std::is_integral_v<T> && strip.keys[i] == ~detail::KeyOf<T>{0}) strip.present &= ~(1U << i);
        }
      }
    }
    return detail::domain_of<T>();
  });
  if (column.validity != nullptr && step == 1) {
    // The strip's bits are in two bytes at most.
    const std::uint64_t bit = column.validity_offset + first + begin;
    const std::uint32_t pair = column.validity[bit / 8] | column.validity[(bit + end - begin - 1) / 8] << 8U;
    strip.present &= pair >> bit % 8 << begin;
  } else if (column.validity != nullptr) {
#pragma unroll 1
    for (int i = begin; i < end; ++i) strip.present &= ~(column.is_valid(first + i * step) ? 0 : 1U << i);
  }
  for_each_missing_key(column, domain, missing,
                       [&](std::uint64_t key) { strip.present &= ~strip.equal_to(static_cast<Key>(key)); });
  return strip;
}

/// Deals strips of consecutive rows to a grid of `block_threads` blocks. Neighbouring threads take up to 8 columns of 8
/// strips, so both row-major and column-major tables are read and written in whole sectors. A thread keeps to one
/// column.
class ColumnThreads {
 public:
  ColumnThreads(const Cuda& policy, std::uint64_t columns, std::uint64_t rows)
      : columns_(static_cast<std::uint32_t>(columns)),
        groups_(static_cast<std::uint32_t>(detail::divide_up(columns, side))),
        width_(static_cast<std::uint32_t>(detail::divide_up(columns, groups_))),
        bands_(static_cast<std::uint32_t>(std::min(
            detail::divide_up(rows, side * strip_rows),
            detail::divide_up(4096 * device_attribute(policy, cudaDevAttrMultiProcessorCount), side * columns)))) {}

  [[nodiscard]] std::uint64_t blocks() const {
    return detail::divide_up(bands_ * groups_ * side * width_, block_threads);
  }

  /// This thread's place among the columns.
  [[nodiscard]] __device__ std::uint32_t slot() const { return min(unbounded_slot(), columns_ - 1); }

  /// Calls `visit(first_row, count)` for each of this thread's strips.
  template <class Visit>
  __device__ void for_each_strip(std::uint64_t rows, const Visit& visit) const {
    const std::uint32_t band = index() / width_ / side / groups_;
    if (band >= bands_ || unbounded_slot() >= columns_) return;
    for (std::uint64_t row = (band * side + index() / width_ % side) * strip_rows; row < rows;
         row += bands_ * side * strip_rows) {
      visit(row, static_cast<int>(min(rows - row, std::uint64_t{strip_rows})));
    }
  }

 private:
  static constexpr std::uint32_t side = 8;

  [[nodiscard]] __device__ static std::uint32_t index() { return blockIdx.x * block_threads + threadIdx.x; }
  [[nodiscard]] __device__ std::uint32_t unbounded_slot() const {
    return index() / width_ / side % groups_ * width_ + index() % width_;
  }

  std::uint32_t columns_;
  std::uint32_t groups_;
  std::uint32_t width_;  ///< Of a group of columns.
  std::uint32_t bands_;  ///< Of `side` strips, that the grid takes at once.
};

/// Reads the value of one entry of a sparse batch; false if it is missing.
__device__ inline bool read_entry(const SparseView& sparse, std::uint64_t entry, const detail::MissingKeys& missing,
                                  Scalar& value) {
  return detail::visit_type(sparse.values.type, [&](auto zero) {
    using T = decltype(zero);
    detail::KeyOf<T> key;
    const bool present = detail::read_key<T>({.values = sparse.values}, entry, missing, key);
    value = Scalar(key, detail::domain_of<T>());
    return present;
  });
}

/// Calls `visit(feature, value, present)` for each entry of a checked sparse row.
template <class Visit>
__device__ void read_sparse_row(const SparseView& sparse, std::uint64_t row, const detail::MissingKeys& missing,
                                const Visit& visit) {
  const EntryRange range{sparse.offsets.as<std::uint64_t>(row), sparse.offsets.as<std::uint64_t>(row + 1)};
  for (std::uint64_t entry = range.first; entry < range.last; ++entry) {
    Scalar value;
    const bool present = read_entry(sparse, entry, missing, value);
    visit(sparse.indices.as<std::uint32_t>(entry), value, present);
  }
}

/// Adds a value from every thread of the warp to a counter, with one atomic.
__device__ inline void add_from_warp(std::uint64_t& counter, std::uint64_t value) {
  for (int distance = 16; distance > 0; distance /= 2) value += __shfl_down_sync(~0U, value, distance);
  if (threadIdx.x % 32 == 0) add_without_waiting(counter, value);
}

}  // namespace quantbin::gpu
