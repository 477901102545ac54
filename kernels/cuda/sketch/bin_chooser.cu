// A block takes each column. A *source* gives it the column's summary or its sorted values, and applies the rule.

#include <thrust/iterator/transform_iterator.h>
#include <thrust/scan.h>

#include <cstring>
#include <numeric>
#include <quantbin/algebra/cut_rule.hpp>
#include <quantbin/cuda/runtime/stager.hpp>
#include <quantbin/cuda/sketch/bin_chooser.hpp>
#include <quantbin/cuda/sketch/heaviest.cuh>
#include <quantbin/cuda/sketch/sorted_columns.cuh>
#include <quantbin/host/runtime/bin_keys.hpp>

namespace quantbin::gpu {
namespace {

using detail::ChosenBins;

/// Gives each value a bin. A column may have a million categories, so several loads are kept in flight.
template <class Team, class Values, class Rank>
__device__ void list_values(Team team, const Values& values, const detail::CutWork<Rank>& work) {
  constexpr std::uint32_t in_flight = 8;
  for (std::uint64_t first = team.member(); first < values.size; first += in_flight * Team::size) {
    std::uint64_t keys[in_flight];
#pragma unroll
    for (std::uint32_t i = 0; i < in_flight; ++i) {
      keys[i] = values[min(first + i * Team::size, values.size - 1)].key;
    }
#pragma unroll
    for (std::uint32_t i = 0; i < in_flight; ++i) {
      if (const std::uint64_t bin = first + i * Team::size; bin < values.size)
        work.starts[bin] = work.lower[bin] = keys[i];
    }
  }
}

struct SummarySource {
  using Rank = double;
  using Whole = std::uint64_t;  ///< Holds the weight of a category.
  SummaryView table;

  /// The entries that a block reads.
  static std::uint64_t reads(const BinSlot& /*own*/, std::uint64_t size) { return size; }

  [[nodiscard]] __device__ detail::Entries values_of(std::uint64_t slot, detail::FeatureRule /*rule*/) const {
    return detail::entries_of(table, slot);
  }

  template <class Team>
  __device__ ChosenBins::Feature operator()(Team team, std::uint64_t slot, detail::FeatureRule rule,
                                            const std::uint64_t* shortlist, const detail::CutWork<Rank>& work,
                                            detail::WeightSum* weights) const {
    const detail::Entries entries = values_of(slot, rule);
    const SummaryHeader& header = table.headers[slot];
    const bool keeps_all = rule.categorical && entries.size <= rule.max_bin && header.lossy == 0;
    if (entries.size == 0 || !(rule.capped || keeps_all)) return detail::choose_bins(team, entries, header, rule, work);
    rule.capped ? choose_heaviest<Whole>(team, entries, shortlist, 0, rule.max_bin, work, weights)
                : list_values(team, entries, work);
    return {.maximum = entries[entries.size - 1].key, .present = header.present, .weight = entries.weight()};
  }
};

/// That of an item of dense columns.
struct WholeWeightOfItem {
  SortedView sorted;
  std::uint32_t pitch;
  int unit;

  __device__ WholeWeight operator()(std::uint32_t item) const {
    const double weight = item % pitch < sorted.extents[0].items ? sorted.weight_of_item(item) : 0;
    if (weight == 0) return 0;
    const detail::Magnitude exact = detail::decode(detail::bit_copy<std::uint64_t>(weight), Domain::f64);
    const int place = exact.exponent - unit;
    return place < 0 ? exact.mantissa >> min(-place, 63) : WholeWeight{exact.mantissa} << min(place, 127);
  }
};

/// The sums for `DistinctValues::running`. They are exact, so one scan may go through all the columns, and wrap around.
DeviceBuffer<WholeWeight> running_whole_weights(SortedColumns& sorted, int unit) {
  DeviceBuffer<WholeWeight> running(sorted.words.policy(), sorted.items());
  const auto items = static_cast<std::uint32_t>(sorted.items());
  const WholeWeightOfItem weight_of{sorted.view(), static_cast<std::uint32_t>(items / sorted.slots()), unit};
  with_thrust(running.policy(), [&](auto&& on_stream) {
    const auto weights = thrust::make_transform_iterator(thrust::counting_iterator<std::uint32_t>(0), weight_of);
    thrust::inclusive_scan(on_stream, weights, weights + items, running.data());
  });
  return running;
}

template <class WholeRank>
struct SortedSource {
  using Rank = WholeRank;
  using Whole = WholeRank;
  SortedView sorted;
  const Rank* running;  ///< Null if there are no weights.
  int unit;
  bool weighs_categories;

  /// Each cut takes a search, and each category a read.
  static std::uint64_t reads(const BinSlot& own, std::uint64_t size) {
    return own.rule.categorical ? size : 8 * own.bins;
  }

