#include "support/test.hpp"

using namespace testing;

namespace {

using Numbers = std::vector<double>;
using Rows = std::vector<std::uint64_t>;

constexpr double infinity = std::numeric_limits<double>::infinity();

template <class T>
std::vector<T> copy_of(std::span<const T> values) {
  return {values.begin(), values.end()};
}

/// Six rows in groups of 2, 3 and 1, with every part that can go with group weights.
qb::RowArrays ranking_rows() {
  return {.rows = 6,
          .targets = 2,
          .outputs = 1,
          .labels = {0, 10, 1, 11, 2, 12, 3, 13, 4, 14, 5, 15},
          .base_margins = {0, -1, -2, -3, -4, -5},
          .label_lower_bounds = {-infinity, 1, 2, 3, 4, 5},
          .label_upper_bounds = {0, 1, 4, 6, 8, infinity},
          .group_offsets = {0, 2, 5, 6},
          .group_ids = {7, -9, 7},
          .group_weights = {1, 3, 0.5}};
}

}  // namespace

TEST_CASE_TEMPLATE("metadata is the same in any batching, whole or taken in parts", P, POLICIES) {
  const P policy = make_policy<P>();
  qb::RowArrays expected = ranking_rows();
  expected.group_ids.back() = 3;  // In batches, an id may not come back.
  const auto cells = place(policy, std::vector<float>(6));
  const auto labels = place(policy, std::vector<std::int16_t>{0, 10, 1, 11, 2, 12, 3, 13, 4, 14, 5, 15});
  const auto margins = place(policy, std::vector<float>{0, -1, -2, -3, -4, -5});
  const auto lower = place(policy, expected.label_lower_bounds);
  const auto upper = place(policy, expected.label_upper_bounds);
  const auto ids = place(policy, std::vector<std::int32_t>{7, 7, -9, -9, -9, 3});
  for (const Rows& bounds : {Rows{0, 6}, Rows{0, 0, 1, 3, 3, 4, 6}, Rows{0, 1, 2, 3, 4, 5, 6}}) {
    qb::MetadataBuilder whole(expected.group_weights);
    qb::MetadataBuilder paged(expected.group_weights);
    qb::Metadata joined;
    for (std::size_t i = 0; i + 1 < bounds.size(); ++i) {
      const std::size_t first = bounds[i];
      const std::size_t rows = bounds[i + 1] - first;
      const auto batch =
          resident(policy, qb::dense(cells.data() + first, rows, 1)
                               .with_labels(labels.span().subspan(2 * first, 2 * rows), 2)
                               .with_base_margins(margins.span().subspan(first, rows))
                               .with_label_bounds(lower.span().subspan(first, rows), upper.span().subspan(first, rows))
                               .with_groups(ids.span().subspan(first, rows)));
      whole.push(policy, batch.view());
      paged.push(policy, batch.view());
      CHECK(paged.rows() == rows);
      CHECK(paged.bytes() == rows * (2 * 2 + 4 + 8 + 8 + 4));
      joined.append(paged.take());
      CHECK(paged.bytes() == 0);
    }
    joined.append(paged.finish());
    CHECK((whole.finish().arrays() == expected));
    CHECK((joined.arrays() == expected));
    CHECK((joined.row_weights() == Numbers{1, 1, 3, 3, 3, 0.5}));
  }
}

TEST_CASE_TEMPLATE("long metadata is copied whole, whichever way its rows and columns run", P, POLICIES) {
  const P policy = make_policy<P>();
  constexpr std::int64_t rows = 300'001;
  std::vector<float> numbers(2 * rows);
  std::iota(numbers.begin(), numbers.end(), 0.0F);
  const auto placed = place(policy, numbers);
  for (const auto& [first, row_step, column_step] :
       {std::array<std::int64_t, 3>{0, 2, 1}, {0, 1, rows}, {2 * rows - 1, -2, -1}, {5, 0, 1}}) {
    qb::BatchView batch = resident(policy, qb::dense(placed.data(), rows, 1)).view();
    batch.row_data.labels = {qb::ArrayView::of(placed.data() + first, rows, row_step), 2, 4 * column_step};
    qb::MetadataBuilder builder;
    Numbers expected;
    for (int copy = 0; copy < 3; ++copy) {
      builder.push(policy, batch);
      for (std::int64_t cell = 0; cell < 2 * rows; ++cell)
        expected.push_back(numbers[first + cell / 2 * row_step + cell % 2 * column_step]);
    }
    CHECK((builder.finish().arrays().labels == expected));
  }
}

