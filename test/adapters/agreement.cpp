// One table through every adapter: the rule's cuts if it is small, and the oracle's bins under given cuts.

#include <list>

#include "arrow_fixture.hpp"
#include "support/test.hpp"

using namespace testing;
using fixture::Node, fixture::Producer;

namespace {

constexpr std::size_t cols = 4;

struct Row {
  float a, b, c, d;
};

struct MixedRow {
  std::optional<float> a;
  double b;
  float c;
  std::optional<double> d;
};

std::optional<float> optional_of(float value) { return std::isnan(value) ? std::nullopt : std::optional(value); }

struct Cells {
  const std::vector<float>* values;
  [[nodiscard]] std::size_t rows() const { return values->size() / ::cols; }
  [[nodiscard]] static std::size_t cols() { return ::cols; }
  std::optional<float> operator()(std::size_t row, std::size_t col) const {
    return optional_of((*values)[row * ::cols + col]);
  }
};

/// Lines of one length, with NaN left out: CSR of the rows, or CSC of the columns.
struct Compressed {
  Compressed(const std::vector<float>& cells, std::size_t length, bool backwards) {
    for (std::size_t first = 0; first < cells.size(); first += length) {
      for (std::size_t step = 0; step < length; ++step) {
        const std::size_t at = backwards ? length - 1 - step : step;
        if (std::isnan(cells[first + at])) continue;
        indices.push_back(static_cast<std::uint32_t>(at));
        values.push_back(cells[first + at]);
      }
      offsets.push_back(static_cast<std::int64_t>(values.size()));
    }
  }

  std::vector<std::int64_t> offsets{0};
  std::vector<std::uint32_t> indices;
  std::vector<float> values;
};

template <class P>
class Agreement {
 public:
  explicit Agreement(std::size_t rows) : rows_(rows), cells_(rows * cols), by_column_(rows * cols) {
    using enum samples::Shape;
    std::size_t at = 0;
    for (const samples::Shape shape : {holes, zipf, heavy_tailed, holes}) {
      for (const double value : samples::column(shape, rows, at)) {
        by_column_[at] = cells_[at % rows * cols + at / rows] = static_cast<float>(value);
        ++at;
      }
    }
    cuts_ = qb::quantize(qb::dense(cells_, rows, cols)).cuts();
    expected_ = Truth(cells_, cols).bins(*cuts_);
  }

  void arrays() {
    const auto rows = static_cast<std::int64_t>(rows_);
    both("row-major", [&](auto at) { return qb::dense(at(cells_), rows_, cols); });
    both("column-major", [&](auto at) { return qb::dense(at(by_column_).data(), rows_, cols, {1, rows}); });
    const std::vector<float> reversed(cells_.rbegin(), cells_.rend());
    both("negative strides",
         [&](auto at) { return qb::dense(at(reversed).data() + rows_ * cols - 1, rows_, cols, {-4, -1}); });
    for (const bool backwards : {false, true}) {
      const Compressed csr(cells_, cols, backwards);
      both("CSR", [&](auto at) { return qb::csr(at(csr.offsets), at(csr.indices), at(csr.values), cols); });
      const Compressed csc(by_column_, rows_, backwards);
      check("CSC", qb::csc(csc.offsets, csc.indices, csc.values, rows_));
      check("CSC in blocks", qb::csc(csc.offsets, csc.indices, csc.values, rows_, {.block_entries = rows_ / 3}));
    }
    check("cell by cell", Cells{&cells_});
  }

