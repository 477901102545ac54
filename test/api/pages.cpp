// The host policy, pages, layouts and stages.

#include <cstdio>

#include "api.hpp"

using namespace api;

namespace api {

struct RowCount {
  std::uint64_t rows;
};

}  // namespace api

template <>
struct qb::PageTraits<RowCount> {
  template <class P>
  static RowCount from(const qb::Ellpack<P>& page) {
    return {page.rows()};
  }
};

namespace {

struct Arena {
  int entered = 0;

  template <class Work>
  void execute(const Work& work) {
    ++entered;
    work();
  }

  static int max_concurrency() { return 1; }
};

static_assert(qb::TaskArena<Arena> && qb::PageFor<RowCount, qb::Host> && qb::Host::space == qb::MemorySpace::host);
static_assert(qb::BinnedPage<qb::Ellpack<>> && qb::BinnedPage<qb::GradientIndex> && qb::BinnedPage<qb::ColumnMatrix>);
static_assert(qb::Representative<float> && qb::Representative<double> && qb::Representative<qb::Scalar>);

/// Notes each place that is visited, and its bin.
struct Visits {
  Bins* seen;

  void operator()(std::uint64_t at, std::uint32_t bin) const {
    seen->insert(seen->end(), {static_cast<std::uint32_t>(at), bin});
  }
};

template <class Page>
void check_page(const Page& page) {
  CHECK((page.rows() == 4 && page.features() == 2 && page.first_row() == 10 && page.unseen() == 0));
  const qb::PageExtent& extent = page.extent();
  CHECK((extent.rows == 4 && extent.first_row == 10 && extent.unseen == 0));
  CHECK((page.cuts().bins(0) == 4 && page.bytes() > 0 && page.policy().concurrency() > 0));
  CHECK(bins_of(page) == cell_bins);
  const auto view = page.view();
  CHECK((view.rows == 4 && view.first_row == 10 && view.cuts.features == 2 && view.absent_bin(1) == M));
  Bins seen;
  view.for_each_stored(1, Visits{&seen});
  CHECK(seen == Bins{0, 1, 1, M});
  CHECK(qb::to_values(page)[5] == 30);
}

qb::Ellpack<> tenth_page() { return qb::quantize(table(), qb::quantize(table()).cuts(), {.first_row = 10}); }

}  // namespace

TEST_CASE("api: the host policy and its buffers") {
  std::pmr::unsynchronized_pool_resource pool;
  Arena arena;
  const qb::Host borrowed(arena, &pool);
  Counts squares(3);
  borrowed.parallel_for(3, [&](std::size_t index, unsigned /*worker*/) { squares[index] = index * index; });
  CHECK((squares == Counts{0, 1, 4} && arena.entered > 0));
  CHECK(qb::Host::with_threads(1, &pool).concurrency() == 1);

  const qb::Host host(&pool);
  CHECK(host.memory() != nullptr);
  void* raw = host.allocate(24);
  host.copy(raw, squares.data(), 24);  // NOLINT(*-static-accessed-through-instance): as generic code calls it.
  qb::Host::zero(raw, 16);
  qb::Host::wait();
  qb::Buffer<std::uint64_t, qb::Host> buffer(host, std::span(static_cast<const std::uint64_t*>(raw), 3));
  host.deallocate(raw, 24);
  CHECK(buffer.to_vector() == Counts{0, 0, 4});
  CHECK((buffer.size() == 3 && buffer.bytes() == 24 && buffer.span().data() == buffer.data()));
  qb::Buffer<int, qb::Host> room(buffer.policy(), 1);
  CHECK((room.ensure(5) != nullptr && room.size() == 5));
}

TEST_CASE("api: ELLPACK") {
  const qb::Ellpack<qb::Host> page = tenth_page();
  check_page(page);
  check_page(page.to(qb::Host()));
  const qb::EllpackFormat format{
      .layout = qb::EllpackLayout::dense_with_missing, .bits = 3, .stride = 2, .null_symbol = 4};
  CHECK((page.format() == format && !format.is_sparse() && page.words().size() == format.words(4)));
  CHECK(qb::ellpack_format(page.cuts(), qb::PageShape{.longest_row = 2, .missing = true}) == format);
  const qb::EllpackView view = page.view();
  CHECK((view.words == page.words().data() && view.format == format && view.symbol(1, 1) == 4));
  CHECK(view.first_symbol(1) == 4);
  Bins seen;
  view.for_each_present(1, Visits{&seen});
  CHECK(seen == Bins{0, 1});
  check_page(qb::Ellpack<>(page.resident_cuts(), format, {.rows = 4, .first_row = 10, .unseen = 0},
                           qb::Buffer<std::uint32_t, qb::Host>(qb::Host(), page.words())));
}

