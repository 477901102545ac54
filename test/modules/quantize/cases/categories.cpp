// Categorical features, missing values and the user's own cuts.

#include <string_view>

#include "table.hpp"

using namespace testing;
using cases::column, cases::rising, cases::table, cases::under;

namespace {

using Strings = std::vector<std::string>;
using Numbers = std::vector<double>;

}  // namespace

TEST_CASE_TEMPLATE("dictionaries are matched by value, not by code", P, POLICIES) {
  const std::vector<std::int8_t> codes{0, 1};
  const Strings first{"oak", "elm"};
  const Strings second{"elm", "fir"};
  std::vector<qb::Columns> batches(2);
  batches[0].add_dictionary(codes, first);
  batches[1].add_dictionary(codes, second);
  const auto page = qb::quantize(make_policy<P>(), batches);
  CHECK(std::ranges::equal(page.cuts().strings(0), Strings{"elm", "fir", "oak"}));
  CHECK(bins_of(page) == Bins{2, 0, 0, 1});
}

TEST_CASE_TEMPLATE("a long column's categories get the bins that they get one at a time", P, POLICIES) {
  const auto check = []<class Made, class Given>(const std::vector<Made>& categories, Given, std::uint32_t cap) {
    const qb::Cuts cuts = column<P>(categories, {.missing = {77}, .categorical = {0}, .max_categories = cap}).cuts();
    std::vector<Given> others{
        0, 1, 2, 3, 4, 9, 10, 77, 5000, std::numeric_limits<Given>::max(), static_cast<Given>(-3)};
    if constexpr (std::is_floating_point_v<Given>) {
      others.insert(others.end(), {-0.0F, 2.5F, std::nextafter(Given{3}, Given{4}),
                                   std::numeric_limits<Given>::denorm_min(), std::numeric_limits<Given>::quiet_NaN()});
    }
    std::vector<Given> cells(9001);
    Bins expected;
    std::uint64_t unseen = 0;
    for (std::size_t row = 0; row < cells.size(); ++row) {
      // The first rows have no missing cell.
      const Given cell = cells[row] = others[row % (row < 4000 ? 7 : others.size())];
      expected.push_back(cuts.bin(0, cell));
      unseen += expected.back() == M && cell != 77 && !std::isnan(cell) ? 1 : 0;
    }
    const auto page = qb::quantize(make_policy<P>(), qb::dense(cells, cells.size(), 1), cuts);
    CHECK(bins_of(page) == expected);
    CHECK(page.unseen() == unseen);
  };
  for (const std::uint32_t cap : {0, 3}) {
    const auto check_types = [&](const auto& categories) {
      check(categories, 0.0F, cap);
      check(categories, 0.0, cap);
      check(categories, std::int32_t{0}, cap);
      check(categories, std::uint64_t{0}, cap);
    };
    check_types(std::vector<float>{0, 2, 3, 3, 9, 9});
    check_types(std::vector<std::int64_t>{1, 3, 9, 9, 10});
    check_types(std::vector<double>{-3, 2, 2.5, 2.5, 5000});
  }
}

TEST_CASE("threads that share a column of text find every string") {
  constexpr std::size_t rows = 70'000;
  Strings words;
  std::vector<std::int32_t> codes;
  Strings cells;
  for (std::size_t i = 0; i < 3000; ++i) words.push_back(std::string(i % 40, 'x') + std::to_string(i));
  // New words keep coming to the end, and the last thousand are never used.
  for (std::size_t row = 0; row < rows; ++row) codes.push_back(static_cast<int>(row % 2 == 0 ? row % 50 : row / 35));
  for (const std::int32_t code : codes) cells.push_back(words[code]);
  Strings used(words.begin(), words.begin() + 2000);
  std::ranges::sort(used);
  Bins expected;
  for (const std::string& cell : cells)
    expected.insert(expected.end(), 2, std::ranges::lower_bound(used, cell) - used.begin());
  qb::Columns both;
  both.add(cells);
  both.add_dictionary(codes, words);
  for (const unsigned threads : {1, 7}) {
    const auto page = qb::quantize(qb::Host::with_threads(threads), both);
    CHECK(std::ranges::equal(page.cuts().strings(0), used));
    CHECK(std::ranges::equal(page.cuts().strings(1), used));
    CHECK((bins_of(page) == expected));
    CHECK(page.cuts().bin(1, words.back()) == M);
  }
}

TEST_CASE("a feature is found by its name") {
  const Strings names{"age", "", "income", "age"};
  const Numbers row{1, 2, 3, 4};
  const qb::Cuts cuts = qb::quantize(qb::dense(row, 1, 4).with_names(names)).cuts();
  CHECK(cuts.feature_named("income") == 2);
  CHECK(cuts.feature_named("age") == 0);
  CHECK_REFUSED(cuts.feature_named("Age"), qb::UsageError, "no feature is named \"Age\"");
  CHECK_REFUSED(qb::quantize(qb::dense(row, 1, 4)).cuts().feature_named("age"), qb::UsageError, "no feature is named");
}

