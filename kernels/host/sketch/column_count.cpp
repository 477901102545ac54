#include <hwy/contrib/sort/vqsort.h>

#include <numeric>
#include <quantbin/algebra/sorted_run.hpp>
#include <quantbin/host/read/bucket_fit.hpp>
#include <quantbin/host/read/simd_bins.hpp>
#include <quantbin/host/read/tile.hpp>
#include <quantbin/host/sketch/column_count.hpp>
#include <quantbin/host/sketch/compact_counts.hpp>
#include <quantbin/host/sketch/interleaved.hpp>

namespace quantbin::host {
namespace {

/// A column gets a histogram if its sample suggests no more values than this, and keeps it while it has at most
/// `most_values`.
constexpr double few_values = 2048;
constexpr std::size_t most_values = 16'384;
constexpr double most_buckets = 1U << 17U;

/// Values so frequent that each update of their counter would wait for the one before. They are counted in vectors.
template <class Key>
struct FrequentKeys {
  explicit FrequentKeys(detail::DistinctSample<Key> sample, std::size_t draws) {
    std::array<std::uint32_t, most> counts{};
    for (std::size_t i = 0; i < sample.keys.size() && size < most; ++i) {
      if (sample.counts[i] < draws / most) continue;
      keys[size] = sample.keys[i];
      counts[size] = sample.counts[i];
      if (counts[size] > counts[0]) {
        std::swap(keys[size], keys[0]);
        std::swap(counts[size], counts[0]);
      }
      ++size;
    }
    const std::size_t other_draws = draws - std::accumulate(counts.begin(), counts.end(), std::size_t{0});
    others_repeat = other_draws - (sample.keys.size() - size) > other_draws / 64;
  }

  static constexpr std::size_t most = 5;
  std::array<Key, most> keys{};  ///< The most frequent is first.
  std::size_t size = 0;
  bool others_repeat;  ///< Whether ties are common among the rest.
};

/// What both kinds of count do with their buckets. `Weight` has 64 bits if there is a unit, and otherwise 32.
template <class Key, class Weight>
class CountOf : public ColumnCount {
 public:
  [[nodiscard]] bool accepts(std::size_t key_bytes, double unit) const final {
    return key_bytes == sizeof(Key) && unit == unit_ && weight_ < (std::uint64_t{1} << (weighted ? 62U : 31U));
  }

  [[nodiscard]] bool certify(CountGoal goal) override {
    // Categories need no even share, and none is sought for more bins than there are buckets.
    const std::uint32_t max_bin = goal.rule.categorical ? ~std::uint32_t{0} : goal.rule.max_bin;
    const detail::BucketTotals totals =
        detail::total_buckets(detail::Solo(), buckets_.data(), buckets_.size(), max_bin);
    filled_ = totals.filled;
    weight_ = totals.weight;
    header_.share = totals.share * scale();
    header_.lossy = totals.widest_gap != 0 ? 1 : 0;
    // Each weight was rounded up to a unit, and each rank is rounded to a double. That is harmless if it is no more
    // than sorting would round by, which holds unless the column's rows weigh far less than the rest of the batch.
    const auto units = static_cast<double>(weight_);
    header_.drift = unit_ * (static_cast<double>(header_.present) + units * 0x1p-52);
    const bool rounding_is_harmless = header_.drift <= unit_ * units * 0x1p-36;
    const double limit = detail::gap_limit(header_, goal.rule, goal.allowance);
    return (header_.lossy == 0 && rounding_is_harmless) ||
           (limit > 0 && static_cast<double>(totals.widest_gap) * scale() <= limit);
  }

  [[nodiscard]] std::size_t buckets() const final { return buckets_.size(); }
  [[nodiscard]] std::size_t most_entries() const final { return filled_ + 1; }

 protected:
  using Bucket = detail::Bucket<Key, Weight>;
  using Buckets = std::pmr::vector<Bucket>;
  static constexpr bool weighted = sizeof(Weight) == 8;

  CountOf(const Host& policy, std::size_t size, double unit, FrequentKeys<Key> frequent)
      : ColumnCount(unit), buckets_(size, policy.memory()), frequent_(frequent) {}

  CountOf(const CountOf& other)
      : ColumnCount(other),
        buckets_(other.buckets_, other.buckets_.get_allocator()),
        filled_(other.filled_),
        weight_(other.weight_),
        frequent_(other.frequent_) {}

