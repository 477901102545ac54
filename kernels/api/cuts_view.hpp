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

/// Cuts for host or device code. Trivially copyable; no call allocates, throws or writes.
struct CutsView {
  std::uint32_t features = 0;
  const std::uint32_t* offsets = nullptr;  ///< Feature f owns global bins offsets[f] to offsets[f + 1].
  const FeatureType* types = nullptr;
  const std::uint64_t* lower = nullptr;  ///< Per global bin: its cut or category; unused for a first numeric bin.
  const std::uint64_t* representatives = nullptr;  ///< Per global bin.
  const detail::MissingKeys* missing = nullptr;    ///< Not part of the API.

  [[nodiscard]] QUANTBIN_PORTABLE std::uint32_t bins(std::uint32_t feature) const {
    return offsets[feature + 1] - offsets[feature];
  }

  /// The feature's bin for a value of any type, or `missing_bin`.
  [[nodiscard]] QUANTBIN_PORTABLE std::uint32_t bin(std::uint32_t feature, Scalar value) const {
    if (!types[feature].text && missing->holds(value.key, value.domain)) return missing_bin;
    return bin_of_present(feature, value);
  }

  /// As `bin`, for a value known not to be missing.
  [[nodiscard]] QUANTBIN_PORTABLE std::uint32_t bin_of_present(std::uint32_t feature, Scalar value) const {
    if (bins(feature) == 0) return missing_bin;
    const detail::Crossing at = detail::cross(value.key, value.domain, types[feature].domain);
    const std::uint64_t* keys = lower + offsets[feature];
    const std::uint64_t above =
        at.below ? 1 : detail::first_where(1, bins(feature), [&](std::uint64_t i) { return keys[i] > at.key; });
    const bool unseen = types[feature].kind == FeatureKind::categorical && !(at.exact && keys[above - 1] == at.key);
    return unseen ? missing_bin : static_cast<std::uint32_t>(above - 1);
  }

  /// Bins `features` values of one row.
  template <Quantizable T>
  QUANTBIN_PORTABLE void bin_row(const T* values, std::uint32_t* out) const {
    for (std::uint32_t feature = 0; feature < features; ++feature) out[feature] = bin(feature, values[feature]);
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

}  // namespace quantbin
