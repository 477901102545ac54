#pragma once

// Counting a column's keys instead of sorting them. A column of few values gets an exact histogram, in a hash table.
// Any other gets the buckets of read/buckets.hpp. Either way, later keys add to the same count while it fits them.

#include <memory>
#include <quantbin/host/sketch/feature_summary.hpp>
#include <span>

namespace quantbin::host {

/// How good a count must be.
struct CountGoal {
  detail::FeatureRule rule;
  double allowance = 0;  ///< The widest gap, in even shares.
};

/// What is known of the keys that a new count is for, besides a sample.
struct CountOutlook {
  double rows = 0;           ///< Missing cells included. Uneven weights make rows count for fewer.
  double unit = 0;           ///< The weight that 1 stands for; 0 if there are no weights.
  bool retry = false;        ///< A count of these keys has failed, so this one is to have finer buckets.
  double heaviest_part = 0;  ///< The heaviest row's part of the total weight, if there are weights.
};

class ColumnCount {
 public:
  /// Fits an empty count to the present keys among `draws` sampled cells, which it overwrites. Null if no count is
  /// likely to meet the goal at less cost than a sort.
  template <class Key>
  static std::unique_ptr<ColumnCount> fit(const Host& policy, std::span<Key> sample, std::size_t draws,
                                          CountOutlook outlook, CountGoal goal);

  /// How many of some rows to sample for `fit`.
  static std::size_t sample_size(std::uint64_t rows, CountGoal goal, bool retry);

  ColumnCount& operator=(const ColumnCount&) = delete;
  virtual ~ColumnCount() = default;

  /// Whether it can take up to 2^31 more keys of this width or, with a unit, weights that add up to 2^62 units.
  [[nodiscard]] virtual bool accepts(std::size_t key_bytes, double unit) const = 0;

  /// As in `CountOutlook`.
  [[nodiscard]] double unit() const { return unit_; }

  [[nodiscard]] virtual std::unique_ptr<ColumnCount> copy() const = 0;

  /// A count of nothing, for another thread to fill and this count to `absorb`.
  [[nodiscard]] virtual std::unique_ptr<ColumnCount> share_out() const = 0;
  virtual void absorb(const ColumnCount& part) = 0;

  /// Counts at most `TileReader::piece_rows` keys, and may overwrite them and their weights. Those are positive and in
  /// units, or null if there is no unit. `present` also counts the cells of weight 0, which are not among the keys.
  template <class Key>
  void add(std::span<Key> keys, std::uint64_t* weights, std::size_t present) {
    header_.present += present;
    add_keys(keys.data(), keys.size(), weights);
  }

  /// Says that other counts will compete with this one for the cache. It may take a third more memory to fare better.
  void share_cache() { shares_cache_ = true; }

  /// Starts to fetch one of some equal parts of its memory, in order, which is faster than keys would at random.
  virtual void prefetch(std::size_t /*part*/, std::size_t /*parts*/) const {}

  /// Whether all that has been counted meets the goal.
  [[nodiscard]] virtual bool certify(CountGoal goal) = 0;

  /// For a count that has been certified since it last changed. The result is valid until `room` is next used.
  [[nodiscard]] virtual SummaryRef summarize(Buffer<SummaryEntry, Host>& room) const = 0;

  [[nodiscard]] virtual std::size_t buckets() const = 0;

  /// At least the size of its summary.
  [[nodiscard]] virtual std::size_t most_entries() const = 0;

 protected:
  explicit ColumnCount(double its_unit) : unit_(its_unit) {}
  ColumnCount(const ColumnCount&) = default;

  virtual void add_keys(void* keys, std::size_t count, std::uint64_t* weights) = 0;

  // NOLINTBEGIN(*-non-private-member-variables-in-classes)
  SummaryHeader header_;
  double unit_;
  bool shares_cache_ = false;
  // NOLINTEND(*-non-private-member-variables-in-classes)
};

}  // namespace quantbin::host
