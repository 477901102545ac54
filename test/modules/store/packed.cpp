// Long summaries as they are stored: their size, and their error through any number of stores and merges.

#include <algorithm>
#include <cmath>
#include <random>

#include "tables.hpp"

using namespace testing;
using namespace tables;
using samples::Shape;

namespace {

constexpr std::size_t most_bytes = std::size_t{48} << 10U;

/// One column, with or without weights.
template <class T>
struct LongColumn {
  std::vector<T> cells;
  std::vector<double> weights;

  /// Adds one of so many equal parts.
  void push(qb::Sketch<>& sketch, std::size_t part, std::size_t parts) const {
    const std::size_t first = cells.size() * part / parts;
    const std::size_t rows = cells.size() * (part + 1) / parts - first;
    const auto batch = qb::dense(cells.data() + first, rows, 1);
    if (weights.empty()) return sketch.push(batch);
    sketch.push(batch.with_weights(std::span(weights).subspan(first, rows)));
  }

  [[nodiscard]] qb::Sketch<> sketch(std::size_t part, std::size_t parts, const qb::Options& options = {}) const {
    qb::Sketch<> result(qb::Host::with_threads(1), options);
    push(result, part, parts);
    return result;
  }

  /// Checks each entry's bounds, and the cuts, against the sorted column.
  void check(const Bytes& stored) const {
    const qb::SketchSnapshot read = qb::sketch_from_bytes(stored);
    const Truth truth(cells, 1, weights);
    const oracle::Distribution sorted(truth.cells, weights);
    const qb::SummaryTable& table = read.summaries();
    const double drift = table.headers[0].drift;
    const auto is_wrong = [&](const qb::SummaryEntry& entry) {
      const oracle::Value value = qb::Scalar(entry.key, table.domains[0]).as<T>();
      const auto at = static_cast<std::size_t>(std::ranges::lower_bound(sorted.values, value) - sorted.values.begin());
      return at == sorted.values.size() || sorted.values[at] != value || entry.rmin > sorted.below[at] + drift ||
             entry.rmax < sorted.below[at + 1] - drift || entry.wmin > sorted.weight(at) + 2 * drift;
    };
    CHECK(std::ranges::count_if(table.of(0), is_wrong) == 0);
    CHECK(std::abs(table.weight(0) - sorted.total()) <= drift);
    CHECK(truth.breach(qb::make_cuts(qb::Sketch(qb::Host(), read))) == "");
  }
};

LongColumn<double> long_column(Shape shape, std::size_t rows, bool weighted) {
  return {samples::column(shape, rows, 30), weighted ? samples::weights(rows, 31) : std::vector<double>()};
}

qb::Sketch<> resume(const Bytes& stored) {
  return qb::Sketch<>(qb::Host::with_threads(1), qb::sketch_from_bytes(stored));
}

/// Each sketch on the way is stored and loaded.
template <class T>
Bytes merged_up_a_tree(const LongColumn<T>& column, std::size_t parts, std::size_t fan_in,
                       const qb::Options& options = {}) {
  std::vector<Bytes> level;
  level.reserve(parts);
  for (std::size_t part = 0; part < parts; ++part)
    level.push_back(qb::to_bytes(column.sketch(part, parts, options).snapshot()));
  while (level.size() > 1) {
    std::vector<Bytes> above;
    for (std::size_t first = 0; first < level.size(); first += fan_in) {
      qb::Sketch<> sketch = resume(level[first]);
      for (std::size_t at = first + 1; at < std::min(first + fan_in, level.size()); ++at)
        sketch.merge(qb::sketch_from_bytes(level[at]));
      above.push_back(qb::to_bytes(sketch.snapshot()));
    }
    level = std::move(above);
  }
  return level[0];
}

}  // namespace

