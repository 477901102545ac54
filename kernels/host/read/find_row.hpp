#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>
#include <optional>
#include <quantbin/host/read/tile.hpp>
#include <quantbin/host/runtime/huge_pages.hpp>
#include <vector>

namespace quantbin::host {

/// Calls `test(row)` for every row, in parallel, and returns the first for which it is true.
template <class Test>
std::optional<std::uint64_t> find_row(const Host& policy, std::uint64_t rows, const Test& test) {
  const RowBlocks blocks(rows, 1, std::uint64_t{1} << 16U);
  std::vector<std::uint64_t> firsts(blocks.count() + 1, rows);
  policy.parallel_for(blocks.count(), [&](std::size_t block, unsigned) {
    const Test own = test;  // A copy, which no store can change, stays in registers.
    const std::uint64_t end = blocks.first(block) + blocks.size(block);
    std::uint64_t first = rows;
    for (std::uint64_t row = blocks.first(block); row < end; ++row) {
      if (own(row)) first = std::min(first, row);
    }
    firsts[block] = first;
  });
  const std::uint64_t first = std::ranges::min(firsts);
  return first == rows ? std::nullopt : std::optional(first);
}

/// Whether all the numbers of an array are within the limits, as NaN never is. It is several times as fast as
/// `find_row`. Unless `copy` is null, the bytes of the array, which is contiguous, are copied there on the way.
inline bool are_within(const Host& policy, const ArrayView& values, double least, double greatest,
                       std::byte* copy = nullptr) {
  const RowBlocks blocks(values.size, 1, std::uint64_t{1} << 16U);
  if (copy != nullptr) fault_in(policy, copy, values.size * detail::size_of(values.type));
  std::atomic<bool> within = true;
  policy.parallel_for(blocks.count(), [&](std::size_t block, unsigned) {
    std::array<double, 1024> some;  // NOLINT(*-member-init)
    const std::size_t width = detail::size_of(values.type);
    for (std::uint64_t row = blocks.first(block), end = row + blocks.size(block); row < end; row += some.size()) {
      const std::span numbers(some.data(), std::min<std::uint64_t>(some.size(), end - row));
      load_doubles(values, row, numbers);
      if (!doubles_within(numbers, least, greatest)) within = false;
      if (copy != nullptr) Host::copy(copy + row * width, values.address(row), numbers.size() * width);
    }
  });
  return within;
}

}  // namespace quantbin::host
