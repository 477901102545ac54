// What the library stores. Reading may fail with a `FormatError` only, and what it accepts must be safe to use.

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "fuzz/targets.hpp"
#include "support/checksums.hpp"

import quantbin;

namespace qb = quantbin;
using fuzz::expect;

namespace {

/// A page of empty rows takes no bytes, so a small file can rightly hold millions.
constexpr std::uint64_t most_cells = 4096;

template <class Allowed, class Work>
void allowing(const Work& work) {
  try {
    work();
  } catch (const Allowed& error) {
    expect(*error.what() != '\0', "an error has a message");
  }
}

/// In an allocation of their own size, so that a read past the end shows.
std::vector<std::byte> mended(const std::string& bytes) {
  const std::span<const std::byte> given = std::as_bytes(std::span(bytes));
  std::vector<std::byte> copy(given.begin(), given.end());
  testing::mend_checksums(copy);
  return copy;
}

void use_page(const qb::Ellpack<>& page) {
  if (page.rows() * page.features() > most_cells) return;
  const qb::GradientIndex index = qb::to_gradient_index(page);
  const qb::ColumnMatrix columns = qb::to_column_matrix(index);
  for (std::uint64_t row = 0; row < page.rows(); ++row) {
    for (std::uint32_t f = 0; f < page.features(); ++f) {
      const std::uint32_t bin = page.view().bin(row, f);
      expect(bin == qb::missing_bin || bin < page.cuts().bins(f), "a cell's bin is one of its feature's");
      expect(index.view().bin(row, f) == bin && columns.view().bin(row, f) == bin, "layouts agree");
    }
  }
  allowing<qb::DataError>([&] { std::ignore = qb::to_values(page); });
}

/// A row of numbers in the first `features` columns.
template <class Use>
void with_sparse_row(std::uint64_t features, const Use& use) {
  static constexpr std::array<std::int32_t, 4> indices{0, 1, 2, 3};
  static constexpr std::array<double, 4> values{2.5, 0, 9, -1e300};
  const std::array<std::uint64_t, 2> offsets{0, std::min<std::uint64_t>(features, indices.size())};
  allowing<qb::Error>([&] { use(qb::csr(offsets, indices, values, offsets[1])); });
}

void use_cuts(const qb::Cuts& cuts) {
  expect(qb::cuts_from_bytes(qb::to_bytes(cuts)) == cuts, "cuts can be stored and read again");
  for (std::uint32_t f = 0; f < cuts.features(); ++f) {
    expect(std::isfinite(cuts.stats(f).rank_error) && cuts.stats(f).rank_error >= 0, "a rank error is a share");
    for (std::uint32_t bin = 0; bin < cuts.bins(f); ++bin) {
      const qb::Scalar value = cuts.view().representative(f, bin);
      // A cut at the least number of its type leaves the first bin nothing.
      expect(value.is_nan() || bin == 0 || cuts.view().bin_of_present(f, value) == bin,
             "a representative is in its bin");
      if (cuts.type(f).text && cuts.missing_words(f).empty())
        expect(cuts.bin(f, std::string_view(cuts.strings(f)[bin])) == bin, "a text has its bin");
    }
  }
  with_sparse_row(cuts.features(), [&](const auto& row) { use_page(qb::quantize(row, cuts)); });
  allowing<qb::Error>([&] { std::ignore = qb::to_xgboost(cuts); });
  allowing<qb::Error>([&] { std::ignore = qb::to_lightgbm(cuts); });
  allowing<qb::Error>([&] { std::ignore = qb::to_catboost(cuts); });
  allowing<qb::Error>([&] { std::ignore = qb::to_sql(cuts, {"t"}); });
}

void query(qb::Sketch<>& sketch) {
  for (std::uint64_t f = 0; f < sketch.features(); ++f) {
    const qb::Scalar median = sketch.quantile(f, 0.5);
    if (!median.is_nan()) std::ignore = sketch.rank(f, median);
    std::ignore = sketch.rank_error(f);
  }
  std::optional<qb::Cuts> cuts;
  allowing<qb::Error>([&] { cuts = qb::make_cuts(sketch, {.max_bin = 2}); });
  allowing<qb::Error>([&] { cuts = qb::make_cuts(sketch); });
  if (cuts) use_cuts(*cuts);
}

}  // namespace

void fuzz::qbin(const std::string& bytes) {
  const std::string path = as_file("input.qbin", testing::with_checksums_mended(bytes));
  std::optional<qb::PagedQuantizedMatrix> matrix;
  // A folder's manifest names other files, which are not there.
  allowing<qb::IoError>([&] { allowing<qb::FormatError>([&] { matrix = qb::PagedQuantizedMatrix::open(path); }); });
  if (!matrix) return;
  use_cuts(matrix->cuts());
  allowing<qb::FormatError>([&] {
    for (const auto& page : matrix->pages({.prefetch = 0})) use_page(*page);
    matrix->verify();
    const qb::BinCounts counts = qb::count_bins(*matrix);
    if (counts.rows != 0)
      expect(std::ranges::max(qb::population_stability(counts, counts)) == 0, "a table is like itself");
    const qb::Metadata metadata = matrix->metadata();
    expect(metadata.rows() == matrix->rows(), "the metadata has the matrix's rows");
    for (std::size_t at = 0; at < metadata.labels().size() && !matrix->label_infos().empty(); ++at) {
      const std::size_t classes = matrix->label_infos()[at % metadata.targets()].classes.size();
      expect(classes == 0 || metadata.labels()[at] < static_cast<double>(classes), "a label is one of its classes");
    }
  });
}

void fuzz::sketch(const std::string& bytes) {
  std::optional<qb::SketchSnapshot> read;
  allowing<qb::FormatError>([&] { read = qb::sketch_from_bytes(mended(bytes)); });
  if (!read) return;
  qb::Sketch<> sketch(qb::Host(), *read);
  query(sketch);
  allowing<qb::Error>([&] { sketch.merge(*read); });
  with_sparse_row(sketch.features(), [&](const auto& row) { sketch.push(row); });
  query(sketch);
  sketch.prune(3);
  query(sketch);
}

void fuzz::cuts(const std::string& bytes) {
  std::optional<qb::Cuts> read;
  allowing<qb::FormatError>([&] { read = qb::cuts_from_bytes(mended(bytes)); });
  if (read) use_cuts(*read);
}
