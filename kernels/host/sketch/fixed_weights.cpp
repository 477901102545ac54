#include <cmath>
#include <numeric>
#include <quantbin/algebra/counting.hpp>
#include <quantbin/host/read/tile.hpp>
#include <quantbin/host/sketch/fixed_weights.hpp>

namespace quantbin::host {

bool FixedWeights::load(const BatchView& batch) {
  struct BlockSums {
    double weight = 0;
    double squared_units = 0;
  };
  const RowBlocks blocks(batch.rows, 1, std::uint64_t{1} << 15U);
  std::vector<BlockSums> sums(blocks.count());
  std::uint64_t* before = before_.ensure(batch.rows + 1);
  // The first sweep leaves each weight's bits where its units are to go.
  before_.policy().parallel_for(blocks.count(), [&](std::size_t block, unsigned) {
    double sum = 0;
    for (std::uint64_t row = blocks.first(block), last = row + blocks.size(block); row < last; ++row) {
      const double weight = detail::row_weight(batch.row_data.weights, batch.row_data.hessians, row);
      before[row + 1] = detail::bit_copy<std::uint64_t>(weight);
      sum += weight;
    }
    sums[block].weight = sum;
  });
  double total = 0;
  for (const BlockSums& sum : sums) total += sum.weight;
  const double mean = total / static_cast<double>(batch.rows);
  if (!(mean > 1e-250 && mean < 1e250)) return false;
  const double unit = std::ldexp(1.0, std::ilogb(std::max(mean * 0x1p-38, total * 0x1p-59)));
  if (unit_ > 2 * unit || unit_ < unit / 2) unit_ = unit;
  before_.policy().parallel_for(blocks.count(), [&, scale = 1 / unit_](std::size_t block, unsigned) {
    BlockSums sum;
    for (std::uint64_t row = blocks.first(block), last = row + blocks.size(block); row < last; ++row) {
      const auto weight = detail::bit_copy<double>(before[row + 1]);
      before[row + 1] = detail::whole_units(weight, scale);
      const auto units = static_cast<double>(static_cast<std::int64_t>(before[row + 1]));
      sum.squared_units += units * units;
    }
    sums[block] = sum;
  });
  before[0] = 0;
  std::partial_sum(before, before + batch.rows + 1, before);
  double squared_units = 0;
  for (const BlockSums& sum : sums) squared_units += sum.squared_units;
  const auto units = static_cast<double>(before[batch.rows]);
  effective_rows_ = units * units / squared_units;
  return true;
}

}  // namespace quantbin::host
