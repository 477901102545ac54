#pragma once

#include <mutex>
#include <quantbin/host/sketch/feature.hpp>
#include <quantbin/host/sketch/fixed_weights.hpp>

namespace quantbin::host {

/// How a column of a batch reaches its feature.
enum class Route : std::uint8_t { counted, buffered, sorted };

/// Counts the columns of one long dense or columnar batch into their features.
class BatchCounter {
 public:
  static constexpr std::uint64_t most_rows = std::uint64_t{1} << 31U;

  struct Task {
    const BatchView* batch;
    const detail::MissingKeys* missing;
    const FixedWeights* weights;  ///< Null if the batch has none.
    BatchFingerprint* fingerprint;
    detail::Allowance allowance;
    std::size_t buffer_rows;  ///< A column that seems to have fewer values is left for its insert buffer.
  };

  BatchCounter(const Task& task, std::span<Feature> features) : task_(task), features_(features) {}

  /// Returns each column's route. Those that are not counted are left to the caller.
  std::vector<Route> run(const Host& policy, PerThread<SketchScratch>& threads);

 private:
  struct Column;

  /// Calls `work(index, scratch)` for each index below a count, on one thread or on all.
  using Work = detail::FunctionRef<void(std::size_t, SketchScratch&)>;
  using ForEach = detail::FunctionRef<void(std::size_t, Work)>;

  void count_group(std::uint64_t first_col, std::size_t cols, std::size_t parts, ForEach for_each);
  void prepare(Column& column, std::size_t parts, SketchScratch& scratch);
  void count_rows(std::span<Column> columns, TileRange range, std::size_t part, SketchScratch& scratch) const;
  template <class Key>
  std::unique_ptr<ColumnCount> fit(const Column& column, SketchScratch& scratch);
  std::span<const std::uint32_t> sampled_rows(std::size_t draws);

  [[nodiscard]] CountGoal goal_of(std::uint64_t col) const;
  [[nodiscard]] double unit() const { return task_.weights != nullptr ? task_.weights->unit() : 0; }

  Task task_;
  std::span<Feature> features_;
  std::vector<Route> routes_;
  std::mutex samples_mutex_;
  std::vector<std::vector<std::uint32_t>> samples_;  ///< Row numbers, for each size of sample that has been wanted.
};

}  // namespace quantbin::host
