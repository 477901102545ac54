// The weight of each value of some columns: they are sorted, and runs of one value are added up. A thread adds a short
// stretch of terms, and the sums are added again in the same way, so the order is the same on every call.

#include <quantbin/api/operations.hpp>
#include <quantbin/api/slice.hpp>
#include <quantbin/cuda/runtime/alignment.hpp>
#include <quantbin/cuda/sketch/sorted_columns.cuh>
#include <quantbin/host/host.hpp>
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

struct SplitTerms {
  const WeightTerm* terms;
  std::uint64_t count;
  detail::KeyWeight* values;
  std::uint64_t* ends;  ///< Of each slot that has terms.

  __device__ void operator()(std::uint64_t i) const {
    values[i] = terms[i].value;
    if (i + 1 == count || terms[i + 1].slot != terms[i].slot) ends[terms[i].slot] = i + 1;
  }
};

/// Gives `take` each column's place in the list and its sums, in host memory. The columns fit one sort.
void weigh_columns(const Cuda& policy, const BatchView& batch, std::span<const std::uint32_t> columns,
                   const detail::MissingKeys& missing,
                   detail::FunctionRef<void(std::size_t, std::span<const detail::KeyWeight>)> take) {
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
  DeviceBuffer<detail::KeyWeight> values(policy, sums.size());
  DeviceBuffer<std::uint64_t> ends = zeroed<std::uint64_t>(policy, columns.size());
  for_each_row(policy, sums.size(), SplitTerms{sums.data(), sums.size(), values.data(), ends.data()});
  Buffer<detail::KeyWeight, Host> on_host(Host(std::pmr::new_delete_resource()), values.size());
  policy.copy(on_host.data(), values.data(), values.bytes());
  const std::vector<std::uint64_t> lasts = ends.to_vector();
  for (std::uint64_t slot = 0, first = 0; slot < lasts.size(); ++slot) {
    if (lasts[slot] == 0) continue;
    take(slot, on_host.span().subspan(first, lasts[slot] - first));
    first = lasts[slot];
  }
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
    const auto weigh = [&](std::span<const std::uint32_t> some) {
      const auto take = [&](std::size_t slot, std::span<const KeyWeight> sums) {
        std::vector<KeyWeight>& own = result[std::ranges::lower_bound(columns, some[slot]) - columns.begin()];
        own.insert(own.end(), sums.begin(), sums.end());
      };
      for (std::uint64_t first = 0; first < batch.rows; first += step)
        weigh_columns(policy, slice_rows(weighed, first, std::min(step, batch.rows - first), views), some, missing,
                      take);
    };
    for_each_group(alike, std::max<std::uint64_t>(layout.most_columns(policy, step) / parts, 1), weigh);
  }
  return result;
}

}  // namespace quantbin::detail
