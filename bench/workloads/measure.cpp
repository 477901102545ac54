module;
#include <algorithm>
#include <format>
#include <mutex>
#include <quantbin/api/function_ref.hpp>
#include <stdexcept>
#include <vector>

#include "support/oracle.hpp"
#include "workloads.hpp"

module bench.measure;

import quantbin;

namespace bench {

void check(const Workload& workload, const Table& table, const qb::Ellpack<qb::Host>& page, Effort effort,
           Measurement& result) {
  const std::vector<double> weights(table.weights.begin(),
                                    workload.weighted ? table.weights.end() : table.weights.begin());
  const qb::EllpackView view = page.view();
  std::mutex mutex;
  qb::Host().parallel_for(
      std::min<std::size_t>(effort.checked_columns, table.spec.cols), [&](std::size_t index, unsigned) {
        const std::size_t col = index % 2 == 0 ? index / 2 : table.spec.cols - 1 - index / 2;
        const std::vector<oracle::Value> column = table.column(col);
        const std::vector<double> exact_cuts = page.cuts().values<double>(col);
        const std::vector<oracle::Value> cuts(exact_cuts.begin(), exact_cuts.end());
        const std::vector<std::uint32_t> bins = oracle::bins(column, cuts);
        for (std::size_t row = 0; row < bins.size(); ++row) {
          if (view.bin(row, static_cast<std::uint32_t>(col)) == bins[row]) continue;
          throw std::runtime_error(std::format("{}: wrong bin in row {}, column {}", workload.name, row, col));
        }
        const oracle::Distribution data(column, weights);
        const double certified = page.cuts().stats(col).rank_error;
        const double measured = data.cut_error(cuts, workload.max_bin, certified);
        const auto bin = static_cast<double>(data.even_share(workload.max_bin) / data.total());
        if (measured > certified + 1e-14 || certified > workload.max_error * bin + 1e-10) {
          throw std::runtime_error(std::format("{}: column {} has error {}, certified {}, with bins of {}",
                                               workload.name, col, measured, certified, bin));
        }
        if (bin == 0) return;
        const std::scoped_lock lock(mutex);
        result.measured_error = std::max(result.measured_error, measured / bin);
        result.is_checked = true;
        result.certified_error = std::max(result.certified_error, certified / bin);
      });
}

std::vector<float> transposed(const Table& table) {
  std::vector<float> cells(table.values.size());
  constexpr std::size_t block_rows = 1024;
  const auto [rows, cols] = std::pair(table.spec.rows, table.spec.cols);
  qb::Host().parallel_for((rows + block_rows - 1) / block_rows, [&](std::size_t block, unsigned) {
    for (std::size_t col = 0; col < cols; ++col) {
      for (std::size_t row = block * block_rows; row < std::min(rows, (block + 1) * block_rows); ++row) {
        cells[col * rows + row] = table.values[row * cols + col];
      }
    }
  });
  return cells;
}

}  // namespace bench