TEST_CASE_TEMPLATE("a batch with bad metadata is refused by row and value, and adds nothing", P, POLICIES) {
  const P policy = make_policy<P>();
  const auto cells = place(policy, std::vector<float>{1, 2});
  const auto fine = place(policy, Numbers{1, 2});
  const auto negative = place(policy, std::vector<std::int8_t>{1, -2});
  const auto unbounded = place(policy, Numbers{1, infinity});
  const auto unknown = place(policy, std::vector<float>{1, std::nanf("")});
  const auto ids = place(policy, std::vector<int>{4, 5});
  const auto batch = resident(policy, qb::dense(cells.data(), 2, 1));
  qb::MetadataBuilder builder;
  const auto push = [&](const auto& rows) { builder.push(policy, rows.view()); };
  push(batch.with_labels(fine.span()));
  CHECK_REFUSED(push(batch.with_labels(unbounded.span())), qb::DataError, "row 3 has label inf");
  CHECK_REFUSED(push(batch.with_labels(unknown.span())), qb::DataError, "row 3 has label nan");
  CHECK_REFUSED(push(batch.with_base_margins(unbounded.span())), qb::DataError, "base margin inf");
  CHECK_REFUSED(push(batch.with_weights(negative.span())), qb::DataError, "row 3 has weight -2");
  CHECK_REFUSED(push(batch.with_weights(unbounded.span())), qb::DataError, "row 3 has weight inf");
  CHECK_REFUSED(push(batch.with_label_bounds(fine.span(), negative.span())), qb::DataError, "bounds 2 and -2");
  CHECK_REFUSED(push(batch.with_label_bounds(unknown.span(), fine.span())), qb::DataError, "bounds nan and 2");
  CHECK_REFUSED(push(batch.with_label_bounds(fine.span(), fine.span().first(0))), qb::DataError, "2 lower and 0 upper");
  CHECK_REFUSED(push(batch.with_labels(fine.span(), 2)), qb::DataError, "2 rows but 1 labels");
  CHECK_REFUSED(push(batch), qb::DataError, "before row 2 has a label; each from there on has no");
  CHECK_REFUSED(builder.push(qb::Host(), qb::on_device(qb::dense(cells.data(), 2, 1), nullptr).view()), qb::UsageError,
                "device memory");
  CHECK((copy_of(builder.finish().labels()) == Numbers{1, 2}));

  builder = qb::MetadataBuilder({1, 2, 3, -4, 5});
  CHECK_REFUSED(push(batch), qb::DataError, "no group ids");
  CHECK_REFUSED(push(batch.with_groups(ids.span()).with_weights(fine.span())), qb::DataError, "not both");
  push(batch.with_groups(ids.span()));
  CHECK_REFUSED(push(batch.with_groups(ids.span())), qb::DataError, "the group with id 5 has weight -4");
  CHECK_REFUSED(builder.finish(), qb::DataError, "5 group weights were given for 2 groups");
}

