// The README's example.

#include <cstdio>
#include <random>
#include <vector>

import quantbin;
namespace qb = quantbin;

namespace {

std::vector<float> random_table(std::size_t rows, std::size_t cols) {
  std::mt19937 random(rows);
  std::normal_distribution<float> normal;
  std::vector<float> values(rows * cols);
  for (float& value : values) value = normal(random);
  return values;
}

}  // namespace

int main() {
  const std::vector<float> values = random_table(100'000, 8);  // Row-major; NaN is missing.
  const std::vector<float> holdout = random_table(1'000, 8);

  auto train = qb::quantize(qb::dense(values, 100'000, 8), {.max_bin = 256});
  auto valid = qb::quantize(qb::dense(holdout, 1'000, 8), train.cuts());

  const unsigned stored = valid.view().bin(0, 3);         // Row 0, feature 3.
  const unsigned live = train.cuts().bin(3, holdout[3]);  // The same, from the raw value.
  const double error = train.cuts().stats(3).rank_error;  // Certified: at most 1/8 bin.
  std::printf("bin %u; %u bits a cell; rank error <= %g\n", stored, train.format().bits, error);

  return stored == live && error <= 0.125 / 256 ? 0 : 1;
}
