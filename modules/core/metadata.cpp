module;
#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <quantbin/api/message.hpp>
#include <quantbin/host/runtime/huge_pages.hpp>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

module quantbin.core;

namespace quantbin::detail {
namespace {

bool is_weight(double value) { return std::isfinite(value) && value >= 0; }

void check_table(const std::vector<double>& values, std::uint64_t rows, std::uint64_t width, std::uint64_t first_row,
                 std::string_view what) {
  if (width == 0 ? !values.empty() : values.size() / width != rows || values.size() % width != 0) {
    throw DataError(message("{} {}s do not make {} rows of {}", values.size(), what, rows, width));
  }
  for (std::size_t at = 0; at < values.size(); ++at) {
    if (std::isfinite(values[at])) continue;
    throw DataError(message("row {} has {} {}; {}s must be finite", first_row + at / width, what, values[at], what));
  }
}

void check_weights(const RowArrays& arrays, std::uint64_t first_row) {
  const std::vector<double>& weights = arrays.weights;
  if (weights.empty()) return;
  if (weights.size() != arrays.rows) {
    throw DataError(message("there are {} rows but {} weights", arrays.rows, weights.size()));
  }
  if (!arrays.group_weights.empty()) throw DataError("rows may have their own weights or their group's, not both");
  for (std::uint64_t row = 0; row < arrays.rows; ++row) {
    if (is_weight(weights[row])) continue;
    throw DataError(message("row {} has weight {}; weights must be finite and >= 0", first_row + row, weights[row]));
  }
}

void check_bounds(const RowArrays& arrays, std::uint64_t first_row) {
  const std::vector<double>& lower = arrays.label_lower_bounds;
  const std::vector<double>& upper = arrays.label_upper_bounds;
  if (lower.size() != upper.size() || (!lower.empty() && lower.size() != arrays.rows)) {
    throw DataError(
        message("there are {} rows but {} lower and {} upper label bounds", arrays.rows, lower.size(), upper.size()));
  }
  for (std::uint64_t row = 0; row < lower.size(); ++row) {
    if (lower[row] <= upper[row]) continue;
    throw DataError(message("row {} has label bounds {} and {}; they must be numbers, the lower first", first_row + row,
                            lower[row], upper[row]));
  }
}

void check_groups(const RowArrays& arrays) {
  const std::vector<std::uint64_t>& offsets = arrays.group_offsets;
  const std::size_t groups = arrays.group_ids.size();
  if (offsets.size() != (groups == 0 ? 0 : groups + 1)) {
    throw DataError(message("there are {} group ids but {} group offsets", groups, offsets.size()));
  }
  if (groups != 0 && (offsets.front() != 0 || offsets.back() != arrays.rows ||
                      std::ranges::adjacent_find(offsets, std::greater_equal()) != offsets.end())) {
    throw DataError(message("group offsets must rise strictly from 0 to the {} rows", arrays.rows));
  }
  check_group_count(arrays.group_weights, groups);
  for (std::size_t group = 0; group < arrays.group_weights.size(); ++group) {
    if (is_weight(arrays.group_weights[group])) continue;
    throw DataError(message("the group with id {} has weight {}; weights must be finite and >= 0",
                            arrays.group_ids[group], arrays.group_weights[group]));
  }
}

template <class T>
void extend(std::vector<T>& to, const std::vector<T>& more, bool skip_first = false) {
  if (more.empty()) return;
  if (to.size() + more.size() > to.capacity()) host::reserve_huge(to, to.size() + std::max(to.size(), more.size()));
  to.insert(to.end(), more.begin() + (skip_first ? 1 : 0), more.end());
}

/// Both have been checked, and have the same parts unless one has no rows.
void append_arrays(RowArrays& to, const RowArrays& more) {
  if (more.rows == 0) return;
  const bool continues = !to.group_ids.empty() && to.group_ids.back() == more.group_ids.front();
  if (!to.group_offsets.empty()) to.group_offsets.pop_back();
  for (std::size_t at = continues ? 1 : 0; at < more.group_offsets.size(); ++at) {
    to.group_offsets.push_back(to.rows + more.group_offsets[at]);
  }
  extend(to.group_ids, more.group_ids, continues);
  extend(to.group_weights, more.group_weights, continues);
  extend(to.labels, more.labels);
  extend(to.base_margins, more.base_margins);
  extend(to.weights, more.weights);
  extend(to.label_lower_bounds, more.label_lower_bounds);
  extend(to.label_upper_bounds, more.label_upper_bounds);
  to.targets = more.targets;
  to.outputs = more.outputs;
  to.rows += more.rows;
}

}  // namespace

void check_arrays(const RowArrays& arrays, std::uint64_t first_row) {
  check_table(arrays.labels, arrays.rows, arrays.targets, first_row, "label");
  check_table(arrays.base_margins, arrays.rows, arrays.outputs, first_row, "base margin");
  check_weights(arrays, first_row);
  check_bounds(arrays, first_row);
  check_groups(arrays);
}

std::string describe_parts(const RowArrays& arrays) {
  std::string parts;
  const auto add = [&parts](bool given, const std::string& part) {
    if (given) parts += (parts.empty() ? "" : ", ") + part;
  };
  add(arrays.targets != 0, arrays.targets == 1 ? "a label" : message("{} labels", arrays.targets));
  add(arrays.outputs != 0, arrays.outputs == 1 ? "a base margin" : message("{} base margins", arrays.outputs));
  add(!arrays.weights.empty(), "a weight");
  add(!arrays.label_lower_bounds.empty(), "label bounds");
  add(!arrays.group_ids.empty(), arrays.group_weights.empty() ? "a group" : "a weighted group");
  return parts.empty() ? "no metadata" : parts;
}

void check_same_rows(std::uint64_t rows, const Metadata& metadata) {
  if (metadata.rows() != rows)
    throw DataError(message("there are {} rows but the metadata has {}", rows, metadata.rows()));
}

void check_same_parts(const std::string& earlier, const std::string& later, std::uint64_t first_row) {
  if (earlier == later) return;
  throw DataError(message("each row before row {} has {}; each from there on has {}", first_row, earlier, later));
}

}  // namespace quantbin::detail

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

