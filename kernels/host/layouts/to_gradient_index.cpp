#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <numeric>
#include <quantbin/host/layouts/layouts.hpp>
#include <quantbin/host/layouts/slots.hpp>
#include <span>
#include <utility>
#include <vector>

namespace quantbin::detail {
namespace {

/// Reads a page's symbols in order.
class SymbolReader {
 public:
  SymbolReader(const EllpackView& page, std::uint64_t slot)
      : words_(page.words), bits_(page.format.bits), bit_(slot * bits_) {}

  std::uint32_t next() {
    const std::uint64_t pair = load<std::uint64_t>(words_ + bit_ / 32) >> (bit_ % 32);
    bit_ += bits_;
    return static_cast<std::uint32_t>(pair & ((std::uint64_t{1} << bits_) - 1));
  }

 private:
  const std::uint32_t* words_;
  std::uint64_t bits_;
  std::uint64_t bit_;
};

/// Counts a page's cells, from which the layout follows, and then writes them.
class IndexMaker {
 public:
  IndexMaker(const Host& host, const EllpackView& page, Absent absent)
      : host_(host),
        page_(page),
        cuts_(page.cuts),
        total_bins_(cuts_.offsets[cuts_.features]),
        sparse_layout_(absent == Absent::zero ? IndexLayout::sparse_zero : IndexLayout::sparse),
        absent_(absent_bins(cuts_, absent)),
        blocks_(page_.rows, page_.format.stride),
        first_slots_(blocks_.count() + 1),
        hits_(host, total_bins_) {
    count();
  }

  GradientIndexParts make(Buffer<std::uint32_t, Host>* words) {
    const std::uint64_t cells = page_.rows * cuts_.features;
    const std::uint64_t non_default = first_slots_.back();
    const IndexLayout sparse = sparse_layout_;
    const std::uint64_t present = std::reduce(hits_.span().begin(), hits_.span().end());
    const std::uint64_t dense_words = present < cells ? divide_up(cells, 32) : 0;
    const std::uint64_t sparse_words = stores_missing_ ? divide_up(non_default, 32) : 0;
    const std::uint64_t dense_bytes = cells * bin_width(cuts_, IndexLayout::dense);
    const std::uint64_t sparse_bytes = non_default * bin_width(cuts_, sparse);
    const bool dense = dense_bytes + 4 * dense_words <= sparse_bytes + 4 * sparse_words + 8 * (page_.rows + 1);
    if (words != nullptr && dense && page_.format.layout == EllpackLayout::dense &&
        page_.format.bits == 8 * bin_width(cuts_, IndexLayout::dense)) {
      return {.hits = std::move(hits_), .words = std::move(*words)};
    }
    GradientIndexParts parts{dense ? IndexLayout::dense : sparse,
                             Buffer<std::byte, Host>(host_, dense ? dense_bytes : sparse_bytes),
                             Buffer<std::uint64_t, Host>(host_, dense ? 0 : page_.rows + 1),
                             Buffer<std::uint32_t, Host>(host_, dense ? dense_words : sparse_words), std::move(hits_)};
    Host::zero(parts.missing.data(), parts.missing.bytes());
    if (!dense) parts.row_offsets.data()[0] = 0;
    visit_width(bin_width(cuts_, parts.layout), [&](auto zero) {
      auto* bins = reinterpret_cast<decltype(zero)*>(parts.bins.data());
      if (dense && !page_.format.is_sparse()) return unpack(bins, parts.missing.data());
      host_.parallel_for(blocks_.count(), [&](std::size_t block, unsigned) {
        if (dense) return spread(block, bins, parts.missing.data());
        write_sparse(block, bins, parts.missing.data(), parts.row_offsets.data());
      });
    });
    return parts;
  }

 private:
  /// Each thread counts the global bins, and then each feature's missing cells.
  void count() {
    const std::size_t total_bins = total_bins_;
    const std::size_t counts_size = total_bins + cuts_.features;
    const std::size_t threads = blocks_.count() > 1 ? host_.concurrency() : 1;
    Buffer<std::uint64_t, Host> all_counts(host_, threads * counts_size);
    Host::zero(all_counts.data(), all_counts.bytes());
    host_.parallel_for(blocks_.count(), [&](std::size_t block, unsigned thread) {
      std::uint64_t* counts = all_counts.data() + thread * counts_size;
      first_slots_[block + 1] = page_.format.is_sparse() ? count_sparse(block, counts) : count_dense(block, counts);
    });
    std::partial_sum(first_slots_.begin(), first_slots_.end(), first_slots_.begin());
    std::uint64_t* sums = all_counts.data();
    for (std::size_t thread = 1; thread < threads; ++thread) {
      std::transform(sums, sums + counts_size, sums + thread * counts_size, sums, std::plus());
    }
    for (std::uint32_t f = 0; f < cuts_.features; ++f) {
      if (absent_[f] == missing_bin) continue;
      std::uint64_t* own = sums + page_.cuts.offsets[f];
      own[absent_[f]] += page_.rows - std::reduce(own, own + page_.cuts.bins(f), sums[total_bins + f]);
      stores_missing_ = stores_missing_ || sums[total_bins + f] != 0;
    }
    std::copy_n(sums, total_bins, hits_.data());
  }

  /// These two return the cells that a sparse index would store.
  std::uint64_t count_sparse(std::size_t block, std::uint64_t* counts) const {
    const std::size_t total_bins = total_bins_;
    std::uint64_t non_default = 0;
    for (std::uint64_t row = blocks_.first(block), end = blocks_.first(block + 1); row < end; ++row) {
      page_.for_each_stored(row, [&](std::uint32_t feature, std::uint32_t bin) {
        ++counts[bin == missing_bin ? total_bins + feature : page_.cuts.offsets[feature] + bin];
        non_default += bin != absent_[feature] ? 1 : 0;
      });
    }
    return non_default;
  }

