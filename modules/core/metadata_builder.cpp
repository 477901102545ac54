module;
#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <quantbin/api/row_parts.hpp>
#include <span>
#include <string>
#include <utility>
#include <vector>

module quantbin.core;

namespace quantbin {
namespace {

/// The same as `describe_parts` says of the rows once they are widened.
std::string describe_held(const detail::HeldRows& held, bool groups_weighted) {
  const auto count = [&](std::size_t part) { return held.parts[part].size(); };
  return detail::describe_parts({.targets = held.targets,
                                 .outputs = held.outputs,
                                 .weights = std::vector<double>(count(detail::row_part::weights)),
                                 .label_lower_bounds = std::vector<double>(count(detail::row_part::lower_bounds)),
                                 .group_ids = std::vector<std::int64_t>(count(detail::row_part::groups)),
                                 .group_weights = std::vector<double>(groups_weighted ? 1 : 0)});
}

}  // namespace

void MetadataBuilder::admit(detail::HeldRows more, bool sound, std::vector<detail::GroupStart> starts) {
  sound =
      sound && more.parts[detail::row_part::lower_bounds].empty() == more.parts[detail::row_part::upper_bounds].empty();
  const std::uint64_t end_group = std::min<std::uint64_t>(more.groups.groups, group_weights_.size());
  for (std::uint64_t group = held_.groups.groups; group < end_group; ++group) {
    sound = sound && std::isfinite(group_weights_[group]) && group_weights_[group] >= 0;
  }
  // Only a fault brings the values to the host, where it is found again and put in words.
  if (!sound) detail::check_arrays(detail::widen_rows(more, group_weights_), rows_seen_);
  std::string parts = describe_held(more, !group_weights_.empty());
  if (rows_seen_ != 0) detail::check_same_parts(parts_, parts, rows_seen_);
  const detail::GroupIds::Started groups = group_ids_.check(std::move(starts), rows_seen_);
  group_ids_.reserve(groups);
  const std::uint64_t added = more.rows;
  detail::append_rows(held_, std::move(more));
  group_ids_.add(groups);
  parts_ = std::move(parts);
  rows_seen_ += added;
}

void MetadataBuilder::list_group_ids(const RowArrays& arrays) {
  group_ids_.add({arrays.group_ids, rising_to_});
  rising_to_.reset();
}

std::size_t MetadataBuilder::bytes() const {
  std::size_t total = 0;
  for (const std::vector<detail::ValueRun>& runs : held_.parts) {
    for (const detail::ValueRun& run : runs) total += run.values.size * detail::size_of(run.values.type);
  }
  return total;
}

Metadata MetadataBuilder::take(FeatureInfo info) {
  Metadata taken;
  taken.arrays_ = detail::widen_rows(held_, group_weights_);  // Each batch's part has been checked.
  if (rising_to_) list_group_ids(taken.arrays_);
  held_ = {.groups = held_.groups};
  taken.set_feature_info(std::move(info));
  return taken;
}

Metadata MetadataBuilder::finish(FeatureInfo info) {
  detail::check_group_count(group_weights_, held_.groups.groups);
  return take(std::move(info));
}

Metadata MetadataBuilder::finish_in_place(FeatureInfo info) {
  detail::check_group_count(group_weights_, held_.groups.groups);
  return {std::exchange(held_, {.groups = held_.groups}), group_weights_, std::move(info)};
}

}  // namespace quantbin
