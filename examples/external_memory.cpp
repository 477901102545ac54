// Quantizes a table into a file under a memory budget, reopens it, and counts each bin's rows page by page.

#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <random>
#include <string>
#include <vector>

import quantbin;

namespace qb = quantbin;

int main() {
  constexpr std::uint64_t rows = 100'000;
  std::vector<float> cells(rows * 4);
  std::mt19937 random(1);
  std::normal_distribution<float> normal;
  for (float& cell : cells) cell = normal(random);
  const auto source = qb::dense(cells, rows, 4);
  const std::string path = std::filesystem::temp_directory_path() / (std::to_string(std::random_device()()) + ".qbin");

  qb::quantize_paged(source, {.path = path, .memory = 64 << 20}, {.max_bin = 16});

  const auto matrix = qb::PagedQuantizedMatrix::open(path);
  std::vector<std::uint64_t> counts(matrix.cuts().bins(0));
  for (const auto& page : matrix.pages()) {
    const qb::EllpackView view = page->view();
    for (std::uint64_t row = 0; row < view.rows; ++row) ++counts[view.bin(row, 0)];
  }

  std::filesystem::remove(path);
  bool even = counts.size() == 16;
  for (const std::uint64_t count : counts) {
    std::printf("%llu\n", static_cast<unsigned long long>(count));
    even = even && count > rows / 16 * 3 / 4 && count < rows / 16 * 5 / 4;
  }
  return even ? 0 : 1;
}
