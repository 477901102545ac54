#pragma once

// How the host's packer counts the cells that lie outside what the cuts were made from.

#include <algorithm>
#include <array>
#include <atomic>
#include <quantbin/algebra/symbols.hpp>
#include <quantbin/host/read/simd_bins.hpp>
#include <quantbin/host/read/tile.hpp>
#include <utility>

namespace quantbin::host {

/// Gathers one thread's additions to counters that all threads share, so that they seldom contend for one. It holds a
/// fixed number of them, since a table may have millions of features.
class CounterCache {
 public:
  void add(std::uint64_t& counter, std::uint64_t amount) {
    if (amount == 0) return;
    Line& line = lines_[reinterpret_cast<std::uintptr_t>(&counter) / sizeof(counter) % lines_.size()];
    if (line.counter != &counter) {
      write_back(line);
      line.counter = &counter;
    }
    line.amount += amount;
    holds_any_ = true;
  }

  void flush() {
    if (std::exchange(holds_any_, false)) std::ranges::for_each(lines_, write_back);
  }

 private:
  struct Line {
    std::uint64_t* counter = nullptr;
    std::uint64_t amount = 0;
  };

  static void write_back(Line& line) {
    if (line.amount == 0) return;
    std::atomic_ref(*line.counter).fetch_add(std::exchange(line.amount, 0), std::memory_order_relaxed);
  }

  std::array<Line, 256> lines_{};
  bool holds_any_ = false;
};

/// One thread's copy of all the counters. A sparse table's rare features add to too many for a `CounterCache`.
class OwnCounters {
 public:
  static constexpr std::uint32_t most_features = 1U << 18U;

  explicit OwnCounters(const Host& policy) : amounts_(policy), used_(policy) {}

  OwnCounters& cover(std::uint32_t features) {
    if (amounts_.size() != 0) return *this;
    used_.ensure(detail::first_counter(features) + 1);
    std::fill_n(amounts_.ensure(detail::first_counter(features)), detail::first_counter(features), 0);
    return *this;
  }

  /// `amount` is 0 or 1. A call has fewer than 2^32 rows.
  void add(std::size_t counter, std::uint32_t amount) {
    std::uint32_t& own = amounts_.data()[counter];
    used_.data()[count_] = static_cast<std::uint32_t>(counter);
    count_ += own == 0 ? amount : 0;
    own += amount;
  }

  /// Adds the amounts to `counters`, unless that is null, and starts again.
  void move_to(std::uint64_t* counters) {
    for (const std::uint32_t counter : used_.span().first(std::exchange(count_, 0))) {
      const std::uint32_t amount = std::exchange(amounts_.data()[counter], 0);
      if (counters != nullptr) counters[counter] += amount;
    }
  }

 private:
  Buffer<std::uint32_t, Host> amounts_;
  Buffer<std::uint32_t, Host> used_;  ///< The `count_` whose amounts are not 0.
  std::size_t count_ = 0;
};

/// One task's way to an `OutsideTarget`. The task flushes `cache` as it ends.
struct OutsideAdder {
  [[nodiscard]] bool is_wanted() const { return target.counters != nullptr; }

  [[nodiscard]] auto adding() {
    return [this](std::uint64_t& counter, std::uint64_t amount) { cache.add(counter, amount); };
  }

  void add_unseen(std::uint64_t feature, std::uint64_t amount) {
    if (is_wanted()) cache.add(target.counters[detail::first_counter(feature)], amount);
  }

  template <class Key>
  void add_beyond_range(const ColumnPiece<Key>& piece) {
    if (!is_wanted()) return;
    const detail::KeyRange range = target.ranges[piece.col];
    const std::span<const Key> keys = piece.keys;
    const auto low = static_cast<Key>(range.low);
    const auto high = static_cast<Key>(range.high);
    if (piece.missing == 0 && all_within(keys, low, high)) return;
    const auto [below, above] = count_beyond(keys, low, high);
    std::uint64_t* own = target.counters + detail::first_counter(piece.col);
    cache.add(own[0], below);
    // Missing cells have the key of all ones.
    cache.add(own[1], above - (range.is_above(~Key{0}) ? piece.missing : 0));
  }

  /// For one cell that is not missing.
  void add_beyond_range(std::uint32_t feature, std::uint64_t key) {
    if (is_wanted()) detail::count_cell(target, feature, true, key, nullptr, adding());
  }

  /// For a sparse batch's entries, with their bins. `zero` is as for `count_cell`.
  template <class Key>
  void add_beyond_range(const std::uint32_t* features, std::span<const Key> keys, const std::uint32_t* bins,
                        const std::uint64_t* zero) {
    if (!is_wanted()) return;
    const detail::KeyRange* ranges = target.ranges;
    if (zero != nullptr) {
      const auto holds = [](detail::KeyRange range, std::uint64_t key) {
        return !range.is_below(key) && !range.is_above(key);
      };
      for (std::size_t i = 0; i < keys.size(); ++i) {
        if (!holds(ranges[features[i]], keys[i]) || !holds(ranges[features[i]], *zero)) [[unlikely]]
          detail::count_cell(target, features[i], bins[i] != missing_bin, keys[i], zero, adding());
      }
      return;
    }
    // Those to count are listed first, since a rare feature's cells are often outside, and would be mispredicted.
    std::array<std::uint16_t, 512> listed;  // NOLINT(*-member-init)
    for (std::size_t size = 0; !keys.empty(); keys = keys.subspan(size), features += size, bins += size) {
      size = std::min(listed.size(), keys.size());
      std::size_t count = 0;
#pragma GCC unroll 4
      for (std::size_t i = 0; i < size; ++i) {
        const detail::KeyRange& range = ranges[features[i]];
        listed[count] = static_cast<std::uint16_t>(i);
        count += std::size_t{range.is_below(keys[i])} | std::size_t{range.is_above(keys[i])};
      }
      for (const std::size_t i : std::span(listed).first(count)) {
        const std::size_t side = ranges[features[i]].is_above(keys[i]) ? 1 : 0;
        const std::size_t counter = detail::first_counter(features[i]) + side;
        const std::uint32_t amount = bins[i] == missing_bin ? 0 : 1;
        own_counters != nullptr ? own_counters->add(counter, amount) : cache.add(target.counters[counter], amount);
      }
    }
  }

  detail::OutsideTarget target;
  OwnCounters* own_counters = nullptr;  ///< If there are any, sparse entries go there.
  CounterCache cache{};
};

}  // namespace quantbin::host
