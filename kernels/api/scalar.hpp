#pragma once

#include <concepts>
#include <cstdint>
#include <quantbin/api/key.hpp>
#include <type_traits>

namespace quantbin {

/// What a feature's numbers stand for, if they are nanoseconds: since 1970 in UTC, since midnight, or a length of time.
enum class TimeKind : std::uint8_t { none, instant, time_of_day, duration };

/// Specialize this to quantize your own type. Give `Value`, a built-in number of up to 64 bits, and static
/// `to_value` and `from_value` functions that keep order. Mark them `__host__ __device__` to use
/// the type in kernels.
template <class T>
struct ScalarTraits;

template <detail::Builtin T>
struct ScalarTraits<T> {
  using Value = T;
  QUANTBIN_PORTABLE static constexpr Value to_value(T value) { return value; }
  QUANTBIN_PORTABLE static constexpr T from_value(Value value) { return value; }
};

template <class T>
  requires std::is_enum_v<T>
struct ScalarTraits<T> {
  using Value = std::underlying_type_t<T>;
  using StoredAsValue = void;  ///< Tells this from a user's specialization, whose conversion must be called.
  QUANTBIN_PORTABLE static constexpr Value to_value(T value) { return static_cast<Value>(value); }
  QUANTBIN_PORTABLE static constexpr T from_value(Value value) { return static_cast<T>(value); }
};

// The `std::chrono` types give their own ticks, and say how many nanoseconds each is. They are matched by shape,
// because their header doubles the time to compile this one.

template <class T>
  requires requires(T span) {
    typename T::period;
    { span.count() } -> std::same_as<typename T::rep>;
  }
struct ScalarTraits<T> {
  using Value = typename T::rep;
  static constexpr TimeKind time = TimeKind::duration;
  static constexpr double tick = 1e9 * static_cast<double>(T::period::num) / static_cast<double>(T::period::den);
  static constexpr Value to_value(T span) { return span.count(); }
  static constexpr T from_value(Value value) { return T(value); }
};

template <class T>
  requires requires(T time) {
    typename T::clock;
    { time.time_since_epoch() } -> std::same_as<typename T::duration>;
  }
struct ScalarTraits<T> {
  using Value = typename T::rep;
  /// The system clock and local times count from 1970. A point of another clock is a length of time since its start.
  static constexpr TimeKind time =
      requires { &T::clock::to_time_t; } || !requires { T::clock::now(); } ? TimeKind::instant : TimeKind::duration;
  static constexpr double tick = ScalarTraits<typename T::duration>::tick;
  static constexpr Value to_value(T point) { return point.time_since_epoch().count(); }
  static constexpr T from_value(Value value) { return T(typename T::duration(value)); }
};

/// A type that `ScalarTraits` gives an order.
template <class T>
concept Quantizable = requires(const T& scalar, typename ScalarTraits<T>::Value value) {
  requires detail::Builtin<typename ScalarTraits<T>::Value>;
  { ScalarTraits<T>::to_value(scalar) } -> std::same_as<typename ScalarTraits<T>::Value>;
  { ScalarTraits<T>::from_value(value) } -> std::same_as<T>;
};

namespace detail {

/// Whether a type's values are times, and if so the nanoseconds in one of its ticks.
template <class T>
struct TimeTraits {
  static constexpr TimeKind time = TimeKind::none;
  static constexpr double tick = 1;
};

template <class T>
  requires requires { ScalarTraits<T>::tick; }
struct TimeTraits<T> : ScalarTraits<T> {};

/// A time of day is the length of time since midnight, so those two are one kind.
QUANTBIN_PORTABLE constexpr bool is_same_kind(TimeKind one, TimeKind two) {
  return one == two || (one >= TimeKind::time_of_day && two >= TimeKind::time_of_day);
}

}  // namespace detail

/// One number of any domain, held without rounding. The default is NaN. A `std::chrono` value is held in nanoseconds:
/// as a 64-bit integer, or as the nearest double if it is none.
struct Scalar {
  std::uint64_t key = ~std::uint64_t{0};
  Domain domain = Domain::f64;
  TimeKind time = TimeKind::none;  ///< Of the value that it was made from. Comparisons ignore it.

  Scalar() = default;
  QUANTBIN_PORTABLE constexpr Scalar(std::uint64_t its_key, Domain its_domain) : key(its_key), domain(its_domain) {}

  template <Quantizable T>
  QUANTBIN_PORTABLE Scalar(const T& value)  // NOLINT(google-explicit-constructor): any number is a Scalar.
      : key(detail::to_key(ScalarTraits<T>::to_value(value))),
        domain(detail::domain_of<typename ScalarTraits<T>::Value>()) {
    if constexpr (detail::TimeTraits<T>::time != TimeKind::none) {
      *this = in_nanoseconds<T>(ScalarTraits<T>::to_value(value));
      time = detail::TimeTraits<T>::time;
    }
  }

  [[nodiscard]] QUANTBIN_PORTABLE bool is_nan() const {
    return detail::is_floating(domain) && key > detail::highest_key(domain);
  }

