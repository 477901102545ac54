// Each byte takes two kernels, with a block to each part of a segment. The first counts the part's digits. The second
// learns from all the segment's counts where its items go, and moves them a tile at a time.

#include <cub/block/block_radix_rank.cuh>
#include <cub/device/device_radix_sort.cuh>
#include <quantbin/cuda/runtime/block_team.cuh>
#include <quantbin/cuda/runtime/radix_sort.hpp>

namespace quantbin::gpu {
namespace {

constexpr std::uint32_t digit_count = 256;
static_assert(digit_count == block_threads, "each thread looks after one digit");

struct SortPass {
  Segments segments;
  std::uint32_t parts;        ///< In each segment.
  std::uint32_t part_length;  ///< Whole tiles.
  std::uint32_t* counts;      ///< By block and digit.
  std::uint32_t byte = 0;
  const std::uint32_t* from = nullptr;
  std::uint32_t* to = nullptr;

  [[nodiscard]] __device__ std::uint32_t segment_start() const { return blockIdx.x / parts * segments.pitch; }
  [[nodiscard]] __device__ std::uint32_t first() const { return segment_start() + blockIdx.x % parts * part_length; }
  [[nodiscard]] __device__ std::uint32_t last() const {
    return min(first() + part_length, segment_start() + segments.length);
  }
};

template <std::uint32_t Words>
struct alignas(4 * Words) SortItem {
  std::uint32_t words[Words];
};

/// CUB's digit extractor.
struct ByteOfItem {
  std::uint32_t byte;