  /// Missing cells are unpredictable, so masks stand in for branches.
  std::uint64_t count_dense(std::size_t block, std::uint64_t* counts) const {
    const std::uint64_t total_bins = total_bins_;
    const std::uint32_t features = cuts_.features;
    const std::uint32_t null_symbol = page_.format.null_symbol;
    const std::uint32_t* offsets = page_.cuts.offsets;
    const std::uint32_t* absent = absent_.data();
    if (page_.format.layout == EllpackLayout::dense && page_.format.bits == 8 &&
        sparse_layout_ == IndexLayout::sparse) {
      const auto* bins = reinterpret_cast<const std::uint8_t*>(page_.words) + blocks_.first(block) * features;
      const std::uint64_t cells = (blocks_.first(block + 1) - blocks_.first(block)) * features;
      for (const std::uint8_t* end = bins + cells; bins != end; bins += features) {
#pragma GCC unroll 8
        for (std::uint32_t f = 0; f < features; ++f) ++counts[offsets[f] + bins[f]];
      }
      return cells;
    }
    SymbolReader symbols(page_, blocks_.first(block) * features);
    std::uint64_t non_default = 0;
    for (std::uint64_t row = blocks_.first(block), end = blocks_.first(block + 1); row < end; ++row) {
      for (std::uint32_t f = 0; f < features; ++f) {
        const std::uint32_t symbol = symbols.next();
        const std::uint64_t missing = -static_cast<std::uint64_t>(symbol == null_symbol);
        ++counts[((total_bins + f) & missing) | ((offsets[f] + symbol) & ~missing)];
        non_default += static_cast<std::uint32_t>(symbol | missing) != absent[f] ? 1 : 0;
      }
    }
    return non_default;
  }

  /// From dense to dense, slot for slot. Each task has whole words of the bitmap.
  template <class Bin>
  void unpack(Bin* bins, std::uint32_t* missing) const {
    constexpr std::uint64_t task_slots = 65'536;
    const std::uint64_t slots = page_.rows * cuts_.features;
    host_.parallel_for(divide_up(slots, task_slots), [this, slots, bins, missing](std::size_t task, unsigned) {
      const std::uint64_t first = task * task_slots;
      const std::uint64_t end = std::min(first + task_slots, slots);
      if (missing == nullptr && page_.format.bits == 8 * sizeof(Bin)) {
        const auto* stored = reinterpret_cast<const Bin*>(page_.words);
        return Host::copy(bins + first, stored + first, (end - first) * sizeof(Bin));
      }
      const std::uint32_t null_symbol = page_.format.null_symbol;
      SymbolReader symbols(page_, first);
      for (std::uint64_t start = first; start < end; start += 32) {
        Bin* out = bins + start;
        std::uint32_t word = 0;
        for (std::uint64_t i = 0, count = std::min<std::uint64_t>(32, end - start); i < count; ++i) {
          const std::uint32_t symbol = symbols.next();
          const auto is_missing = static_cast<std::uint32_t>(symbol == null_symbol);
          out[i] = static_cast<Bin>(symbol & (is_missing - 1));
          word |= is_missing << i;
        }
        if (missing != nullptr) missing[start / 32] = word;
      }
    });
  }

  /// From sparse to dense.
  template <class Bin>
  void spread(std::size_t block, Bin* bins, std::uint32_t* missing) const {
    const std::uint32_t features = cuts_.features;
    for (std::uint64_t row = blocks_.first(block); row < blocks_.first(block + 1); ++row) {
      const auto put = [&](std::uint32_t feature, std::uint32_t bin) {
        const std::uint64_t slot = row * features + feature;
        bins[slot] = static_cast<Bin>(bin == missing_bin ? 0 : bin);
        if (bin == missing_bin) mark_missing(missing[slot / 32], slot, true);
      };
      std::uint32_t next = 0;
      page_.for_each_stored(row, [&](std::uint32_t feature, std::uint32_t bin) {
        for (; next < feature; ++next) put(next, absent_[next]);
        put(next++, bin);
      });
      for (; next < features; ++next) put(next, absent_[next]);
    }
  }

  template <class Bin>
  void write_sparse(std::size_t block, Bin* bins, std::uint32_t* missing, std::uint64_t* row_offsets) const {
    std::uint64_t slot = first_slots_[block];
    for (std::uint64_t row = blocks_.first(block); row < blocks_.first(block + 1); ++row) {
      for_each_non_default(page_, row, absent_, [&](std::uint32_t feature, std::uint32_t bin) {
        if (bin == missing_bin) mark_missing(missing[slot / 32], slot, true);
        const std::uint32_t global_bin = page_.cuts.offsets[feature] + (bin == missing_bin ? 0 : bin);
        bins[slot++] = static_cast<Bin>(global_bin);
      });
      row_offsets[row + 1] = slot;
    }
  }

  const Host& host_;
  EllpackView page_;
  CutsView cuts_;
  std::uint32_t total_bins_;
  IndexLayout sparse_layout_;
  std::vector<std::uint32_t> absent_;
  SlotBlocks blocks_;
  std::vector<std::uint64_t> first_slots_;  ///< Of each block, in a sparse index.
  Buffer<std::uint64_t, Host> hits_;
  bool stores_missing_ = false;  ///< Whether a sparse index would.
};

}  // namespace

GradientIndexParts make_gradient_index(const Host& policy, const EllpackView& page, Absent absent,
                                       Buffer<std::uint32_t, Host>* words) {
  return IndexMaker(policy, page, absent).make(words);
}

}  // namespace quantbin::detail
