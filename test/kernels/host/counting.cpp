// Long columns, which are counted where that works and sorted where it does not. Many are made to defeat the count.

#include <hwy/contrib/sort/vqsort.h>
#include <hwy/targets.h>

#include <functional>
#include <list>
#include <map>
#include <quantbin/algebra/counting.hpp>
#include <quantbin/api/operations.hpp>
#include <quantbin/host/read/tile.hpp>
#include <quantbin/host/runtime/strings.hpp>
#include <quantbin/host/sketch/column_count.hpp>
#include <set>
#include <tuple>

#include "support/test.hpp"

using namespace testing;

namespace {

constexpr std::size_t table_rows = 132'000;
constexpr double infinity = std::numeric_limits<double>::infinity();

using Column = std::function<double(std::size_t row, double normal, std::uint64_t random)>;

const std::vector<Column>& ordinary_columns() {
  static const std::vector<Column> columns{
      [](auto, double x, auto) { return x; },
      [](auto, double x, auto) { return std::round(1000 * std::exp(x)) / 1000; },
      [](auto, double x, auto) { return std::floor(std::exp(2.5 * x)); },
      [](auto, double x, auto random) { return random % 3 == 0 ? 0.3 : x; },  // Imputed.
      [](auto, double x, auto random) { return random % 9 == 0 ? -999 : 1000 + x; },
      [](auto, double, auto random) { return static_cast<double>(random % 7); },
  };
  return columns;
}

const std::vector<Column>& hostile_columns() {
  static const std::vector<bool> is_sampled = [] {
    std::vector<bool> flags(table_rows);
    for (const bool retry : {false, true}) {
      const std::size_t draws = qb::host::ColumnCount::sample_size(table_rows, {{256, false}, 0.25}, retry);
      for (std::size_t i = 0; i < draws; ++i) flags[qb::detail::sample_row(i, draws, table_rows, nullptr)] = true;
    }
    return flags;
  }();
  static const std::vector<Column> columns{
      [](auto, double x, auto random) { return std::pow(1e3, random % 7) * (1 + x / 2000); },  // Far, narrow clusters.
      [](auto row, double x, auto) { return is_sampled[row] ? x : 5 + x / 1000; },
      [](auto row, double x, auto) { return is_sampled[row] ? 1 : x; },
      [](auto row, double x, auto) { return row < table_rows / 2 ? x : 3 + x / 100; },
      [](auto row, double x, auto) { return row < table_rows / 2 ? std::floor(x) : x; },
      [](auto row, double x, auto) { return row < table_rows / 3 ? std::nan("") : static_cast<double>(row) + 9 * x; },
      [](auto, double x, auto) { return x * 1e-41; },  // Denormal as floats.
      [](auto, double x, auto) { return x * 1e-310; },
      [](auto, double x, auto random) { return random % 5 == 0 ? std::copysign(infinity, x) : x * 1e37; },
      [](auto row, double, auto random) {
        return row % 1000 == 7 ? static_cast<double>(row) : random % 2 == 0 ? 0 : -0.0;
      },
      [](auto, double x, auto random) { return random % 2 == 0 ? x : std::round(40 * x) / 40; },
      [](auto, double x, auto random) { return random % 8 == 0 ? x : std::nan(""); },
  };
  return columns;
}

template <class T>
std::vector<T> table_of(const std::vector<Column>& columns) {
  static const std::vector<double> normals = samples::column(samples::Shape::normal, table_rows, 1);
  std::vector<T> cells(table_rows * columns.size());
  for (std::size_t at = 0; at < cells.size(); ++at) {
    const std::size_t row = at / columns.size();
    cells[at] = static_cast<T>(columns[at % columns.size()](row, normals[row], qb::detail::scramble(at)));
  }
  return cells;
}

template <class T>
auto batches_of(const std::vector<T>& cells, const std::vector<double>& weights, std::size_t batch_rows) {
  const std::size_t cols = cells.size() / table_rows;
  std::vector<decltype(qb::dense(cells.data(), table_rows, cols).with_weights(weights))> batches;
  for (std::size_t first = 0; first < table_rows; first += batch_rows) {
    const std::size_t count = std::min(batch_rows, table_rows - first);
    batches.push_back(
        qb::dense(cells.data() + first * cols, count, cols)
            .with_weights(weights.empty() ? std::span(weights) : std::span(weights).subspan(first, count)));
  }
  return batches;
}

/// A vector's batches are read together. These are read one at a time, as a reader's are.
template <class Batch>
std::list<Batch> one_by_one(const std::vector<Batch>& batches) {
  return {batches.begin(), batches.end()};
}

/// Checks the guarantee for the table whole and in batches, and that threads and instruction sets change nothing.
template <class T>
void check_table(const std::vector<Column>& columns, const std::vector<double>& weights,
                 std::initializer_list<std::size_t> batch_sizes) {
  const std::vector<T> cells = table_of<T>(columns);
  const Truth truth(cells, columns.size(), weights);
  for (const std::size_t batch_rows : batch_sizes) {
    CAPTURE(batch_rows);
    const auto batches = batches_of(cells, weights, batch_rows);
    const auto check = [&](const auto& source) {
      const qb::Cuts cuts = qb::quantize(qb::Host::with_threads(1), source).cuts();
      CHECK(truth.breach(cuts) == "");
      hwy::DisableTargets(HWY_SSE2 - 1);
      CHECK((qb::quantize(qb::Host::with_threads(5), source).cuts() == cuts));
      hwy::DisableTargets(0);
    };
    batch_rows == table_rows ? check(batches[0]) : check(one_by_one(batches));
    if (batch_rows != table_rows) check(batches);
  }
}

/// The routes by which some batches of floats are sketched and cut.
template <class Batches>
qb::detail::SketchRoutes routes_of(const Batches& batches, qb::detail::FeatureRule rule = {256, false},
                                   bool exact = false) {
  const std::vector rules(batches[0].view().cols, rule);
  qb::detail::Summaries<qb::Host> summaries(qb::Host::with_threads(3));
  summaries.set_rules(rules);
  for (const auto& batch : batches)
    summaries.push(batch.view(), {}, {0.0625, 0.125, batches.size() == 1 ? 0.25 : 0, exact}, {});
  CHECK(summaries.choose_bins(rules).features.back().present != 0);
  return summaries.routes();
}

}  // namespace

