module;
#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <quantbin/api/message.hpp>
#include <span>
#include <string>
#include <utility>
#include <vector>

module quantbin.metadata;

import quantbin.core;

namespace quantbin {
namespace {

std::vector<double> pick(std::span<const double> values, std::uint64_t width, std::span<const std::uint64_t> rows) {
  std::vector<double> picked;
  if (values.empty()) return picked;
  picked.reserve(rows.size() * width);
  for (const std::uint64_t row : rows) {
    for (const double value : values.subspan(row * width, width)) picked.push_back(value);
  }
  return picked;
}

void pick_groups(const RowArrays& from, std::span<const std::uint64_t> rows, RowArrays& to) {
  if (from.group_ids.empty() || rows.empty()) return;
  std::size_t current = from.group_ids.size();
  for (std::size_t at = 0; at < rows.size(); ++at) {
    const auto next = std::ranges::upper_bound(from.group_offsets, rows[at]);
    const auto group = static_cast<std::size_t>(next - from.group_offsets.begin()) - 1;
    if (std::exchange(current, group) == group) continue;
    to.group_offsets.push_back(at);
    to.group_ids.push_back(from.group_ids[group]);
    if (!from.group_weights.empty()) to.group_weights.push_back(from.group_weights[group]);
  }
  to.group_offsets.push_back(rows.size());
}

void check_joinable(const RowArrays& ours, const RowArrays& theirs) {
  if (ours.rows == 0 || theirs.rows == 0) return;
  detail::check_same_parts(detail::describe_parts(ours), detail::describe_parts(theirs), ours.rows);
  if (!ours.group_weights.empty() && ours.group_ids.back() == theirs.group_ids.front() &&
      ours.group_weights.back() != theirs.group_weights.front()) {
    throw DataError(detail::message("the group with id {} has weight {} before row {} and {} from there on",
                                    ours.group_ids.back(), ours.group_weights.back(), ours.rows,
                                    theirs.group_weights.front()));
  }
}

FeatureInfo joined(const Metadata& ours, const Metadata& theirs) {
  if (ours.features() != 0 && theirs.features() != 0 && !std::ranges::equal(ours.kinds(), theirs.kinds())) {
    throw DataError(detail::message("the rows from row {} on differ in the number or kinds of features", ours.rows()));
  }
  if (!ours.names().empty() && !theirs.names().empty() && !std::ranges::equal(ours.names(), theirs.names())) {
    throw DataError(detail::message("the rows from row {} on differ in the names of features", ours.rows()));
  }
  FeatureInfo info = (ours.features() == 0 || !theirs.names().empty() ? theirs : ours).feature_info();
  const auto counted = [](const Metadata& part) { return part.present() || part.rows() == 0; };
  info.present.reset();
  if (counted(ours) && counted(theirs) && (ours.present() || theirs.present())) {
    info.present = ours.present().value_or(0) + theirs.present().value_or(0);
  }
  return info;
}

}  // namespace

Metadata::Metadata(RowArrays arrays, FeatureInfo info) : arrays_(std::move(arrays)) {
  detail::check_arrays(arrays_, 0);
  set_feature_info(std::move(info));
}

void Metadata::set_feature_info(FeatureInfo info) {
  const std::uint64_t count = info.kinds.size();
  if (!info.names.empty() && info.names.size() != count) {
    throw DataError(detail::message("there are {} features but {} names", count, info.names.size()));
  }
  const std::uint64_t cells = info.present.value_or(0);
  if (cells != 0 && (count == 0 || (cells - 1) / count >= rows())) {
    throw DataError(detail::message("{} rows of {} features cannot have {} present cells", rows(), count, cells));
  }
  info_ = std::move(info);
}

std::optional<double> Metadata::density() const {
  if (!info_.present) return std::nullopt;
  return static_cast<double>(*info_.present) /
         std::max(static_cast<double>(rows()) * static_cast<double>(features()), 1.0);
}

std::vector<double> Metadata::row_weights() const {
  if (!arrays_.weights.empty()) return arrays_.weights;
  std::vector<double> result;
  result.reserve(rows());
  for (std::size_t group = 0; group < arrays_.group_weights.size(); ++group) {
    result.resize(arrays_.group_offsets[group + 1], arrays_.group_weights[group]);
  }
  result.resize(rows(), 1);
  return result;
}

Metadata Metadata::subset(std::span<const std::uint64_t> rows) const {
  for (const std::uint64_t row : rows) {
    if (row >= arrays_.rows)
      throw UsageError(detail::message("there is no row {}; the table has {}", row, arrays_.rows));
  }
  Metadata result;
  result.arrays_ = {.rows = rows.size(),
                    .targets = targets(),
                    .outputs = outputs(),
                    .labels = pick(labels(), targets(), rows),
                    .base_margins = pick(base_margins(), outputs(), rows),
                    .weights = pick(weights(), 1, rows),
                    .label_lower_bounds = pick(label_lower_bounds(), 1, rows),
                    .label_upper_bounds = pick(label_upper_bounds(), 1, rows)};
  pick_groups(arrays_, rows, result.arrays_);
  result.info_ = {.kinds = info_.kinds, .names = info_.names};
  return result;
}

void Metadata::append(const Metadata& other) {
  if (&other == this) return append(Metadata(other));
  check_joinable(arrays_, other.arrays_);
  FeatureInfo info = joined(*this, other);
  detail::append_arrays(arrays_, other.arrays_);
  info_ = std::move(info);
}

}  // namespace quantbin
