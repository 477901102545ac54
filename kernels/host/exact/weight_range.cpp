#include <cmath>
#include <quantbin/host/exact/weight_range.hpp>

namespace quantbin::detail {

WeightScale WeightRange::scale(std::uint64_t rows) const {
  if (greatest <= least) return {.all_one = least == 1};
  const int bits = std::ilogb(greatest) + 1 - lowest_place + bit_width(rows);
  return {lowest_place, static_cast<std::uint32_t>(divide_up(static_cast<std::uint64_t>(bits), 64))};
}

}  // namespace quantbin::detail