  virtual void count(std::span<const Key> keys, const std::uint64_t* weights) = 0;
  virtual void count(Key key, Weight weight) = 0;

  [[nodiscard]] SummaryRef summary_of(const Buckets& rising, Key greatest, Buffer<SummaryEntry, Host>& room) const {
    SummaryEntry* entries = room.ensure(std::bit_ceil(most_entries()));
    return {{entries, detail::summarize_buckets(rising.data(), rising.size(), greatest, scale(), entries)}, header_};
  }

  static Weight weight_at(const std::uint64_t* weights, std::size_t index) {
    return weighted ? static_cast<Weight>(weights[index]) : 1;
  }

  // NOLINTBEGIN(*-non-private-member-variables-in-classes)
  Buckets buckets_;
  std::size_t filled_ = 0;
  // NOLINTEND(*-non-private-member-variables-in-classes)

 private:
  [[nodiscard]] double scale() const { return weighted ? unit_ : 1; }

  void add_keys(void* data, std::size_t size, std::uint64_t* weights) final {
    auto* keys = static_cast<Key*>(data);
    for (const Key key : std::span(frequent_.keys).first(frequent_.size)) {
      DroppedKeys<std::uint64_t> dropped{};
      if constexpr (weighted) {
        dropped = drop_key(std::span(keys, size), weights, weights, key);
      } else {
        dropped.kept = drop_key(std::span(keys, size), key);
        dropped.weight = size - dropped.kept;
      }
      if (dropped.kept != size) count(key, static_cast<Weight>(dropped.weight));
      size = dropped.kept;
    }
    count({keys, size}, weights);
  }

  std::uint64_t weight_ = 0;
  FrequentKeys<Key> frequent_;
};

/// Buckets that are intervals of keys.
template <class Key, class Weight>
class IntervalCount final : public CountOf<Key, Weight> {
  using Base = CountOf<Key, Weight>;
  using Base::buckets_;
  using typename Base::Bucket;

 public:
  IntervalCount(const Host& policy, const detail::BucketMap<Key>& map, double unit, FrequentKeys<Key> frequent)
      : Base(policy, map.buckets, unit, frequent),
        divisions_(map.divisions()),
        map_(map),
        compact_(policy.memory()),
        has_ties_(frequent.others_repeat) {}

  [[nodiscard]] std::unique_ptr<ColumnCount> copy() const override { return std::make_unique<IntervalCount>(*this); }

  // The part keeps the least keys, so that it seldom finds new ones.
  [[nodiscard]] std::unique_ptr<ColumnCount> share_out() const override {
    auto part = std::make_unique<IntervalCount>(*this);
    part->header_ = {};
    for (Bucket& bucket : part->buckets_) bucket.weights = {};
    return part;
  }

  void absorb(const ColumnCount& other) override {
    const auto& part = static_cast<const IntervalCount&>(other);
    this->header_.present += part.header_.present;
    greatest_ = std::max(greatest_, part.greatest_);
    for (std::size_t i = 0; i < buckets_.size(); ++i) buckets_[i].add(part.buckets_[i]);
    part.compact_.add_to(std::span(buckets_));
  }

  [[nodiscard]] bool certify(CountGoal goal) override {
    compact_.settle(std::span(buckets_));
    return Base::certify(goal);
  }

  void prefetch(std::size_t part, std::size_t parts) const override {
    if (compact_.started()) return;
    const std::span<const std::byte> bytes = std::as_bytes(std::span(buckets_));
    for (std::size_t at = bytes.size() * part / parts; at < bytes.size() * (part + 1) / parts; at += 64) {
      __builtin_prefetch(&bytes[at], 0, 2);
    }
  }

  [[nodiscard]] SummaryRef summarize(Buffer<SummaryEntry, Host>& room) const override {
    return this->summary_of(buckets_, greatest_, room);
  }

 private:
  void count(Key key, Weight weight) override {
    greatest_ = std::max(greatest_, key);
    buckets_[map_.bucket(key)].add(key, weight);
  }

