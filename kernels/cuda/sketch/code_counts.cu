// Summaries of categories that are small whole numbers, here called codes. Each column has a counter for each code, and
// the running sum of those is the summary's ranks.

#include <quantbin/cuda/read/cells.cuh>
#include <quantbin/cuda/sketch/build_summaries.cuh>

namespace quantbin::gpu {
namespace {

constexpr unsigned code_threads = 1024;
constexpr std::uint32_t most_code_columns = 8;

/// A block keeps so many of each column's counters in shared memory. Each goes to the first code that asks for it,
/// among those with one remainder. Common codes mostly get one, and only those would contend for a counter in device
/// memory.
constexpr std::uint32_t shared_codes = 1024;

struct CodeCounts {
  Cells cells;
  const std::uint32_t* columns;  ///< By slot.
  std::uint32_t slots;
  std::uint32_t codes;     ///< For each slot; at most 2^24, which floats hold exactly.
  std::uint64_t* counts;   ///< By slot and code, with one more at the end.
  std::uint32_t* refused;  ///< For each slot, whether it has a value that is no code.
};

/// Gives `codes` or more for a value that is no code.
template <class Key>
__device__ std::uint32_t code_of(Key key, Domain domain, std::uint32_t codes) {
  using Float = std::conditional_t<sizeof(Key) == 8, double, float>;
  if (!detail::is_floating(domain)) {
    return static_cast<std::uint32_t>(min(static_cast<Key>(key - detail::zero_key(domain)), Key{codes}));
  }
  const auto value = detail::from_key<Float>(key);
  if (!(value >= 0 && value < static_cast<Float>(codes))) return codes;
  const auto code = static_cast<std::uint32_t>(value);
  return static_cast<Float>(code) == value ? code : codes;
}

/// A block takes some rows of `width` slots, and a thread keeps to one of those.
template <class Key>
__global__ void __launch_bounds__(code_threads)
    count_code_rows(const __grid_constant__ CodeCounts task, std::uint64_t rows, std::uint32_t width) {
  constexpr std::uint32_t no_owner = ~0U;
  extern __shared__ std::uint32_t code_words[];
  std::uint32_t* owners = code_words;
  std::uint32_t* counters = code_words + width * shared_codes;
  for (std::uint32_t i = threadIdx.x; i < width * shared_codes; i += code_threads) {
    owners[i] = no_owner;
    counters[i] = 0;
  }
  __syncthreads();
  const auto groups = static_cast<std::uint32_t>(detail::divide_up(task.slots, width));
  const std::uint32_t first_slot = blockIdx.x % groups * width;
  const std::uint32_t own = threadIdx.x % width;
  const std::uint32_t block_strips = code_threads / width;
  if (first_slot + own < task.slots && threadIdx.x / width < block_strips) {
    const ColumnView column = task.cells.column(task.columns[first_slot + own]);
    const Domain domain = detail::domain_of(column.values.type);
    std::uint64_t* counts = task.counts + std::uint64_t{first_slot + own} * task.codes;
    const std::uint64_t step = std::uint64_t{gridDim.x / groups} * block_strips * strip_rows;
    bool refused = false;
    for (std::uint64_t row = (blockIdx.x / groups * block_strips + threadIdx.x / width) * strip_rows;
         row < rows && !refused; row += step) {
      const auto count = static_cast<int>(min(rows - row, std::uint64_t{strip_rows}));
      const Strip<Key> strip = read_strip<Key>(column, task.cells.missing, row, 1, 0, count);
#pragma unroll
      for (int i = 0; i < strip_rows; ++i) {
        if (!strip.has(i)) continue;
        const std::uint32_t code = code_of(strip.keys[i], domain, task.codes);
        refused = refused || code >= task.codes;
        if (refused) continue;
        const std::uint32_t place = code % shared_codes * width + own;
        if (const std::uint32_t owner = atomicCAS(owners + place, no_owner, code); owner == no_owner || owner == code) {
          atomicAdd(counters + place, 1U);
        } else {
          add_without_waiting(counts[code], 1);
        }
      }
    }
    if (refused) task.refused[first_slot + own] = 1;
  }
  __syncthreads();
  for (std::uint32_t i = threadIdx.x; i < width * shared_codes; i += code_threads) {
    if (counters[i] == 0) continue;
    add_without_waiting(task.counts[std::uint64_t{first_slot + i % width} * task.codes + owners[i]], counters[i]);
  }
}

/// Reads the counts once they are running sums.
struct ListCodes : CodeCounts {
  static constexpr bool elementwise = true;

