module;
#include <algorithm>
#include <array>
#include <cstdint>
#include <quantbin/api/batch.hpp>
#include <quantbin/api/operations.hpp>
#include <quantbin/api/weight_sum.hpp>
#include <quantbin/host/host.hpp>
#include <span>
#include <vector>

module quantbin.sketch;

namespace quantbin::detail {

inline std::size_t KeyWeights::home_of(std::uint64_t key) const { return (key * 0x9e3779b97f4a7c15U) >> shift_; }

inline std::size_t KeyWeights::place_of(std::uint64_t key) const {
  std::size_t at = home_of(key);
  while (table_[at] != 0 && entries_[table_[at] - 1].key != key) at = (at + 1) & (table_.size() - 1);
  return at;
}

// A collision costs a mispredicted branch, so a table that fits the cache is emptier.
WeightSum& KeyWeights::insert(std::uint64_t key) {
  if (const bool is_small = table_.size() < 65'536; (is_small ? 4 : 2) * entries_.size() >= table_.size()) {
    table_ = std::vector<std::uint32_t>((is_small ? 4 : 2) * table_.size());
    shift_ -= is_small ? 2 : 1;
    for (std::size_t i = 0; i < entries_.size(); ++i)
      table_[place_of(entries_[i].key)] = static_cast<std::uint32_t>(i + 1);
  }
  if (entries_.empty()) entries_.reserve(32);
  entries_.push_back({key});
  table_[place_of(key)] = static_cast<std::uint32_t>(entries_.size());
  return entries_.back().weight;
}

WeightSum& KeyWeights::operator[](std::uint64_t key) {
  const std::uint32_t found = table_[place_of(key)];
  return found == 0 ? insert(key) : entries_[found - 1].weight;
}

WeightSum KeyWeights::of(std::uint64_t key) const {
  const std::uint32_t found = table_[place_of(key)];
  return found == 0 ? WeightSum() : entries_[found - 1].weight;
}

void KeyWeights::add(const ColumnView& column, const ArrayView& weights, std::uint64_t first, std::uint64_t last,
                     const MissingKeys& missing) {
  std::array<std::uint64_t, most_rows> loaded;  // NOLINT(*-member-init)
  std::array<double, most_rows> all_amounts;    // NOLINT(*-member-init)
  const std::span amounts(all_amounts.data(), last - first);
  RowValues<Host>::load_weights(weights, first, amounts);
  const std::span keys(loaded.data(), RowValues<Host>::load_present(column, first, missing, loaded.data(), amounts));
  if (entries_.size() > 8192) {
    for (const std::uint64_t key : keys) __builtin_prefetch(&table_[home_of(key)]);
    for (const std::uint64_t key : keys) __builtin_prefetch(&entries_[std::max(table_[home_of(key)], 1U) - 1]);
  }
  for (std::size_t i = 0; i < keys.size(); ++i) (*this)[keys[i]].add(amounts[i]);
}

}  // namespace quantbin::detail