  /// Writes each key's bucket in fixed point, as `find_buckets` does, and returns the greatest key.
  Key find_places(std::span<const Key> keys, std::uint32_t* places) const {
    std::array<std::uint32_t, TileReader::piece_rows> positions;  // NOLINT(*-member-init)
    const Key greatest = find_positions(keys, map_, places, positions.data());
    bool splits_left = map_.has_splits;
    if (map_.buckets > 0xffff) {
      for (std::size_t i = 0; i < keys.size(); ++i) {
        const std::uint32_t segment = positions[i] >> map_.segment_shift;
        const std::uint64_t scaled =
            (positions[i] * map_.parts[segment]) >> (map_.segment_shift - bucket_fraction_bits);
        places[i] = static_cast<std::uint32_t>(scaled + (map_.base[segment] << bucket_fraction_bits));
      }
    } else {
      find_buckets({positions.data(), keys.size()}, divisions_.data(), places, bucket_fraction_bits);
    }
    if constexpr (sizeof(Key) == 4) {
      if (splits_left) splits_left = !pass_splits(keys, positions.data(), map_.before_split, places);
    }
    if (splits_left) {
#pragma GCC unroll 8
      for (std::size_t i = 0; i < keys.size(); ++i)
        places[i] += std::uint32_t{map_.before_split[positions[i] >> map_.segment_shift] < keys[i]}
                     << bucket_fraction_bits;
    }
    return greatest;
  }

  /// Keys that rise, as times and serial numbers do, come in a run for each bucket. It overwrites their places.
  void count_sorted(std::span<const Key> keys, const std::uint64_t* weights, std::span<std::uint32_t> places) {
    const auto weight_of = [weights](std::uint32_t first, std::uint32_t last) {
      return static_cast<Weight>(Base::weighted ? std::reduce(weights + first, weights + last) : last - first);
    };
    for (std::uint32_t& place : places) place >>= bucket_fraction_bits;
    std::array<std::uint32_t, TileReader::piece_rows + spare_lanes> starts;  // NOLINT(*-member-init)
    const std::size_t runs = find_value_starts<std::uint32_t>(places, starts.data());
    for (std::size_t run = 0; run < runs; ++run) {
      const std::uint32_t first = starts[run];
      const std::uint32_t last = starts[run + 1];
      const auto above = static_cast<std::uint32_t>(
          detail::gallop(first + 1, last, [&](std::uint64_t i) { return keys[i] != keys[first]; }));
      buckets_[places[first]].add(Bucket{keys[first], {weight_of(first, above), weight_of(above, last)}});
    }
  }

  void count(std::span<const Key> keys, const std::uint64_t* weights) override {
    std::array<std::uint32_t, TileReader::piece_rows> places;  // NOLINT(*-member-init)
    greatest_ = std::max(greatest_, find_places(keys, places.data()));
    if (!compact_.started() && are_sorted(keys))
      return count_sorted(keys, weights, std::span(places).first(keys.size()));
    const auto bucket_of = [&, buckets = buckets_.data()](std::size_t i) -> Bucket& {
      return buckets[places[i] >> bucket_fraction_bits];
    };
    // A bucket's nth key is below its least so far once in n times at most, so a branch on that pays after a while.
    seen_ += keys.size();
    if (seen_ < (has_ties_ ? 4 : 8) * buckets_.size()) {
      // Each update is too long for the processor to look far ahead.
      for (std::size_t i = 0; buckets_.size() > 8192 && i < keys.size(); ++i) __builtin_prefetch(&bucket_of(i));
      return interleaved(keys.size(), [&](std::size_t i) { bucket_of(i).add(keys[i], Base::weight_at(weights, i)); });
    }
    if constexpr (!Base::weighted) {
      if (this->shares_cache_ && !has_ties_) {
        if (!compact_.started())
          compact_.start<Key>(buckets_,
                              [this](std::span<const Key> least, std::uint32_t* out) { find_places(least, out); });
        return compact_.add<Key>(keys, places.data(), buckets_);
      }
    }
    interleaved(keys.size(),
                [&](std::size_t i) { bucket_of(i).add_seldom_less(keys[i], Base::weight_at(weights, i)); });
  }

  std::array<std::uint32_t, detail::BucketMap<Key>::segments> divisions_;
  detail::BucketMap<Key> map_;
  CompactCounts compact_;
  bool has_ties_;  ///< Whether many keys equal others, and so their buckets' least.
  Key greatest_ = 0;
  std::uint64_t seen_ = 0;
};

/// A bucket for each distinct key, in a hash table with linear probing.
template <class Key, class Weight>
class Histogram final : public CountOf<Key, Weight> {
  using Base = CountOf<Key, Weight>;
  using Base::buckets_;
  using typename Base::Bucket;
  using typename Base::Buckets;

