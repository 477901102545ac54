#pragma once

#include <list>
#include <quantbin/cuda/sketch/held_batch.hpp>
#include <quantbin/cuda/sketch/insert_buffer.hpp>
#include <quantbin/cuda/sketch/pivot_count.hpp>

namespace quantbin::gpu {

/// All features' summaries on the device, and how a batch's values reach them. What has been pushed is in one of four
/// places: the insert buffer, an open count, a part that is yet to be merged, or the merged summaries. A table
/// of which only bins are wanted may also have columns in a `HeldBatch`.
class SummarySet {
 public:
  explicit SummarySet(const Cuda& policy)
      : policy_(policy), merged_(policy, 0, 0), rules_on_device_(policy), buffer_(policy) {}

  void set_rules(std::span<const detail::FeatureRule> rules);
  void push(const BatchView& batch, const detail::MissingKeys& missing, detail::Allowance allowance,
            detail::FingerprintTarget fingerprint);

  /// Merges summaries of the first features, in device memory, and prunes the results.
  void merge(const SummaryView& summaries, double allowance);

  void rewrite(Rewriting kind, std::uint64_t most_entries = 0);

  /// Finishes what pushes put off, and returns the summaries. If it throws, nothing is lost.
  [[nodiscard]] SummaryView settled();

  [[nodiscard]] detail::ChosenBins choose_bins(std::span<const detail::FeatureRule> rules);

  /// Forgets all that was pushed.
  void replace(DeviceSummaries summaries);

  [[nodiscard]] const Cuda& policy() const { return policy_; }

 private:
  /// A count to which later batches are added.
  struct OpenCount {
    PivotCount count;
    Columns slots;  ///< Those that go on. A column stops when a newer count takes over from this one.
    std::vector<std::uint8_t> refusals;  ///< For each slot, the batches in a row that it has refused.
    bool holds_rows = false;
  };

  /// The rows to which the insert buffer may grow, if the batch should wait there, or else 0.
  [[nodiscard]] std::uint64_t buffer_limit(const BatchView& batch, detail::Allowance allowance) const;
  void flush_buffer(bool last_batch);

  void push_now(const BatchView& batch, const detail::MissingKeys& missing, detail::FingerprintTarget fingerprint);
  void push_sparse(const BatchJob& job);
  void push_dense(const BatchJob& job, detail::FingerprintTarget fingerprint);

  /// Whether so few cells take less time to sort than a count takes to fit and check.
  [[nodiscard]] bool is_quick_to_sort(const BatchJob& job, const Columns& columns) const;

  /// Fingerprints categorical columns of one key width, and counts those that hold codes. Returns the others.
  Columns count_categories(const BatchJob& job, const Columns& columns, detail::FingerprintTarget fingerprint);

  /// Counts and fingerprints numeric columns of one key width. Returns those that no count accepted.
  Columns count(const BatchJob& job, const Columns& columns, detail::FingerprintTarget fingerprint);

  /// Adds the batch to an open count, and returns the columns that it refused.
  Columns add_to(OpenCount& open, const BatchJob& job, const FixedWeights& weights,
                 detail::FingerprintTarget fingerprint);

  /// Decides which of the columns that the newest count has accepted go on in it, and which in their older count.
  void hand_over(const Columns& refused);

  /// Merges and drops the open counts for which `condition` holds.
  void close_if(detail::FunctionRef<bool(const OpenCount&)> condition);

  void sort(const BatchJob& job, std::span<const std::uint32_t> columns);

  /// Takes in a part, wholly or not at all. A merge rewrites every feature, so parts wait until one has a feature
  /// twice.
  void absorb(SummaryPart part);
  void merge_parts();

  /// Throws `TooManyCategories`.
  void check_categories();

  Cuda policy_;
  DeviceSummaries merged_;
  bool untouched_ = true;  ///< Nothing has been merged yet, and `merged_` need not have the right number of features.
  std::vector<SummaryPart> parts_;
  std::vector<bool> in_parts_;  ///< For each feature.
  std::vector<detail::FeatureRule> rules_;
  DeviceBuffer<detail::FeatureRule> rules_on_device_;
  std::uint32_t most_bins_ = 0;  ///< Of the numeric features.
  detail::Allowance allowance_;  ///< The last push's.
  InsertBuffer buffer_;
  std::optional<HeldBatch> held_;
  std::list<OpenCount> open_;  ///< Oldest first. A column goes on in one at most.
  /// How many rows of the batch in hand each column has taken in, so that a flush that throws can be finished.
  std::vector<std::uint64_t> rows_done_;
  std::vector<Verdict> verdicts_;  ///< The latest on each column of that batch.
  bool last_batch_ = false;        ///< Whether its counts are closed before another comes.
  bool flushing_ = false;
};

}  // namespace quantbin::gpu
