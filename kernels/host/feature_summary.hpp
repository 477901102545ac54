#pragma once

// One feature's running summary on the host, and the sort that feeds it.

#include <memory_resource>
#include <quantbin/algebra/summary_ops.hpp>
#include <quantbin/api/policy.hpp>
#include <quantbin/host/host.hpp>
#include <span>
#include <vector>

namespace quantbin::host {

struct Summary {
  explicit Summary(std::pmr::memory_resource* memory) : entries(memory) {}
  [[nodiscard]] detail::Entries view() const { return {entries.data(), entries.size()}; }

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

/// One worker's scratch for sorting and merging.
class Summarizer {
 public:
  explicit Summarizer(const Host& policy) : pairs_(policy), ranks_(policy), merged_(policy), result_(policy.memory()) {}

  /// Sorts the run in place and returns its summary, which is valid until the next call.
  template <class Key>
  const Summary& summarize(RawRun<Key> run, detail::FeatureRule rule, double allowance);

  /// Merges `entries` with `summary` and thins the result into `target`, which is unchanged if it throws.
  void merge(const Summary& summary, detail::Entries entries, const SummaryHeader& header, detail::FeatureRule rule,
             double allowance, Summary& target);

  void merge_into(Summary& summary, const Summary& leaf, detail::FeatureRule rule, double allowance) {
    merge(summary, leaf.view(), leaf.header, rule, allowance, summary);
  }

 private:
  template <class Key>
  std::size_t sort_weighted(RawRun<Key> run);

  Buffer<std::uint64_t, Host> pairs_;
  Buffer<double, Host> ranks_;
  Buffer<SummaryEntry, Host> merged_;
  Summary result_;
};

/// Values held back until there are enough to be worth a sort and a merge.
class Backlog {
 public:
  explicit Backlog(std::pmr::memory_resource* memory) : bytes_(memory), weights_(memory) {}

  [[nodiscard]] std::size_t size() const { return size_; }

  /// Returns room for `count` more keys, and for their weights if `weighted`. A feature keeps one key width.
  template <class Key>
  std::pair<Key*, double*> room_for(std::size_t count, bool weighted) {
    key_bytes_ = sizeof(Key);
    if (weights_.size() > size_) weights_.resize(size_);
    if (weighted || !weights_.empty()) weights_.resize(size_ + count, 1.0);
    bytes_.resize((size_ + count) * sizeof(Key));
    return {reinterpret_cast<Key*>(bytes_.data()) + size_, weighted ? weights_.data() + size_ : nullptr};
  }

  /// Takes in the room that was last asked for, which the caller fills.
  void keep(std::size_t count) { size_ += count; }

  void clear() {
    size_ = 0;
    bytes_.clear();
    weights_.clear();
  }

  /// Summarizes a copy, so the backlog is as it was.
  const Summary& summarize(Summarizer& summarizer, Buffer<std::uint64_t, Host>& scratch, detail::FeatureRule rule,
                           double allowance) const;

  void release() { *this = Backlog(bytes_.get_allocator().resource()); }

 private:
  /// Unlike `std::byte`, it is not zeroed when a vector grows.
  struct RawByte {
    RawByte() {}  // NOLINT(modernize-use-equals-default,*-member-init)
    std::byte value;
  };

  std::pmr::vector<RawByte> bytes_;
  std::pmr::vector<double> weights_;
  std::size_t size_ = 0;
  std::size_t key_bytes_ = sizeof(std::uint32_t);
};

}  // namespace quantbin::host
