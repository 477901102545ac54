// Each feature's own special values, missing values and cap on categories.

#include <list>
#include <map>
#include <random>
#include <string_view>
#include <thread>

#include "table.hpp"

using namespace testing;
using cases::column, cases::rising, cases::under;

namespace {

using Words = std::vector<std::string>;

/// Each cell's bin under a cap: the heaviest categories in order, with ties to the lower, and then all others.
template <class T>
Bins pooled_bins(const std::vector<T>& cells, const std::vector<double>& weights, std::size_t cap, const T& missing) {
  std::map<T, long double> totals;
  for (std::size_t row = 0; row < cells.size(); ++row) totals[cells[row]] += weights[row];
  totals.erase(missing);
  std::vector<T> kept;
  kept.reserve(totals.size());
  for (const auto& entry : totals) kept.push_back(entry.first);
  std::ranges::stable_sort(kept, std::greater(), [&](const T& category) { return totals[category]; });
  if (kept.size() > cap) kept.resize(cap - 1);
  std::ranges::sort(kept);
  Bins bins;
  for (const T& cell : cells)
    bins.push_back(cell == missing ? M : static_cast<std::uint32_t>(std::ranges::find(kept, cell) - kept.begin()));
  return bins;
}

/// A score in which -1 is missing and 500 special, a count in which -1 is a number, and a code with a cap.
struct Loans {
  static constexpr std::size_t cols = 3;

  Loans(std::size_t its_rows, std::uint64_t seed) : rows(its_rows) {
    std::mt19937_64 random(seed);
    for (std::size_t row = 0; row < rows; ++row) {
      scores.push_back(random() % 5 == 0 ? -1 : static_cast<int>(random() % 900));
      codes.push_back(static_cast<int>(random() % 30 * (random() % 30) / 20) - 3);
      cells.insert(cells.end(), {scores.back(), static_cast<int>(random() % 3) - 1, codes.back()});
      weights.push_back(static_cast<double>(random() % 4) * (codes.back() > 25 ? 40 : 0.25));
    }
  }

  [[nodiscard]] static qb::Options options() {
    return {.categorical = {2},
            .per_feature = {{.feature = 0, .max_bin = 12, .special = {500}, .missing = {-1}},
                            {.feature = 2, .missing = {4}, .max_categories = 9}}};
  }

  [[nodiscard]] auto part(std::size_t first, std::size_t last) const {
    return qb::dense(cells.data() + first * cols, last - first, cols)
        .with_weights(std::span(weights).subspan(first, last - first));
  }

  /// What the settings ask, given the score's cuts.
  [[nodiscard]] Bins bins(const qb::Cuts& cuts) const {
    const std::vector<double> edges = cuts.values<double>(0);
    const auto special = std::ranges::find(edges, 500);
    REQUIRE(edges.end() - special > 1);
    CHECK((edges.size() < 12 && special[1] <= 501));
    CHECK(cuts.stats(0).minimum.as<int>() >= 0);
    const Bins pooled = pooled_bins(codes, weights, 9, 4);
    Bins all;
    for (std::size_t row = 0; row < rows; ++row) {
      const auto below = static_cast<std::uint32_t>(std::ranges::upper_bound(edges, scores[row]) - edges.begin());
      all.insert(all.end(),
                 {scores[row] == -1 ? M : below, static_cast<std::uint32_t>(cells[row * cols + 1] + 1), pooled[row]});
    }
    return all;
  }

  std::size_t rows;
  std::vector<int> cells;
  std::vector<int> scores;
  std::vector<int> codes;
  std::vector<double> weights;
};

/// Rows without their zeros.
struct Compressed {
  explicit Compressed(const Loans& table) {
    for (std::size_t cell = 0; cell < table.cells.size(); ++cell) {
      if (table.cells[cell] != 0) {
        indices.push_back(static_cast<int>(cell % Loans::cols));
        values.push_back(table.cells[cell]);
      }
      if ((cell + 1) % Loans::cols == 0) offsets.push_back(indices.size());
    }
  }

  std::vector<std::size_t> offsets{0};
  std::vector<int> indices;
  std::vector<int> values;
};

}  // namespace

