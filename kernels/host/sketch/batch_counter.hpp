#pragma once

#include <bit>
#include <mutex>
#include <quantbin/host/sketch/column_count.hpp>
#include <quantbin/host/sketch/fixed_weights.hpp>
#include <quantbin/host/sketch/scratch.hpp>

namespace quantbin::host {

/// The ways to summarize some values of a feature, in the order in which they are tried. The last two are left to the
/// caller: values are sorted if no count will do, and wait in the insert buffer if they are too few for one.
enum class Attempt : std::uint8_t { extend_count, new_count, finer_count, sort, wait };

/// A column that is to be counted, and what has come of that.
struct CountedColumn {
  std::uint64_t col = 0;
  CountGoal goal;
  const ColumnCount* earlier = nullptr;   ///< The feature's count, if any. A copy of it is extended.
  Attempt first = Attempt::extend_count;  ///< Moves on to a new count if the earlier one cannot take these values.
  Attempt last = Attempt::finer_count;    ///< The last to try, and in the end the one that applies.
  std::unique_ptr<ColumnCount> count{};   ///< In the end, certified or null.
};

/// Counts columns of one batch, with finer buckets where a count fails. It changes no feature.
class BatchCounter {
 public:
  static constexpr std::uint64_t most_rows = std::uint64_t{1} << 31U;

  /// Fewer keys are sorted faster than a count is fitted to them.
  static constexpr std::uint64_t least_fitted_rows = 16'384;

  struct Task {
    const ChunkedBatch* batch;
    const detail::MissingKeys* missing;
    const FixedWeights* weights;  ///< Null if the batch has none. Categorical columns ignore them.
    BatchFingerprint* fingerprint;
    std::size_t least_present = 0;  ///< A column that seems to have fewer values is to wait.
    std::uint32_t max_bin = 0;      ///< The largest of any numeric column, which the number of buckets follows.
  };

  /// Is told of each column as its attempts end, on any thread. It may take the count.
  using Done = detail::FunctionRef<void(CountedColumn&, SketchScratch&)>;

  BatchCounter(const Task& task, Done done) : task_(task), done_(done) {}

  /// On all threads, or on the calling one. The columns rise.
  void run(std::span<CountedColumn> columns, PerThread<SketchScratch>& threads);
  void run(std::span<CountedColumn> columns, SketchScratch& scratch);

 private:
  struct Pending;
  struct Division;

  struct BucketNumbers {
    std::size_t mean;
    std::size_t most;
  };

  /// Calls `work(index, scratch)` for each index below a count.
  using Work = detail::FunctionRef<void(std::size_t, SketchScratch&)>;
  using ForEach = detail::FunctionRef<void(std::size_t, Work)>;

  [[nodiscard]] Division divide(std::size_t cols, BucketNumbers buckets, std::size_t threads) const;
  void attempt_all(std::span<CountedColumn> columns, std::size_t threads, ForEach for_each);
  void prepare(Pending& pending, SketchScratch& scratch);
  void fill(std::span<const Pending> columns, Division division, ForEach for_each);
  void count_rows(std::span<ColumnCount* const> counts, const BatchView& chunk, TileRange range,
                  SketchScratch& scratch) const;
  template <class Key>
  void fit(Pending& pending, SketchScratch& scratch);
  std::span<const std::uint32_t> sampled_rows(std::size_t draws, const FixedWeights* weights);

  /// A column's buckets must serve many rows each time that they are brought into the cache.
  [[nodiscard]] std::size_t tile_rows() const { return std::bit_floor(16 * std::clamp(task_.max_bin, 256U, 2048U)); }

  [[nodiscard]] const FixedWeights* weights_of(const CountedColumn& column) const {
    return column.goal.rule.categorical ? nullptr : task_.weights;
  }

  struct Sample {
    const FixedWeights* weights;
    std::vector<std::uint32_t> rows;
  };

  Task task_;
  Done done_;
  std::mutex samples_mutex_;
  std::vector<Sample> samples_;  ///< Of each size that has been wanted.
};

}  // namespace quantbin::host
