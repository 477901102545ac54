#pragma once

#include <cstdint>
#include <stdexcept>

namespace quantbin {

/// The base of every exception that quantbin throws itself.
struct Error : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// The table is malformed, or differs between passes.
struct DataError : Error {
  using Error::Error;
};

/// An option or argument is invalid whatever the data.
struct UsageError : Error {
  using Error::Error;
};

/// One of the limits below, or a memory budget, was crossed.
struct LimitError : Error {
  using Error::Error;
};

/// Stored bytes are damaged, truncated, or from a newer version.
struct FormatError : Error {
  using Error::Error;
};

/// A file could not be opened, read or written.
struct IoError : Error {
  using Error::Error;
};

/// There is no usable GPU, or a CUDA call failed.
struct DeviceError : Error {
  using Error::Error;
};

/// The caller's stop token was triggered.
struct Cancelled : Error {
  using Error::Error;
};

inline constexpr std::uint64_t max_features = std::uint64_t{1} << 26U;
inline constexpr std::uint64_t max_categories = std::uint64_t{1} << 24U;  ///< In one feature.
inline constexpr std::uint64_t max_total_bins = 0xffff'ffffU;
inline constexpr std::uint32_t largest_max_bin = 65'536;

}  // namespace quantbin
