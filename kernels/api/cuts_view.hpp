#pragma once

#include <cstdint>
#include <quantbin/api/scalar.hpp>

namespace quantbin {

/// The bin of a missing value or an unseen category.
inline constexpr std::uint32_t missing_bin = 0xffff'ffffU;

enum class FeatureKind : std::uint8_t { numeric, categorical };

/// What an entry left out of a sparse row means.
enum class Absent : std::uint8_t { missing, zero };

struct FeatureType {
  Domain domain = Domain::f32;
  FeatureKind kind = FeatureKind::numeric;
  bool text = false;  ///< String categories; their keys are their bin numbers.

  friend bool operator==(const FeatureType&, const FeatureType&) = default;
};

/// A numeric bin holds `lower <= x < upper`, except that the last one also holds +inf.
struct BinBounds {
  Scalar lower;
  Scalar upper;
};

struct CutsView;

namespace detail {

/// What decides a feature's bins besides its cuts or categories.
struct BinSettings {
  MissingKeys missing;  ///< Besides the table's.
  bool pooled = false;
};

template <class ValueOf>
QUANTBIN_PORTABLE void bin_values(const CutsView& cuts, std::uint32_t features, const ValueOf& value_of,
                                  std::uint32_t* out);

template <Quantizable T>
QUANTBIN_PORTABLE Scalar as_stored(const CutsView& cuts, std::uint32_t feature, const T& value);

QUANTBIN_PORTABLE inline bool is_missing_in(const CutsView& cuts, std::uint32_t feature, Scalar value);

QUANTBIN_PORTABLE inline std::uint32_t bin_among(const CutsView& cuts, std::uint32_t feature, Scalar value,
                                                 std::uint32_t first, std::uint32_t last);

}  // namespace detail

/// Cuts for host or device code. Trivially copyable; no call allocates, throws or writes.
struct CutsView {
  std::uint32_t features = 0;
  const std::uint32_t* offsets = nullptr;  ///< Feature f owns global bins offsets[f] to offsets[f + 1].
  const FeatureType* types = nullptr;
  const std::uint64_t* lower = nullptr;  ///< Per global bin: its cut or category; unused for a first numeric bin.
  const std::uint64_t* representatives = nullptr;  ///< Per global bin.
  const detail::MissingKeys* missing = nullptr;    ///< This and the members after it are not part of the API.
  const detail::BinSettings* settings = nullptr;   ///< The first is that of every feature without its own.
  const std::uint32_t* settings_of = nullptr;      ///< Each feature's place in `settings`. Null if all would be 0.
  /// Per global bin of a numeric feature of doubles, the key of the least float32 in it or a later bin. Null if that is
  /// always the cut's nearest.
  const std::uint32_t* float_cuts = nullptr;
  const TimeKind* times = nullptr;  ///< Each feature's. Null if none is a time.
  bool times_marked = true;         ///< False for stored cuts that do not say whether their other features are times.
  bool by_value = false;            ///< Compares floats of two widths exactly, as the buckets of exact mode must.

  [[nodiscard]] QUANTBIN_PORTABLE std::uint32_t bins(std::uint32_t feature) const {
    return offsets[feature + 1] - offsets[feature];
  }

  /// Whether the feature is categorical, and its last bin takes every category that has none of its own.
  [[nodiscard]] QUANTBIN_PORTABLE bool pooled(std::uint32_t feature) const {
    return settings_of != nullptr && settings[settings_of[feature]].pooled;
  }

  /// The feature's bin for a value of any type, or `missing_bin`.
  [[nodiscard]] QUANTBIN_PORTABLE std::uint32_t bin(std::uint32_t feature, Scalar value) const {
    return !types[feature].text && detail::is_missing_in(*this, feature, value) ? missing_bin
                                                                                : bin_of_present(feature, value);
  }

  /// As `bin`, for a value known not to be missing.
  [[nodiscard]] QUANTBIN_PORTABLE std::uint32_t bin_of_present(std::uint32_t feature, Scalar value) const {
    return detail::bin_among(*this, feature, value, 0, bins(feature));
  }

  /// Bins `features` values of one row.
  template <Quantizable T>
  QUANTBIN_PORTABLE void bin_row(const T* values, std::uint32_t* out) const {
    detail::bin_values(
        *this, features, [&](std::uint32_t feature) { return detail::as_stored(*this, feature, values[feature]); },
        out);
  }

  /// For a numeric feature. The outer bounds are infinities.
  [[nodiscard]] QUANTBIN_PORTABLE BinBounds bounds(std::uint32_t feature, std::uint32_t bin) const {
    const std::uint64_t* keys = lower + offsets[feature];
    const Domain domain = types[feature].domain;
    return {bin == 0 ? Scalar(detail::lowest_key(Domain::f64), Domain::f64) : Scalar(keys[bin], domain),
            bin + 1 == bins(feature) ? Scalar(detail::highest_key(Domain::f64), Domain::f64)
                                     : Scalar(keys[bin + 1], domain)};
  }

