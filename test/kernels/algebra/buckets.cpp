// The bucket sketch: its maps keep order whatever they were fitted to, and its summaries are true.

#include <map>
#include <quantbin/host/read/bucket_fit.hpp>

#include "columns.hpp"

using namespace quantbin::detail;
using namespace testing;

namespace {

template <class Key>
std::optional<BucketMap<Key>> fit(const std::vector<Key>& sorted, double load) {
  std::vector<Key> keys;
  std::vector<std::uint32_t> counts;
  for (const Key key : sorted) {
    if (keys.empty() || keys.back() != key) {
      keys.push_back(key);
      counts.push_back(0);
    }
    ++counts.back();
  }
  std::vector<std::uint32_t> positions(keys.size());
  return fit_buckets<Key>({keys, counts.data()}, load, 1U << 20U, positions.data());
}

}  // namespace

TEST_CASE_TEMPLATE("a bucket map keeps order and stays in its buckets, whatever the sample", Key, std::uint32_t,
                   std::uint64_t) {
  std::uint64_t seed = 0;
  const auto draw = [&] { return static_cast<Key>(scramble(++seed)); };
  int fitted = 0;
  for (int round = 0; round < 150; ++round) {
    // Up to six clusters of any width, some of them at the ends of the keys.
    std::vector<Key> sample;
    for (Key clusters = 1 + draw() % 6; clusters > 0; --clusters) {
      const Key centre = draw() % 4 == 0 ? 0 : draw();
      const auto shift = draw() % (8 * sizeof(Key));
      for (Key size = 1 + draw() % 60; size > 0; --size) sample.push_back(centre + (draw() >> shift) - 1);
    }
    std::ranges::sort(sample);
    const std::optional<BucketMap<Key>> map = fit(sample, 2);
    if (!map) continue;
    ++fitted;
    std::vector<Key> probes{0, ~Key{0}};
    for (const Key key : sample) probes.insert(probes.end(), {Key(key - 1), key, Key(key + 1), draw()});
    std::ranges::sort(probes);
    std::vector<std::uint64_t> buckets;
    buckets.reserve(probes.size());
    for (const Key key : probes) buckets.push_back(map->bucket(key));
    CHECK(std::ranges::is_sorted(buckets));
    CHECK(buckets.back() < map->buckets);
  }
  CHECK(fitted > 50);
}

TEST_CASE("a map is stretched over narrow clusters, and then needs far fewer buckets than they are narrow") {
  std::vector<std::uint64_t> sample(6000);
  for (std::size_t i = 0; i < sample.size(); ++i) sample[i] = ((1 + i % 12) << 40U) + (scramble(i) >> 30U);
  std::ranges::sort(sample);
  const BucketMap<std::uint64_t> map = fit(sample, 2).value_or(BucketMap<std::uint64_t>());
  CHECK(map.is_stretched);
  CHECK(map.buckets < 30'000);  // Even ones would be 64 times the 3,000 that the keys fill.
  std::map<std::uint64_t, int> draws;
  int most = 0;
  for (const std::uint64_t key : sample) most = std::max(most, ++draws[map.bucket(key)]);
  CHECK(most < 12);
}

TEST_CASE("buckets make a true summary, the same in any order and in any parts") {
  using Counted = Bucket<std::uint64_t, std::uint32_t>;
  constexpr std::uint32_t max_bin = 12;
  for (const samples::Shape shape : samples::all_shapes) {
    CAPTURE(shape);
    const std::vector<double> values = samples::column(shape, 6000, 3);
    const std::vector<std::uint64_t> keys = sorted_keys(values);
    std::vector<std::uint64_t> sample;
    for (std::size_t i = 0; i < keys.size(); i += 10) sample.push_back(keys[i]);
    const std::optional<BucketMap<std::uint64_t>> fitted = fit(sample, 2);
    if (!fitted) {
      FAIL("no map fits");
      return;
    }
    const BucketMap<std::uint64_t>& map = *fitted;
    std::vector<Counted> whole(map.buckets);
    std::vector<Counted> odd(map.buckets);
    std::vector<Counted> even(map.buckets);
    for (const std::uint64_t key : keys) whole[map.bucket(key)].add(key, 1);
    for (const std::uint64_t i : samples::permutation(keys.size(), 4)) {
      (i % 2 == 1 ? odd : even)[map.bucket(keys[i])].add_seldom_less(keys[i], 1);
    }
    for (std::size_t i = 0; i < odd.size(); ++i) odd[i].add(even[i]);
    const auto summarize = [&](const std::vector<Counted>& buckets) {
      Summary summary(buckets.size() + 1);
      summary.resize(summarize_buckets(buckets.data(), buckets.size(), keys.back(), 1, summary.data()));
      return summary;
    };
    const Summary summary = summarize(whole);
    CHECK(describes(summary, keys));
    CHECK((summarize(odd) == summary));

    const BucketTotals totals = total_buckets(Solo(), whole.data(), whole.size(), max_bin);
    CHECK(static_cast<double>(totals.widest_gap) == widest_gap(Solo(), entries_of(summary)));
    CHECK(totals.share <= distribution_of(values).even_share(max_bin) * (1 + 1e-12));
    if (shape == samples::Shape::normal || shape == samples::Shape::mostly_zero) CHECK(totals.widest_gap <= 50);
  }
}
