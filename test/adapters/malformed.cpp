// Arrays that contradict each other, and the sparse and columnar adapters' own options.

#include "support/test.hpp"

using namespace testing;

namespace {

using Ints = std::vector<int>;
using Strings = std::vector<std::string>;

template <class R>
concept AddableColumn = requires(qb::Columns table) { table.add(std::declval<R>()); };

static_assert(AddableColumn<Ints&> && AddableColumn<std::span<int>> && !AddableColumn<Ints> && !AddableColumn<Strings>);
static_assert(!std::is_convertible_v<std::vector<std::uint8_t>, qb::Validity>);
static_assert(qb::StableSource<const qb::Csc> && qb::SizedSource<const qb::Csc>);

}  // namespace

TEST_CASE_TEMPLATE("malformed CSR is refused by row", P, POLICIES) {
  const P policy = make_policy<P>();
  const auto values = place(policy, std::vector<float>{1, 2, 3});
  const auto read = [&](const Ints& offsets, const Ints& indices) {
    const auto its_offsets = place(policy, offsets);
    const auto its_indices = place(policy, indices);
    return qb::quantize(policy, resident(policy, qb::csr(its_offsets.span(), its_indices.span(), values.span(), 3)));
  };
  CHECK(bins_of(read({0, 1, 3}, {0, 2, 1})) == Bins{0, M, M, M, 0, 0});
  CHECK_REFUSED(read({0, 2, 1}, {0, 1, 2}), qb::DataError, "row 1: its offsets run from 2 to 1");
  CHECK_REFUSED(read({0, 1, 4}, {0, 1, 2}), qb::DataError, "row 1: its offsets run from 1 to 4");
  CHECK_REFUSED(read({-1, 1, 3}, {0, 1, 2}), qb::DataError, "row 0: its offsets run from -1 to 1");
  CHECK_REFUSED(read({0, 1, 3}, {0, 1, 3}), qb::DataError, "row 1: column index 3 is outside");
  CHECK_REFUSED(read({0, 1, 3}, {-1, 1, 2}), qb::DataError, "row 0: column index -1 is outside");
  CHECK_REFUSED(read({0, 0, 3}, {2, 1, 2}), qb::DataError, "row 1: column index 2 is repeated");
  CHECK_REFUSED(read({0, 1, 2}, {0, 1}), qb::DataError, "2 indices but 3 values");
}

TEST_CASE_TEMPLATE("malformed CSC is refused by column", P, POLICIES) {
  const std::vector<float> values{1, 2, 3};
  const auto read = [&](const Ints& offsets, const Ints& indices, const qb::CscOptions& options = {}) {
    return qb::quantize(make_policy<P>(), qb::csc(offsets, indices, values, 3, options));
  };
  CHECK(bins_of(read({0, 1, 3}, {0, 2, 1})) == Bins{0, M, M, 1, M, 0});
  CHECK_REFUSED(read({0, 2, 1}, {0, 1, 2}), qb::DataError, "column 1: its offsets run from 2 to 1");
  CHECK_REFUSED(read({0, 1, 4}, {0, 1, 2}), qb::DataError, "column 1: its offsets run from 1 to 4");
  CHECK_REFUSED(read({-1, 1, 3}, {0, 1, 2}), qb::DataError, "column 0: its offsets run from -1 to 1");
  CHECK_REFUSED(read({0, 1, 3}, {0, 1, 3}), qb::DataError, "column 1: row index 3 is outside the 3 rows");
  CHECK_REFUSED(read({0, 1, 3}, {-1, 1, 2}), qb::DataError, "column 0: row index -1 is outside");
  CHECK_REFUSED(read({0, 0, 3}, {2, 1, 2}), qb::DataError, "row 2: column index 1 is repeated");
  CHECK_REFUSED(read({0, 1, 2}, {0, 1}), qb::DataError, "2 indices but 3 values");
  CHECK_REFUSED(read({0}, {0, 1, 2}), qb::DataError, "no columns");
  const qb::CscOptions short_weights{.row_data = {.weights = qb::ArrayView::of(values.data(), 2)}};
  CHECK_REFUSED(read({0, 3}, {0, 1, 2}, short_weights), qb::DataError, "3 rows but 2 weights");
}

