#pragma once

// Helpers for the tests of file readers. Like the header that it includes, it must come last.

#include "support/test.hpp"

namespace testing {

/// Everything that a source yields in one pass.
struct Contents {
  std::vector<std::string> names;
  std::vector<std::vector<oracle::Value>> columns;  ///< NaN where missing or text.
  std::vector<std::vector<std::string>> texts;      ///< Each cell, spelled; "M" where missing.
  std::vector<double> labels;
  std::vector<double> weights;
  std::vector<std::int64_t> groups;
  std::vector<std::uint64_t> batches;
  std::size_t rows = 0;

  explicit Contents(qb::FileSource& source) {
    source.reset();
    while (const auto batch = source.next()) add(batch->view());
  }
  explicit Contents(qb::FileSource&& source) : Contents(source) {}

  /// Cells joined by spaces, and rows by ` | `.
  [[nodiscard]] std::string table() const {
    std::string joined;
    for (std::size_t row = 0; row < rows; ++row) {
      for (std::size_t col = 0; col < texts.size(); ++col) {
        joined += (col != 0 ? " " : row != 0 ? " | " : "") + texts[col][row];
      }
    }
    return joined;
  }

 private:
  void set(std::size_t row, std::size_t col, const qb::ArrayView& values, std::uint64_t index) {
    qb::Scalar value(values.as<double>(index));
    if (values.type == qb::ElementType::i64) value = qb::Scalar(values.at<std::int64_t>(index));
    if (values.type == qb::ElementType::u64) value = qb::Scalar(values.at<std::uint64_t>(index));
    if (value.is_nan()) return;
    columns[col][row] = value_of(value);
    texts[col][row] = qb::to_string(value);
  }

  void add_row(const qb::BatchView& batch, std::uint64_t row) {
    if (batch.layout == qb::BatchLayout::sparse) {
      const qb::SparseView& cells = batch.sparse;
      for (auto at = cells.offsets.as<std::size_t>(row); at < cells.offsets.as<std::size_t>(row + 1); ++at) {
        set(rows + row, cells.indices.as<std::size_t>(at), cells.values, at);
      }
      return;
    }
    for (std::size_t col = 0; col < batch.cols; ++col) {
      const qb::ColumnView column = batch.column(col);
      if (!column.is_valid(row)) continue;
      if (column.holds_text()) {
        texts[col][rows + row] = "'" + std::string(column.dictionary[column.values.as<std::size_t>(row)]) + "'";
      } else {
        set(rows + row, col, column.values, row);
      }
    }
  }

  void add(const qb::BatchView& batch) {
    names.assign(batch.names.begin(), batch.names.end());
    batches.push_back(batch.rows);
    columns.resize(std::max<std::size_t>(columns.size(), batch.cols));
    texts.resize(columns.size());
    for (auto& column : columns) column.resize(rows + batch.rows, std::numeric_limits<oracle::Value>::quiet_NaN());
    for (auto& column : texts) column.resize(rows + batch.rows, "M");
    const qb::RowData& data = batch.row_data;
    for (std::uint64_t row = 0; row < batch.rows; ++row) {
      add_row(batch, row);
      for (std::uint64_t label = 0; label < data.labels.columns; ++label) {
        labels.push_back(data.labels.column(label).as<double>(row));
      }
      if (!data.weights.empty()) weights.push_back(data.weights.as<double>(row));
      if (!data.groups.empty()) groups.push_back(data.groups.as<std::int64_t>(row));
    }
    rows += batch.rows;
  }
};

/// Cuts whose features have no names, and one number type.
template <class T>
qb::Cuts cuts_of_type(std::size_t features) {
  return qb::Cuts::from_values(std::vector<std::vector<qb::Scalar>>(features, {qb::Scalar(T{1})}));
}

inline std::vector<std::string> split(const std::string& text, char delimiter) {
  std::vector<std::string> parts;
  for (std::size_t first = 0; first < text.size();) {
    const std::size_t last = std::min(text.find(delimiter, first), text.size());
    parts.push_back(text.substr(first, last - first));
    first = last + 1;
  }
  return parts;
}

inline std::string npy_file(const std::string& dictionary, const std::string& data) {
  const std::string header = dictionary + std::string(63 - (10 + dictionary.size()) % 64, ' ') + '\n';
  return std::string("\x93NUMPY\x01\x00", 8) + static_cast<char>(header.size() % 256) +
         static_cast<char>(header.size() / 256) + header + data;
}

template <class T>
std::string npy_file(const std::string& dtype, const std::string& shape, const std::vector<T>& values,
                     bool fortran = false) {
  return npy_file(
      "{'descr': '" + dtype + "', 'fortran_order': " + (fortran ? "True" : "False") + ", 'shape': (" + shape + "), }",
      std::string(reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)));
}

template <class P>
void check_against(const Truth& truth, const qb::Ellpack<P>& page) {
  REQUIRE(page.cuts().features() == truth.cols);
  CHECK(truth.breach(page.cuts()) == "");
  CHECK((bins_of(page) == truth.bins(page.cuts())));
}

}  // namespace testing
