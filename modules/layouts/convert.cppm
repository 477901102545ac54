module;
#include <cstdint>
#include <quantbin/host/operations.hpp>

/// Every conversion keeps each cell's bin and the page's extent, and gives the same bytes for any thread count.
export module quantbin.layouts:convert;

import quantbin.core;
import quantbin.policies;
import quantbin.pages;
import :gradient_index;
import :column_matrix;

export namespace quantbin {

struct ColumnMatrixOptions {
  /// From 0 to 1. A column is sparse if less than this share of its cells differ from an absent one.
  double sparse_threshold = 0.2;

  bool operator==(const ColumnMatrixOptions&) const = default;
};

/// The index is sparse only if that makes it smaller. It is made with the threads and memory of `host`.
[[nodiscard]] GradientIndex to_gradient_index(const Ellpack<Host>& page, const Host& host);

/// With the page's own policy if that is the host's. A device page is first copied to the host.
template <DevicePolicy P>
[[nodiscard]] GradientIndex to_gradient_index(const Ellpack<P>& page) {
  if constexpr (P::space == MemorySpace::host) {
    return to_gradient_index(page, page.policy());
  } else {
    return to_gradient_index(page.to(Host()));
  }
}

/// A dense index gives a dense page.
[[nodiscard]] Ellpack<Host> to_ellpack(const GradientIndex& index);

/// Packs on the host, then copies to the policy's memory and waits.
template <DevicePolicy P>
[[nodiscard]] Ellpack<P> to_ellpack(const GradientIndex& index, const P& policy) {
  return to_ellpack(index).to(policy);
}

[[nodiscard]] ColumnMatrix to_column_matrix(const GradientIndex& index, ColumnMatrixOptions options = {});

namespace detail {

/// The cells that are not missing.
std::uint64_t count_present(const Ellpack<Host>& page);

}  // namespace detail
}  // namespace quantbin