  /// A value that falls in this bin again: a category itself, NaN for `missing_bin` or an empty feature.
  [[nodiscard]] QUANTBIN_PORTABLE Scalar representative(std::uint32_t feature, std::uint32_t bin) const {
    return bin == missing_bin ? Scalar() : Scalar(representatives[offsets[feature] + bin], types[feature].domain);
  }
};

namespace detail {

QUANTBIN_PORTABLE inline TimeKind time_kind_of(const CutsView& cuts, std::uint32_t feature) {
  return cuts.times == nullptr ? TimeKind::none : cuts.times[feature];
}

/// Whether the feature is of stored cuts that do not say what its numbers are. Times then count in their own ticks.
QUANTBIN_PORTABLE inline bool counts_in_ticks(const CutsView& cuts, std::uint32_t feature) {
  return !cuts.times_marked && time_kind_of(cuts, feature) == TimeKind::none;
}

/// The value in the feature's unit.
template <Quantizable T>
QUANTBIN_PORTABLE Scalar as_stored([[maybe_unused]] const CutsView& cuts, [[maybe_unused]] std::uint32_t feature,
                                   const T& value) {
  if constexpr (TimeTraits<T>::time != TimeKind::none) {
    if (counts_in_ticks(cuts, feature)) return ScalarTraits<T>::to_value(value);
  }
  return value;
}

/// Whether a feature's values of this domain can be missing once they are rounded to its own. Readers of batches
/// compare values as they are, so packers then ask `is_missing_in` too.
QUANTBIN_PORTABLE inline bool may_round_to_missing(const CutsView& cuts, std::uint32_t feature, Domain domain) {
  return domain == Domain::f64 && cuts.types[feature].domain == Domain::f32 &&
         (cuts.missing->count(Domain::f32) != 0 || (cuts.settings_of != nullptr && cuts.settings_of[feature] != 0));
}

/// Whether the value is NaN, or one of the table's or the feature's missing values.
QUANTBIN_PORTABLE inline bool is_missing_in(const CutsView& cuts, std::uint32_t feature, Scalar value) {
  const auto holds = [&](std::uint64_t key, Domain domain) {
    return cuts.missing->holds(key, domain) ||
           (cuts.settings_of != nullptr && cuts.settings[cuts.settings_of[feature]].missing.holds(key, domain));
  };
  return holds(value.key, value.domain) ||
         (may_round_to_missing(cuts, feature, value.domain) && holds(nearest_float(value.key), Domain::f32));
}

QUANTBIN_PORTABLE inline bool uses_float_cuts(const CutsView& cuts, std::uint32_t feature, Domain domain) {
  return cuts.float_cuts != nullptr && domain == Domain::f32 && cuts.types[feature].domain == Domain::f64 &&
         cuts.types[feature].kind == FeatureKind::numeric;
}

/// Whether values of this domain are times that must be rounded to meet the feature's. Times are doubles only where a
/// table had one too far off for 64 bits of nanoseconds, and its other times were then rounded too.
QUANTBIN_PORTABLE inline bool rounds_times(const CutsView& cuts, std::uint32_t feature, Domain domain) {
  return domain == Domain::i64 && cuts.types[feature].domain == Domain::f64 &&
         time_kind_of(cuts, feature) != TimeKind::none;
}

/// The key of the double that is nearest to a 64-bit integer.
QUANTBIN_PORTABLE inline std::uint64_t nearest_double(std::uint64_t integer_key) {
  return to_key(static_cast<double>(from_key<std::int64_t>(integer_key)));
}

/// Sets `key` to the least of `domain` that falls in this bin or a later one; false if there is none. The bin is not
/// the feature's first. The keys of a feature's bins never fall, and are what every kernel and export searches.
QUANTBIN_PORTABLE inline bool cut_key(const CutsView& cuts, std::uint32_t feature, std::uint32_t bin, Domain domain,
                                      std::uint64_t& key) {
  const std::uint32_t at = cuts.offsets[feature] + bin;
  const Domain own = cuts.types[feature].domain;
  if (cuts.by_value) return cross_up(cuts.lower[at], own, domain, key);
  if (rounds_times(cuts, feature, domain)) {
    const auto reaches = [&](std::uint64_t integer_key) { return nearest_double(integer_key) >= cuts.lower[at]; };
    key = first_where(lowest_key(domain), highest_key(domain), reaches);
    return reaches(key);
  }
  if (!uses_float_cuts(cuts, feature, domain)) return meet_up(cuts.lower[at], own, domain, key);
  key = cuts.float_cuts[at];
  return true;
}

/// `CutsView::bin_of_present` for a value whose cut or category, if any, is among the bins from `first` up to `last`.
QUANTBIN_PORTABLE inline std::uint32_t bin_among(const CutsView& cuts, std::uint32_t feature, Scalar value,
                                                 std::uint32_t first, std::uint32_t last) {
  if (cuts.bins(feature) == 0) return missing_bin;
  if (rounds_times(cuts, feature, value.domain)) value = {nearest_double(value.key), Domain::f64};
  const FeatureType type = cuts.types[feature];
  const Crossing at =
      cuts.by_value ? cross(value.key, value.domain, type.domain) : meet(value.key, value.domain, type.domain);
  const std::uint64_t* keys = cuts.lower + cuts.offsets[feature];
  const std::uint32_t rising = cuts.bins(feature) - (cuts.pooled(feature) ? 1 : 0);
  const auto is_above = [&](std::uint64_t bin) { return at.below || keys[bin] > at.key; };
  auto bin = static_cast<std::uint32_t>(first_where(first + 1, last < rising ? last : rising, is_above) - 1);
  if (type.kind == FeatureKind::categorical) {
    if (is_same_number(value, {keys[bin], type.domain})) return bin;
    return cuts.pooled(feature) ? rising : missing_bin;
  }
  // A float32 that is a cut's nearest may still belong below it.
  if (uses_float_cuts(cuts, feature, value.domain)) {
    while (bin > first && cuts.float_cuts[cuts.offsets[feature] + bin] > value.key) --bin;
  }
  return bin;
}

#ifndef __CUDACC__
/// `amount` if the condition holds, or else 0, without the branch that compilers would make of that.
inline std::uint64_t amount_if(bool condition, std::uint64_t amount) {
  auto mask = -static_cast<std::uint64_t>(condition);
  asm("" : "+r"(mask));
  return amount & mask;
}

/// Bins `Count` features from `first`. Their binary searches go in step, so that their loads overlap.
template <std::uint32_t Count, class ValueOf>
void bin_together(const CutsView& cuts, std::uint32_t first, const ValueOf& value_of, std::uint32_t* out) {
  // NOLINTBEGIN(*-avoid-c-arrays)
  std::uint64_t keys[Count];
  const std::uint64_t* at[Count];
  // NOLINTEND(*-avoid-c-arrays)
  const std::uint32_t* offsets = cuts.offsets + first;
  const std::uint64_t* lower = cuts.lower;
  std::uint32_t any_bits = 0;  // Of each feature's last bin.
  std::uint32_t all_bits = ~0U;
#pragma GCC unroll 8
  for (std::uint32_t i = 0; i < Count; ++i) {
    const Scalar value = value_of(first + i);
    const FeatureType type = cuts.types[first + i];
    keys[i] = value.key;
    if (type.domain != value.domain || type.kind != FeatureKind::numeric) [[unlikely]] {
      const Crossing crossed = value.is_nan() ? Crossing{} : meet(value.key, value.domain, type.domain);
      keys[i] = crossed.key;
      if (crossed.below || type.kind != FeatureKind::numeric || may_round_to_missing(cuts, first + i, value.domain) ||
          uses_float_cuts(cuts, first + i, value.domain) || rounds_times(cuts, first + i, value.domain)) {
        for (std::uint32_t f = first; f < first + Count; ++f) out[f] = cuts.bin(f, value_of(f));
        return;
      }
    }
    at[i] = lower + offsets[i];
    any_bits |= offsets[i + 1] - offsets[i] - 1;
    all_bits &= offsets[i + 1] - offsets[i] - 1;
    out[first + i] = cuts.missing->holds(value.key, value.domain) ? missing_bin : 0;
  }
  // No step can leave a feature if all have the same power of two of bins.
  const std::uint64_t reach = std::uint64_t{1} << bit_width(any_bits);
  for (std::uint64_t step = reach / 2; step != 0 && all_bits == reach - 1; step /= 2) {
#pragma GCC unroll 8
    for (std::uint32_t i = 0; i < Count; ++i) at[i] += amount_if(at[i][step] <= keys[i], step);
  }
  for (std::uint64_t step = reach / 2; step != 0 && all_bits != reach - 1; step /= 2) {
#pragma GCC unroll 8
    for (std::uint32_t i = 0; i < Count; ++i) {
      const auto left = static_cast<std::uint64_t>(lower + offsets[i + 1] - 1 - at[i]);
      const std::uint64_t own_step = step < left ? step : left;
      at[i] += amount_if(at[i][own_step] <= keys[i], own_step);
    }
  }
#pragma GCC unroll 8
  for (std::uint32_t i = 0; i < Count; ++i) out[first + i] |= static_cast<std::uint32_t>(at[i] - lower) - offsets[i];
}
#endif

/// Writes the bin of `value_of(feature)` for every feature. `features` is the cuts' own number, which a caller may know
/// at compile time.
template <class ValueOf>
QUANTBIN_PORTABLE void bin_values(const CutsView& cuts, std::uint32_t features, const ValueOf& value_of,
                                  std::uint32_t* out) {
  std::uint32_t feature = 0;
#ifdef __CUDACC__
  for (; feature < features; ++feature) out[feature] = cuts.bin(feature, value_of(feature));
#else
  for (; feature + 8 <= features; feature += 8) bin_together<8>(cuts, feature, value_of, out);
  for (; feature + 3 <= features; feature += 3) bin_together<3>(cuts, feature, value_of, out);
  for (; feature < features; ++feature) bin_together<1>(cuts, feature, value_of, out);
  for (feature = 0; cuts.settings_of != nullptr && feature < features; ++feature) {
    if (cuts.settings_of[feature] != 0) out[feature] = cuts.bin(feature, value_of(feature));
  }
#endif
}

}  // namespace detail
}  // namespace quantbin
