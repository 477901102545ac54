#include <stop_token>

#include "modules/quantize/workers/scenarios.hpp"

using namespace scenarios;
using namespace testing;

TEST_CASE_TEMPLATE("workers that split rows or columns get one answer", P, POLICIES) {
  for (const int size : {1, 2, 5}) {
    on_threads(size, [](qb::CommunicatorRef world) {
      const P policy = make_policy<P>();
      split_rows(world, policy);
      exact_cuts_match_one_worker(world, policy);
      split_columns(world, policy);
    });
  }
}

TEST_CASE_TEMPLATE("host workers can join workers of any policy", P, POLICIES) {
  on_threads(4, [](qb::CommunicatorRef world) {
    if (world.rank() % 2 == 0) return exact_cuts_match_one_worker(world, make_policy<P>());
    exact_cuts_match_one_worker(world, qb::Host());
  });
}

TEST_CASE("a failure on one worker is the same error on all") {
  for (const int size : {2, 19}) on_threads(size, failures_reach_all);
}

TEST_CASE("a stop on one worker cancels all, and a failed reduction leaves sketches as they were") {
  on_threads(3, [](qb::CommunicatorRef world) {
    const std::vector<float> values{1, 2, 3, 4};
    std::stop_source stop;
    auto sketch = qb::sketch(qb::dense(values, 4, 1), {.control = {.stop = stop.get_token()}});
    if (world.rank() == 2) stop.request_stop();
    CHECK_REFUSED(qb::all_reduce(sketch, world), qb::Cancelled, "worker 2: stopped");
    CHECK(sketch.rows() == 4);
  });
}

TEST_CASE("workers pool their categories, number types and sparse widths") {
  on_threads(2, [](qb::CommunicatorRef world) {
    const bool first = world.rank() == 0;
    const std::vector<std::string_view> words{first ? "pear" : "apple", "fig"};
    const std::vector<float> floats{0.5F, 1.5F};
    const std::vector<std::int64_t> integers{1, 7};
    const std::vector<qb::ColumnView> columns{
        {.values = qb::ArrayView::of(words)},
        {.values = first ? qb::ArrayView::of(floats) : qb::ArrayView::of(integers)}};
    const qb::TypedBatch<qb::BatchLayout::columns> batch({.rows = 2, .cols = 2, .columns = columns});
    const std::vector<int> offsets{0, 1, 1};
    const std::vector<int> indices{first ? 0 : 2};
    const std::vector<float> stored{5};
    for (const bool exact : {false, true}) {
      const auto page = qb::quantize(batch, world, {.exact = exact});
      CHECK(page.cuts().strings(0).size() == 3);
      CHECK(page.cuts().values<double>(1) == std::vector<double>{1, 1.5, 7});
      CHECK(bins_of(page) == (first ? Bins{2, 0, 1, 2} : Bins{0, 1, 1, 3}));
      const auto sparse = qb::quantize(qb::csr(offsets, indices, stored, first ? 1 : 3), world,
                                       {.absent = qb::Absent::zero, .exact = exact});
      CHECK(bins_of(sparse) == (first ? Bins{1, 0, 0, 0, 0, 0} : Bins{0, 0, 1, 0, 0, 0}));
    }
  });
}

TEST_CASE("a column split joins sketches, and refuses workers with different rows") {
  on_threads(2, [](qb::CommunicatorRef world) {
    const std::vector<int> values{world.rank(), 10, 20};
    auto sketch = qb::sketch(qb::dense(values, 3, 1));
    const qb::ColumnSplit split = qb::join_columns(sketch, world);
    CHECK(split.all.stats(1).minimum == qb::Scalar(1));
    CHECK(split.first_feature == static_cast<std::uint32_t>(world.rank()));
    if (world.rank() == 1) sketch.push(qb::dense(values, 3, 1));
    CHECK_REFUSED(qb::join_columns(sketch, world), qb::DataError, "worker 0 has 3 and worker 1 has 6");
  });
}

TEST_CASE("a message longer than one send arrives whole") {
  // Values that are far apart and uneven take over five bytes each.
  const auto value_of = [](std::uint64_t rank) { return rank << 44U | (rank * 0x9e37'79b9'7f4a'7c15U) >> 20U; };
  std::vector<std::uint64_t> order = samples::permutation(400'000, 1);
  for (std::uint64_t& value : order) value = value_of(value);
  on_threads(2, [&](qb::CommunicatorRef world) {
    auto sketch = qb::sketch(qb::dense(order.data() + world.rank() * 200'000, 200'000, 1), {.max_error = 0});
    CHECK(qb::to_bytes(sketch.snapshot()).size() > 1U << 20U);
    qb::all_reduce(sketch, world);
    CHECK(sketch.view().entry_count == order.size());
    CHECK(sketch.rank(0, value_of(77'777)).lower == 77'777);
  });
}

TEST_CASE("1,024 workers with shuffled rows stay within 1/8 bin and 16,384 entries") {
  constexpr std::size_t each = 5000;
  const std::vector<std::uint64_t> order = samples::permutation(1024 * each, 1);
  on_threads(1024, [&](qb::CommunicatorRef world) {
    auto sketch = qb::sketch(qb::dense(order.data() + world.rank() * each, each, 1));
    qb::all_reduce(sketch, world);
    CHECK(sketch.view().entry_count < 16'384);
    const qb::Cuts cuts = qb::make_cuts(sketch);
    const double error = cuts.stats(0).rank_error;
    CHECK(error <= 0.125 / 256);
    const std::vector<double> ranks = cuts.values<double>(0);  // In a permutation, a value is its own rank.
    double worst = 0;
    for (std::size_t i = 0; i < ranks.size(); ++i) {
      worst = std::max(worst, std::abs(ranks[i] - static_cast<double>((i + 1) * order.size()) / 256));
    }
    CHECK(worst <= error * static_cast<double>(order.size()) + 1);
  });
}
