#include <cstring>
#include <quantbin/host/simd.hpp>
#include <quantbin/host/tile.hpp>

namespace quantbin::host {
namespace {

/// Turns raw floats or finished integer keys into keys with every missing cell marked.
template <class T>
std::size_t finish_keys(const ColumnView& column, std::uint64_t first, std::size_t count,
                        const detail::MissingKeys& missing, detail::KeyOf<T>* keys) {
  using Key = detail::KeyOf<T>;
  constexpr Domain domain = detail::domain_of<T>();
  std::size_t absent = 0;
  if constexpr (!std::is_integral_v<T>) absent = floats_to_keys(keys, count);
  if (column.validity == nullptr && missing.count(domain) == 0) return absent;
  absent = 0;
  for (std::size_t i = 0; i < count; ++i) {
    const bool drop = !column.is_valid(first + i) || (!column.literal && missing.holds(keys[i], domain));
    keys[i] = drop ? ~Key{0} : keys[i];
    absent += drop ? 1 : 0;
  }
  return absent;
}

template <class T>
detail::KeyOf<T> raw_key(T value) {
  if constexpr (std::is_integral_v<T>) {
    return detail::to_key(value);
  } else if constexpr (std::is_same_v<T, Float16>) {
    return detail::bit_copy<std::uint32_t>(detail::widen(value));
  } else {
    return detail::bit_copy<detail::KeyOf<T>>(value);
  }
}

}  // namespace

std::size_t load_keys(const ColumnView& column, std::uint64_t first, std::size_t count,
                      const detail::MissingKeys& missing, std::byte* keys) {
  return detail::visit_type(column.values.type, [&]<class T>(T) {
    auto* out = reinterpret_cast<detail::KeyOf<T>*>(keys);
    const std::byte* cell = column.values.address(first);
    const std::int64_t stride = column.values.stride;
    if (stride == sizeof(T) && std::is_floating_point_v<T>) {
      Host::copy(out, cell, count * sizeof(T));
    } else if (stride == sizeof(T)) {  // Kept apart so that it vectorizes.
      for (std::size_t i = 0; i < count; ++i) out[i] = raw_key(detail::load<T>(cell + i * sizeof(T)));
    } else {
      for (std::size_t i = 0; i < count; ++i, cell += stride) out[i] = raw_key(detail::load<T>(cell));
    }
    return finish_keys<T>(column, first, count, missing, out);
  });
}

void load_tile(const BatchView& batch, TileRange range, const detail::MissingKeys& missing, std::byte* keys,
               std::size_t pitch, std::size_t* missing_counts) {
  const bool float_rows = batch.layout == BatchLayout::dense && batch.dense.first_column.type == ElementType::f32 &&
                          batch.dense.column_stride == sizeof(float) && range.cols >= 4;
  if (float_rows) {
    const ArrayView corner = batch.dense.column(range.first_col);
    transpose_words(corner.address(range.first_row), corner.stride, range.rows, range.cols, keys, pitch);
  }
  for (std::size_t c = 0; c < range.cols; ++c, keys += pitch) {
    const ColumnView column = batch.column(range.first_col + c);
    missing_counts[c] += float_rows ? finish_keys<float>(column, range.first_row, range.rows, missing,
                                                         reinterpret_cast<std::uint32_t*>(keys))
                                    : load_keys(column, range.first_row, range.rows, missing, keys);
  }
}

void SparseReader::load(const BatchView& batch, std::uint64_t first_row, std::size_t rows,
                        const detail::MissingKeys& missing) {
  values_ = {.values = batch.sparse.values};
  indices_ = batch.sparse.indices;
  missing_ = &missing;
  load_integers(batch.sparse.offsets, first_row, rows + 1, offsets_.ensure(rows + 1));
  const std::uint64_t first = offsets_.data()[0];
  const std::size_t entries = row_start(rows);
  next_entry_ = first + entries;
  load_integers(batch.sparse.indices, first, entries, features_.ensure(entries));
  has_missing_ = load_keys(values_, first, entries, missing, reinterpret_cast<std::byte*>(keys_.ensure(entries))) != 0;
}

RowBlocks::RowBlocks(std::uint64_t all_rows, std::uint64_t row_cells, std::uint64_t cells)
    : rows(all_rows), block_rows(std::max<std::uint64_t>(cells / std::max<std::uint64_t>(row_cells, 1), 1)) {}

RowBlocks::RowBlocks(const BatchView& batch, std::uint64_t cells) : RowBlocks(batch.rows, batch.cols, cells) {
  if (batch.layout != BatchLayout::sparse || batch.rows == 0) return;
  const ArrayView& offsets = batch.sparse.offsets;
  *this = RowBlocks(rows, (offsets.as<std::uint64_t>(rows) - offsets.as<std::uint64_t>(0)) / rows, cells);
}

}  // namespace quantbin::host
