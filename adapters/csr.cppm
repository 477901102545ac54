module;
#include <concepts>
#include <cstdint>
#include <quantbin/api/source.hpp>
#include <ranges>

export module quantbin.adapters:csr;

export namespace quantbin {

template <class R>
concept IndexArray = BorrowedArray<R> && std::integral<std::ranges::range_value_t<R>>;

/// Compressed sparse rows: row r holds entries offsets[r] to offsets[r + 1] of `indices` and `values`.
/// A row's indices may come in any order but may not repeat. They are checked when the table is read.
template <IndexArray Offsets, IndexArray Indices, BorrowedArray Values>
  requires Element<std::ranges::range_value_t<Values>>
[[nodiscard]] TypedBatch<BatchLayout::sparse> csr(Offsets&& offsets, Indices&& indices, Values&& values,
                                                  std::uint64_t cols) {
  const SparseView cells{ArrayView::of(offsets), ArrayView::of(indices), ArrayView::of(values)};
  return TypedBatch<BatchLayout::sparse>(
      {.rows = cells.offsets.empty() ? 0 : cells.offsets.size - 1, .cols = cols, .sparse = cells});
}

}  // namespace quantbin
