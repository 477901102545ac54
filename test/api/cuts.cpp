// Options, sketches and cuts.

#include <stop_token>

#include "api.hpp"

using namespace api;

static_assert(qb::DevicePolicy<qb::Host> && qb::SketchPolicy<qb::Host> && qb::PackPolicy<qb::Host> &&
              qb::QuantizePolicy<qb::Host>);

TEST_CASE("api: options") {
  const qb::Options defaults;
  CHECK((defaults.max_bin == 256 && defaults.max_error == 0.125 && !defaults.exact));
  CHECK(defaults.absent == qb::Absent::missing);

  const std::stop_source stopper;
  std::vector<qb::Stage> stages;
  const auto watch = [&](const qb::Progress& now) {
    if (now.rows_done == 4 && now.rows_total == 4) stages.push_back(now.stage);
  };
  qb::StageTimes times;
  const qb::Options options{.max_bin = 16,
                            .max_error = 0.1,
                            .missing = {30},
                            .absent = qb::Absent::zero,
                            .categorical = {1},
                            .per_feature = {qb::FeatureOptions{.feature = 0, .max_bin = 2, .forced_cuts = {1.5}}},
                            .group_weights = {1, 2},
                            .exact = true,
                            .control = qb::Control{.stop = stopper.get_token(), .progress = watch, .times = &times}};
  const std::vector ids{1, 1, 2, 2};
  CHECK(bins_of(qb::quantize(table().with_groups(ids), options)) == Bins{0, 0, 1, M, 1, M, 1, 0});
  CHECK((stages.front() == qb::Stage::sketch && stages.back() == qb::Stage::pack));
  static_assert(qb::Stage::reduce != qb::Stage::cuts && qb::Stage::cuts != qb::Stage::refine);
  CHECK((times.sketch > 0 && times.reduce >= 0 && times.cuts >= 0 && times.refine >= 0 && times.pack > 0));
  std::stop_source(stopper).request_stop();
  CHECK_THROWS_AS(static_cast<void>(qb::quantize(table().with_groups(ids), options)), qb::Cancelled);
}

TEST_CASE("api: sketches") {
  qb::Sketch sketch({.max_bin = 8});
  sketch.push(table());
  qb::Sketch<qb::Host> other(qb::Host(), sketch.options());
  other.push(table());
  sketch.merge(other);
  sketch.merge(other.snapshot());
  sketch.merge(qb::sketch(table(), {.max_bin = 8}));
  sketch.merge(qb::sketch(sketch.policy(), table(), {.max_bin = 8}));
  CHECK((sketch.rows() == 20 && sketch.features() == 2));
  sketch.merge(other.view());
  sketch.fold_duplicates();
  sketch.repair_rounding();
  sketch.prune(100);
  sketch.shrink();
  const qb::RankBounds below = sketch.rank(0, 3);
  CHECK((below.lower == 12 && below.upper == 12 && sketch.weight(1) == 18 && sketch.rank_error(0) == 0));
  CHECK(sketch.quantile(0, 1) == 4);
  CHECK(qb::make_cuts(sketch, qb::CutOptions{.max_bin = 2}).values<int>(0) == std::vector{3});

  const qb::SummaryView view = other.view();
  CHECK((view.space == qb::MemorySpace::host && view.features == 2 && view.entry_count == 6 && view.offsets[1] == 4));
  CHECK(qb::Scalar(view.entries[1].key, view.domains[0]) == 2);
  CHECK(view.headers[1].present == 3);
}

TEST_CASE("api: snapshots and summaries") {
  const Strings names{"a", "b"};
  const qb::SketchSnapshot snapshot = qb::sketch(table().with_names(names), {.max_bin = 8}).snapshot();
  CHECK((snapshot.rows() == 4 && snapshot.features() == 2 && snapshot.options().max_bin == 8));
  CHECK(copy_of(snapshot.names()) == names);
  CHECK(snapshot.summaries().of(1).size() == 2);
  CHECK(qb::SketchSnapshot().rows() == 0);
  qb::StageTimes times;
  CHECK(qb::make_cuts(qb::Sketch(qb::Host(), snapshot, {.times = &times})).bins(0) == 4);
  CHECK(times.cuts > 0);

  const qb::SummaryEntry entry{.key = qb::Scalar(7.0).key, .rmin = 0, .rmax = 2, .wmin = 2};
  const qb::SummaryHeader header{.present = 2, .share = 0, .drift = 0, .lossy = 0};
  const qb::SummaryTable own{.offsets = {0, 1}, .entries = {entry}, .headers = {header}, .domains = {qb::Domain::f64}};
  own.validate();
  CHECK((own.features() == 1 && own.of(0)[0] == entry && own.view().headers[0] == header));
  CHECK((own.weight(0) == 2 && own.rank(0, 8).lower == 2 && own.quantile(0, 0.5) == 7));
}

