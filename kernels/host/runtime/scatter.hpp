#pragma once

#include <algorithm>
#include <quantbin/api/policy.hpp>
#include <quantbin/host/host.hpp>

namespace quantbin::host {

/// Appends values to many arrays in any order. Each array's values are first gathered into a short line, since writing
/// to thousands of pages in turn misses the TLB every time.
template <class T>
class Scatter {
 public:
  /// `ends` holds the place of each array's next value, and is advanced. About `count` values will be put in all.
  Scatter(const Host& policy, std::span<T*> ends, std::size_t count)
      : ends_(ends),
        line_(std::clamp<std::size_t>(count / (4 * ends.size() + 1), 1, 128 / sizeof(T))),
        lines_(policy, ends.size() * line_),
        filled_(policy, ends.size()) {
    Host::zero(filled_.data(), filled_.bytes());
  }

  void put(std::size_t array, T value) {
    if (filled_.data()[array] == line_) [[unlikely]]
      flush(array);
    const std::size_t filled = filled_.data()[array]++;
    lines_.data()[array * line_ + filled] = value;
    if (filled + 1 != line_) return;
    // The line is written out by the array's next value, by which time its place is in the cache.
    for (std::size_t i = 0; i <= line_; i += 64 / sizeof(T))
      __builtin_prefetch(ends_[array] + std::min(i, line_ - 1), 1, 2);
  }

  /// Writes out what is left in the lines.
  void finish() {
    for (std::size_t array = 0; array < ends_.size(); ++array) {
      if (filled_.data()[array] != 0) flush(array);
    }
  }

 private:
  void flush(std::size_t array) {
    ends_[array] = std::copy_n(lines_.data() + array * line_, std::exchange(filled_.data()[array], 0), ends_[array]);
  }

  std::span<T*> ends_;
  std::size_t line_;
  Buffer<T, Host> lines_;
  Buffer<std::uint16_t, Host> filled_;
};

}  // namespace quantbin::host
