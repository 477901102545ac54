// Summing gradients by bin, and partitioning rows, over each layout.
// Rounded gradients add without error, so threads may share out the rows in any way.

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <functional>
#include <numeric>
#include <quantbin/api/layout_views.hpp>
#include <quantbin/api/message.hpp>
#include <quantbin/api/operations.hpp>
#include <quantbin/api/policy.hpp>
#include <quantbin/host/host.hpp>
#include <quantbin/host/layouts/slots.hpp>
#include <quantbin/host/read/simd_keys.hpp>
#include <vector>

namespace quantbin::detail {
namespace {

/// A pair as one vector, which a bin takes in a single addition.
using PairVector [[gnu::vector_size(16)]] = double;

void add_to(GradientPair& sum, PairVector pair) {
  pair += load<PairVector>(&sum);
  std::memcpy(static_cast<void*>(&sum), &pair, sizeof(pair));
}

constexpr std::size_t block_rows = 1024;

/// Some rows of a page, counted from its first, and their gradients.
struct RowBlock {
  std::array<std::uint64_t, block_rows> rows;
  std::array<GradientPair, block_rows> gradients;
  std::size_t size;
};

/// One thread's sums: one for each global bin, and then one for each feature's stored missing cells.
class BinSums {
 public:
  /// Sparse rows add to all features, whichever are listed.
  BinSums(const CutsView& cuts, FeatureList features, GradientPair* sums)
      : cuts_(cuts), listed_(features), sums_(sums), total_bins_(cuts.offsets[cuts.features]) {}

  void add(const EllpackView& page, const RowBlock& block) const {
    if (page.format.is_sparse()) return add_sparse(page, block);
    const auto* bytes = reinterpret_cast<const std::uint8_t*>(page.words);
    const std::uint64_t bits = page.format.bits;
    if (bits == 8 && page.format.layout == EllpackLayout::dense) {
      return add_dense<false>(block, bytes, bits, [bytes](std::uint64_t slot) { return bytes[slot]; });
    }
    add_dense<true>(block, bytes, bits,
                    [words = page.words, bits, mask = (std::uint64_t{1} << bits) - 1](std::uint64_t slot) {
                      return (load<std::uint64_t>(words + slot * bits / 32) >> (slot * bits % 32)) & mask;
                    });
  }

  void add(const GradientIndexView& index, const RowBlock& block) const {
    index.bins.visit([&]<class Bin>(const Bin* bins) {
      const std::uint32_t* missing = index.missing.words;
      if (index.is_sparse()) return add_sparse(index, bins, block);
      if (missing == nullptr)
        return add_dense<false>(block, bins, 8 * sizeof(Bin), [bins](std::uint64_t slot) { return bins[slot]; });
      add_dense<true>(block, bins, 8 * sizeof(Bin), [bins, missing](std::uint64_t slot) {
        return bins[slot] | -static_cast<std::uint64_t>((missing[slot / 32] >> (slot % 32)) & 1U);
      });
    });
  }

  void add(std::uint32_t feature, std::uint32_t bin, const GradientPair& pair) const {
    add_to(sums_[bin == missing_bin ? total_bins_ + feature : cuts_.offsets[feature] + bin], vector_of(pair));
  }

 private:
  static PairVector vector_of(const GradientPair& pair) { return load<PairVector>(&pair); }

  /// Goes down the block a few features at a time, so that their sums stay in the fastest cache. With `Missing`, a
  /// symbol beyond its feature's bins is a missing cell.
  template <bool Missing, class Read>
  void add_dense(const RowBlock& block, const void* data, std::uint64_t bits, const Read& read) const {
    const std::uint64_t features = cuts_.features;
    for (std::size_t i = 0; i < block.size && block.rows[block.size - 1] - block.rows[0] >= block.size; ++i) {
      __builtin_prefetch(static_cast<const std::byte*>(data) + block.rows[i] * features * bits / 8, 0, 2);
    }
    if (listed_) {
      for_each_few(listed_->size(), [&]<std::uint32_t Count>(std::uint32_t first) {
        std::array<std::uint32_t, Count> few{};
        std::copy_n(listed_->data() + first, Count, few.data());
        add_features<Count, Missing>(block, 0, [few](std::uint32_t f) { return few[f]; }, read);
      });
      return;
    }
    for_each_few(features, [&]<std::uint32_t Count>(std::uint32_t first) {
      add_features<Count, Missing>(block, first, std::identity(), read);
    });
  }