  /// The value as a `T`, rounded down and kept within the range of `T`. NaN becomes an integer's 0.
  template <Quantizable T>
  [[nodiscard]] QUANTBIN_PORTABLE T as() const {
    using Value = typename ScalarTraits<T>::Value;
    constexpr Domain target = detail::domain_of<Value>();
    std::uint64_t nearest = detail::is_floating(target) ? ~std::uint64_t{0} : detail::zero_key(target);
    if (!is_nan()) nearest = key_in<T>();
    if constexpr (sizeof(Value) < 4) {
      constexpr std::uint64_t span = std::is_same_v<Value, bool> ? 2 : std::uint64_t{1} << (8 * sizeof(Value));
      constexpr std::uint64_t low = detail::zero_key(target) - (std::is_signed_v<Value> ? span / 2 : 0);
      nearest = nearest < low ? low : nearest;
      nearest = nearest < low + span ? nearest : low + span - 1;
    }
    return ScalarTraits<T>::from_value(detail::from_key<Value>(nearest));
  }

  /// Compares by value across domains. NaN equals NaN here.
  QUANTBIN_PORTABLE friend bool operator==(const Scalar& left, const Scalar& right) {
    if (left.is_nan() || right.is_nan()) return left.is_nan() && right.is_nan();
    const detail::Crossing crossed = detail::cross(left.key, left.domain, right.domain);
    return crossed.exact && crossed.key == right.key;
  }

  QUANTBIN_PORTABLE friend bool operator<(const Scalar& left, const Scalar& right) {
    const detail::Crossing crossed = detail::cross(left.key, left.domain, right.domain);
    return crossed.below || crossed.key < right.key;
  }

 private:
  template <class T, class Ticks>
  QUANTBIN_PORTABLE static Scalar in_nanoseconds(Ticks ticks) {
    constexpr double tick = detail::TimeTraits<T>::tick;
    constexpr auto whole_tick = static_cast<std::int64_t>(tick);
    if constexpr (std::is_integral_v<Ticks> && static_cast<double>(whole_tick) == tick) {
      const Scalar count = ticks;
      if (!(count < INT64_MIN / whole_tick) && !(INT64_MAX / whole_tick < count)) {
        return static_cast<std::int64_t>(ticks) * whole_tick;
      }
    }
    return static_cast<double>(ticks) * tick;
  }

  /// The key of the greatest `T` that is not above this number, or of the least `T`.
  template <class T>
  [[nodiscard]] QUANTBIN_PORTABLE std::uint64_t key_in() const {
    using Value = typename ScalarTraits<T>::Value;
    constexpr Domain target = detail::domain_of<Value>();
    if constexpr (detail::TimeTraits<T>::time == TimeKind::none) {
      return detail::cross(key, domain, target).key;
    } else if constexpr (std::is_floating_point_v<Value>) {
      return detail::to_key(static_cast<Value>(as<double>() / detail::TimeTraits<T>::tick));
    } else {
      return detail::first_where(detail::lowest_key(target), detail::highest_key(target), [this](std::uint64_t ticks) {
        using Wide = std::conditional_t<(sizeof(Value) < 4), std::int32_t, Value>;
        return *this < in_nanoseconds<T>(detail::from_key<Wide>(ticks + 1));
      });
    }
  }
};

inline constexpr int max_missing_values = 16;

namespace detail {

/// Whether two numbers (not NaN) are one category: they are equal, or floats of two widths are in the narrower.
QUANTBIN_PORTABLE inline bool is_same_number(Scalar one, Scalar two) {
  if (!are_two_float_widths(one.domain, two.domain)) return one == two;
  return one.domain == Domain::f32 ? one.key == nearest_float(two.key) : nearest_float(one.key) == two.key;
}

/// The user's missing values, as keys of each domain that can hold them. A float32 has up to two keys among doubles:
/// its own value, and the decimal that it is written as.
struct MissingKeys {
  std::uint64_t keys[domain_count][2 * max_missing_values]{};  // NOLINT(*-avoid-c-arrays): read in kernels.
  std::uint8_t counts[domain_count]{};                         // NOLINT(*-avoid-c-arrays)

  [[nodiscard]] QUANTBIN_PORTABLE int count(Domain domain) const { return counts[static_cast<int>(domain)]; }

  /// Whether the key is NaN's or a missing value's.
  [[nodiscard]] QUANTBIN_PORTABLE bool holds(std::uint64_t key, Domain domain) const {
    bool found = is_floating(domain) && key > highest_key(domain);
    for (int i = 0; i < count(domain); ++i) found = found || key == keys[static_cast<int>(domain)][i];
    return found;
  }

  /// The first key on the way from `first` to `last` that is not missing, or else `last`.
  [[nodiscard]] std::uint64_t first_present(std::uint64_t first, std::uint64_t last, Domain domain) const {
    while (first != last && holds(first, domain)) first = last < first ? first - 1 : first + 1;
    return first;
  }
};

}  // namespace detail
}  // namespace quantbin
