#include <algorithm>
#include <atomic>
#include <bit>
#include <functional>
#include <quantbin/api/slice.hpp>
#include <quantbin/host/operations.hpp>
#include <quantbin/host/tile.hpp>

namespace quantbin::host {
namespace {

using detail::SparseShape;
using Fault = SparseShape::Fault;

constexpr std::uint64_t task_cells = std::uint64_t{1} << 16U;

struct RowChecker {
  explicit RowChecker(const Host& policy) : offsets(policy), indices(policy) {}

  /// Negative offsets and indices wrap to values that are out of range.
  SparseShape check(const BatchView& batch, std::uint64_t first_row, std::size_t rows) {
    SparseShape shape;
    load_integers(batch.sparse.offsets, first_row, rows + 1, offsets.ensure(rows + 1));
    for (std::size_t row = 0; row < rows; ++row) {
      const std::uint64_t first = offsets.data()[row];
      const std::uint64_t last = offsets.data()[row + 1];
      const Fault fault =
          last < first || last > batch.sparse.indices.size ? Fault::offsets : check_indices(batch, first, last - first);
      if (fault != Fault::none) return {0, fault, first_row + row};
      shape.longest_row = std::max(shape.longest_row, last - first);
    }
    return shape;
  }

  Fault check_indices(const BatchView& batch, std::uint64_t first, std::size_t count) {
    if (count == 0) return Fault::none;
    const std::span row(indices.ensure(count), count);
    load_integers(batch.sparse.indices, first, count, row.data());
    if (std::ranges::adjacent_find(row, std::greater_equal()) != row.end()) {
      std::ranges::sort(row);
      if (std::ranges::adjacent_find(row) != row.end()) return Fault::repeated_index;
    }
    return row.back() < batch.cols ? Fault::none : Fault::index_range;
  }

  Buffer<std::uint64_t, Host> offsets;
  Buffer<std::uint64_t, Host> indices;
};

struct Printer {
  explicit Printer(const Host& policy) : tiles(policy), sparse(policy), row_prints(policy) {}

  std::uint64_t dense_print(const BatchView& batch, TileRange range, std::uint64_t base_row,
                            const detail::MissingKeys& missing) {
    std::uint64_t* prints = row_prints.ensure(range.rows);
    for (std::size_t i = 0; i < range.rows; ++i) prints[i] = detail::row_print(base_row + range.first_row + i);
    std::uint64_t total = 0;
    tiles.read(batch, range, missing, [&](std::uint64_t col, std::uint64_t row, auto keys, std::size_t absent) {
      const ColumnView column = batch.column(col);
      std::uint64_t sum = 0;
      for (std::size_t i = 0; i < keys.size(); ++i) {
        if (absent != 0 && is_missing(keys[i], column, row + i, missing)) continue;
        sum += detail::cell_print(keys[i]) * prints[row - range.first_row + i];
      }
      total += sum * detail::column_print(col);
    });
    return total;
  }

  template <class Key>
  [[nodiscard]] std::uint64_t sparse_print(std::size_t rows, std::uint64_t first_row) const {
    std::uint64_t total = 0;
    for (std::size_t row = 0; row < rows; ++row) {
      std::uint64_t sum = 0;
      for (std::size_t i = sparse.row_start(row); i < sparse.row_start(row + 1); ++i) {
        if (sparse.is_missing<Key>(i)) continue;
        sum += detail::cell_print(sparse.keys<Key>()[i]) * detail::column_print(sparse.features()[i]);
      }
      total += sum * detail::row_print(first_row + row);
    }
    return total;
  }

  TileReader tiles;
  SparseReader sparse;
  Buffer<std::uint64_t, Host> row_prints;
};

}  // namespace

SparseShape Intake::sparse_shape(const BatchView& batch) const {
  const RowBlocks blocks(batch.rows, 1, 4096);
  std::vector<SparseShape> shapes(blocks.count());
  PerWorker<RowChecker>(policy_).parallel_for(blocks.count(), [&](std::size_t block, RowChecker& checker) {
    shapes[block] = checker.check(batch, blocks.first(block), blocks.size(block));
  });
  SparseShape whole;
  for (const SparseShape& shape : shapes) {
    if (shape.fault != Fault::none) return shape;
    whole.longest_row = std::max(whole.longest_row, shape.longest_row);
  }
  return whole;
}

std::optional<std::uint64_t> Intake::first_bad_weight(const BatchView& batch) const {
  const RowBlocks blocks(batch.rows, 1, task_cells);
  std::vector<std::uint64_t> firsts(blocks.count() + 1, batch.rows);
  policy_.parallel_for(blocks.count(), [&](std::size_t block, unsigned) {
    for (std::uint64_t row = blocks.first(block) + blocks.size(block); row-- > blocks.first(block);) {
      if (!(detail::row_weight(batch.row_data.weights, batch.row_data.hessians, row) >= 0)) firsts[block] = row;
    }
  });
  const std::uint64_t first = std::ranges::min(firsts);
  return first == batch.rows ? std::nullopt : std::optional(first);
}

std::uint64_t Intake::fingerprint(const BatchView& batch, std::uint64_t first_row,
                                  const detail::MissingKeys& missing) const {
  const RowBlocks blocks(batch, task_cells);
  std::atomic<std::uint64_t> total = 0;
  PerWorker<Printer>(policy_).parallel_for(blocks.count(), [&](std::size_t block, Printer& printer) {
    const TileRange range{blocks.first(block), blocks.size(block), 0, batch.cols};
    if (batch.layout != BatchLayout::sparse) {
      total += printer.dense_print(batch, range, first_row, missing);
      return;
    }
    printer.sparse.load(batch, range.first_row, range.rows, missing);
    total += visit_key(batch.domain(0), [&]<class Key>(Key) {
      return printer.sparse_print<Key>(range.rows, first_row + range.first_row);
    });
  });
  return total;
}

// Slices bound the time between progress reports, and a sparse batch's scratch memory.
void Intake::feed(const BatchView& batch, detail::FunctionRef<void(const BatchView&)> consume) {
  const bool sparse = batch.layout == BatchLayout::sparse;
  RowBlocks slices(batch, std::uint64_t{1} << (sparse ? 24U : 27U));
  if (!sparse) slices.block_rows = std::bit_floor(std::max(slices.block_rows, std::uint64_t{1} << 18U));
  if (slices.count() == 1) return consume(batch);
  std::vector<ColumnView> columns;
  for (std::size_t slice = 0; slice < slices.count(); ++slice) {
    consume(detail::slice_rows(batch, slices.first(slice), slices.size(slice), columns));
  }
}

}  // namespace quantbin::host
