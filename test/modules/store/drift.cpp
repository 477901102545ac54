// The population stability index: its value on small tables worked by hand, and that it neither invents nor misses
// drift.

#include "tables.hpp"

using namespace testing;

namespace {

using Column = std::vector<double>;

/// One group's part of the index, from its shares of the two tables.
double part(double p, double q) { return (q - p) * std::log(q / p); }

qb::BinCounts counts_under(const Column& values, const qb::Cuts& cuts) {
  return qb::count_bins(qb::dense(values, values.size(), 1), cuts);
}

double psi_of(const Column& before, const Column& now, const qb::Options& options = {},
              std::optional<std::uint32_t> groups = {}) {
  const auto reference = qb::quantize(qb::dense(before, before.size(), 1), options);
  return qb::population_stability(qb::count_bins(reference), counts_under(now, reference.cuts()), groups).front();
}

/// `copies` of each whole number from `first` up to, and without, `last`.
Column each_of(int first, int last, int copies = 1) {
  Column values;
  for (int value = first; value < last; ++value) values.insert(values.end(), copies, value);
  return values;
}

Column operator+(Column first, const Column& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Column normals(std::size_t rows, std::uint64_t seed) { return samples::column(samples::Shape::normal, rows, seed); }

}  // namespace

TEST_CASE("the index is over deciles, another number of groups, or every bin") {
  const Column before = each_of(0, 100, 10);
  const Column now = before + each_of(0, 5, 200);
  CHECK(psi_of(before, now) == doctest::Approx(part(0.1, 0.55) + 9 * part(0.1, 0.05)));
  CHECK(psi_of(before, now, {}, 4) == doctest::Approx(part(0.25, 0.625) + 3 * part(0.25, 0.125)));
  CHECK(psi_of(before, now, {}, 0) == doctest::Approx(5 * part(0.01, 0.105) + 95 * part(0.01, 0.005)));
  CHECK(psi_of(before, now, {}, 1000) == psi_of(before, now, {}, 0));
  CHECK(psi_of(before, now, {}, 1) == 0);
  CHECK(psi_of(before, before) == 0);
}

TEST_CASE("small tables get fewer groups unless a number is given") {
  const Column before = each_of(0, 40);
  const Column now = before + each_of(0, 4, 10);
  CHECK(psi_of(before, now) == doctest::Approx(part(0.5, 0.75) + part(0.5, 0.25)));
  CHECK(psi_of(before, now, {}, 10) == doctest::Approx(part(0.1, 0.55) + 9 * part(0.1, 0.05)));
}

TEST_CASE("categories are the nine heaviest and the rest, with missing and unseen apart") {
  const Column before = each_of(0, 11, 10) + each_of(11, 20, 90) + Column(80, NAN);
  // The light categories become one of them, which the rest's group does not show.
  const Column now = Column(110, 3) + each_of(11, 19, 90) + Column(20, 19) + Column(50, 77) + Column(100, NAN);
  CHECK(psi_of(before, now, {.categorical = {0}}) ==
        doctest::Approx(part(0.09, 0.02) + part(0.0005, 0.05) + part(0.08, 0.1)));
}

TEST_CASE("an empty group counts as half a row, but as no more than the other table's share") {
  const Column flags = each_of(0, 2, 500);
  CHECK(psi_of(flags, Column(10, 0)) == doctest::Approx(part(0.5, 1) + part(0.5, 0.05)));
  CHECK(psi_of(flags + Column{NAN}, each_of(0, 2, 5)) == doctest::Approx(2 * part(500 / 1001.0, 0.5)));
}

TEST_CASE("samples of one source have not drifted") {
  for (std::uint64_t seed = 1; seed <= 10; ++seed) {
    CHECK(psi_of(normals(20'000, seed), normals(2000, 100 + seed), {.max_bin = 255}) < 0.02);
    CHECK(psi_of(normals(2000, seed), normals(20'000, 100 + seed)) < 0.02);
  }
  for (const auto& [m, n] : {std::pair{60, 60}, {200, 200}, {50, 5000}, {5000, 50}}) {
    double sum = 0;
    for (std::uint64_t seed = 1; seed <= 40; ++seed) sum += psi_of(normals(m, seed), normals(n, 100 + seed));
    CHECK_MESSAGE(sum / 40 < 0.07, m, " and ", n, " rows");
  }
  // Identifiers are all unseen in the next sample.
  CHECK(psi_of(each_of(0, 1000), each_of(1000, 2000), {.categorical = {0}}) < 0.02);
}

TEST_CASE("values beyond the range are drift, though they share a bin with those at its end") {
  // Two of the 500 could be beyond the range by chance, and stay in the bin.
  CHECK(psi_of(Column(500, 0), each_of(10, 510)) == doctest::Approx(part(1, 0.004) + part(0.001, 0.996)));
  CHECK(psi_of(Column(500, 0), each_of(-510, -10)) == psi_of(Column(500, 0), each_of(10, 510)));
  CHECK(psi_of({0, 0}, {5, 5}) > 0.25);
  const Column capped = each_of(0, 100, 5) + Column(500, 100);
  CHECK(psi_of(capped, each_of(0, 100, 5) + each_of(101, 601)) > 1);
  // Forced cuts put bins beyond the range.
  const qb::Options forced{.per_feature = {{.feature = 0, .forced_cuts = {200, 300}}}};
  CHECK(psi_of(capped, each_of(0, 100, 5) + each_of(101, 601), forced) > 1);
}

TEST_CASE("the rare values of a column of zeros get all the other groups") {
  const Column before = Column(9100, 0) + each_of(1, 91, 10);
  const Column now = Column(9100, 0) + each_of(81, 91, 90);
  CHECK(psi_of(before, now) == doctest::Approx(8 * part(0.01, 0.00005) + part(0.01, 0.09)));
}

TEST_CASE("a reference under other cuts is compared by its own rows") {
  const Column old = normals(5000, 1);
  const qb::Cuts cuts = qb::quantize(qb::dense(old, old.size(), 1)).cuts();
  const auto moved = [&](std::uint64_t seed, double by) {
    Column values = normals(5000, seed);
    for (double& value : values) value += by;
    return qb::count_bins(qb::quantize(qb::dense(values, values.size(), 1), cuts));
  };
  CHECK(moved(2, 3).above.front() > 500);
  CHECK(qb::population_stability(moved(2, 3), moved(3, 3)).front() < 0.02);
  CHECK(qb::population_stability(moved(2, 3), moved(3, 4)).front() > 0.25);
  CHECK(qb::population_stability(counts_under(Column(500, -1), cuts), counts_under(Column(500, 1), cuts)).front() > 1);
}

TEST_CASE("what one table does not record is not held against the other") {
  const std::vector<int> first{1, 7, 0, 2, 8, 5};
  const std::vector<int> later{9, 9, 9, 1, 7, 0, 0, 9, 5};
  const qb::Cuts cuts = qb::quantize(qb::dense(first, 2, 3), {.categorical = {1, 2}}).cuts();
  const auto whole = qb::quantize_matrix(qb::dense(later, 3, 3), cuts);
  const qb::BinCounts copy = qb::count_bins(whole.subset(std::vector<std::uint64_t>{2, 1, 0}));
  CHECK((!copy.unseen_apart && copy.below.empty() && copy.above.empty()));
  CHECK(qb::population_stability(qb::count_bins(whole), copy) == Column{0, 0, 0});
}

TEST_CASE("tables that cannot be compared are refused") {
  const Column zeros(4, 0);
  const qb::BinCounts before = qb::count_bins(qb::quantize(qb::dense(zeros, 4, 1)));
  const auto on_own_cuts = [](const Column& values) { return qb::count_bins(qb::quantize(qb::dense(values, 4, 1))); };
  CHECK_REFUSED(qb::population_stability(before, on_own_cuts({1, 2, 3, 4})), qb::UsageError, "different cuts");
  CHECK_REFUSED(qb::population_stability(before, on_own_cuts({5, 5, 5, 5})), qb::UsageError,
                "other ranges of feature 0");
  CHECK_REFUSED(qb::population_stability(before, counts_under({}, before.cuts)), qb::DataError, "no rows");
  qb::BinCounts short_of_one = before;
  short_of_one.above.clear();
  CHECK_REFUSED(qb::population_stability(before, short_of_one), qb::UsageError, "do not match their cuts");
}