TEST_CASE_TEMPLATE("a long column is stored in 48 KiB, whole, in batches or merged", T, float, double, std::int64_t) {
  std::mt19937_64 random(30);
  for (const bool weighted : {false, true}) {
    CAPTURE(weighted);
    const LongColumn<double> normal = long_column(Shape::normal, 200'000, weighted);
    LongColumn<T> column{{}, normal.weights};
    for (const double cell : normal.cells)
      column.cells.push_back(std::is_integral_v<T> ? static_cast<T>(random()) : static_cast<T>(cell));
    qb::Sketch<> batched;
    for (std::size_t part = 0; part < 50; ++part) column.push(batched, part, 50);
    for (const Bytes& stored : {merged_up_a_tree(column, 1, 2), qb::to_bytes(batched.snapshot()),
                                merged_up_a_tree(column, 2, 2), merged_up_a_tree(column, 8, 8)}) {
      CHECK(stored.size() <= most_bytes);
      column.check(stored);
    }
  }
}

TEST_CASE("counts are stored exactly, and rounded weights are not rounded again") {
  for (const Shape shape : samples::all_shapes) {
    CAPTURE(shape);
    const qb::SketchSnapshot counted = long_column(shape, 50'000, false).sketch(0, 1).snapshot();
    const qb::SketchSnapshot rounded = qb::sketch_from_bytes(merged_up_a_tree(long_column(shape, 50'000, true), 1, 2));
    for (const qb::SketchSnapshot* sketch : {&counted, &rounded}) {
      const qb::SketchSnapshot read = qb::sketch_from_bytes(qb::to_bytes(*sketch));
      CHECK((read.summaries().entries == sketch->summaries().entries));
      CHECK((read.summaries().headers == sketch->summaries().headers));
    }
  }
}

TEST_CASE("the error holds up a tree of 1,000 stored partitions") {
  // Only parts of more than 4,096 rows are rounded or pruned. Here that starts at the first or second merge.
  std::size_t turn = 0;
  for (const Shape shape :
       {Shape::normal, Shape::sorted, Shape::rounded, Shape::mostly_zero, Shape::heavy_tailed, Shape::periodic}) {
    CAPTURE(shape);
    const LongColumn<double> column = long_column(shape, 600'000, turn != 4);
    column.check(merged_up_a_tree(column, 1000, std::array<std::size_t, 3>{8, 2, 32}[turn++ % 3]));
  }
}

TEST_CASE("the error and the size hold when a sketch is stored after each of 300 batches") {
  for (const Shape shape : {Shape::normal, Shape::rounded}) {
    CAPTURE(shape);
    const LongColumn<double> column = long_column(shape, 300'000, true);
    Bytes stored = qb::to_bytes(qb::Sketch<>().snapshot());
    for (std::size_t part = 0; part < 300; ++part) {
      qb::Sketch<> sketch = resume(stored);
      column.push(sketch, part, 300);
      stored = qb::to_bytes(sketch.snapshot());
    }
    CHECK(stored.size() <= most_bytes);
    column.check(stored);
  }
}

TEST_CASE("weights of any size are rounded within the error") {
  for (const double scale : {1e-300, 1e-9, 1e15, 1e280}) {
    CAPTURE(scale);
    LongColumn<double> column = long_column(Shape::rounded, 30'000, true);
    for (double& weight : column.weights) weight *= scale;
    column.check(merged_up_a_tree(column, 3, 2));
  }
}

TEST_CASE("counts of billions of rows are rounded within the error") {
  LongColumn<double> column = long_column(Shape::rounded, 30'000, false);
  Bytes stored = merged_up_a_tree(column, 1, 2);
  for (int level = 0; level < 12; ++level) {
    qb::Sketch<> sketch = resume(stored);
    for (int copy = 0; copy < 2; ++copy) sketch.merge(qb::sketch_from_bytes(stored));
    stored = qb::to_bytes(sketch.snapshot());
  }
  column.weights.assign(column.cells.size(), std::pow(3.0, 12));
  column.check(stored);
}
