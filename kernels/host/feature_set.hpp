#pragma once

// All features' summaries on the host, and how a batch's values reach them.

#include <quantbin/api/batch.hpp>
#include <quantbin/host/feature_summary.hpp>
#include <quantbin/host/tile.hpp>

namespace quantbin::host {

class FeatureSet {
 public:
  struct Feature {
    explicit Feature(std::pmr::memory_resource* memory) : summary(memory), backlog(memory) {}
    Summary summary;
    Backlog backlog;
    detail::FeatureRule rule;
  };

  struct Worker {
    explicit Worker(const Host& policy)
        : summarizer(policy), tiles(policy), sparse(policy), keys(policy), weights(policy) {}
    Summarizer summarizer;
    TileReader tiles;
    SparseReader sparse;
    Buffer<std::uint64_t, Host> keys;
    Buffer<double, Host> weights;
  };

  explicit FeatureSet(const Host& policy)
      : policy_(policy), features_(policy.memory()), workers_(policy), wave_(policy), weights_(policy) {}

  void set_rules(std::span<const detail::FeatureRule> rules);
  void push(const BatchView& batch, const detail::MissingKeys& missing, detail::Allowance allowance);

  /// Merges the feature's backlog into its summary.
  void flush(Feature& feature, Worker& worker) const;
  void release_scratch();

  /// Calls `task(index, feature, worker)` for every feature, in parallel.
  template <class Task>
  void for_each(const Task& task) {
    const std::size_t group = features_.size() / 1024 + 1;
    workers_.parallel_for(detail::divide_up(features_.size(), group), [&](std::size_t index, Worker& worker) {
      for (std::size_t f = index * group; f < std::min((index + 1) * group, features_.size()); ++f) {
        task(f, features_[f], worker);
      }
    });
  }

  [[nodiscard]] std::span<Feature> features() { return features_; }
  [[nodiscard]] const Host& policy() const { return policy_; }
  [[nodiscard]] detail::Allowance allowance() const { return allowance_; }

 private:
  struct Wave;

  /// The feature of a column of the batch being sorted.
  [[nodiscard]] Feature& feature_of(std::uint64_t col) {
    return features_[sorted_features_.empty() ? col : sorted_features_[col]];
  }

  void push_dense(const BatchView& batch, const detail::MissingKeys& missing);
  std::vector<std::uint32_t> count(const BatchView& batch, const detail::MissingKeys& missing);
  [[nodiscard]] std::size_t run_rows() const;
  const double* load_weights(const BatchView& batch, std::uint64_t first_row, std::size_t rows);
  void push_runs(const BatchView& batch, std::uint64_t rows, const detail::MissingKeys& missing);
  void load_wave(const BatchView& batch, Wave& wave, const detail::MissingKeys& missing);
  void summarize_wave(const BatchView& batch, const Wave& wave, const detail::MissingKeys& missing);
  void hold_back(const BatchView& batch, std::uint64_t first_row, const detail::MissingKeys& missing);
  template <class Key>
  void hold_back_sparse(const BatchView& batch, const detail::MissingKeys& missing);
  [[nodiscard]] bool is_full(const Feature& feature) const;
  void flush_if_full(Feature& feature, Worker& worker) const;

  Host policy_;
  std::pmr::vector<Feature> features_;
  PerWorker<Worker> workers_;
  Buffer<std::byte, Host> wave_;
  Buffer<double, Host> weights_;
  std::vector<std::uint32_t> sorted_features_;  ///< Empty unless only some of a batch's columns are being sorted.
  detail::Allowance allowance_;
  std::size_t backlog_rows_ = 0;  ///< What a backlog holds before it is summarized.
  std::uint32_t largest_max_bin_ = 0;
};

}  // namespace quantbin::host