TEST_CASE_TEMPLATE("settings hold for dense, batched and sparse tables, with and without exact mode", P, POLICIES) {
  const P policy = make_policy<P>();
  for (const std::size_t rows : {700U, 20'000U}) {
    const Loans table(rows, rows);
    const Compressed sparse(table);
    for (const bool exact : {false, true}) {
      qb::Options options = Loans::options();
      options.exact = exact;
      const auto whole = cases::table<P>(table.cells, Loans::cols, options, table.weights);
      CHECK((bins_of(whole) == table.bins(whole.cuts())));
      CHECK(whole.cuts().stats(0).present == rows - static_cast<std::size_t>(std::ranges::count(table.scores, -1)));

      // A list is not stable, so its passes are compared.
      const std::list batches{table.part(0, 3), table.part(3, 301), table.part(301, rows)};
      const auto batched = qb::quantize(policy, batches, options);
      CHECK((bins_of(batched) == table.bins(batched.cuts())));

      options.absent = qb::Absent::zero;
      const auto offsets = place(policy, sparse.offsets);
      const auto indices = place(policy, sparse.indices);
      const auto values = place(policy, sparse.values);
      const auto weights = place(policy, table.weights);
      const auto part = [&](std::size_t first, std::size_t count) {
        return resident(policy,
                        qb::csr(offsets.span().subspan(first, count + 1), indices.span(), values.span(), Loans::cols)
                            .with_weights(weights.span().subspan(first, count)));
      };
      const auto compressed = qb::quantize(policy, std::list{part(0, 123), part(123, rows - 123)}, options);
      CHECK((bins_of(compressed) == table.bins(compressed.cuts())));
      if (exact) CHECK((bins_of(batched) == bins_of(whole) && bins_of(compressed) == bins_of(whole)));
    }
  }
}

TEST_CASE_TEMPLATE("settings hold across workers, through stored sketches, and under stored cuts", P, POLICIES) {
  const Loans table(6000, 1);
  std::vector<std::optional<qb::Cuts>> found(3);
  {
    std::vector<std::jthread> threads;
    for (const qb::ThreadCommunicator& world : qb::ThreadCommunicator::group(3)) {
      threads.emplace_back([&, world] {
        const auto rank = static_cast<std::size_t>(world.rank());
        CHECK_NOTHROW(found[rank] = qb::quantize(make_policy<P>(), table.part(2000 * rank, 2000 * rank + 2000), world,
                                                 Loans::options())
                                        .cuts());
      });
    }
  }
  const auto stored = qb::to_bytes(qb::sketch(table.part(0, 100), Loans::options()).snapshot());
  CHECK((qb::to_bytes(qb::sketch_from_bytes(stored)) == stored));
  qb::Sketch<P> resumed(make_policy<P>(), qb::sketch_from_bytes(stored));
  resumed.merge(qb::sketch(table.part(100, 6000), Loans::options()));
  found.emplace_back(qb::make_cuts(resumed));
  for (const std::optional<qb::Cuts>& made : found) {
    const qb::Cuts cuts = qb::cuts_from_bytes(qb::to_bytes(made.value()));
    CHECK((cuts == *made));
    const Bins expected = table.bins(cuts);
    CHECK((bins_of(under<P>(cuts, table.cells)) == expected));
    Bins live(expected.size());
    for (std::size_t cell = 0; cell < live.size(); cell += Loans::cols)
      cuts.view().bin_row(&table.cells[cell], &live[cell]);
    CHECK((live == expected));
  }
  CHECK_REFUSED(resumed.merge(qb::sketch(table.part(0, 9), {.categorical = {2}})), qb::UsageError,
                "per-feature options");
}

TEST_CASE("new hessians move the cuts, and leave the settings and the pooled categories") {
  const Loans table(3000, 2);
  std::vector<double> hessians;
  hessians.reserve(table.rows);
  for (const int code : table.codes) hessians.push_back(code < 0 ? 1000 : 1);
  const qb::SortedColumns sorted(table.part(0, 3000), Loans::options());
  for (const qb::Cuts& cuts :
       {qb::resketch(sorted, hessians), qb::resketch(table.part(0, 3000), hessians, Loans::options())}) {
    CHECK((bins_of(under<qb::Host>(cuts, table.cells)) == table.bins(cuts)));
  }
  const qb::PagedMatrix spilled(table.part(0, 3000), {}, Loans::options());
  CHECK(spilled.column_pages()[0]->column(0).rows.size() ==
        3000 - static_cast<std::size_t>(std::ranges::count(table.scores, -1)));
}

TEST_CASE_TEMPLATE("a special value is alone in a bin, within max_bin, whether or not the data holds it", P, POLICIES) {
  const qb::Options options{.per_feature = {{.max_bin = 8, .forced_cuts = {20}, .special = {50.5, 999}}}};
  const qb::Cuts cuts = column<P>(rising(1, 90), options).cuts();
  CHECK(cuts.values<double>(0) ==
        std::vector<double>{20, 31, 50.5, std::nextafter(50.5, 99), 61, 999, std::nextafter(999.0, 1000)});

  // Neighbours among integers share their cuts, and on floats the nearest float is meant.
  CHECK(column<P, int>({5, 6, 7}, {.per_feature = {{.max_bin = 4, .special = {-9, -8}}}})
            .cuts()
            .template values<int>(0) == std::vector{-9, -8, -7});
  const qb::Cuts floats =
      column<P, float>({0.05F, 0.1F, 0.2F, 0.3F}, {.per_feature = {{.max_bin = 3, .special = {0.1}}}}).cuts();
  CHECK(floats.values<float>(0) == std::vector{0.1F, std::nextafter(0.1F, 1.0F)});
  CHECK(bins_of(under<P>(column<P, int>({1, 2, 3}, {.per_feature = {{.special = {2.5}}}}).cuts(), {2, 2.5, 2.75, 3})) ==
        Bins{1, 2, 3, 4});
  CHECK(column<P>({cases::nan}, {.per_feature = {{.special = {7}}}}).cuts().bin(0, 7) == 1);
}

TEST_CASE_TEMPLATE("a cap keeps the heaviest categories, and the rest share a bin with unseen ones", P, POLICIES) {
  const qb::Options capped{.categorical = {0}, .max_categories = 3};
  const qb::Cuts cuts = column<P, int>({9, 9, 9, 4, 4, 7, 7, 1}, capped).cuts();
  CHECK((cuts.pooled(0) && cuts.values<int>(0) == std::vector{4, 9, 7}));
  const auto later = under<P>(cuts, {1, 4, 4.5, 7, 9, 1e300, cases::nan}, {.unseen = qb::Unseen::error});
  CHECK(bins_of(later) == Bins{2, 0, 2, 2, 1, 2, M});
  CHECK(later.unseen() == 0);
  CHECK(qb::to_values<float>(later.to(qb::Host()))[0] == 7);

  const qb::Cuts few = column<P, int>({9, 4, 7}, capped).cuts();
  CHECK((!few.pooled(0) && few.bin(0, 5) == M && !few.same_bins(cuts)));
  const qb::Options spared{.categorical = {0}, .per_feature = {{.special = {2}, .max_categories = 3}}};
  CHECK(bins_of(column<P, int>({9, 9, 4, 7}, spared)) == Bins{1, 1, 2, 2});

  // Summed in this order in one double, the small weights would be lost.
  const std::vector<double> weights{1, 0x1p-53, 0x1p-53, 1, 0.5};
  CHECK(bins_of(column<P, int>({8, 8, 8, 3, 5}, {.categorical = {0}, .max_categories = 2}, weights)) ==
        Bins{0, 0, 0, 1, 1});
}

TEST_CASE_TEMPLATE("text takes a cap, special words and missing words, plain or in a dictionary", P, POLICIES) {
  const Loans table(5000, 3);
  Words towns;
  Words dictionary;
  std::vector<int> codes;
  for (const int code : table.codes) towns.push_back(code == 4 ? "n/k" : "town " + std::to_string(code));
  for (const int code : table.codes) codes.push_back(code + 3);
  for (int code = -3; code < 50; ++code) dictionary.push_back(code == 4 ? "n/k" : "town " + std::to_string(code));
  const Bins expected = pooled_bins<std::string>(towns, table.weights, 20, "n/k");
  qb::Columns plain;
  qb::Columns coded;
  plain.add(towns);
  coded.add_dictionary(codes, dictionary);
  for (const qb::Columns* columns : {&plain, &coded}) {
    qb::Options options{.per_feature = {{.max_categories = 20, .missing_words = {"n/k"}}}};
    const auto page = qb::quantize(make_policy<P>(), columns->batch().with_weights(table.weights), options);
    CHECK((bins_of(page) == expected));
    const qb::Cuts cuts = qb::cuts_from_bytes(qb::to_bytes(page.cuts()));
    CHECK((bins_of(qb::quantize(make_policy<P>(), *columns, cuts, {.unseen = qb::Unseen::error})) == expected));
    CHECK((cuts.bin(0, std::string_view("elsewhere")) == 19 && cuts.bin(0, std::string_view("n/k")) == M));
    options.per_feature[0].special_words = {"Aa"};
    CHECK(qb::quantize(*columns, options).cuts().strings(0).front() == "Aa");
  }
}

TEST_CASE_TEMPLATE("each column of a wide table gets the bins that it would alone, whatever its settings", P,
                   POLICIES) {
  constexpr std::size_t rows = 90;
  constexpr std::size_t cols = 3001;  // Enough for several threads.
  const std::vector<qb::FeatureOptions> kinds{{},
                                              {.missing = {3}},
                                              {.missing = {4}},
                                              {.special = {5}},
                                              {.forced_cuts = {2.5, 1000}},
                                              {.special = {200}, .max_categories = 9},
                                              {.max_categories = 60},
                                              {},
                                              {.missing = {3}}};
  const auto is_categorical = [](std::size_t kind) { return kind >= 5; };
  std::mt19937 random(5);
  std::vector<double> cells(rows * cols);
  for (std::size_t i = 0; i < cells.size(); ++i)
    cells[i] = i % cols % 50 == 49 ? cases::nan : static_cast<double>(random() % (i % cols % 41 + 6));
  qb::Options options{.max_bin = 16, .max_categories = 12};
  for (std::size_t col = 0; col < cols; ++col) {
    const std::size_t kind = col % kinds.size();
    if (kinds[kind] != qb::FeatureOptions()) options.per_feature.emplace_back(kinds[kind]).feature = col;
    if (is_categorical(kind)) options.categorical.push_back(col);
  }
  const auto wide = cases::table<P>(cells, cols, options);
  const Bins bins = bins_of(wide);
  for (std::size_t col = 0; col < cols; col += 19) {
    INFO("column ", col);
    std::vector<double> own;
    Bins own_bins;
    for (std::size_t at = col; at < cells.size(); at += cols) {
      own.push_back(cells[at]);
      own_bins.push_back(bins[at]);
    }
    qb::Options alone{.max_bin = 16, .per_feature = {kinds[col % kinds.size()]}, .max_categories = 12};
    if (is_categorical(col % kinds.size())) alone.categorical = {0};
    const auto narrow = column<qb::Host>(own, alone);
    CHECK(wide.cuts().values(col) == narrow.cuts().values(0));
    CHECK(wide.cuts().pooled(col) == narrow.cuts().pooled(0));
    CHECK((own_bins == bins_of(narrow)));
  }
}

TEST_CASE("settings follow their features in a wide sparse table, and when a sketch is reordered") {
  const std::vector offsets{0, 2, 4, 5, 6};
  const std::vector indices{5, 90'000, 5, 90'000, 90'000, 90'000};
  const std::vector<float> values{-1, 3, 2, 3, 8, 6};
  const qb::Options options{.categorical = {90'000},
                            .per_feature = {{.feature = 5, .missing = {-1}}, {.feature = 70, .missing = {1}}},
                            .max_categories = 2};
  const auto snapshot =
      qb::sketch_from_bytes(qb::to_bytes(qb::sketch(qb::csr(offsets, indices, values, 100'000), options).snapshot()));
  const qb::Cuts cuts = qb::cuts_from_bytes(qb::to_bytes(qb::make_cuts(qb::Sketch(qb::Host(), snapshot))));
  CHECK(Bins{cuts.bin(5, -1), cuts.bin(6, -1), cuts.bin(70, 1), cuts.bin(90'000, 3), cuts.bin(90'000, 8)} ==
        Bins{M, 0, M, 0, 1});

  const Loans table(500, 4);
  auto sketch = qb::sketch(table.part(0, 500), Loans::options());
  const qb::Cuts turned =
      qb::make_cuts(qb::Sketch(qb::Host(), sketch.snapshot().reordered(std::vector<std::uint64_t>{2, 0, 1})));
  CHECK((turned.values(0) == qb::make_cuts(sketch).values(2) && turned.bin(1, -1) == M));
}

TEST_CASE("settings that cannot hold are refused by name") {
  const auto with = [](qb::FeatureOptions own, qb::Options options = {}) {
    options.per_feature = {std::move(own)};
    return column<qb::Host>({1, 2, 3}, options);
  };
  CHECK_REFUSED(with({.max_bin = 4, .special = {1, 5}}), qb::UsageError, "4 forced cuts with those on either side");
  CHECK_REFUSED(with({.special = {1}, .missing = {1.0}}), qb::UsageError, "1 is both special and missing");
  CHECK_REFUSED(with({.special = {cases::nan}}), qb::UsageError, "special value of feature 0 is NaN");
  CHECK_REFUSED(with({.special_words = {"x"}}), qb::UsageError, "holds no text");
  CHECK_REFUSED(with({.max_categories = 2}), qb::UsageError, "but is numeric");
  CHECK_REFUSED(with({.max_categories = 1}), qb::UsageError, "max_categories is 1");
  CHECK_REFUSED(with({.special = {1, 2}, .max_categories = 2}, {.categorical = {0}}), qb::UsageError,
                "too many for 2 bins");
  CHECK_REFUSED(with({.missing = {0}}, {.absent = qb::Absent::zero}), qb::UsageError, "while absent cells are zero");
  const std::vector offsets{0, 1};
  const std::vector indices{0};
  const std::vector<std::int64_t> large{(std::int64_t{1} << 60U) + 1};
  CHECK_REFUSED(qb::quantize(qb::csr(offsets, indices, large, 1), {.per_feature = {{.missing = {-1}}}}), qb::DataError,
                "no double holds");
}

TEST_CASE_TEMPLATE("a forced cut or special value that the rule also chose costs no bin", P, POLICIES) {
  const std::vector<double> lost = cases::joined(cases::rising(0, 999), {500.5});
  for (const bool exact : {false, true}) {
    const auto page = cases::column<P>(lost, {.max_bin = 6, .per_feature = {{.special = {500.5}}}, .exact = exact});
    const cases::Counts counts = cases::counts_of(page);
    CHECK((counts.size() == 6 && counts[page.cuts().bin(0, 500.5)] == 1 && std::ranges::count(counts, 0) == 0));

    const qb::Options few{.max_bin = 6, .per_feature = {{.special = {3}}}, .exact = exact};
    CHECK(bins_of(cases::column<P>(std::vector{0, 1, 2, 3, 4, 5}, few)) == Bins{0, 1, 2, 3, 4, 5});

    std::vector<int> many(40'000);  // Half are zero, which is heavy, so the rule cuts on both sides of it.
    for (std::size_t row = 0; row < many.size(); row += 2)
      many[row] = static_cast<int>(row * 7919 % 30'011) % 9001 - 3000;
    many[0] = 1;
    const qb::Options options{.max_bin = 20, .per_feature = {{.special = {0}}}, .exact = exact};
    const cases::Counts of_many = cases::counts_of(cases::column<P>(many, options));
    CHECK((of_many.size() == 20 && std::ranges::count(of_many, 0) == 0));
    const qb::SortedColumns sorted(qb::dense(many, many.size(), 1),
                                   {.max_bin = 20, .per_feature = options.per_feature});
    const std::vector<float> hessians(many.size(), 1);
    CHECK(qb::resketch(sorted, hessians).bins(0) == 20);
  }
}
