#pragma once

// Builds summaries from inputs that are in order of feature. A thread takes a chunk of one feature's inputs, so the
// work is even however they are shared out. The chunks are measured, and written once their total size is known.

#include <quantbin/algebra/summary_ops.hpp>
#include <quantbin/cuda/runtime/block_team.cuh>
#include <quantbin/cuda/runtime/primitives.hpp>
#include <quantbin/cuda/sketch/device_summaries.hpp>

namespace quantbin::gpu {

inline constexpr std::uint64_t chunk_inputs = 32;

/// One of the threads that share a feature, as a team that can only divide work.
struct Chunk {
  std::uint64_t feature;
  std::uint64_t index;
  std::uint64_t size;

  [[nodiscard]] __host__ __device__ std::uint64_t member() const { return index; }
};

/// Written in two stores, not four.
struct alignas(16) AlignedEntry {
  __device__ AlignedEntry(const SummaryEntry& given) : entry(given) {}
  SummaryEntry entry;
};

template <class Recipe>
struct SummaryBuilding {
  Recipe recipe;
  std::uint64_t features;
  SummaryHeader* headers;
  std::uint64_t* places;  ///< Each chunk's size, and then its place among the entries.
  std::uint32_t* owners;  ///< Each chunk's feature.

  [[nodiscard]] __device__ std::uint64_t first_chunk(std::uint64_t feature) const {
    return recipe.first_input(feature) / chunk_inputs + feature;
  }

  [[nodiscard]] __device__ Chunk chunk(std::uint64_t number, std::uint64_t feature) const {
    return {feature, number - first_chunk(feature), first_chunk(feature + 1) - first_chunk(feature)};
  }
};

template <class Recipe>
struct MakeHeaders : SummaryBuilding<Recipe> {
  __device__ void operator()(BlockTeam team, std::uint64_t feature) const {
    const SummaryHeader header = this->recipe.header(team, feature);
    if (team.member() == 0) this->headers[feature] = header;
  }
};

template <class Recipe>
struct MeasureChunks : SummaryBuilding<Recipe> {
  __device__ void operator()(std::uint64_t number) const {
    std::uint64_t count = 0;
    if (number < this->first_chunk(this->features)) {
      const auto ends_after = [&](std::uint64_t f) { return this->first_chunk(f + 1) > number; };
      const std::uint64_t feature = detail::first_where(0, this->features - 1, ends_after);
      this->owners[number] = static_cast<std::uint32_t>(feature);
      SummaryHeader& header = this->headers[feature];
      const auto tally = [&](const SummaryEntry&) { ++count; };
      if (this->recipe.produce(this->chunk(number, feature), header, tally)) header.lossy = 1;
    }
    this->places[number] = count;
  }
};

/// A recipe whose entries are the same however its inputs are divided, and at most one for each.
template <class Recipe>
concept Elementwise = Recipe::elementwise;

/// The chunks of such a recipe take a warp each, so that neighbouring threads write neighbouring entries.
template <class Recipe>
struct WriteChunks : SummaryBuilding<Recipe> {
  static constexpr std::uint64_t lanes = Elementwise<Recipe> ? chunk_inputs : 1;

  std::uint64_t* offsets;
  SummaryEntry* entries;

  __device__ void operator()(std::uint64_t thread) const {
    if (thread <= this->features) offsets[thread] = this->places[this->first_chunk(thread)];
    const std::uint64_t number = thread / lanes;
    if (number >= this->first_chunk(this->features) || this->places[number] == this->places[number + 1]) return;
    const Chunk chunk = this->chunk(number, this->owners[number]);
    const SummaryHeader& header = this->headers[chunk.feature];
    auto* out = reinterpret_cast<AlignedEntry*>(entries) + this->places[number];
    if constexpr (Elementwise<Recipe>) {
      const auto lane = static_cast<std::uint32_t>(thread % lanes);
      SummaryEntry own{};
      bool has_entry = false;
      this->recipe.produce({chunk.feature, chunk.index * lanes + lane, chunk.size * lanes}, header,
                           [&](const SummaryEntry& entry) {
                             own = entry;
                             has_entry = true;
                           });
      const int earlier = __popc(__ballot_sync(~0U, has_entry) & ((1U << lane) - 1));
      if (has_entry) out[earlier] = own;
    } else {
      this->recipe.produce(chunk, header, [&](const SummaryEntry& entry) { *out++ = entry; });
    }
  }
};

/// `recipe.first_input(f)` counts the inputs before feature f, up to `most_inputs` for f = `features`.
/// `recipe.header(team, f)` gives a summary's header. `recipe.produce(chunk, header, sink)` emits the chunk's part of
/// its entries, and says whether it left a value out; it must not depend on `header.lossy`.
template <class Recipe>
DeviceSummaries build_summaries(const Cuda& policy, std::uint64_t features, std::uint64_t most_inputs,
                                const Recipe& recipe) {
  DeviceSummaries table(policy, features, 0);
  DeviceBuffer<std::uint64_t> places(policy, most_inputs / chunk_inputs + features + 1);
  DeviceBuffer<std::uint32_t> owners(policy, places.size());
  const SummaryBuilding<Recipe> building{recipe, features, table.headers.data(), places.data(), owners.data()};
  for_each_team(policy, features, MakeHeaders<Recipe>{building});
  for_each_row(policy, places.size(), MeasureChunks<Recipe>{building});
  exclusive_sum(places);
  table.entries.ensure(read_back(policy, places.data() + places.size() - 1));
  for_each_row(policy, places.size() * WriteChunks<Recipe>::lanes,
               WriteChunks<Recipe>{building, table.offsets.data(), table.entries.data()});
  return table;
}

}  // namespace quantbin::gpu
