// Files that releases wrote: 0.1.0 those of version 1, and 0.2.0 the rest but range.qbin and those of version 3.
// Every later release must read them, so they are never replaced.

#include <cmath>

#include "tables.hpp"

using namespace testing;
using namespace tables;

namespace {

std::string fixture(const std::string& name) { return source_path("test/store/fixtures/" + name); }

/// Has `change` edit the last bytes before the checksum of cuts, a sketch or a directory, where sections go.
std::string with_sections_changed(std::string stored, bool is_matrix, const std::function<void(std::string&)>& change) {
  const std::size_t tail = is_matrix ? 24 : 8;
  std::string body = stored.substr(0, stored.size() - tail);
  change(body);
  if (is_matrix) {
    std::uint64_t size = 0;
    std::memcpy(&size, &stored[stored.size() - 16], 8);
    size += body.size() + tail - stored.size();
    std::memcpy(&stored[stored.size() - 16], &size, 8);
  }
  return with_checksums_mended(body + stored.substr(stored.size() - tail));
}

/// A matrix as release 0.2.0 would have written it: without the sections that now say that it has no times and no
/// cells beyond the cuts' range, that it is sparse, or that numbers are their own codes.
std::string without_newer_sections(const std::string& stored) {
  return with_sections_changed(stored, true, [](std::string& body) {
    const std::string empty_list = std::string("\0\0\x08", 3) + std::string(15, '\0');
    for (const std::string& section : {"\x02\x01" + empty_list, "\x05\x01" + empty_list,
                                       "\x10\x01" + std::string(10, '\0'), "\x11\x01" + std::string(10, '\0')}) {
      const std::size_t at = body.rfind(section);
      if (at != std::string::npos && at + 200 > body.size()) body.erase(at, section.size());
    }
  });
}

/// Checks that `write(store)` still makes the fixture, and opens that.
qb::PagedQuantizedMatrix open_fixture(const std::string& name, std::uint64_t page_bytes,
                                      const std::function<void(const qb::StoreOptions&)>& write) {
  const TempFolder folder;
  write({.path = folder / name, .page_bytes = page_bytes});
  CHECK((without_newer_sections(read_file(folder / name)) == read_file(fixture(name))));
  auto matrix = qb::PagedQuantizedMatrix::open(fixture(name));
  matrix.verify();
  return matrix;
}

void check_trees(const qb::Cuts& cuts) {
  CHECK(cuts.names()[1] == "kind");
  CHECK(cuts.kind(0) == qb::FeatureKind::numeric);
  CHECK(cuts.kind(2) == qb::FeatureKind::categorical);
  CHECK(cuts.values<float>(0) == std::vector<float>{2, 3});
  CHECK(std::ranges::equal(cuts.strings(1), std::vector<std::string>{"elm", "fir", "oak"}));
  CHECK(cuts.values<int>(2) == std::vector<int>{2, 9, 3'000'000});
}

/// Four rows of eight features, of which three have cells.
auto sparse_rows() {
  static constexpr std::array offsets{0, 2, 2, 3, 5};
  static constexpr std::array indices{0, 7, 3, 0, 3};
  static constexpr std::array<float, 5> values{-1, 4, 99, 2, 5};
  return qb::csr(offsets, indices, values, 8);
}

}  // namespace

TEST_CASE("stored categories: files of version 1 still read, and are still what is written") {
  const auto matrix = open_fixture("trees.qbin", 140, [](const auto& store) { qb::quantize_paged(trees(), store); });
  for (const char* name : {"trees.cuts", "trees.qsk", "trees.qbin"}) check_trees(qb::load_cuts(fixture(name)));
  CHECK(qb::stored_kind(fixture("trees.qsk")) == qb::StoredKind::sketch);
  CHECK(matrix.pages().size() == 2);
  CHECK(matrix.page_infos()[0].format.layout == qb::EllpackLayout::dense_with_missing);
  CHECK(all_bins(matrix.pages()) == tree_bins());
  CHECK(matrix.metadata().arrays().labels == std::vector<double>{0, 1, 1, 0, 1});
  CHECK(matrix.metadata().arrays().weights == std::vector<double>{1, 2, 0.5, 1, 1});
  CHECK(matrix.metadata().arrays().group_ids == std::vector<std::int64_t>{7, 9});
}

