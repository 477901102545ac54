module;
#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory_resource>
#include <optional>
#include <quantbin/api/error.hpp>
#include <quantbin/api/message.hpp>
#include <quantbin/api/operations.hpp>
#include <quantbin/host/host.hpp>
#include <span>
#include <utility>
#include <vector>

#include QUANTBIN_POLICY_HEADER

module quantbin.core;

namespace quantbin::detail {
namespace {

OwnMissingValues values_of(const FeatureOptions& own) {
  return {own.feature, missing_keys(own.missing), own.missing_words};
}

bool have_same_bits(Scalar one, Scalar two) { return one.key == two.key && one.domain == two.domain; }

/// The same cells as columns that can be changed. The result borrows from `columns`.
BatchView in_columns(BatchView batch, std::vector<ColumnView>& columns) {
  columns.resize(batch.cols);
  for (std::uint64_t col = 0; col < batch.cols; ++col) columns[col] = batch.column(col);
  batch.layout = BatchLayout::columns;
  batch.dense = {};
  batch.columns = columns;
  return batch;
}

/// For a host batch and its `columns`, which borrow from `memory`.
void add_nulls(const Host& policy, const BatchView& batch, std::span<const OwnMissingValues> own,
               Buffer<std::byte, Host>& memory, std::span<ColumnView> columns) {
  const std::uint64_t pitch = MissingCells<Host>::pitch(batch.rows);
  if (own.empty() || !MissingCells<Host>::mark_columns(policy, batch, own, memory.ensure(pitch * own.size()))) return;
  for (std::size_t i = 0; i < own.size(); ++i) {
    columns[own[i].feature].validity = reinterpret_cast<const std::uint8_t*>(memory.data()) + i * pitch;
    columns[own[i].feature].validity_offset = 0;
  }
}

/// For a sparse batch in the memory of `policy`. The result borrows from `memory`.
template <KernelPolicy P>
BatchView with_nans(const P& policy, BatchView batch, std::span<const OwnMissingValues> own,
                    Buffer<std::byte, P>& memory) {
  const Fetcher<P> fetch{&policy, batch.space};
  const SparseView& given = batch.sparse;
  const std::uint64_t first = fetch_scalar(given.offsets, 0, fetch).template as<std::uint64_t>();
  const std::uint64_t entries = fetch_scalar(given.offsets, batch.rows, fetch).template as<std::uint64_t>() - first;
  const SparseView cells{given.offsets, given.indices.slice(first, entries), given.values.slice(first, entries)};
  const ElementType type = batch.domain(0) == Domain::f32 ? ElementType::f32 : ElementType::f64;
  const std::size_t offset_bytes = (batch.rows + 1) * sizeof(std::uint64_t);
  auto* offsets = reinterpret_cast<std::uint64_t*>(memory.ensure(offset_bytes + entries * size_of(type)));
  std::byte* values = memory.data() + offset_bytes;
  if (const std::optional<std::uint64_t> entry =
          MissingCells<P>::mark_entries(policy, cells, own, offsets, type, values)) {
    throw DataError(message(
        "feature {} has {}, which no double holds; a sparse table is read as doubles if a "
        "feature has missing values of its own",
        to_string(fetch_scalar(cells.indices, *entry, fetch)), to_string(fetch_scalar(cells.values, *entry, fetch))));
  }
  batch.sparse = {ArrayView::of(offsets, batch.rows + 1),
                  cells.indices,
                  {values, entries, static_cast<std::int64_t>(size_of(type)), type}};
  return batch;
}

}  // namespace

// Like a batch's other conversions, the host's marks take nothing from the policy's memory resource.
template <KernelPolicy P>
OwnMissing<P>::OwnMissing(const P& policy)
    : on_host_(Host(std::pmr::new_delete_resource())), on_device_(policy), keys_on_device_(policy) {}

template <KernelPolicy P>
BatchView OwnMissing<P>::apply(const BatchView& batch, std::span<const FeatureOptions> settings) {
  if (batch.rows == 0) return batch;
  const P policy = on_device_.policy();
  const bool on_host = batch.space == MemorySpace::host;
  std::vector<OwnMissingValues> swept;
  // Every sparse batch is converted, however narrow, so that a table has the same type however it is batched.
  if (batch.layout == BatchLayout::sparse) {
    for (const FeatureOptions& own : settings) {
      if (!own.missing.empty()) swept.push_back(values_of(own));
    }
    if (swept.empty()) return batch;
    return on_host ? with_nans(host_beside(policy), batch, swept, on_host_)
                   : with_nans(policy, batch, swept, on_device_);
  }
  std::vector<std::uint64_t> keys;
  std::vector<std::pair<std::uint64_t, std::size_t>> key_counts;  // By feature.
  std::span<const Scalar> previous;                               // Neighbours most often have the same.
  MissingKeys all;
  for (const FeatureOptions& own : settings) {
    if (own.feature >= batch.cols) break;
    const ColumnView column = batch.column(own.feature);
    if (column.holds_text() ? own.missing_words.empty() : own.missing.empty()) continue;
    if (batch.space != P::space || column.holds_text()) {
      swept.push_back(values_of(own));
      continue;
    }
    if (!std::ranges::equal(std::exchange(previous, own.missing), own.missing, have_same_bits))
      all = missing_keys(own.missing);
    const auto domain = static_cast<int>(domain_of(column.values.type));
    const std::size_t count = column.literal ? 0 : all.counts[domain];
    keys.insert(keys.end(), all.keys[domain], all.keys[domain] + count);
    key_counts.emplace_back(own.feature, count);
  }
  if (swept.empty() && key_counts.empty()) return batch;
  const BatchView coded = in_columns(batch, columns_);
  add_nulls(host_beside(policy), batch, swept, on_host_, columns_);
  if (!key_counts.empty() && keys != keys_) {
    if (!on_host) keys_on_device_ = Buffer<std::uint64_t, P>(policy, std::span<const std::uint64_t>(keys));
    keys_ = std::move(keys);
  }
  const std::uint64_t* next = on_host ? keys_.data() : keys_on_device_.data();
  for (const auto& [feature, count] : key_counts) {
    columns_[feature].missing_keys = {next, count};
    next += count;
  }
  return coded;
}

template class OwnMissing<QUANTBIN_POLICY>;

}  // namespace quantbin::detail
