#pragma once

// Seeded test data.

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

namespace samples {

enum class Shape : std::uint8_t {
  normal,
  sorted,
  reversed,
  constant,
  few_values,    ///< 20 integers.
  rounded,       ///< Normals, 90% of them rounded to two decimals.
  zipf,          ///< Zipf(2) integers.
  heavy_tailed,  ///< exp(6x), with random signs.
  mostly_zero,   ///< 90% zeros.
  zeros_last,    ///< 99.9% zeros, all after the rest.
  periodic,      ///< A sawtooth of period 1,024, with a slow drift.
  sorted_ties,   ///< Rising integers, each 37 times.
  holes,         ///< Normals, 30% NaN.
};

inline constexpr std::array all_shapes{Shape::normal,      Shape::sorted,     Shape::reversed, Shape::constant,
                                       Shape::few_values,  Shape::rounded,    Shape::zipf,     Shape::heavy_tailed,
                                       Shape::mostly_zero, Shape::zeros_last, Shape::periodic, Shape::sorted_ties,
                                       Shape::holes};

std::vector<double> column(Shape shape, std::size_t rows, std::uint64_t seed);

/// A row-major table whose column c has shape `all_shapes[c % 13]`. `T` is float or double.
template <class T>
std::vector<T> table(std::size_t rows, std::size_t cols, std::uint64_t seed);

/// exp(1.5x), with one in fifty zero.
std::vector<double> weights(std::size_t rows, std::uint64_t seed);

/// Rising row numbers from 0 to `rows` that split it into `parts` uneven batches, some perhaps empty.
std::vector<std::size_t> splits(std::size_t rows, std::size_t parts, std::uint64_t seed);

/// A random order of 0 to `count` - 1.
std::vector<std::uint64_t> permutation(std::size_t count, std::uint64_t seed);

struct SparseTable {
  std::vector<std::int64_t> offsets{0};
  std::vector<std::int32_t> indices;
  std::vector<float> values;
  std::vector<float> dense;  ///< The same cells, row-major, with `absent` for those left out.
};

/// Keeps each cell of `table<float>` with probability `density`. Odd rows list their indices backwards.
SparseTable sparse_table(std::size_t rows, std::size_t cols, double density, float absent, std::uint64_t seed);

}  // namespace samples
