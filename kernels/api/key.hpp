#pragma once

// Keys: unsigned integers ordered as the values they stand for. Everything here works on bits, so
// it gives the same answers under -ffast-math and with denormals flushed.

#include <cstdint>
#include <limits>
#include <quantbin/api/portable.hpp>
#include <type_traits>

namespace quantbin {

/// The number type in which a feature's keys are to be read.
enum class Domain : std::uint8_t { f32, i32, u32, f64, i64, u64 };

/// An IEEE 754 half-precision number, as stored.
struct Float16 {
  std::uint16_t bits;
};

/// A bfloat16, as stored: the upper half of a `float`.
struct BFloat16 {
  std::uint16_t bits;
};

namespace detail {

inline constexpr int domain_count = 6;

QUANTBIN_PORTABLE constexpr bool is_wide(Domain domain) { return domain >= Domain::f64; }
QUANTBIN_PORTABLE constexpr bool is_floating(Domain domain) { return domain == Domain::f32 || domain == Domain::f64; }

/// Calls `visit(Key{})` with the key type of 64 bits or that of 32.
template <class Visit>
decltype(auto) visit_key(bool wide, const Visit& visit) {
  return wide ? visit(std::uint64_t{}) : visit(std::uint32_t{});
}

template <class Visit>
decltype(auto) visit_key(Domain domain, const Visit& visit) {
  return visit_key(is_wide(domain), visit);
}

/// IEEE 754's binary16, binary32 or binary64. A `bfloat16` has the size of the first, but not its layout.
template <class T>
concept BinaryFloat = std::is_floating_point_v<T> && !std::is_same_v<T, long double> && sizeof(T) <= 8 &&
                      (sizeof(T) > 2 || std::numeric_limits<T>::digits == 11);

/// `BFloat16`, or the compiler's own type, which is also `std::bfloat16_t`.
template <class T>
concept BrainFloat = std::is_same_v<T, BFloat16>
#if !defined(__CUDACC__) && (defined(__BFLT16_MANT_DIG__) || (defined(__clang__) && __clang_major__ >= 17))
                     || std::is_same_v<T, __bf16>
#endif
    ;

/// A float of 16 bits that is read by widening it to a `float`.
template <class T>
concept ShortFloat = std::is_same_v<T, Float16> || BrainFloat<T>;

/// A number that a key holds exactly. Compilers' extensions, such as `__int128`, may be arithmetic too.
template <class T>
concept Builtin = (std::is_integral_v<T> && sizeof(T) <= 8) || BinaryFloat<T> || ShortFloat<T>;

template <Builtin T>
QUANTBIN_PORTABLE constexpr Domain domain_of() {
  if constexpr (!std::is_integral_v<T>) {
    return sizeof(T) == 8 ? Domain::f64 : Domain::f32;
  } else if constexpr (sizeof(T) == 8) {
    return std::is_signed_v<T> ? Domain::i64 : Domain::u64;
  } else {
    return std::is_signed_v<T> || sizeof(T) < 4 ? Domain::i32 : Domain::u32;
  }
}

template <Builtin T>
using KeyOf = std::conditional_t<sizeof(T) == 8, std::uint64_t, std::uint32_t>;

/// The key of zero. Every key is this plus or minus the bits of a magnitude, so -0 and +0 share one.
QUANTBIN_PORTABLE constexpr std::uint64_t zero_key(Domain domain) {
  if (domain == Domain::u32 || domain == Domain::u64) return 0;
  return std::uint64_t{1} << (is_wide(domain) ? 63U : 31U);
}

/// The bits of the largest magnitude: infinity in a floating domain.
QUANTBIN_PORTABLE constexpr std::uint64_t largest_magnitude(Domain domain, bool negative) {
  switch (domain) {
    case Domain::f32: return 0x7f80'0000U;
    case Domain::f64: return 0x7ff0'0000'0000'0000U;
    case Domain::u32: return negative ? 0 : 0xffff'ffffU;
    case Domain::u64: return negative ? 0 : ~std::uint64_t{0};
    default: return zero_key(domain) - (negative ? 0 : 1);
  }
}

QUANTBIN_PORTABLE constexpr std::uint64_t lowest_key(Domain domain) {
  return zero_key(domain) - largest_magnitude(domain, true);
}

QUANTBIN_PORTABLE constexpr std::uint64_t highest_key(Domain domain) {
  return zero_key(domain) + largest_magnitude(domain, false);
}

QUANTBIN_PORTABLE inline float widen(Float16 half) {
  const std::uint32_t sign = (half.bits & 0x8000U) << 16U;
  const std::uint32_t magnitude = half.bits & 0x7fffU;
  if (magnitude < 0x400U) {
    return bit_copy<float>(sign | bit_copy<std::uint32_t>(static_cast<float>(magnitude) * 0x1p-24F));
  }
  return bit_copy<float>(sign | ((magnitude << 13U) + (magnitude >= 0x7c00U ? 0x7000'0000U : 0x3800'0000U)));
}

template <BrainFloat T>
QUANTBIN_PORTABLE float widen(T value) {
  return bit_copy<float>(std::uint32_t{bit_copy<std::uint16_t>(value)} << 16U);
}

/// The key of `value` in `domain_of<T>()`. Every NaN gives all ones, which no other float does.
template <Builtin T>
QUANTBIN_PORTABLE KeyOf<T> to_key(T value) {
  using Key = KeyOf<T>;
  constexpr auto zero = static_cast<Key>(zero_key(domain_of<T>()));
  if constexpr (ShortFloat<T>) {
    return to_key(widen(value));
  } else if constexpr (std::is_floating_point_v<T>) {
    const Key bits = bit_copy<Key>(value);
    const Key magnitude = bits & (zero - 1);
    const Key negative = Key{0} - (bits >> (8 * sizeof(Key) - 1));  // A mask, since signs are unpredictable.
    const Key key = zero + ((magnitude ^ negative) - negative);
    return magnitude > static_cast<Key>(largest_magnitude(domain_of<T>(), false)) ? ~Key{0} : key;
  } else {
    return static_cast<Key>(value) + zero;
  }
}

/// The inverse of `to_key`.
template <class T>
  requires std::is_arithmetic_v<T>
QUANTBIN_PORTABLE T from_key(std::uint64_t wide_key) {
  using Key = KeyOf<T>;
  constexpr auto zero = static_cast<Key>(zero_key(domain_of<T>()));
  const auto key = static_cast<Key>(wide_key);
  if constexpr (std::is_floating_point_v<T>) {
    return bit_copy<T>(key >= zero ? key - zero : (zero - key) | zero);
  } else {
    return static_cast<T>(key - zero);
  }
}

/// A value seen from another domain.
struct Crossing {
  std::uint64_t key;  ///< The largest key not above the value; the lowest key if `below`.
  bool exact;
  bool below;  ///< The value is less than everything in the domain.
};

/// A magnitude as mantissa x 2^exponent. Infinity has an exponent beyond every format.
struct Magnitude {
  static constexpr int infinite = 1 << 20;
  std::uint64_t mantissa;
  int exponent;
};

QUANTBIN_PORTABLE constexpr int fraction_bits(Domain domain) { return is_wide(domain) ? 52 : 23; }
QUANTBIN_PORTABLE constexpr int least_exponent(Domain domain) { return is_wide(domain) ? -1074 : -149; }

QUANTBIN_PORTABLE inline Magnitude decode(std::uint64_t bits, Domain domain) {
  if (!is_floating(domain)) return {bits, 0};
  if (bits >= largest_magnitude(domain, false)) return {1, Magnitude::infinite};
  const auto field = static_cast<int>(bits >> fraction_bits(domain));
  const int scale = field == 0 ? 0 : field - 1;
  return {bits - (static_cast<std::uint64_t>(scale) << fraction_bits(domain)), least_exponent(domain) + scale};
}

/// Writes a non-zero magnitude in `domain`, rounding towards zero.
QUANTBIN_PORTABLE inline std::uint64_t encode(Magnitude value, Domain domain, bool negative, bool& exact) {
  const std::uint64_t limit = largest_magnitude(domain, negative);
  const int top = bit_width(value.mantissa) + value.exponent;
  int unit = 0;  // The exponent of the last bit that the domain keeps.
  if (is_floating(domain)) {
    exact = value.exponent == Magnitude::infinite;
    if (top > (is_wide(domain) ? 1024 : 128)) return exact ? limit : limit - 1;
    unit = top - 1 - fraction_bits(domain);
    if (unit < least_exponent(domain)) unit = least_exponent(domain);
  } else if (top > 64) {
    exact = false;
    return limit;
  }
  const int shift = unit - value.exponent;
  std::uint64_t bits = 0;
  exact = shift <= 0;
  if (shift <= 0) {
    bits = value.mantissa << -shift;
  } else if (shift < 64) {
    bits = value.mantissa >> shift;
    exact = bits << shift == value.mantissa;
  }
  if (is_floating(domain)) {
    return bits + (static_cast<std::uint64_t>(unit - least_exponent(domain)) << fraction_bits(domain));
  }
  exact = exact && bits <= limit;
  return bits < limit ? bits : limit;
}

/// Carries a key (not NaN's) to another domain by value.
QUANTBIN_PORTABLE inline Crossing cross(std::uint64_t key, Domain from, Domain to) {
  if (from == to) return {key, true, false};
  if (key == zero_key(from)) return {zero_key(to), true, false};
  const bool negative = key < zero_key(from);
  bool exact = false;
  const std::uint64_t bits =
      encode(decode(negative ? zero_key(from) - key : key - zero_key(from), from), to, negative, exact);
  if (!negative) return {zero_key(to) + bits, exact, false};
  if (exact) return {zero_key(to) - bits, true, false};
  if (bits == largest_magnitude(to, true)) return {lowest_key(to), false, true};
  return {zero_key(to) - bits - 1, false, false};
}

/// Sets `out` to the least key of `to` that is not below the value; false if there is none.
QUANTBIN_PORTABLE inline bool cross_up(std::uint64_t key, Domain from, Domain to, std::uint64_t& out) {
  const Crossing floor = cross(key, from, to);
  const bool reached = floor.exact || floor.below;
  out = reached ? floor.key : floor.key + 1;
  return reached || floor.key != highest_key(to);
}

// Floats of two widths are compared in the narrower, so that a decimal such as 0.7 has one bin whichever type holds it.

QUANTBIN_PORTABLE constexpr bool are_two_float_widths(Domain one, Domain two) {
  return one != two && is_floating(one) && is_floating(two);
}

/// The key of the float32 that a cast gives for a double (not NaN): the nearest, and of two the even one.
QUANTBIN_PORTABLE inline std::uint64_t nearest_float(std::uint64_t double_key) {
  constexpr std::uint64_t one = 1;
  constexpr std::uint64_t least_normal_field = 1023 - 126;  // A double's exponent field for the least normal float32.
  const bool negative = double_key < zero_key(Domain::f64);
  const std::uint64_t magnitude = negative ? zero_key(Domain::f64) - double_key : double_key - zero_key(Domain::f64);
  const std::uint64_t field = magnitude >> 52U;
  const std::uint64_t denormal_bits = field < least_normal_field ? least_normal_field - field : 0;
  if (denormal_bits > 24) return zero_key(Domain::f32);
  const std::uint64_t bits = magnitude - ((least_normal_field - denormal_bits - 1) << 52U);
  const std::uint64_t dropped = 52 - 23 + denormal_bits;
  std::uint64_t rounded = (bits + (one << (dropped - 1)) - 1 + ((bits >> dropped) & 1U)) >> dropped;
  if (rounded > largest_magnitude(Domain::f32, negative)) rounded = largest_magnitude(Domain::f32, negative);
  return negative ? zero_key(Domain::f32) - rounded : zero_key(Domain::f32) + rounded;
}

/// The key of the least double whose nearest float32 is this one.
QUANTBIN_PORTABLE inline std::uint64_t first_double_of(std::uint64_t float_key) {
  if (float_key == lowest_key(Domain::f32)) return lowest_key(Domain::f64);
  const bool positive = float_key > zero_key(Domain::f32);
  // Of this float and the one below it, the one that is nearer to zero.
  const Magnitude inner =
      decode(positive ? float_key - 1 - zero_key(Domain::f32) : zero_key(Domain::f32) - float_key, Domain::f32);
  bool exact = false;
  const std::uint64_t halfway = encode({2 * inner.mantissa + 1, inner.exponent - 1}, Domain::f64, false, exact);
  return (positive ? zero_key(Domain::f64) + halfway : zero_key(Domain::f64) - halfway) + (float_key & 1U);
}

/// As `cross`, for a value that is to be compared with cuts: the largest key of `to` that does not count as above it.
QUANTBIN_PORTABLE inline Crossing meet(std::uint64_t key, Domain from, Domain to) {
  if (!are_two_float_widths(from, to)) return cross(key, from, to);
  if (to == Domain::f32) return {nearest_float(key), true, false};
  return {key == highest_key(from) ? highest_key(to) : first_double_of(key + 1) - 1, true, false};
}

/// As `cross_up`, for a cut: the least key of `to` that does not count as below it.
QUANTBIN_PORTABLE inline bool meet_up(std::uint64_t key, Domain from, Domain to, std::uint64_t& out) {
  if (!are_two_float_widths(from, to)) return cross_up(key, from, to, out);
  out = to == Domain::f32 ? nearest_float(key) : first_double_of(key);
  return true;
}

}  // namespace detail
}  // namespace quantbin
