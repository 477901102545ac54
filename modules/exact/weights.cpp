module;
#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <quantbin/algebra/tally.hpp>
#include <quantbin/api/batch.hpp>
#include <quantbin/api/function_ref.hpp>

module quantbin.exact;

import quantbin.policies;

namespace quantbin::detail {

void WeightRange::include(double weight) {
  if (!(weight > 0)) return;
  const Magnitude exact = decode(bit_copy<std::uint64_t>(weight), Domain::f64);
  include(WeightRange{exact.exponent + std::countr_zero(exact.mantissa), weight, weight});
}

void WeightRange::include(const WeightRange& other) {
  lowest_place = std::min(lowest_place, other.lowest_place);
  least = std::min(least, other.least);
  greatest = std::max(greatest, other.greatest);
}

void WeightRange::include(const BatchView& batch, Fetch fetch) {
  if (batch.rows == 0) return;
  if (!batch.weighted()) return include(1.0);
  const HostArray weights(batch.row_data.weights, batch.space, fetch);
  const HostArray hessians(batch.row_data.hessians, batch.space, fetch);
  for (std::uint64_t row = 0; row < batch.rows; ++row) include(row_weight(weights.view(), hessians.view(), row));
}

WeightScale WeightRange::scale(std::uint64_t rows) const {
  if (greatest <= least) return {};
  const int bits = std::ilogb(greatest) + 1 - lowest_place + bit_width(rows);
  return {lowest_place, static_cast<std::uint32_t>(divide_up(static_cast<std::uint64_t>(bits), 64))};
}

}  // namespace quantbin::detail
