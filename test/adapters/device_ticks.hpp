#pragma once

// A user's source over structs in device memory. nvcc cannot import modules, so it uses the plain headers alone.

#include <array>
#include <cstdint>
#include <optional>
#include <quantbin/api/cuts_view.hpp>
#include <quantbin/api/source.hpp>

namespace fixture {

struct Money {
  std::int32_t units;
  std::int32_t cents;
};

struct Tick {
  Money price;
  float size;
};

}  // namespace fixture

template <>
struct quantbin::ScalarTraits<fixture::Money> {
  using Value = std::int64_t;
  QUANTBIN_PORTABLE static Value to_value(fixture::Money money) { return Value{money.units} * 100 + money.cents; }
  QUANTBIN_PORTABLE static fixture::Money from_value(Value cents) {
    return {static_cast<std::int32_t>(cents / 100), static_cast<std::int32_t>(cents % 100)};
  }
};

namespace fixture {

/// Reads sizes in place, and converts prices a block at a time into `scratch`. All pointers are to device memory.
struct DeviceTicks {
  const Tick* ticks = nullptr;
  std::uint64_t count = 0;
  std::int64_t* scratch = nullptr;
  std::uint64_t block_rows = 0;
  quantbin::Stream stream = nullptr;
  std::uint64_t done = 0;
  std::array<quantbin::ColumnView, 2> columns{};

  using Batch = quantbin::TypedBatch<quantbin::BatchLayout::columns, quantbin::MemorySpace::device>;
  std::optional<Batch> next();
  void reset() { done = 0; }
};

/// Writes two bins for each tick, through cuts in device memory.
void bin_ticks(const DeviceTicks& source, const quantbin::CutsView& cuts, std::uint32_t* bins);

}  // namespace fixture
