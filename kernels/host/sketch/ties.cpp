#include <algorithm>
#include <bit>
#include <cmath>
#include <quantbin/host/read/sample.hpp>
#include <quantbin/host/read/simd_keys.hpp>
#include <quantbin/host/sketch/ties.hpp>

namespace quantbin::host {

template <class Key>
RawRun<Key> TieCombiner::combine_key(RawRun<Key> run, Key frequent) {
  const auto [kept, weight] = drop_key(run.keys, run.weights, weights_.data(), frequent);
  run.keys[kept] = frequent;  // It was in the run, so there is room.
  weights_.data()[kept] = weight;
  return {run.keys.first(kept + 1), weights_.data()};
}

// A key whose slot is taken stays in the run, so the table never probes or grows. A slot without weight is free.
template <class Key>
RawRun<Key> TieCombiner::combine_by_hash(RawRun<Key> run, std::size_t values) {
  struct Slot {
    Key key;
    double weight;
  };
  const std::size_t size = std::bit_floor(std::min({16 * values, run.keys.size() / 2, std::size_t{1} << 15U}));
  const int shift = std::countl_zero(std::uint64_t{size}) + 1;
  const std::span slots(reinterpret_cast<Slot*>(slots_.ensure(size * sizeof(Slot))), size);
  Host::zero(slots.data(), slots.size_bytes());
  Key* keys = run.keys.data();
  double* weights = weights_.data();
  std::size_t kept = 0;
#pragma GCC unroll 4
  for (std::size_t i = 0; i < run.keys.size(); ++i) {
    const Slot cell{keys[i], run.weights[i]};
    Slot& slot = slots[detail::home_slot(cell.key, shift)];
    if (slot.key == cell.key) [[likely]] {
      slot.weight += cell.weight;
    } else if (slot.weight == 0) {
      slot = cell;
    } else {
      keys[kept] = cell.key;
      weights[kept++] = cell.weight;
    }
  }
  for (const Slot slot : slots) {
    if (kept == run.keys.size()) break;
    keys[kept] = slot.key;
    weights[kept] = slot.weight;
    kept += slot.weight != 0 ? 1 : 0;
  }
  return {{keys, kept}, weights};
}

template <class Key>
RawRun<Key> TieCombiner::combine(RawRun<Key> run) {
  constexpr std::size_t least_keys = 1024;
  if (run.keys.size() < least_keys) return run;
  // Among so many draws, a column of few enough values shows a dozen ties or more.
  const auto draws = static_cast<std::size_t>(2 * std::sqrt(static_cast<double>(run.keys.size())));
  const detail::DistinctSample<Key> sample = sample_keys<Key>(run.keys, draws, sample_);
  weights_.ensure(run.keys.size());
  for (std::size_t i = 0; i < sample.keys.size(); ++i) {
    if (sample.counts[i] > draws / 8 + 2) run = combine_key(run, sample.keys[i]);
  }
  const auto values = static_cast<std::size_t>(sample.likely_values());
  const bool repeats = run.keys.size() >= least_keys && values <= run.keys.size() / 6 && values <= 1U << 14U;
  return repeats ? combine_by_hash(run, values) : run;
}

template RawRun<std::uint32_t> TieCombiner::combine(RawRun<std::uint32_t>);
template RawRun<std::uint64_t> TieCombiner::combine(RawRun<std::uint64_t>);

}  // namespace quantbin::host