  /// Missing cells hold a number here, so only the bitmaps can tell.
  void bitmaps() {
    std::vector<float> filled = by_column_;
    std::vector<std::uint8_t> bits((filled.size() + 7) / 8);
    for (std::size_t at = 0; at < filled.size(); ++at) {
      if (!std::isnan(filled[at])) bits[at / 8] |= static_cast<std::uint8_t>(1U << (at % 8));
      if (std::isnan(filled[at])) filled[at] = 42;
    }
    qb::Columns table;
    both("columns", [&](auto at) {
      table = {};
      const auto values = at(filled);
      const auto present = at(bits);
      for (std::size_t col = 0; col < cols; ++col) {
        table.add(values.subspan(col * rows_, rows_), {.validity = {present, col * rows_}});
      }
      return table.batch();
    });
    Producer arrow;
    std::vector<Node*> columns;
    for (std::size_t col = 0; col < cols; ++col) {
      Node& all = arrow.node("f", "", filled.size(), {bits.data(), filled.data()});
      columns.push_back(&(all = Producer::slice(all, col * rows_, rows_)));
    }
    const Node& whole = arrow.table(columns);
    check("Arrow", qb::from_arrow(whole.schema, whole.array));
    const std::vector parts{Producer::slice(whole, 0, rows_ / 3), Producer::slice(whole, rows_ / 3, rows_ - rows_ / 3)};
    ArrowArrayStream stream = arrow.stream(parts);
    if (rows_ <= 4096) CHECK(qb::make_cuts(qb::sketch(policy_, qb::from_arrow(stream))) == *cuts_);
    stream = arrow.stream(parts);
    CHECK((bins_of(qb::quantize(policy_, qb::from_arrow(stream), *cuts_)) == expected_));
  }

  void structs() {
    std::vector<Row> plain;
    std::vector<MixedRow> mixed;
    for (std::size_t at = 0; at < cells_.size(); at += cols) {
      const Row& row = plain.emplace_back(Row{cells_[at], cells_[at + 1], cells_[at + 2], cells_[at + 3]});
      mixed.push_back({optional_of(row.a), row.b, row.c, optional_of(row.d)});
    }
    check("records in place", qb::records(plain, &Row::a, &Row::b, &Row::c, &Row::d));
    const auto schema = qb::record_schema(&MixedRow::a, &MixedRow::b, &MixedRow::c, &MixedRow::d);
    check("mixed records", qb::records(mixed, schema));
    check("records on threads", qb::records(mixed, schema).gathered_on(qb::Host::with_threads(3)));
    check("records in a list", qb::records(std::list(mixed.begin(), mixed.end()), schema));
  }

 private:
  template <class S>
  void check(const std::string& adapter, const S& source) {
    INFO(adapter, ", ", rows_, " rows");
    if (rows_ <= 4096) CHECK(Truth(cells_, cols).departure_from_rule(qb::quantize(policy_, source).cuts()) == "");
    CHECK((bins_of(qb::quantize(policy_, source, *cuts_)) == expected_));
  }

  /// `make(at)` builds a batch over `at(vector)`: first the vector itself, then a copy in the policy's memory.
  template <class Make>
  void both(const std::string& adapter, const Make& make) {
    check(adapter, make([](const auto& values) { return std::span(values); }));
    std::vector<std::shared_ptr<void>> copies;
    const auto copy = [&](const auto& values) {
      const auto placed = std::make_shared<decltype(place(policy_, values))>(place(policy_, values));
      copies.push_back(placed);
      return placed->span();
    };
    check("resident " + adapter, resident(policy_, make(copy)));
  }

  P policy_ = make_policy<P>();
  std::size_t rows_;
  std::vector<float> cells_;
  std::vector<float> by_column_;
  std::optional<qb::Cuts> cuts_;
  Bins expected_;
};

}  // namespace

TEST_CASE_TEMPLATE("every adapter gives the same cuts and bins", P, POLICIES) {
  for (const std::size_t rows : {1, 333, 4096, 70'001}) {
    Agreement<P> agreement(rows);
    agreement.arrays();
    agreement.bitmaps();
    agreement.structs();
  }
}

TEST_CASE_TEMPLATE("records agree across the edges of their blocks", P, POLICIES) { Agreement<P>(530'003).structs(); }
