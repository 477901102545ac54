#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace quantbin::host {

/// An unsigned integer of `Limbs` x 64 bits, with the arithmetic that the rule for cuts needs.
template <std::size_t Limbs>
struct Wide {
  __extension__ using Double = unsigned __int128;

  std::array<std::uint64_t, Limbs> limbs{};  ///< Lowest first.

  friend Wide operator+(Wide left, const Wide& right) {
    Double sum = 0;
    for (std::size_t i = 0; i < Limbs; ++i) {
      sum = (sum >> 64U) + left.limbs[i] + right.limbs[i];
      left.limbs[i] = static_cast<std::uint64_t>(sum);
    }
    return left;
  }

  friend Wide operator-(Wide left, const Wide& right) {
    Double difference = 0;
    for (std::size_t i = 0; i < Limbs; ++i) {
      difference = Double{left.limbs[i]} - right.limbs[i] - (difference >> 127U);
      left.limbs[i] = static_cast<std::uint64_t>(difference);
    }
    return left;
  }

  friend Wide operator*(Wide left, std::uint64_t factor) {
    Double product = 0;
    for (std::uint64_t& limb : left.limbs) {
      product = (product >> 64U) + Double{limb} * factor;
      limb = static_cast<std::uint64_t>(product);
    }
    return left;
  }

  friend bool operator<(const Wide& left, const Wide& right) {
    std::size_t i = Limbs - 1;
    while (i > 0 && left.limbs[i] == right.limbs[i]) --i;
    return left.limbs[i] < right.limbs[i];
  }
};

}  // namespace quantbin::host
