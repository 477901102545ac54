// Sources and their concepts.

#include <chrono>
#include <ranges>

#include "adapters/arrow_fixture.hpp"
#include "api.hpp"

using namespace api;

namespace api {

struct Price {
  int cents;
};

}  // namespace api

template <>
struct qb::ScalarTraits<Price> {
  using Value = int;
  static Value to_value(Price price) { return price.cents; }
  static Price from_value(Value cents) { return {cents}; }
};

namespace {

using Dense = qb::TypedBatch<qb::BatchLayout::dense>;

struct Cells {
  [[nodiscard]] static std::size_t rows() { return 4; }
  [[nodiscard]] static std::size_t cols() { return 2; }
  [[nodiscard]] static double weight(std::size_t row) { return row == 3 ? 0 : 1; }
  std::optional<float> operator()(std::size_t row, std::size_t col) const { return cells[2 * row + col]; }
};

struct Reader {
  static constexpr bool stable = true;
  std::size_t done = 0;

  [[nodiscard]] static std::size_t rows() { return 4; }
  void reset() { done = 0; }

  std::optional<Dense> next() {
    if (done == 4) return std::nullopt;
    return qb::dense(&cells[2 * done++], 1, 2);
  }
};

enum class Side : std::uint8_t { buy, sell };

struct Trade {
  Price price;
  Side side;
  std::optional<std::string> venue;
  std::chrono::seconds wait;
  float size;
  int day;
};

using OnDevice = decltype(qb::on_device(table(), qb::Stream()));

static_assert(qb::Quantizable<Price> && qb::Quantizable<Side> && qb::Quantizable<std::chrono::sys_days>);
static_assert(qb::Element<bool> && qb::Element<qb::Float16> && !qb::Element<Price>);
static_assert(qb::BorrowedArray<Numbers&> && !qb::BorrowedArray<Numbers>);
static_assert(qb::IndexArray<Counts&> && qb::StringArray<Strings&> && qb::RecordRange<std::vector<Trade>>);
static_assert(qb::Batch<Dense> && qb::ViewBatch<Dense> && qb::CellBatch<Cells> && qb::WeightedBatch<Cells>);
static_assert(qb::SparseBatch<qb::TypedBatch<qb::BatchLayout::sparse>> && qb::DeviceBatch<OnDevice>);
static_assert(qb::BatchSource<Reader> && qb::ReplayableSource<Reader> && qb::SizedSource<Reader> &&
              qb::StableSource<Reader> && std::same_as<qb::BatchOf<Reader>, Dense>);
static_assert(qb::DeviceSource<OnDevice> && !qb::SourceFor<OnDevice, qb::Host> && qb::SourceFor<Reader, qb::Host>);
static_assert(qb::ArrowCSchema<ArrowSchema> && qb::ArrowCArray<ArrowArray> && qb::ArrowCStream<ArrowArrayStream>);

}  // namespace

TEST_CASE("api: arrays, ranges and the user's own types are sources") {
  const qb::Cuts cuts = qb::quantize(table()).cuts();
  const auto bins = [&](auto&& source) { return bins_of(qb::quantize(source, cuts)); };
  CHECK(bins(qb::dense(cells.data(), 4, 2)) == cell_bins);
  CHECK(bins(qb::dense(&cells[6], 2, 2, qb::Strides{.row = -2, .col = 1})) == Bins{3, 0, 2, 1});
  CHECK(bins(std::vector{qb::dense(cells.data(), 1, 2), qb::dense(&cells[2], 3, 2)}) == cell_bins);
  CHECK(bins(Reader()) == cell_bins);
  CHECK(qb::quantize(Cells()).cuts().values<float>(0) == std::vector<float>{2, 3});

  const std::vector offsets{0, 2, 3, 5, 7};
  const std::vector indices{0, 1, 0, 0, 1, 0, 1};
  const Numbers by_row{1, 10, 2, 3, 30, 4, 10};
  CHECK(bins(qb::csr(offsets, indices, by_row, 2)) == cell_bins);

  const std::vector starts{0, 4, 7};
  const std::vector rows{0, 1, 2, 3, 0, 2, 3};
  const Numbers by_column{1, 2, 3, 4, 10, 30, 10};
  const qb::CscOptions options{
      .row_data = {.weights = qb::ArrayView::of(labels)}, .names = {"a", "b"}, .block_entries = 2};
  const qb::Csc columns = qb::csc(starts, rows, by_column, 4, options);
  static_assert(qb::StableSource<qb::Csc> && std::ranges::forward_range<qb::Csc>);
  CHECK(columns.rows() == 4);
  CHECK(bins(columns) == cell_bins);
  const qb::SparseView described{qb::ArrayView::of(starts), qb::ArrayView::of(rows), qb::ArrayView::of(by_column)};
  CHECK(bins(qb::Csc(described, 4)) == cell_bins);
}