TEST_CASE("ordinary columns are never sorted, however they come") {
  const std::vector<float> cells = table_of<float>(ordinary_columns());
  const std::size_t cols = ordinary_columns().size();
  std::vector<double> weights(table_rows);
  for (std::size_t row = 0; row < table_rows; ++row) weights[row] = 1 + static_cast<double>(row % 7) / 10;
  for (const std::vector<double>& its_weights : {std::vector<double>(), weights}) {
    const qb::detail::SketchRoutes whole = routes_of(batches_of(cells, its_weights, table_rows));
    CHECK(whole.counted_cells == cells.size());
    CHECK(whole.sorted_cells == 0);
    CHECK(whole.fitted_counts == cols);
    CHECK(whole.failed_counts == 0);
  }
  for (const std::size_t batch_rows : {66'000, 5000}) {
    CAPTURE(batch_rows);
    const qb::detail::SketchRoutes routes = routes_of(batches_of(cells, {}, batch_rows));
    CHECK(routes.counted_cells == cells.size());
    CHECK(routes.sorted_cells == 0);
    CHECK(routes.fitted_counts < 2 * cols);  // Most counts serve every batch.
  }
  const std::vector<float> codes = table_of<float>({ordinary_columns().back()});
  for (const std::size_t batch_rows : {66'000, 5000}) {
    CHECK(routes_of(batches_of(codes, weights, batch_rows), {qb::max_categories, true}).sorted_cells == 0);
  }
}

TEST_CASE("the routes show a column that defeats the count") {
  const std::vector<float> cells = table_of<float>({ordinary_columns()[0], hostile_columns()[1]});
  const qb::detail::SketchRoutes routes = routes_of(batches_of(cells, {}, table_rows));
  CHECK(routes.counted_cells == table_rows);
  CHECK(routes.sorted_cells == table_rows);
  CHECK(routes.failed_counts != 0);
}

TEST_CASE("narrow clusters and random walks are counted at the first attempt, and a very heavy row spares all") {
  std::vector<double> walk(table_rows);
  const std::vector<float> cells =
      table_of<float>({[](auto, double x, auto random) { return 83 * static_cast<double>(1 + random % 12) + x; },
                       [](auto, double x, auto random) { return std::pow(3, random % 9) * (1 + x / 500); },
                       [&walk](auto row, double x, auto) { return walk[row] = (row == 0 ? 0 : walk[row - 1]) + x; }});
  const qb::detail::SketchRoutes routes = routes_of(batches_of(cells, {}, table_rows));
  CHECK(routes.counted_cells == cells.size());
  CHECK(routes.failed_counts == 0);
  CHECK(Truth(cells, 3).breach(qb::quantize(qb::dense(cells, table_rows, 3)).cuts()) == "");
  std::vector<double> weights(table_rows, 1);
  weights[5] = 400;
  CHECK(routes_of(batches_of(cells, weights, table_rows)).fitted_counts == 0);
}

TEST_CASE("the batches of a column that drifts are gathered, and keep the guarantee") {
  constexpr std::size_t batch_rows = 33'000;
  std::vector<float> times(40 * batch_rows);
  for (std::size_t row = 0; row < times.size(); ++row)
    times[row] = static_cast<float>(2'200'000 + row + qb::detail::scramble(row) % 100);
  std::vector<decltype(qb::dense(times, 1, 1))> batches;
  for (std::size_t first = 0; first < times.size(); first += batch_rows)
    batches.push_back(qb::dense(&times[first], batch_rows, 1));
  const qb::detail::SketchRoutes routes = routes_of(batches);
  CHECK(routes.counted_cells > times.size() / 4 * 3);
  CHECK(routes.fitted_counts < batches.size() / 2);
  const auto stream = one_by_one(batches);
  const qb::Cuts cuts = qb::quantize(qb::Host::with_threads(1), stream).cuts();
  CHECK(Truth(times, 1).breach(cuts) == "");
  CHECK((qb::quantize(qb::Host::with_threads(3), stream).cuts() == cuts));
}

TEST_CASE("batches that are all in memory are counted or sorted as one, and so get the whole table's cuts") {
  std::vector<Column> columns = ordinary_columns();
  for (const std::ptrdiff_t at : {1, 2, 5}) columns.insert(columns.begin() + at, hostile_columns()[1]);  // Sorted.
  const std::vector<double> cells = table_of<double>(columns);
  std::vector<double> weights(table_rows);
  for (std::size_t row = 0; row < table_rows; ++row) weights[row] = static_cast<double>(row % 7) / 10;
  for (const std::vector<double>& its_weights : {std::vector<double>(), weights}) {
    for (const std::size_t batch_rows : {37, 5000}) {
      CAPTURE(batch_rows);
      auto batches = batches_of(cells, its_weights, batch_rows);
      const auto page = qb::quantize(batches);
      const auto whole = qb::quantize(batches_of(cells, its_weights, table_rows)[0]);
      CHECK((page.cuts() == whole.cuts()));
      CHECK((bins_of(page) == bins_of(whole)));
      batches.erase(batches.begin() + 3, batches.end());
      CHECK((qb::quantize(batches).cuts() == qb::quantize(batches_of(cells, its_weights, 3 * batch_rows)[0]).cuts()));
    }
  }
}

TEST_CASE_TEMPLATE("bucket select gives the rule's own cuts, and leaves columns with heavy values to the sort", T,
                   float, double) {
  constexpr std::size_t rows = 50'000;
  std::vector<Column> columns = ordinary_columns();
  columns.insert(columns.end(), hostile_columns().begin(), hostile_columns().end());
  columns.emplace_back([](auto, double x, auto random) { return random % 230 == 0 ? 0.5 : x; });  // Barely heavy.
  columns.emplace_back([](auto, double x, auto random) { return random % 300 == 0 ? 0.5 : x; });
  columns.emplace_back([](auto, double x, auto) { return std::round(300 * x); });
  std::vector<T> cells = table_of<T>(columns);
  cells.resize(rows * columns.size());
  std::vector<double> whole_weights(rows);
  for (std::size_t row = 0; row < rows; ++row) whole_weights[row] = static_cast<double>(qb::detail::scramble(row) % 4);
  const auto batch = qb::dense(cells, rows, columns.size());
  const Truth truth(cells, columns.size());
  Truth fine(cells, columns.size(), whole_weights);  // No double holds their sums, but the oracle does.
  for (std::size_t row = 0; row < rows; row += 3) fine.weights[row] *= 1 + 0x1p-37;
  for (const std::uint32_t max_bin : {3U, 50U, 256U}) {
    CAPTURE(max_bin);
    CHECK(truth.departure_from_rule(qb::quantize(batch, {.max_bin = max_bin}).cuts()) == "");
    const auto weighted = batch.with_weights(whole_weights);
    const qb::Cuts exact = qb::quantize(weighted, {.max_bin = max_bin, .exact = true}).cuts();
    CHECK(qb::quantize(weighted, {.max_bin = max_bin}).cuts().same_bins(exact));
    const auto finely = batch.with_weights(fine.weights);
    CHECK(fine.departure_from_rule(qb::quantize(finely, {.max_bin = max_bin, .exact = true}).cuts()) == "");
  }
  constexpr std::size_t half = 100'000 / sizeof(T);  // Two such batches stay in the insert buffer.
  const auto routes_in = [&](std::size_t col) {
    const std::vector<T> own = table_of<T>({columns[col]});
    return routes_of(std::vector{qb::dense(own.data(), half, 1), qb::dense(&own[half], half, 1)});
  };
  CHECK(routes_in(0).selected_cells == 2 * half);
  CHECK(routes_in(3).selected_cells == 0);
  const std::vector<T> normal = table_of<T>({columns[0]});
  const auto part = qb::dense(normal.data(), rows, 1).with_weights(fine.weights);
  CHECK(routes_of(std::vector{part, part}, {256, false}, true).selected_cells == 2 * rows);
}

TEST_CASE_TEMPLATE("weighted ties that are combined give the rule's own cuts, rounded alike everywhere", T, float,
                   double) {
  constexpr std::size_t rows = 7001;
  std::vector<Column> columns = ordinary_columns();
  columns.emplace_back([](auto, double x, auto) { return std::clamp(x, -1.0, 1.0); });
  columns.emplace_back([](auto, double x, auto) { return std::round(120 * x); });
  columns.emplace_back([](auto, double x, auto random) { return random % 5 == 0 ? std::nan("") : std::floor(9 * x); });
  columns.emplace_back([](auto, auto, auto) { return 4; });
  std::vector<T> cells = table_of<T>(columns);
  cells.resize(rows * columns.size());
  // Doubles hold the rule's products of the first, only the sums of the second, and not even those of the third.
  for (const double step : {0x1p-3, 0x1p-36, 0x1p-49}) {
    CAPTURE(step);
    std::vector<double> weights(rows);
    for (std::size_t row = 0; row < rows; ++row)
      weights[row] = static_cast<double>(qb::detail::scramble(row) % 4) * (1 + step * static_cast<double>(row % 3));
    const Truth truth(cells, columns.size(), weights);
    const auto batch = qb::dense(cells, rows, columns.size()).with_weights(weights);
    for (const std::uint32_t max_bin : {20U, 256U})
      CHECK(truth.departure_from_rule(qb::quantize(batch, {.max_bin = max_bin, .exact = true}).cuts()) == "");
    CHECK(truth.breach(qb::quantize(batch).cuts()) == "");
    const auto stored = qb::to_bytes(qb::sketch(batch).snapshot());
    hwy::DisableTargets(HWY_SSE2 - 1);
    CHECK((qb::to_bytes(qb::sketch(batch).snapshot()) == stored));
    hwy::DisableTargets(0);
  }
}

TEST_CASE("a weighted table that is too long to select from keeps the guarantee") {
  constexpr std::size_t rows = 270'000;
  const std::vector<double> cells = samples::column(samples::Shape::normal, rows, 2);
  const std::vector<double> weights = samples::weights(rows, 3);
  const qb::Cuts cuts = qb::quantize(qb::dense(cells, rows, 1).with_weights(weights)).cuts();
  CHECK(cuts.stats(0).rank_error > 0);
  CHECK(Truth(cells, 1, weights).breach(cuts) == "");
}

TEST_CASE("a sparse table in memory gets the rule's own cuts, whole or in batches that widen") {
  constexpr std::size_t rows = 20'000;
  constexpr std::uint32_t cols = 9;
  std::vector<Column> columns = ordinary_columns();
  columns.insert(columns.end(), {hostile_columns()[11], hostile_columns()[0], columns[0]});
  std::vector<double> cells = table_of<double>(columns);
  cells.resize(rows * cols);
  std::vector<std::uint32_t> offsets{0};
  std::vector<std::uint32_t> indices;
  std::vector<double> values;
  std::vector<double> weights(rows);
  for (std::size_t at = 0; at < cells.size(); ++at) {
    const std::size_t col = at % cols;
    if (qb::detail::scramble(~at) % (1 + col * col) == 0 && (col + 1 < cols || at >= cells.size() / 2)) {
      indices.push_back(static_cast<std::uint32_t>(col));
      values.push_back(cells[at]);
    } else {
      cells[at] = std::nan("");
    }
    if (col + 1 == cols) offsets.push_back(static_cast<std::uint32_t>(indices.size()));
    weights[at / cols] = static_cast<double>(at / cols % 5);
  }
  for (const std::vector<double>& own : {std::vector<double>(), weights}) {
    const auto part = [&](std::size_t first, std::size_t count, std::uint32_t width) {
      return qb::csr(std::span(offsets).subspan(first, count + 1), indices, values, width)
          .with_weights(own.empty() ? std::span(own) : std::span(own).subspan(first, count));
    };
    const qb::Options options{.exact = !own.empty()};  // Or else the error would allow for rounding.
    const qb::Cuts cuts = qb::quantize(qb::Host::with_threads(3), part(0, rows, cols), options).cuts();
    CHECK(Truth(cells, cols, own).departure_from_rule(cuts) == "");
    const std::vector halves{part(0, rows / 2, cols - 1), part(rows / 2, rows / 2, cols)};
    CHECK(qb::quantize(halves).cuts().same_bins(cuts));
  }
}

TEST_CASE("a sketch keeps no batch of a list, even if a later one is refused") {
  std::vector<float> cells{1, 2, 3, 4};
  const std::vector batches{qb::dense(cells.data(), 2, 1), qb::dense(cells.data(), 2, 2)};
  qb::Sketch sketch;
  CHECK_THROWS_AS(sketch.push(batches), qb::DataError);
  sketch.push(std::span(batches).first(1));
  std::ranges::fill(cells, 9.0F);
  CHECK(sketch.weight(0) == 4);
  CHECK(sketch.quantile(0, 1).as<float>() == 2);
}

TEST_CASE("short columns with many heavy values get the rule's own cuts, on any instruction set") {
  for (const std::uint32_t max_bin : {7U, 64U, 300U}) {
    for (const std::size_t rows : {max_bin + 9, 2 * max_bin, 4 * max_bin}) {
      CAPTURE(rows);
      std::vector<int> cells(rows * 20);
      std::vector<double> weights(rows);
      for (std::size_t at = 0; at < cells.size(); ++at)
        cells[at] = static_cast<int>(qb::detail::scramble(at) % (rows * (1 + at % 20)));
      // Whole weights, among which runs often tie.
      for (std::size_t row = 0; row < rows; ++row)
        weights[row] = std::exp2(qb::detail::scramble(~row) % (2 + rows % 5));
      const auto batch = qb::dense(cells, rows, 20).with_weights(weights);
      const qb::Cuts cuts = qb::quantize(batch, {.max_bin = max_bin}).cuts();
      CHECK(Truth(cells, 20, weights).departure_from_rule(cuts) == "");
      hwy::DisableTargets(HWY_SSE2 - 1);
      CHECK((qb::quantize(batch, {.max_bin = max_bin}).cuts() == cuts));
      hwy::DisableTargets(0);
    }
  }
}

TEST_CASE("a column's own missing codes are those of a table that has NaN in their place") {
  std::vector<float> cells = table_of<float>(ordinary_columns());
  std::vector<float> with_nans = cells;
  for (std::size_t at = 0; at < cells.size(); ++at) {
    if ((at % 6 == 4 && cells[at] == -999) || (at % 6 == 5 && (cells[at] == 1 || cells[at] == 3)))
      with_nans[at] = std::nanf("");
  }
  const qb::Options options{.per_feature = {{.feature = 4, .missing = {-999}}, {.feature = 5, .missing = {1, 3}}}};
  for (const std::vector<double>& weights : {std::vector<double>(), std::vector<double>(table_rows, 2)}) {
    const Truth truth(with_nans, 6, weights);
    for (const std::size_t batch_rows : {table_rows, std::size_t{9000}}) {
      const auto page = qb::quantize(batches_of(cells, weights, batch_rows), options);
      CHECK(truth.breach(page.cuts()) == "");
      CHECK((bins_of(page) == truth.bins(page.cuts())));
    }
  }
}

TEST_CASE("a cap keeps the categories with most rows, whether the summary or a sweep has weighed them") {
  const auto some_of = [](std::uint64_t values) -> Column {
    return [values](auto, double, auto random) {
      const std::uint64_t skewed = random % values * (random / values % values) / values;
      return static_cast<double>(skewed);
    };
  };
  const std::vector<float> cells = table_of<float>({some_of(30), some_of(900), some_of(60'000)});
  const std::vector<double> ones(table_rows, 1);
  const auto batches = batches_of(cells, {}, 33'000);
  auto mixed = batches;
  mixed[2] = batches_of(cells, ones, 33'000)[2];
  for (const std::uint32_t cap : {2U, 29U, 200U}) {
    CAPTURE(cap);
    qb::Options options{.categorical = {0, 1, 2}, .max_categories = cap};
    const qb::Cuts cuts = qb::quantize(batches_of(cells, {}, table_rows).front(), options).cuts();
    for (std::uint32_t f = 0; f < 3; ++f) {
      std::map<float, int> rows;
      for (std::size_t at = f; at < cells.size(); at += 3) ++rows[cells[at]];
      std::vector<std::pair<float, int>> order(rows.begin(), rows.end());
      std::ranges::stable_sort(order, std::greater(), &std::pair<float, int>::second);
      const std::size_t own_bins = order.size() > cap ? cap - 1 : order.size();
      std::ranges::sort(std::span(order).first(own_bins));
      int wrong = 0;
      for (std::size_t i = 0; i < order.size(); ++i)
        wrong += cuts.bin(f, order[i].first) == std::min(i, own_bins) ? 0 : 1;
      CHECK(wrong == 0);
    }
    CHECK((qb::quantize(batches, options).cuts() == cuts));
    CHECK((qb::quantize(mixed, options).cuts() == cuts));
    CHECK((qb::quantize(batches_of(cells, ones, table_rows), options).cuts() == cuts));
    qb::Sketch sketch = qb::sketch(std::span(batches).first(2), options);
    sketch.merge(qb::sketch(batches[2], options));
    sketch.push(batches[3]);
    CHECK((qb::make_cuts(sketch) == cuts));
    options.exact = true;
    CHECK((qb::quantize(batches_of(cells, {}, table_rows).front(), options).cuts() == cuts));
  }
}

TEST_CASE("strings that share their words are told apart") {
  std::vector<std::string> texts;
  for (std::size_t length = 0; length < 40; ++length) {
    for (const char letter : {'\0', 'a'}) {
      texts.emplace_back(length, letter);
      for (std::size_t at = 0; at < length; ++at) texts.emplace_back(length, letter).at(at) = 'b';
    }
  }
  std::vector<std::string> strings;
  qb::host::StringIndex index;
  for (const std::string_view text : texts) index.add(strings, {&text, 1}, texts.size());
  CHECK(strings.size() == std::set(texts.begin(), texts.end()).size());
  const auto is_found = [&](const std::string& text) { return strings.at(index.position_of(strings, text)) == text; };
  CHECK(std::ranges::all_of(texts, is_found));
}

TEST_CASE("a short table gets the rule's own cuts, however it is laid out") {
  for (const auto& [rows, cols] : {std::pair<std::size_t, std::size_t>(20'000, 13), {600, 130}}) {
    const std::vector<double> cells = samples::table<double>(rows, cols, 3);
    std::vector<double> by_column(cells.size());
    for (std::size_t at = 0; at < cells.size(); ++at) by_column[at % cols * rows + at / cols] = cells[at];
    const qb::Host policy = qb::Host::with_threads(3);
    const qb::Cuts cuts = qb::quantize(policy, qb::dense(cells, rows, cols)).cuts();
    CHECK(Truth(cells, cols).departure_from_rule(cuts) == "");
    CHECK((qb::quantize(policy, qb::dense(by_column.data(), rows, cols, {1, static_cast<std::int64_t>(rows)})).cuts() ==
           cuts));
    const std::vector halves{qb::dense(cells.data(), rows / 2, cols),
                             qb::dense(&cells[rows / 2 * cols], rows / 2, cols)};
    CHECK((qb::quantize(policy, halves).cuts() == cuts));
  }
}

TEST_CASE("weighted keys that differ only in their lowest bits are told apart") {
  constexpr std::size_t rows = 3000;
  std::vector<std::uint64_t> cells(2 * rows);
  std::vector<double> weights(rows);
  for (std::size_t row = 0; row < rows; ++row) {
    const std::uint64_t random = qb::detail::scramble(row);
    cells[2 * row] = (random << 61U) + (random >> 55U);
    cells[2 * row + 1] = random % 3 != 0 ? (1ULL << 61U) + 7 : cells[2 * row];  // A frequent key among those.
    weights[row] = static_cast<double>(random % 5);
  }
  const auto page = qb::quantize(qb::dense(cells, rows, 2).with_weights(weights));
  CHECK(Truth(cells, 2, weights).departure_from_rule(page.cuts()) == "");
}

TEST_CASE("ordinary columns are counted at the first attempt") {
  const std::size_t cols = ordinary_columns().size();
  const std::vector<float> cells = table_of<float>(ordinary_columns());
  const qb::host::CountGoal goal{{256, false}, 0.125};
  for (std::size_t col = 0; col < cols; ++col) {
    CAPTURE(col);
    std::vector<std::uint32_t> keys(table_rows);
    for (std::size_t row = 0; row < table_rows; ++row) keys[row] = qb::detail::to_key(cells[row * cols + col]);
    std::vector<std::uint32_t> sample = keys;
    sample.resize(qb::host::ColumnCount::sample_size(table_rows, goal, false));
    const auto count =
        qb::host::ColumnCount::fit(qb::Host(), std::span(sample), sample.size(), {.rows = table_rows}, goal);
    REQUIRE((count != nullptr));
    for (std::size_t first = 0; first < table_rows; first += 500)
      count->add(std::span(keys).subspan(first, 500), nullptr, 500);
    CHECK(count->certify(goal));
  }
}

TEST_CASE("a count that shares the cache has the exact ranks of its entries") {
  // There are rows enough to overflow a compact count that is not settled. The finer goal takes over 65,535 buckets.
  constexpr std::size_t rows = 4500 * qb::host::TileReader::piece_rows;
  for (const auto& [allowance, crowded] : {std::pair(0.125, false), {0.125, true}, {0.008, false}}) {
    CAPTURE(allowance);
    const qb::host::CountGoal goal{{256, false}, allowance};
    std::vector<std::uint32_t> keys(rows);
    for (std::size_t row = 0; row < rows; ++row) {
      // Crowded keys come late, and fall in one bucket.
      const auto random = static_cast<std::uint32_t>(qb::detail::scramble(row));
      keys[row] = crowded && row > rows / 8 ? 0x4000'0000 + random % 4096 : random / 2;
    }
    std::vector<std::uint32_t> sample(keys.begin(), keys.begin() + 32'768);
    const auto count = qb::host::ColumnCount::fit(qb::Host(), std::span(sample), sample.size(), {.rows = rows}, goal);
    REQUIRE((count != nullptr));
    count->share_cache();
    const auto part = count->share_out();
    for (std::size_t first = 0, size = qb::host::TileReader::piece_rows; first < rows; first += size)
      (first / size % 4 == 0 ? count : part)->add(std::span(keys).subspan(first, size), nullptr, size);
    count->absorb(*part);
    CHECK(count->certify(goal) == !crowded);
    CHECK((count->most_entries() > 65'535) == (allowance < 0.1));

    hwy::VQSort(keys.data(), keys.size(), hwy::SortAscending());
    qb::Buffer<qb::SummaryEntry, qb::Host> room{qb::Host()};
    const qb::detail::Entries entries = count->summarize(room).entries;
    std::size_t wrong = 0;
    for (const qb::SummaryEntry& entry : std::span(entries.data, entries.size - 1)) {
      const auto [first, last] = std::ranges::equal_range(keys, entry.key);
      wrong += entry.rmin != static_cast<double>(first - keys.begin()) ||
               entry.rmax != static_cast<double>(last - keys.begin());
    }
    CHECK(wrong == 0);
    CHECK(entries.weight() == rows);
  }
}

TEST_CASE("ordinary columns keep the guarantee") {
  check_table<float>(ordinary_columns(), {}, {table_rows, 44'000, 5000});
  check_table<double>(ordinary_columns(), {}, {66'000});
}

TEST_CASE("columns that rise throughout or in stretches keep the guarantee") {
  const std::vector<Column> columns{
      [](auto row, double, auto) { return static_cast<double>(row); },
      [](auto row, double, auto) { return std::floor(static_cast<double>(row) / 7); },
      [](auto row, double, auto) {
        return static_cast<double>(row % 5000 * 10) + std::floor(static_cast<double>(row) / 5e4);
      },
      [](auto row, double, auto) { return std::clamp(static_cast<double>(row), 3e4, 1e5); },
      [](auto row, double x, auto) { return row % 3000 == 0 ? 1e5 * x : static_cast<double>(row); },
  };
  check_table<float>(columns, {}, {table_rows, 44'000});
  check_table<double>(columns, samples::weights(table_rows, 2), {table_rows});
  CHECK(routes_of(batches_of(table_of<float>(columns), {}, table_rows)).counted_cells > 3 * table_rows);
}

TEST_CASE("the range of some weights is that of each, on any instruction set") {
  const std::vector<double> kinds{0, -0.0, 1, 0.1, 3, 0x1p-1074, 0x3p-1060, 0x1p-1022, 1e300, 0x1.8p40, 48};
  for (std::uint64_t seed = 0; seed < 400; ++seed) {
    hwy::DisableTargets(seed % 2 == 0 ? 0 : HWY_SSE2 - 1);
    std::vector<double> weights(seed % 23);
    qb::detail::WeightRange expected;
    for (std::size_t i = 0; i < weights.size(); ++i) {
      weights[i] = kinds[(seed + qb::detail::scramble(seed + 1000 * i) % 2) % kinds.size()];
      expected.include(qb::detail::WeightRange::of(weights[i]));
    }
    const qb::detail::WeightRange found = qb::host::range_of_weights(weights);
    CHECK(std::tie(found.lowest_place, found.least, found.greatest) ==
          std::tie(expected.lowest_place, expected.least, expected.greatest));
  }
  hwy::DisableTargets(0);
}

TEST_CASE("columns made to defeat the count keep the guarantee") {
  check_table<float>(hostile_columns(), {}, {table_rows, 33'000, 7000});
  check_table<double>(hostile_columns(), {}, {table_rows});
}

TEST_CASE("weighted counts keep the guarantee, though the weights' scale changes") {
  std::vector<double> weights(table_rows);
  for (std::size_t row = 0; row < table_rows; ++row)
    weights[row] = static_cast<double>(qb::detail::scramble(~row) % 20);
  check_table<double>(ordinary_columns(), weights, {66'000});
  for (std::size_t row = 0; row < table_rows; ++row) weights[row] *= row < table_rows / 2 ? 0.1 : 0.7;
  check_table<float>(ordinary_columns(), weights, {table_rows, 66'000, 9000});
}

TEST_CASE("a column keeps the guarantee though its rows weigh next to nothing beside the others") {
  std::vector<double> weights = samples::weights(table_rows, 2);
  for (std::size_t row = 0; row < table_rows; row += 2) weights[row] *= 1e-6;
  const Column few = [](auto row, double, auto random) {
    return row % 2 == 0 ? static_cast<double>(random % 400) : std::nan("");
  };
  const Column one_heavy = [](auto row, double x, auto) { return row % 2 == 0 ? x : 1; };
  check_table<float>({few, one_heavy}, weights, {table_rows, 66'000});
}

TEST_CASE("the largest integer is not taken for a missing cell") {
  constexpr std::int64_t largest = std::numeric_limits<std::int64_t>::max();
  std::vector<std::int64_t> cells(2 * table_rows);
  std::vector<oracle::Value> with_nans(cells.size());
  for (std::size_t at = 0; at < cells.size(); ++at) {
    const std::uint64_t random = qb::detail::scramble(at);
    cells[at] =
        random % 10 == 0
            ? -1
            : largest - static_cast<std::int64_t>(random % 11 == 0 ? 0 : (random >> 8U) % (at % 2 == 0 ? 90 : 900'000));
    with_nans[at] = cells[at] == -1 ? std::nanl("") : static_cast<oracle::Value>(cells[at]);
  }
  for (const std::vector<double>& weights : {std::vector<double>(), std::vector<double>(table_rows, 2)}) {
    const Truth truth(with_nans, 2, weights);
    const auto page = qb::quantize(batches_of(cells, weights, 66'000), {.missing = {-1}});
    CHECK(truth.breach(page.cuts()) == "");
    CHECK((bins_of(page) == truth.bins(page.cuts())));
  }
}
