// Rows' metadata in the types and memory that its batches had, and its way to doubles on the host.

module;
#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <quantbin/algebra/row_values.hpp>
#include <quantbin/api/row_parts.hpp>
#include <quantbin/host/runtime/huge_pages.hpp>
#include <span>
#include <utility>
#include <vector>

module quantbin.core;

namespace quantbin::detail {
namespace {

/// Values are downloaded and converted this many at a time, which stay in the cache.
constexpr std::uint64_t piece_values = std::uint64_t{1} << 17U;

/// Host runs are joined up to this size, so that a table of tiny batches does not spend more on runs than on values.
constexpr std::size_t short_run_bytes = 4096;

std::size_t bytes_in(const ArrayView& values) { return values.size * size_of(values.type); }

/// Calls `visit(values)` for consecutive pieces of a part, in host memory.
template <class Visit>
void for_each_piece(const std::vector<ValueRun>& runs, const Visit& visit) {
  std::vector<std::byte> downloaded;
  for (const ValueRun& run : runs) {
    for (std::uint64_t first = 0; first < run.values.size; first += piece_values) {
      ArrayView piece = run.values.slice(first, std::min(piece_values, run.values.size - first));
      if (run.download) {
        downloaded.resize(bytes_in(piece));
        run.download(downloaded.data(), piece.data, downloaded.size());
        piece.data = downloaded.data();
      }
      visit(piece);
    }
  }
}

std::vector<double> to_doubles(const std::vector<ValueRun>& runs) {
  std::uint64_t count = 0;
  for (const ValueRun& run : runs) count += run.values.size;
  std::vector<double> doubles;
  host::reserve_huge(doubles, count);
  for_each_piece(runs, [&](const ArrayView& piece) {
    doubles.resize(doubles.size() + piece.size);
    double* out = &doubles[doubles.size() - piece.size];
    visit_type(piece.type, [&]<class T>(T) {
      for (std::uint64_t i = 0; i < piece.size; ++i) out[i] = convert_to<double>(piece.at<T>(i));
    });
  });
  return doubles;
}

void find_groups(const std::vector<ValueRun>& ids, RowArrays& arrays) {
  std::uint64_t row = 0;
  for_each_piece(ids, [&](const ArrayView& piece) {
    for (std::uint64_t i = 0; i < piece.size; ++i, ++row) {
      const auto id = piece.as<std::int64_t>(i);
      if (row != 0 && id == arrays.group_ids.back()) continue;
      arrays.group_offsets.push_back(row);
      arrays.group_ids.push_back(id);
    }
  });
  if (row != 0) arrays.group_offsets.push_back(row);
}

bool are_short(const ValueRun& one, const ValueRun& two) {
  return !one.download && !two.download && one.values.type == two.values.type &&
         bytes_in(one.values) + bytes_in(two.values) <= short_run_bytes;
}

ValueRun concatenated(const ArrayView& one, const ArrayView& two) {
  const auto bytes = std::make_shared<std::vector<std::byte>>(bytes_in(one) + bytes_in(two));
  std::copy_n(two.address(0), bytes_in(two), std::copy_n(one.address(0), bytes_in(one), bytes->data()));
  return {bytes, {bytes->data(), one.size + two.size, one.stride, one.type}, {}};
}

}  // namespace

RowArrays widen_rows(const HeldRows& held, std::span<const double> group_weights) {
  RowArrays arrays{.rows = held.rows,
                   .targets = held.targets,
                   .outputs = held.outputs,
                   .labels = to_doubles(held.parts[row_part::labels]),
                   .base_margins = to_doubles(held.parts[row_part::base_margins]),
                   .weights = to_doubles(held.parts[row_part::weights]),
                   .label_lower_bounds = to_doubles(held.parts[row_part::lower_bounds]),
                   .label_upper_bounds = to_doubles(held.parts[row_part::upper_bounds])};
  find_groups(held.parts[row_part::groups], arrays);
  for (std::size_t left = group_weights.empty() ? 0 : arrays.group_ids.size(); left > 0; --left) {
    arrays.group_weights.push_back(last_group_weight(group_weights, held.groups.groups + 1 - left));
  }
  return arrays;
}

void append_rows(HeldRows& to, HeldRows more) {
  std::array<bool, row_parts> joined{};
  for (std::size_t part = 0; part < row_parts; ++part) {
    std::vector<ValueRun>& runs = to.parts[part];
    if (more.parts[part].empty()) continue;
    ValueRun& run = more.parts[part].front();
    joined[part] = !runs.empty() && are_short(runs.back(), run);
    if (joined[part]) run = concatenated(runs.back().values, run.values);
    if (runs.size() == runs.capacity()) runs.reserve(2 * runs.size() + 1);
  }
  // Nothing throws from here on.
  for (std::size_t part = 0; part < row_parts; ++part) {
    if (joined[part]) to.parts[part].pop_back();
    if (!more.parts[part].empty()) to.parts[part].push_back(std::move(more.parts[part].front()));
  }
  to.rows += more.rows;
  to.targets = more.targets;
  to.outputs = more.outputs;
  to.groups = more.groups;
}

}  // namespace quantbin::detail
