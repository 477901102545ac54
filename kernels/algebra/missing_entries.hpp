#pragma once

// What `MissingCells::mark_entries` does to one offset and to one entry.

#include <cstdint>
#include <limits>
#include <quantbin/api/operations.hpp>
#include <type_traits>

namespace quantbin::detail {

struct RebaseOffsets {
  ArrayView offsets;
  std::uint64_t* out;

  QUANTBIN_PORTABLE void operator()(std::uint64_t row) const {
    out[row] = offsets.as<std::uint64_t>(row) - offsets.as<std::uint64_t>(0);
  }
};

/// Copies an entry's value, and says whether that rounded it.
struct MarkEntry {
  SparseView cells;
  const OwnMissingValues* own;
  std::uint64_t own_count;
  ElementType type;
  void* out;

  QUANTBIN_PORTABLE bool operator()(std::uint64_t entry) const {
    const auto feature = cells.indices.as<std::uint64_t>(entry);
    const std::uint64_t at = first_where(0, own_count, [&](std::uint64_t i) { return own[i].feature >= feature; });
    return visit_type(cells.values.type, [&](auto zero) {
      using T = decltype(zero);
      const T value = cells.values.at<T>(entry);
      const bool missing =
          at < own_count && own[at].feature == feature && own[at].keys.holds(to_key(value), domain_of<T>());
      const double real = missing ? std::numeric_limits<double>::quiet_NaN() : convert_to<double>(value);
      if (type == ElementType::f32) {
        static_cast<float*>(out)[entry] = static_cast<float>(real);
      } else {
        static_cast<double*>(out)[entry] = real;
      }
      return std::is_integral_v<T> && sizeof(T) == 8 && !missing && Scalar(value) != Scalar(real);
    });
  }
};

}  // namespace quantbin::detail
