#pragma once

// Writing one row of an ELLPACK page as unpacked symbols.

#include <algorithm>
#include <quantbin/api/ellpack_view.hpp>
#include <vector>

namespace quantbin::detail {

/// What a packer writes for absent sparse cells.
struct AbsentBins {
  AbsentBins(const CutsView& on_host, Absent absent) {
    if (absent != Absent::zero) return;
    for (std::uint32_t f = 0; f < on_host.features; ++f) bins.push_back(on_host.bin(f, 0));
    if (on_host.missing->holds(zero_key(Domain::i32), Domain::i32)) return;
    unseen = static_cast<std::uint32_t>(std::ranges::count(bins, missing_bin));
  }

  std::vector<std::uint32_t> bins;  ///< For each feature; empty if absent cells are missing.
  std::uint32_t unseen = 0;         ///< How many features lack the category 0, so that their absent cells are unseen.
};

/// Counts a stored cell against its feature's range, as `OutsideTarget` describes, by calls to
/// `add(counter, amount)`. `zero` is the key of absent cells, or null if they are missing.
template <class Add>
QUANTBIN_PORTABLE void count_cell(const OutsideTarget& target, std::uint32_t feature, bool present, std::uint64_t key,
                                  const std::uint64_t* zero, const Add& add) {
  const KeyRange range = target.ranges[feature];
  const auto change = [&](bool own, bool of_zero) { return std::uint64_t{present && own} - std::uint64_t{of_zero}; };
  const std::uint64_t below = change(range.is_below(key), zero != nullptr && range.is_below(*zero));
  const std::uint64_t above = change(range.is_above(key), zero != nullptr && range.is_above(*zero));
  if (below != 0) add(target.counters[first_counter(feature)], below);
  if (above != 0) add(target.counters[first_counter(feature) + 1], above);
}

/// A cell's symbol in a sparse layout. The null symbol stands for one that is not stored.
QUANTBIN_PORTABLE inline std::uint32_t sparse_symbol(const EllpackView& page, std::uint32_t feature,
                                                     std::uint32_t bin) {
  if (bin != missing_bin) return page.first_symbol(feature) + bin;
  return page.format.layout == EllpackLayout::sparse_zero ? page.first_symbol(feature + 1) - 1
                                                          : page.format.null_symbol;
}

/// Takes a row's cells in any order, if the format is dense, or else in feature order.
/// `target` gives the format and the cuts; its words are not read.
class RowWriter {
 public:
  /// `absent` holds the bin of each feature's unwritten cell, or is null if those are missing.
  QUANTBIN_PORTABLE RowWriter(const EllpackView& target, const std::uint32_t* absent, std::uint32_t* symbols)
      : target_(target), symbols_(symbols) {
    const bool implied = absent != nullptr && !target.format.is_sparse();
    for (std::uint32_t slot = 0; slot < target_.format.stride; ++slot) symbols[slot] = target_.format.null_symbol;
    for (std::uint32_t slot = 0; implied && slot < target_.format.stride; ++slot) {
      if (absent[slot] != missing_bin) symbols[slot] = absent[slot];
    }
  }

  QUANTBIN_PORTABLE void put(std::uint32_t feature, std::uint32_t bin) {
    if (!target_.format.is_sparse()) {
      symbols_[feature] = bin == missing_bin ? target_.format.null_symbol : bin;
    } else if (bin != missing_bin || target_.format.layout == EllpackLayout::sparse_zero) {
      symbols_[filled_++] = sparse_symbol(target_, feature, bin);
    }
  }

 private:
  EllpackView target_;
  std::uint32_t* symbols_;
  std::uint32_t filled_ = 0;
};

/// Writes a row of `source` in the format of `target`, which must be able to hold it.
QUANTBIN_PORTABLE inline void recode_row(const EllpackView& source, std::uint64_t row, const EllpackView& target,
                                         std::uint32_t* symbols) {
  RowWriter writer(target, nullptr, symbols);
  const auto put = [&](std::uint32_t feature, std::uint32_t bin) { writer.put(feature, bin); };
  if (target.format.layout == EllpackLayout::sparse_zero) {
    source.for_each_stored(row, put);
  } else {
    source.for_each_present(row, put);
  }
}

}  // namespace quantbin::detail
