// Metadata, matrices and workers.

#include <thread>

#include "api.hpp"

using namespace api;

namespace {

/// The user's own transport, over one of the library's.
struct Relay {
  qb::CommunicatorRef inner;

  [[nodiscard]] int rank() const { return inner.rank(); }
  [[nodiscard]] int size() const { return inner.size(); }
  void send(int to, std::span<const std::byte> bytes) const { inner.send(to, bytes); }
  void receive(int from, std::span<std::byte> bytes) const { inner.receive(from, bytes); }
};

static_assert(qb::Communicator<Relay> && qb::Communicator<qb::ThreadCommunicator>);

void split_rows(const Relay& world) {
  const auto half = qb::dense(&cells[4 * static_cast<std::size_t>(world.rank())], 2, 2);
  const Bins expected = copy_of(std::span(cell_bins).subspan(4 * static_cast<std::size_t>(world.rank()), 4));
  CHECK(bins_of(qb::quantize(half, world)) == expected);
  CHECK(qb::quantize(qb::Host(), half, world, {.exact = true}).first_row() == 2U * world.rank());
  CHECK(bins_of(*qb::quantize_matrix(half, world).ellpack()) == expected);
  CHECK(qb::quantize_matrix(qb::Host(), half, world, {.max_bin = 2}).cuts().bins(0) == 2);
  const qb::Cuts given = qb::Cuts::from_values({{1}, {1}});
  CHECK(qb::quantize_matrix(half, world, given).first_row() == 2U * world.rank());
  CHECK(qb::quantize_matrix(qb::Host(), half, world, given, {.first_row = 5}).first_row() == 5 + 2U * world.rank());
  qb::Sketch<> sketch;
  qb::together(world, [&] { sketch.push(half); });
  qb::all_reduce(sketch, world);
  CHECK(sketch.rows() == 4);
}

void split_columns(const Relay& world) {
  const auto column = qb::dense(&cells[static_cast<std::size_t>(world.rank())], 4, 1, {2, 1});
  qb::Sketch<> sketch = qb::sketch(column);
  const qb::ColumnSplit split = qb::join_columns(sketch, world);
  CHECK((split.all.total_bins() == 6 && split.own && split.own->bins(0) == split.all.bins(split.first_feature)));
  const qb::ColumnPart<qb::Host> part = qb::quantize_columns(column, world);
  CHECK((part.cuts.all.same_bins(split.all) && part.page && part.page->features() == 1));
  CHECK(qb::quantize_columns(qb::Host(), column, world, {.max_bin = 2}).cuts.all.total_bins() == 4);
}

}  // namespace

TEST_CASE("api: metadata") {
  const qb::RowArrays arrays{.rows = 3,
                             .targets = 1,
                             .outputs = 2,
                             .labels = {1, 2, 3},
                             .base_margins = {1, 2, 3, 4, 5, 6},
                             .weights = {},
                             .label_lower_bounds = {0, 1, 2},
                             .label_upper_bounds = {2, 3, 4},
                             .group_offsets = {0, 2, 3},
                             .group_ids = {7, 9},
                             .group_weights = {4, 5}};
  const qb::FeatureInfo info{.kinds = {qb::FeatureKind::numeric}, .names = {"a"}, .present = 3};
  qb::Metadata metadata(arrays, info);
  CHECK((metadata.arrays() == arrays && metadata.feature_info() == info && metadata != qb::Metadata()));
  CHECK((metadata.rows() == 3 && metadata.features() == 1 && metadata.present() == 3 && metadata.density() == 1));
  CHECK((metadata.kinds()[0] == qb::FeatureKind::numeric && metadata.names()[0] == "a"));
  CHECK((metadata.targets() == 1 && metadata.labels()[2] == 3 && metadata.weights().empty()));
  CHECK((metadata.outputs() == 2 && metadata.base_margins()[5] == 6));
  CHECK((metadata.label_lower_bounds()[1] == 1 && metadata.label_upper_bounds()[1] == 3));
  CHECK((metadata.groups() == 2 && metadata.group_offsets()[1] == 2 && metadata.group_ids()[1] == 9));
  CHECK((metadata.group_weights()[1] == 5 && metadata.row_weights() == Numbers{4, 4, 5}));
  metadata.append(metadata.subset(Counts{0}));
  metadata.set_feature_info({});
  CHECK((metadata.rows() == 4 && metadata.features() == 0));

  qb::MetadataBuilder builder(Numbers{2});
  const std::vector ids{1, 1, 1, 1};
  builder.push(qb::Host(), table().with_groups(ids).view());
  CHECK((builder.rows() == 4 && builder.bytes() > 0));
  CHECK(builder.take(info).row_weights() == Numbers{2, 2, 2, 2});
  CHECK(builder.finish({}).rows() == 0);
}

