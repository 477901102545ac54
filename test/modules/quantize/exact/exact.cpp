#include <list>
#include <random>

#include "integer_rule.hpp"
#include "support/scripted.hpp"
#include "support/test.hpp"

using namespace testing;

namespace {

constexpr std::size_t shapes = samples::all_shapes.size();

using Weighted = qb::TypedBatch<qb::BatchLayout::dense, qb::MemorySpace::host, true>;
using Batches = std::vector<Weighted>;

template <class T>
Batches in_parts(const std::vector<T>& cells, std::size_t cols, const std::vector<double>& weights, std::size_t parts) {
  const std::vector<std::size_t> bounds = samples::splits(cells.size() / cols, parts, parts);
  Batches batches;
  for (std::size_t i = 0; i < parts; ++i) {
    const std::size_t rows = bounds[i + 1] - bounds[i];
    const auto own = weights.empty() ? std::span(weights) : std::span(weights).subspan(bounds[i], rows);
    batches.push_back(qb::dense(cells.data() + bounds[i] * cols, rows, cols).with_weights(own));
  }
  return batches;
}

template <class P, class S>
qb::Cuts exact_cuts(const P& policy, S&& source, qb::Options options = {}) {
  options.exact = true;
  return qb::quantize(policy, source, options).cuts();
}

/// A policy that counts long columns in further passes, where the host would hold and sort them.
template <class P>
P counting(const P& policy, [[maybe_unused]] qb::MemoryBudget& budget) {
  if constexpr (P::space == qb::MemorySpace::host) {
    return budget.confine(policy);
  } else {
    return policy;
  }
}

void check_rule(const Truth& truth, const qb::Cuts& cuts) {
  for (std::uint32_t f = 0; f < truth.cols; ++f) {
    INFO("feature ", f, ", max_bin ", cuts.max_bin(), ", ", truth.weights.size(), " weights");
    CHECK((cuts_of(cuts, f) == integer_rule::cuts(truth.column(f), truth.weights, cuts.max_bin())));
    CHECK(cuts.stats(f).rank_error == 0);
  }
}

template <class T>
std::vector<T> shuffled(const std::vector<T>& cells, std::size_t cols) {
  std::vector<T> result;
  for (const std::uint64_t row : samples::permutation(cells.size() / cols, 9)) {
    result.insert(result.end(), cells.data() + row * cols, cells.data() + (row + 1) * cols);
  }
  return result;
}

/// The cuts are the rule's, and the same in every part for another order, batching, thread count and policy.
template <class P, class T>
void check_exact(const std::vector<T>& cells, std::size_t cols, const std::vector<double>& weights,
                 const qb::Options& options) {
  const P policy = make_policy<P>();
  const auto values = place(policy, cells);
  const auto row_weights = place(policy, weights);
  const auto whole = qb::dense(values.data(), cells.size() / cols, cols).with_weights(row_weights.span());
  const qb::Cuts cuts = exact_cuts(policy, resident(policy, whole), options);
  check_rule(Truth(cells, cols, weights), cuts);
  const std::vector<T> other_cells = shuffled(cells, cols);
  const std::vector<double> other_weights = shuffled(weights, 1);
  const Batches parts = in_parts(other_cells, cols, other_weights, 11);
  CHECK((exact_cuts(policy, parts, options) == cuts));
  // A GPU sorts a stable source, but counts this one in passes.
  CHECK((exact_cuts(policy, std::list<Weighted>(parts.begin(), parts.end()), options) == cuts));
  CHECK((exact_cuts(qb::Host::with_threads(1), in_parts(cells, cols, weights, 2), options) == cuts));
  // Under a budget, long columns are counted in further passes where they would otherwise be held and sorted.
  qb::MemoryBudget budget(1U << 30U);
  CHECK((exact_cuts(budget.confine(qb::Host()), in_parts(cells, cols, weights, 1), options) == cuts));
  // So is a column of any length whose weights span too many bits, as they do with a last row that is all but
  // weightless.
  if constexpr (std::is_floating_point_v<T>) {
    if (weights.empty()) return;
    std::vector<T> more_cells = cells;
    more_cells.resize(cells.size() + cols, std::numeric_limits<T>::quiet_NaN());
    std::vector<double> more_weights = weights;
    more_weights.push_back(0x1p-120);
    check_rule(Truth(cells, cols, weights), exact_cuts(policy, in_parts(more_cells, cols, more_weights, 2), options));
  }
}

}  // namespace

