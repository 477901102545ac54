#pragma once

// The benchmark tables. Each cell is a function of its position, so they are the same on every machine.

#include <cstddef>
#include <cstdint>
#include <vector>

namespace bench {

enum class Values : std::uint8_t {
  plain,    ///< Standard normal, with every fourth column exp(2x).
  one_nan,  ///< The same with one missing cell.
  messy,    ///< A quarter of the columns 90% zeros, a quarter 20 integers, one sorted; 5% of cells NaN.
  sorted,
  reversed,
  constant,
  periodic,  ///< A sawtooth of period 4,096, with noise.
  drifting,  ///< Random walks, with a rising timestamp in every fourth column.

  // Shaped like the field's public benchmarks.
  normal,
  normal_and_skewed,
  higgs,
  airline,
  covtype,
  bosch,
  criteo,
};

struct TableSpec {
  std::size_t rows;
  std::size_t cols;
  Values values = Values::plain;
  std::size_t row_entries = 0;  ///< If not 0 the table is sparse, with this many entries in each row.

  friend bool operator==(const TableSpec&, const TableSpec&) = default;
};

struct Table {
  explicit Table(TableSpec its_spec);

  [[nodiscard]] bool is_sparse() const { return spec.row_entries != 0; }

  /// With NaN for absent cells.
  [[nodiscard]] std::vector<long double> column(std::size_t col) const;

  TableSpec spec;
  std::vector<float> values;  ///< Row-major, or the entries of a sparse table.
  std::vector<std::int32_t> indices;
  std::vector<std::int64_t> offsets;
  std::vector<float> weights;  ///< exp(1.5x), for the workloads that use them.
  std::uint64_t present = 0;
};

}  // namespace bench
