#pragma once

// Summaries by counting. Each column gets a few thousand rising pivots from a sample, and every row is then counted as
// equal to a pivot or as in the gap below one. So the pivots' ranks are exact and the widest gap is known: the sample
// decides whether a count can be used, never whether it is right. Later batches are counted on top, with no merge.

#include <optional>
#include <quantbin/api/operations.hpp>
#include <quantbin/cuda/sketch/batch_summaries.hpp>
#include <vector>

namespace quantbin::gpu {

struct Cells;

struct CountLayout {
  std::uint32_t pivots;  ///< For each column.
  /// If 0, there is a pivot in each bucket of a `BucketMap`, which finds it by arithmetic. Otherwise pivots are spread
  /// evenly over a sample of this many rows and are found by binary search, which is slower but suits any distribution.
  std::uint64_t searched_sample = 0;
};

/// The layouts to try in turn for the job's columns of one key width, as far as shared memory and the rows allow.
/// `last_batch` says that no later batch will be added to the count.
std::vector<CountLayout> plan_counts(const BatchJob& job, bool wide_keys, std::uint32_t max_bin, bool last_batch);

/// A batch's weights as whole numbers of a unit, which add up to the same in any order.
struct FixedWeights {
  DeviceBuffer<std::uint64_t> before;     ///< The sum before each row, then the total. Empty if every row weighs 1.
  DeviceBuffer<std::uint32_t> shortened;  ///< Each row's own, or all ones if it takes more bits.
  double unit = 0;                        ///< 0 if every row weighs 1.
  double total = 0;                       ///< In units; an upper bound.
};

/// Keeps `preferred_unit` if it suits these weights. Gives nothing if they are too extreme to count.
std::optional<FixedWeights> fix_weights(const BatchJob& job, double preferred_unit);

/// What became of a batch's cells in one column.
enum class Verdict : std::uint32_t {
  accepted,
  refused,        ///< They would make a gap too wide, so the column's count is as it was.
  lacks_pivots,   ///< The same, but narrowly: it may do to give pivots to the buckets that have been empty so far.
  rounds_weights  ///< No value is left out, but the rounding of weights could matter, as it would in any other count.
};

/// Numeric columns of one key width, counted against their pivots. Every column's count is within the allowance.
class PivotCount {
 public:
  /// Takes pivots from the job's batch, and counts nothing yet. `will_merge` says whether more batches may come.
  PivotCount(const BatchJob& job, const FixedWeights& weights, Columns columns, CountLayout layout, bool will_merge);

  /// Rising. A column's position in this list is its slot.
  [[nodiscard]] const Columns& columns() const { return columns_; }
  [[nodiscard]] bool wide_keys() const { return wide_; }
  [[nodiscard]] double unit() const { return unit_; }

  /// Whether weights like these can be added without rounding the sums.
  [[nodiscard]] bool takes(const FixedWeights& weights) const {
    return weights.unit == unit_ && total_ + weights.total <= 0x1p53;
  }

  /// Gives the pivots that they lack to some rising slots, from all rows of the batch.
  void add_pivots(const BatchJob& job, const FixedWeights& weights, const Columns& slots);

  /// Counts and fingerprints the batch's cells in some rising slots, waits, and returns a verdict for each.
  std::vector<Verdict> add(const BatchJob& job, const FixedWeights& weights, const Columns& slots,
                           detail::FingerprintTarget fingerprint);

  /// The summaries of all that was accepted. A slot that has accepted nothing is not in use.
  [[nodiscard]] SummaryPart summaries() const;

 private:
  /// Describes the job to the kernels; `slots` is null for all of them.
  template <class Key>
  auto task(const BatchJob& job, const FixedWeights& weights, const Cells& cells, const std::uint32_t* slots,
            std::size_t count);

  Columns columns_;
  CountLayout layout_;
  bool wide_;
  double unit_;
  double total_ = 0;
  std::vector<std::uint32_t> entries_;  ///< The size of each slot's summary.
  std::vector<bool> has_accepted_;
  std::vector<bool> wants_pivots_;      ///< The slot has seen too few values to have a pivot in most buckets.
  DeviceBuffer<std::uint32_t> listed_;  ///< Empty if the columns are the batch's first.
  DeviceBuffer<std::byte> maps_;
  DeviceBuffer<std::byte> pivots_;
  DeviceBuffer<std::uint8_t> fixed_;      ///< For each pivot, whether it must stay as it is.
  DeviceBuffer<std::uint64_t> counts_;    ///< Laid out as `ColumnCounts` says.
  DeviceBuffer<std::uint64_t> accepted_;  ///< A copy, to go back to after a refusal. Empty for a single batch.
  DeviceBuffer<SummaryHeader> headers_;
};

}  // namespace quantbin::gpu
