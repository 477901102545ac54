// Settings for each column, kept columns, drift, SQL, and tables of other shapes.

#include "api.hpp"

using namespace api;

TEST_CASE("a feature's own settings come back from its cuts") {
  const std::array<int, 8> loans{700, 3, -1, 3, 999, 4, 500, 5};
  const qb::Options options{
      .categorical = {1},
      .per_feature = {{.feature = 0, .max_bin = 10, .forced_cuts = {600}, .special = {999}, .missing = {-1}},
                      {.feature = 1, .max_categories = 2}}};
  const auto page = qb::quantize(qb::dense(loans, 4, 2), options);
  CHECK(bins_of(page) == Bins{2, 0, M, 0, 3, 1, 0, 1});
  const qb::Cuts& cuts = page.cuts();
  CHECK((cuts.pooled(1) && !cuts.view().pooled(0) && cuts.missing(0)[0] == -1 && cuts.missing_words(0).empty()));
  CHECK(qb::to_sql(cuts, qb::SqlOptions{.table = "loans", .schema = "bank", .keep = {"id"}}).starts_with("SELECT"));

  const qb::FileOptions files{
      .columns = {qb::ColumnOptions{.column = "town", .settings = {.special_words = {"a"}, .missing_words = {"b"}}}},
      .keep = {"id"}};
  CHECK((files.keep == qb::ArrowRoles{.keep = {"id"}}.keep && qb::Options{.max_categories = 5}.max_categories == 5));
}

TEST_CASE("a file keeps columns, and is compared with another") {
  const std::array<std::int64_t, 4> days{0, 1, 2, 3};
  const std::array kept{qb::KeptColumnView{
      .name = "day", .cells = {.values = qb::ArrayView::of(days), .time = qb::TimeKind::instant}, .untyped = false}};
  const qb::PagedQuantizedMatrix train = qb::quantize_paged(table().with_kept(kept), {});
  const qb::KeptInfo& info = train.kept_infos()[0];
  const qb::KeptColumn column = train.kept_pages()[0]->front();
  CHECK((info.name == "day" && info.domain == qb::Domain::i64 && column.strings.empty()));
  CHECK(qb::to_string(column.numbers[0], info.time) == "1970-01-01");
  CHECK(train.cuts().time_kind(0) == qb::TimeKind::none);
  CHECK((qb::parse_scalar("1970-01-01") == column.numbers[0]));
  static_assert(qb::TimeKind::time_of_day != qb::TimeKind::duration);

  const std::vector<std::vector<float>> rows{{1, 10}, {1, 30}};
  static_assert(qb::RowRange<decltype(rows)> && !qb::StridedMatrix<decltype(rows)> && qb::Element<qb::BFloat16>);
  const auto later = qb::dense(rows);
  const qb::BinCounts before = qb::count_bins(train);
  const qb::BinCounts now = qb::count_bins(later, train.cuts());
  const std::vector<double> psi = qb::population_stability(before, now);
  CHECK((psi[0] > 0 && now.rows == 2 && now.counts[0] == 2 && before.missing == Counts{0, 1} &&
         now.unseen == Counts{0, 0}));
  CHECK((now.unseen_apart && now.cuts == train.cuts()));
  CHECK(qb::count_bins(qb::quantize_paged(later, {}, train.cuts())).above == now.above);
  CHECK((now.below.size() == 2 && qb::population_stability(before, now, 0) == psi));
}

TEST_CASE("matrices and rows of other libraries are read in place") {
  struct ColumnMajor {
    using reference = const float&;
    const float* values;
    [[nodiscard]] const float* data_handle() const { return values; }
    [[nodiscard]] static std::size_t extent(std::size_t) { return 2; }
    [[nodiscard]] static std::size_t stride(std::size_t rank) { return rank + 1; }
    [[nodiscard]] static consteval std::size_t rank() { return 2; }
  };
  const std::array<float, 4> values{1, 2, 4, 3};
  const ColumnMajor matrix{values.data()};
  const std::vector<std::array<float, 2>> rows{{1, 4}, {2, 3}};
  const auto page = qb::quantize(qb::dense(matrix));
  CHECK((bins_of(page) == Bins{0, 1, 1, 0} && bins_of(qb::quantize(qb::dense(rows))) == bins_of(page)));
  CHECK(qb::count_bins(page).counts == Counts{1, 1, 1, 1});

  const std::array halves{qb::BFloat16{.bits = 0x3f80}};
  CHECK((qb::ArrayView::of(halves).type == qb::ElementType::bf16 && qb::ArrayView::of(halves).as<float>(0) == 1));
  CHECK((table().view().kept.empty() && qb::FeatureOptions{.feature = 1} != qb::FeatureOptions{}));
}
