// The guarantee under any merge tree and any batching.

#include <list>
#include "support/watched.hpp"

using namespace testing;

namespace {

template <class P>
qb::Sketch<P> sketch_parts(const P& policy, std::span<const double> values, std::size_t parts, bool as_tree) {
  if (parts == 1) return qb::sketch(policy, qb::dense(values, values.size(), 1));
  const auto part = [&](std::size_t first, std::size_t last) {
    const std::size_t start = values.size() * first / parts;
    return sketch_parts(policy, values.subspan(start, values.size() * last / parts - start), last - first, as_tree);
  };
  qb::Sketch<P> whole = part(0, as_tree ? parts / 2 : 1);
  if (as_tree) whole.merge(part(parts / 2, parts));
  for (std::size_t i = 1; !as_tree && i < parts; ++i) whole.merge(part(i, i + 1));
  return whole;
}

}  // namespace

TEST_CASE_TEMPLATE("4 million values merged as a chain or a tree stay within 1/8 bin", P, POLICIES) {
  std::vector<double> in_order(thinned(4'000'000));
  std::iota(in_order.begin(), in_order.end(), 0);
  const std::vector<std::uint64_t> order = samples::permutation(in_order.size(), 9);
  const std::vector<double> shuffled(order.begin(), order.end());
  const auto total = static_cast<double>(in_order.size());
  const P policy = make_policy<P>();
  for (const std::span<const double> values : {std::span<const double>(in_order), std::span(shuffled)}) {
    for (const std::size_t parts : {std::size_t{8}, thinned(1024), thinned(5000)}) {
      for (const bool as_tree : {false, true}) {
        INFO(parts, " parts, tree ", as_tree, ", first value ", values[0]);
        const qb::Cuts cuts = qb::make_cuts(sketch_parts(policy, values, parts, as_tree));
        const std::vector<double> found = cuts.values<double>(0);
        REQUIRE(found.size() == 255);
        double worst = 0;  // A value is its own rank.
        for (std::size_t j = 1; j <= found.size(); ++j) {
          worst = std::max(worst, std::abs(std::ceil(found[j - 1]) - total * static_cast<double>(j) / 256) - 1);
        }
        CHECK(worst / total <= cuts.stats(0).rank_error);
        CHECK(cuts.stats(0).rank_error <= 0.125 / 256);
      }
    }
  }
}

TEST_CASE_TEMPLATE("10,000 batches take no more memory than 10", P, POLICIES) {
  constexpr std::size_t rows = 100'000;
  const std::size_t cols = thinned(50);
  const std::vector<float> cells = samples::table<float>(rows, cols, 10);
  const auto peak_with = [&](std::size_t batch_rows) {
    std::list<qb::TypedBatch<qb::BatchLayout::dense>> batches;  // A vector would be read as one table.
    for (std::size_t row = 0; row < rows; row += batch_rows)
      batches.push_back(qb::dense(&cells[row * cols], std::min(batch_rows, rows - row), cols));
    Watched<P> watched;
    CHECK(qb::quantize(watched.policy, batches).rows() == rows);
    return static_cast<double>(watched.memory.peak);
  };
  CHECK(peak_with(thinning() * rows / 10'000) <= 1.1 * peak_with(rows / 10));
}
