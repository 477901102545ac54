#pragma once

// Tables and helpers that the store's tests share. It ends in imports, so it comes last.

#include <array>
#include <cstddef>
#include <cstring>
#include <filesystem>
#include <functional>
#include <iterator>
#include <string_view>

#include "support/checksums.hpp"
#include "support/watched.hpp"

namespace tables {

using Bytes = std::vector<std::byte>;

struct Rows {
  qb::BatchView batch;
  [[nodiscard]] const qb::BatchView& view() const { return batch; }
};

/// Five rows of a number, a text and an integer category, with labels, weights and groups.
inline Rows trees() {
  static constexpr std::array<float, 5> height{3, 1, std::numeric_limits<float>::quiet_NaN(), 2, 3};
  static constexpr std::array<std::string_view, 5> kind{"oak", "elm", "oak", "fir", "elm"};
  static constexpr std::array<std::int32_t, 5> plot{9, 2, 3'000'000, 9, 2};
  static constexpr std::array<float, 5> labels{0, 1, 1, 0, 1};
  static constexpr std::array<double, 5> weights{1, 2, 0.5, 1, 1};
  static constexpr std::array<std::int32_t, 5> groups{7, 7, 7, 9, 9};
  static const std::array<std::string, 3> names{"height", "kind", "plot"};
  static const std::array<qb::ColumnView, 3> columns{{{.values = qb::ArrayView::of(height)},
                                                      {.values = qb::ArrayView::of(kind)},
                                                      {.values = qb::ArrayView::of(plot), .categorical = true}}};
  return {{.layout = qb::BatchLayout::columns,
           .rows = 5,
           .cols = 3,
           .columns = columns,
           .row_data = {.weights = qb::ArrayView::of(weights),
                        .groups = qb::ArrayView::of(groups),
                        .labels = qb::MatrixView::row_major(labels.data(), 5, 1)},
           .names = names}};
}

inline testing::Bins tree_bins() { return {2, 2, 1, 0, 0, 0, testing::M, 2, 2, 1, 1, 1, 2, 0, 0}; }

/// A dense table with two labels, a weight and a group to a row.
struct Dense {
  Dense(std::size_t its_rows, std::size_t its_cols)
      : rows(its_rows),
        cols(its_cols),
        cells(samples::table<float>(rows, cols, rows)),
        labels(samples::column(samples::Shape::normal, 2 * rows, 1)),
        weights(samples::weights(rows, 2)) {
    for (std::size_t row = 0; row < rows; ++row) groups.push_back(static_cast<std::int64_t>(row / 70));
  }

  [[nodiscard]] std::vector<Rows> batches(std::size_t parts) const {
    const std::vector<std::size_t> bounds = samples::splits(rows, parts, parts);
    std::vector<Rows> result;
    for (std::size_t i = 0; i < parts; ++i) {
      const std::size_t first = bounds[i];
      const std::size_t count = bounds[i + 1] - first;
      result.push_back({qb::dense(cells.data() + first * cols, count, cols)
                            .with_labels(std::span(labels).subspan(2 * first, 2 * count), 2)
                            .with_weights(std::span(weights).subspan(first, count))
                            .with_groups(std::span(groups).subspan(first, count))
                            .view()});
    }
    return result;
  }

  [[nodiscard]] bool is_described_by(const qb::Metadata& metadata) const {
    return std::ranges::equal(metadata.labels(), labels) && std::ranges::equal(metadata.weights(), weights) &&
           metadata.groups() == (rows + 69) / 70 && metadata.group_offsets()[1] == 70 && metadata.features() == cols;
  }

  std::size_t rows;
  std::size_t cols;
  std::vector<float> cells;
  std::vector<double> labels;
  std::vector<double> weights;
  std::vector<std::int64_t> groups;
};

inline std::vector<Rows> batches_of(const samples::SparseTable& table, std::size_t cols, std::size_t parts) {
  const std::vector<std::size_t> bounds = samples::splits(table.offsets.size() - 1, parts, parts);
  std::vector<Rows> result;
  for (std::size_t i = 0; i < parts; ++i) {
    const auto offsets = std::span(table.offsets).subspan(bounds[i], bounds[i + 1] - bounds[i] + 1);
    result.push_back({qb::csr(offsets, table.indices, table.values, cols).view()});
  }
  return result;
}

/// A source that cannot be replayed.
struct Once {
  std::vector<Rows> batches;
  std::size_t at = 0;

  const Rows* next() { return at < batches.size() ? &batches[at++] : nullptr; }
};

/// Every cell's bin, row-major, from pages that must follow each other.
template <class Page>
testing::Bins all_bins(const qb::Pages<Page>& pages) {
  testing::Bins bins;
  std::optional<std::uint64_t> next_row;
  for (const auto& page : pages) {
    CHECK(page->first_row() == next_row.value_or(page->first_row()));
    next_row = page->first_row() + page->rows();
    if constexpr (std::is_same_v<Page, qb::GradientIndex>) {
      for (std::uint64_t row = 0; row < page->rows(); ++row) {
        for (std::uint32_t f = 0; f < page->features(); ++f) bins.push_back(page->view().bin(row, f));
      }
    } else {
      const testing::Bins own = testing::bins_of(*page);
      bins.insert(bins.end(), own.begin(), own.end());
    }
  }
  return bins;
}

inline std::ptrdiff_t files_in(const testing::TempFolder& folder) {
  return std::distance(std::filesystem::directory_iterator(folder.path()), std::filesystem::directory_iterator());
}

/// Whether `read` throws `FormatError`. Any other exception fails the test.
inline bool is_refused(const std::function<void()>& read) {
  try {
    read();
  } catch (const qb::FormatError&) {
    return true;
  }
  return false;
}

}  // namespace tables