  template <class Visit>
  static void for_each_few(std::uint64_t count, const Visit& visit) {
    std::uint32_t first = 0;
    for (; first + 8 <= count; first += 8) visit.template operator()<8>(first);
    for (; first + 2 <= count; first += 2) visit.template operator()<2>(first);
    if (first < count) visit.template operator()<1>(first);
  }

  /// The features are `first + distance(f)`.
  template <std::uint32_t Count, bool Missing, class Distance, class Read>
  void add_features(const RowBlock& block, std::uint32_t first, const Distance distance, const Read read) const {
    std::array<GradientPair*, Count> own{};
    std::array<std::uint64_t, Count> bins{};
    std::array<std::uint64_t, Count> missing{};
    for (std::uint32_t f = 0; f < Count; ++f) {
      const std::uint32_t feature = first + distance(f);
      own[f] = sums_ + cuts_.offsets[feature];
      bins[f] = cuts_.bins(feature);
      missing[f] = total_bins_ + feature - cuts_.offsets[feature];
    }
    const std::uint64_t features = cuts_.features;
    for (std::size_t i = 0, size = block.size; i < size; ++i) {
      const PairVector pair = vector_of(block.gradients[i]);
      const std::uint64_t slot = block.rows[i] * features + first;
#pragma GCC unroll 8
      for (std::uint32_t f = 0; f < Count; ++f) {
        std::uint64_t symbol = read(slot + distance(f));
        if constexpr (Missing) symbol ^= (symbol ^ missing[f]) & -static_cast<std::uint64_t>(symbol >= bins[f]);
        add_to(own[f][symbol], pair);
      }
    }
  }

  void add_sparse(const EllpackView& page, const RowBlock& block) const {
    for (std::size_t i = 0; i < block.size; ++i) {
      if (page.format.layout == EllpackLayout::sparse_zero) {
        page.for_each_stored(block.rows[i],
                             [&](std::uint32_t feature, std::uint32_t bin) { add(feature, bin, block.gradients[i]); });
        continue;
      }
      for (std::uint32_t slot = 0; slot < page.format.stride; ++slot) {
        const std::uint32_t symbol = page.symbol(block.rows[i], slot);
        if (symbol == page.format.null_symbol) break;
        add_to(sums_[symbol], vector_of(block.gradients[i]));
      }
    }
  }

  template <class Bin>
  void add_sparse(const GradientIndexView& index, const Bin* bins, const RowBlock& block) const {
    for (std::size_t i = 0; i < block.size; ++i) {
      const PairVector pair = vector_of(block.gradients[i]);
      for (std::uint64_t slot = index.row_offsets[block.rows[i]], end = index.row_offsets[block.rows[i] + 1];
           slot < end; ++slot) {
        const auto passes = [&](std::uint64_t feature) { return cuts_.offsets[feature + 1] > bins[slot]; };
        add_to(sums_[index.missing[slot] ? total_bins_ + first_where(0, cuts_.features - 1, passes) : bins[slot]],
               pair);
      }
    }
  }

