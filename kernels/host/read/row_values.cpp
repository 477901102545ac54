#include <limits>
#include <quantbin/algebra/row_values.hpp>
#include <quantbin/api/operations.hpp>
#include <quantbin/host/read/find_row.hpp>
#include <vector>

namespace quantbin::detail {

template <>
bool RowValues<Host>::copy(const Host& policy, const MatrixView& from, const ValueRule& rule, std::byte* to) {
  const ArrayView& column = from.first_column;
  if (from.columns == 1 && rule.least_of_row.empty() &&
      column.stride == static_cast<std::int64_t>(size_of(column.type))) {
    return host::are_within(policy, column, rule.least, rule.greatest, to);
  }
  return visit_type(from.first_column.type, [&]<class T>(T) {
    return !host::find_row(policy, from.first_column.size, CopyValues<T>{from, rule, reinterpret_cast<T*>(to)});
  });
}

template <>
bool RowValues<Host>::are_positive(const Host& policy, const ArrayView& weights) {
  return host::are_within(policy, weights, std::numeric_limits<double>::denorm_min(),
                          std::numeric_limits<double>::infinity());
}

template <>
GroupCount RowValues<Host>::weigh_groups(const Host& /*policy*/, const ArrayView& ids, GroupCount before,
                                         std::span<const double> group_weights, double* out) {
  const StartsGroup starts_group{ids, before};
  std::uint64_t groups = before.groups;
  for (std::uint64_t row = 0; row < ids.size; ++row) {
    if (starts_group(row)) ++groups;
    if (out != nullptr) out[row] = last_group_weight(group_weights, groups);
  }
  return {groups, ids.as<std::int64_t>(ids.size - 1)};
}

template <>
std::vector<GroupStart> RowValues<Host>::group_starts(const Host& /*policy*/, const ArrayView& ids) {
  std::vector<GroupStart> starts;
  visit_type(ids.type, [&]<class T>(T) {
    for (std::uint64_t row = 0; row < ids.size; ++row) {
      const auto id = convert_to<std::int64_t>(ids.at<T>(row));
      if (row == 0 || id != starts.back().id) starts.push_back({id, row});
    }
  });
  return starts;
}

template <>
bool RowValues<Host>::mark_weightless(const Host& policy, const BatchView& batch, float* out) {
  const RowData& data = batch.row_data;
  return host::find_row(policy, batch.rows, MarkWeightless{data.weights, data.hessians, out}).has_value();
}

template <>
void RowValues<Host>::load_weights(const ArrayView& weights, std::uint64_t first, std::span<double> out) {
  weights.empty() ? void(std::ranges::fill(out, 1.0)) : host::load_doubles(weights, first, out);
}

template <>
std::size_t RowValues<Host>::load_present(const ColumnView& column, std::uint64_t first, const MissingKeys& missing,
                                          std::uint64_t* keys, std::span<double> weights) {
  return visit_key(domain_of(column.values.type), [&]<class Key>(Key) {
    std::array<Key, host::TileReader::piece_rows> loaded;  // NOLINT(*-member-init)
    if (host::load_keys(column, first, weights.size(), missing, reinterpret_cast<std::byte*>(loaded.data())) == 0)
      return static_cast<std::size_t>(std::copy_n(loaded.begin(), weights.size(), keys) - keys);
    std::size_t present = 0;
    for (std::size_t i = 0; i < weights.size(); ++i) {
      if (host::is_missing(loaded[i], column, first + i, missing)) continue;
      keys[present] = loaded[i];
      weights[present++] = weights[i];
    }
    return present;
  });
}

}  // namespace quantbin::detail
