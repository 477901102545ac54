#include <array>
#include <cmath>
#include <numeric>
#include <quantbin/algebra/counting.hpp>
#include <quantbin/algebra/sorted_run.hpp>
#include <quantbin/host/read/tile.hpp>
#include <quantbin/host/runtime/huge_pages.hpp>
#include <quantbin/host/sketch/fixed_weights.hpp>

namespace quantbin::host {

bool FixedWeights::load(const BatchView& batch) {
  struct BlockSums {
    double weight = 0;
    double squared_units = 0;
    bool has_zeros = false;
  };
  const RowBlocks blocks(batch.rows, 1, std::uint64_t{1} << 14U);
  std::vector<BlockSums> sums(blocks.count());
  // Calls `visit(sums, first_row, weights)` for each group. The last is filled up with zeros.
  const auto for_each_group = [&](const auto& visit) {
    units_.policy().parallel_for(blocks.count(), [&](std::size_t block, unsigned) {
      std::array<double, 1024> weights;  // NOLINT(*-member-init)
      BlockSums own = sums[block];
      for (std::size_t done = 0; done < blocks.size(block); done += weights.size()) {
        const std::size_t count = std::min(weights.size(), blocks.size(block) - done);
        load_weights(batch.row_data, blocks.first(block) + done, {weights.data(), count});
        std::fill_n(weights.data() + count, (0 - count) % group_rows, 0);
        for (std::size_t i = 0; i < count; i += group_rows) visit(own, blocks.first(block) + done + i, &weights[i]);
      }
      sums[block] = own;
    });
  };
  for_each_group([](BlockSums& own, std::uint64_t, const double* weights) {
    double sum = 0;
#pragma GCC unroll 8
    for (std::size_t i = 0; i < group_rows; ++i) sum += weights[i];
    own.weight += sum;
  });
  double total = 0;
  for (const BlockSums& sum : sums) total += sum.weight;
  const double mean = total / static_cast<double>(batch.rows);
  if (!(mean > 1e-250 && mean < 1e250)) return false;
  const double unit = std::ldexp(1.0, std::ilogb(std::max(mean * 0x1p-38, total * 0x1p-59)));
  if (unit_ > 2 * unit || unit_ < unit / 2) unit_ = unit;

  groups_ = detail::divide_up(batch.rows, group_rows);
  std::uint64_t* units = units_.ensure(groups_ * group_rows);
  fault_in(units_.policy(), units, units_.bytes());
  std::uint64_t* before = before_.ensure(groups_ + 1);
  for_each_group([=, scale = 1 / unit_, rows = batch.rows](BlockSums& own, std::uint64_t row, const double* weights) {
    std::uint64_t sum = 0;
    std::uint64_t positive = 0;
    double squares = 0;
#pragma GCC unroll 8
    for (std::size_t i = 0; i < group_rows; ++i) {
      const std::uint64_t whole = units[row + i] = detail::whole_units(weights[i], scale);
      sum += whole;
      positive += whole != 0 ? 1 : 0;
      squares += (weights[i] * scale) * (weights[i] * scale);
    }
    before[row / group_rows + 1] = sum;
    own.squared_units += squares;
    own.has_zeros |= positive < std::min<std::uint64_t>(group_rows, rows - row);
  });
  before[0] = 0;
  std::partial_sum(before, before + groups_ + 1, before);
  double squared_units = 0;
  for (const BlockSums& sum : sums) squared_units += sum.squared_units;
  has_zeros_ = std::ranges::any_of(sums, &BlockSums::has_zeros);
  const auto all_units = static_cast<double>(before[groups_]);
  effective_rows_ = all_units * all_units / squared_units;
  return true;
}

void FixedWeights::sample(std::span<std::uint32_t> rows) const {
  const std::uint64_t* before = before_.data();
  std::uint64_t group = 0;
  for (std::size_t i = 0; i < rows.size(); ++i) {
    const std::uint64_t rank = detail::sample_rank(i, rows.size(), before[groups_]);
    group = detail::gallop(group, groups_ - 1, [&](std::uint64_t at) { return before[at + 1] > rank; });
    std::uint64_t row = group * group_rows;
    std::uint64_t through = before[group];
    for (const std::uint64_t units : units_.span().subspan(row, group_rows)) row += (through += units) <= rank ? 1 : 0;
    rows[i] = static_cast<std::uint32_t>(row);
  }
}

}  // namespace quantbin::host