TEST_CASE("version 1: cuts and sketches are written as they were read") {
  const TempFolder folder;
  qb::save(folder / "trees.cuts", qb::load_cuts(fixture("trees.cuts")));
  for (const char* name : {"trees.qsk", "pruned.qsk"}) qb::save(folder / name, qb::load_sketch(fixture(name)));
  for (const char* name : {"trees.cuts", "trees.qsk", "pruned.qsk"}) {
    CHECK((read_file(folder / name) == read_file(fixture(name))));
  }
}

TEST_CASE("version 1: a dense page of every number type, with every part of the metadata") {
  const std::array<float, 3> f32{-HUGE_VALF, -0.5F, 3};
  const std::array<std::int32_t, 3> i32{-5, -9, 7};
  const std::array<std::uint32_t, 3> u32{4'000'000'000, 1, 1};
  const std::array<double, 3> f64{0.1, HUGE_VAL, -1e300};
  const std::array<std::int64_t, 3> i64{-(std::int64_t{1} << 60U) - 1, -(std::int64_t{1} << 61U), 0};
  const std::array<std::uint64_t, 3> u64{~std::uint64_t{0}, 2, 2};
  const std::array<qb::ColumnView, 6> columns{{{.values = qb::ArrayView::of(f32)},
                                               {.values = qb::ArrayView::of(i32)},
                                               {.values = qb::ArrayView::of(u32)},
                                               {.values = qb::ArrayView::of(f64)},
                                               {.values = qb::ArrayView::of(i64)},
                                               {.values = qb::ArrayView::of(u64)}}};
  const qb::RowArrays parts{.rows = 3,
                            .targets = 2,
                            .outputs = 1,
                            .labels = {1, 2.5, 0, 4, 1, 6},
                            .base_margins = {0.25, 0.5, 0.75},
                            .label_lower_bounds = {0, 1, 2},
                            .label_upper_bounds = {7, HUGE_VAL, 8},
                            .group_offsets = {0, 1, 3},
                            .group_ids = {-4, 11},
                            .group_weights = {2, 3}};
  const std::vector<qb::LabelInfo> labels{{"sold", {"no", "yes"}}, {"price"}};
  const std::array<int, 3> groups{-4, 11, 11};
  const auto table = qb::TypedBatch<qb::BatchLayout::columns>({.rows = 3, .cols = 6, .columns = columns})
                         .with_labels(parts.labels, 2)
                         .with_base_margins(parts.base_margins)
                         .with_label_bounds(parts.label_lower_bounds, parts.label_upper_bounds)
                         .with_groups(groups);
  const auto matrix = open_fixture("types.qbin", 150, [&](qb::StoreOptions store) {
    store.labels = labels;
    qb::quantize_paged(table, store, {.max_bin = 300, .group_weights = parts.group_weights});
  });
  const qb::Cuts& cuts = matrix.cuts();
  CHECK(matrix.pages().size() == 2);
  CHECK(matrix.page_infos()[0].format.layout == qb::EllpackLayout::dense);
  CHECK(all_bins(matrix.pages()) == Bins{0, 1, 1, 1, 1, 1, 1, 0, 0, 2, 0, 0, 2, 2, 0, 0, 2, 0});
  CHECK((matrix.metadata().arrays() == parts));
  CHECK(std::ranges::equal(matrix.label_infos(), labels));
  CHECK(cuts.max_bin() == 300);
  const std::vector<qb::Scalar> first_cuts{f32[1], i32[0], u32[0], f64[0], i64[0], u64[0]};
  for (std::uint32_t f = 0; f < 6; ++f) {
    CHECK(cuts.type(f).domain == first_cuts[f].domain);
    CHECK((cuts.values(f)[0] == first_cuts[f]));
  }
  CHECK((cuts.view().representative(3, 0) == f64[2]));
  CHECK((cuts.stats(3) == qb::FeatureStats{f64[2], f64[1], 0, 3}));
}

TEST_CASE("version 1: sparse pages of both kinds") {
  const auto missing = open_fixture(
      "sparse.qbin", 1000, [](const auto& store) { qb::quantize_paged(sparse_rows(), store, {.missing = {99}}); });
  CHECK(missing.page_infos()[0].format.layout == qb::EllpackLayout::sparse);
  CHECK(missing.cuts().bin(3, 99) == M);
  CHECK(all_bins(missing.pages()) ==
        Bins{0, M, M, M, M, M, M, 0, M, M, M, M, M, M, M, M, M, M, M, M, M, M, M, M, 1, M, M, 0, M, M, M, M});
  const auto zero = open_fixture("sparse_zero.qbin", 1000, [](const auto& store) {
    qb::quantize_paged(sparse_rows(), store, {.missing = {99}, .absent = qb::Absent::zero});
  });
  CHECK(zero.page_infos()[0].format.layout == qb::EllpackLayout::sparse_zero);
  CHECK(all_bins(zero.pages()) ==
        Bins{0, 0, 0, 0, 0, 0, 0, 1, 1, 0, 0, 0, 0, 0, 0, 0, 1, 0, 0, M, 0, 0, 0, 0, 2, 0, 0, 1, 0, 0, 0, 0});
}

TEST_CASE("version 1: a first row, unseen categories, and no rows at all") {
  const std::vector<int> values{1, 2, 5};
  const qb::Cuts cuts = qb::quantize(qb::dense(values.data(), 2, 1), {.categorical = {0}}).cuts();
  const auto later = open_fixture("later.qbin", 1, [&](const auto& store) {
    qb::quantize_paged(qb::dense(values, 3, 1), store, cuts, {.first_row = std::uint64_t{1} << 40U});
  });
  CHECK(later.first_row() == std::uint64_t{1} << 40U);
  CHECK((later.unseen() == 1 && qb::count_bins(later).unseen == std::vector<std::uint64_t>{1}));
  CHECK(all_bins(later.pages()) == Bins{0, 1, M});
  const auto empty = open_fixture(
      "empty.qbin", 1, [&](const auto& store) { qb::quantize_paged(qb::dense(values.data(), 0, 1), store, cuts); });
  CHECK(empty.rows() == 0);
  CHECK((empty.cuts() == cuts));
}

// `sparse_rows()` with weights 1, 2, 3 and 4.5 under the options below, pruned to two entries.
TEST_CASE("version 1: a pruned sketch with every option and absent zeros") {
  qb::Sketch sketch(qb::Host(), qb::load_sketch(fixture("pruned.qsk")));
  CHECK(sketch.rows() == 4);
  CHECK(sketch.weight(0) == 10.5);
  CHECK(sketch.weight(3) == 7.5);
  CHECK(sketch.rank_error(0) > 0);
  // Only a sketch with the same options can be merged. Its ninth feature is zero in the stored rows too.
  const std::vector<int> no_cells{0, 0};
  sketch.merge(qb::sketch(qb::csr(no_cells, std::span<const int>(), std::span<const float>(), 9),
                          {.max_bin = 5,
                           .max_error = 0.25,
                           .missing = {99},
                           .absent = qb::Absent::zero,
                           .categorical = {7},
                           .per_feature = {{.feature = 3, .max_bin = 4, .forced_cuts = {2.5}}}}));
  CHECK(sketch.weight(8) == 11.5);
  const qb::Cuts cuts = qb::make_cuts(sketch);
  CHECK(cuts.values<float>(3) == std::vector<float>{2.5, 5});
  CHECK(cuts.kind(7) == qb::FeatureKind::categorical);
}

TEST_CASE("version 1: the checksums of long blocks are as the manual says") {
  const TempFolder folder;
  qb::quantize_paged(Dense(30'000, 1).batches(1), {.path = folder / "t.qbin"});
  const std::string stored = read_file(folder / "t.qbin");
  REQUIRE(stored.size() > 2 * (256U << 10U));
  CHECK((with_checksums_mended(stored) == stored));
}

TEST_CASE("version 2: features' settings, with times, kept columns, unseen categories and an index base") {
  using Words = std::array<std::string_view, 6>;
  const std::array<int, 6> score{700, -1, 999, 500, 650, 500};
  const Words town{"Ely", "n/k", "Rye", "Ely", "Ayr", "Diss"};
  const std::array<std::int64_t, 6> day{0, 0, 5, 5, 9, 9};
  const std::array<int, 6> branch{3, 3, 4, 4, 8, 9};
  const Words id{"a", "b", "", "007", "e", "f"};
  const std::array<std::string, 5> names{"score", "town", "day", "branch", "desk"};
  const std::array<qb::ColumnView, 5> columns{{{.values = qb::ArrayView::of(score)},
                                               {.values = qb::ArrayView::of(town)},
                                               {.values = qb::ArrayView::of(day), .time = qb::TimeKind::instant},
                                               {.values = qb::ArrayView::of(branch), .categorical = true},
                                               {.values = qb::ArrayView::of(day), .categorical = true}}};
  const auto rows = [&](std::uint64_t count, std::vector<qb::ColumnView>& own) {
    own.assign(columns.begin(), columns.end());
    for (qb::ColumnView& column : own) column.values.size = count;
    return qb::TypedBatch<qb::BatchLayout::columns>({.rows = count, .cols = 5, .columns = own, .names = names});
  };
  std::vector<qb::ColumnView> held;
  const qb::Options options{
      .per_feature = {{.feature = 0, .max_bin = 6, .special = {999}, .missing = {-1}},
                      {.feature = 1, .max_categories = 2, .special_words = {"Ayr"}, .missing_words = {"n/k"}}},
      .index_base = 1};
  const qb::Cuts made = qb::quantize(rows(4, held), options).cuts();
  const std::uint8_t third_null = 0b111011;
  const std::array<qb::KeptColumnView, 2> kept{
      {{"id", {.values = qb::ArrayView::of(id), .validity = &third_null}}, {"since", columns[2]}}};
  // The same table, with the counts beyond the range that release 0.2.0 did not store.
  const auto counted = open_fixture(
      "range.qbin", 150, [&](const auto& store) { qb::quantize_paged(rows(6, held).with_kept(kept), store, made); });
  CHECK(qb::count_bins(counted).above == std::vector<std::uint64_t>{0, 0, 2, 0, 0});
  const auto matrix = qb::PagedQuantizedMatrix::open(fixture("settings.qbin"));
  matrix.verify();
  CHECK((qb::count_bins(matrix).above.empty() && all_bins(matrix.pages()) == all_bins(counted.pages())));
  for (const char* name : {"settings.cuts", "settings.qsk", "settings.qbin"}) {
    CHECK(read_file(fixture(name))[8] == 2);
    const qb::Cuts cuts = qb::load_cuts(fixture(name));
    CHECK(cuts.values<int>(0) == std::vector{700, 999, 1000});
    CHECK((cuts.bin(0, -1) == M && cuts.bin(1, "n/k") == M && cuts.bin(1, "Ayr") == 0 && cuts.bin(1, "new") == 1));
    CHECK((cuts.pooled(1) && cuts.time_kind(2) == qb::TimeKind::instant && cuts.index_base() == 1));
  }
  CHECK(all_bins(matrix.pages()) ==
        Bins{1, 1, 0, 0, 0, M, M, 0, 0, 0, 2, 1, 1, 1, 1, 0, 1, 1, 1, 1, 0, 0, 1, M, M, 0, 1, 1, M, M});
  CHECK(qb::count_bins(matrix).unseen == std::vector<std::uint64_t>{0, 0, 0, 2, 2});
  std::vector<std::string> cells;
  for (const auto& page : matrix.kept_pages()) {
    for (const std::optional<std::string>& text : (*page)[0].strings) cells.push_back(text.value_or("null"));
  }
  CHECK(cells == std::vector<std::string>{"a", "b", "null", "007", "e", "f"});
  CHECK((matrix.kept_infos()[1].time == qb::TimeKind::instant && matrix.kept_pages()[0]->back().numbers[0] == 0));

  qb::Sketch resumed(qb::Host(), qb::load_sketch(fixture("settings.qsk")));
  resumed.merge(qb::sketch(rows(6, held), options));
  CHECK(qb::make_cuts(resumed).values<int>(0) == std::vector{650, 700, 999, 1000});
}

TEST_CASE("version 2: blank features") {
  constexpr std::uint32_t width = 100'000;
  const std::array offsets{0, 2, 3};
  const std::array<std::uint32_t, 3> indices{5, width - 1, 5};
  const std::array<float, 3> values{1, 7, 2};
  const auto matrix = open_fixture("blank.qbin", 1000, [&](const auto& store) {
    qb::quantize_paged(qb::csr(offsets, indices, values, width), store);
  });
  CHECK(read_file(fixture("blank.qbin"))[8] == 2);
  CHECK((matrix.features() == width && matrix.cuts().total_bins() == width + 1));
  const auto page = matrix.pages()[0];
  CHECK((page->view().bin(1, 5) == 1 && page->view().bin(0, width - 1) == 0 && page->view().bin(0, 6) == M));
}

// The ordered categories none, low, mid and high, in the rows high, low and mid.
TEST_CASE("version 3: an ordered category") {
  for (const char* name : {"ordered.cuts", "ordered.qsk", "ordered.qbin"}) {
    CHECK(read_file(fixture(name))[8] == 3);
    const qb::Cuts cuts = qb::load_cuts(fixture(name));
    CHECK(std::ranges::equal(cuts.strings(0), std::vector<std::string>{"low", "mid", "high"}));
    CHECK((cuts.bin(0, "high") == 2 && cuts.bin(0, "none") == M));
  }
  CHECK(all_bins(qb::PagedQuantizedMatrix::open(fixture("ordered.qbin")).pages()) == Bins{2, 0, 1});
  qb::Sketch resumed(qb::Host(), qb::load_sketch(fixture("ordered.qsk")));
  const std::array<std::string_view, 1> none{"none"};
  const std::array<qb::ColumnView, 1> columns{{{.values = qb::ArrayView::of(none)}}};
  resumed.push(qb::TypedBatch<qb::BatchLayout::columns>({.rows = 1, .cols = 1, .columns = columns}));
  CHECK(qb::make_cuts(resumed).bin(0, "none") == 0);

  // Without its section, such a feature is damaged.
  const TempFolder folder;
  const auto drop = [](std::string& body) { body[body.find(std::string("\x10\x01\0\x80", 4)) + 3] = 0; };
  const std::string without = with_sections_changed(read_file(fixture("ordered.cuts")), false, drop);
  CHECK_REFUSED(qb::load_cuts(folder.write("a.cuts", without)), qb::FormatError, "text feature is malformed");
}

// Row i of 5,000 has the double i / 7, the category i % 100, and the weight (1 + i % 3) / 10.
TEST_CASE("version 3: packed summaries") {
  CHECK(read_file(fixture("packed.qsk"))[8] == 3);
  const qb::SketchSnapshot stored = qb::load_sketch(fixture("packed.qsk"));
  const auto weight_below = [](double row) {
    return 0.6 * std::floor(row / 3) + std::array{0.0, 0.1, 0.3}[static_cast<std::size_t>(row) % 3];
  };
  CHECK(stored.summaries().of(0).size() > 256);
  for (const qb::SummaryEntry& entry : stored.summaries().of(0)) {
    const auto value = qb::Scalar(entry.key, qb::Domain::f64).as<double>();
    const double row = std::round(value * 7);
    CHECK(value == row / 7);
    CHECK(std::abs(entry.rmin - weight_below(row)) < 1e-3);
    CHECK(std::abs(entry.rmax - weight_below(row + 1)) < 1e-3);
  }
  CHECK(stored.summaries().of(1).size() == 100);
  CHECK(std::ranges::count(stored.summaries().of(1), 50.0, &qb::SummaryEntry::wmin) == 100);
}

TEST_CASE("a file's stored counts are those of its rows") {
  std::vector<std::uint8_t> flags(600'000);
  std::fill_n(flags.begin(), 1000, 1);
  const auto matrix = open_fixture("counts.qbin", 1U << 20U, [&](const auto& store) {
    qb::quantize_paged(qb::dense(flags, flags.size(), 1), store);
  });
  const auto no_pages = [](const qb::Progress&) { FAIL("the pages were read"); };
  CHECK(qb::count_bins(matrix, {.progress = no_pages}).counts == std::vector<std::uint64_t>{599'000, 1000});
}

TEST_CASE("sections from a later release are passed over, and other bytes are not") {
  const TempFolder folder;
  const std::string section("\x07\0\0\0\x03\0\0\0\0\0\0\0new", 15);
  const auto extended = [&](const std::string& name, const std::string& more) {
    const auto append = [&](std::string& body) { body += more; };
    return folder.write(name, with_sections_changed(read_file(fixture(name)), name.ends_with(".qbin"), append));
  };
  for (const char* name : {"trees.cuts", "trees.qsk", "trees.qbin"}) {
    check_trees(qb::load_cuts(extended(name, section + section)));
    CHECK_REFUSED(qb::load_cuts(extended(name, section.substr(0, 14))), qb::FormatError, "damaged");
  }
}