TEST_CASE("api: a matrix in memory") {
  qb::QuantizedMatrix<> matrix = qb::quantize_matrix(table().with_labels(labels), {.max_bin = 8});
  static_assert(qb::QuantizedMatrix<qb::Host>::space == qb::MemorySpace::host);
  CHECK((matrix.rows() == 4 && matrix.features() == 2 && matrix.first_row() == 0 && matrix.unseen() == 0));
  CHECK((matrix.present() == 7 && matrix.density() == 0.875 && matrix.metadata().labels()[3] == 8));
  const qb::LayoutRequest request{.max_bin = 8, .columns = {.sparse_threshold = 0.5}};
  const std::shared_ptr<const qb::Ellpack<>> page = matrix.ellpack(request);
  CHECK(bins_of(*matrix.gradient_index(request)) == cell_bins);
  CHECK(bins_of(*matrix.column_matrix(request)) == cell_bins);
  matrix.drop(qb::Layout::ellpack);
  CHECK((matrix.holds(qb::Layout::gradient_index) && matrix.holds(qb::Layout::column_matrix)));
  CHECK(bins_of(*matrix.subset(Counts{2}).ellpack()) == Bins{2, 1});

  CHECK(qb::quantize_matrix(matrix.policy(), table()).cuts().same_bins(matrix.cuts()));
  CHECK(qb::quantize_matrix(table(), matrix.cuts(), {.first_row = 4}).first_row() == 4);
  CHECK(qb::quantize_matrix(qb::Host(), table(), matrix.cuts()).present() == 7);
  CHECK(qb::QuantizedMatrix<>(page, matrix.metadata()).ellpack() == page);
  CHECK(qb::QuantizedMatrix<>(qb::quantize(table()), matrix.metadata()).metadata().targets() == 1);
  CHECK(qb::QuantizedMatrix<>(qb::quantize(table())).rows() == 4);

  const qb::FoldOptions folds{.folds = 2, .shuffle = false, .seed = 0};
  const qb::FoldRows rows = qb::fold_rows(matrix.metadata(), 0, folds);
  CHECK((rows.test == Counts{0, 1} && rows.train == Counts{2, 3}));
  const qb::Fold<qb::Host> fold = qb::make_fold(matrix, 0, folds);
  CHECK((fold.test.metadata().labels()[0] == 5 && fold.train.metadata().labels()[0] == 7));
}

TEST_CASE("api: new cuts for new hessians") {
  const Numbers hessians{1, 0, 0, 1};
  const auto first_cuts = [](const qb::Cuts& cuts) { return cuts.values<double>(0); };
  CHECK(first_cuts(qb::resketch(table(), hessians)) == Numbers{4});
  CHECK(first_cuts(qb::resketch(qb::Host(), table(), hessians, {.max_bin = 8})) == Numbers{4});
  const qb::SortedColumns sorted(table(), {.max_bin = 8});
  CHECK((sorted.rows() == 4 && qb::SortedColumns(qb::Host(), table()).features() == 2));
  CHECK(first_cuts(qb::resketch(sorted, hessians)) == Numbers{4});
  CHECK(first_cuts(qb::resketch(qb::Host(), sorted, hessians, qb::Control())) == Numbers{4});
  CHECK(first_cuts(sorted.cuts_for(qb::ArrayView::of(hessians))) == Numbers{4});
}

TEST_CASE("api: workers") {
  const auto work = [](const qb::ThreadCommunicator& end) {
    const Relay world{end};
    split_rows(world);
    split_columns(world);
  };
  std::vector<std::jthread> threads;
  for (const qb::ThreadCommunicator& end : qb::ThreadCommunicator::group(2)) threads.emplace_back(work, end);
}
