#include <quantbin/algebra/row_values.hpp>
#include <quantbin/api/operations.hpp>
#include <quantbin/host/read/find_row.hpp>
#include <unordered_map>
#include <vector>

namespace quantbin::detail {

template <>
bool RowValues<Host>::copy(const Host& policy, const MatrixView& from, const ValueRule& rule, std::byte* to) {
  return visit_type(from.first_column.type, [&]<class T>(T) {
    return !host::find_row(policy, from.first_column.size, CopyValues<T>{from, rule, reinterpret_cast<T*>(to)});
  });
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
std::vector<KeyWeight> RowValues<Host>::weigh_values(const Host& /*policy*/, const ColumnView& column,
                                                     const ArrayView& weights, const MissingKeys& missing) {
  std::unordered_map<std::uint64_t, WeightSum> sums;
  visit_type(column.values.type, [&]<class T>(T) {
    for (std::uint64_t row = 0; row < column.values.size; ++row) {
      if (KeyOf<T> key{}; read_key<T>(column, row, missing, key)) sums[key].add(row_weight(weights, {}, row));
    }
  });
  std::vector<KeyWeight> result;
  result.reserve(sums.size());
  for (const auto& [key, sum] : sums) result.push_back({key, sum});
  return result;
}

}  // namespace quantbin::detail