 public:
  Histogram(const Host& policy, std::size_t values, double unit, FrequentKeys<Key> frequent)
      : Base(policy, size_for(values), unit, frequent) {}

  [[nodiscard]] std::unique_ptr<ColumnCount> copy() const override { return std::make_unique<Histogram>(*this); }

  [[nodiscard]] std::unique_ptr<ColumnCount> share_out() const override {
    auto part = std::make_unique<Histogram>(*this);
    part->header_ = {};
    part->values_ = 0;
    std::ranges::fill(part->buckets_, Bucket());
    return part;
  }

  void absorb(const ColumnCount& other) override {
    const auto& part = static_cast<const Histogram&>(other);
    this->header_.present += part.header_.present;
    if (part.is_full()) values_ = part.values_;
    for (const Bucket& bucket : part.buckets_) {
      if (bucket.ties() != 0) count(bucket.least, bucket.ties());
    }
  }

  [[nodiscard]] bool certify(CountGoal goal) override {
    // Without weights there is no error to hold against the even share, so that can wait for the summary.
    rule_ = goal.rule;
    if (!Base::weighted) goal.rule.categorical = true;
    return Base::certify(goal) && !is_full() && this->filled_ <= most_values;
  }

  [[nodiscard]] SummaryRef summarize(Buffer<SummaryEntry, Host>& room) const override {
    std::pmr::vector<Key> keys(buckets_.get_allocator());
    keys.reserve(this->filled_);
    for (const Bucket& bucket : buckets_) {
      if (bucket.ties() != 0) keys.push_back(bucket.least);
    }
    hwy::VQSort(keys.data(), keys.size(), hwy::SortAscending());
    Buckets rising(keys.size(), buckets_.get_allocator());
    std::ranges::transform(keys, rising.begin(), [this](Key key) { return buckets_[index_of(key)]; });
    SummaryRef summary = this->summary_of(rising, 0, room);
    if (!rule_.categorical)
      summary.header.share = detail::least_even_share(detail::Solo(), summary.entries, rule_.max_bin, false);
    return summary;
  }

 private:
  /// A key that is not where its hash points costs a mispredicted branch, so small tables are kept nearly empty.
  static std::size_t size_for(std::size_t values) {
    return std::bit_ceil(std::max({std::size_t{64}, std::min<std::size_t>(16 * values, 8192), values + values / 2}));
  }

  [[nodiscard]] int shift() const { return std::countl_zero(std::uint64_t{buckets_.size()}) + 1; }
  [[nodiscard]] bool is_full() const { return values_ > most_values; }

  /// Where the key is, or would go.
  [[nodiscard]] std::size_t index_of(Key key) const {
    std::size_t at = detail::home_slot(key, shift());
    while (buckets_[at].least != key && buckets_[at].ties() != 0) at = (at + 1) & (buckets_.size() - 1);
    return at;
  }

  [[gnu::noinline]] void count(Key key, Weight weight) override {
    if (is_full()) return;
    if (buckets_[index_of(key)].ties() == 0) {
      if (size_for(values_ + 1) > buckets_.size()) grow();
      ++values_;
    }
    Bucket& bucket = buckets_[index_of(key)];
    bucket.least = key;
    bucket.weights[0] += weight;
  }

  void grow() {
    Buckets old(2 * buckets_.size(), buckets_.get_allocator());
    old.swap(buckets_);
    for (const Bucket& bucket : old) {
      if (bucket.ties() != 0) buckets_[index_of(bucket.least)] = bucket;
    }
  }

  void count(std::span<const Key> keys, const std::uint64_t* weights) override {
    Bucket* buckets = buckets_.data();
    int bits = shift();
    // A key of all ones matches an empty bucket, and so goes uncounted in `values_`. The table has room for that.
#pragma GCC unroll 4
    for (std::size_t i = 0; i < keys.size(); ++i) {
      Bucket& bucket = buckets[detail::home_slot(keys[i], bits)];
      if (bucket.least == keys[i]) [[likely]] {
        bucket.weights[0] += Base::weight_at(weights, i);
      } else {
        count(keys[i], Base::weight_at(weights, i));
        buckets = buckets_.data();
        bits = shift();
      }
    }
  }

