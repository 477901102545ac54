#include <array>
#include <cmath>
#include <limits>
#include <numeric>
#include <quantbin/algebra/counting.hpp>
#include <quantbin/algebra/sorted_run.hpp>
#include <quantbin/host/read/tile.hpp>
#include <quantbin/host/sketch/fixed_weights.hpp>

namespace quantbin::host {

bool FixedWeights::fit(const ChunkedBatch& batch) {
  struct BlockSums {
    double squares = 0;
    double heaviest = 0;
    bool has_zeros = false;
  };
  const RowBlocks blocks(batch.rows(), 1, std::uint64_t{1} << 14U);
  std::vector<BlockSums> sums(blocks.count());
  const std::size_t groups = detail::divide_up(batch.rows(), group_rows);
  double* before = before_.ensure(groups + 1);
  before_.policy().parallel_for(blocks.count(), [&](std::size_t block, unsigned) {
    std::array<double, 1024> weights;  // NOLINT(*-member-init)
    // Sums for each place in a group, which compilers keep in vectors.
    std::array<double, group_rows> squares{};
    for (std::size_t done = 0; done < blocks.size(block); done += weights.size()) {
      const std::uint64_t first = blocks.first(block) + done;
      const std::span some(weights.data(), std::min(weights.size(), blocks.size(block) - done));
      load_weights(batch, first, some);
      // Few pieces have a new greatest weight, and to learn that is quicker than to find it.
      if (double& most = sums[block].heaviest; !doubles_within(some, std::numeric_limits<double>::denorm_min(), most)) {
        const detail::WeightRange range = range_of_weights(some);
        most = std::max(most, range.greatest);
        if (!doubles_within(some, range.least, INFINITY)) sums[block].has_zeros = true;
      }
      std::fill_n(some.data() + some.size(), (0 - some.size()) % group_rows, 0);
      for (std::size_t i = 0; i < some.size(); i += group_rows) {
        std::array<double, 2> halves{};
#pragma GCC unroll 16
        for (std::size_t k = 0; k < group_rows; ++k) {
          halves[k % 2] += weights[i + k];
          squares[k] += weights[i + k] * weights[i + k];
        }
        before[(first + i) / group_rows + 1] = halves[0] + halves[1];
      }
    }
    sums[block].squares = std::accumulate(squares.begin(), squares.end(), 0.0);
  });
  before[0] = 0;
  std::partial_sum(before, before + groups + 1, before);
  const double total = before[groups];
  const double mean = total / static_cast<double>(batch.rows());
  if (!(mean > 1e-140 && mean < 1e140)) return false;  // Squares must neither overflow nor vanish.
  const double unit = std::ldexp(1.0, std::ilogb(std::max(mean * 0x1p-38, total * 0x1p-59)));
  if (unit_ > 2 * unit || unit_ < unit / 2) unit_ = unit;
  double squares = 0;
  for (const BlockSums& sum : sums) squares += sum.squares;
  heaviest_part_ = std::ranges::max(sums, {}, &BlockSums::heaviest).heaviest / total;
  has_zeros_ = std::ranges::any_of(sums, &BlockSums::has_zeros);
  effective_rows_ = total * total / squares;
  return true;
}

void FixedWeights::load(const BatchView& chunk, std::uint64_t first, std::span<std::uint64_t> units) const {
  std::array<double, TileReader::piece_rows> weights;  // NOLINT(*-member-init)
  load_weights(chunk.row_data, first, {weights.data(), units.size()});
  round_up_to_units(weights.data(), 1 / unit_, units);
}

void FixedWeights::sample(const ChunkedBatch& batch, std::span<std::uint32_t> rows) const {
  constexpr std::uint64_t steps = std::uint64_t{1} << 52U;
  const std::size_t groups = detail::divide_up(batch.rows(), group_rows);
  const double* before = before_.data();
  std::array<double, group_rows> weights{};
  std::uint64_t group = 0;
  for (std::size_t i = 0; i < rows.size(); ++i) {
    const double rank = static_cast<double>(detail::sample_rank(i, rows.size(), steps)) / steps * before[groups];
    group = detail::gallop(group, groups - 1, [&](std::uint64_t at) { return before[at + 1] > rank; });
    std::uint64_t row = group * group_rows;
    const std::span some(weights.data(), std::min<std::uint64_t>(group_rows, batch.rows() - row));
    load_weights(batch, row, some);
    double through = before[group];
    for (const double weight : some.first(some.size() - 1)) row += (through += weight) <= rank ? 1 : 0;
    rows[i] = static_cast<std::uint32_t>(row);
  }
}

}  // namespace quantbin::host
