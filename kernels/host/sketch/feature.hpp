#pragma once

// What the host's sketch holds for one feature: a summary of earlier values, a count of later ones, and an insert
// buffer of the latest. Each value is in exactly one of the three.

#include <quantbin/host/sketch/batch_counter.hpp>
#include <quantbin/host/sketch/insert_buffer.hpp>

namespace quantbin::host {

/// Up to this many keys are sorted, or selected from, and cut in less time than a count takes, if they are all that a
/// feature has. The buckets for many bins do not fit the cache. With weights, one heavy row can fail a short count.
constexpr std::uint64_t most_sorted_keys(std::uint32_t max_bin, bool weighted) {
  return std::uint64_t{256} * std::clamp(max_bin, weighted ? 1024U : 400U, 4096U);
}

class Feature {
 public:
  explicit Feature(std::pmr::memory_resource* memory) : summary(memory), buffer(memory) {}

  /// How to count the next values. It skips what has lately failed.
  [[nodiscard]] CountedColumn begin_count(std::uint64_t col, double allowance);

  /// Notes how that ended. Any count becomes the feature's.
  void end_count(CountedColumn& counted, detail::Allowance allowance, SketchScratch& scratch);

  /// Moves the buffer's values to the count, or else to the summary.
  void drain_buffer(detail::Allowance allowance, SketchScratch& scratch);

  /// Moves everything to the summary.
  void flush(detail::Allowance allowance, SketchScratch& scratch);

  /// Forgets what is not in the summary.
  void drop_pending();

  /// Applies the rule for cuts to everything. It changes nothing, and stores no summary. `exact` is as for
  /// `SketchScratch::cut_run`.
  [[nodiscard]] FeatureBins choose_bins(detail::FeatureRule cut_rule, detail::Allowance allowance,
                                        const detail::WeightRange* exact, SketchScratch& scratch) const;

  [[nodiscard]] bool has_count() const { return count_ != nullptr; }

  /// Whether its counts have lately failed, as they do if the column drifts or its batches are too short for them.
  [[nodiscard]] bool has_failed() const { return refits_due_ != 0 || next_sorts_due_ != 0; }

  Summary summary;
  InsertBuffer buffer;
  detail::FeatureRule rule;

 private:
  void count_buffer(CountedColumn& counted, SketchScratch& scratch) const;
  [[nodiscard]] SummaryRef sort_buffer(double allowance, SketchScratch& scratch) const;
  void close_count(detail::Allowance allowance, SketchScratch& scratch);

  std::unique_ptr<ColumnCount> count_;
  bool extended_ = false;            ///< Whether the count has taken more values since it was fitted.
  std::uint8_t refits_due_ = 0;      ///< How many more times to go straight to a new count, as a drifting column needs.
  std::uint8_t sorts_due_ = 0;       ///< How many more times to go straight to a sort.
  std::uint8_t next_sorts_due_ = 0;  ///< What that becomes if counting fails. 0 unless it last did.
};

}  // namespace quantbin::host