TEST_CASE("api: a typed batch borrows what is known of its rows") {
  const Strings names{"a", "b"};
  const std::vector ids{1, 1, 2, 2};
  const auto batch = table()
                         .with_weights(labels)
                         .with_hessians(labels)
                         .with_groups(ids)
                         .with_labels(labels, 1)
                         .with_base_margins(std::span(cells), 2)
                         .with_label_bounds(ids, labels)
                         .with_names(names);
  const qb::RowData& data = batch.view().row_data;
  CHECK((data.weights.size == 4 && data.hessians.size == 4 && data.groups.as<int>(2) == 2));
  CHECK((data.labels.columns == 1 && data.base_margins.columns == 2 && batch.view().names[1] == "b"));
  CHECK((data.label_lower_bounds.as<int>(3) == 2 && data.label_upper_bounds.as<int>(3) == 8));
  CHECK(qb::on_device(batch, nullptr).view().space == qb::MemorySpace::device);
  CHECK(qb::SharedBatch(std::make_shared<const qb::BatchView>(batch.view())).view().rows == 4);
}

TEST_CASE("api: columns") {
  const std::vector sizes{7, 5};
  const Strings trees{"oak", "elm"};
  const std::vector<std::uint8_t> second_only{0b100};
  const std::vector<std::int8_t> codes{1, 1};
  const qb::Validity validity(second_only, 1);
  CHECK((validity.bytes.size() == 1 && validity.offset == 1));
  qb::Columns columns;
  columns.add(sizes, qb::ColumnSpec{.name = "size", .validity = validity, .categorical = true})
      .add(trees)
      .add(qb::ArrayView::of(cells.data(), 2, 2))
      .add_dictionary(codes, trees);
  static_assert(qb::Columns::layout == qb::BatchLayout::columns);
  CHECK(columns.view().cols == 4);
  CHECK(bins_of(qb::quantize(columns.batch())) == Bins{M, 1, 0, 0, 0, 0, 1, 0});
}

TEST_CASE("api: Arrow's C data and streams") {
  fixture::Producer arrow;
  const auto column = [&](const char* name) { return &arrow.numbers("i", name, std::vector{4, 3}); };
  const fixture::Node& node = arrow.table({column("x"), column("skip"), column("y"), column("w"), column("g")});
  const qb::ArrowRoles roles{.features = {"x"}, .ignore = {"skip"}, .labels = {"y"}, .weight = "w", .group = "g"};
  const qb::SharedBatch batch = qb::from_arrow(node.schema, node.array, roles);
  CHECK((batch.view().cols == 1 && batch.view().weighted()));
  const qb::Ellpack<> page = qb::quantize(batch);
  CHECK(bins_of(page) == Bins{1, 0});
  ArrowArrayStream stream = arrow.stream({node, node});
  qb::ArrowStreamReader<ArrowArrayStream> reader = qb::from_arrow(stream, roles);
  CHECK(reader.next().has_value());
  CHECK(bins_of(qb::quantize(qb::ArrowStreamReader(stream, roles), page.cuts())) == Bins{1, 0});
}

TEST_CASE("api: records") {
  using namespace std::chrono_literals;
  const std::vector<Trade> log{{{250}, Side::sell, "b", 1s, 2, 7}, {{100}, Side::buy, std::nullopt, 5s, 3, 7}};
  const qb::RecordSchema schema =
      qb::record_schema(qb::named("price", &Trade::price), qb::categorical(&Trade::side), &Trade::venue, &Trade::wait,
                        qb::weight(&Trade::size), qb::label(&Trade::size), qb::group(&Trade::day));
  static_assert(decltype(schema)::features == 4);
  CHECK(schema.names()[0] == "price");
  const qb::Records trades = qb::records(log, schema);
  CHECK(trades.rows() == 2);
  const qb::Ellpack<> page = qb::quantize(trades.gathered_on(qb::Host()));
  CHECK(bins_of(page) == Bins{1, 1, 0, 0, 0, 0, M, 1});
  CHECK(page.cuts().values<Price>(0)[0].cents == 250);
  CHECK(page.cuts().values<std::chrono::seconds>(3)[0] == 5s);
  CHECK(copy_of(trades.schema().bin(page.cuts(), log[1])) == Bins{0, 0, M, 1});
  CHECK(schema.row(log[0]).view().rows == 1);
  CHECK(qb::records(log, &Trade::size, &Trade::day).view().cols == 2);
}
