// The sketch as a public object.

#include "support/test.hpp"

using namespace testing;
using samples::Shape;

namespace {

template <class P>
qb::Sketch<P> sketch_of(const P& policy, std::span<const double> values, const qb::Options& options = {}) {
  return qb::sketch(policy, qb::dense(values, values.size(), 1), options);
}

/// Whether every entry is a value of the data whose bounds hold.
bool bounds_hold(std::span<const qb::SummaryEntry> entries, const oracle::Distribution& data) {
  const oracle::Value slack = data.total() * 1e-12;
  return std::ranges::all_of(entries, [&](const qb::SummaryEntry& entry) {
    const oracle::Value value = value_of({entry.key, qb::Domain::f64});
    const auto index = static_cast<std::size_t>(std::ranges::lower_bound(data.values, value) - data.values.begin());
    return index < data.values.size() && data.values[index] == value && entry.rmin <= data.below[index] + slack &&
           entry.rmax >= data.below[index + 1] - slack && entry.wmin <= data.weight(index) + slack;
  });
}

}  // namespace

TEST_CASE_TEMPLATE("a sketch of few values is their exact distribution", P, POLICIES) {
  const std::vector<double> values{5, 1, 5, std::nan(""), 3, 9};
  const std::vector<double> weights{1, 2, 0.5, 7, 4, 0};
  auto sketch = qb::sketch(make_policy<P>(), qb::dense(values, 6, 1).with_weights(weights));
  const auto key = [](double value) { return qb::Scalar(value).key; };
  const std::vector<qb::SummaryEntry> expected{{key(1), 0, 2, 2}, {key(3), 2, 6, 4}, {key(5), 6, 7.5, 1.5}};
  CHECK((sketch.snapshot().summaries().entries == expected));
  CHECK(sketch.view().space == P::space);
  CHECK(sketch.rows() == 6);
  CHECK(sketch.weight(0) == 7.5);
  CHECK(sketch.rank_error(0) == 0);
  for (const auto [value, rank] : {std::pair{0.0, 0.0}, {1, 0}, {2, 2}, {3, 2}, {5, 6}, {5.5, 7.5}}) {
    CHECK(sketch.rank(0, value).lower == rank);
    CHECK(sketch.rank(0, value).upper == rank);
  }
  CHECK(sketch.quantile(0, 0) == 1);
  CHECK(sketch.quantile(0, 0.5) == 3);
  CHECK(sketch.quantile(0, 1) == 5);
  CHECK(qb::make_cuts(sketch).stats(0).present == 5);
  CHECK_REFUSED(sketch.quantile(0, 1.5), qb::UsageError, "1.5");
  CHECK_REFUSED(sketch.weight(1), qb::UsageError, "no feature 1");
}

TEST_CASE_TEMPLATE("ranks and quantiles are within their bounds", P, POLICIES) {
  for (const Shape shape : {Shape::heavy_tailed, Shape::rounded, Shape::reversed}) {
    const std::vector<double> values = samples::column(shape, 120'000, 3);
    const std::vector<double> weights = samples::weights(values.size(), 4);
    const oracle::Distribution data(Truth(values, 1).cells, weights);
    qb::Sketch<P> sketch(make_policy<P>(), {.max_bin = 32});
    for (std::size_t first = 0; first < values.size(); first += 40'000) {
      sketch.push(qb::dense(&values[first], 40'000, 1).with_weights(std::span(weights).subspan(first, 40'000)));
    }
    const std::vector<qb::SummaryEntry> entries = sketch.snapshot().summaries().entries;
    // A GPU sorts these batches as one, which leaves four entries to each 1/2048 of the weight.
    CHECK(entries.size() < (P::space == qb::MemorySpace::host ? 6000 : 8500));
    CHECK(bounds_hold(entries, data));
    const oracle::Value error = (sketch.rank_error(0) + 1e-12) * data.total();
    for (int step = 0; step <= 100; ++step) {
      const double probe = values[step * 1000] + (step % 2 == 0 ? 0 : 1e-3);
      const qb::RankBounds bounds = sketch.rank(0, probe);
      CHECK(bounds.lower <= data.rank(probe) * (1 + 1e-12));
      CHECK(bounds.upper >= data.rank(probe) * (1 - 1e-12));
      CHECK(bounds.upper - bounds.lower <= 2 * error);
      const oracle::Value found = value_of(sketch.quantile(0, step / 100.0));
      CHECK(data.rank(found) <= data.total() * step / 100 + error);
      CHECK(data.rank(std::nextafter(found, HUGE_VALL)) >= data.total() * step / 100 - error);
    }
  }
}

