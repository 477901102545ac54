#pragma once

// The tables that these tests share. It ends in imports, so it comes last.

#include "modules/store/tables.hpp"

namespace robustness {

/// Just too long to be summarised exactly.
inline const tables::Dense& dense_table() {
  static const tables::Dense table(4200, 2);
  return table;
}

inline constexpr std::size_t sparse_cols = 6;

inline const samples::SparseTable& sparse_table() {
  static const samples::SparseTable table = samples::sparse_table(60, sparse_cols, 0.3, std::nanf(""), 1);
  return table;
}

inline std::vector<tables::Rows> sparse_batches() { return tables::batches_of(sparse_table(), sparse_cols, 3); }

}  // namespace robustness
