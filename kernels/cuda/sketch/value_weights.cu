// The weight of each value of a column: the rows are sorted by value, and runs of one value are added up. A thread adds
// a short stretch of a run, and the sums are added again in the same way, so the order is the same on every call.

#include <quantbin/cuda/read/cells.cuh>
#include <quantbin/cuda/runtime/alignment.hpp>
#include <vector>

namespace quantbin::gpu {
namespace {

using detail::KeyWeight;

constexpr std::uint64_t longest_stretch = 32;

/// Missing cells go to slot 1, which sorts last.
struct GatherValues {
  ColumnView column;
  detail::MissingKeys missing;
  std::uint64_t first_row;
  WideItem* items;

  __device__ void operator()(std::uint64_t i) const {
    detail::visit_type(column.values.type, [&](auto zero) {
      detail::KeyOf<decltype(zero)> key;
      const bool present = detail::read_key<decltype(zero)>(column, first_row + i, missing, key);
      items[i] = WideItem::make(present ? 0 : 1, key, static_cast<std::uint32_t>(i));
    });
  }
};

struct IsMissingItem {
  const WideItem* items;

  __device__ bool operator()(std::uint64_t i) const { return items[i].slot() != 0; }
};

/// These two are what `add_stretches` adds.
struct SortedRows {
  const WideItem* items;
  ArrayView weights;

  [[nodiscard]] __device__ std::uint64_t key(std::uint64_t i) const { return items[i].key(); }
  [[nodiscard]] __device__ double weight(std::uint64_t i) const {
    return detail::row_weight(weights, {}, items[i].row);
  }
};

struct SortedSums {
  const KeyWeight* sums;

  [[nodiscard]] __device__ std::uint64_t key(std::uint64_t i) const { return sums[i].key; }
  [[nodiscard]] __device__ detail::WeightSum weight(std::uint64_t i) const { return sums[i].weight; }
};

template <class Terms>
struct Stretches {
  Terms terms;
  std::uint64_t count;
  std::uint64_t* places;  ///< Of each stretch's sum, at its first term.

  [[nodiscard]] __device__ bool starts_at(std::uint64_t i) const {
    return i < count && (i % longest_stretch == 0 || terms.key(i) != terms.key(i - 1));
  }
};

template <class Terms>
struct FlagStretches : Stretches<Terms> {
  __device__ void operator()(std::uint64_t i) const { this->places[i] = this->starts_at(i) ? 1 : 0; }
};

template <class Terms>
struct AddStretch : Stretches<Terms> {
  KeyWeight* sums;

  __device__ void operator()(std::uint64_t first) const {
    if (!this->starts_at(first)) return;
    KeyWeight sum{this->terms.key(first)};
    for (std::uint64_t i = first; i == first || (i < this->count && !this->starts_at(i)); ++i) {
      sum.weight.add(this->terms.weight(i));
    }
    sums[this->places[first]] = sum;
  }
};

template <class Terms>
DeviceBuffer<KeyWeight> add_stretches(const Cuda& policy, const Terms& terms, std::uint64_t count) {
  DeviceBuffer<std::uint64_t> places(policy, count + 1);
  const Stretches<Terms> stretches{terms, count, places.data()};
  for_each_row(policy, places.size(), FlagStretches<Terms>{stretches});
  exclusive_sum(places);
  DeviceBuffer<KeyWeight> sums(policy, read_back(policy, places.data() + count));
  for_each_row(policy, count, AddStretch<Terms>{stretches, sums.data()});
  return sums;
}

}  // namespace
}  // namespace quantbin::gpu

namespace quantbin::detail {

using namespace gpu;

template <>
std::vector<KeyWeight> RowValues<Cuda>::weigh_values(const Cuda& policy, const ColumnView& column,
                                                     const ArrayView& weights, const MissingKeys& missing) {
  check_alignment(column.values);
  const std::uint64_t step = sort_capacity(policy, true) / 2;  // The other half is for the sums.
  std::vector<KeyWeight> result;
  for (std::uint64_t first = 0; first < column.values.size; first += step) {
    DeviceBuffer<WideItem> items(policy, std::min(step, column.values.size - first));
    for_each_row(policy, items.size(), GatherValues{column, missing, first, items.data()});
    sort_items(items, 1, is_wide(domain_of(column.values.type)));
    std::uint64_t terms = find_row(policy, items.size(), IsMissingItem{items.data()}).value_or(items.size());
    DeviceBuffer<KeyWeight> sums =
        add_stretches(policy, SortedRows{items.data(), weights.slice(first, items.size())}, terms);
    // Once a round no longer halves them, there are at most about two sums for each value.
    while (2 * sums.size() < terms && sums.size() > 8 * longest_stretch) {
      terms = sums.size();
      sums = add_stretches(policy, SortedSums{sums.data()}, terms);
    }
    const std::vector<KeyWeight> some = sums.to_vector();
    result.insert(result.end(), some.begin(), some.end());
  }
  return result;
}

}  // namespace quantbin::detail
