#include "tables.hpp"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <numbers>
#include <quantbin/host/host.hpp>

namespace bench {
namespace {

using quantbin::detail::scramble;

double uniform(std::uint64_t draw) { return (static_cast<double>(scramble(draw) >> 11U) + 0.5) * 0x1p-53; }

float normal(std::uint64_t draw) {
  return std::sqrt(-2 * std::log(static_cast<float>(uniform(4 * draw)))) *
         std::cos(static_cast<float>(2 * std::numbers::pi * uniform(4 * draw + 1)));
}

float cell(const TableSpec& spec, std::size_t row, std::size_t col) {
  const std::uint64_t draw = row * spec.cols + col;
  const float plain = col % 4 == 3 ? std::exp(2 * normal(draw)) : normal(draw);
  switch (spec.values) {
    case Values::plain: return plain;
    case Values::one_nan: return row == spec.rows / 2 && col == 0 ? std::nanf("") : plain;
    case Values::sorted: return static_cast<float>(row + col);
    case Values::reversed: return static_cast<float>(spec.rows - row + col);
    case Values::constant: return static_cast<float>(col);
    case Values::periodic: return static_cast<float>(row % 4096) + normal(draw) / 8;
    case Values::messy: break;
  }
  if (uniform(4 * draw + 2) < 0.05) return std::nanf("");
  if (col % 4 == 0) return uniform(4 * draw + 3) < 0.9 ? 0 : plain;
  if (col % 4 == 1) return static_cast<float>(std::floor(20 * uniform(4 * draw + 3)));
  return col == 2 ? static_cast<float>(row) : plain;
}

}  // namespace

Table::Table(TableSpec its_spec) : spec(its_spec), weights(spec.rows) {
  constexpr std::size_t block_rows = 1024;
  const std::size_t stride = is_sparse() ? spec.row_entries : spec.cols;
  values.resize(spec.rows * stride);
  indices.resize(is_sparse() ? values.size() : 0);
  for (std::size_t row = 0; is_sparse() && row <= spec.rows; ++row)
    offsets.push_back(static_cast<std::int64_t>(row * stride));
  std::atomic<std::uint64_t> count = 0;
  quantbin::Host().parallel_for((spec.rows + block_rows - 1) / block_rows, [&](std::size_t block, unsigned) {
    std::uint64_t own = 0;
    for (std::size_t row = block * block_rows; row < std::min(spec.rows, (block + 1) * block_rows); ++row) {
      weights[row] = std::exp(1.5F * normal(~row));
      for (std::size_t slot = 0, at = row * stride; slot < stride; ++slot, ++at) {
        // A sparse row takes one column at random from each equal stretch of them.
        const std::size_t stretch = spec.cols / stride;
        const std::size_t col = is_sparse() ? slot * stretch + scramble(~at) % stretch : slot;
        if (is_sparse()) indices[at] = static_cast<std::int32_t>(col);
        values[at] = cell(spec, row, col);
        own += std::isnan(values[at]) ? 0 : 1;
      }
    }
    count += own;
  });
  present = count;
}

std::vector<long double> Table::column(std::size_t col) const {
  std::vector<long double> cells(spec.rows, std::nanl(""));
  for (std::size_t row = 0; row < spec.rows; ++row) {
    const std::size_t at =
        is_sparse() ? row * spec.row_entries + col / (spec.cols / spec.row_entries) : row * spec.cols + col;
    if (!is_sparse() || static_cast<std::size_t>(indices[at]) == col) cells[row] = values[at];
  }
  return cells;
}

}  // namespace bench
