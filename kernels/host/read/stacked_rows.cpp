#include <cstring>
#include <quantbin/host/read/stacked_rows.hpp>
#include <quantbin/host/read/tile.hpp>

namespace quantbin::host {
namespace {

/// What is contiguous in every chunk.
struct Contiguous {
  bool rows = true;
  bool columns = true;
};

/// Neither, unless the range's rows are in short chunks that are all matrices of one type.
Contiguous worth_stacking(const ChunkedBatch& batch, TileRange range) {
  if (batch.chunks() <= 2) return {false, false};
  const ElementType type = batch.front().dense.first_column.type;
  const auto cell_bytes = static_cast<std::int64_t>(detail::size_of(type));
  std::size_t chunks = 0;
  Contiguous all;
  batch.for_each_chunk(range.first_row, range.rows, [&](ChunkRows chunk) {
    const MatrixView& cells = chunk.batch->dense;
    const bool alike = chunk.batch->layout == BatchLayout::dense && cells.first_column.type == type;
    all.rows = all.rows && alike && cells.column_stride == cell_bytes;
    all.columns = all.columns && alike && (chunk.count == 1 || cells.first_column.stride == cell_bytes);
    ++chunks;
  });
  return chunks > 2 && range.rows < chunks * StackedRows::long_chunk_rows ? all : Contiguous{false, false};
}

void copy_lines(std::byte* to, std::size_t to_pitch, const std::byte* from, std::int64_t from_pitch, std::size_t lines,
                std::size_t bytes) {
  for (std::size_t line = 0; line < lines; ++line) {
    const std::byte* own = from + static_cast<std::int64_t>(line) * from_pitch;
    __builtin_prefetch(own + bytes + 64, 0, 2);  // The next tile's, if the lines are rows.
    std::memcpy(to + line * to_pitch, own, bytes);
  }
}

}  // namespace

void StackedRows::for_each_part(const ChunkedBatch& batch, TileRange range, Visit visit) {
  const ElementType type = batch.front().dense.first_column.type;
  const std::size_t cell_bytes = detail::size_of(type);
  const Contiguous contiguous = worth_stacking(batch, range);
  const bool by_column = !contiguous.rows;
  if (by_column && !contiguous.columns) {
    return batch.for_each_chunk(range.first_row, range.rows, [&](ChunkRows chunk) {
      visit(*chunk.batch, {chunk.first, chunk.count, range.first_col, range.cols}, chunk.first_of_all);
    });
  }
  const RowBlocks bands(range.rows, 1, TileReader::piece_rows);
  const RowBlocks groups(range.cols, 1, TileReader::tile_cols);
  for (std::size_t at = 0; at < bands.count() * groups.count(); ++at) {
    const std::size_t band = at / groups.count();
    const std::size_t group = at % groups.count();
    const std::uint64_t first_row = range.first_row + bands.first(band);
    const TileRange tile{0, bands.size(band), range.first_col + groups.first(group), groups.size(group)};
    const std::size_t row_step = by_column ? cell_bytes : tile.cols * cell_bytes;
    const std::size_t col_step = by_column ? column_pitch(tile.rows * cell_bytes) : cell_bytes;
    std::byte* copy = cells_.ensure(by_column ? tile.cols * col_step : tile.rows * row_step);
    batch.for_each_chunk(first_row, tile.rows, [&](ChunkRows chunk) {
      const MatrixView& cells = chunk.batch->dense;
      const std::byte* from = cells.column(tile.first_col).address(chunk.first);
      std::byte* to = copy + (chunk.first_of_all - first_row) * row_step;
      by_column ? copy_lines(to, col_step, from, cells.column_stride, tile.cols, chunk.count * cell_bytes)
                : copy_lines(to, row_step, from, cells.first_column.stride, chunk.count, row_step);
    });
    // Where column 0 would be. No earlier column than the tile's is read.
    const auto* corner = reinterpret_cast<const void*>(  // NOLINT(performance-no-int-to-ptr)
        reinterpret_cast<std::uintptr_t>(copy) - tile.first_col * col_step);
    const MatrixView stacked{{corner, tile.rows, static_cast<std::int64_t>(row_step), type},
                             batch.cols(),
                             static_cast<std::int64_t>(col_step)};
    visit({.rows = tile.rows, .cols = batch.cols(), .dense = stacked}, tile, first_row);
  }
}

}  // namespace quantbin::host
