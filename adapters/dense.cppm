module;
#include <cstdint>
#include <quantbin/api/source.hpp>
#include <ranges>
#include <string>

export module quantbin.adapters:dense;

export namespace quantbin {

/// The distance between neighbouring rows and columns, in elements. Either may be negative.
struct Strides {
  std::int64_t row;
  std::int64_t col;
};

template <Element T>
[[nodiscard]] TypedBatch<BatchLayout::dense> dense(const T* values, std::uint64_t rows, std::uint64_t cols,
                                                   Strides strides) {
  const MatrixView cells{ArrayView::of(values, rows, strides.row), cols,
                         strides.col * static_cast<std::int64_t>(sizeof(T))};
  return TypedBatch<BatchLayout::dense>({.rows = rows, .cols = cols, .dense = cells});
}

/// A row-major table.
template <Element T>
[[nodiscard]] TypedBatch<BatchLayout::dense> dense(const T* values, std::uint64_t rows, std::uint64_t cols) {
  return dense(values, rows, cols, {static_cast<std::int64_t>(cols), 1});
}

/// A row-major table of exactly `rows` x `cols` values.
template <BorrowedArray R>
  requires Element<std::ranges::range_value_t<R>> && (!std::is_array_v<std::remove_cvref_t<R>>)
[[nodiscard]] TypedBatch<BatchLayout::dense> dense(R&& values, std::uint64_t rows, std::uint64_t cols) {
  const std::uint64_t size = std::ranges::size(values);
  if (cols != 0 && (size / cols != rows || size % cols != 0)) {
    throw DataError(std::to_string(size) + " values do not make " + std::to_string(rows) + " rows of " +
                    std::to_string(cols));
  }
  return dense(std::ranges::data(values), rows, cols);
}

}  // namespace quantbin
