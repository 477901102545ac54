// The weight of each value of some columns: they are sorted, and runs of one value are added up. A thread adds a short
// stretch of terms, and the sums are added again in the same way, so the order is the same on every call.

#include <quantbin/api/operations.hpp>
#include <quantbin/api/slice.hpp>
#include <quantbin/cuda/runtime/alignment.hpp>
#include <quantbin/cuda/sketch/sorted_columns.cuh>
#include <vector>

namespace quantbin::gpu {
namespace {

constexpr std::uint64_t stretch_terms = 32;

/// One of weight 0 is passed over.
struct WeightTerm {
  std::uint64_t slot;
  detail::KeyWeight value;
};

/// The terms of the first round.
struct ItemTerms {
  SortedView sorted;
  std::uint32_t pitch;

  __device__ WeightTerm operator[](std::uint64_t i) const {
    const std::uint32_t slot = static_cast<std::uint32_t>(i) / pitch;
    const SlotExtent& extent = sorted.extents[slot];
    if (i - extent.first_item >= (sorted.weights != nullptr ? extent.items : extent.counted)) return {};
    return {slot, {sorted.items.key(i), {sorted.weight_of_item(i), 0}}};
  }
};

/// Without `sums` it only counts them.
template <class Terms>
struct AddStretch {
  Terms terms;
  std::uint64_t count;
  std::uint64_t* places;  ///< Of each stretch's sums.
  WeightTerm* sums;

  __device__ void operator()(std::uint64_t stretch) const {
    std::uint64_t made = 0;
    WeightTerm sum{};
    for (std::uint64_t i = stretch * stretch_terms; i < min((stretch + 1) * stretch_terms, count); ++i) {
      const WeightTerm term = terms[i];
      if (term.value.weight.high == 0) continue;
      if (made != 0 && term.slot == sum.slot && term.value.key == sum.value.key) {
        if (sums != nullptr) sum.value.weight.add(term.value.weight);
        continue;
      }
      if (made != 0 && sums != nullptr) sums[places[stretch] + made - 1] = sum;
      sum = term;
      ++made;
    }
    if (sums == nullptr) places[stretch] = made;
    if (made != 0 && sums != nullptr) sums[places[stretch] + made - 1] = sum;
  }
};

template <class Terms>
DeviceBuffer<WeightTerm> add_stretches(const Cuda& policy, const Terms& terms, std::uint64_t count) {
  DeviceBuffer<std::uint64_t> places(policy, detail::divide_up(count, stretch_terms) + 1);
  for_each_row(policy, places.size(), AddStretch<Terms>{terms, count, places.data(), nullptr});
  exclusive_sum(places);
  DeviceBuffer<WeightTerm> sums(policy, read_back(policy, places.data() + places.size() - 1));
  if (sums.size() != 0)
    for_each_row(policy, places.size(), AddStretch<Terms>{terms, count, places.data(), sums.data()});
  return sums;
}

/// The columns fit one sort.
std::vector<WeightTerm> weigh_columns(const Cuda& policy, const BatchView& batch,
                                      std::span<const std::uint32_t> columns, const detail::MissingKeys& missing) {
  ColumnSorter sorter(policy, columns, batch.rows, ItemLayout::of(batch, columns.front()), nullptr);
  sorter.append(batch, missing);
  SortedColumns sorted = sorter.sort();
  std::uint64_t terms = sorted.items();
  DeviceBuffer<WeightTerm> sums =
      add_stretches(policy, ItemTerms{sorted.view(), static_cast<std::uint32_t>(terms / columns.size())}, terms);
  // Once a round no longer halves them, there are at most about two sums for each value.
  while (2 * sums.size() < terms && sums.size() > 32 * stretch_terms) {
    terms = sums.size();
    sums = add_stretches<const WeightTerm*>(policy, sums.data(), terms);
  }
  return sums.to_vector();
}

}  // namespace
}  // namespace quantbin::gpu

namespace quantbin::detail {

using namespace gpu;

template <>
std::vector<std::vector<KeyWeight>> DeviceOperations<Cuda>::weigh_values(const Cuda& policy, const BatchView& batch,
                                                                         std::span<const std::uint32_t> columns,
                                                                         const MissingKeys& missing) {
  check_alignment(batch);
  BatchView weighed = batch;
  weighed.row_data = {.weights = batch.row_data.weights};
  std::vector<std::vector<KeyWeight>> result(columns.size());
  std::vector<ColumnView> views;
  for (const bool wide : {false, true}) {
    Columns alike;
    std::ranges::copy_if(columns, std::back_inserter(alike),
                         [&](std::uint32_t col) { return is_wide(batch.domain(col)) == wide; });
    // Only a part of a sort's capacity is used, as there may be a sum for each item.
    constexpr std::uint64_t parts = 4;
    const ItemLayout layout{wide, false, weighed.weighted()};
    const std::uint64_t step = std::min(batch.rows, layout.capacity(policy) / parts);
    for_each_group(alike, std::max<std::uint64_t>(layout.most_columns(policy, step) / parts, 1),
                   [&](std::span<const std::uint32_t> some) {
                     for (std::uint64_t first = 0; first < batch.rows; first += step) {
                       const BatchView piece = slice_rows(weighed, first, std::min(step, batch.rows - first), views);
                       for (const WeightTerm& term : weigh_columns(policy, piece, some, missing)) {
                         const auto place = std::ranges::lower_bound(columns, some[term.slot]) - columns.begin();
                         result[place].push_back(term.value);
                       }
                     }
                   });
  }
  return result;
}

}  // namespace quantbin::detail
