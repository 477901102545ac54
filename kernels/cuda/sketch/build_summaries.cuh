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

  /// Chunks beyond the last feature's belong to the feature `features`.
  [[nodiscard]] __device__ Chunk chunk(std::uint64_t number) const {
    const auto first_chunk = [&](std::uint64_t f) { return recipe.first_input(f) / chunk_inputs + f; };
    const std::uint64_t f =
        detail::first_where(0, features, [&](std::uint64_t i) { return first_chunk(i + 1) > number; });
    return {f, number - first_chunk(f), f == features ? 0 : first_chunk(f + 1) - first_chunk(f)};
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
    const Chunk chunk = this->chunk(number);
    std::uint64_t count = 0;
    if (chunk.size != 0) {
      SummaryHeader& header = this->headers[chunk.feature];
      if (this->recipe.produce(chunk, header, [&](const SummaryEntry&) { ++count; })) header.lossy = 1;
    }
    this->places[number] = count;
  }
};

template <class Recipe>
struct WriteChunks : SummaryBuilding<Recipe> {
  std::uint64_t* offsets;
  SummaryEntry* entries;

  __device__ void operator()(std::uint64_t number) const {
    const Chunk chunk = this->chunk(number);
    if (chunk.index == 0) offsets[chunk.feature] = this->places[number];
    if (chunk.size == 0 || this->places[number] == this->places[number + 1]) return;
    auto* out = reinterpret_cast<AlignedEntry*>(entries) + this->places[number];
    this->recipe.produce(chunk, this->headers[chunk.feature], [&](const SummaryEntry& entry) { *out++ = entry; });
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
  const SummaryBuilding<Recipe> building{recipe, features, table.headers.data(), places.data()};
  for_each_team(policy, features, MakeHeaders<Recipe>{building});
  for_each_row(policy, places.size(), MeasureChunks<Recipe>{building});
  exclusive_sum(places);
  table.entries.ensure(read_back(policy, places.data() + places.size() - 1));
  for_each_row(policy, places.size(), WriteChunks<Recipe>{building, table.offsets.data(), table.entries.data()});
  return table;
}

}  // namespace quantbin::gpu
