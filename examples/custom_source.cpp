// A source of one's own: next() hands out batches, and reset() lets the library read them twice.

#include <cstdint>
#include <cstdio>
#include <optional>
#include <vector>

import quantbin;

namespace qb = quantbin;

/// Makes the rows (n, n squared) a thousand at a time, as a database cursor might.
class Squares {
 public:
  void reset() { done_ = 0; }

  std::optional<qb::TypedBatch<qb::BatchLayout::dense>> next() {
    if (done_ == 4000) return std::nullopt;
    cells_.clear();
    for (int row = 0; row < 1000; ++row, ++done_) cells_.insert(cells_.end(), {done_, done_ * done_});
    return qb::dense(cells_, 1000, 2);  // Valid until the next call.
  }

 private:
  std::int64_t done_ = 0;
  std::vector<std::int64_t> cells_;
};

static_assert(qb::ReplayableSource<Squares>);

int main() {
  const qb::Ellpack<> page = qb::quantize(Squares(), {.max_bin = 4});
  const std::vector<int> cuts = page.cuts().values<int>(1);
  for (const int cut : cuts) std::printf("cut at %d\n", cut);
  return cuts == std::vector{1'000'000, 4'000'000, 9'000'000} && page.view().bin(3999, 1) == 3 ? 0 : 1;
}
