#pragma once

// Kernels that write whole rows of unpacked symbols, and the one that packs symbols into words.

#include <algorithm>
#include <quantbin/algebra/symbols.hpp>
#include <quantbin/cuda/pack/bin_kernels.cuh>
#include <quantbin/cuda/pack/cuts_tree.cuh>

namespace quantbin::gpu {

/// What the kernels that bin a sparse batch share.
struct SparseBinning {
  SparseView sparse;
  EllpackView target;
  const std::uint32_t* absent_bins;
  std::uint32_t lacking_zero;  ///< The features whose absent cells are unseen.
  std::uint32_t* symbols;
  PackCounters* counters;
  detail::OutsideTarget outside;
  CutsTree tree;

  /// Also counts the cell in `outside`, and in `unseen`, which starts at `lacking_zero` for each row.
  [[nodiscard]] __device__ std::uint32_t bin(std::uint32_t feature, Scalar value, bool present,
                                             std::uint64_t& unseen) const {
    present = present && !(detail::may_round_to_missing(target.cuts, feature, value.domain) &&
                           detail::is_missing_in(target.cuts, feature, value));
    const std::uint32_t found = present ? tree.bin(target.cuts, feature, value) : missing_bin;
    const std::uint64_t change = std::uint64_t{present && found == missing_bin} -
                                 std::uint64_t{lacking_zero != 0 && absent_bins[feature] == missing_bin};
    unseen += change;
    if (outside.counters == nullptr) return found;
    const auto add = [](std::uint64_t& counter, std::uint64_t amount) { add_without_waiting(counter, amount); };
    const std::uint64_t zero = detail::zero_key(detail::domain_of(sparse.values.type));
    add(outside.counters[detail::first_counter(feature)], change);
    detail::count_cell(outside, feature, present, value.key, absent_bins == nullptr ? nullptr : &zero, add);
    return found;
  }
};

/// A thread to each row, for a dense layout.
struct BinSparseRows : SparseBinning {
  __device__ void operator()(std::uint64_t row) const {
    std::uint32_t* first = symbols + row * target.format.stride;
    detail::RowWriter writer(target, absent_bins, first);
    std::uint64_t unseen = lacking_zero;
    read_sparse_row(sparse, row, *target.cuts.missing, [&](std::uint32_t feature, Scalar value, bool present) {
      writer.put(feature, bin(feature, value, present, unseen));
    });
    add_without_waiting(counters->unseen, unseen);
    bool missing = false;
    for (std::uint32_t slot = 0; slot < target.format.stride; ++slot)
      missing |= first[slot] == target.format.null_symbol;
    add_without_waiting(counters->missing, missing ? 1 : 0);
  }
};

/// A thread to each slot of a sparse layout, which takes the row's entry in that place. `OrderSparseRows` must follow.
struct BinSparseSlots : SparseBinning {
  std::uint32_t* disordered;  ///< Set if the symbols of any row may not rise.

  __device__ void operator()(std::uint64_t i) const {
    const std::uint32_t row = static_cast<std::uint32_t>(i) / target.format.stride;
    const std::uint32_t slot = static_cast<std::uint32_t>(i) - row * target.format.stride;
    const std::uint64_t entry = sparse.offsets.as<std::uint64_t>(row) + slot;
    std::uint64_t unseen = slot == 0 ? lacking_zero : 0;
    std::uint32_t symbol = target.format.null_symbol;
    if (entry < sparse.offsets.as<std::uint64_t>(row + 1)) {
      const auto feature = sparse.indices.as<std::uint32_t>(entry);
      Scalar value;
      const bool present = read_entry(sparse, entry, *target.cuts.missing, value);
      symbol = detail::sparse_symbol(target, feature, bin(feature, value, present, unseen));
      const bool falls = slot != 0 && sparse.indices.as<std::uint32_t>(entry - 1) > feature;
      if ((falls || symbol == target.format.null_symbol) && *disordered == 0) *disordered = 1;
    }
    symbols[i] = symbol;
    add_without_waiting(counters->unseen, unseen);
  }
};

/// Moves each row's null symbols to its end, and sorts the rest.
struct OrderSparseRows {
  const std::uint32_t* disordered;
  EllpackFormat format;
  std::uint32_t* symbols;

  __device__ void operator()(std::uint64_t row) const {
    if (*disordered == 0) return;
    std::uint32_t* first = symbols + row * format.stride;
    std::uint32_t* last = first;
    for (std::uint32_t slot = 0; slot < format.stride; ++slot) {
      const std::uint32_t symbol = first[slot];
      first[slot] = format.null_symbol;
      if (symbol != format.null_symbol) *last++ = symbol;
    }
    if (std::is_sorted(first, last)) return;
    std::make_heap(first, last);
    std::sort_heap(first, last);
  }
};

struct RecodeRows {
  EllpackView source;
  EllpackView target;
  const std::uint64_t* selection;
  std::uint64_t first_row;
  std::uint32_t* symbols;

  __device__ void operator()(std::uint64_t i) const {
    detail::recode_row(source, selection != nullptr ? selection[first_row + i] : first_row + i, target,
                       symbols + i * target.format.stride);
  }
};

/// Any 32 symbols fill a whole number of words.
inline constexpr std::uint32_t symbol_group = 32;

/// Packs symbols `first` to `last`, which take fewer than 2^32 bits, and keeps the bits around them. Both arrays start
/// at a group. A thread packs a group into shared memory, from where the block writes consecutive words.
template <class In>
__global__ void __launch_bounds__(block_threads)
    pack_words(const In* symbols, std::uint32_t first, std::uint32_t last, std::uint32_t bits, std::uint32_t* words) {
  extern __shared__ std::uint32_t packed[];
  struct alignas(16) Group {
    In symbols[symbol_group];
  };
  const std::uint32_t index = blockIdx.x * block_threads + threadIdx.x;
  if (index * symbol_group < last) {
    const Group group = reinterpret_cast<const Group*>(symbols)[index];
    const std::uint32_t mask = ~0U >> (32 - bits);
    std::uint32_t* out = packed + threadIdx.x * bits;
    std::uint64_t pending = 0;
    std::uint32_t filled = 0;
#pragma unroll
    for (const In symbol : group.symbols) {
      pending |= std::uint64_t{symbol & mask} << filled;
      filled += bits;
      if (filled < 32) continue;
      *out++ = static_cast<std::uint32_t>(pending);
      pending >>= 32U;
      filled -= 32;
    }
  }
  __syncthreads();
  const std::uint32_t first_bit = first * bits;
  const std::uint32_t last_bit = last * bits;
  for (std::uint32_t i = threadIdx.x; i < block_threads * bits; i += block_threads) {
    const std::uint32_t word = blockIdx.x * block_threads * bits + i;
    if (word < first_bit / 32 || word * 32 >= last_bit) continue;
    std::uint32_t own = word == first_bit / 32 ? ~0U << first_bit % 32 : ~0U;
    if (word == last_bit / 32) own &= ~(~0U << last_bit % 32);
    words[word] = own == ~0U ? packed[i] : (words[word] & ~own) | (packed[i] & own);
  }
}

}  // namespace quantbin::gpu
