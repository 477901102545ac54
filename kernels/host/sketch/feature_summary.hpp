#pragma once

// One feature's running summary on the host, and the sort that feeds it.

#include <algorithm>
#include <memory_resource>
#include <quantbin/algebra/summary_ops.hpp>
#include <quantbin/api/policy.hpp>
#include <quantbin/host/host.hpp>
#include <span>
#include <vector>

namespace quantbin::host {

/// A summary that is held elsewhere.
struct SummaryRef {
  detail::Entries entries;
  SummaryHeader header;
};

struct Summary {
  explicit Summary(std::pmr::memory_resource* memory) : entries(memory) {}
  [[nodiscard]] detail::Entries view() const { return {entries.data(), entries.size()}; }
  operator SummaryRef() const { return {view(), header}; }  // NOLINT(google-explicit-constructor)

  std::pmr::vector<SummaryEntry> entries;
  SummaryHeader header;
};

/// Keys in any order. Missing cells, if any, have the key of all ones and weight 0.
template <class Key>
struct RawRun {
  std::span<Key> keys;
  const double* weights = nullptr;
  std::size_t missing = 0;
};

/// One thread's scratch for sorting and merging.
class Summarizer {
 public:
  explicit Summarizer(const Host& policy) : pairs_(policy), ranks_(policy), merged_(policy), result_(policy.memory()) {}

  /// Sorts the run in place and returns its summary, which is valid until the next call.
  template <class Key>
  const Summary& summarize(RawRun<Key> run, detail::FeatureRule rule, double allowance);

  /// Merges two summaries and prunes the result into `target`, which may hold either, and is unchanged if this throws.
  void merge(SummaryRef one, SummaryRef two, detail::FeatureRule rule, double allowance, Summary& target);

  void merge_into(Summary& summary, SummaryRef other, detail::FeatureRule rule, double allowance) {
    merge(summary, other, rule, allowance, summary);
  }

 private:
  template <class Key>
  std::size_t sort_weighted(RawRun<Key> run);

  Buffer<std::uint64_t, Host> pairs_;
  Buffer<double, Host> ranks_;
  Buffer<SummaryEntry, Host> merged_;
  Summary result_;
};

}  // namespace quantbin::host
