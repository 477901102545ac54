#pragma once

// A dense page as XGBoost holds it: once by rows and once by columns, under codes of its own.

#include <cstdint>
#include <quantbin/api/ellpack_view.hpp>
#include <quantbin/host/host.hpp>
#include <quantbin/host/layouts/coded_columns.hpp>
#include <span>

namespace quantbin::detail {

/// Where the parts go. Each has exactly the room that it needs, and all but `rows` start as zeros.
struct RowsAndColumns {
  std::span<const CodedFeature> features;  ///< A missing cell has the code 0.
  std::span<const std::uint32_t> offsets;  ///< Of each feature's codes among all.
  std::uint32_t width = 1;                 ///< The bytes in a code.
  bool complete = true;                    ///< No page of the table has a missing cell.
  std::span<const std::uint64_t> row_starts;
  void* rows = nullptr;  ///< Codes if the table is complete; otherwise each present cell's place among all, in 32 bits.
  std::span<std::uint64_t> counts;  ///< The cells at each such place.
  void* columns = nullptr;
  std::uint32_t* missing = nullptr;  ///< A bit for each cell of `columns`, highest first. Unused if complete.
};

/// Where each row's present cells start, and then their total.
void find_row_starts(const Host& policy, const EllpackView& page, std::span<std::uint64_t> starts);

void write_rows_and_columns(const Host& policy, const EllpackView& page, const RowsAndColumns& out);

}  // namespace quantbin::detail
