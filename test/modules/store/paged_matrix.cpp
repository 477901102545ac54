// The paged matrix: raw pages, and what is derived from them.

#include <tuple>

#include "tables.hpp"

using namespace testing;
using namespace tables;

namespace {

static_assert(qb::ReplayableSource<qb::PagedMatrix> && qb::SizedSource<qb::PagedMatrix> && !qb::ReplayableSource<Once>);

/// Checks column pages against a row-major table in which NaN is missing.
void check_columns(const qb::Pages<qb::ColumnPage>& pages, const std::vector<float>& cells, bool sorted) {
  std::uint64_t rows = 0;
  for (const auto& page : pages) {
    CHECK(page->first_row() == rows);
    for (std::uint64_t f = 0; f < page->features(); ++f) {
      std::vector<std::pair<float, std::uint32_t>> expected;
      std::vector<std::pair<float, std::uint32_t>> found;
      for (std::uint32_t row = 0; row < page->rows(); ++row) {
        const float cell = cells[(rows + row) * page->features() + f];
        if (!std::isnan(cell)) expected.emplace_back(cell, row);
      }
      if (sorted) std::ranges::sort(expected);
      const qb::ColumnEntries column = page->column(f);
      found.reserve(column.size());
      for (std::size_t i = 0; i < column.size(); ++i) found.emplace_back(column.value(i).as<float>(), column.rows[i]);
      CHECK((found == expected));
    }
    rows += page->rows();
  }
  CHECK(rows * pages[0]->features() == cells.size());
}

std::vector<std::uint64_t> page_rows(const qb::PagedMatrix& matrix) {
  std::vector<std::uint64_t> rows;
  for (const auto& page : matrix.raw_pages()) rows.push_back(page->rows());
  return rows;
}

}  // namespace

