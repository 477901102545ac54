#pragma once

// Conversions between layouts in host memory. `absent` is always what an absent cell means under the cuts.

#include <cstddef>
#include <cstdint>
#include <quantbin/api/ellpack_view.hpp>
#include <quantbin/api/layout_views.hpp>
#include <quantbin/api/policy.hpp>
#include <quantbin/host/host.hpp>

namespace quantbin::detail {

/// The memory of a gradient index; `GradientIndexView` says what it holds. Widths follow from the cuts.
struct GradientIndexParts {
  IndexLayout layout = IndexLayout::dense;
  Buffer<std::byte, Host> bins{Host()};
  Buffer<std::uint64_t, Host> row_offsets{Host()};  ///< Empty if dense.
  Buffer<std::uint32_t, Host> missing{Host()};      ///< Empty, or a bit for each slot.
  Buffer<std::uint64_t, Host> hits{Host()};
  Buffer<std::uint32_t, Host> words{
      Host()};  ///< Those of an ELLPACK page, if they start with the bins, which are then empty.
};

/// The memory of a column matrix; `ColumnMatrixView` says what it holds. Widths follow from the cuts and rows.
struct ColumnMatrixParts {
  Buffer<std::uint64_t, Host> slot_offsets{Host()};
  Buffer<std::byte, Host> bins{Host()};
  Buffer<std::uint32_t, Host> missing{Host()};  ///< Empty, or a bit for each slot.
  Buffer<std::uint64_t, Host> row_id_offsets{Host()};
  Buffer<std::byte, Host> row_ids{Host()};
};

/// The index is sparse only if that makes it smaller. It takes the page's `words`, if those are given and need no
/// change.
GradientIndexParts make_gradient_index(const Host& policy, const EllpackView& page, Absent absent,
                                       Buffer<std::uint32_t, Host>* words = nullptr);

/// A column is sparse if less than `sparse_threshold` of its cells differ from an absent one.
ColumnMatrixParts make_column_matrix(const Host& policy, const GradientIndexView& index, Absent absent,
                                     double sparse_threshold);

/// The words of an ELLPACK page in a format that holds the index's rows.
Buffer<std::uint32_t, Host> make_ellpack_words(const Host& policy, const GradientIndexView& index, Absent absent,
                                               const EllpackFormat& format);

}  // namespace quantbin::detail