TEST_CASE_TEMPLATE("exact cuts are the rule's for every shape, with and without fractional weights", P, POLICIES) {
  const std::size_t rows = 12'000;
  for (const std::vector<double>& weights : {std::vector<double>(), samples::weights(rows, 1)}) {
    check_exact<P>(samples::table<float>(rows, 2 * shapes, 1), 2 * shapes, weights, {.max_bin = 16});
    check_exact<P>(samples::table<double>(rows, shapes, 2), shapes, weights, {});
  }
}

TEST_CASE_TEMPLATE("exact cuts are the rule's for columns that are too long to be sorted by default", P, POLICIES) {
  check_exact<P>(samples::table<float>(110'000, shapes, 3), shapes, {}, {.max_bin = 100});
}

TEST_CASE_TEMPLATE("long weighted columns that are sorted, or mostly one value, are counted exactly", P, POLICIES) {
  constexpr std::size_t rows = 110'000;
  const std::vector<std::uint64_t> order = samples::permutation(rows, 2);
  std::vector<double> cells;
  for (std::size_t row = 0; row < rows; ++row) {
    cells.push_back(static_cast<double>(row) / 3);
    cells.push_back(order[row] % 10 == 0 ? static_cast<double>(order[row] % 4999) : 0);
  }
  check_exact<P>(cells, 2, samples::weights(rows, 1), {.max_bin = 100});
}

TEST_CASE("exact mode reads a table twice, unless a budget forbids holding it") {
  const std::vector<double> values = samples::column(samples::Shape::normal, 150'000, 1);
  std::vector<int> offsets(values.size() + 1);
  std::iota(offsets.begin(), offsets.end(), 0);
  const std::vector<int> indices(values.size());
  const auto check_passes = [&](const auto& batch, const std::vector<double>& weights) {
    auto held = changing(batch, batch);
    auto counted = changing(batch, batch);
    qb::MemoryBudget budget(1U << 30U);
    const qb::Cuts cuts = exact_cuts(qb::Host(), held);
    CHECK((cuts_of(cuts, 0) == integer_rule::cuts(Truth(values, 1).column(0), weights, 256)));
    CHECK((exact_cuts(budget.confine(qb::Host()), counted) == cuts));
    CHECK((exact_cuts(qb::Host::with_threads(2), batch) == cuts));
    CHECK(held.passes == 2);
    CHECK(counted.passes == 4);
  };
  for (const std::vector<double>& weights : {std::vector<double>(), samples::weights(values.size(), 1)}) {
    check_passes(qb::dense(values, values.size(), 1).with_weights(weights), weights);
    check_passes(qb::csr(offsets, indices, values, 1000).with_weights(weights), weights);
  }
}

TEST_CASE("sorted weights are summed without rounding, up to the most bits that a sort takes") {
  // The first half outweighs the second by a light row, which is lost in a double, and so ends one row sooner.
  std::vector<int> values(1000);
  std::iota(values.begin(), values.end(), 0);
  for (const auto& [light, passes] : {std::pair(0x1p-99, 2), {0x1p-100, 3}}) {
    std::vector<double> weights(values.size(), light);
    weights.front() = weights.back() = 1;
    weights[1] = 3 * light;
    const Weighted batch = in_parts(values, 1, weights, 1).front();
    auto source = changing(batch, batch);
    CHECK(exact_cuts(qb::Host(), source, {.max_bin = 2}).values<int>(0) == std::vector{499});
    CHECK((source.passes > 2) == (passes > 2));
  }
}

TEST_CASE_TEMPLATE("exact cuts are the rule's where heavy values, short runs and moved cuts abound", P, POLICIES) {
  const P policy = make_policy<P>();
  std::mt19937_64 random(1);
  for (std::uint32_t max_bin = 2; max_bin < 40; max_bin += 3) {
    const std::size_t cols = 60;
    const std::size_t rows = max_bin * (1 + random() % 5) + 1;
    std::vector<std::int64_t> cells(rows * cols);
    for (std::int64_t& cell : cells) cell = static_cast<std::int64_t>((random() % rows) << (random() % 4 * 10));
    std::vector<double> weights(rows);
    for (double& weight : weights) weight = random() % 3 == 0 ? static_cast<double>(random() % 40) : 0.1;
    check_rule(Truth(cells, cols, weights),
               exact_cuts(policy, in_parts(cells, cols, weights, 1), {.max_bin = max_bin}));
  }
}

TEST_CASE_TEMPLATE("exact cuts tell all 64 bits of a key apart", P, POLICIES) {
  std::mt19937_64 random(2);
  std::vector<std::uint64_t> cells;
  for (int row = 0; row < 20'000; ++row) {
    cells.insert(cells.end(), {random(), ~std::uint64_t{0} - random() % 5000, random() >> (random() % 64)});
  }
  check_exact<P>(cells, 3, {}, {.max_bin = 50});
  check_exact<P>(std::vector<std::int64_t>(cells.begin(), cells.end()), 3, samples::weights(20'000, 3), {.max_bin = 3});
}

TEST_CASE_TEMPLATE("weights are summed without rounding over the whole range of double", P, POLICIES) {
  std::vector<int> values(10'002);
  std::iota(values.begin(), values.end(), 0);
  for (const double large : {1e20, 1e280}) {
    std::vector<double> weights(values.size(), large > 1e20 ? std::numeric_limits<double>::denorm_min() : 1e-20);
    weights.front() = weights.back() = large;
    const qb::Cuts cuts = exact_cuts(make_policy<P>(), in_parts(values, 1, weights, 3), {.max_bin = 2});
    CHECK(cuts.values<int>(0) == std::vector{5001});
  }
}

TEST_CASE_TEMPLATE("values too crowded to write out are narrowed down by further passes", P, POLICIES) {
  // Outliers at two scales put nearly all values of a bin in one cell, twice over.
  constexpr std::uint64_t crowd = (1ULL << 62U) + (1ULL << 50U);
  std::vector<std::uint64_t> values{0, 1ULL << 62U, crowd + (1ULL << 50U), ~0ULL};
  std::vector<double> weights(4, 0.7);
  for (const std::uint64_t place : samples::permutation(1'000'004, 4)) {
    values.push_back(crowd + place);
    weights.push_back(place % 2 == 0 ? 0.1 : 0.3);
  }
  const Weighted batch = in_parts(values, 1, weights, 1).front();
  auto source = changing(batch, batch);
  qb::MemoryBudget budget(1U << 30U);
  const qb::Cuts cuts = exact_cuts(counting(make_policy<P>(), budget), source, {.max_bin = 2, .max_error = 0.4});
  CHECK(cuts.values<std::uint64_t>(0) == std::vector<std::uint64_t>{crowd + 500'002});
  CHECK(source.passes > 4);
}

TEST_CASE_TEMPLATE("sparse tables get the exact cuts of their dense form", P, POLICIES) {
  const P policy = make_policy<P>();
  const std::size_t rows = 9'000;
  for (const qb::Absent absent : {qb::Absent::missing, qb::Absent::zero}) {
    const auto table = samples::sparse_table(rows, shapes, 0.7, absent == qb::Absent::zero ? 0 : std::nanf(""), 1);
    for (const std::vector<double>& weights : {std::vector<double>(), samples::weights(rows, 5)}) {
      const qb::Options options{.max_bin = 20, .absent = absent};
      const auto source = qb::csr(table.offsets, table.indices, table.values, shapes).with_weights(weights);
      const qb::Cuts cuts = exact_cuts(policy, source, options);
      check_rule(Truth(table.dense, shapes, weights), cuts);
      CHECK((exact_cuts(policy, in_parts(table.dense, shapes, weights, 2), options) == cuts));
    }
  }
}

TEST_CASE_TEMPLATE("absent zeros are weighed to the last bit", P, POLICIES) {
  const std::vector<int> offsets{0, 0, 1, 2};
  const std::vector<int> indices{0, 0};
  const std::vector<int> values{1, 2};
  const auto cuts_with = [&](const std::vector<double>& weights) {
    const auto source = qb::csr(offsets, indices, values, 1).with_weights(weights);
    return cuts_of(exact_cuts(make_policy<P>(), source, {.max_bin = 2, .absent = qb::Absent::zero}), 0);
  };
  CHECK(cuts_with({2, 1, 2}) == std::vector{1.0L});  // A tie, which goes to the lower.
  CHECK(cuts_with({2 - 0x1p-52, 1, 2}) == std::vector{2.0L});
}

TEST_CASE_TEMPLATE("exact mode honours missing values, group weights, categories and forced cuts", P, POLICIES) {
  const std::size_t rows = 9'000;
  std::vector<int> cells;
  std::vector<int> groups;
  std::vector<double> group_weights = samples::weights(rows / 9, 6);
  Truth truth(std::vector<double>(), 1);
  for (const std::uint64_t value : samples::permutation(rows, 7)) {
    groups.push_back(static_cast<int>(groups.size() / 9));
    cells.insert(cells.end(), {value % 4 == 0 ? -1 : static_cast<int>(value), static_cast<int>(value % 30)});
    truth.cells.push_back(value % 4 == 0 ? std::nanl("") : static_cast<oracle::Value>(value));
    truth.weights.push_back(group_weights[groups.back()]);
  }
  const std::vector batches{qb::dense(cells.data(), 4000, 2).with_groups(std::span(groups).first(4000)),
                            qb::dense(cells.data() + 8000, 5000, 2).with_groups(std::span(groups).last(5000))};
  const qb::Cuts cuts = exact_cuts(make_policy<P>(), batches,
                                   {.max_bin = 10,
                                    .missing = {-1},
                                    .categorical = {1},
                                    .per_feature = {{.feature = 0, .forced_cuts = {8}}},
                                    .group_weights = group_weights});
  std::vector<oracle::Value> expected = integer_rule::cuts(truth.cells, truth.weights, 9);
  expected.insert(expected.begin(), 8);
  CHECK((cuts_of(cuts, 0) == expected));
  CHECK(cuts.stats(0).present == rows / 4 * 3);
  CHECK(cuts.bins(1) == 30);
}

TEST_CASE("exact mode under a budget reads a source four times, and notices weights that change") {
  const std::vector<double> values = samples::column(samples::Shape::normal, 110'000, 1);
  const std::vector<double> weights = samples::weights(values.size(), 1);
  const std::vector<double> other_weights = samples::weights(values.size(), 2);
  const Weighted first = in_parts(values, 1, weights, 1).front();
  const Weighted later = in_parts(values, 1, other_weights, 1).front();
  auto source = changing(later, later);
  qb::MemoryBudget budget(1U << 30U);
  const qb::Host policy = budget.confine(qb::Host());
  CHECK(exact_cuts(policy, source).bins(0) == 256);
  CHECK(source.passes == 4);
  CHECK_REFUSED(exact_cuts(policy, changing(first, later, 3)), qb::DataError,
                "other weights, groups or labels on a later pass");
  CHECK_REFUSED(exact_cuts(policy, changing<true>(first, later, 3)), qb::DataError,
                "other values or weights on a later pass");
}

TEST_CASE("exact mode needs no further passes over columns that the sketch holds whole") {
  const std::vector<double> values = samples::column(samples::Shape::zipf, 50'000, 1);
  const std::vector<double> no_weights;
  const Weighted batch = in_parts(values, 1, no_weights, 1).front();
  auto source = changing(batch, batch);
  check_rule(Truth(values, 1), exact_cuts(qb::Host(), source, {.max_bin = 50}));
  CHECK(source.passes == 2);
}
