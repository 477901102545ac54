#pragma once

// Kernels that write whole rows of unpacked symbols, and the one that packs symbols into words.

#include <algorithm>
#include <quantbin/algebra/symbols.hpp>
#include <quantbin/cuda/bin_kernels.cuh>

namespace quantbin::gpu {

/// A thread to each sparse row.
struct BinSparseRows {
  SparseView sparse;
  EllpackView target;
  const std::uint32_t* absent_bins;
  std::uint32_t lacking_zero;
  std::uint32_t* symbols;
  PackCounters* counters;

  __device__ void operator()(std::uint64_t row) const {
    std::uint32_t* first = symbols + row * target.format.stride;
    std::uint32_t* last = first + target.format.stride;
    detail::RowWriter writer(target, absent_bins, first);
    std::uint32_t unseen = lacking_zero;
    read_sparse_row(sparse, row, *target.cuts.missing, [&](std::uint32_t feature, Scalar value, bool present) {
      const std::uint32_t bin = present ? target.cuts.bin_of_present(feature, value) : missing_bin;
      if (present && bin == missing_bin) ++unseen;
      if (lacking_zero != 0 && absent_bins[feature] == missing_bin) --unseen;
      writer.put(feature, bin);
    });
    if (unseen != 0) Atomic(counters->unseen).add(unseen);
    if (!target.format.is_sparse()) {
      bool missing = false;
      for (; first != last; ++first) missing = missing || *first == target.format.null_symbol;
      if (missing) Atomic(counters->missing).raise_to(1);
    } else if (!std::is_sorted(first, last)) {
      std::make_heap(first, last);
      std::sort_heap(first, last);
    }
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

/// A thread to each word, so none is shared. The symbols take fewer than 2^31 bits.
template <class In>
struct PackWords {
  const In* symbols;
  std::uint32_t count;
  std::uint32_t bits;
  std::uint32_t skipped_bits;  ///< Of the first word.
  std::uint32_t* words;

  __device__ void operator()(std::uint64_t index) const {
    const std::int64_t word_start = static_cast<std::int64_t>(index * 32) - skipped_bits;
    const std::uint64_t symbol_mask = (std::uint64_t{1} << bits) - 1;
    std::uint32_t i = word_start < 0 ? 0 : static_cast<std::uint32_t>(word_start) / bits;
    std::uint32_t value = 0;
    std::uint32_t own_bits = 0;
    for (auto at = static_cast<int>(i * bits - word_start); at < 32 && i < count; ++i, at += static_cast<int>(bits)) {
      const std::uint64_t symbol = symbols[i] & symbol_mask;
      value |= static_cast<std::uint32_t>(at < 0 ? symbol >> -at : symbol << at);
      own_bits |= static_cast<std::uint32_t>(at < 0 ? symbol_mask >> -at : symbol_mask << at);
    }
    words[index] = own_bits == ~0U ? value : (words[index] & ~own_bits) | value;
  }
};

}  // namespace quantbin::gpu