  /// Indexing the words would move the item from registers to local memory.
  template <std::uint32_t Words>
  [[nodiscard]] __device__ std::uint32_t Digit(const SortItem<Words>& item) const {
    std::uint32_t word = item.words[0];
#pragma unroll
    for (std::uint32_t i = 1; i < Words; ++i) word = byte / 4 == i ? item.words[i] : word;
    return __byte_perm(word, 0, 0x4440 + byte % 4);
  }
};

__global__ void __launch_bounds__(block_threads) count_digits(const __grid_constant__ SortPass pass) {
  constexpr std::uint32_t in_flight = 8;
  __shared__ std::uint32_t counts[digit_count];
  counts[threadIdx.x] = 0;
  __syncthreads();
  const std::uint32_t* words = pass.from + pass.byte / 4;
  const std::uint32_t last = pass.last();
  for (std::uint32_t first = pass.first() + threadIdx.x; first < last; first += in_flight * block_threads) {
    SortItem<1> own[in_flight];
#pragma unroll
    for (std::uint32_t i = 0; i < in_flight; ++i) {
      own[i] = {{words[std::uint64_t{min(first + i * block_threads, last - 1)} * pass.segments.item_words]}};
    }
#pragma unroll
    for (std::uint32_t i = 0; i < in_flight; ++i) {
      if (first + i * block_threads < last) atomicAdd(counts + ByteOfItem{pass.byte}.Digit(own[i]), 1U);
    }
  }
  __syncthreads();
  pass.counts[std::uint64_t{blockIdx.x} * digit_count + threadIdx.x] = counts[threadIdx.x];
}

/// Where the block's first item with this thread's digit goes.
__device__ std::uint32_t first_place(const SortPass& pass) {
  const std::uint32_t own_part = blockIdx.x % pass.parts;
  const std::uint32_t* counts = pass.counts + std::uint64_t{blockIdx.x - own_part} * digit_count + threadIdx.x;
  std::uint32_t total = 0;
  std::uint32_t earlier = 0;
#pragma unroll 16
  for (std::uint32_t part = 0; part < pass.parts; ++part) {
    const std::uint32_t count = counts[part * digit_count];
    total += count;
    earlier += part < own_part ? count : 0;
  }
  return pass.segment_start() + BlockTeam::sum_before(total) + earlier;
}

/// A tile is put in order in shared memory, so that items with one digit are written together.
template <std::uint32_t Words, int PerThread>
__global__ void __launch_bounds__(block_threads, 3) move_by_digit(const __grid_constant__ SortPass pass) {
  using Item = SortItem<Words>;
  using Ranking = cub::BlockRadixRankMatch<block_threads, 8, false>;
  constexpr std::uint32_t tile_items = block_threads * PerThread;
  __shared__ Ranking::TempStorage ranking;
  __shared__ Item tile[tile_items];
  __shared__ std::uint32_t starts[digit_count];  // Of each digit in the tile.
  __shared__ std::uint32_t shifts[digit_count];  // From there to the result.
  const ByteOfItem extractor{pass.byte};
  const std::uint32_t last = pass.last();
  std::uint32_t next_place = first_place(pass);
  for (std::uint32_t first = pass.first(); first < last; first += tile_items) {
    const std::uint32_t own_first = first + threadIdx.x / 32 * 32 * PerThread + threadIdx.x % 32;
    Item items[PerThread];
#pragma unroll
    for (int i = 0; i < PerThread; ++i) {
      // The end of a short tile is filled with items that stay last.
      for (std::uint32_t& word : items[i].words) word = ~0U;
      if (own_first + 32 * i < last) items[i] = reinterpret_cast<const Item*>(pass.from)[own_first + 32 * i];
    }
    int ranks[PerThread];
    int start[1];
    Ranking(ranking).RankKeys(items, ranks, extractor, start);
#pragma unroll
    for (int i = 0; i < PerThread; ++i) tile[ranks[i]] = items[i];
    starts[threadIdx.x] = start[0];
    shifts[threadIdx.x] = next_place - start[0];
    __syncthreads();
    next_place += (threadIdx.x + 1 < digit_count ? starts[threadIdx.x + 1] : tile_items) - start[0];
#pragma unroll
    for (int i = 0; i < PerThread; ++i) {
      const std::uint32_t at = i * block_threads + threadIdx.x;
      const Item item = tile[at];
      if (first + at < last) reinterpret_cast<Item*>(pass.to)[shifts[extractor.Digit(item)] + at] = item;
    }
    __syncthreads();
  }
}

struct Mover {
  void (*kernel)(SortPass);
  std::uint32_t tile_items;
};

/// Short segments get short tiles.
template <std::uint32_t Words, int MostPerThread>
Mover mover_for(std::uint32_t length) {
  if (length <= 4 * block_threads) return {move_by_digit<Words, 2>, 2 * block_threads};
  return {move_by_digit<Words, MostPerThread>, MostPerThread * block_threads};
}

/// One array of 64-bit items, as a sparse table of floats makes. CUB's own sort reads them half as often.
void sort_one_segment(DeviceBuffer<std::uint32_t>& words, DeviceBuffer<std::uint32_t>& spare, std::uint32_t length,
                      std::uint32_t key_bytes) {
  const Cuda policy = words.policy();
  cub::DoubleBuffer<std::uint64_t> items(reinterpret_cast<std::uint64_t*>(words.data()),
                                         reinterpret_cast<std::uint64_t*>(spare.data()));
  with_cub(policy, "sorting", [&](void* scratch, std::size_t& bytes) {
    return cub::DeviceRadixSort::SortKeys(scratch, bytes, items, length, 0, static_cast<int>(8 * key_bytes),
                                          policy.stream());
  });
  if (items.selector != 0) std::swap(words, spare);
}

}  // namespace

void sort_segments(DeviceBuffer<std::uint32_t>& words, DeviceBuffer<std::uint32_t>& spare, Segments segments,
                   std::uint32_t key_bytes) {
  if (segments.length <= 1) return;
  if (segments.count == 1 && segments.item_words == 2)
    return sort_one_segment(words, spare, segments.length, key_bytes);
  const Cuda policy = words.policy();
  const Mover mover = segments.item_words == 1   ? mover_for<1, 16>(segments.length)
                      : segments.item_words == 2 ? mover_for<2, 12>(segments.length)
                                                 : mover_for<4, 8>(segments.length);
  const std::uint64_t tiles = detail::divide_up(segments.length, mover.tile_items);
  const std::uint64_t resident = resident_blocks(policy, mover.kernel, block_threads, 0);
  const std::uint64_t part_tiles = detail::divide_up(tiles, row_splits(segments.count, resident, tiles));
  const std::uint64_t parts = detail::divide_up(tiles, part_tiles);
  DeviceBuffer<std::uint32_t> counts(policy, segments.count * parts * digit_count);
  SortPass pass{segments, static_cast<std::uint32_t>(parts), static_cast<std::uint32_t>(part_tiles * mover.tile_items),
                counts.data()};
  for (; pass.byte < key_bytes; ++pass.byte) {
    pass.from = words.data();
    pass.to = spare.data();
    launch(policy, count_digits, {segments.count * parts}, pass);
    launch(policy, mover.kernel, {segments.count * parts}, pass);
    std::swap(words, spare);
  }
}

}  // namespace quantbin::gpu