struct Metadata::Deferred {
  detail::HeldRows held;
  std::vector<double> group_weights;
  std::mutex mutex;
  std::atomic<bool> widened = false;
  RowArrays arrays;
};

Metadata::Metadata() = default;
Metadata::Metadata(const Metadata& other) : arrays_(other.arrays()), info_(other.info_) {}
Metadata::Metadata(Metadata&&) noexcept = default;
Metadata& Metadata::operator=(Metadata&&) noexcept = default;
Metadata::~Metadata() = default;

Metadata& Metadata::operator=(const Metadata& other) {
  if (&other != this) *this = Metadata(other);
  return *this;
}

Metadata::Metadata(detail::HeldRows held, std::vector<double> group_weights, FeatureInfo info)
    : arrays_{.rows = held.rows, .targets = held.targets, .outputs = held.outputs},
      deferred_(std::make_unique<Deferred>()) {
  deferred_->held = std::move(held);
  deferred_->group_weights = std::move(group_weights);
  set_feature_info(std::move(info));
}

const RowArrays& Metadata::arrays() const {
  if (!deferred_) return arrays_;
  if (deferred_->widened) return deferred_->arrays;
  const std::scoped_lock lock(deferred_->mutex);
  if (!deferred_->widened) {
    deferred_->arrays = detail::widen_rows(deferred_->held, deferred_->group_weights);
    deferred_->held = {};
    deferred_->widened = true;
  }
  return deferred_->arrays;
}

bool Metadata::operator==(const Metadata& other) const { return info_ == other.info_ && arrays() == other.arrays(); }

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
  const RowArrays& own = arrays();
  if (!own.weights.empty()) return own.weights;
  std::vector<double> result;
  result.reserve(rows());
  for (std::size_t group = 0; group < own.group_weights.size(); ++group) {
    result.resize(own.group_offsets[group + 1], own.group_weights[group]);
  }
  result.resize(rows(), 1);
  return result;
}

Metadata Metadata::subset(std::span<const std::uint64_t> rows) const {
  detail::check_row_numbers(rows, arrays_.rows);
  Metadata result;
  result.arrays_ = {.rows = rows.size(),
                    .targets = targets(),
                    .outputs = outputs(),
                    .labels = pick(labels(), targets(), rows),
                    .base_margins = pick(base_margins(), outputs(), rows),
                    .weights = pick(weights(), 1, rows),
                    .label_lower_bounds = pick(label_lower_bounds(), 1, rows),
                    .label_upper_bounds = pick(label_upper_bounds(), 1, rows)};
  pick_groups(arrays(), rows, result.arrays_);
  result.info_ = {.kinds = info_.kinds, .names = info_.names};
  return result;
}

void Metadata::append(const Metadata& other) {
  if (&other == this) return append(Metadata(other));
  check_joinable(arrays(), other.arrays());
  FeatureInfo info = joined(*this, other);
  if (deferred_) arrays_ = std::move(std::exchange(deferred_, nullptr)->arrays);
  detail::append_arrays(arrays_, other.arrays());
  info_ = std::move(info);
}

}  // namespace quantbin
