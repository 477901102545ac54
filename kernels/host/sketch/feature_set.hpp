#pragma once

// All the features of the host's sketch, and how a batch's values reach them.

#include <quantbin/api/batch.hpp>
#include <quantbin/host/sketch/feature.hpp>
#include <quantbin/host/sketch/sparse_buffer.hpp>

namespace quantbin::host {

class FeatureSet {
 public:
  explicit FeatureSet(const Host& policy)
      : policy_(policy),
        rules_(policy.memory()),
        features_(policy.memory()),
        threads_(policy),
        wave_(policy),
        lent_(policy),
        sparse_(policy),
        weights_(policy),
        fixed_weights_(policy) {}

  void set_rules(std::span<const detail::FeatureRule> rules);
  /// Several batches must make a `ChunkedBatch`, and have no fingerprint.
  void push(std::span<const BatchView> batches, const detail::MissingKeys& missing, detail::Allowance allowance,
            detail::FingerprintTarget fingerprint);
  void release_scratch();

  [[nodiscard]] detail::ChosenBins choose_bins(std::span<const detail::FeatureRule> rules);
  [[nodiscard]] detail::SketchRoutes routes() const;

  /// Calls `task(index, feature, scratch)` for every feature, in parallel, once each has all its values.
  template <class Task>
  void for_each(const Task& task) {
    apply_rules();
    drain_sparse();
    const std::size_t group = features_.size() / 1024 + 1;
    threads_.parallel_for(detail::divide_up(features_.size(), group), [&](std::size_t index, SketchScratch& scratch) {
      for (std::size_t f = index * group; f < std::min((index + 1) * group, features_.size()); ++f) {
        task(f, features_[f], scratch);
      }
    });
  }

  [[nodiscard]] std::span<Feature> features() {
    apply_rules();
    return features_;
  }
  [[nodiscard]] const Host& policy() const { return policy_; }
  [[nodiscard]] detail::Allowance allowance() const { return allowance_; }

 private:
  struct Wave;

  /// Makes the features, which a table that is cut without summaries never needs.
  void apply_rules();
  void push_dense(const ChunkedBatch& batch, const detail::MissingKeys& missing, BatchFingerprint fingerprint);
  /// Gives the insert buffers room in one allocation, if these few rows are the first.
  void lend_buffers(const ChunkedBatch& batch);
  /// Selects the columns that counting has left to this route.
  void select(std::span<const CountedColumn> counted, Attempt route);
  /// Buffers the selected columns from `first_row` on, and fingerprints all their rows.
  void insert_selected(const BatchView& batch, std::uint64_t first_row, const detail::MissingKeys& missing,
                       const BatchFingerprint& fingerprint);
  /// Counts the columns of a long batch, and says what is left to do with each.
  std::vector<CountedColumn> count(const ChunkedBatch& batch, const detail::MissingKeys& missing,
                                   BatchFingerprint& fingerprint);
  [[nodiscard]] std::size_t run_rows() const;
  const double* weights_of(const ChunkedBatch& batch, std::uint64_t first_row, std::size_t rows);
  /// Summarizes the first rows of the selected columns.
  void sort_runs(const ChunkedBatch& batch, std::uint64_t rows, const detail::MissingKeys& missing);
  void load_wave(const ChunkedBatch& batch, Wave& wave, const detail::MissingKeys& missing);
  void summarize_wave(const ChunkedBatch& batch, const Wave& wave, const detail::MissingKeys& missing);
  /// The batch has all the columns or, if some are selected, only those.
  void insert(const BatchView& batch, std::uint64_t first_row, const detail::MissingKeys& missing,
              const BatchFingerprint& fingerprint);
  /// False if it has filled no insert buffer.
  bool push_sparse(std::span<const BatchView> batches, const detail::MissingKeys& missing,
                   const BatchFingerprint& fingerprint);
  /// Moves the rows of `sparse_` to the insert buffers, and after them any `later` ones.
  void insert_sparse(std::span<const BatchView> later, const detail::MissingKeys& missing,
                     const BatchFingerprint& fingerprint);
  void drain_sparse();
  /// The fingerprint is for the last batch. `is_last` says that no more rows are expected.
  template <class Key>
  void scatter(std::span<const BatchView> batches, const detail::MissingKeys& missing,
               const BatchFingerprint& fingerprint, bool is_last);
  /// The size at which a feature's insert buffer is drained.
  [[nodiscard]] std::size_t full_size(const Feature& feature, std::size_t key_bytes) const;
  [[nodiscard]] bool is_full(const Feature& feature) const {
    const std::size_t size = feature.buffer.size();  // Most of a wide table's are far from any full size.
    return size >= buffer_rows_ / 2 && !holds_all_ && size >= full_size(feature, feature.buffer.key_bytes());
  }
  void drain_full_buffers();
  void drain_if_full(Feature& feature, SketchScratch& scratch) const;

  Host policy_;
  std::pmr::vector<detail::FeatureRule> rules_;
  std::size_t applied_rules_ = 0;  ///< How many of the first features have theirs.
  std::pmr::vector<Feature> features_;
  PerThread<SketchScratch> threads_;
  Buffer<std::byte, Host> wave_;
  Buffer<std::byte, Host> lent_;
  SparseBuffer sparse_;
  Buffer<double, Host> weights_;
  FixedWeights fixed_weights_;
  std::vector<std::uint32_t> selected_;  ///< The columns of a counted batch that are being sorted or buffered.
  detail::Allowance allowance_;
  std::size_t buffer_rows_ = 0;       ///< A batch of fewer rows goes to the insert buffers.
  std::size_t gathered_bytes_ = 0;    ///< What each buffer may hold in a long and narrow table, if that is more.
  std::uint64_t held_words_ = 0;      ///< In exact mode: the keys and weights so far.
  bool holds_all_ = false;            ///< Whether those are few enough to wait in the buffers, whatever their batches.
  detail::WeightRange weight_range_;  ///< For exact mode only.
  std::uint64_t rows_ = 0;
  std::uint32_t largest_max_bin_ = 0;
  detail::SketchRoutes earlier_routes_;  ///< Those of scratch that has been released.
};

}  // namespace quantbin::host