  [[nodiscard]] __device__ DistinctValues<Rank> values_of(std::uint64_t slot, detail::FeatureRule rule) const {
    const bool weighs = !rule.categorical || (rule.capped && weighs_categories);
    DistinctValues<Rank> values = sorted.values(slot, weighs ? running : nullptr);
    if (values.running != nullptr && slot != 0) values.base = running[values.extent.first_item - 1];
    return values;
  }

  template <class Team>
  __device__ ChosenBins::Feature operator()(Team team, std::uint64_t slot, detail::FeatureRule rule,
                                            const std::uint64_t* shortlist, const detail::CutWork<Rank>& work,
                                            detail::WeightSum* weights) const {
    const DistinctValues<Rank> values = values_of(slot, rule);
    if (rule.capped) {
      choose_heaviest<Whole>(team, values, shortlist, weighs_categories ? unit : 0, rule.max_bin, work, weights);
    } else if (values.size <= rule.max_bin) {
      list_values(team, values, work);
    } else {
      const std::uint32_t bins = detail::plan_cuts(team, values, rule.max_bin, work).bins;
      for (std::uint32_t bin = team.member(); bin < bins; bin += Team::size) work.starts[bin] = work.lower[bin];
    }
    return {.maximum = values.size == 0 ? 0 : values[values.size - 1].key,
            .present = values.extent.present,
            .weight = rule.categorical ? values.extent.present : from_whole_weight(values.weight(), unit).high,
            .is_exact = true};
  }
};

/// Up to this many bins are worked on in shared memory.
constexpr std::uint32_t most_shared_bins = 256;

constexpr std::uint64_t most_reads_for_a_small_team = 6000;

/// A block to each part of each of the `listed` slots.
template <class Source>
struct MakeShortlists {
  Source source;
  const BinSlot* slots;
  const std::uint32_t* listed;
  std::uint64_t* shortlists;

  __device__ void operator()(BlockTeam team, std::uint64_t index) const {
    const std::uint32_t slot = listed[index / shortlist_parts];
    const BinSlot own = slots[slot];
    const auto part = static_cast<std::uint32_t>(index % shortlist_parts);
    shortlist_heaviest<typename Source::Whole>(team, source.values_of(slot, own.rule), own.bins, part,
                                               shortlists + own.first_listed + std::uint64_t{part} * own.bins);
  }
};

template <class Source>
struct ChooseBins {
  using Rank = typename Source::Rank;

  Source source;
  const BinSlot* slots;
  const std::uint64_t* shortlists;
  detail::CutWork<Rank> all;  ///< Its `starts` get the representatives.
  detail::WeightSum* weights;
  ChosenBins::Feature* features;

  template <class Team>
  __device__ void operator()(Team team, std::uint64_t slot) const {
    __shared__ detail::LightRun<Rank> runs[most_shared_bins];
    __shared__ std::uint32_t queue[most_shared_bins];
    __shared__ std::uint64_t starts[most_shared_bins];
    const BinSlot own = slots[slot];
    if (own.rule.unwanted) return;
    const std::uint64_t first = own.first_bin;
    detail::CutWork<Rank> work{runs, queue, starts, all.lower + first};
    if (own.bins > most_shared_bins) work = {all.runs + first, all.queue + first, all.starts + first, work.lower};
    const std::uint64_t* shortlist = own.first_listed == no_shortlist ? nullptr : shortlists + own.first_listed;
    const ChosenBins::Feature chosen = source(team, slot, own.rule, shortlist, work, weights + own.first_weight);
    static_assert(Team::size >= most_shared_bins);
    if (own.bins <= most_shared_bins && team.member() < own.bins)
      all.starts[first + team.member()] = starts[team.member()];
    if (team.member() == 0) features[own.column] = chosen;
  }
};

/// Copies a part's keys to their places among those of all features.
struct PlaceKeys {
  const BinSlot* slots;
  const std::uint64_t* offsets;
  const std::uint64_t* from;
  std::uint64_t bins_in_part;
  std::uint64_t* to;
  std::uint64_t bins_in_all;

  __device__ void operator()(BlockTeam team, std::uint64_t slot) const {
    const BinSlot own = slots[slot];
    const std::uint64_t* __restrict__ in = from + own.first_bin;
    std::uint64_t* __restrict__ out = to + offsets[own.column];
#pragma unroll 8
    for (std::uint32_t bin = team.member(); bin < own.bins; bin += BlockTeam::size) {
      out[bin] = in[bin];
      out[bins_in_all + bin] = in[bins_in_part + bin];
    }
  }
};

struct OwnedKeys : detail::DeviceKeys {
  explicit OwnedKeys(DeviceBuffer<std::uint64_t> keys)
      : DeviceKeys{keys.policy().options().device, keys.data(), keys.data() + keys.size() / 2},
        memory(std::move(keys)) {}

