module;
#include <algorithm>
#include <array>
#include <quantbin/api/batch.hpp>
#include <quantbin/api/function_ref.hpp>
#include <quantbin/api/message.hpp>
#include <vector>

module quantbin.policies;

import quantbin.core;

namespace quantbin::detail {

HostArray::HostArray(const ArrayView& array, MemorySpace space, Fetch fetch) : view_(array) {
  if (space == MemorySpace::host || array.empty()) return;
  const std::byte* lowest = std::min(array.address(0), array.address(array.size - 1));
  const std::byte* highest = std::max(array.address(0), array.address(array.size - 1));
  bytes_.resize(static_cast<std::size_t>(highest - lowest) + size_of(array.type));
  fetch(bytes_.data(), lowest, bytes_.size());
  view_.data = bytes_.data() + (array.address(0) - lowest);
}

Scalar fetch_scalar(const ArrayView& array, std::uint64_t index, Fetch fetch) {
  return visit_type(array.type, [&](auto value) {
    fetch(&value, array.address(index), sizeof(value));
    return Scalar(value);
  });
}

void throw_device_batch() { throw UsageError("the batch is in device memory, which the Host policy cannot read"); }

void throw_sparse_fault(const BatchView& batch, SparseShape shape, std::uint64_t first_row, Fetch fetch) {
  const SparseView& sparse = batch.sparse;
  const Scalar first = fetch_scalar(sparse.offsets, shape.row, fetch);
  const Scalar last = fetch_scalar(sparse.offsets, shape.row + 1, fetch);
  const std::uint64_t row = first_row + shape.row;
  if (shape.fault == SparseShape::Fault::offsets) {
    throw DataError(message("row {}: its offsets run from {} to {}; they must rise and stay within the {} entries", row,
                            to_string(first), to_string(last), sparse.indices.size));
  }
  std::vector<std::uint64_t> indices;
  for (auto entry = first.as<std::uint64_t>(); entry < last.as<std::uint64_t>(); ++entry) {
    const Scalar index = fetch_scalar(sparse.indices, entry, fetch);
    if (index < 0 || !(index < batch.cols)) {
      throw DataError(message("row {}: column index {} is outside the {} features", row, to_string(index), batch.cols));
    }
    indices.push_back(index.as<std::uint64_t>());
  }
  std::ranges::sort(indices);
  throw DataError(message("row {}: column index {} is repeated", row, *std::ranges::adjacent_find(indices)));
}

void throw_bad_weight(const BatchView& batch, std::uint64_t row, std::uint64_t first_row, Fetch fetch) {
  const RowData& data = batch.row_data;
  std::string found = data.weights.empty() ? "" : "weight " + to_string(fetch_scalar(data.weights, row, fetch));
  if (!data.hessians.empty()) {
    found += (found.empty() ? "hessian " : " and hessian ") + to_string(fetch_scalar(data.hessians, row, fetch));
  }
  throw DataError(message("row {} has {}; weights must be finite and >= 0", first_row + row, found));
}

}  // namespace quantbin::detail