TEST_CASE("api: packing under given cuts") {
  const qb::Ellpack<> page = qb::quantize(qb::Host(), table(), {.categorical = {1}});
  const qb::PackOptions options{
      .max_bin = 256, .unseen = qb::Unseen::error, .first_row = 0, .group_weights = {}, .control = {}};
  const std::array<float, 2> novel{1, 20};
  CHECK_THROWS_AS(static_cast<void>(qb::quantize(qb::Host(), qb::dense(novel, 1, 2), page.cuts(), options)),
                  qb::DataError);
  CHECK(qb::quantize(qb::dense(novel, 1, 2), page.cuts(), {.unseen = qb::Unseen::missing}).unseen() == 1);

  qb::EllpackBuilder builder(page.cuts(), options);
  builder.reserve(9, {.missing = true});
  builder.append(table());
  builder.append(page);
  builder.append(page, Counts{2});
  CHECK((builder.rows() == 9 && builder.view().bin(8, 1) == 1));
  CHECK(builder.finish().rows() == 9);
  CHECK(qb::EllpackBuilder<qb::Host>(qb::Host(), page.cuts(), options).rows() == 0);
  CHECK(qb::EllpackBuilder<qb::Host>(page.resident_cuts(), options).rows() == 0);
}

TEST_CASE("api: the gradient index") {
  const qb::GradientIndex index = qb::to_gradient_index(tenth_page());
  check_page(index);
  check_page(qb::to_gradient_index(tenth_page(), qb::Host()));
  check_page(qb::to_ellpack(index));
  check_page(qb::to_ellpack(index, qb::Host()));
  static_assert(qb::IndexLayout::sparse != qb::IndexLayout::sparse_zero);
  CHECK((index.layout() == qb::IndexLayout::dense && index.present() == 7 && index.present(1) == 3));
  CHECK(copy_of(index.hits()) == Counts{1, 1, 1, 1, 2, 1});

  const qb::GradientIndexView& view = index.view();
  CHECK((view.layout == index.layout() && !view.is_sparse() && view.row_offsets == nullptr && view.hits[4] == 2));
  const qb::NarrowArray bins = view.bins;
  const qb::MissingBitmap missing = view.missing;
  CHECK((bins.data != nullptr && bins.width == 1 && bins[view.first_slot(3)] == 3));
  CHECK(bins.visit([](const auto* typed) { return sizeof(*typed); }) == 1);
  CHECK((missing.words[0] == 8 && missing[3]));
  Bins seen;
  view.for_each_present(1, Visits{&seen});
  CHECK(seen == Bins{0, 1});

  const qb::SparseValues<float> sparse = qb::to_sparse_values<float>(index);
  CHECK((sparse.offsets == Counts{0, 2, 3, 5, 7} && sparse.indices[4] == 1 && sparse.values[4] == 30));
  CHECK(qb::to_values<qb::Scalar>(index)[3].is_nan());
}

TEST_CASE("api: bins as an array") {
  const qb::Ellpack<> page = qb::quantize(table());
  std::vector<std::int16_t> bins(page.rows() * page.features());
  qb::unpack(page, bins);
  CHECK((bins[2] == 1 && bins[3] == -1));
  qb::unpack(page, bins.data(), qb::ElementType::u16, bins.size());
  CHECK(bins[3] == -1);
}

TEST_CASE("api: the column matrix") {
  const qb::GradientIndex index = qb::to_gradient_index(tenth_page());
  check_page(qb::to_column_matrix(index));
  CHECK(qb::ColumnMatrixOptions() == qb::ColumnMatrixOptions{.sparse_threshold = 0.2});
  const qb::ColumnMatrix columns = qb::to_column_matrix(index, {.sparse_threshold = 1});
  const qb::ColumnMatrixView& view = columns.view();
  CHECK((view.absent == qb::Absent::missing && !view.is_sparse(0) && view.is_sparse(1) && view.slots(1) == 3));
  CHECK((view.bins[view.slot_offsets[1] + 1] == 1 && view.row_ids[view.row_id_offsets[1] + 1] == 2));
  CHECK(!view.missing[0]);
  Bins seen;
  view.for_each_in_column(1, Visits{&seen});
  CHECK(seen == Bins{0, 0, 2, 1, 3, 0});
}

