// Whole calls on the routes that only tall tables take. A small scratch makes short tables take them too.

#include <list>

#include "support/test.hpp"

using namespace testing;

namespace {

qb::Cuda with_small_scratch() { return qb::Cuda::with_own_stream({.scratch_bytes = std::size_t{2} << 20U}); }

}  // namespace

TEST_CASE("the table's missing values and a column's own are left out by the kernels for floats<Cuda>") {
  constexpr std::size_t rows = 70'003;
  constexpr std::size_t cols = 5;
  const qb::Cuda gpu = with_small_scratch();
  std::vector<float> cells = samples::table<float>(rows, cols, 1);
  for (std::size_t i = 0; i < cells.size(); i += 7) cells[i] = static_cast<float>(900 + i % 3);
  const auto placed = place(gpu, cells);
  const auto table = resident(gpu, qb::dense(placed.data(), rows, cols));
  for (const bool in_all : {true, false}) {
    if (!in_all && thinning() > 1) break;
    Truth truth(cells, cols);
    for (std::size_t i = 0; i < cells.size(); ++i) {
      const bool own = (i % cols == 0 && cells[i] == 900) || (i % cols == 4 && (cells[i] == 900 || cells[i] == 901));
      if (own || (in_all && cells[i] == 902)) truth.cells[i] = std::nanl("");
    }
    qb::Options options{.per_feature = {{.feature = 0, .missing = {900}}, {.feature = 4, .missing = {900, 901}}}};
    if (in_all) options.missing = {902};
    // The passes over a list are compared.
    for (const auto& page : {qb::quantize(gpu, table, options), qb::quantize(gpu, std::list{table}, options)}) {
      CHECK(truth.breach(page.cuts()) == "");
      CHECK((bins_of(page) == truth.bins(page.cuts())));
      CHECK((bins_of(qb::quantize(gpu, table, page.cuts())) == bins_of(page)));
    }
    options.exact = true;
    CHECK(truth.departure_from_rule(qb::quantize(make_policy<qb::Cuda>(), table, options).cuts()) == "");
  }
}

TEST_CASE("exact mode sorts a table that stays on the device, a few columns at a time<Cuda>") {
  constexpr std::size_t rows = 20'000;
  constexpr std::size_t cols = 13;
  const qb::Cuda gpu = with_small_scratch();
  const std::vector<float> cells = samples::table<float>(rows, cols, 2);
  const auto placed = place(gpu, cells);
  const std::vector batches{resident(gpu, qb::dense(placed.data(), 4003, cols)),
                            resident(gpu, qb::dense(placed.data() + 4003 * cols, rows - 4003, cols))};
  for (const std::uint32_t bins : {7, 1000}) {
    const qb::Cuts cuts = qb::quantize(gpu, batches, {.max_bin = bins, .exact = true}).cuts();
    CHECK(Truth(cells, cols).departure_from_rule(cuts) == "");
    CHECK((cuts == qb::quantize(qb::dense(cells, rows, cols), {.max_bin = bins, .exact = true}).cuts()));
  }
}

TEST_CASE("capped categories are weighed as on the host, in columns of any width and in pieces<Cuda>") {
  constexpr std::size_t rows = 40'000;
  std::vector<std::int32_t> narrow;
  std::vector<std::int32_t> codes;
  std::vector<double> wide;
  for (const std::uint64_t i : samples::permutation(rows, 3)) {
    narrow.push_back(static_cast<std::int32_t>(i * i % 1009) - 500);
    codes.push_back(narrow.back() + 500);
    wide.push_back(i % 11 == 0 ? std::nan("") : static_cast<double>(i % 40 * (i % 7)) / 4);
  }
  const auto quantize = [&](const auto& policy, const std::vector<double>& weights) {
    const auto first = place(policy, narrow);
    const auto second = place(policy, wide);
    const auto third = place(policy, codes);
    const auto row_weights = place(policy, weights);
    const std::vector<qb::ColumnView> columns{
        {qb::ArrayView::of(first.span())}, {qb::ArrayView::of(second.span())}, {qb::ArrayView::of(third.span())}};
    const qb::TypedBatch<qb::BatchLayout::columns> batch({.rows = rows, .cols = 3, .columns = columns});
    return qb::quantize(policy, resident(policy, batch.with_weights(row_weights.span())),
                        {.categorical = {0, 1, 2}, .max_categories = 20})
        .cuts();
  };
  for (const std::vector<double>& weights : {std::vector<double>(), samples::weights(rows, 4)}) {
    const qb::Cuts expected = quantize(qb::Host(), weights);
    CHECK((quantize(with_small_scratch(), weights) == expected));
    CHECK((quantize(make_policy<qb::Cuda>(), weights) == expected));
  }
}
