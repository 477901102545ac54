// Sparse tables with far more features than values, as hashing makes them.

#include <map>
#include <random>

#include "tables.hpp"

namespace {

struct Hashed {
  static constexpr std::uint32_t width = 1U << 18U;
  std::vector<std::uint64_t> offsets{0};
  std::vector<std::uint32_t> indices;
  std::vector<float> values;
  std::map<std::uint32_t, std::vector<oracle::Value>> columns;

  explicit Hashed(std::size_t rows) {
    std::mt19937 random(7);
    for (std::size_t row = 0; row < rows; ++row) {
      for (std::uint32_t part = 0; part < 3; ++part) {
        indices.push_back(part * (width / 3) + static_cast<std::uint32_t>(random() % 20) * 4001);
        values.push_back(static_cast<float>(random() % 9) - 4);
        columns[indices.back()].emplace_back(values.back());
      }
      offsets.push_back(indices.size());
    }
  }

  [[nodiscard]] auto table(std::size_t first, std::size_t rows) const {
    return qb::csr(std::span(offsets).subspan(first, rows + 1), indices, values, width);
  }
};

}  // namespace

TEST_CASE("a wide sparse table gets the oracle's cuts, and stores only the features that it has") {
  const Hashed rows(400);
  const testing::TempFolder folder;
  for (const qb::Absent absent : {qb::Absent::missing, qb::Absent::zero}) {
    const auto made = qb::quantize_paged(std::vector{rows.table(0, 10), rows.table(10, 390)},
                                         {.path = folder / "a.qbin"}, {.max_bin = 4, .absent = absent});
    const auto matrix = qb::PagedQuantizedMatrix::open(folder / "a.qbin");
    CHECK(matrix.file_bytes() < Hashed::width / 4);
    CHECK(matrix.cuts() == made.cuts());
    CHECK(qb::cuts_from_bytes(qb::to_bytes(made.cuts())) == made.cuts());
    REQUIRE(matrix.cuts().features() == Hashed::width);
    for (auto [feature, values] : rows.columns) {
      if (absent == qb::Absent::zero) values.resize(400, 0);
      CHECK(testing::cuts_of(matrix.cuts(), feature) == oracle::Distribution(values).cuts(4));
    }
    CHECK(matrix.cuts().bins(1) == 1);
    const auto page = matrix.pages()[0];
    int wrong = 0;
    for (std::size_t at = 0; at < rows.values.size(); ++at) {
      wrong +=
          page->view().bin(at / 3, rows.indices[at]) != matrix.cuts().bin(rows.indices[at], rows.values[at]) ? 1 : 0;
    }
    CHECK(wrong == 0);
  }
}

TEST_CASE("a wide sketch is saved small, and goes on after it is loaded") {
  const Hashed rows(50);
  const Hashed more(400);
  qb::Sketch<qb::Host> sketch;
  sketch.push(rows.table(0, 50));
  const std::vector<std::byte> bytes = qb::to_bytes(sketch.snapshot());
  CHECK(bytes.size() < Hashed::width / 4);
  qb::Sketch<qb::Host> loaded(qb::Host(), qb::sketch_from_bytes(bytes));
  sketch.push(more.table(0, 400));
  loaded.push(more.table(0, 400));
  CHECK(qb::make_cuts(loaded) == qb::make_cuts(sketch));
  for (const auto& [feature, values] : more.columns) {
    CHECK(testing::cuts_of(qb::make_cuts(loaded), feature) == oracle::Distribution(values).cuts(256));
    if (feature > 20'000) break;
  }
}

TEST_CASE("only a file that needs it is in version 2") {
  const Hashed rows(50);
  const auto version = [](const qb::Cuts& cuts) { return static_cast<int>(qb::to_bytes(cuts)[8]); };
  CHECK(version(qb::quantize(rows.table(0, 50)).cuts()) == 2);
  const qb::Cuts based = qb::quantize(tables::trees(), {.index_base = 1}).cuts();
  CHECK(version(based) == 1);
  CHECK(qb::cuts_from_bytes(qb::to_bytes(based)).index_base() == 1);
}
