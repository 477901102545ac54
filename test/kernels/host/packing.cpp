// The packer against a plain search, and each pass's fingerprint against its definition. No module is imported.

#include <doctest/doctest.h>
#include <hwy/targets.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <quantbin/algebra/exact_counts.hpp>
#include <quantbin/algebra/fingerprint.hpp>
#include <quantbin/api/operations.hpp>
#include <quantbin/api/slice.hpp>
#include <quantbin/host/host.hpp>
#include <quantbin/host/pack/bit_writer.hpp>
#include <span>
#include <utility>
#include <vector>

#include "support/samples.hpp"

using namespace quantbin;
using namespace quantbin::detail;

namespace {

/// Cuts at evenly spaced distinct values of each column, up to a count that varies with the column.
struct TestCuts {
  template <class T>
  TestCuts(const std::vector<T>& cells, std::size_t cols, std::size_t most_bins) : types(cols, {domain_of<T>()}) {
    for (std::size_t col = 0; col < cols; ++col) {
      std::vector<std::uint64_t> keys;
      for (std::size_t at = col; at < std::min(cells.size(), 1000 * cols); at += cols) {
        if (!std::isnan(cells[at])) keys.push_back(to_key(cells[at]));
      }
      std::ranges::sort(keys);
      keys.erase(std::ranges::unique(keys).begin(), keys.end());
      const std::size_t bins = std::min(keys.size(), col % 3 == 2 ? most_bins / 5 + 1 : most_bins);
      for (std::size_t bin = 0; bin < bins; ++bin) lower.push_back(keys[bin * keys.size() / bins]);
      // As after a heavy value, two cuts are adjacent keys.
      if (col % 2 == 1 && bins > 2) lower.back() = lower[lower.size() - 2] + 1;
      offsets.push_back(static_cast<std::uint32_t>(lower.size()));
    }
  }

  [[nodiscard]] CutsView view() const {
    return {
        static_cast<std::uint32_t>(types.size()), offsets.data(), types.data(), lower.data(), lower.data(), &missing};
  }

