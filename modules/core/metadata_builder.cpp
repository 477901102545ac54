module;
#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <optional>
#include <quantbin/api/batch.hpp>
#include <quantbin/api/function_ref.hpp>
#include <quantbin/api/message.hpp>
#include <quantbin/host/huge_pages.hpp>
#include <string>
#include <utility>
#include <vector>

module quantbin.core;

namespace quantbin {
namespace {

/// Rows are fetched and converted about this many bytes at a time, which stay in the cache.
constexpr std::uint64_t piece_bytes = std::uint64_t{1} << 19U;

/// Converts a column to every `step`th element of `out`.
template <class T>
void convert(ArrayView column, T* out, std::uint64_t step) {
  detail::visit_type(column.type, [&]<class Stored>(Stored) {
    for (std::uint64_t row = 0; row < column.size; ++row)
      out[row * step] = detail::convert_to<T>(column.at<Stored>(row));
  });
}

/// A row-major copy.
template <class T>
std::vector<T> read(const MatrixView& matrix, MemorySpace space, detail::Fetch fetch) {
  const std::uint64_t rows = matrix.first_column.size;
  const std::int64_t row_bytes = std::abs(matrix.first_column.stride);
  // Any rows of a column-major matrix span nearly all of it, so that is fetched once.
  const bool column_major = matrix.columns > 1 && detail::is_column_major(matrix);
  const std::uint64_t piece_rows = column_major ? rows : piece_bytes / std::max<std::uint64_t>(row_bytes, 1) + 1;
  std::vector<T> values;
  host::reserve_huge(values, rows * matrix.columns);
  for (std::uint64_t first = 0; first < rows; first += piece_rows) {
    const std::uint64_t count = std::min(piece_rows, rows - first);
    const detail::HostMatrix on_host(matrix.slice(first, count), space, fetch);
    values.resize((first + count) * matrix.columns);
    for (std::uint64_t col = 0; col < matrix.columns; ++col) {
      convert(on_host.view().column(col), &values[first * matrix.columns + col], matrix.columns);
    }
  }
  return values;
}

RowArrays read_rows(const BatchView& batch, detail::Fetch fetch) {
  const RowData& data = batch.row_data;
  RowArrays arrays{.rows = batch.rows,
                   .labels = read<double>(data.labels, batch.space, fetch),
                   .base_margins = read<double>(data.base_margins, batch.space, fetch),
                   .weights = read<double>({data.weights, 1, 0}, batch.space, fetch),
                   .label_lower_bounds = read<double>({data.label_lower_bounds, 1, 0}, batch.space, fetch),
                   .label_upper_bounds = read<double>({data.label_upper_bounds, 1, 0}, batch.space, fetch)};
  arrays.targets = arrays.labels.size() / batch.rows;
  arrays.outputs = arrays.base_margins.size() / batch.rows;
  const std::vector<std::int64_t> ids = read<std::int64_t>({data.groups, 1, 0}, batch.space, fetch);
  for (std::uint64_t row = 0; row < ids.size(); ++row) {
    if (row != 0 && ids[row] == ids[row - 1]) continue;
    arrays.group_offsets.push_back(row);
    arrays.group_ids.push_back(ids[row]);
  }
  if (!ids.empty()) arrays.group_offsets.push_back(batch.rows);
  return arrays;
}

}  // namespace

detail::HostMatrix::HostMatrix(const MatrixView& matrix, MemorySpace space, Fetch fetch) : view_(matrix) {
  const ArrayView& first = matrix.first_column;
  if (space == MemorySpace::host || first.empty() || matrix.columns == 0) return;
  const ArrayView last = matrix.column(matrix.columns - 1);
  const auto [lowest, highest] =
      std::minmax({first.address(0), first.address(first.size - 1), last.address(0), last.address(last.size - 1)});
  const auto length = static_cast<std::uint64_t>(highest - lowest) + size_of(first.type);
  bytes_.emplace(ArrayView{lowest, length, 1, ElementType::u8}, space, fetch);
  view_.first_column.data = bytes_->view().address(static_cast<std::uint64_t>(first.address(0) - lowest));
}

void MetadataBuilder::gather(const BatchView& batch, detail::Fetch fetch) {
  detail::check_structure(batch);
  if (batch.rows == 0) return;
  RowArrays more = read_rows(batch, fetch);
  const bool continues = !more.group_ids.empty() && last_group_ == more.group_ids.front();
  const std::uint64_t first_group = groups_seen_ - (continues ? 1 : 0);
  const std::uint64_t end_group = first_group + more.group_ids.size();
  if (!group_weights_.empty()) {
    if (more.group_ids.empty()) throw DataError("group weights were given, but a batch has no group ids");
    // Groups beyond the list weigh 0 until `finish` can give both counts.
    for (std::uint64_t group = first_group; group < end_group; ++group) {
      more.group_weights.push_back(group < group_weights_.size() ? group_weights_[group] : 0);
    }
  }
  detail::check_arrays(more, rows_seen_);
  std::string parts = detail::describe_parts(more);
  if (rows_seen_ != 0) detail::check_same_parts(parts_, parts, rows_seen_);
  const detail::GroupIds::Started groups =
      group_ids_.check(detail::HostArray(batch.row_data.groups, batch.space, fetch).view(), rows_seen_);
  group_ids_.reserve(groups);
  if (held_.rows == 0) {
    held_ = std::move(more);
  } else {
    detail::append_arrays(held_, more);
  }
  group_ids_.add(groups);
  parts_ = std::move(parts);
  rows_seen_ += batch.rows;
  groups_seen_ = end_group;
  if (!held_.group_ids.empty()) last_group_ = held_.group_ids.back();
}

std::size_t MetadataBuilder::bytes() const {
  const auto total = [](const auto&... parts) { return ((parts.capacity() * sizeof(parts.front())) + ...); };
  return total(held_.labels, held_.base_margins, held_.weights, held_.label_lower_bounds, held_.label_upper_bounds,
               held_.group_offsets, held_.group_ids, held_.group_weights);
}

Metadata MetadataBuilder::take(FeatureInfo info) {
  Metadata taken;
  taken.arrays_ = std::exchange(held_, {});  // Each batch's part has been checked.
  taken.set_feature_info(std::move(info));
  return taken;
}

Metadata MetadataBuilder::finish(FeatureInfo info) {
  if (!group_weights_.empty() && group_weights_.size() != groups_seen_) {
    throw DataError(detail::message("{} group weights were given for {} groups", group_weights_.size(), groups_seen_));
  }
  return take(std::move(info));
}

}  // namespace quantbin
