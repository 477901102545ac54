// Each byte takes two kernels, with a block to each part of a segment. The first counts the part's digits. The second
// learns from all the segment's counts where its items go, and moves them a tile at a time. A segment of one tile is
// sorted by one kernel, in shared memory.

#include <cub/block/block_radix_rank.cuh>
#include <cub/device/device_radix_sort.cuh>
#include <quantbin/cuda/runtime/block_team.cuh>
#include <quantbin/cuda/runtime/radix_sort.hpp>
#include <vector>

namespace quantbin::gpu {
namespace {

constexpr std::uint32_t digit_count = 256;
static_assert(digit_count == block_threads, "each thread looks after one digit");

struct SortPass {
  Segments segments;
  std::uint32_t parts;          ///< In each segment.
  std::uint32_t part_length;    ///< Whole tiles.
  std::uint32_t* counts;        ///< By block and digit.
  const std::uint32_t* listed;  ///< The segments to sort, or null for the first.
  std::uint32_t byte = 0;
  const std::uint32_t* from = nullptr;
  std::uint32_t* to = nullptr;

  [[nodiscard]] __device__ std::uint32_t segment_start() const {
    return (listed != nullptr ? listed[blockIdx.x / parts] : blockIdx.x / parts) * segments.pitch;
  }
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

using Ranking = cub::BlockRadixRankMatch<block_threads, 8, false>;

/// The place in a tile of this thread's first item. Its others are 32 apart, as `Ranking` wants them.
template <int PerThread>
__device__ std::uint32_t first_in_tile() {
  return threadIdx.x / 32 * 32 * PerThread + threadIdx.x % 32;
}

/// The end of a short tile is filled with items that stay last.
template <class Item, int PerThread>
__device__ void load_tile(const Item* from, std::uint32_t length, Item (&items)[PerThread]) {
#pragma unroll
  for (int i = 0; i < PerThread; ++i) {
    for (std::uint32_t& word : items[i].words) word = ~0U;
    if (const std::uint32_t at = first_in_tile<PerThread>() + 32 * i; at < length) items[i] = from[at];
  }
}

/// A block sorts a segment in place.
template <std::uint32_t Words, int PerThread>
__global__ void __launch_bounds__(block_threads, 3)
    sort_tile(std::uint32_t* words, Segments segments, std::uint32_t key_bytes) {
  using Item = SortItem<Words>;
  __shared__ Ranking::TempStorage ranking;
  __shared__ Item tile[block_threads * PerThread];
  Item* segment = reinterpret_cast<Item*>(words) + std::uint64_t{blockIdx.x} * segments.pitch;
  Item items[PerThread];
  load_tile(segment, segments.length, items);
#pragma unroll 1
  for (std::uint32_t byte = 0; byte < key_bytes; ++byte) {
    int ranks[PerThread];
    Ranking(ranking).RankKeys(items, ranks, ByteOfItem{byte});
#pragma unroll
    for (int i = 0; i < PerThread; ++i) tile[ranks[i]] = items[i];
    __syncthreads();
#pragma unroll
    for (int i = 0; i < PerThread; ++i) items[i] = tile[first_in_tile<PerThread>() + 32 * i];
  }
  for (std::uint32_t at = threadIdx.x; at < segments.length; at += block_threads) segment[at] = tile[at];
}

/// A tile is put in order in shared memory, so that items with one digit are written together.
template <std::uint32_t Words, int PerThread>
__global__ void __launch_bounds__(block_threads, 3) move_by_digit(const __grid_constant__ SortPass pass) {
  using Item = SortItem<Words>;
  constexpr std::uint32_t tile_items = block_threads * PerThread;
  __shared__ Ranking::TempStorage ranking;
  __shared__ Item tile[tile_items];
  __shared__ std::uint32_t starts[digit_count];  // Of each digit in the tile.
  __shared__ std::uint32_t shifts[digit_count];  // From there to the result.
  const ByteOfItem extractor{pass.byte};
  const std::uint32_t last = pass.last();
  std::uint32_t next_place = first_place(pass);
  for (std::uint32_t first = pass.first(); first < last; first += tile_items) {
    Item items[PerThread];
    load_tile(reinterpret_cast<const Item*>(pass.from) + first, last - first, items);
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

/// Finishes sorting by 64-bit keys, after the passes for their bytes from `pass.byte` up. Each item finds its place in
/// the run that has those bytes. A long run is left as it is, and its segment is marked unless the run is in order.
template <std::uint32_t Words>
__global__ void __launch_bounds__(block_threads)
    order_runs(const __grid_constant__ SortPass pass, std::uint32_t* unsorted) {
  constexpr std::uint32_t longest_run = 64;
  const auto* items = reinterpret_cast<const SortItem<Words>*>(pass.from);
  const auto key_at = [items](std::uint32_t at) { return __ldg(reinterpret_cast<const std::uint64_t*>(items + at)); };
  const std::uint32_t start = pass.segment_start();
  const std::uint32_t end = start + pass.segments.length;
  const std::uint32_t last = pass.last();
  // This spares the search in columns whose runs are all ties.
  bool falls = false;
  for (std::uint32_t at = max(pass.first(), start + longest_run + 1) - longest_run + threadIdx.x;
       at < min(last + longest_run, end); at += block_threads) {
    falls |= key_at(at - 1) > key_at(at);
  }
  falls = __syncthreads_or(falls) != 0;
  bool gave_up = false;
  for (std::uint32_t at = pass.first() + threadIdx.x; at < last; at += block_threads) {
    std::uint32_t place = at;
    if (falls) {
      const std::uint64_t key = key_at(at);
      const auto in_run = [&](std::uint32_t other) { return (key_at(other) ^ key) >> 8 * pass.byte == 0; };
      bool is_long = (at >= start + longest_run && in_run(at - longest_run)) ||
                     (at + longest_run < end && in_run(at + longest_run));
      std::uint32_t low = at;
      std::uint32_t high = at + 1;
      for (; !is_long && low > start && in_run(low - 1); --low) place -= key_at(low - 1) > key ? 1 : 0;
      for (; !is_long && high < end && in_run(high); ++high) place += key_at(high) < key ? 1 : 0;
      is_long = is_long || high - low > longest_run;
      if (is_long) place = at;
      gave_up |= is_long && at > start && key_at(at - 1) > key;
    }
    reinterpret_cast<SortItem<Words>*>(pass.to)[place] = items[at];
  }
  if (__syncthreads_or(gave_up) != 0 && threadIdx.x == 0) unsorted[blockIdx.x / pass.parts] = 1;
}

/// Makes a pass for each of these bytes.
template <std::uint32_t Words, int PerThread>
void sort_by_bytes(DeviceBuffer<std::uint32_t>& words, DeviceBuffer<std::uint32_t>& spare, Segments segments,
                   std::uint32_t first_byte, std::uint32_t last_byte, const std::uint32_t* listed = nullptr) {
  const Cuda policy = words.policy();
  constexpr std::uint32_t tile_items = block_threads * PerThread;
  const auto move = move_by_digit<Words, PerThread>;
  const std::uint64_t tiles = detail::divide_up(segments.length, tile_items);
  const std::uint64_t resident = resident_blocks(policy, move, block_threads, 0);
  const std::uint64_t part_tiles = detail::divide_up(tiles, row_splits(segments.count, resident, tiles));
  const std::uint64_t parts = detail::divide_up(tiles, part_tiles);
  DeviceBuffer<std::uint32_t> counts(policy, segments.count * parts * digit_count);
  SortPass pass{segments,
                static_cast<std::uint32_t>(parts),
                static_cast<std::uint32_t>(part_tiles * tile_items),
                counts.data(),
                listed,
                first_byte};
  for (; pass.byte < last_byte; ++pass.byte) {
    pass.from = words.data();
    pass.to = spare.data();
    launch(policy, count_digits, {segments.count * parts}, pass);
    launch(policy, move, {segments.count * parts}, pass);
    std::swap(words, spare);
  }
}

/// The upper bytes tell nearly all doubles apart. Segments in which they do not are sorted again by all.
template <std::uint32_t Words, int PerThread>
void sort_doubles(DeviceBuffer<std::uint32_t>& words, DeviceBuffer<std::uint32_t>& spare, Segments segments) {
  constexpr std::uint32_t part_length = 4 * block_threads;
  const Cuda policy = words.policy();
  const std::uint32_t first_byte = segments.length <= 1U << 20U ? 4 : 3;
  sort_by_bytes<Words, PerThread>(words, spare, segments, first_byte, 8);
  MappedBuffer<std::uint32_t> unsorted = mapped<std::uint32_t>(policy, segments.count);
  std::ranges::fill(unsorted.span(), 0);
  const auto parts = static_cast<std::uint32_t>(detail::divide_up(segments.length, part_length));
  launch(policy, order_runs<Words>, {std::uint64_t{segments.count} * parts},
         SortPass{segments, parts, part_length, nullptr, nullptr, first_byte, words.data(), spare.data()},
         unsorted.data());
  policy.wait();
  std::swap(words, spare);
  std::vector<std::uint32_t> again;
  for (std::uint32_t segment = 0; segment < segments.count; ++segment) {
    if (unsorted.data()[segment] != 0) again.push_back(segment);
  }
  if (again.empty()) return;
  // An even number of passes ends in the buffer that has the other segments.
  segments.count = static_cast<std::uint32_t>(again.size());
  sort_by_bytes<Words, PerThread>(words, spare, segments, 0, 8, upload<std::uint32_t>(policy, again).data());
}

template <std::uint32_t Words, int PerThread>
void sort_items(DeviceBuffer<std::uint32_t>& words, DeviceBuffer<std::uint32_t>& spare, Segments segments,
                std::uint32_t key_bytes) {
  constexpr std::uint32_t tile_items = block_threads * PerThread;
  if (segments.length <= tile_items) {
    const auto kernel = segments.length <= 2 * block_threads ? sort_tile<Words, 2>
                        : segments.length <= tile_items / 2  ? sort_tile<Words, PerThread / 2>
                                                             : sort_tile<Words, PerThread>;
    return launch(words.policy(), kernel, {segments.count}, words.data(), segments, key_bytes);
  }
  if constexpr (Words > 1) {
    if (segments.doubles) return sort_doubles<Words, PerThread>(words, spare, segments);
  }
  sort_by_bytes<Words, PerThread>(words, spare, segments, 0, key_bytes);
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
  if (segments.item_words == 1) return sort_items<1, 16>(words, spare, segments, key_bytes);
  if (segments.item_words == 4) return sort_items<4, 8>(words, spare, segments, key_bytes);
  if (segments.count == 1) return sort_one_segment(words, spare, segments.length, key_bytes);
  sort_items<2, 12>(words, spare, segments, key_bytes);
}

}  // namespace quantbin::gpu
