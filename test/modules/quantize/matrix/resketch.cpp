#include <stop_token>
#include <string_view>

#include "support/test.hpp"

using namespace testing;

namespace {

constexpr std::size_t shapes = samples::all_shapes.size();

/// Multiples of 1/4, whose sums and products are exact.
std::vector<double> quarters(std::size_t rows, std::uint64_t seed) {
  std::vector<double> weights = samples::weights(rows, seed);
  for (double& weight : weights) weight = std::ceil(weight * 4) / 4;
  return weights;
}

std::vector<double> product(std::vector<double> weights, const std::vector<double>& hessians) {
  for (std::size_t row = 0; row < weights.size(); ++row) weights[row] *= hessians[row];
  return weights;
}

}  // namespace

TEST_CASE_TEMPLATE("each round's hessians give that round's cuts, from the source or sorted columns", P, POLICIES) {
  const P policy = make_policy<P>();
  const std::size_t rows = 9000;
  const std::vector<float> cells = samples::table<float>(rows, shapes, 1);
  const std::vector<double> weights = quarters(rows, 1);
  const auto own_cells = place(policy, cells);
  const auto own_weights = place(policy, weights);
  const auto part = [&](std::size_t first, std::size_t count) {
    const auto batch = qb::dense(own_cells.data() + first * shapes, count, shapes);
    return resident(policy, batch.with_weights(own_weights.span().subspan(first, count)));
  };
  const std::vector batches{part(0, 5000), part(5000, 0), part(5000, 4000)};
  const qb::Options options{.max_bin = 32};
  const qb::SortedColumns sorted(policy, batches, options);
  const qb::SortedColumns unthinned(policy, batches, {.max_bin = 32, .max_error = 0});
  for (const bool fractional : {false, true}) {
    const std::vector<double> round = fractional ? samples::weights(rows, 3) : quarters(rows, 2);
    const Truth truth(cells, shapes, product(weights, round));
    const auto hessians = place(policy, round);
    CHECK(truth.breach(qb::resketch(policy, batches, hessians.span(), options)) == "");
    const auto on_host = qb::dense(cells, rows, shapes).with_weights(weights);
    CHECK(truth.breach(qb::resketch(policy, on_host, hessians.span(), options)) == "");
    const qb::Cuts cuts = qb::resketch(policy, sorted, hessians.span());
    CHECK(truth.breach(cuts) == "");
    const qb::Cuts finest = qb::resketch(policy, unthinned, hessians.span());
    for (std::size_t f = 0; f < shapes && !fractional; ++f) {
      CHECK((cuts_of(finest, f) == oracle::Distribution(truth.column(f), truth.weights).cuts(32)));
    }
    CHECK((bins_of(*qb::quantize_matrix(policy, batches, cuts).ellpack()) == truth.bins(cuts)));
  }
}

TEST_CASE_TEMPLATE("sorted columns weigh absent zeros without storing them", P, POLICIES) {
  const P policy = make_policy<P>();
  for (const qb::Absent absent : {qb::Absent::missing, qb::Absent::zero}) {
    const auto table = samples::sparse_table(3000, shapes, 0.3, absent == qb::Absent::zero ? 0 : std::nanf(""), 2);
    const auto offsets = place(policy, table.offsets);
    const auto indices = place(policy, table.indices);
    const auto values = place(policy, table.values);
    const auto source = resident(policy, qb::csr(offsets.span(), indices.span(), values.span(), shapes));
    const Truth truth(table.dense, shapes, quarters(3000, 4));
    const auto hessians = place(policy, truth.weights);
    const qb::SortedColumns sorted(policy, source, {.max_bin = 16, .absent = absent});
    const qb::Cuts cuts = qb::resketch(policy, sorted, hessians.span());
    for (std::size_t f = 0; f < shapes; ++f) {
      const std::vector<oracle::Value> column = truth.column(f);
      CHECK((cuts_of(cuts, f) == oracle::Distribution(column, truth.weights).cuts(16)));
      CHECK(cuts.stats(f).present == std::ranges::count_if(column, [](oracle::Value v) { return !std::isnan(v); }));
    }
  }
}

TEST_CASE("long sorted columns keep the guarantee, whichever rows weigh most or nothing") {
  const std::size_t rows = 60'000;
  const std::vector<float> cells = samples::table<float>(rows, shapes, 8);
  const qb::SortedColumns sorted(qb::dense(cells, rows, shapes));
  std::vector<std::vector<double>> rounds(4, samples::weights(rows, 9));
  for (std::size_t row = 0; row < rows; ++row) {
    rounds[1][row] *= row % 5 < 2 || row < 300 || row > rows - 300 ? 0 : 1;
    rounds[2][row] *= row > 20'000 && row < 21'000 ? 1000 : 1;
    rounds[3][row] *= row % 400 == 77 ? 1 : 0;  // Fewer values than bins.
  }
  for (const std::vector<double>& hessians : rounds) {
    CHECK(Truth(cells, shapes, hessians).breach(qb::resketch(sorted, hessians)) == "");
  }
}

