#include <array>
#include <bit>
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
  std::vector<KeyWeight> sums;
  std::vector<std::uint32_t> table(64);  // Places in `sums` plus 1, probed linearly, and at most a quarter full.
  const auto place_of = [&](std::uint64_t key) -> std::uint32_t& {
    std::size_t at = (key * 0x9e3779b97f4a7c15U) >> (std::countl_zero(table.size()) + 1);
    while (table[at] != 0 && sums[table[at] - 1].key != key) at = (at + 1) & (table.size() - 1);
    return table[at];
  };
  const auto sum_of = [&](std::uint64_t key) -> WeightSum& {
    if (const std::uint32_t place = place_of(key); place != 0) [[likely]]
      return sums[place - 1].weight;
    sums.push_back({key});
    const bool grows = 4 * sums.size() > table.size();
    if (grows) table.assign(4 * table.size(), 0);
    for (std::size_t i = grows ? 0 : sums.size() - 1; i < sums.size(); ++i)
      place_of(sums[i].key) = static_cast<std::uint32_t>(i + 1);
    return sums.back().weight;
  };
  visit_key(domain_of(column.values.type), [&]<class Key>(Key) {
    std::array<Key, host::TileReader::piece_rows> keys;        // NOLINT(*-member-init)
    std::array<double, host::TileReader::piece_rows> amounts;  // NOLINT(*-member-init)
    for (std::uint64_t first = 0; first < column.values.size; first += keys.size()) {
      const std::size_t count = std::min<std::uint64_t>(keys.size(), column.values.size - first);
      const host::ColumnPiece<Key> piece{
          0,
          first,
          {keys.data(), count},
          host::load_keys(column, first, count, missing, reinterpret_cast<std::byte*>(keys.data()))};
      if (weights.empty()) {
        for (const Key key : piece.present()) sum_of(key).high += 1;  // Counts are exact as they are.
        continue;
      }
      host::load_doubles(weights, first, {amounts.data(), count});
      for (std::size_t i = 0; i < count; ++i) {
        if (!host::is_missing(keys[i], column, first + i, missing)) sum_of(keys[i]).add(amounts[i]);
      }
    }
  });
  return sums;
}

}  // namespace quantbin::detail