TEST_CASE("api: cuts") {
  const std::vector sizes{4, 2, -1};
  const Strings trees{"oak", "elm", "oak"};
  qb::Columns columns;
  columns.add(sizes, {.name = "size"}).add(trees, {.name = "tree"});
  const qb::Cuts cuts = qb::make_cuts(qb::sketch(columns, {.missing = {-1}}));
  CHECK((cuts.features() == 2 && cuts.total_bins() == 4 && cuts.bins(0) == 2 && cuts.max_bin() == 256));
  CHECK(copy_of(cuts.offsets()) == Bins{0, 2, 4});
  CHECK(cuts.type(0) == qb::FeatureType{.domain = qb::Domain::i32, .kind = qb::FeatureKind::numeric, .text = false});
  CHECK(cuts.kind(1) == qb::FeatureKind::categorical);
  CHECK(cuts.stats(0) == qb::FeatureStats{.minimum = 2, .maximum = 4, .rank_error = 0, .present = 2});
  CHECK((cuts.names()[1] == "tree" && cuts.missing()[0] == -1 && cuts.absent() == qb::Absent::missing));
  CHECK(qb::to_string(cuts.values(0)[0]) == "4");
  CHECK(cuts.values<double>(0) == Numbers{4});
  CHECK(copy_of(cuts.strings(1)) == Strings{"elm", "oak"});
  CHECK(Bins{cuts.bin(0, 4.5), cuts.bin(0, qb::Scalar(3)), cuts.bin(0, std::optional<int>()), cuts.bin(1, "oak")} ==
        Bins{1, 0, M, 1});

  const qb::CutsView& view = cuts.view();
  CHECK((view.features == 2 && view.offsets[1] == 2 && view.types[1].text && view.bins(1) == 2));
  CHECK((view.lower[1] == qb::Scalar(4).key && view.representatives[0] == qb::Scalar(2).key));
  CHECK((view.bin(0, -1) == M && view.bin_of_present(0, -1) == 0 && view.representative(0, 1) == 4));
  const qb::BinBounds bounds = view.bounds(0, 1);
  CHECK((bounds.lower == 4 && bounds.upper == std::numeric_limits<double>::infinity()));

  const qb::Cuts given = qb::Cuts::from_values({{2.0F, 3.0F, 4.0F}, {30.0F}}, {.absent = qb::Absent::missing});
  Bins row(2);
  qb::ResidentCuts<qb::Host> resident(qb::Host(), given);
  resident.view().bin_row(&cells[4], row.data());
  CHECK(row == Bins{2, 1});
  const qb::Cuts made = qb::quantize(resident.policy(), table()).cuts();
  CHECK((resident.cuts() == given && given.same_bins(made) && given != made));
}

TEST_CASE("api: cuts and sketches as bytes and files") {
  static_assert(qb::format_version >= 1);
  const qb::SketchSnapshot snapshot = qb::sketch(table()).snapshot();
  const qb::Cuts cuts = qb::make_cuts(qb::Sketch(qb::Host(), snapshot));
  const std::vector<std::byte> bytes = qb::to_bytes(cuts);
  CHECK(qb::cuts_from_bytes(bytes) == cuts);
  CHECK(qb::sketch_from_bytes(qb::to_bytes(snapshot)).rows() == 4);

  const testing::TempFolder folder;
  qb::save(folder / "a", cuts);
  qb::save(folder / "b", snapshot);
  CHECK(qb::stored_kind(folder / "a") == qb::StoredKind::cuts);
  CHECK(qb::stored_kind(folder / "b") == qb::StoredKind::sketch);
  CHECK(qb::load_cuts(folder / "a") == cuts);
  CHECK(qb::load_sketch(folder / "b").rows() == 4);

  qb::OutputFile output(folder / "c");
  output.write("own ");
  output.write(std::as_bytes(std::span(std::string_view("file"))));
  output.commit();
  CHECK(testing::read_file(folder / "c") == "own file");
}

TEST_CASE("api: cuts for other trainers") {
  const qb::Cuts cuts = qb::Cuts::from_values({{1.0, 1.0 + 1e-12}, {2.0, 1e300}});
  const qb::Float32Cuts rounded = qb::float32_cuts(cuts);
  const qb::BridgeLosses& losses = rounded.losses;
  CHECK((rounded.values[0] == std::vector<float>{1} && losses.merged == Bins{0} && losses.not_finite == Bins{1}));

  const std::vector<float> row{0.5, 3};
  CHECK((qb::Encoder<float>(cuts).encode(qb::dense(row, 1, 2)) == row && qb::category_codes(cuts, 0).empty() &&
         !cuts.made_from_sparse()));

  const qb::XgboostAnchor anchor = qb::to_xgboost(cuts);
  CHECK((anchor.values.size() == 2 * anchor.rows && anchor.max_bin >= 2 && anchor.cuts.values == rounded.values));
  const qb::BridgeOptions options{.complete = {0}};
  const qb::LightgbmBounds bounds = qb::to_lightgbm(cuts, options);
  CHECK(bounds.forced_bins.find("bin_upper_bound") != std::string::npos);
  CHECK((bounds.max_bin_by_feature.size() == 2 && bounds.losses.merged.empty()));
  const qb::CatboostBorders borders = qb::to_catboost(cuts, options);
  CHECK((borders.borders.starts_with("0\t") && borders.cuts.values == rounded.values));
}

TEST_CASE("api: cuts under other missing values") {
  const qb::Cuts cuts = qb::quantize(table()).cuts().with_missing({3}, qb::Absent::zero);
  CHECK(cuts.absent() == qb::Absent::zero);
  CHECK(bins_of(qb::quantize(table(), cuts)) == Bins{0, 0, 1, M, M, 1, 3, 0});
  CHECK(cuts.with_missing({0}, qb::Absent::zero).absent() == qb::Absent::missing);
  CHECK_THROWS_AS(static_cast<void>(cuts.with_missing(std::vector<qb::Scalar>(17, 1), {})), qb::UsageError);
}

TEST_CASE("api: a sketch in another order, and under a budget") {
  const qb::SketchSnapshot swapped = qb::sketch(table()).snapshot().reordered(Counts{1, 0});
  CHECK(qb::make_cuts(qb::Sketch(qb::Host(), swapped)).values<double>(0) == Numbers{30});

  qb::MemoryBudget ample(64 << 20);
  CHECK(qb::sketch(ample.confine(qb::Host()), table()).rows() == 4);
  qb::MemoryBudget tiny(16);
  CHECK_THROWS_AS(static_cast<void>(qb::sketch(tiny.confine(qb::Host()), table()).snapshot()), qb::LimitError);
}
