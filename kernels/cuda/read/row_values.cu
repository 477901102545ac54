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

struct ListGroupStarts {
  ArrayView ids;
  const std::uint64_t* starts_before_row;
  detail::GroupStart* out;

  __device__ void operator()(std::uint64_t row) const {
    const std::uint64_t place = starts_before_row[row];
    if (starts_before_row[row + 1] != place) out[place] = {ids.as<std::int64_t>(row), row};
  }
};

struct IdFalls {
  ArrayView ids;
  std::int64_t least;
  std::int64_t* last;

  __device__ bool operator()(std::uint64_t row) const {
    const auto id = ids.as<std::int64_t>(row);
    if (row + 1 == ids.size) *last = id;
    return id < (row == 0 ? least : ids.as<std::int64_t>(row - 1));
  }
};

/// For each row and the end, how many groups start before it.
DeviceBuffer<std::uint64_t> count_group_starts(const Cuda& policy, const ArrayView& ids, detail::GroupCount before) {
  check_alignment(ids);
  DeviceBuffer<std::uint64_t> starts(policy, ids.size + 1);
  for_each_row(policy, starts.size(), FlagGroupStarts{{ids, before}, starts.data()});
  exclusive_sum(starts);
  return starts;
}

}  // namespace
}  // namespace quantbin::gpu

namespace quantbin::detail {

using namespace gpu;

template <>
bool RowValues<Cuda>::copy(const Cuda& policy, const MatrixView& from, const ValueRule& rule, std::byte* to) {
  check_alignment(from.first_column, from.column_stride);
  check_alignment(rule.least_of_row);
  return !any_row(policy, from.first_column.size, CopyAnyValues{from, rule, to});
}

template <>
GroupCount RowValues<Cuda>::weigh_groups(const Cuda& policy, const ArrayView& ids, GroupCount before,
                                         std::span<const double> group_weights, double* out) {
  const DeviceBuffer<std::uint64_t> starts = count_group_starts(policy, ids, before);
  DeviceBuffer<GroupCount> after(policy, 1);
  for_each_row(policy, ids.size, WeighGroups{ids, before.groups, starts.data(), group_weights, out, after.data()});
  return read_back(policy, after.data());
}

template <>
std::vector<GroupStart> RowValues<Cuda>::group_starts(const Cuda& policy, const ArrayView& ids) {
  const DeviceBuffer<std::uint64_t> starts = count_group_starts(policy, ids, {});
  DeviceBuffer<GroupStart> listed(policy, read_back(policy, starts.data() + ids.size));
  for_each_row(policy, ids.size, ListGroupStarts{ids, starts.data(), listed.data()});
  return listed.to_vector();
}

template <>
std::optional<std::int64_t> DeviceOperations<Cuda>::last_of_rising(const Cuda& policy, const ArrayView& ids,
                                                                   std::int64_t least) {
  check_alignment(ids);
  MappedBuffer<std::int64_t> last = mapped<std::int64_t>(policy, 1);
  if (any_row(policy, ids.size, IdFalls{ids, least, last.data()})) return std::nullopt;
  return *last.data();
}

template <>
bool RowValues<Cuda>::mark_weightless(const Cuda& policy, const BatchView& batch, float* out) {
  return any_row(policy, batch.rows, MarkWeightless{batch.row_data.weights, batch.row_data.hessians, out});
}

}  // namespace quantbin::detail
