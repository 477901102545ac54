#include <algorithm>
#include <array>
#include <bit>
#include <quantbin/algebra/row_values.hpp>
#include <quantbin/algebra/weight_range.hpp>
#include <quantbin/api/slice.hpp>
#include <quantbin/host/read/find_row.hpp>
#include <quantbin/host/read/fingerprint.hpp>
#include <quantbin/host/read/tile.hpp>

namespace quantbin::host {
namespace {

using detail::SparseShape;
using Fault = SparseShape::Fault;

constexpr std::uint64_t task_cells = std::uint64_t{1} << 16U;

/// The usual case, in which the indices of each row rise. It checks all the rows at once, since they may be short.
bool rise_in_range(const ArrayView& indices, std::span<const std::uint64_t> offsets, std::uint64_t cols) {
  const std::size_t width = detail::size_of(indices.type);
  if (width < 4 || indices.stride != static_cast<std::int64_t>(width)) return false;
  return visit_key(width == 8, [&]<class Index>(Index) {
    const std::byte* first = indices.address(offsets.front());
    const Falls<Index> falls = count_falls<Index>(first, offsets.back() - offsets.front());
    return falls.greatest < cols && rows_rise(first, offsets, falls);
  });
}

struct RowChecker {
  explicit RowChecker(const Host& policy) : offsets(policy), indices(policy) {}

  /// Negative offsets and indices wrap to values that are out of range.
  SparseShape check(const BatchView& batch, std::uint64_t first_row, std::size_t rows) {
    SparseShape shape;
    load_integers(batch.sparse.offsets, first_row, rows + 1, offsets.ensure(rows + 1));
    const std::span<const std::uint64_t> all(offsets.data(), rows + 1);
    // An offset that falls makes a difference that wraps round, or is out of range itself.
    std::uint64_t farthest = all[0];
    for (std::size_t row = 0; row < rows; ++row) {
      shape.longest_row = std::max(shape.longest_row, all[row + 1] - all[row]);
      farthest = std::max(farthest, all[row + 1]);
    }
    if (std::max(farthest, shape.longest_row) <= batch.sparse.indices.size &&
        rise_in_range(batch.sparse.indices, all, batch.cols)) {
      return shape;
    }
    for (std::size_t row = 0; row < rows; ++row) {
      const std::uint64_t first = all[row];
      const std::uint64_t last = all[row + 1];
      const Fault fault =
          last < first || last > batch.sparse.indices.size ? Fault::offsets : check_indices(batch, first, last - first);
      if (fault != Fault::none) return {0, fault, first_row + row};
    }
    return shape;
  }

  Fault check_indices(const BatchView& batch, std::uint64_t first, std::size_t count) {
    if (count == 0) return Fault::none;
    const std::span row(indices.ensure(count), count);
    load_integers(batch.sparse.indices, first, count, row.data());
    std::ranges::sort(row);
    if (std::ranges::adjacent_find(row) != row.end()) return Fault::repeated_index;
    return row.back() < batch.cols ? Fault::none : Fault::index_range;
  }

  Buffer<std::uint64_t, Host> offsets;
  Buffer<std::uint64_t, Host> indices;
};

}  // namespace

}  // namespace quantbin::host

namespace quantbin::detail {

using namespace host;

template <>
SparseShape BatchLoader<Host>::sparse_shape(const BatchView& batch) const {
  const std::uint64_t row_entries = batch.sparse.indices.size / std::max<std::uint64_t>(batch.rows, 1);
  const RowBlocks blocks(batch.rows, std::clamp<std::uint64_t>(row_entries, 8, 128), task_cells / 2);
  std::vector<SparseShape> shapes(blocks.count());
  PerThread<RowChecker>(policy_).parallel_for(blocks.count(), [&](std::size_t block, RowChecker& checker) {
    shapes[block] = checker.check(batch, blocks.first(block), blocks.size(block));
  });
  SparseShape whole;
  for (const SparseShape& shape : shapes) {
    if (shape.fault != Fault::none) return shape;
    whole.longest_row = std::max(whole.longest_row, shape.longest_row);
  }
  return whole;
}

template <>
std::optional<std::uint64_t> BatchLoader<Host>::first_bad_weight(const BatchView& batch) const {
  const RowData& data = batch.row_data;
  // No product of two such factors overflows.
  if (are_within(policy_, data.weights, 0, 1e150) && are_within(policy_, data.hessians, 0, 1e150)) return std::nullopt;
  return find_row(policy_, batch.rows, HasBadWeight{data.weights, data.hessians});
}

template <>
WeightRange BatchLoader<Host>::weight_range(const BatchView& batch) const {
  if (!batch.weighted()) return WeightRange::of(batch.rows == 0 ? 0 : 1);
  const RowBlocks blocks(batch.rows, 1, task_cells);
  std::vector<WeightRange> ranges(blocks.count());
  policy_.parallel_for(blocks.count(), [&](std::size_t block, unsigned) {
    WeightRange range;
    std::array<double, 1024> weights;  // NOLINT(*-member-init)
    for (std::size_t done = 0; done < blocks.size(block); done += weights.size()) {
      const std::span some(weights.data(), std::min(weights.size(), blocks.size(block) - done));
      load_weights(batch.row_data, blocks.first(block) + done, some);
      range.include(range_of_weights(some));
    }
    ranges[block] = range;
  });
  WeightRange whole;
  for (const WeightRange& range : ranges) whole.include(range);
  return whole;
}

template <>
MemorySpace BatchLoader<Host>::space_of(const BatchView& batch, const ArrayView& /*part*/) const {
  return batch.space;
}

template <>
void BatchLoader<Host>::upload(const BatchView& batch, UploadedBatch<Host>& to) const {
  to.view = batch;
}

template <>
std::size_t BatchLoader<Host>::cache_bytes() const {
  return 0;
}

template <>
std::uint64_t BatchLoader<Host>::fingerprint(const BatchView& batch, std::uint64_t first_row,
                                             const MissingKeys& missing) const {
  std::uint64_t total = 0;
  sweep_fingerprint(policy_, batch, batch.rows, missing, BatchFingerprint({&total, first_row}, batch));
  return total;
}

// Slices bound the time between progress reports, and a sparse batch's scratch memory. That may grow with the columns,
// as insert buffers do anyway.
template <>
void BatchLoader<Host>::feed(const BatchView& batch, FunctionRef<void(const BatchView&)> consume) const {
  const bool sparse = batch.layout == BatchLayout::sparse;
  constexpr std::uint64_t most_cells = std::uint64_t{1} << 27U;
  RowBlocks slices(batch, sparse ? std::clamp(batch.cols << 14U, most_cells / 8, most_cells) : most_cells);
  if (!sparse) slices.block_rows = std::bit_floor(std::max(slices.block_rows, std::uint64_t{1} << 18U));
  if (slices.count() == 1) return consume(batch);
  std::vector<ColumnView> columns;
  for (std::size_t slice = 0; slice < slices.count(); ++slice) {
    consume(slice_rows(batch, slices.first(slice), slices.size(slice), columns));
  }
}

}  // namespace quantbin::detail
