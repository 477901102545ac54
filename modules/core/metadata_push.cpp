// The part of `MetadataBuilder` that runs kernels. Each of a batch's arrays is checked and copied where it is.

module;
#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <memory_resource>
#include <optional>
#include <quantbin/api/operations.hpp>
#include <quantbin/api/row_parts.hpp>
#include <quantbin/host/host.hpp>
#include <utility>
#include <vector>

#include QUANTBIN_POLICY_HEADER

module quantbin.core;

namespace quantbin::detail {
namespace {

/// The rule of each part of `parts_of`.
std::array<ValueRule, row_parts> rules_of(const RowData& data) {
  constexpr double largest = std::numeric_limits<double>::max();
  std::array<ValueRule, row_parts> rules{};
  rules[row_part::weights] = {0, largest};
  rules[row_part::labels] = rules[row_part::base_margins] = {-largest, largest};
  rules[row_part::upper_bounds].least_of_row = data.label_lower_bounds;
  return rules;
}

/// Adds a copy of the values, in the memory of `keeper`, and says whether they keep the rule.
template <KernelPolicy P>
bool hold_values(const P& policy, const P& keeper, const MatrixView& values, const ValueRule& rule,
                 std::vector<ValueRun>& runs) {
  const ElementType type = values.first_column.type;
  const std::uint64_t count = values.first_column.size * values.columns;
  const auto copy = std::make_shared<Buffer<std::byte, P>>(keeper, count * size_of(type));
  runs.push_back({copy, {copy->data(), count, static_cast<std::int64_t>(size_of(type)), type}, {}});
  if constexpr (P::space == MemorySpace::device) {
    runs.back().download = [policy](void* to, const void* from, std::size_t bytes) {
      Fetcher<P>{&policy, P::space}(to, from, bytes);
    };
  }
  return RowValues<P>::copy(policy, values, rule, copy->data());
}

}  // namespace
}  // namespace quantbin::detail

namespace quantbin {

template <detail::KernelPolicy P>
void MetadataBuilder::push(const P& policy, const BatchView& batch) {
  detail::await_batch(policy, batch);
  detail::check_structure(batch);
  if (batch.rows == 0) return;
  const RowData& data = batch.row_data;
  const Host host = detail::host_beside(policy);
  const auto on_host = [&](const ArrayView& part) {
    return detail::BatchLoader<P>(policy).space_of(batch, part) == MemorySpace::host;
  };
  const auto width = [](const MatrixView& part) { return part.first_column.empty() ? 0 : part.columns; };
  detail::HeldRows more{.rows = batch.rows, .targets = width(data.labels), .outputs = width(data.base_margins)};
  if (!group_weights_.empty()) {
    detail::check_has_groups(batch);
    more.groups = on_host(data.groups)
                      ? detail::RowValues<Host>::weigh_groups(host, data.groups, held_.groups, {}, nullptr)
                      : detail::RowValues<P>::weigh_groups(policy, data.groups, held_.groups, {}, nullptr);
  }
  const auto parts = detail::parts_of(data);
  auto rules = detail::rules_of(data);
  // No kernel can compare bounds that are in two memories, so `admit` does.
  bool sound = on_host(data.label_lower_bounds) == on_host(data.label_upper_bounds);
  if (!sound) rules[detail::row_part::upper_bounds] = {};
  // Like all metadata, host values take nothing from the policy's memory resource or budget.
  const Host heap(std::pmr::new_delete_resource());
  for (std::size_t i = 0; i < parts.size(); ++i) {
    if (parts[i].first_column.empty() || i == detail::row_part::hessians) continue;
    sound &= on_host(parts[i].first_column) ? detail::hold_values(host, heap, parts[i], rules[i], more.parts[i])
                                            : detail::hold_values(policy, policy, parts[i], rules[i], more.parts[i]);
  }
  const bool ids_on_host = data.groups.empty() || on_host(data.groups);
  if constexpr (P::space == MemorySpace::device) {
    if (!ids_on_host && (rows_seen_ == 0 || rising_to_)) {
      const std::int64_t least = rising_to_.value_or(std::numeric_limits<std::int64_t>::min());
      if (const auto last = detail::DeviceOperations<P>::last_of_rising(policy, data.groups, least)) {
        admit(std::move(more), sound, {});
        rising_to_ = last;
        return;
      }
    }
  }
  if (rising_to_) list_group_ids(detail::widen_rows(held_, group_weights_));
  admit(std::move(more), sound,
        ids_on_host ? detail::RowValues<Host>::group_starts(host, data.groups)
                    : detail::RowValues<P>::group_starts(policy, data.groups));
}

template void MetadataBuilder::push(const QUANTBIN_POLICY&, const BatchView&);

}  // namespace quantbin
