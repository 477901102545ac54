module;
#include <quantbin/api/batch.hpp>
#include <quantbin/api/function_ref.hpp>
#include <quantbin/api/message.hpp>
#include <quantbin/api/row_parts.hpp>
#include <string_view>

module quantbin.pipeline;

import quantbin.core;
import quantbin.policies;

namespace quantbin::detail {

BatchView hash_text(const BatchView& batch, std::uint64_t first_row, TextCoder& coder) {
  return coder.encode(batch, first_row, [](std::uint64_t, std::uint64_t, std::string_view text) {
    return static_cast<std::uint32_t>(std::hash<std::string_view>()(text));
  });
}

std::uint64_t print_row_data(const BatchView& batch, FunctionRef<std::uint64_t(const BatchView&)> print) {
  std::uint64_t total = 0;
  std::uint64_t role = 0;
  for (const MatrixView& part : parts_of(batch.row_data)) {
    ++role;
    if (part.first_column.empty()) continue;
    total +=
        column_print(~role) *
        print({.space = batch.space, .stream = batch.stream, .rows = batch.rows, .cols = part.columns, .dense = part});
  }
  return total;
}

void check_replay(PassPrint first, PassPrint later) {
  if (first.rows != later.rows) {
    throw DataError(message("the source gave {} rows on its first pass and {} on a later one", first.rows, later.rows));
  }
  if (first.cells != later.cells) throw DataError("the source gave other values on a later pass than on its first");
  if (first.row_data != later.row_data) {
    throw DataError("the source gave other weights, groups or labels on a later pass than on its first");
  }
}

}  // namespace quantbin::detail
