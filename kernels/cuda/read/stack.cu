// Makes one matrix of many short ones.

#include <quantbin/algebra/sorted_run.hpp>
#include <quantbin/api/layout_views.hpp>
#include <quantbin/api/operations.hpp>
#include <quantbin/cuda/runtime/alignment.hpp>
#include <quantbin/cuda/runtime/block_team.cuh>
#include <quantbin/cuda/runtime/stager.hpp>

namespace quantbin::gpu {
namespace {

struct StackedPart {
  const std::byte* data;
  std::int64_t row_stride;
  std::int64_t column_stride;
  std::uint32_t first_cell;
  std::uint32_t end_cell;
};

/// A block writes consecutive cells, row-major.
template <class Word>
struct StackCells {
  static constexpr std::uint64_t block_cells = 16 * block_threads;

  const StackedPart* parts;
  std::uint64_t part_count;
  std::uint32_t columns;
  Word* out;

  __device__ void operator()(BlockTeam team, std::uint64_t block) const {
    const std::uint64_t last = min((block + 1) * block_cells, std::uint64_t{parts[part_count - 1].end_cell});
    std::uint64_t at = 0;
    for (std::uint64_t cell = block * block_cells + team.member(); cell < last;) {
      at = detail::gallop(at, part_count, [&](std::uint64_t i) { return parts[i].end_cell > cell; });
      const StackedPart part = parts[at];
#pragma unroll 4
      for (const std::uint64_t end = min(last, std::uint64_t{part.end_cell}); cell < end; cell += BlockTeam::size) {
        const auto own = static_cast<std::uint32_t>(cell - part.first_cell);
        out[cell] = __ldg(reinterpret_cast<const Word*>(part.data + own / columns * part.row_stride +
                                                        own % columns * part.column_stride));
      }
    }
  }
};

void stack_on_device(const Cuda& policy, std::span<const MatrixView> parts, std::byte* to) {
  const auto columns = static_cast<std::uint32_t>(parts.front().columns);
  std::vector<StackedPart> listed;
  std::uint32_t cells = 0;
  for (const MatrixView& part : parts) {
    const ArrayView& first = part.first_column;
    check_alignment(first, part.column_stride);
    const auto end = static_cast<std::uint32_t>(cells + first.size * columns);
    listed.push_back({first.address(0), first.stride, part.column_stride, std::exchange(cells, end), end});
  }
  const DeviceBuffer<StackedPart> resident = upload<StackedPart>(policy, listed);
  detail::visit_width(static_cast<std::uint32_t>(detail::size_of(parts.front().first_column.type)), [&](auto zero) {
    using Word = decltype(zero);
    for_each_team(policy, detail::divide_up(cells, StackCells<Word>::block_cells),
                  StackCells<Word>{resident.data(), listed.size(), columns, reinterpret_cast<Word*>(to)});
  });
  policy.wait();
}

/// Row-major if `by_rows`, for which each row's cells must be next to each other, and otherwise column-major.
void stack_from_host(const Cuda& policy, std::span<const MatrixView> parts, bool by_rows, std::byte* to) {
  const std::uint64_t columns = parts.front().columns;
  const std::size_t width = detail::size_of(parts.front().first_column.type) * (by_rows ? columns : 1);
  const DeviceScope scope(policy);
  Stager stager(policy);
  for (std::uint64_t col = 0; col < (by_rows ? 1 : columns); ++col) {
    for (const MatrixView& part : parts) {
      const ArrayView cells = part.column(col);
      stager.copy(to, {cells.data, cells.size, width, cells.stride});
      to += cells.size * width;
    }
  }
  stager.flush();
}

}  // namespace
}  // namespace quantbin::gpu

namespace quantbin::detail {

template <>
MatrixView DeviceOperations<Cuda>::stack(const Cuda& policy, std::span<const MatrixView> parts, MemorySpace space,
                                         std::byte* to) {
  const ElementType type = parts.front().first_column.type;
  const auto size = static_cast<std::int64_t>(size_of(type));
  const std::uint64_t columns = parts.front().columns;
  std::uint64_t rows = 0;
  bool by_rows = true;
  for (const MatrixView& part : parts) {
    rows += part.first_column.size;
    by_rows = by_rows && (space == MemorySpace::device || part.column_stride == size);
  }
  space == MemorySpace::device ? gpu::stack_on_device(policy, parts, to)
                               : gpu::stack_from_host(policy, parts, by_rows, to);
  if (by_rows) return {{to, rows, size * static_cast<std::int64_t>(columns), type}, columns, size};
  return {{to, rows, size, type}, columns, size * static_cast<std::int64_t>(rows)};
}

}  // namespace quantbin::detail
