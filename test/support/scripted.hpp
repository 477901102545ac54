#pragma once

#include <functional>
#include <optional>
#include <utility>

namespace testing {

/// A source of one batch, which `script` gives anew for each pass, counted from 1.
template <class Batch, bool ClaimsStable = false>
struct Scripted {
  static constexpr bool stable = ClaimsStable;
  std::function<Batch(int)> script;
  int passes = 0;
  bool done = false;

  void reset() {
    ++passes;
    done = false;
  }

  std::optional<Batch> next() { return std::exchange(done, true) ? std::nullopt : std::optional(script(passes)); }
};

/// Gives `later` from pass `changes_at` on.
template <bool ClaimsStable = false, class Batch>
Scripted<Batch, ClaimsStable> changing(const Batch& first, const Batch& later, int changes_at = 2) {
  return {[=](int pass) { return pass < changes_at ? first : later; }};
}

}  // namespace testing