TEST_CASE("api: stages") {
  const qb::Host host;
  const qb::CommunicatorRef world = qb::CommunicatorRef::alone();
  const qb::Cuts cuts = table() | qb::sketch(host, {.max_bin = 8}) | qb::all_reduce(world) | qb::make_cuts();
  CHECK((table() | qb::sketch({.max_bin = 8}) | qb::make_cuts({.max_bin = 2})).bins(0) == 2);
  CHECK(bins_of(table() | qb::quantize()) == cell_bins);
  CHECK(bins_of(table() | qb::quantize(host, {.max_bin = 8})) == cell_bins);
  CHECK(bins_of(table() | qb::compress<qb::Ellpack>(cuts)) == cell_bins);
  CHECK((table() | qb::compress<qb::Ellpack>(host, cuts, {.first_row = 3})).first_row() == 3);
  CHECK(bins_of(table() | qb::compress<qb::GradientIndex>(host, cuts)) == cell_bins);
  CHECK(bins_of(table() | qb::compress<qb::ColumnMatrix>(cuts)) == cell_bins);
  CHECK((table() | qb::compress<RowCount>(cuts)).rows == 4);
}

TEST_CASE("api: histograms, partitions and LightGBM's dataset") {
  const std::vector<float> values{1, 2, 3, 4};
  const std::vector<float> slopes{1, 2, 4, 8};
  const std::vector<float> curvatures{1, 1, 1, 1};
  std::vector<std::uint64_t> rows{0, 1, 2, 3};
  const qb::GradientIndex page = qb::to_gradient_index(qb::quantize(qb::dense(values, 4, 1)));
  static_assert(qb::HostPage<qb::GradientIndex>);

  qb::Gradients gradients;
  gradients.assign(slopes, curvatures);
  qb::GradientHistogram right = qb::build_histogram(page, gradients);

  const std::size_t lefts = qb::partition_rows(page, {.feature = 0, .bin = 2}, rows);
  const qb::GradientHistogram left = qb::build_histogram(page, gradients, std::span(rows).first(lefts));
  right -= left;

  CHECK(right.total() == qb::GradientPair{.gradient = 12, .hessian = 2});
  CHECK((right.bins()[2] == right.bins(0)[2] && right.missing(0) == qb::GradientPair() && right.cuts() == page.cuts()));
  CHECK((gradients.pairs().size() == 4 && qb::Gradients(qb::Host(), 7).first_row() == 7));
  const auto paged = qb::quantize_paged(qb::dense(values, 4, 1), {});
  CHECK((right += left) == qb::build_histogram(paged, gradients));
  CHECK(qb::build_histogram(paged, gradients, std::span(rows).first(lefts)) == left);
  CHECK(qb::partition_rows(gradients.policy(), paged, {.bin = 2}, rows) == 2);
  qb::GradientPair pair = left.total() + left.total() - right.total();
  CHECK(((pair += left.total()) -= right.total()) == qb::GradientPair{-21, -2});
  const std::vector<std::uint32_t> last{3};
  CHECK(qb::partition_rows(paged, qb::Split{.missing_goes_left = true, .categories = last}, rows) == 1);

  const testing::TempFolder folder;
  const qb::LightgbmDatasetReport report = qb::save_lightgbm_dataset(folder / "a.bin", paged);
  CHECK(qb::save_lightgbm_dataset(folder / "a.bin", paged, qb::Control()).renamed.empty());
  CHECK((report.over_256_bins.empty() && report.renamed.empty() && report.losses.merged.empty()));
  qb::save_lightgbm_dataset(folder / "b.bin", qb::to_ellpack(page), paged.metadata());
  CHECK(testing::read_file(folder / "a.bin") == testing::read_file(folder / "b.bin"));
  qb::save_lightgbm_dataset(folder / "c.bin", paged, {}, qb::Durability::cached);
  CHECK(testing::read_file(folder / "a.bin") == testing::read_file(folder / "c.bin"));
  std::FILE* opened = std::fopen((folder / "d.bin").c_str(), "w");
  REQUIRE(opened != nullptr);
  qb::write_lightgbm_dataset(fileno(opened), paged, {});
  CHECK((std::fclose(opened) == 0 && testing::read_file(folder / "a.bin") == testing::read_file(folder / "d.bin")));
  const std::optional<qb::LightgbmRows> pushed = qb::to_lightgbm_rows(paged, {});
  CHECK((pushed && pushed->values.size() == paged.rows() * paged.features()));
  qb::OutputFile emptied(folder / "c.bin", qb::Durability::cached);
  emptied.commit();
  CHECK(testing::read_file(folder / "c.bin").empty());
}
