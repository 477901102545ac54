// More than 2^32 cells, and more than 2^32 rows, from generated sources.

#include "support/test.hpp"

using namespace testing;

namespace {

/// One block of rows in the policy's memory, over and over.
template <class P>
struct Repeating {
  static constexpr bool stable = true;
  P policy;
  qb::Buffer<float, P> block;
  std::uint64_t cols;
  std::uint64_t total_rows;
  std::uint64_t done = 0;

  void reset() { done = 0; }

  auto next() {
    const std::uint64_t count = std::min(block.size() / cols, total_rows - done);
    done += count;
    return count == 0 ? std::nullopt : std::optional(resident(policy, qb::dense(block.data(), count, cols)));
  }
};

}  // namespace

TEST_CASE_TEMPLATE("5.4 billion cells are counted and packed exactly", P, POLICIES) {
  constexpr std::uint64_t rows = (1U << 22U) + (1U << 20U);
  constexpr std::uint64_t cols = 1024;
  const auto bin = [](std::uint64_t row, std::uint64_t col) {
    return (row * cols + col) % 7 == 0 ? M : static_cast<std::uint32_t>((row + col) % 4);
  };
  std::vector<float> block(std::size_t{28} * 6000 * cols);  // The pattern repeats every 28 rows.
  for (std::size_t at = 0; at < block.size(); ++at) {
    block[at] = bin(at / cols, at % cols) == M ? std::nanf("") : static_cast<float>(bin(at / cols, at % cols));
  }
  const P policy = make_policy<P>();
  const auto page = qb::quantize(policy, Repeating<P>{policy, place(policy, block), cols, rows}).to(qb::Host());
  REQUIRE(page.rows() == rows);
  CHECK(page.format().bits == 3);
  std::uint64_t present = 0;
  std::uint64_t wrong = 0;
  for (std::uint32_t col = 0; col < cols; ++col) {
    present += page.cuts().stats(col).present;
    for (std::uint64_t back = 1; back <= rows; back += 4099)
      wrong += page.view().bin(rows - back, col) != bin(rows - back, col);
  }
  CHECK(present == rows * cols - (rows * cols + 6) / 7);
  CHECK(wrong == 0);
}

TEST_CASE_TEMPLATE("4.3 billion rows keep exact ranks and the guarantee", P, POLICIES) {
  constexpr std::uint64_t distinct = 1U << 24U;
  constexpr std::uint64_t repeats = 257;
  const std::vector<std::uint64_t> order = samples::permutation(distinct, 1);
  const P policy = make_policy<P>();
  auto sketch = qb::sketch(policy, Repeating<P>{policy, place(policy, std::vector<float>(order.begin(), order.end())),
                                                1, distinct * repeats});
  CHECK(sketch.weight(0) == distinct * repeats);
  const qb::Cuts cuts = qb::make_cuts(sketch);
  const std::vector<double> found = cuts.values<double>(0);
  REQUIRE(found.size() == 255);
  double worst = 0;
  for (std::size_t j = 1; j <= 255; ++j)
    worst = std::max(worst, std::abs(std::ceil(found[j - 1]) - static_cast<double>(j) * distinct / 256) - 1);
  CHECK(worst / distinct <= cuts.stats(0).rank_error);
  CHECK(cuts.stats(0).rank_error <= 0.125 / 256);
}