TEST_CASE_TEMPLATE("a matrix owns its labels, whose type may change, and threads may be the first to read them", P,
                   POLICIES) {
  const P policy = make_policy<P>();
  constexpr std::size_t rows = 3000;
  Numbers expected(rows);
  std::iota(expected.begin(), expected.end(), -5);
  const auto cells = place(policy, std::vector<float>(rows));
  auto shorts = place(policy, std::vector<std::int16_t>(expected.begin(), expected.end()));
  auto doubles = place(policy, expected);
  std::vector<decltype(resident(policy, qb::dense(cells.data(), 1, 1)))> batches;
  for (std::size_t first = 0; first < rows; first += 30) {
    const auto batch = resident(policy, qb::dense(cells.data(), 30, 1));
    batches.push_back(first < 300 ? batch.with_labels(shorts.span().subspan(first, 30))
                                  : batch.with_labels(doubles.span().subspan(first, 30)));
  }
  const auto matrix = qb::quantize_matrix(policy, batches);
  const auto other = qb::quantize_matrix(policy, batches, matrix.cuts());
  policy.zero(shorts.data(), shorts.bytes());
  policy.zero(doubles.data(), doubles.bytes());
  std::vector<Numbers> read(8);
  qb::Host().parallel_for(read.size(), [&](std::size_t i, unsigned) { read[i] = copy_of(matrix.metadata().labels()); });
  CHECK(std::ranges::count(read, expected) == 8);
  qb::Metadata copy = other.metadata();
  copy.append(matrix.metadata());
  CHECK((copy.rows() == 2 * rows && copy.labels()[1] == -4 && copy.labels()[rows + 1] == -4));
}

TEST_CASE("plain arrays are validated") {
  CHECK_REFUSED(qb::Metadata({.rows = 2, .targets = 2, .labels = {1, 2, 3}}), qb::DataError, "3 labels do not make 2");
  CHECK_REFUSED(qb::Metadata({.rows = 2, .weights = {1}}), qb::DataError, "2 rows but 1 weights");
  CHECK_REFUSED(qb::Metadata({.rows = 1, .label_lower_bounds = {1}}), qb::DataError, "1 lower and 0 upper");
  CHECK_REFUSED(qb::Metadata({.rows = 2, .group_offsets = {0, 3}, .group_ids = {1}}), qb::DataError, "must rise");
  const std::vector<qb::FeatureKind> kinds(2, qb::FeatureKind::numeric);
  CHECK_REFUSED(qb::Metadata({.rows = 2}, {.kinds = kinds, .names = {"a"}}), qb::DataError, "2 features but 1 names");
  CHECK_REFUSED(qb::Metadata({.rows = 2}, {.kinds = kinds, .present = 5}), qb::DataError, "5 present cells");
  CHECK(qb::Metadata({.rows = 2}, {.kinds = kinds, .present = 3}).density() == 0.75);
}

TEST_CASE("a subset keeps each row's metadata, and never merges distinct groups") {
  const qb::Metadata all(ranking_rows(), {.kinds = {qb::FeatureKind::categorical}, .names = {"a"}, .present = 4});
  const qb::Metadata some = all.subset(Rows{5, 1, 1, 4, 2});
  CHECK((copy_of(some.labels()) == Numbers{5, 15, 1, 11, 1, 11, 4, 14, 2, 12}));
  CHECK((copy_of(some.base_margins()) == Numbers{-5, -1, -1, -4, -2}));
  CHECK((copy_of(some.label_upper_bounds()) == Numbers{infinity, 1, 1, 8, 4}));
  CHECK((copy_of(some.group_offsets()) == Rows{0, 1, 3, 5}));
  CHECK((copy_of(some.group_weights()) == Numbers{0.5, 1, 3}));
  CHECK(some.names().front() == "a");
  CHECK(!some.present());
  CHECK(all.subset({}).rows() == 0);
  CHECK_REFUSED(all.subset(Rows{6}), qb::UsageError, "no row 6");
}

TEST_CASE("only like metadata concatenates") {
  const std::vector kinds{qb::FeatureKind::numeric};
  const qb::Metadata part({.rows = 2, .weights = {1, 2}}, {.kinds = kinds, .names = {"a"}, .present = 1});
  qb::Metadata all = part;
  CHECK_REFUSED(all.append(qb::Metadata({.rows = 1})), qb::DataError, "has a weight");
  CHECK_REFUSED(all.append(qb::Metadata(part.arrays(), {.kinds = kinds, .names = {"b"}})), qb::DataError, "names");
  CHECK((all == part));
  all.append(all);
  CHECK((copy_of(all.weights()) == Numbers{1, 2, 1, 2}));
  CHECK(all.present() == 2);
  qb::Metadata ranked(ranking_rows());
  CHECK_REFUSED(ranked.append(qb::Metadata(ranking_rows())), qb::DataError, "id 7 has weight 0.5 before row 6 and 1");
}
