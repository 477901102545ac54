module;
#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <quantbin/api/ellpack_view.hpp>
#include <quantbin/api/policy.hpp>
#include <quantbin/host/host.hpp>
#include <utility>
#include <vector>

module quantbin.store;

import quantbin.sketch;

namespace quantbin::detail {
namespace {

/// Under `Absent::zero` each feature has a symbol for its missing cells, after its bins. The null symbol is last.
std::size_t first_symbol_of(const CutsView& cuts, std::uint32_t feature, bool zeros) {
  return std::size_t{cuts.offsets[feature]} + (zeros ? feature : 0);
}

/// Counts some rows' cells in `Width` neighbouring features. They take turns, since a column's neighbouring cells often
/// share a bin, and each addition to it would wait for the one before.
template <std::uint32_t Width, class Read>
void count_block(const EllpackView& page, std::uint32_t first_feature, std::uint64_t first_row, std::uint64_t last_row,
                 bool zeros, std::uint64_t* counters, const Read read) {
  const std::uint64_t features = page.cuts.features;
  const std::uint64_t null_symbol = page.format.null_symbol;
  std::array<std::uint64_t*, Width> own{};
  std::array<std::uint64_t*, Width> missing{};
  std::array<std::uint64_t, Width> unwanted{};
  for (std::uint32_t i = 0; i < Width; ++i) {
    own[i] = counters + first_symbol_of(page.cuts, first_feature + i, zeros);
    missing[i] = zeros ? own[i] + page.cuts.bins(first_feature + i) : &unwanted[i];
  }
  for (std::uint64_t at = first_row * features + first_feature; at < last_row * features; at += features) {
#pragma GCC unroll 4
    for (std::uint32_t i = 0; i < Width; ++i) {
      const std::uint64_t symbol = read(at + i);
      ++*(symbol == null_symbol ? missing[i] : own[i] + symbol);
    }
  }
}

/// Counts the cells of some features.
template <class Read>
void count_features(const EllpackView& page, std::uint32_t first_feature, std::uint32_t last_feature, bool zeros,
                    std::uint64_t* counters, const Read read) {
  // A block of rows is read a few features at a time, so that the counts in use fit the fastest cache.
  constexpr std::uint64_t block_rows = 512;
  for (std::uint64_t first = 0; first < page.rows; first += block_rows) {
    const std::uint64_t last = std::min(first + block_rows, page.rows);
    std::uint32_t f = first_feature;
    for (; f + 4 <= last_feature; f += 4) count_block<4>(page, f, first, last, zeros, counters, read);
    for (; f + 2 <= last_feature; f += 2) count_block<2>(page, f, first, last, zeros, counters, read);
    for (; f < last_feature; ++f) count_block<1>(page, f, first, last, zeros, counters, read);
  }
}

/// Threads share out the features, so they need no counts of their own. Each takes at most a cache line of each row.
template <class Read>
void count_dense(const Host& policy, const EllpackView& page, bool zeros, std::uint64_t* counters, const Read& read) {
  const std::uint64_t features = page.cuts.features;
  const std::uint64_t wanted = std::max<std::uint64_t>(policy.concurrency(), divide_up(features, 64));
  const std::uint64_t tasks = std::min({wanted, features, page.rows * features / 32'768 + 1});
  const auto start_of = [&](std::size_t task) { return static_cast<std::uint32_t>(features * task / tasks); };
  policy.parallel_for(tasks, [&](std::size_t task, unsigned) {
    count_features(page, start_of(task), start_of(task + 1), zeros, counters, read);
  });
}

}  // namespace

BinCounter::BinCounter(const Host& policy, Cuts cuts)
    : cuts_(std::move(cuts)),
      by_symbol_(policy, first_symbol_of(cuts_.view(), cuts_.features(), cuts_.absent() == Absent::zero) + 1) {
  Host::zero(by_symbol_.data(), by_symbol_.bytes());
}

void BinCounter::add(const EllpackView& page) {
  const bool zeros = cuts_.absent() == Absent::zero;
  const std::uint64_t bits = page.format.bits;
  const auto* bytes = reinterpret_cast<const std::uint8_t*>(page.words);
  const auto read_byte = [bytes](std::uint64_t at) { return bytes[at]; };
  // The spare word keeps the pair within the page.
  const auto read = [words = page.words, bits, mask = (std::uint64_t{1} << bits) - 1](std::uint64_t at) {
    return static_cast<std::uint32_t>((load<std::uint64_t>(words + at * bits / 32) >> (at * bits % 32)) & mask);
  };
  std::uint64_t* counters = by_symbol_.data();
  if (page.format.is_sparse()) {
    for (std::uint64_t at = 0, symbols = page.rows * page.format.stride; at < symbols; ++at) ++counters[read(at)];
  } else if (bits == 8) {
    count_dense(by_symbol_.policy(), page, zeros, counters, read_byte);
  } else {
    count_dense(by_symbol_.policy(), page, zeros, counters, read);
  }
  rows_ += page.rows;
}

std::vector<std::uint64_t> BinCounter::counts() const {
  const CutsView& cuts = cuts_.view();
  const bool zeros = cuts_.absent() == Absent::zero;
  std::vector<std::uint64_t> result(cuts_.total_bins());
  for (std::uint32_t f = 0; f < cuts.features; ++f) {
    const std::uint64_t* own = by_symbol_.data() + first_symbol_of(cuts, f, zeros);
    std::uint64_t stored = zeros ? own[cuts.bins(f)] : 0;
    for (std::uint32_t bin = 0; bin < cuts.bins(f); ++bin) stored += result[cuts.offsets[f] + bin] = own[bin];
    const std::uint32_t absent_bin = zeros ? cuts.bin(f, 0) : missing_bin;
    if (absent_bin != missing_bin) result[cuts.offsets[f] + absent_bin] += rows_ - stored;
  }
  return result;
}

}  // namespace quantbin::detail