  CutsView cuts_;
  FeatureList listed_;
  GradientPair* sums_;
  std::uint64_t total_bins_;
};

std::uint64_t cells_in_row(const EllpackView& page) { return page.format.stride; }

std::uint64_t cells_in_row(const GradientIndexView& index) {
  return index.first_slot(index.rows) / std::max<std::uint64_t>(index.rows, 1);
}

/// Returns a `BinSums`, and then the sum of all the rows.
template <class View>
Buffer<GradientPair, Host> sum_stored(const Host& policy, const View& page, const GradientPair* gradients, RowList rows,
                                      FeatureList features) {
  const std::size_t size = std::size_t{page.cuts.offsets[page.cuts.features]} + page.cuts.features + 1;
  const std::uint64_t count = rows ? rows->size() : page.rows;
  // A thread must have cells enough to repay sums of its own.
  const std::size_t parts =
      std::clamp<std::uint64_t>(count * cells_in_row(page) / (4 * size + 16'384), 1, policy.concurrency());
  Buffer<GradientPair, Host> sums(policy, parts * size);
  policy.parallel_for(parts, [&](std::size_t part, unsigned) {
    GradientPair* own = sums.data() + part * size;
    std::fill_n(own, size, GradientPair());
    RowBlock block;  // NOLINT(*-member-init)
    for (std::uint64_t at = count * part / parts, end = count * (part + 1) / parts; at < end; at += block.size) {
      block.size = std::min<std::uint64_t>(block_rows, end - at);
      GradientPair total;
      for (std::size_t i = 0; i < block.size; ++i) {
        block.rows[i] = rows ? (*rows)[at + i] - page.first_row : at + i;
        total += block.gradients[i] = gradients[block.rows[i]];
      }
      own[size - 1] += total;
      BinSums(page.cuts, features, own).add(page, block);
    }
  });
  for (std::size_t part = 1; part < parts; ++part) {
    for (std::size_t i = 0; i < size; ++i) sums.data()[i] += sums.data()[part * size + i];
  }
  return sums;
}

Buffer<GradientPair, Host> sum_stored(const Host& policy, const ColumnMatrixView& page, const GradientPair* gradients,
                                      RowList rows, FeatureList features) {
  Buffer<GradientPair, Host> sums(policy, std::size_t{page.cuts.offsets[page.cuts.features]} + page.cuts.features + 1);
  std::ranges::fill(sums.span(), GradientPair());
  for (std::uint64_t i = 0; i < (rows ? rows->size() : page.rows); ++i) {
    sums.span().back() += gradients[rows ? (*rows)[i] - page.first_row : i];
  }
  const BinSums own(page.cuts, features, sums.data());
  policy.parallel_for(features ? features->size() : page.cuts.features, [&](std::size_t index, unsigned) {
    const auto feature = features ? (*features)[index] : static_cast<std::uint32_t>(index);
    if (rows && !page.is_sparse(feature)) {
      for (const std::uint64_t row : *rows)
        own.add(feature, page.bin(row - page.first_row, feature), gradients[row - page.first_row]);
      return;
    }
    page.for_each_in_column(feature, [&](std::uint64_t row, std::uint32_t bin) {
      for (std::size_t times = rows ? std::ranges::equal_range(*rows, page.first_row + row).size() : 1; times != 0;
           --times)
        own.add(feature, bin, gradients[row]);
    });
  });
  return sums;
}

/// Calls `use(bin_of)` with the quickest function from a row of the table to its bin in one feature.
template <class View, class Use>
void with_bin_reader(const View& page, std::uint32_t feature, const Use& use) {
  const auto use_array = [&](const auto* bins, std::uint64_t first, std::uint64_t step) {
    use([=, origin = first - page.first_row * step](std::uint64_t row) {
      return static_cast<std::uint32_t>(bins[origin + row * step]);
    });
  };
  if constexpr (std::is_same_v<View, ColumnMatrixView>) {
    if (!page.is_sparse(feature) && page.missing.words == nullptr)
      return page.bins.visit([&](const auto* bins) { use_array(bins, page.slot_offsets[feature], 1); });
  } else if constexpr (std::is_same_v<View, GradientIndexView>) {
    if (!page.is_sparse() && page.missing.words == nullptr)
      return page.bins.visit([&](const auto* bins) { use_array(bins, feature, page.cuts.features); });
  } else if (page.format.bits == 8 && page.format.layout == EllpackLayout::dense) {
    return use_array(reinterpret_cast<const std::uint8_t*>(page.words), feature, page.format.stride);
  }
  // No store can change a copy, so it stays in registers.
  use([own = page, feature](std::uint64_t row) { return own.bin(row - own.first_row, feature); });
}

/// Whether no row is below the one before, or outside the `count` from `first`.
bool are_listed_rightly(std::span<const std::uint64_t> rows, std::uint64_t first, std::uint64_t count) {
  const bool rise = host::count_falls<std::uint64_t>(std::as_bytes(rows).data(), rows.size()).count == 0;
  return rows.empty() ||
         ((rise || std::ranges::is_sorted(rows)) && rows.front() >= first && rows.back() - first < count);
}

void check_features(std::span<const std::uint32_t> listed, std::uint32_t features) {
  if (const auto fall = std::ranges::adjacent_find(listed, std::greater_equal()); fall != listed.end())
    throw UsageError(message("the list of features must rise, but {} follows {}", fall[1], fall[0]));
  if (!listed.empty() && listed.back() >= features)
    throw UsageError(message("there is no feature {}; the page has {}", listed.back(), features));
}

}  // namespace

template <>
GradientPair Histograms<Host>::round(const Host& policy, const ArrayView& gradients, const ArrayView& hessians,
                                     GradientPair* out) {
  const SlotBlocks blocks(gradients.size, 1);
  const auto for_each_array = [&](const auto& visit) {
    policy.parallel_for(blocks.count(), [&](std::size_t block, unsigned) {
      for (const std::size_t which : {0U, 1U}) {
        const ArrayView array = which == 0 ? gradients : hessians;
        visit_type(array.type, [&]<class T>(T) {
          if constexpr (std::is_floating_point_v<T>)
            visit(block, which, [array](std::uint64_t row) { return double{array.at<T>(row)}; });
        });
      }
    });
  };
  std::vector<std::array<double, 2>> greatest(blocks.count());
  for_each_array([&](std::size_t block, std::size_t which, const auto& read) {
    double most = 0;
    for (std::uint64_t row = blocks.first(block), end = blocks.first(block + 1); row < end; ++row) {
      const double size = std::abs(read(row));
      if (!(size <= largest_gradient)) {
        throw DataError(message("the {} of row {} is {}; it must be finite, and at most 1e280",
                                which == 0 ? "gradient" : "hessian", row, read(row)));
      }
      most = std::max(most, size);
    }
    greatest[block][which] = most;
  });
  std::array<double, 2> shifts{};
  for (const std::size_t which : {0U, 1U}) {
    double most = 0;
    for (const std::array<double, 2>& own : greatest) most = std::max(most, own[which]);
    shifts[which] = rounding_shift(most, gradients.size);
  }
  for_each_array([&](std::size_t block, std::size_t which, const auto& read) {
    const double shift = shifts[which];
    double GradientPair::* const member = which == 0 ? &GradientPair::gradient : &GradientPair::hessian;
    for (std::uint64_t row = blocks.first(block), end = blocks.first(block + 1); row < end; ++row) {
      out[row].*member = (read(row) + shift) - shift;
    }
  });
  return {shifts[0], shifts[1]};
}

template <>
void Histograms<Host>::check_rows(const Host& /*policy*/, std::span<const std::uint64_t> rows, std::uint64_t first,
                                  std::uint64_t count) {
  if (are_listed_rightly(rows, first, count)) return;
  if (const auto fall = std::ranges::adjacent_find(rows, std::greater()); fall != rows.end())
    throw UsageError(message("the list of rows must not fall, but {} follows {}", fall[1], fall[0]));
  throw UsageError(message("row {} is not among the {} from row {}", rows.front() < first ? rows.front() : rows.back(),
                           count, first));
}

template <>
template <class View>
void Histograms<Host>::sum_features(const Host& policy, const View& page, const GradientPair* gradients, RowList rows,
                                    FeatureList features, GradientPair* sums) {
  const CutsView& cuts = page.cuts;
  if (features) check_features(*features, cuts.features);
  const std::size_t total_bins = cuts.offsets[cuts.features];
  const Buffer<GradientPair, Host> stored = sum_stored(policy, page, gradients, rows, features);
  const GradientPair total = stored.data()[total_bins + cuts.features];
  for (std::uint32_t at = 0; at < (features ? features->size() : cuts.features); ++at) {
    const std::uint32_t f = features ? (*features)[at] : at;
    GradientPair* own = sums + cuts.offsets[f];
    std::copy_n(stored.data() + cuts.offsets[f], cuts.bins(f), own);
    if (const std::uint32_t absent = page.absent_bin(f); absent != missing_bin)
      own[absent] += total - std::accumulate(own, own + cuts.bins(f), stored.data()[total_bins + f]);
  }
  sums[total_bins] = total;
}

template <>
template <class View>
std::size_t Histograms<Host>::partition(const Host& policy, const View& page, std::uint32_t feature,
                                        std::span<const std::uint8_t> goes_left, std::span<std::uint64_t> rows) {
  // Each part sets its right rows aside, and then its left ones, unless it is the first and those are in place. Rows
  // are checked on the way, since a sweep of their own would take a quarter of the time.
  const std::size_t parts =
      rows.size() < 65'536 ? 1 : std::min<std::size_t>(rows.size() / 32'768, policy.concurrency());
  const auto first_of = [&](std::size_t part) { return rows.size() * part / parts; };
  for (std::size_t part = 1; part < parts; ++part) {
    if (rows[first_of(part)] < rows[first_of(part) - 1]) check_rows(policy, rows, page.first_row, page.rows);
  }
  std::vector<std::size_t> lefts_before(parts + 1);
  std::vector<std::size_t> rights(parts);
  Buffer<std::uint64_t, Host> moved(policy, rows.size());
  policy.parallel_for(parts, [&](std::size_t part, unsigned) {
    const std::size_t end = first_of(part + 1);
    const std::uint8_t* table = goes_left.data();
    std::uint64_t* left = rows.data() + first_of(part);
    std::uint64_t* right = moved.data() + first_of(part);
    with_bin_reader(page, feature, [&](const auto& bin_of) {
      std::array<std::uint8_t, block_rows> sides;  // NOLINT(*-member-init)
      std::uint64_t last = 0;
      for (std::size_t first = first_of(part); first < end; first += sides.size()) {
        const std::span<const std::uint64_t> some = rows.subspan(first, std::min(sides.size(), end - first));
        if (some.front() < last || !are_listed_rightly(some, page.first_row, page.rows)) return;
        last = some.back();
        const std::uint64_t* next = rows.data() + std::min(first + some.size(), end - some.size());
        const auto read_bin = bin_of;  // No store can change a copy.
        // `missing_bin` wraps to 0.
        const auto decide = [&](std::size_t i) { sides[i] = table[read_bin(some[i]) + 1]; };
        std::size_t done = 0;
        for (constexpr std::size_t line_rows = 8; done + line_rows <= some.size(); done += line_rows) {
          __builtin_prefetch(next + done);
#pragma GCC unroll 8
          for (std::size_t i = 0; i < line_rows; ++i) decide(done + i);
        }
        for (; done < some.size(); ++done) decide(done);
        const std::size_t lefts = host::split_rows(some, sides.data(), left, right);
        left += lefts;
        right += some.size() - lefts;
      }
    });
    lefts_before[part + 1] = static_cast<std::size_t>(left - rows.data()) - first_of(part);
    rights[part] = static_cast<std::size_t>(right - moved.data()) - first_of(part);
    if (part != 0) std::copy(rows.data() + first_of(part), left, right);
  });
  if (std::reduce(lefts_before.begin(), lefts_before.end()) + std::reduce(rights.begin(), rights.end()) !=
      rows.size()) {
    // A part met a wrong row. The list is put back as it was, for the caller and for the message.
    for (std::size_t part = 0; part < parts; ++part) {
      std::uint64_t* first = rows.data() + first_of(part);
      std::sort(first, std::copy_n(moved.data() + first_of(part), rights[part], first + lefts_before[part + 1]));
    }
    check_rows(policy, rows, page.first_row, page.rows);
  }
  std::partial_sum(lefts_before.begin(), lefts_before.end(), lefts_before.begin());
  policy.parallel_for(parts, [&](std::size_t part, unsigned) {
    const std::uint64_t* first = moved.data() + first_of(part);
    const std::uint64_t* last = moved.data() + first_of(part + 1);
    const std::uint64_t* lefts = last - (lefts_before[part + 1] - lefts_before[part]);
    std::copy(first, lefts, rows.data() + lefts_before.back() + (first_of(part) - lefts_before[part]));
    if (part != 0) std::copy(lefts, last, rows.data() + lefts_before[part]);
  });
  return lefts_before.back();
}

template void Histograms<Host>::sum_features(const Host&, const EllpackView&, const GradientPair*, RowList, FeatureList,
                                             GradientPair*);
template void Histograms<Host>::sum_features(const Host&, const GradientIndexView&, const GradientPair*, RowList,
                                             FeatureList, GradientPair*);
template void Histograms<Host>::sum_features(const Host&, const ColumnMatrixView&, const GradientPair*, RowList,
                                             FeatureList, GradientPair*);
template std::size_t Histograms<Host>::partition(const Host&, const EllpackView&, std::uint32_t,
                                                 std::span<const std::uint8_t>, std::span<std::uint64_t>);
template std::size_t Histograms<Host>::partition(const Host&, const GradientIndexView&, std::uint32_t,
                                                 std::span<const std::uint8_t>, std::span<std::uint64_t>);
template std::size_t Histograms<Host>::partition(const Host&, const ColumnMatrixView&, std::uint32_t,
                                                 std::span<const std::uint8_t>, std::span<std::uint64_t>);

}  // namespace quantbin::detail