TEST_CASE("sorted columns keep the guarantee on a large sparse table, several features at a time") {
  const std::size_t rows = 40'000;
  const std::size_t wide = 5 * shapes;
  const auto table = samples::sparse_table(rows, wide, 0.9, 0, 6);
  const std::vector<double> hessians = samples::weights(rows, 7);
  const qb::Host host = qb::Host::with_threads(2);
  const qb::SortedColumns sorted(host, qb::csr(table.offsets, table.indices, table.values, wide),
                                 {.absent = qb::Absent::zero});
  std::vector<std::uint64_t> done;
  const qb::Control control{.progress = [&](const qb::Progress& now) { done.push_back(now.rows_done); }};
  CHECK(Truth(table.dense, wide, hessians).breach(qb::resketch(host, sorted, hessians, control)) == "");
  CHECK(done.size() > 1);
  CHECK(done.back() == rows);
}

TEST_CASE("sorted columns keep categories, strings, group weights and mixed number types") {
  const std::vector<std::int32_t> early{1, 2};
  const std::vector<double> late{2.5, 4};
  const std::vector<int> codes{5, 9};
  const std::vector<std::string_view> words{"oak", "elm"};
  const std::vector<int> ids{7, 7, 7, 9};
  const qb::ColumnView code_column{.values = qb::ArrayView::of(codes), .categorical = true};
  const qb::ColumnView word_column{.values = qb::ArrayView::of(words)};
  const std::vector<qb::ColumnView> first{{.values = qb::ArrayView::of(early)}, code_column, word_column};
  const std::vector<qb::ColumnView> second{{.values = qb::ArrayView::of(late)}, code_column, word_column};
  using Columns = qb::TypedBatch<qb::BatchLayout::columns>;
  const std::vector batches{Columns({.rows = 2, .cols = 3, .columns = first}).with_groups(std::span(ids).first(2)),
                            Columns({.rows = 2, .cols = 3, .columns = second}).with_groups(std::span(ids).last(2))};
  const qb::SortedColumns sorted(batches, {.max_bin = 2, .group_weights = {1, 3}});
  const auto cuts_for = [&](const std::vector<float>& hessians) { return qb::resketch(qb::Host(), sorted, hessians); };
  CHECK((cuts_for({1, 1, 1, 1}).values<double>(0) == std::vector<double>{4}));
  const qb::Cuts cuts = cuts_for({1, 0, 1, 0});
  CHECK((cuts.values<double>(0) == std::vector{2.5}));
  CHECK((cuts.values<int>(1) == codes));
  CHECK(cuts.bin(2, "oak") == 1);
}

TEST_CASE_TEMPLATE("sorted columns leave out nulls", P, POLICIES) {
  const P policy = make_policy<P>();
  const auto cells = place(policy, std::vector<int>{1, 2, 3, 4});
  const auto validity = place(policy, std::vector<std::uint8_t>{0b0100'0000, 0b11});
  const auto hessians = place(policy, std::vector<float>(4, 1));
  const qb::ColumnView column{qb::ArrayView::of(cells.span()), validity.data(), 6};
  const qb::TypedBatch<qb::BatchLayout::columns> batch({.rows = 4, .cols = 1, .columns = std::span(&column, 1)});
  const qb::SortedColumns sorted(policy, resident(policy, batch));
  CHECK((qb::resketch(policy, sorted, hessians.span()).template values<int>(0) == std::vector{3, 4}));
}

TEST_CASE("bad hessians are refused, and a round can be stopped") {
  const qb::Host host;
  const std::vector<float> cells{1, 2, 3};
  const auto source = qb::dense(cells, 3, 1);
  const qb::SortedColumns sorted(source);
  for (const std::vector<float>& wrong : {std::vector<float>(2), std::vector<float>(4)}) {
    CHECK_REFUSED(qb::resketch(host, source, wrong), qb::DataError, "the table has 3 rows but");
    CHECK_REFUSED(qb::resketch(host, sorted, wrong), qb::DataError, "the table has 3 rows but");
  }
  const std::vector<float> negative{1, -1, 1};
  CHECK_REFUSED(qb::resketch(host, source, negative), qb::DataError, "row 1 has hessian -1");
  CHECK_REFUSED(qb::resketch(host, sorted, negative), qb::DataError, "hessian -1");
  CHECK_REFUSED(qb::resketch(host, source, cells, {.exact = true}), qb::UsageError, "no exact mode");
  const std::stop_source stop;
  const qb::Control control{.stop = stop.get_token(),
                            .progress = [&](const qb::Progress&) { std::stop_source(stop).request_stop(); }};
  CHECK_REFUSED(qb::resketch(host, sorted, cells, control), qb::Cancelled, "stopped");
}
