// Each term of the certified error, on a summary made so that the term is needed.

#include "support/test.hpp"

using namespace testing;

namespace {

std::uint64_t key(double value) { return qb::Scalar(value).key; }

/// The cuts of a summary from which values have been left out.
template <class P>
qb::Cuts cuts_of_summary(const std::vector<qb::SummaryEntry>& entries, std::uint32_t max_bin) {
  const qb::SummaryTable table{.offsets = {0, entries.size()},
                               .entries = entries,
                               .headers = {{.present = 4000, .lossy = 1}},
                               .domains = {qb::Domain::f64}};
  qb::Sketch<P> sketch(make_policy<P>(), {.max_bin = max_bin});
  sketch.merge(table.view());
  return qb::make_cuts(sketch);
}

}  // namespace

TEST_CASE_TEMPLATE("the certificate covers doubt about where a heavy value starts", P, POLICIES) {
  // The data are 0 to 999, then a value that weighs 3,000. The summary allows the run before it to weigh 1,200.
  std::vector<qb::SummaryEntry> entries;
  for (const double value : {0, 150, 300, 440, 640, 800, 999}) entries.push_back({key(value), value, value + 1, 1});
  entries.push_back({key(5000), 1000, 4000, 2800});
  const qb::Cuts cuts = cuts_of_summary<P>(entries, 3);
  REQUIRE(cuts.values<double>(0) == std::vector<double>{640, 5000});
  CHECK(cuts.stats(0).rank_error * 4000 >= 640 - 500);
}

TEST_CASE_TEMPLATE("the certificate covers a heavy value that is taken for light", P, POLICIES) {
  // The summary's even share is 1,000, and the value -1 may weigh 1,190.
  std::vector<qb::SummaryEntry> entries{{key(-1), 0, 1190, 990}};
  for (int rank = 1190; rank < 4000; rank += 10) entries.push_back({key(rank), rank + 0.0, rank + 10.0, 10});
  CHECK(cuts_of_summary<P>(entries, 4).stats(0).rank_error * 4000 >= 189);
}

TEST_CASE_TEMPLATE("the certificate covers weights that rounding has swallowed", P, POLICIES) {
  std::vector<double> values(8001);
  std::iota(values.begin(), values.end(), 0);
  std::vector<double> weights(values.size(), 1);
  weights.front() = 1e17;
  const auto table = qb::dense(values, values.size(), 1).with_weights(weights);
  const qb::Cuts cuts = qb::quantize(make_policy<P>(), table, {.max_bin = 3}).cuts();
  CHECK(std::abs(cuts.values<double>(0).back() - 4001) - 1 <= cuts.stats(0).rank_error * 1e17);
}

TEST_CASE_TEMPLATE("the certificate covers a gap of the least weight that a double holds", P, POLICIES) {
  constexpr double least = std::numeric_limits<double>::denorm_min();
  std::vector<qb::SummaryEntry> entries;
  for (int rank = 0; rank < 99; rank += 2) entries.push_back({key(rank), rank * least, (rank + 1) * least, least});
  CHECK(cuts_of_summary<P>(entries, 4).stats(0).rank_error == 0.5 / 99);
}

TEST_CASE_TEMPLATE("deciles are as accurate as 256 bins, unless a looser error is asked for", P, POLICIES) {
  constexpr std::size_t rows = 60'000;
  const std::vector<float> cells = samples::table<float>(rows, 2, 9);
  const oracle::Distribution data(Truth(cells, 2).column(0));
  const P policy = make_policy<P>();
  const auto table = qb::dense(cells, rows, 2);
  for (const qb::Cuts& cuts : {qb::quantize(policy, table, {.max_bin = 10}).cuts(),
                               qb::quantize(policy, table, {.per_feature = {{.feature = 0, .max_bin = 10}}}).cuts(),
                               qb::make_cuts(qb::sketch(policy, table, {.max_bin = 10}))}) {
    CHECK(data.cut_error(cuts_of(cuts, 0), 10, 0) <= cuts.stats(0).rank_error + 1e-14);
    CHECK(cuts.stats(0).rank_error <= 1.0 / 2048);
  }
  CHECK(qb::make_cuts(qb::sketch(policy, table, {.max_bin = 10, .max_error = 0.4})).stats(0).rank_error > 1.0 / 2048);
}

TEST_CASE_TEMPLATE("a sketch certifies the cuts that were asked for, however finely it summarises", P, POLICIES) {
  constexpr std::size_t rows = 20'000;
  constexpr std::size_t features = samples::all_shapes.size();
  const std::vector<float> cells = samples::table<float>(rows, features, 4);
  auto sketch = qb::sketch(make_policy<P>(), qb::dense(cells, rows, features), {.max_bin = 10});
  sketch.prune(100);
  const qb::Cuts cuts = qb::make_cuts(sketch);
  for (std::size_t f = 0; f < features; ++f) CHECK(sketch.rank_error(f) == cuts.stats(f).rank_error);
}

TEST_CASE_TEMPLATE("the default bound holds for values that weigh 2^-28 of a heavy one", P, POLICIES) {
  std::vector<double> values(101'000);
  std::vector<double> weights(values.size());
  for (std::size_t row = 0; row < values.size(); ++row) {
    const bool light = row % 101 == 100;
    values[row] = light ? static_cast<double>(row) : 0;
    weights[row] = (light ? 100 * 0x1p-28 : 1) * (1 + 0.1 * std::sin(static_cast<double>(row)));
  }
  const auto page = qb::quantize(make_policy<P>(), qb::dense(values.data(), values.size(), 1).with_weights(weights));
  CHECK(Truth(values, 1, weights).breach(page.cuts()) == "");
}
