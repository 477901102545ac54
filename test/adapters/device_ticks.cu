#include "device_ticks.hpp"

namespace qb = quantbin;

namespace fixture {
namespace {

__global__ void convert_prices(const Tick* ticks, std::uint64_t count, std::int64_t* prices) {
  for (std::uint64_t row = threadIdx.x; row < count; row += blockDim.x) {
    prices[row] = qb::ScalarTraits<Money>::to_value(ticks[row].price);
  }
}

__global__ void bin_each(const Tick* ticks, std::uint64_t count, qb::CutsView cuts, std::uint32_t* bins) {
  for (std::uint64_t row = threadIdx.x; row < count; row += blockDim.x) {
    bins[2 * row] = cuts.bin(0, ticks[row].price);
    bins[2 * row + 1] = cuts.bin(1, ticks[row].size);
  }
}

}  // namespace

static_assert(qb::DeviceSource<DeviceTicks> && qb::ReplayableSource<DeviceTicks>);

std::optional<DeviceTicks::Batch> DeviceTicks::next() {
  if (done == count) return std::nullopt;
  const std::uint64_t rows = count - done < block_rows ? count - done : block_rows;
  convert_prices<<<1, 256, 0, stream>>>(ticks + done, rows, scratch);
  columns[0].values = qb::ArrayView::of(scratch, rows);
  columns[1].values = {&ticks[done].size, rows, sizeof(Tick), qb::ElementType::f32};
  done += rows;
  return Batch({.stream = stream, .rows = rows, .cols = 2, .columns = columns});
}

void bin_ticks(const DeviceTicks& source, const qb::CutsView& cuts, std::uint32_t* bins) {
  bin_each<<<1, 256, 0, source.stream>>>(source.ticks, source.count, cuts, bins);
}

}  // namespace fixture
