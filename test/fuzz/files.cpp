// The files that users bring. Only the library's typed errors may come out.

#include <algorithm>
#include <cstdint>
#include <string>

#include "fuzz/targets.hpp"

import quantbin;
import quantbin.arrow;
import quantbin.tool;

namespace qb = quantbin;

namespace {

/// One index in a LIBSVM file rightly makes a table of millions of features. Such a table is only read.
constexpr std::uint64_t most_features = 256;

/// The length picks the options, so that an input stays a plain file.
void read_and_quantize(const std::string& name, const std::string& bytes) {
  const auto picked = [&](unsigned bit) { return ((bytes.size() >> bit) & 1U) != 0; };
  qb::FileOptions options{.missing = {"?"}, .index_base = picked(0) ? 1U : 0U, .batch_rows = picked(1) ? 2U : 0U};
  if (picked(2) && picked(3)) options.categorical = {"1"};
  if (picked(4) && picked(5) && name.ends_with(".npy")) options.weight = "0";
  try {
    qb::FileSource source = qb::open_files({fuzz::as_file(name, bytes)}, options);
    std::uint64_t rows = 0;
    std::uint64_t features = 0;
    while (const auto batch = source.next()) {
      rows += batch->view().rows;
      features = std::max(features, batch->view().cols);
    }
    if (features > most_features) return;
    const qb::Absent absent = picked(2) ? qb::Absent::zero : qb::Absent::missing;
    const auto matrix = qb::quantize_matrix(source, source.complete({.max_bin = 4, .absent = absent}));
    fuzz::expect(matrix.rows() == rows && matrix.features() == features, "every row and column is quantized");
  } catch (const qb::Error& error) {
    fuzz::expect(*error.what() != '\0', "an error has a message");
  }
}

}  // namespace

void fuzz::libsvm(const std::string& bytes) { read_and_quantize("input.svm", bytes); }
void fuzz::npy(const std::string& bytes) { read_and_quantize("input.npy", bytes); }
void fuzz::csv(const std::string& bytes) { read_and_quantize("input.csv", bytes); }
void fuzz::parquet(const std::string& bytes) { read_and_quantize("input.parquet", bytes); }
void fuzz::feather(const std::string& bytes) { read_and_quantize("input.feather", bytes); }

void fuzz::columns(const std::string& bytes) {
  try {
    for (const auto& [column, entry] : qb::tool::read_column_file(as_file("columns.json", bytes))) {
      expect(entry.max_bin != 1 && entry.max_bin <= qb::largest_max_bin, "a bin count is in range");
      expect(std::ranges::none_of(entry.forced_cuts, &qb::Scalar::is_nan), "a cut is a number");
    }
  } catch (const qb::UsageError& error) {
    expect(*error.what() != '\0', "an error has a message");
  }
}
