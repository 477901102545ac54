module;
#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <numeric>
#include <quantbin/api/ellpack_view.hpp>
#include <quantbin/host/operations.hpp>
#include <span>
#include <utility>
#include <vector>

module quantbin.layouts;

import quantbin.core;
import quantbin.policies;
import quantbin.cuts;
import quantbin.pages;

namespace quantbin {
namespace {

/// Reads a page's symbols in order.
class SymbolReader {
 public:
  SymbolReader(const EllpackView& page, std::uint64_t slot)
      : words_(page.words), bits_(page.format.bits), bit_(slot * bits_) {}

  std::uint32_t next() {
    const std::uint64_t pair = detail::load<std::uint64_t>(words_ + bit_ / 32) >> (bit_ % 32);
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
  IndexMaker(const Ellpack<Host>& page, const Host& host)
      : host_(host),
        cuts_(page.cuts()),
        page_(page.view()),
        absent_(detail::absent_bins(cuts_)),
        blocks_(page_.rows, page_.format.stride),
        first_slots_(blocks_.count() + 1),
        hits_(host, cuts_.total_bins()) {
    count();
  }

  [[nodiscard]] std::uint64_t present() const { return std::reduce(hits_.span().begin(), hits_.span().end()); }

  detail::GradientIndexParts make() {
    const std::uint64_t cells = page_.rows * cuts_.features();
    const std::uint64_t unusual = first_slots_.back();
    const IndexLayout sparse = cuts_.absent() == Absent::zero ? IndexLayout::sparse_zero : IndexLayout::sparse;
    const std::uint64_t dense_words = present() < cells ? detail::divide_up(cells, 32) : 0;
    const std::uint64_t sparse_words = stores_missing_ ? detail::divide_up(unusual, 32) : 0;
    const std::uint64_t dense_bytes = cells * detail::bin_width(cuts_, IndexLayout::dense);
    const std::uint64_t sparse_bytes = unusual * detail::bin_width(cuts_, sparse);
    const bool dense = dense_bytes + 4 * dense_words <= sparse_bytes + 4 * sparse_words + 8 * (page_.rows + 1);
    detail::GradientIndexParts parts{
        dense ? IndexLayout::dense : sparse, Buffer<std::byte, Host>(host_, dense ? dense_bytes : sparse_bytes),
        Buffer<std::uint64_t, Host>(host_, dense ? 0 : page_.rows + 1),
        Buffer<std::uint32_t, Host>(host_, dense ? dense_words : sparse_words), std::move(hits_)};
    Host::zero(parts.missing.data(), parts.missing.bytes());
    if (!dense) parts.row_offsets.data()[0] = 0;
    detail::visit_width(detail::bin_width(cuts_, parts.layout), [&](auto zero) {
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
  /// A worker's tally has the global bins, and then each feature's missing cells.
  void count() {
    const std::size_t total_bins = cuts_.total_bins();
    const std::size_t tally_size = total_bins + cuts_.features();
    const std::size_t workers = blocks_.count() > 1 ? host_.concurrency() : 1;
    Buffer<std::uint64_t, Host> tallies(host_, workers * tally_size);
    Host::zero(tallies.data(), tallies.bytes());
    host_.parallel_for(blocks_.count(), [&](std::size_t block, unsigned worker) {
      std::uint64_t* tally = tallies.data() + worker * tally_size;
      first_slots_[block + 1] = page_.format.is_sparse() ? count_sparse(block, tally) : count_dense(block, tally);
    });
    std::partial_sum(first_slots_.begin(), first_slots_.end(), first_slots_.begin());
    std::uint64_t* sums = tallies.data();
    for (std::size_t worker = 1; worker < workers; ++worker) {
      std::transform(sums, sums + tally_size, sums + worker * tally_size, sums, std::plus());
    }
    for (std::uint32_t f = 0; f < cuts_.features(); ++f) {
      if (absent_[f] == missing_bin) continue;
      std::uint64_t* own = sums + page_.cuts.offsets[f];
      own[absent_[f]] += page_.rows - std::reduce(own, own + page_.cuts.bins(f), sums[total_bins + f]);
      stores_missing_ = stores_missing_ || sums[total_bins + f] != 0;
    }
    std::copy_n(sums, total_bins, hits_.data());
  }

  /// These two return the cells that a sparse index would store.
  std::uint64_t count_sparse(std::size_t block, std::uint64_t* tally) const {
    const std::size_t total_bins = cuts_.total_bins();
    std::uint64_t unusual = 0;
    for (std::uint64_t row = blocks_.first(block), end = blocks_.first(block + 1); row < end; ++row) {
      page_.for_each_stored(row, [&](std::uint32_t feature, std::uint32_t bin) {
        ++tally[bin == missing_bin ? total_bins + feature : page_.cuts.offsets[feature] + bin];
        unusual += bin != absent_[feature] ? 1 : 0;
      });
    }
    return unusual;
  }

  /// Missing cells are unpredictable, so masks stand in for branches.
  std::uint64_t count_dense(std::size_t block, std::uint64_t* tally) const {
    const std::uint64_t total_bins = cuts_.total_bins();
    const std::uint32_t features = cuts_.features();
    const std::uint32_t null_symbol = page_.format.null_symbol;
    const std::uint32_t* offsets = page_.cuts.offsets;
    const std::uint32_t* absent = absent_.data();
    SymbolReader symbols(page_, blocks_.first(block) * features);
    std::uint64_t unusual = 0;
    for (std::uint64_t row = blocks_.first(block), end = blocks_.first(block + 1); row < end; ++row) {
      for (std::uint32_t f = 0; f < features; ++f) {
        const std::uint32_t symbol = symbols.next();
        const std::uint64_t missing = -static_cast<std::uint64_t>(symbol == null_symbol);
        ++tally[((total_bins + f) & missing) | ((offsets[f] + symbol) & ~missing)];
        unusual += static_cast<std::uint32_t>(symbol | missing) != absent[f] ? 1 : 0;
      }
    }
    return unusual;
  }

  /// From dense to dense, slot for slot. Each task has whole words of the bitmap.
  template <class Bin>
  void unpack(Bin* bins, std::uint32_t* missing) const {
    constexpr std::uint64_t task_slots = 65'536;
    const std::uint64_t slots = page_.rows * cuts_.features();
    host_.parallel_for(detail::divide_up(slots, task_slots), [this, slots, bins, missing](std::size_t task, unsigned) {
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
    const std::uint32_t features = cuts_.features();
    for (std::uint64_t row = blocks_.first(block); row < blocks_.first(block + 1); ++row) {
      const auto put = [&](std::uint32_t feature, std::uint32_t bin) {
        const std::uint64_t slot = row * features + feature;
        bins[slot] = static_cast<Bin>(bin == missing_bin ? 0 : bin);
        if (bin == missing_bin) detail::mark_missing(missing[slot / 32], slot, true);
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
      detail::for_each_unusual(page_, row, absent_, [&](std::uint32_t feature, std::uint32_t bin) {
        if (bin == missing_bin) detail::mark_missing(missing[slot / 32], slot, true);
        const std::uint32_t global_bin = page_.cuts.offsets[feature] + (bin == missing_bin ? 0 : bin);
        bins[slot++] = static_cast<Bin>(global_bin);
      });
      row_offsets[row + 1] = slot;
    }
  }

  const Host& host_;
  const Cuts& cuts_;
  EllpackView page_;
  std::vector<std::uint32_t> absent_;
  detail::RowBlocks blocks_;
  std::vector<std::uint64_t> first_slots_;  ///< Of each block, in a sparse index.
  Buffer<std::uint64_t, Host> hits_;
  bool stores_missing_ = false;  ///< Whether a sparse index would.
};

}  // namespace

GradientIndex to_gradient_index(const Ellpack<Host>& page, const Host& host) {
  return {page.cuts(), page.extent(), IndexMaker(page, host).make()};
}

std::uint64_t detail::count_present(const Ellpack<Host>& page) { return IndexMaker(page, page.policy()).present(); }

}  // namespace quantbin
