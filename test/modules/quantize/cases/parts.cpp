// What a table's parts say of a feature: a part with no values says nothing, and an ordered one gives its order.

#include "table.hpp"

using namespace testing;

namespace {

using Texts = std::vector<std::string_view>;
using OneColumn = qb::TypedBatch<qb::BatchLayout::columns>;

/// Borrows the column.
OneColumn part_of(const qb::ColumnView& column) {
  return OneColumn({.rows = column.values.size, .cols = 1, .columns = {&column, 1}});
}

qb::ColumnView ordered_column(const std::vector<int>& codes, const Texts& categories) {
  return {.values = qb::ArrayView::of(codes), .dictionary = categories, .ordered = true};
}

}  // namespace

TEST_CASE_TEMPLATE("a column that is all null has no kind yet, whatever its type", P, POLICIES) {
  const P policy = make_policy<P>();
  const std::uint8_t none = 0;
  const Texts words{"a", "b"};
  const std::vector<double> numbers{0.1, 0.2};
  const std::array<qb::ColumnView, 3> kinds{{{.values = qb::ArrayView::of(words)},
                                             {.values = qb::ArrayView::of(numbers)},
                                             {.values = qb::ArrayView::of(numbers), .categorical = true}}};
  for (const qb::ColumnView& values : kinds) {
    for (qb::ColumnView nulls : kinds) {
      nulls.validity = &none;
      const std::vector parts{part_of(nulls), part_of(values), part_of(nulls)};
      const Bins right{M, M, 0, 1, M, M};
      CHECK(bins_of(qb::quantize(policy, parts)) == right);
      qb::Sketch<P> merged(policy, qb::sketch_from_bytes(qb::to_bytes(qb::sketch(policy, parts[0]).snapshot())));
      merged.merge(qb::sketch(policy, parts[1]));
      merged.merge(qb::sketch(policy, parts[2]));
      CHECK(bins_of(qb::quantize(policy, parts, qb::make_cuts(merged))) == right);
      const qb::Cuts of_nulls = qb::quantize(policy, parts[0]).cuts();
      CHECK(bins_of(qb::quantize(policy, part_of(kinds[0]), of_nulls)) == Bins{M, M});
      CHECK(of_nulls.bin(0, "a") == M);
    }
  }
}

TEST_CASE_TEMPLATE("an ordered category's bins follow its declared order", P, POLICIES) {
  const P policy = make_policy<P>();
  const std::vector codes{1, 0};
  const Texts lower{"low", "mid"};
  const Texts upper{"mid", "high"};
  const Texts plain{"zero", "a"};
  const std::array<qb::ColumnView, 3> columns{
      {ordered_column(codes, upper), ordered_column(codes, lower), {.values = qb::ArrayView::of(plain)}}};
  const std::vector parts{part_of(columns[0]), part_of(columns[1]), part_of(columns[2])};
  const qb::Ellpack<P> page = qb::quantize(policy, parts);
  CHECK(bins_of(page) == Bins{2, 1, 1, 0, 4, 3});
  const qb::Cuts cuts = qb::cuts_from_bytes(qb::to_bytes(page.cuts()));
  CHECK(std::ranges::equal(cuts.strings(0), Texts{"low", "mid", "high", "a", "zero"}));
  CHECK((cuts.bin(0, "high") == 2 && cuts.bin(0, "low") == 0 && cuts.bin(0, "other") == M));

  const std::vector declared{parts[0], parts[1]};
  qb::PagedMatrix spooled{qb::Host(), declared, {.page_bytes = 1}};
  CHECK(std::ranges::equal(qb::make_cuts(qb::sketch(spooled)).strings(0), Texts{"low", "mid", "high"}));

  qb::Sketch<P> sketch = qb::sketch(policy, parts[1]);
  for (const Texts& other : {Texts{"mid", "low"}, Texts{"low", "high"}}) {
    const qb::ColumnView column = ordered_column(codes, other);
    CHECK_REFUSED(sketch.push(part_of(column)), qb::DataError, "do not agree");
    CHECK_REFUSED(sketch.merge(qb::sketch(policy, part_of(column))), qb::DataError, "do not agree");
  }
  CHECK(sketch.rows() == 2);
  // This order is that of the bytes, which needs no newer format.
  CHECK(qb::to_bytes(qb::make_cuts(sketch))[8] == std::byte{1});
}

TEST_CASE_TEMPLATE("a group id that comes back is refused, however far apart", P, POLICIES) {
  const P policy = make_policy<P>();
  const std::vector<float> cells(3);
  const auto rows_of = [&](const std::vector<int>& ids) { return qb::dense(cells, 3, 1).with_groups(ids); };
  qb::MetadataBuilder builder;
  std::vector<int> seen;
  for (int batch = 0; batch < 25; ++batch) {
    const std::vector ids{batch * 37 % 101, batch * 37 % 101, -1 - batch * 59 % 101};
    builder.push(policy, rows_of(ids).view());
    seen.push_back(ids[0]);
    for (const int id : seen)
      CHECK_REFUSED(builder.push(policy, rows_of({500, 501, id}).view()), qb::DataError, "comes back");
    seen.push_back(ids[2]);
  }
  CHECK(builder.finish().groups() == 50);
  qb::MetadataBuilder rising;
  for (const std::vector<int>& some : {std::vector{10, 20, 30}, {30, 40, 50}, {5, 25, 60}}) {
    rising.push(policy, rows_of(some).view());
    for (const int id : {10, 20, 30})
      CHECK_REFUSED(rising.push(policy, rows_of({500, 501, id}).view()), qb::DataError, "comes back");
  }
  const std::vector ids{1, 2, 1};
  CHECK_REFUSED(qb::quantize_matrix(policy, rows_of(ids)), qb::DataError, "row 2: an earlier group's id comes back");
}