  DeviceBuffer<std::uint64_t> memory;
};

/// Waits. Unless the two halves of the keys `differ`, only one need cross the link.
void download_keys(const DeviceBuffer<std::uint64_t>& keys, bool differ, ChosenBins& chosen) {
  const std::size_t half = keys.bytes() / 2;
  chosen.lower = host::room_for_keys(Host(), keys.size() / 2);
  chosen.representatives = host::room_for_keys(Host(), keys.size() / 2);
  const auto take = [&](std::size_t first, std::span<const std::byte> piece) {
    const auto fill = [&](detail::KeyVector& to, std::size_t start) {
      const std::size_t begin = std::max(first, start);
      const std::size_t end = std::min(first + piece.size(), start + half);
      if (begin >= end) return;
      std::memcpy(reinterpret_cast<std::byte*>(to.data()) + (begin - start), &piece[begin - first], end - begin);
    };
    fill(chosen.lower, 0);
    fill(chosen.representatives, differ ? half : 0);
  };
  const DeviceScope scope(keys.policy());
  Stager(keys.policy()).download(reinterpret_cast<const std::byte*>(keys.data()), differ ? 2 * half : half, take);
}

}  // namespace

BinChooser::BinChooser(const Cuda& policy, std::span<const detail::FeatureRule> rules, bool weighs_categories)
    : policy_(policy),
      rules_(rules),
      weighs_categories_(weighs_categories),
      features_(mapped<ChosenBins::Feature>(policy, rules.size())) {
  std::ranges::fill(features_.span(), ChosenBins::Feature());
}

template <class Source>
void BinChooser::add(const Source& source, std::span<const std::uint32_t> columns,
                     std::span<const std::uint64_t> sizes) {
  std::vector<BinSlot> slots;
  slots.reserve(columns.size());
  std::uint64_t bins = 0;
  std::uint32_t weights = 0;
  std::uint32_t listed = 0;
  Columns shortlisted;
  std::uint64_t reads = 0;
  bool fit_shared = true;
  for (std::size_t i = 0; i < columns.size(); ++i) {
    detail::FeatureRule rule = rules_[columns[i]];
    rule.capped = rule.capped && (rule.has_special || sizes[i] + 2 > rule.max_bin);
    const auto own = static_cast<std::uint32_t>(std::min<std::uint64_t>(sizes[i], rule.unwanted ? 0 : rule.max_bin));
    slots.push_back({rule, columns[i], own, bins, weights});
    if (rule.capped && own != 0 && needs_shortlist(sizes[i], own)) {
      slots.back().first_listed = std::exchange(listed, listed + shortlist_parts * own);
      shortlisted.push_back(static_cast<std::uint32_t>(i));
    }
    bins += own;
    weights += rule.capped ? own : 0;
    reads += Source::reads(slots.back(), sizes[i]);
    fit_shared = fit_shared && (own <= most_shared_bins || own == sizes[i] || rule.capped);
  }
  Part& part = parts_.emplace_back(Part{std::move(slots), DeviceBuffer<BinSlot>(policy_, columns.size()),
                                        DeviceBuffer<std::uint64_t>(policy_, 2 * bins),
                                        DeviceBuffer<detail::WeightSum>(policy_, weights)});
  policy_.copy(part.slots_on_device.data(), part.slots.data(), part.slots_on_device.bytes());
  DeviceBuffer<detail::LightRun<typename Source::Rank>> runs(policy_, fit_shared ? 0 : bins);
  DeviceBuffer<std::uint32_t> queue(policy_, fit_shared ? 0 : bins);
  DeviceBuffer<std::uint64_t> shortlists(policy_, listed);
  for_each_team(policy_, shortlist_parts * shortlisted.size(),
                MakeShortlists<Source>{source, part.slots_on_device.data(),
                                       upload<std::uint32_t>(policy_, shortlisted).data(), shortlists.data()});
  const ChooseBins<Source> choose{source,
                                  part.slots_on_device.data(),
                                  shortlists.data(),
                                  {runs.data(), queue.data(), part.keys.data() + bins, part.keys.data()},
                                  part.weights.data(),
                                  features_.data()};
  if (reads > most_reads_for_a_small_team * columns.size()) {
    for_each_team<LargeTeam>(policy_, columns.size(), choose);
  } else {
    for_each_team(policy_, columns.size(), choose);
  }
}

void BinChooser::add_summaries(const SummaryView& table) {
  std::vector<std::uint64_t> sizes(table.features + 1);
  policy_.copy(sizes.data(), table.offsets, sizes.size() * sizeof(std::uint64_t));
  policy_.wait();
  std::adjacent_difference(sizes.begin(), sizes.end(), sizes.begin());
  has_summaries_ = true;
  add(SummarySource{table}, column_range(0, rules_.size()), std::span(sizes).subspan(1));
}

void BinChooser::add_sorted(SortedColumns sorted, std::span<const std::uint32_t> columns,
                            const detail::WeightRange* weights) {
  const int unit = weights != nullptr && weights->greatest > 0 ? weights->lowest_place : 0;
  const DeviceBuffer<WholeWeight> running =
      weights != nullptr ? running_whole_weights(sorted, unit) : DeviceBuffer<WholeWeight>(policy_);
  std::vector<std::uint64_t> sizes(sorted.extents.size());
  std::ranges::transform(sorted.extents.to_vector(), sizes.begin(), &SlotExtent::values);
  if (weights != nullptr) {
    add(SortedSource<WholeWeight>{sorted.view(), running.data(), unit, weighs_categories_}, columns, sizes);
  } else {
    add(SortedSource<std::uint64_t>{sorted.view(), nullptr, unit, false}, columns, sizes);
  }
}

void BinChooser::add_columns(const detail::ResidentTable& table, const Columns& columns,
                             const detail::FeatureRule* rules_on_device) {
  constexpr std::size_t work_bytes_per_bin = sizeof(detail::LightRun<WholeWeight>) + sizeof(std::uint32_t);
  for (const bool wide : {false, true}) {
    Columns alike;
    std::uint64_t most_bins = 1;
    for (const std::uint32_t col : columns) {
      if (detail::is_wide(table.domains[col]) != wide || rules_[col].unwanted) continue;
      alike.push_back(col);
      const std::uint64_t max_bin = rules_[col].max_bin;
      if (max_bin > most_shared_bins && max_bin < table.rows) most_bins = std::max(most_bins, max_bin);
    }
    const ItemLayout layout{wide, false, table.weights != nullptr};
    const std::uint64_t most = std::min(std::max<std::uint64_t>(layout.most_columns(policy_, table.rows), 1),
                                        detail::divide_up(sort_bytes(policy_), work_bytes_per_bin * most_bins));
    for_each_group(alike, most, [&](std::span<const std::uint32_t> some) {
      ColumnSorter sorter(policy_, some, table.rows, layout, rules_on_device);
      table.for_each_batch([&](const BatchView& batch) { sorter.append(batch, table.missing); });
      add_sorted(sorter.sort(), some, table.weights);
    });
  }
}

void BinChooser::add_sparse(const BatchJob& job, EntryRange entries, SparseColumns columns) {
  add_sorted(sort_entries(job, entries, columns), column_range(columns.first, columns.count), nullptr);
}

DeviceBuffer<std::uint64_t> BinChooser::joined_keys(std::span<const std::uint64_t> offsets) {
  if (parts_.size() == 1) return std::move(parts_.front().keys);
  DeviceBuffer<std::uint64_t> keys(policy_, 2 * offsets.back());
  const DeviceBuffer<std::uint64_t> places = upload(policy_, offsets);
  for (Part& part : parts_) {
    const DeviceBuffer<std::uint64_t> own = std::move(part.keys);
    for_each_team(
        policy_, part.slots.size(),
        PlaceKeys{part.slots_on_device.data(), places.data(), own.data(), own.size() / 2, keys.data(), offsets.back()});
  }
  return keys;
}

ChosenBins BinChooser::finish() {
  ChosenBins chosen;
  chosen.offsets.resize(rules_.size() + 1);
  for (const Part& part : parts_) {
    for (const BinSlot& slot : part.slots) chosen.offsets[slot.column + 1] += slot.bins;
  }
  std::inclusive_scan(chosen.offsets.begin(), chosen.offsets.end(), chosen.offsets.begin());
  const auto keys = std::make_shared<const OwnedKeys>(joined_keys(chosen.offsets));
  download_keys(keys->memory, has_summaries_, chosen);
  chosen.resident = keys;
  chosen.features.assign(features_.data(), features_.data() + features_.size());
  for (const Part& part : parts_) {
    if (part.weights.size() == 0) continue;
    const std::size_t first = chosen.weights.size();
    chosen.weights.resize(first + part.weights.size());
    policy_.copy(&chosen.weights[first], part.weights.data(), part.weights.bytes());
    policy_.wait();
    for (const BinSlot& slot : part.slots) {
      if (!slot.rule.capped) continue;
      chosen.features[slot.column].is_weighed = true;
      chosen.features[slot.column].first_weight = static_cast<std::uint32_t>(first + slot.first_weight);
    }
  }
  return chosen;
}

}  // namespace quantbin::gpu