  std::size_t values_ = 0;
  detail::FeatureRule rule_;
};

/// The widest gap that the goal allows in a long column without weights, in even shares.
double allowed_gap(CountGoal goal) {
  return detail::gap_limit({.present = ~std::uint64_t{0}, .share = 1}, goal.rule, goal.allowance);
}

/// Whether draws that are in row order wander as a random walk does: they rise and fall, but stay near their
/// neighbours. Such a column's density has peaks that are too narrow for a sample to show.
template <class Key>
bool wanders(std::span<const Key> draws) {
  constexpr std::size_t probes = 64;
  const std::size_t half = draws.size() / 2;
  if (half < 4 * probes) return false;
  const auto distance = [draws](std::size_t i, std::size_t j) {
    return std::max(draws[i], draws[j]) - std::min(draws[i], draws[j]);
  };
  std::size_t near = 0;
  std::size_t rises = 0;
  for (std::size_t i = 0; i < probes * (half / probes); i += half / probes) {
    near += distance(i, i + 1) < distance(i, i + half) ? 1 : 0;
    rises += draws[i] < draws[i + 1] ? 1 : 0;
  }
  return near > probes * 13 / 16 && rises > probes / 8 && rises < probes * 7 / 8;
}

template <template <class, class> class Count, class Key, class Shape>
std::unique_ptr<ColumnCount> make_count(const Host& policy, const Shape& shape, double unit,
                                        FrequentKeys<Key> frequent) {
  if (unit == 0) return std::make_unique<Count<Key, std::uint32_t>>(policy, shape, unit, frequent);
  return std::make_unique<Count<Key, std::uint64_t>>(policy, shape, unit, frequent);
}

}  // namespace

std::size_t ColumnCount::sample_size(std::uint64_t rows, CountGoal goal, bool retry) {
  const double gaps = goal.rule.max_bin / std::max(allowed_gap(goal), 0x1p-20);
  const auto ample = static_cast<std::uint64_t>(goal.rule.categorical ? 8192 : std::clamp(4 * gaps, 8192.0, 32'768.0));
  return retry ? std::min(rows / 12, 8 * ample) : std::clamp<std::uint64_t>(rows / 48, 1536, ample);
}

template <class Key>
std::unique_ptr<ColumnCount> ColumnCount::fit(const Host& policy, std::span<Key> sample, std::size_t draws,
                                              CountOutlook outlook, CountGoal goal) {
  if (sample.empty()) return nullptr;
  const bool is_rough = wanders<Key>(sample);
  hwy::VQSort(sample.data(), sample.size(), hwy::SortAscending());
  Buffer<std::uint32_t, Host> scratch(policy, 2 * sample.size());
  std::uint32_t* counts = scratch.data();
  const detail::DistinctSample<Key> distinct = detail::fold_sample(sample, counts);
  const FrequentKeys<Key> frequent(distinct, sample.size());
  if (!outlook.retry && distinct.likely_values() <= few_values) {
    return make_count<Histogram>(policy, distinct.keys.size(), outlook.unit, frequent);
  }
  const double keys_per_draw = outlook.rows / static_cast<double>(draws);
  const double share = distinct.share(goal.rule.max_bin);
  const double gap = allowed_gap(goal) * share * keys_per_draw;
  // The heaviest row takes up much of its bucket's gap, unless its cell is missing or a heavy value. A part of it is
  // allowed for as chance.
  const double light_part = share * goal.rule.max_bin / static_cast<double>(draws);
  const double limit = std::min(gap, 1.4 * (gap - light_part * outlook.heaviest_part * outlook.rows));
  if (limit < 4) return nullptr;
  // A sample that is mostly one value, or missing, fits the rest loosely, and uneven weights leave no room for that.
  const bool is_loose = is_rough || (outlook.unit != 0 && distinct.keys.size() < draws / 4);
  const double load = detail::safe_load(limit) / keys_per_draw / (outlook.retry ? 2 : 1) / (is_loose ? 1.5 : 1);
  const double most = std::min(keys_per_draw * static_cast<double>(sample.size()) / 2, most_buckets);
  const auto map = detail::fit_buckets(distinct, load, static_cast<std::uint32_t>(most), counts + sample.size());
  return map ? make_count<IntervalCount>(policy, *map, outlook.unit, frequent) : nullptr;
}

using Fitted = std::unique_ptr<ColumnCount>;
template Fitted ColumnCount::fit(const Host&, std::span<std::uint32_t>, std::size_t, CountOutlook, CountGoal);
template Fitted ColumnCount::fit(const Host&, std::span<std::uint64_t>, std::size_t, CountOutlook, CountGoal);

}  // namespace quantbin::host