  [[nodiscard]] __device__ std::uint64_t first_input(std::uint64_t slot) const { return slot * codes; }

  [[nodiscard]] __device__ SummaryHeader header(BlockTeam, std::uint64_t slot) const {
    return {.present = refused[slot] != 0 ? 0 : counts[first_input(slot + 1)] - counts[first_input(slot)]};
  }

  template <class Sink>
  __device__ bool produce(Chunk chunk, const SummaryHeader&, Sink&& sink) const {
    const std::uint64_t* before = counts + first_input(chunk.feature);
    const detail::IndexRange part = detail::own_part(chunk, codes);
    if (refused[chunk.feature] != 0 || before[part.first] == before[part.last]) return false;
    const Domain domain = detail::domain_of(cells.column(columns[chunk.feature]).values.type);
    for (std::uint64_t code = part.first; code < part.last; ++code) {
      const auto below = static_cast<double>(before[code] - before[0]);
      const auto through = static_cast<double>(before[code + 1] - before[0]);
      if (below == through) continue;
      sink(SummaryEntry{detail::cross(code, Domain::u32, domain).key, below, through, through - below});
    }
    return false;
  }
};

}  // namespace

std::optional<SummaryPart> count_codes(const BatchJob& job, const Columns& columns) {
  const Cuda& policy = job.policy;
  // With so many rows to a counter, clearing and summing the counters is a small part of the work.
  const std::uint64_t codes =
      std::min({job.batch.rows / 32, sort_bytes(policy) / 9 / columns.size(), std::uint64_t{1} << 24U});
  if (codes < shared_codes) return std::nullopt;
  const CellsOwner owner(policy, job.batch, job.missing);
  const DeviceBuffer<std::uint32_t> listed = upload<std::uint32_t>(policy, columns);
  DeviceBuffer<std::uint64_t> counts = zeroed<std::uint64_t>(policy, columns.size() * codes + 1);
  DeviceBuffer<std::uint32_t> refused = zeroed<std::uint32_t>(policy, columns.size());
  const CodeCounts task{
      owner.cells(), listed.data(), static_cast<std::uint32_t>(columns.size()), static_cast<std::uint32_t>(codes),
      counts.data(), refused.data()};
  const std::uint64_t groups = detail::divide_up(columns.size(), most_code_columns);
  const auto width = static_cast<std::uint32_t>(detail::divide_up(columns.size(), groups));
  const std::size_t bytes = 2 * sizeof(std::uint32_t) * width * shared_codes;
  const auto kernel = detail::is_wide(job.batch.domain(columns.front())) ? count_code_rows<std::uint64_t>
                                                                         : count_code_rows<std::uint32_t>;
  const std::uint64_t splits =
      row_splits(groups, resident_blocks(policy, kernel, code_threads, bytes), job.batch.rows / (8 * shared_codes));
  launch(policy, kernel, {groups * splits, code_threads, bytes}, task, job.batch.rows, width);
  exclusive_sum(counts);
  const std::vector<std::uint32_t> verdicts = refused.to_vector();
  SummaryPart part{build_summaries(policy, columns.size(), counts.size(), ListCodes{task}), columns};
  for (std::size_t slot = 0; slot < columns.size(); ++slot) {
    if (verdicts[slot] != 0) part.columns[slot] = no_column;
  }
  return part;
}

}  // namespace quantbin::gpu