TEST_CASE_TEMPLATE("every kind of page equals the table in memory, after the source is gone", P, POLICIES) {
  const TempFolder folder;
  const Dense table(3000, 13);
  std::optional<Dense> source = table;
  qb::PagedMatrix matrix(qb::Host(), Once{source->batches(40)}, {.scratch = folder.path(), .page_bytes = 20'000});
  source.reset();
  const P policy = make_policy<P>();
  const qb::Ellpack<P> whole = qb::quantize(policy, table.batches(1));
  const Bins expected = bins_of(whole);
  CHECK(matrix.raw_pages().size() > 10);
  CHECK(table.is_described_by(matrix.metadata()));
  CHECK((bins_of(qb::quantize(policy, matrix)) == expected));
  CHECK(matrix.quantized(policy).cuts().same_bins(whole.cuts()));
  CHECK((all_bins(matrix.quantized(policy).pages(policy)) == expected));
  CHECK((all_bins(matrix.gradient_index_pages()) == expected));
  check_columns(matrix.column_pages(), table.cells, false);
  check_columns(matrix.sorted_column_pages(), table.cells, true);
  CHECK(files_in(folder) == 0);
}

TEST_CASE("sparse rows are paged alike however they are batched") {
  const auto table = samples::sparse_table(900, 40, 0.1, std::nanf(""), 4);
  const qb::PagedMatrix matrix(qb::Host(), Once{batches_of(table, 40, 200)}, {.page_bytes = 1500}, {.max_bin = 16});
  CHECK(page_rows(matrix) == page_rows(qb::PagedMatrix(qb::Host(), batches_of(table, 40, 1), {.page_bytes = 1500})));
  const Bins expected = Truth(table.dense, 40).bins(matrix.quantized().cuts());
  CHECK((all_bins(matrix.quantized().pages()) == expected));
  CHECK((all_bins(matrix.gradient_index_pages()) == expected));
  check_columns(matrix.column_pages(), table.dense, false);
  check_columns(matrix.sorted_column_pages(), table.dense, true);
}

TEST_CASE("raw pages keep strings, nulls, strides and types that change between batches") {
  const std::vector<std::int64_t> large{(std::int64_t{1} << 53U) + 1, 0, std::int64_t{1} << 53U};
  const std::vector<std::string_view> dictionary{"unused", "fir", "elm"};
  const std::vector<std::string_view> strings{"elm", "", "oak"};
  const std::vector<std::int8_t> codes{1, 2, 100};
  const std::vector<float> floats{7, -1, 5, -1, 6};
  const std::uint8_t second_null = 0b101;
  const std::uint8_t third_null = 0b011;
  const std::array<qb::ColumnView, 2> first{
      {{.values = qb::ArrayView::of(large), .validity = &second_null},
       {.values = qb::ArrayView::of(codes), .validity = &third_null, .dictionary = dictionary}}};
  const std::array<qb::ColumnView, 2> second{
      {{.values = qb::ArrayView::of(floats.data(), 3, 2)}, {.values = qb::ArrayView::of(strings)}}};
  const auto rows_of = [](std::span<const qb::ColumnView> columns) {
    return Rows{{.layout = qb::BatchLayout::columns, .rows = 3, .cols = 2, .columns = columns}};
  };
  const std::vector<Rows> batches{rows_of(first), rows_of(first), rows_of(first), rows_of(first), rows_of(second)};
  const qb::Ellpack whole = qb::quantize(batches);
  for (const std::uint64_t page_bytes : {1, 100, 10'000}) {
    const qb::PagedMatrix matrix(qb::Host(), Once{batches}, {.page_bytes = page_bytes});
    CHECK(matrix.quantized().cuts().same_bins(whole.cuts()));
    CHECK(all_bins(matrix.quantized().pages()) == bins_of(whole));
  }
  const qb::PagedMatrix named(qb::Host(), trees());
  const auto page = named.sorted_column_pages()[0];
  CHECK(std::ranges::equal(page->column(1).rows, std::vector<std::uint32_t>{1, 4, 3, 0, 2}));
  CHECK(page->column(1).strings[page->column(1).keys[2]] == "fir");
  CHECK(named.quantized().cuts().names()[2] == "plot");
  CHECK(all_bins(named.quantized().pages()) == tree_bins());
}

TEST_CASE("pages are written once, and a new max_bin or hessian regenerates just the binned ones") {
  const std::vector<float> cells{1, 2, 3, 4};
  std::vector<float> hessians{3, 1, 1, 1};
  const qb::PagedMatrix matrix(qb::Host(), qb::dense(cells, 4, 1), {.page_bytes = 24});
  const auto ask = [&](const qb::BinRequest& request) {
    const std::uint64_t before = matrix.pages_written();
    std::ignore = matrix.column_pages();
    std::ignore = matrix.sorted_column_pages();
    const Bins bins = all_bins(matrix.quantized(request).pages());
    CHECK(all_bins(matrix.gradient_index_pages(request)) == bins);
    return std::pair(bins, matrix.pages_written() - before);
  };
  using Outcome = std::pair<Bins, std::uint64_t>;
  CHECK(ask({}) == Outcome({0, 1, 2, 3}, 6));
  CHECK(ask({.max_bin = 256}) == Outcome({0, 1, 2, 3}, 0));
  const auto earlier = matrix.gradient_index_pages();
  CHECK(ask({.max_bin = 2}) == Outcome({0, 0, 1, 1}, 2));
  CHECK(ask({.max_bin = 2, .hessians = qb::ArrayView::of(hessians)}) == Outcome({0, 1, 1, 1}, 2));
  CHECK(ask({.max_bin = 2, .hessians = qb::ArrayView::of(hessians)}) == Outcome({0, 1, 1, 1}, 0));
  std::ranges::reverse(hessians);
  CHECK(ask({.max_bin = 2, .hessians = qb::ArrayView::of(hessians)}) == Outcome({0, 0, 0, 1}, 2));
  CHECK(all_bins(earlier) == Bins{0, 1, 2, 3});
  CHECK_REFUSED(matrix.quantized({.hessians = qb::ArrayView::of(hessians.data(), 3)}), qb::DataError, "3 were given");
}

TEST_CASE("raw pages stay in memory while they fit") {
  const Dense table(2000, 5);
  const auto written = [&](std::uint64_t resident_bytes) {
    qb::PagedMatrix matrix(qb::Host(), table.batches(3), {.page_bytes = 9000, .resident_bytes = resident_bytes});
    CHECK((bins_of(qb::quantize(matrix)) == bins_of(qb::quantize(table.batches(1)))));
    return matrix.pages_written();
  };
  CHECK(written(1 << 20U) == 0);
  CHECK(written(50'000) > 0);
  CHECK(written(50'000) < written(0));
}

TEST_CASE("a paged matrix refuses bad rows and budgets, and takes a table of no rows") {
  const std::vector<float> cells{1, 2, 3, 4};
  const std::vector<float> labels{0, std::nanf("")};
  const qb::Host host;
  const std::vector<Rows> ragged{{qb::dense(cells, 2, 2).view()}, {qb::dense(cells, 1, 4).view()}};
  CHECK_REFUSED(qb::PagedMatrix(host, ragged), qb::DataError, "2 columns");
  CHECK_REFUSED(qb::PagedMatrix(host, qb::dense(cells, 2, 2).with_labels(labels)), qb::DataError, "row 1");
  CHECK_REFUSED(qb::PagedMatrix(host, Once{}), qb::DataError, "no columns");
  CHECK_REFUSED(qb::PagedMatrix(host, trees(), {.memory = 100}), qb::LimitError, "at least");
  CHECK_REFUSED(qb::PagedMatrix(host, trees(), {.memory = 9, .resident_bytes = 9}), qb::LimitError, "resident_bytes");
  CHECK(qb::PagedMatrix(host, qb::dense(cells.data(), 0, 3)).quantized().features() == 3);
}