TEST_CASE_TEMPLATE("pruning bounds the size, and the certificate owns up to it", P, POLICIES) {
  const std::vector<double> values = samples::column(Shape::normal, 50'000, 5);
  const oracle::Distribution data(Truth(values, 1).cells);
  auto sketch = sketch_of(make_policy<P>(), values, {.max_bin = 16});
  sketch.shrink();  // Until then it holds every value, and has no error.
  const double before = sketch.rank_error(0);
  sketch.prune(41);
  sketch.shrink();
  const std::vector<qb::SummaryEntry> entries = sketch.snapshot().summaries().entries;
  CHECK(entries.size() == 41);
  CHECK(bounds_hold(entries, data));
  const qb::Cuts cuts = qb::make_cuts(sketch);
  CHECK(value_of(cuts.stats(0).minimum) == data.values.front());
  CHECK(value_of(cuts.stats(0).maximum) == data.values.back());
  CHECK(cuts.stats(0).rank_error >= 1.0 / 81);
  CHECK(cuts.stats(0).rank_error <= before + 1.0 / 80);
  CHECK(data.cut_error(cuts_of(cuts, 0), 16, 0) <= cuts.stats(0).rank_error);
  CHECK_REFUSED(sketch.prune(1), qb::UsageError, "prune");
}

TEST_CASE_TEMPLATE("pruning to any size keeps that many evenly weighted entries, and both ends", P, POLICIES) {
  const std::vector<double> values{1, 2, 3, 4, 5, 6, 7, 8, 9, 10};
  for (std::size_t size = 2; size <= 11; ++size) {
    auto sketch = sketch_of(make_policy<P>(), values);
    sketch.prune(size);
    CHECK(sketch.view().entry_count == std::min(size, values.size()));
    CHECK(sketch.quantile(0, 0) == 1);
    CHECK(sketch.quantile(0, 1) == 10);
  }
}

TEST_CASE_TEMPLATE("pruning a merge keeps the lowest max_bin + 1 values", P, POLICIES) {
  std::vector<double> values(8000);
  std::iota(values.begin(), values.end(), 0);
  auto sketch = sketch_of(make_policy<P>(), std::span(values).first(4000), {.max_bin = 8});
  sketch.merge(sketch_of(make_policy<P>(), std::span(values).last(4000), {.max_bin = 8}));
  const std::vector<qb::SummaryEntry> entries = sketch.snapshot().summaries().entries;
  CHECK(entries.size() < 4000);
  CHECK(entries.at(8).key == qb::Scalar(8.0).key);
}

TEST_CASE_TEMPLATE("a sketch merges from views, folding and repairing them", P, POLICIES) {
  const P policy = make_policy<P>();
  const std::vector<double> values = samples::column(Shape::heavy_tailed, 60'000, 6);
  auto whole = sketch_of(policy, std::span(values).first(20'000));
  auto rest = sketch_of(policy, std::span(values).subspan(20'000));
  whole.merge(rest.view());
  CHECK(Truth(values, 1).breach(qb::make_cuts(whole)) == "");

  const auto key = [](double value) { return qb::Scalar(value).key; };
  qb::SummaryTable foreign{
      .offsets = {0, 4},
      .entries = {{key(1), 0, 1, 1}, {key(2), 1, 3, 1}, {key(2), 1, 3, 2}, {key(3), 3 - 1e-9, 4, 1}},
      .headers = {{.present = 4}},
      .domains = {qb::Domain::f64}};
  qb::Sketch<P> adopted(policy);
  adopted.merge(foreign.view());
  const std::vector<qb::SummaryEntry> tidy{{key(1), 0, 1, 1}, {key(2), 1, 3, 2}, {key(3), 3, 4, 1}};
  CHECK((adopted.snapshot().summaries().entries == tidy));
  std::swap(foreign.entries[0], foreign.entries[3]);
  CHECK_REFUSED(adopted.merge(foreign.view()), qb::DataError, "out of order");
}

TEST_CASE_TEMPLATE("sketches move between policies, and refuse to merge under other options", P, POLICIES) {
  const std::vector<double> values = samples::column(Shape::zipf, 30'000, 7);
  auto there = sketch_of(make_policy<P>(), std::span(values).first(10'000), {.max_bin = 64});
  qb::Sketch<> here(qb::Host(), there.snapshot());
  here.push(qb::dense(&values[10'000], 20'000, 1));
  CHECK(Truth(values, 1).breach(qb::make_cuts(here)) == "");
  CHECK(Truth(values, 1).breach(qb::make_cuts(here, {.max_bin = 8})) == "");
  CHECK_REFUSED(qb::make_cuts(here, {.max_bin = 65}), qb::UsageError, "made for 64");
  CHECK_REFUSED(there.merge(sketch_of(qb::Host(), values)), qb::UsageError, "max_bin (64 and 256)");
}

TEST_CASE_TEMPLATE("a feature whose number type changes is widened without loss", P, POLICIES) {
  const std::vector<std::int64_t> integers{3, 16'777'217};
  const std::vector<float> floats{0.5F, 16'777'216.F};
  qb::Sketch<P> sketch(make_policy<P>());
  sketch.push(qb::dense(integers, 2, 1));
  sketch.push(qb::dense(floats, 2, 1));
  CHECK((qb::make_cuts(sketch).template values<double>(0) == std::vector<double>{3, 16'777'216, 16'777'217}));
  const std::vector<std::int64_t> huge{(std::int64_t{1} << 53U) + 1};
  CHECK_REFUSED(sketch.push(qb::dense(huge, 1, 1)), qb::DataError, "two number types");
}

TEST_CASE_TEMPLATE("absent zeros reach features that only later rows or other sketches have", P, POLICIES) {
  const std::vector<int> offsets{0, 1, 1, 1};
  const std::vector<int> first_column{0};
  const std::vector<int> third_column{2};
  const std::vector<float> value{4};
  const qb::Options options{.absent = qb::Absent::zero};
  auto narrow = qb::sketch(make_policy<P>(), qb::csr(offsets, first_column, value, 1), options);
  auto wide = qb::sketch(make_policy<P>(), qb::csr(offsets, third_column, value, 3), options);
  wide.merge(narrow);
  CHECK(narrow.weight(0) == 3);
  narrow.push(qb::csr(offsets, third_column, value, 3));
  for (qb::Sketch<P>* sketch : {&narrow, &wide}) {
    for (std::size_t f = 0; f < 3; ++f) {
      CHECK(sketch->weight(f) == 6);
      CHECK(sketch->rank(f, 4).lower == (f == 1 ? 6 : 5));
    }
  }
}

TEST_CASE_TEMPLATE("weights of wildly different sizes lose no value", P, POLICIES) {
  const std::vector<double> values = samples::column(Shape::few_values, 200'000, 8);
  std::vector<double> weights(values.size());
  for (std::size_t row = 0; row < values.size(); ++row) weights[row] = values[row] == 0 ? 1e30 : 1e-30;
  const auto table = qb::dense(values, values.size(), 1).with_weights(weights);
  CHECK(Truth(values, 1).departure_from_rule(qb::quantize(make_policy<P>(), table).cuts()) == "");
  std::ranges::fill(weights, 1e305);
  CHECK_REFUSED(qb::quantize(make_policy<P>(), table), qb::DataError, "add up");
}

TEST_CASE("a reordered sketch is that of the reordered table, each feature's options included") {
  const std::vector<double> amounts{1.5, 2.5, 3.5, 4.5};
  const std::vector<int> codes{7, 7, 9, 8};
  const std::vector<std::string> trees{"oak", "elm", "oak", "fir"};
  qb::Columns given;
  given.add(amounts, {.name = "amount"}).add(codes, {.name = "code"}).add(trees, {.name = "tree"});
  qb::Columns wanted;
  wanted.add(codes, {.name = "code"}).add(trees, {.name = "tree"}).add(amounts, {.name = "amount"});
  const qb::SketchSnapshot snapshot =
      qb::sketch(given, {.categorical = {1}, .per_feature = {{.feature = 0, .max_bin = 2}}}).snapshot();
  const qb::SketchSnapshot expected =
      qb::sketch(wanted, {.categorical = {0}, .per_feature = {{.feature = 2, .max_bin = 2}}}).snapshot();

  using Order = std::vector<std::uint64_t>;
  CHECK(qb::to_bytes(snapshot.reordered(Order{1, 2, 0})) == qb::to_bytes(expected));
  for (const Order& order : {Order{0, 1}, Order{0, 1, 1}, Order{0, 1, 3}, Order{0, 1, 2, 0}}) {
    CHECK_REFUSED(snapshot.reordered(order), qb::UsageError, "once");
  }
}

TEST_CASE("a merge matches features by name") {
  const std::vector<int> small{1, 2};
  const std::vector<int> large{30, 40};
  const auto sketch_of_two = [](const auto& first, const char* name, const auto& second, const char* other) {
    qb::Columns table;
    table.add(first, {.name = name}).add(second, {.name = other});
    return qb::sketch(table);
  };
  auto ours = sketch_of_two(small, "a", large, "b");
  ours.merge(sketch_of_two(large, "b", small, "a"));
  CHECK((ours.rows() == 4 && ours.quantile(0, 1) == 2 && ours.quantile(1, 0) == 30));
  CHECK_REFUSED(ours.merge(sketch_of_two(large, "b", small, "c")), qb::DataError, "\"b\"");
}
