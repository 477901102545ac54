module;
#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <quantbin/api/error.hpp>
#include <quantbin/api/message.hpp>
#include <quantbin/api/row_parts.hpp>
#include <span>
#include <vector>

module quantbin.core;

namespace quantbin::detail {

bool GroupIds::contains(std::int64_t id) const {
  for (std::span rest(ids_); id <= greatest_ && !rest.empty(); rest = rest.subspan(std::bit_floor(rest.size()))) {
    if (std::ranges::binary_search(rest.first(std::bit_floor(rest.size())), id)) return true;
  }
  return false;
}

GroupIds::Started GroupIds::check(std::vector<GroupStart> starts, std::uint64_t first_row) const {
  Started groups{{}, starts.empty() ? last_ : starts.back().id};
  const std::span fresh = std::span(starts).subspan(!starts.empty() && starts.front().id == last_ ? 1 : 0);
  if (!std::ranges::is_sorted(fresh, {}, &GroupStart::id)) std::ranges::stable_sort(fresh, {}, &GroupStart::id);
  constexpr std::uint64_t none = ~std::uint64_t{0};
  std::uint64_t fault = none;
  groups.ids.reserve(fresh.size());
  for (const auto& [id, row] : fresh) {
    if ((!groups.ids.empty() && groups.ids.back() == id) || contains(id)) fault = std::min(fault, row);
    groups.ids.push_back(id);
  }
  if (fault == none) return groups;
  throw DataError(
      message("row {}: an earlier group's id comes back, but only adjacent rows make a group; "
              "sort the rows by group, or give each group its own id",
              first_row + fault));
}

void GroupIds::reserve(const Started& groups) { ids_.reserve(std::bit_ceil(ids_.size() + groups.ids.size())); }

void GroupIds::add(const Started& groups) {
  last_ = groups.last;
  if (groups.ids.empty()) return;
  all_rise_ = all_rise_ && (ids_.empty() || greatest_ < groups.ids.front());
  greatest_ = std::max(greatest_, groups.ids.back());
  if (all_rise_) {
    ids_.insert(ids_.end(), groups.ids.begin(), groups.ids.end());
    return;
  }
  for (const std::int64_t id : groups.ids) {
    ids_.push_back(id);
    // As a carry runs through a binary number, runs of equal length become one.
    for (std::ptrdiff_t run = 1; (std::ssize(ids_) & run) == 0; run *= 2) {
      const auto middle = ids_.end() - run;
      if (middle[-1] > middle[0]) std::inplace_merge(middle - run, middle, ids_.end());
    }
  }
}

}  // namespace quantbin::detail
