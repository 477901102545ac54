#pragma once

// What the host's sketch holds for one feature: a summary of earlier values, a count of later ones, and an insert
// buffer of the latest. Each value is in exactly one of the three.

#include <quantbin/host/read/tile.hpp>
#include <quantbin/host/sketch/column_count.hpp>
#include <quantbin/host/sketch/insert_buffer.hpp>

namespace quantbin::host {

/// One thread's working memory.
struct SketchScratch {
  /// A column's buckets must serve many rows each time that they are brought into the cache.
  static constexpr std::size_t counted_tile_rows = 4096;

  explicit SketchScratch(const Host& its_policy)
      : policy(its_policy),
        summarizer(policy),
        tiles(policy),
        tall_tiles(policy, counted_tile_rows),
        sparse(policy),
        keys(policy),
        weights(policy),
        entries(policy) {}

  Host policy;
  Summarizer summarizer;
  TileReader tiles;
  TileReader tall_tiles;
  SparseReader sparse;
  Buffer<std::uint64_t, Host> keys;
  Buffer<double, Host> weights;
  Buffer<SummaryEntry, Host> entries;
};

/// The ways to summarize some values of a feature, in the order in which they are tried.
enum class Attempt : std::uint8_t { extend_count, new_count, finer_count, sort };

constexpr Attempt next(Attempt attempt) { return static_cast<Attempt>(static_cast<int>(attempt) + 1); }

class Feature {
 public:
  explicit Feature(std::pmr::memory_resource* memory) : summary(memory), buffer(memory) {}

  /// Where to start on the next values. It skips what has lately failed.
  Attempt first_attempt(std::size_t key_bytes, double unit);

  /// Notes how the attempts that began with `first` ended. Unless in a sort, `result` becomes the feature's count.
  void finish_attempts(Attempt first, Attempt last, std::unique_ptr<ColumnCount> result, detail::Allowance allowance,
                       SketchScratch& scratch);

  /// Moves the buffer's values to the count, or else to the summary.
  void drain_buffer(detail::Allowance allowance, SketchScratch& scratch);

  /// Moves everything to the summary.
  void flush(detail::Allowance allowance, SketchScratch& scratch);

  /// Forgets what is not in the summary.
  void drop_pending();

  /// A summary of everything that is good for cuts, but not for merging. It changes nothing, and the result is valid
  /// until `scratch` or `merged` is next used.
  [[nodiscard]] SummaryRef final_summary(detail::Allowance allowance, SketchScratch& scratch, Summary& merged) const;

  /// At least the size of that summary.
  [[nodiscard]] std::size_t most_entries() const {
    return summary.entries.size() + (count_ ? count_->most_entries() : 0) + buffer.size();
  }

  /// Null if there is none.
  [[nodiscard]] const ColumnCount* count() const { return count_.get(); }

  Summary summary;
  InsertBuffer buffer;
  detail::FeatureRule rule;

 private:
  /// Null if the attempt fails.
  [[nodiscard]] std::unique_ptr<ColumnCount> count_buffer(Attempt attempt, CountGoal goal,
                                                          SketchScratch& scratch) const;
  void close_count(detail::Allowance allowance, SketchScratch& scratch);

  std::unique_ptr<ColumnCount> count_;
  bool extended_ = false;        ///< Whether the count has taken more values since it was fitted.
  std::uint8_t refits_due_ = 0;  ///< How many more times to go straight to a new count, as a drifting column needs.
  std::uint8_t sorts_due_ = 0;   ///< How many more times to go straight to a sort.
  std::uint8_t sorts_last_due_ = 0;
};

}  // namespace quantbin::host
