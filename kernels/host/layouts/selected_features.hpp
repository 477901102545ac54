#pragma once

#include <cstdint>
#include <quantbin/api/ellpack_view.hpp>
#include <quantbin/api/policy.hpp>
#include <quantbin/host/host.hpp>
#include <span>

namespace quantbin::detail {

/// Some of a page's features, in any order. The cost follows the cells of a sparse page, and the selected ones of a
/// dense page.
struct SelectedFeatures {
  EllpackView page;
  std::span<const std::uint32_t> features;
  std::span<const std::uint32_t> place_of;  ///< For each of the page's: its place in `features`, or `missing_bin`.

  /// In stored cells.
  [[nodiscard]] std::uint64_t longest_row() const;

  /// Their words, under the selection's `cuts` and in a format that holds them.
  [[nodiscard]] Buffer<std::uint32_t, Host> pack(const Host& policy, const CutsView& cuts,
                                                 const EllpackFormat& format) const;
};

}  // namespace quantbin::detail