  std::vector<FeatureType> types;
  std::vector<std::uint32_t> offsets{0};
  std::vector<std::uint64_t> lower;
  MissingKeys missing;
};

template <class T>
BatchView dense_batch(const std::vector<T>& cells, std::size_t cols) {
  return {.rows = cells.size() / cols,
          .cols = cols,
          .dense = MatrixView::row_major(cells.data(), cells.size() / cols, cols)};
}

/// Packs the table between two rows of ones, and returns how many symbols are wrong, in the page or unpacked.
template <class T>
std::size_t wrong_symbols(const std::vector<T>& cells, const TestCuts& cuts, std::uint32_t bits) {
  const std::uint32_t cols = cuts.view().features;
  const std::size_t rows = cells.size() / cols;
  const std::uint32_t null_symbol = (1U << bits) - 1;
  const EllpackFormat format{EllpackLayout::dense_with_missing, bits, cols, null_symbol};
  std::vector<std::uint32_t> words(format.words(rows + 2), ~0U);
  Packer<Host>(Host::with_threads(3), cuts.view(), cuts.view(), Absent::missing)
      .pack(dense_batch(cells, cols), {words.data(), format, 1}, {});
  const EllpackView page{words.data(), format, rows + 2, 0, cuts.view()};
  std::vector<std::int32_t> unpacked((rows + 2) * cols);
  Unpacker<Host>::unpack(Host(), page, unpacked.data(), sizeof(std::int32_t));
  std::size_t wrong = 0;
  for (std::uint32_t col = 0; col < cols; ++col) {
    const std::uint64_t* first = cuts.lower.data() + cuts.offsets[col] + 1;
    const std::uint64_t* last = cuts.lower.data() + cuts.offsets[col + 1];
    for (std::size_t row = 0; row < rows + 2; ++row) {
      const T value = row == 0 || row > rows ? std::numeric_limits<T>::quiet_NaN() : cells[(row - 1) * cols + col];
      const std::int64_t expected =
          std::isnan(value) ? null_symbol : std::upper_bound(first, last, to_key(value)) - first;
      wrong += page.symbol(row, col) == expected ? 0 : 1;
      wrong += unpacked[row * cols + col] == (std::isnan(value) ? -1 : expected) ? 0 : 1;
    }
  }
  return wrong;
}

template <class T>
std::size_t wrong_symbols(std::size_t rows, std::uint32_t cols, std::uint32_t bits) {
  const std::vector<T> cells = samples::table<T>(rows, cols, bits);
  return wrong_symbols(cells, TestCuts(cells, cols, (1U << bits) - 1), bits);
}

std::uint64_t fingerprint_by_definition(const BatchView& batch, std::uint64_t first_row) {
  std::uint64_t sum = 0;
  const MissingKeys missing;
  for (std::uint64_t col = 0; col < batch.cols; ++col) {
    const ColumnView column = batch.column(col);
    visit_type(column.values.type, [&]<class T>(T) {
      KeyOf<T> key{};
      for (std::uint64_t row = 0; row < batch.rows; ++row) {
        if (read_key<T>(column, row, missing, key)) sum += key_hash(key) * row_hash(first_row + row) * column_hash(col);
      }
    });
  }
  return sum;
}

void check_fingerprints(const BatchView& batch, const CutsView& cuts) {
  constexpr std::uint64_t first_row = (std::uint64_t{1} << 31U) - 1000;
  const std::uint64_t expected = fingerprint_by_definition(batch, first_row);
  const Host policy = Host::with_threads(3);
  CHECK(BatchLoader<Host>(policy).fingerprint(batch, first_row, *cuts.missing) == expected);
  std::uint64_t sketched = 0;
  std::uint64_t packed = 0;
  std::uint64_t counted = 0;
  Summaries<Host> summaries(policy);
  summaries.set_rules(std::vector<FeatureRule>(batch.cols, {256, false}));
  // Missing cells do not fit this format, which must not stop the fingerprint.
  const EllpackFormat format{EllpackLayout::dense, 8, cuts.features, 256};
  std::vector<std::uint32_t> words(format.words(batch.rows));
  Packer<Host> packer(policy, cuts, cuts, Absent::missing);
  const CountPlan plan{.offsets = std::vector<std::uint32_t>(batch.cols + 1),
                       .types = {cuts.types, cuts.types + batch.cols}};
  Counter<Host> counter(policy, plan, *cuts.missing);
  std::vector<ColumnView> columns;
  for (std::uint64_t first = 0, rows = 1003; first < batch.rows;
       first += rows, rows = std::min<std::uint64_t>(40'000, batch.rows - first)) {
    const BatchView slice = slice_rows(batch, first, rows, columns);
    summaries.push(slice, *cuts.missing, {0.0625, 0.125, 0}, {&sketched, first_row + first});
    packer.pack(slice, {words.data(), format, first}, {&packed, first_row + first});
    counter.count(slice, {&counted, first_row + first});
  }
  CHECK(sketched == expected);
  CHECK(packed == expected);
  CHECK(counted == expected);
}

}  // namespace

TEST_CASE("the packer writes the right symbols, of any width, and no others") {
  for (const std::int64_t widest : {std::int64_t{1}, std::int64_t{HWY_SSE2}}) {
    hwy::DisableTargets(widest - 1);
    for (std::uint32_t bits = 1; bits <= 18; ++bits) {
      CAPTURE(bits);
      for (const std::uint32_t cols : {1, 3, 13, 17, 35}) CHECK(wrong_symbols<float>(150 + cols, cols, bits) == 0);
    }
    // Columns enough that threads share rows.
    for (const std::uint32_t bits : {3, 8, 9, 17}) CHECK(wrong_symbols<float>(70, 2101, bits) == 0);
    // Rows enough for lookup tables.
    CHECK(wrong_symbols<float>(9001, 35, 8) == 0);
    CHECK(wrong_symbols<double>(9001, 13, 8) == 0);
    CHECK(wrong_symbols<float>(9001, 13, 9) == 0);
  }
  hwy::DisableTargets(0);
}

TEST_CASE_TEMPLATE("a tree of any size gives the right bins, whether it is stored or not", T, float, double) {
  // Whole numbers of either sign and any spacing, whose trees may be narrowed, and one column of fractions.
  constexpr std::uint32_t cols = 5;
  const auto value = [](std::size_t at) {
    const auto whole = static_cast<double>(scramble(at) % 3000);
    return static_cast<T>(std::array{whole, (whole - 900) * 4096, whole * whole * whole, 0.0, whole / 7}[at % cols]);
  };
  std::vector<T> training(std::size_t{1000} * cols);
  for (std::size_t at = 0; at < training.size(); ++at) training[at] = value(at);
  for (const std::int64_t widest : {std::int64_t{1}, std::int64_t{HWY_AVX2}, std::int64_t{HWY_SSE2}}) {
    hwy::DisableTargets(widest - 1);
    for (const std::size_t bins : {2, 4, 5, 15, 16, 17, 32, 33, 64, 65, 128, 129, 255, 256, 257, 700}) {
      CAPTURE(bins);
      const TestCuts cuts(training, cols, bins);
      for (const std::size_t rows : {3, 41, 900, 2500}) {
        // The cuts' own values, those just beside them, and some far beyond them all.
        std::vector<T> cells(rows * cols);
        for (std::size_t at = 0; at < cells.size(); ++at) {
          const T far = std::numeric_limits<T>::max();
          const T own = value(at);
          cells[at] = std::array{
              own, own, own, std::nextafter(own, -far), std::nextafter(own, far), -far, far}[scramble(~at) % 7];
        }
        CHECK(wrong_symbols(cells, cuts, 10) == 0);
      }
    }
  }
  hwy::DisableTargets(0);
}

TEST_CASE("a stretch of symbols of any width changes its own bits alone") {
  for (std::uint32_t bits = 1; bits <= 32; ++bits) {
    for (const auto& [first, count] : {std::pair{0U, 64U}, {5U, 3U}, {31U, 34U}, {37U, 2200U}}) {
      const EllpackFormat format{EllpackLayout::dense, bits, 1, 0};
      std::vector<std::uint32_t> words(format.words(first + count + 40), 0x5a5a'5a5aU);
      std::vector<std::uint32_t> expected = words;
      std::vector<std::uint32_t> symbols(count);
      for (std::uint32_t i = 0; i < count; ++i) {
        symbols[i] = static_cast<std::uint32_t>(scramble(i + bits) >> (64 - bits));
        for (std::uint32_t bit = 0, at = (first + i) * bits; bit < bits; ++bit, ++at)
          expected[at / 32] = (expected[at / 32] & ~(1U << at % 32)) | (symbols[i] >> bit & 1U) << at % 32;
      }
      host::write_symbols(std::span(symbols), {words.data(), format, 0}, first);
      CHECK_MESSAGE(words == expected, bits, " bits from symbol ", first);
    }
  }
}

TEST_CASE("every pass fingerprints each cell once, whichever way its column goes") {
  constexpr std::size_t rows = 81'003;
  constexpr std::size_t cols = samples::all_shapes.size();
  const std::vector<float> cells = samples::table<float>(rows, cols, 7);
  const TestCuts cuts(cells, cols, 200);
  check_fingerprints(dense_batch(cells, cols), cuts.view());

  const std::vector<double> doubles = samples::column(samples::Shape::holes, rows, 8);
  std::vector<std::uint32_t> integers(rows);
  std::vector<std::uint8_t> validity(rows / 8 + 2);
  for (std::size_t row = 0; row < rows; ++row) integers[row] = ~static_cast<std::uint32_t>(scramble(row) % 50);
  for (std::size_t at = 0; at < validity.size(); ++at) validity[at] = static_cast<std::uint8_t>(scramble(at) | 0x81U);
  const std::vector<ColumnView> columns{{ArrayView::of(doubles), validity.data(), 3},
                                        {ArrayView::of(integers), validity.data(), 5},
                                        {ArrayView::of(integers)}};
  check_fingerprints({.layout = BatchLayout::columns, .rows = rows, .cols = 3, .columns = columns},
                     TestCuts(cells, 3, 200).view());
}

TEST_CASE("the fingerprint notices changed, swapped and reordered cells") {
  const std::vector<float> cells{1, 2, 3, 4, 5, 6};
  const auto of = [](const std::vector<float>& table) {
    return BatchLoader<Host>(Host()).fingerprint(dense_batch(table, 2), 0, {});
  };
  std::vector<std::uint64_t> all{of({1, 2, 3, 4, 5, -6}), of({1, 2, 3, 4, 5, std::nanf("")})};
  std::vector<float> order = cells;
  do all.push_back(of(order));
  while (std::ranges::next_permutation(order).found);
  std::ranges::sort(all);
  CHECK(std::ranges::adjacent_find(all) == all.end());
}
