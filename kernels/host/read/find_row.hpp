#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <quantbin/host/read/tile.hpp>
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

}  // namespace quantbin::host