TEST_CASE_TEMPLATE("sparse codes take a bin each and little memory", P, POLICIES) {
  const std::vector<std::int32_t> codes{3'000'000, 2, 9};
  const auto page = column<P>(codes, {.categorical = {0}});
  CHECK(bins_of(page) == Bins{2, 0, 1});
  CHECK(page.cuts().total_bins() == 3);
  const auto peak_with = [](const std::vector<std::int32_t>& its_codes) {
    Watched<P> watched;
    CHECK(qb::quantize(watched.policy, qb::dense(its_codes, 3, 1), {.categorical = {0}}).rows() == 3);
    return watched.memory.peak;
  };
  CHECK(peak_with(codes) == peak_with({2, 0, 1}));
  CHECK((P::space == qb::MemorySpace::device || peak_with(codes) < 300'000));
}

TEST_CASE_TEMPLATE("every category has a bin, at any weight and whatever max_bin", P, POLICIES) {
  const auto small = column<P, int>({7, -3, 7, 40}, {.max_bin = 2, .categorical = {0}}, {1, 0, 1, 0});
  CHECK(small.cuts().kind(0) == qb::FeatureKind::categorical);
  CHECK(small.cuts().template values<int>(0) == std::vector{-3, 7, 40});
  CHECK(bins_of(small) == Bins{1, 0, 1, 2});
  const std::vector<std::uint64_t> many = samples::permutation(70'000, 1);
  CHECK(std::ranges::equal(bins_of(column<P>(many, {.categorical = {0}})), many));
}

TEST_CASE_TEMPLATE("an unseen category is missing and counted, or an error", P, POLICIES) {
  const qb::Cuts cuts = table<P, int>({0, 10, 1, 20, 2, 30}, 2, {.missing = {-1}, .categorical = {1}}).cuts();
  const std::vector<int> later{5, 20, 5, -1, 5, 25, 5, 5, 5, 31};
  const auto page = under<P>(cuts, later);
  CHECK(bins_of(page) == Bins{2, 1, 2, M, 2, M, 2, M, 2, M});
  CHECK(page.unseen() == 3);
  const qb::PackOptions strict{.unseen = qb::Unseen::error};
  CHECK_REFUSED(under<P>(cuts, later, strict), qb::DataError, "feature 1, row 2: the cuts have no category 25");
  CHECK(bins_of(under<P>(cuts, {0, 20.0, 0, 20.5})) == Bins{0, 1, 0, M});
}

TEST_CASE_TEMPLATE("strings are ordered by bytes; an unseen one is missing and counted, or an error", P, POLICIES) {
  const P policy = make_policy<P>();
  const Strings known{"b", "", "\xc3\xa9", "B", std::string("b\0c", 3)};
  qb::Columns train;
  train.add(known, {.name = "tree"});
  const auto first = qb::quantize(policy, train, {.missing = {0, 1}});
  CHECK(bins_of(first) == Bins{2, 0, 4, 1, 3});
  const std::vector<std::string_view> later{"B", "yew", "skipped", "yew"};
  const std::vector<std::uint8_t> present{0b1011};
  qb::Columns test;
  test.add(later, {.name = "tree", .validity = present});
  const auto page = qb::quantize(policy, test, first.cuts());
  CHECK(bins_of(page) == Bins{1, M, M, M});
  CHECK(page.unseen() == 2);
  CHECK_REFUSED(qb::quantize(policy, test, first.cuts(), {.unseen = qb::Unseen::error}), qb::DataError,
                "feature 0 (\"tree\"), row 1: the cuts have no category \"yew\"");
  CHECK_REFUSED(under<P>(first.cuts(), {1.0}), qb::DataError, "holds numbers here, but text");
}

TEST_CASE_TEMPLATE("several missing values apply to every type and travel with the cuts", P, POLICIES) {
  const qb::Options options{.missing = {-999, 0.1, 255}};
  const auto page = column<P, float>({-999, 0.1F, 1, 255, 2}, options);
  CHECK(bins_of(page) == Bins{M, M, 0, M, 1});
  CHECK(bins_of(column<P, std::uint8_t>({0, 255, 25}, options)) == Bins{0, M, 1});
  CHECK(bins_of(under<P, std::int64_t>(page.cuts(), {-999, 0, 255, 256})) == Bins{M, 0, M, 1});
  CHECK(page.cuts().bin(0, -999) == M);
  const qb::Options too_many{.missing = std::vector<qb::Scalar>(17, 1)};
  CHECK_REFUSED(column<P>({1.0}, too_many), qb::UsageError, "17 missing values");
}

TEST_CASE_TEMPLATE("max_bin can be set for each feature", P, POLICIES) {
  const Numbers cells = rising(0, 299);
  const qb::Options options{.max_bin = 4, .per_feature = {{.feature = 2, .max_bin = 50}, {.feature = 0, .max_bin = 2}}};
  const qb::Cuts cuts = table<P>(cells, 3, options).cuts();
  const Truth truth(cells, 3);
  const Bins budgets{2, 4, 50};
  for (std::size_t f = 0; f < 3; ++f) CHECK(cuts_of(cuts, f) == oracle::Distribution(truth.column(f)).cuts(budgets[f]));
  CHECK_REFUSED(table<P>(cells, 2, options), qb::UsageError, "2");
}

TEST_CASE_TEMPLATE("forced cuts are kept, and take their bins from max_bin", P, POLICIES) {
  const qb::Options options{.max_bin = 4, .per_feature = {{.forced_cuts = {90.5, -7}}}};
  const auto page = column<P>(rising(1, 100), options);
  CHECK(page.cuts().template values<double>(0) == Numbers{-7, 51, 90.5});
  CHECK(cases::counts_of(page) == cases::Counts{0, 50, 40, 10});
  for (std::uint32_t bin = 0; bin < 4; ++bin)
    CHECK(page.cuts().bin(0, page.cuts().view().representative(0, bin)) == bin);
  CHECK(bins_of(column<P, int>({90, 91}, options)) == Bins{1, 2});
  const qb::Cuts at_missing = column<P>({1.0, 2.0}, {.missing = {999}, .per_feature = {{.forced_cuts = {999}}}}).cuts();
  CHECK(at_missing.bin(0, at_missing.view().representative(0, 2)) == 2);
  const qb::Options crowded{.max_bin = 2, .per_feature = options.per_feature};
  CHECK_REFUSED(column<P>({1.0}, crowded), qb::UsageError, "2 forced cuts");
}

TEST_CASE_TEMPLATE("cuts can be made from the user's own numbers", P, POLICIES) {
  const qb::Cuts cuts = qb::Cuts::from_values({{0, 2.5, 10}, {}}, {.missing = {-1}});
  CHECK(bins_of(under<P>(cuts, {-5, 1, 0, cases::nan, 2.4, -1, 2.5, 9, 11, -9})) == Bins{0, 0, 1, M, 1, M, 2, 0, 3, 0});
  CHECK(bins_of(under<P, int>(cuts, {2, 0, 3, 0})) == Bins{1, 0, 2, 0});
  using Lists = std::vector<std::vector<qb::Scalar>>;
  for (const Lists& bad : {Lists{{2, 1}}, Lists{{1, 1.0}}, Lists{{1, cases::nan}}}) {
    CHECK_REFUSED(qb::Cuts::from_values(bad), qb::DataError, "feature 0");
  }
}

TEST_CASE("a view of the cuts bins values, bounds bins and looks up categories") {
  const qb::Cuts cuts = table<qb::Host>({1, 30, 2, 10, 4, 20, 8, 10}, 2, {.missing = {-1}, .categorical = {1}}).cuts();
  const qb::CutsView view = cuts.view();
  const double infinity = std::numeric_limits<double>::infinity();
  const Numbers edges{-infinity, 2, 4, 8, infinity};
  for (std::uint32_t bin = 0; bin < 4; ++bin) {
    CHECK((view.bounds(0, bin).lower == edges[bin]));
    CHECK((view.bounds(0, bin).upper == edges[bin + 1]));
    CHECK(view.bin(0, edges[bin]) == bin);
    CHECK(view.bin(0, std::nextafter(edges[bin + 1], 0)) == bin);
  }
  CHECK(view.bin(0, infinity) == 3);
  CHECK(Bins{view.bin(0, cases::nan), view.bin(0, -1), cuts.bin(0, std::optional<int>())} == Bins{M, M, M});
  CHECK(Bins{view.bin(1, 10), view.bin(1, 30U), view.bin(1, 9), view.bin(1, 20.5), view.bin(1, 31)} ==
        Bins{0, 2, M, M, M});
  CHECK((view.representative(1, 1) == 20));
  const std::vector<float> row{5, 20};
  Bins bins(2);
  view.bin_row(row.data(), bins.data());
  CHECK(bins == Bins{2, 1});
  CHECK_REFUSED(cuts.bin(2, 1), qb::UsageError, "2");
}

TEST_CASE_TEMPLATE("a feature with more categories than a run has rows keeps every one, and its count", P, POLICIES) {
  constexpr std::size_t distinct = 400'000;
  std::vector<std::int64_t> codes;
  for (const std::uint64_t at : samples::permutation(3 * distinct, 1)) {
    codes.push_back(at % 1000 == 0 ? -1 : static_cast<std::int64_t>(at % distinct));
  }
  auto sketch = qb::sketch(make_policy<P>(), qb::dense(codes, codes.size(), 1), {.missing = {-1}, .categorical = {0}});
  CHECK(qb::make_cuts(sketch).bins(0) == distinct - distinct / 1000);
  const qb::SketchSnapshot snapshot = sketch.snapshot();
  CHECK(std::ranges::all_of(snapshot.summaries().of(0), [](const qb::SummaryEntry& entry) { return entry.wmin == 3; }));
}
