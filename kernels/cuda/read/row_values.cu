#include <quantbin/algebra/row_values.hpp>
#include <quantbin/api/operations.hpp>
#include <quantbin/cuda/runtime/alignment.hpp>
#include <quantbin/cuda/runtime/launch.cuh>
#include <quantbin/cuda/runtime/primitives.hpp>

namespace quantbin::gpu {
namespace {

/// `CopyValues` for any type, which saves compiling a kernel for each.
struct CopyAnyValues {
  MatrixView from;
  detail::ValueRule rule;
  std::byte* to;

  __device__ bool operator()(std::uint64_t row) const {
    return detail::visit_type(from.first_column.type, [&](auto zero) {
      using T = decltype(zero);
      return detail::CopyValues<T>{from, rule, reinterpret_cast<T*>(to)}(row);
    });
  }
};

struct FlagGroupStarts {
  detail::StartsGroup starts_group;
  std::uint64_t* flags;

  __device__ void operator()(std::uint64_t row) const {
    flags[row] = row < starts_group.ids.size && starts_group(row) ? 1 : 0;
  }
};

struct WeighGroups {
  ArrayView ids;
  std::uint64_t groups_before;
  const std::uint64_t* starts_before_row;
  std::span<const double> group_weights;
  double* out;
  detail::GroupCount* after;

  __device__ void operator()(std::uint64_t row) const {
    const std::uint64_t groups = groups_before + starts_before_row[row + 1];
    if (out != nullptr) out[row] = detail::last_group_weight(group_weights, groups);
    if (row + 1 == ids.size) *after = {groups, ids.as<std::int64_t>(row)};
  }
};

}  // namespace
}  // namespace quantbin::gpu

namespace quantbin::detail {

using namespace gpu;

template <>
bool RowValues<Cuda>::copy(const Cuda& policy, const MatrixView& from, const ValueRule& rule, std::byte* to) {
  check_alignment(from.first_column, from.column_stride);
  check_alignment(rule.least_of_row);
  return !find_row(policy, from.first_column.size, CopyAnyValues{from, rule, to});
}

template <>
GroupCount RowValues<Cuda>::weigh_groups(const Cuda& policy, const ArrayView& ids, GroupCount before,
                                         std::span<const double> group_weights, double* out) {
  check_alignment(ids);
  DeviceBuffer<std::uint64_t> starts(policy, ids.size + 1);
  DeviceBuffer<GroupCount> after(policy, 1);
  for_each_row(policy, starts.size(), FlagGroupStarts{{ids, before}, starts.data()});
  exclusive_sum(starts);
  for_each_row(policy, ids.size, WeighGroups{ids, before.groups, starts.data(), group_weights, out, after.data()});
  return read_back(policy, after.data());
}

template <>
bool RowValues<Cuda>::mark_weightless(const Cuda& policy, const BatchView& batch, float* out) {
  return find_row(policy, batch.rows, MarkWeightless{batch.row_data.weights, batch.row_data.hessians, out}).has_value();
}

}  // namespace quantbin::detail