TEST_CASE("CSC comes in bounded blocks, each with its rows' weights and the names") {
  Ints indices(1000);
  std::iota(indices.begin(), indices.end(), 0);
  const Ints offsets{0, 1000};
  const qb::Csc table =
      qb::csc(offsets, indices, indices, 1000,
              {.row_data = {.weights = qb::ArrayView::of(indices)}, .names = {"x"}, .block_entries = 64});
  std::vector<qb::SharedBatch> kept;
  for (const qb::SharedBatch& batch : table) kept.push_back(batch);
  CHECK(std::ranges::all_of(kept, [](const qb::SharedBatch& batch) { return batch.view().sparse.values.size <= 64; }));
  const qb::Cuts cuts = qb::quantize(kept).cuts();
  CHECK(Truth(indices, 1, {indices.begin(), indices.end()}).departure_from_rule(cuts) == "");
  CHECK(cuts.names().front() == "x");
  const Ints none;
  const Ints empty_columns{0, 0, 0};
  CHECK(qb::quantize(qb::csc(empty_columns, none, none, 0)).features() == 2);
  CHECK(bins_of(qb::quantize(qb::csc(empty_columns, none, none, 1))) == Bins{M, M});
}

TEST_CASE_TEMPLATE("columns of mixed types take names, kinds and weights", P, POLICIES) {
  const std::vector<std::int64_t> ids{1LL << 60, (1LL << 60) + 1, 5};
  const Ints sides{2, 1, 2};
  const Strings cities{"Oslo", "Lima", "Oslo"};
  const std::vector<float> weights{1, 1, 0};
  qb::Columns table;
  table.add(ids).add(sides, {.name = "side", .categorical = true}).add(cities);
  const auto page = qb::quantize(make_policy<P>(), table.batch().with_weights(weights));
  CHECK(bins_of(page) == Bins{0, 1, 1, 1, 0, 0, 0, 1, 1});
  CHECK(std::ranges::equal(page.cuts().names(), Strings{"0", "side", "2"}));
  CHECK(page.cuts().kind(1) == qb::FeatureKind::categorical);
}

TEST_CASE("columns of the wrong length, and codes outside their dictionary, are refused") {
  const Ints nine(9, 1);
  const Ints two(2);
  const std::vector<std::uint8_t> byte{0};
  const Strings one{"only"};
  const Strings none;
  qb::Columns table;
  CHECK_REFUSED(qb::quantize(table), qb::DataError, "no columns");
  CHECK_REFUSED(table.add(nine, {.validity = byte}), qb::DataError, "bitmap has 8 bits");
  CHECK_REFUSED(table.add(two, {.validity = {byte, 7}}), qb::DataError, "from bit 7");
  CHECK_REFUSED(table.add_dictionary(nine, none), qb::DataError, "row 0: its dictionary is empty");
  table.add_dictionary(nine, one);
  CHECK_REFUSED(table.add(two, {.name = "b"}), qb::DataError,
                "column 1 (\"b\") has 2 values, but those before it have 9");
  CHECK_REFUSED(qb::quantize(table), qb::DataError, "row 0: code 1 is outside its dictionary");
  qb::Columns all_null;
  all_null.add_dictionary(two, none, {.validity = byte});
  CHECK(qb::quantize(all_null).cuts().type(0).text);
}

TEST_CASE_TEMPLATE("dense tables of the wrong shape are refused", P, POLICIES) {
  const P policy = make_policy<P>();
  const Ints six(6);
  CHECK_REFUSED(qb::dense(six, 2, 2), qb::DataError, "6 values do not make 2 rows of 2");
  CHECK_REFUSED(qb::quantize(policy, qb::dense(six, 3, 2).with_weights(six)), qb::DataError, "3 rows but 6 weights");
  CHECK_REFUSED(qb::quantize(policy, qb::dense(six.data(), 3, 0)), qb::DataError, "no columns");
  const std::vector ragged{qb::dense(six, 3, 2), qb::dense(six, 2, 3)};
  CHECK_REFUSED(qb::quantize(policy, ragged), qb::DataError, "from row 3 on have 3");
}

TEST_CASE_TEMPLATE("a negative offset is refused in a long CSR table too", P, POLICIES) {
  const std::vector<std::int64_t> offsets{0, -1, 2000};
  const std::vector<int> entries(2000);
  CHECK_REFUSED(qb::quantize(make_policy<P>(), qb::csr(offsets, entries, entries, 1)), qb::DataError, "row 0");
}

TEST_CASE("a matrix whose width contradicts its batch is refused") {
  const Ints cells{1, 2, 3, 4, 5, 6};
  using Dense = qb::TypedBatch<qb::BatchLayout::dense>;
  qb::BatchView view = qb::dense(cells, 2, 3).view();
  view.row_data.labels = {qb::ArrayView::of(cells.data(), 2)};
  CHECK_REFUSED(qb::quantize_matrix(Dense(view)), qb::DataError, "labels have values but 0 columns");
  view.row_data = {};
  view.cols = 2;
  CHECK_REFUSED(qb::PagedMatrix(Dense(view)), qb::DataError, "declares 2 columns but has 3");
}
