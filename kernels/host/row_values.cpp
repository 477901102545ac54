#include <quantbin/algebra/row_values.hpp>
#include <quantbin/api/operations.hpp>
#include <quantbin/host/find_row.hpp>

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
bool RowValues<Host>::mark_weightless(const Host& policy, const BatchView& batch, float* out) {
  const RowData& data = batch.row_data;
  return host::find_row(policy, batch.rows, MarkWeightless{data.weights, data.hessians, out}).has_value();
}

}  // namespace quantbin::detail
