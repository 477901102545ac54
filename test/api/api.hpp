#pragma once

// The files of this folder use every public name, as a user's program would. They name nothing in `detail`.
//
// This is the last header of each file, because it ends in an import.

#include <doctest/doctest.h>

#include <algorithm>
#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory>
#include <memory_resource>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "support/surroundings.hpp"

import quantbin;

namespace qb = quantbin;

namespace api {

using Bins = std::vector<std::uint32_t>;
using Numbers = std::vector<double>;
using Counts = std::vector<std::uint64_t>;
using Strings = std::vector<std::string>;

inline constexpr std::uint32_t M = qb::missing_bin;

/// Four rows of two features, whose cuts are {2, 3, 4} and {30}.
inline constexpr std::array<float, 8> cells{1, 10, 2, std::numeric_limits<float>::quiet_NaN(), 3, 30, 4, 10};
inline const Bins cell_bins{0, 0, 1, M, 2, 1, 3, 0};
inline constexpr std::array<float, 4> labels{5, 6, 7, 8};

inline qb::TypedBatch<qb::BatchLayout::dense> table() { return qb::dense(cells, 4, 2); }

/// Row-major, from a page of any layout in host memory.
template <class Page>
Bins bins_of(const Page& page) {
  Bins bins;
  for (std::uint64_t row = 0; row < page.rows(); ++row) {
    for (std::uint32_t f = 0; f < page.features(); ++f) bins.push_back(page.view().bin(row, f));
  }
  return bins;
}

template <class Range>
auto copy_of(const Range& values) {
  return std::vector(values.begin(), values.end());
}

}  // namespace api
