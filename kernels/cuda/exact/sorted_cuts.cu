// Exact mode for a table that stays on the device: each column is sorted whole, and the rule for cuts is applied to its
// distinct values there. Only the cuts come back.

#include <cmath>
#include <quantbin/algebra/cut_rule.hpp>
#include <quantbin/api/operations.hpp>
#include <quantbin/cuda/sketch/sorted_columns.cuh>
#include <quantbin/host/exact/refiner.hpp>

namespace quantbin::gpu {
namespace {

/// A weight in units of the lowest bit that is set in any.
using WholeWeight = __uint128_t;

struct ToWholeWeight {
  int unit;

  __device__ WholeWeight operator()(double weight) const {
    if (weight == 0) return 0;
    const detail::Magnitude exact = detail::decode(detail::bit_copy<std::uint64_t>(weight), Domain::f64);
    const int place = exact.exponent - unit;
    return place < 0 ? exact.mantissa >> min(-place, 63) : WholeWeight{exact.mantissa} << min(place, 127);
  }
};

struct SlotBins {
  std::uint64_t first;  ///< Among the bins of all slots.
  std::uint32_t count;  ///< As the sketch found: `max_bin`, or the number of values if that is less.
  std::uint32_t max_bin;
};

struct CutSortedColumns {
  SortedView sorted;
  const WholeWeight* running;
  const SlotBins* slots;
  detail::CutWork<WholeWeight> all;
  std::uint32_t* changed;  ///< Set if a column has another number of values than its sketch.

  __device__ void operator()(BlockTeam team, std::uint64_t slot) const {
    const SlotBins bins = slots[slot];
    const DistinctValues<WholeWeight> values = sorted.values(slot, running);
    if (min(values.size, std::uint64_t{bins.max_bin}) != bins.count) {
      *changed = 1;
      return;
    }
    const detail::CutWork<WholeWeight> work{all.runs + bins.first, all.queue + bins.first, all.starts + bins.first,
                                            all.lower + bins.first};
    detail::plan_cuts(team, values, bins.max_bin, work);
  }
};

constexpr std::size_t work_bytes_per_bin = sizeof(detail::LightRun<WholeWeight>) + 20;

/// Writes the least key of each bin of some columns, which fit one sort, over the sketch's.
void cut_columns(const Cuda& policy, const detail::ResidentTable& table, std::span<const detail::FeatureRule> rules,
                 std::span<const std::uint32_t> columns, ItemLayout layout, detail::ChosenBins& chosen) {
  std::vector<SlotBins> slots;
  std::uint64_t bins = 0;
  for (const std::uint32_t col : columns) {
    slots.push_back(
        {bins, static_cast<std::uint32_t>(chosen.offsets[col + 1] - chosen.offsets[col]), rules[col].max_bin});
    bins += slots.back().count;
  }
  const DeviceBuffer<SlotBins> resident = upload<SlotBins>(policy, slots);
  ColumnSorter sorter(policy, columns, table.rows, layout, nullptr);
  table.for_each_batch([&](const BatchView& batch) { sorter.append(batch, table.missing); });
  SortedColumns sorted = sorter.sort();
  const DeviceBuffer<WholeWeight> running =
      running_weights<WholeWeight>(sorted, ToWholeWeight{layout.has_row ? table.weights->lowest_place : 0});
  DeviceBuffer<detail::LightRun<WholeWeight>> runs(policy, bins);
  DeviceBuffer<std::uint32_t> queue(policy, bins);
  DeviceBuffer<std::uint64_t> starts(policy, bins);
  DeviceBuffer<std::uint64_t> lower(policy, bins);
  MappedBuffer<std::uint32_t> changed = mapped<std::uint32_t>(policy, 1);
  *changed.data() = 0;
  const Drain drain{policy};
  for_each_team(policy, columns.size(),
                CutSortedColumns{sorted.view(),
                                 running.data(),
                                 resident.data(),
                                 {runs.data(), queue.data(), starts.data(), lower.data()},
                                 changed.data()});
  const std::vector<std::uint64_t> keys = lower.to_vector();
  if (*changed.data() != 0) host::throw_changed_source();
  for (std::size_t slot = 0; slot < columns.size(); ++slot) {
    std::copy_n(keys.data() + slots[slot].first, slots[slot].count,
                chosen.representatives.data() + chosen.offsets[columns[slot]]);
  }
}

}  // namespace
}  // namespace quantbin::gpu

namespace quantbin::detail {

using namespace gpu;

template <>
bool DeviceOperations<Cuda>::can_choose_exact_bins(const Cuda& policy, std::uint64_t rows,
                                                   std::span<const Domain> domains, const WeightRange* weights) {
  const bool has_weight = weights != nullptr && weights->greatest > 0;
  const int weight_bits = has_weight ? std::ilogb(weights->greatest) + 1 - weights->lowest_place : 0;
  return weight_bits + bit_width(rows) + rule_headroom_bits <= 128 &&
         ItemLayout{std::ranges::any_of(domains, is_wide), false, weights != nullptr}.most_columns(policy, rows) != 0;
}

template <>
void DeviceOperations<Cuda>::choose_exact_bins(const Cuda& policy, const ResidentTable& table,
                                               std::span<const FeatureRule> rules, ChosenBins& bins) {
  for (const bool wide : {false, true}) {
    Columns unsettled;
    std::uint64_t most_bins = 1;
    for (std::uint32_t col = 0; col < rules.size(); ++col) {
      const std::uint64_t count = bins.offsets[col + 1] - bins.offsets[col];
      // A summary with no error has every value, but its weights may be rounded. They matter unless each value has a
      // bin.
      const bool settled =
          count < rules[col].max_bin || (bins.features[col].rank_error == 0 && table.weights == nullptr);
      if (settled || is_wide(table.domains[col]) != wide) continue;
      unsettled.push_back(col);
      most_bins = std::max(most_bins, count);
    }
    const ItemLayout layout{wide, false, table.weights != nullptr};
    const std::uint64_t most = std::min(layout.most_columns(policy, table.rows),
                                        divide_up(sort_bytes(policy), work_bytes_per_bin * most_bins));
    for_each_group(unsettled, most,
                   [&](std::span<const std::uint32_t> some) { cut_columns(policy, table, rules, some, layout, bins); });
  }
  bins.lower = bins.representatives;
  for (ChosenBins::Feature& feature : bins.features) feature.rank_error = 0;
}

}  // namespace quantbin::detail
