#include "support/samples.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

namespace samples {
namespace {

double cell(Shape shape, std::size_t row, std::size_t rows, double normal, double uniform) {
  const auto position = static_cast<double>(row);
  switch (shape) {
    case Shape::normal: return normal;
    case Shape::sorted: return position + uniform / 2;
    case Shape::reversed: return -position;
    case Shape::constant: return 7.5;
    case Shape::few_values: return std::floor(uniform * 20) - 5;
    case Shape::rounded: return uniform < 0.9 ? std::round(normal * 100) / 100 : normal;
    case Shape::zipf: return std::floor(1 / (1 - uniform));
    case Shape::heavy_tailed: return std::exp(6 * normal) * (uniform < 0.5 ? -1 : 1);
    case Shape::mostly_zero: return uniform < 0.9 ? 0 : normal;
    case Shape::zeros_last: return row < rows / 1000 ? normal : 0;
    case Shape::periodic: return static_cast<double>(row % 1024) + position / static_cast<double>(rows);
    case Shape::sorted_ties: return std::floor(position / 37);
    case Shape::holes: return uniform < 0.3 ? std::nan("") : normal;
  }
  return 0;
}

}  // namespace

std::vector<double> column(Shape shape, std::size_t rows, std::uint64_t seed) {
  std::mt19937_64 random(seed);
  std::normal_distribution<double> normal;
  std::uniform_real_distribution<double> uniform;
  std::vector<double> values(rows);
  for (std::size_t row = 0; row < rows; ++row) {
    const double drawn = normal(random);
    values[row] = cell(shape, row, rows, drawn, uniform(random));
  }
  return values;
}

template <class T>
std::vector<T> table(std::size_t rows, std::size_t cols, std::uint64_t seed) {
  std::vector<T> cells(rows * cols);
  for (std::size_t col = 0; col < cols; ++col) {
    const std::vector<double> values = column(all_shapes[col % all_shapes.size()], rows, seed * 1000 + col);
    for (std::size_t row = 0; row < rows; ++row) cells[row * cols + col] = static_cast<T>(values[row]);
  }
  return cells;
}

template std::vector<float> table(std::size_t, std::size_t, std::uint64_t);
template std::vector<double> table(std::size_t, std::size_t, std::uint64_t);

std::vector<double> weights(std::size_t rows, std::uint64_t seed) {
  std::vector<double> values = column(Shape::normal, rows, ~seed);
  for (std::size_t row = 0; row < rows; ++row) values[row] = row % 50 == 49 ? 0 : std::exp(1.5 * values[row]);
  return values;
}

std::vector<std::size_t> splits(std::size_t rows, std::size_t parts, std::uint64_t seed) {
  std::mt19937_64 random(seed);
  std::vector<std::size_t> bounds{0, rows};
  while (bounds.size() <= parts) bounds.push_back(random() % (rows + 1));
  std::ranges::sort(bounds);
  return bounds;
}

std::vector<std::uint64_t> permutation(std::size_t count, std::uint64_t seed) {
  std::vector<std::uint64_t> order(count);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::shuffle(order, std::mt19937_64(seed));
  return order;
}

SparseTable sparse_table(std::size_t rows, std::size_t cols, double density, float absent, std::uint64_t seed) {
  std::mt19937_64 random(seed);
  std::bernoulli_distribution keep(density);
  SparseTable result{.offsets = {0}, .indices = {}, .values = {}, .dense = table<float>(rows, cols, seed)};
  for (std::size_t row = 0; row < rows; ++row) {
    for (std::size_t step = 0; step < cols; ++step) {
      const std::size_t col = row % 2 == 0 ? step : cols - 1 - step;
      float& value = result.dense[row * cols + col];
      if (keep(random)) {
        result.indices.push_back(static_cast<std::int32_t>(col));
        result.values.push_back(value);
      } else {
        value = absent;
      }
    }
    result.offsets.push_back(std::ssize(result.values));
  }
  return result;
}

}  // namespace samples
