// Times two-pass quantization of a CSV file against one pass of Arrow's streaming reader, on all cores.
// Usage: bench_csv FILE [MEGABYTES]. With a size, it first writes a new FILE of about that size.

#include <arrow/csv/reader.h>
#include <arrow/io/file.h>

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <exception>
#include <random>
#include <stdexcept>
#include <string>

#include "support/timing.hpp"

import quantbin;
import quantbin.arrow;

namespace {

/// 24 columns of decimals, three of integers and one of words.
void write_table(const std::string& path, long bytes) {
  std::FILE* file = std::fopen(path.c_str(), "wx");
  if (file == nullptr) throw std::runtime_error("cannot create " + path + "; does it exist already?");
  for (int col = 0; col < 27; ++col) std::fprintf(file, "x%d,", col);
  std::fputs("shop\n", file);
  std::mt19937 random(1);
  std::normal_distribution<double> normal;
  for (long written = 0; written < bytes;) {
    for (int col = 0; col < 24; ++col) written += std::fprintf(file, "%.6f,", normal(random));
    for (int col = 0; col < 3; ++col) written += std::fprintf(file, "%d,", static_cast<int>(random() % 100'000));
    written += std::fprintf(file, "shop%d\n", static_cast<int>(random() % 50));
  }
  std::fclose(file);
}

std::uint64_t stream_with_arrow(const std::string& path) {
  const auto reader = arrow::csv::StreamingReader::Make(arrow::io::default_io_context(),
                                                        arrow::io::ReadableFile::Open(path).ValueOrDie(), {}, {},
                                                        arrow::csv::ConvertOptions::Defaults())
                          .ValueOrDie();
  std::uint64_t rows = 0;
  while (const auto batch = reader->Next().ValueOrDie()) rows += static_cast<std::uint64_t>(batch->num_rows());
  return rows;
}

std::uint64_t read_once(const std::string& path) {
  quantbin::FileSource source = quantbin::open_files({path});
  std::uint64_t rows = 0;
  while (const auto batch = source.next()) rows += batch->view().rows;
  return rows;
}

std::uint64_t quantize_file(const std::string& path) { return quantbin::quantize(quantbin::open_files({path})).rows(); }

/// The best of three runs.
double report(const char* name, std::uint64_t (*run)(const std::string&), const std::string& path) {
  unsigned long long rows = 0;
  const double best = bench::least_seconds(3, [&] { rows = run(path); });
  std::printf("%-26s %7.3f s  %llu rows\n", name, best, rows);
  return best;
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc < 2) throw std::runtime_error("usage: bench_csv FILE [MEGABYTES]");
  if (argc > 2) write_table(argv[1], std::stol(argv[2]) * 1'000'000);
  const double baseline = report("Arrow, one pass", stream_with_arrow, argv[1]);
  report("open_files, one pass", read_once, argv[1]);
  std::printf("ratio to Arrow: %.2f\n", report("quantize, two passes", quantize_file, argv[1]) / baseline);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
