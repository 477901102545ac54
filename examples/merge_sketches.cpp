// Sketching a table in parts, as they arrive.

#include <cmath>
#include <cstdio>
#include <numeric>
#include <vector>

import quantbin;
namespace qb = quantbin;

int main() {
  std::vector<double> monday(50'000);
  std::vector<double> tuesday(50'000);
  std::iota(monday.begin(), monday.end(), 0);
  std::iota(tuesday.begin(), tuesday.end(), 50'000);

  qb::Sketch sketch({.max_bin = 64});
  sketch.push(qb::dense(monday, monday.size(), 1));
  sketch.merge(qb::sketch(qb::dense(tuesday, tuesday.size(), 1), {.max_bin = 64}));

  const double median = sketch.quantile(0, 0.5).as<double>();
  const qb::RankBounds below = sketch.rank(0, 25'000);
  const qb::Cuts cuts = qb::make_cuts(sketch, {.max_bin = 16});

  std::printf("median %g; %g to %g values below 25,000; %u bins\n", median, below.lower, below.upper, cuts.bins(0));
  const bool right = std::abs(median - 50'000) <= sketch.rank_error(0) * 100'000 + 1 && below.lower <= 25'000 &&
                     below.upper >= 25'000 && cuts.bins(0) == 16;
  return right ? 0 : 1;
}
