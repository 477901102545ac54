module;
#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <memory>
#include <mutex>
#include <optional>
#include <quantbin/api/batch.hpp>
#include <quantbin/api/function_ref.hpp>
#include <quantbin/api/internals.hpp>
#include <quantbin/api/message.hpp>
#include <quantbin/api/policy.hpp>
#include <quantbin/api/slice.hpp>
#include <quantbin/host/host.hpp>
#include <quantbin/host/layouts/layouts.hpp>
#include <span>
#include <string>
#include <utility>
#include <vector>

module quantbin.quantize;

import quantbin.core;
import quantbin.sketch;
import quantbin.pages;
import quantbin.store;

namespace quantbin {
namespace {

using detail::Blob;
using detail::Block;
using detail::PageStore;

/// Enough to keep the disk busy, and little enough for every step to fit in the eight pages of a budget.
constexpr unsigned prefetch = 1;

/// Numbered blobs: in memory while they fit in `resident_bytes`, and then in a scratch file.
class Spill {
 public:
  explicit Spill(const std::string& folder, std::uint64_t resident_bytes = 0)
      : store_(PageStore::create(detail::File::scratch(folder))), room_(resident_bytes) {}

  void add(const Blob& blob) {
    if (blocks_.empty() && blob->capacity() <= room_) {
      room_ -= blob->capacity();
      resident_.push_back(blob);
    } else {
      write(*blob);
    }
  }

  void write(std::span<const std::byte> bytes) { blocks_.push_back(store_.append(bytes)); }

  [[nodiscard]] std::uint64_t size() const { return resident_.size() + written(); }
  [[nodiscard]] std::uint64_t written() const { return blocks_.size(); }

  [[nodiscard]] Blob blob(std::uint64_t index) const {
    if (index < resident_.size()) return resident_[index];
    return std::make_shared<const std::vector<std::byte>>(store_.read(blocks_[index - resident_.size()]));
  }

  /// Of a blob that was written.
  template <class T>
  void read(std::uint64_t index, const Host& policy, Buffer<T, Host>& into) const {
    into = Buffer<T, Host>(policy, blocks_[index].size / sizeof(T));
    store_.read(blocks_[index], std::as_writable_bytes(into.span()));
  }

 private:
  PageStore store_;
  std::uint64_t room_;
  std::vector<Blob> resident_;
  std::vector<Block> blocks_;
};

Pages<GradientIndex> derive_gradient_index(const Host& policy, const PagedQuantizedMatrix& binned,
                                           const std::string& folder, const Control& control) {
  const auto spill = std::make_shared<Spill>(folder);
  std::vector<IndexLayout> layouts;
  detail::Monitor monitor(control, Stage::pack, binned.rows());
  for (const auto& page : binned.pages(policy, {.prefetch = prefetch})) {
    const GradientIndex index = to_gradient_index(*page);
    const detail::GradientIndexParts& parts = detail::internals(index);
    layouts.push_back(parts.layout);
    spill->write(parts.bins.span());
    spill->write(std::as_bytes(parts.row_offsets.span()));
    spill->write(std::as_bytes(parts.missing.span()));
    spill->write(std::as_bytes(parts.hits.span()));
    monitor.advance(index.rows());
  }
  return Pages<GradientIndex>(
      detail::feed_of(layouts.size(), prefetch, [policy, binned, spill, layouts](std::uint64_t index) {
        detail::GradientIndexParts parts{.layout = layouts[index]};
        spill->read(4 * index, policy, parts.bins);
        spill->read(4 * index + 1, policy, parts.row_offsets);
        spill->read(4 * index + 2, policy, parts.missing);
        spill->read(4 * index + 3, policy, parts.hits);
        return std::make_shared<const GradientIndex>(binned.cuts(), binned.page_infos()[index].extent,
                                                     std::move(parts));
      }));
}

std::uint64_t fingerprint_of(const ArrayView& values) {
  std::uint64_t fingerprint = values.size;
  for (std::uint64_t row = 0; row < values.size; ++row) {
    fingerprint = detail::scramble(fingerprint ^ detail::to_key(values.as<double>(row)));
  }
  return fingerprint;
}

}  // namespace

std::optional<detail::RawReader::Rows> detail::RawReader::next() {
  if (!at_) {
    at_.emplace(pages_.begin());
  } else if (*at_ != pages_.end()) {
    ++*at_;
  }
  if (*at_ == pages_.end()) return std::nullopt;
  const std::shared_ptr<const RawPage> page = **at_;
  Rows rows{page->view()};
  if (!hessians_.empty()) rows.batch.row_data.hessians = hessians_.slice(page->first_row(), page->rows());
  return rows;
}

struct PagedMatrix::State {
  Host policy;
  Options options;
  StoreOptions store;  ///< For binned pages, with what raw pages leave of the budget.
  std::shared_ptr<detail::Schema> schema = std::make_shared<detail::Schema>();
  std::shared_ptr<Spill> raw;
  std::shared_ptr<Spill> metadata;

  std::recursive_mutex mutex;  ///< Guards the rest.
  std::uint64_t pages_written = 0;
  std::array<std::shared_ptr<const Spill>, 2> columns;  ///< In row order, and sorted.
  std::pair<std::uint32_t, std::uint64_t> binned_for;   ///< `max_bin`, and the fingerprint of the hessians.
  std::optional<PagedQuantizedMatrix> binned;
  std::optional<Pages<GradientIndex>> gradient_index;
};

void PagedMatrix::spill_source(const Host& policy, detail::SourceRef source, CheckCells check_cells,
                               detail::Fetch fetch, const SpillOptions& spill, const Options& options) {
  state_ = std::make_shared<State>();
  State& state = *state_;
  state.policy = policy;
  state.options = detail::checked(options);
  state.options.per_feature = options.per_feature;  // A feature's max_bin of 0 must follow each request's.
  state.options.control = {};
  detail::check_budget(spill.memory, spill.resident_bytes + 1, "for resident_bytes and more");
  state.store = {.scratch = spill.scratch,
                 .memory = spill.memory == 0 ? 0 : spill.memory - spill.resident_bytes,
                 .page_bytes = spill.page_bytes};
  state.raw = std::make_shared<Spill>(spill.scratch, spill.resident_bytes);
  state.metadata = std::make_shared<Spill>(spill.scratch);

  detail::RawPager pager(detail::page_bytes_of(state.store));
  MetadataBuilder metadata(options.group_weights);
  detail::Monitor monitor(options.control, Stage::sketch, source.declared_rows());
  std::uint64_t largest = 0;
  const auto emit = [&](const Blob& blob) {
    largest = std::max<std::uint64_t>(largest, blob->size());
    detail::check_budget(spill.memory, spill.resident_bytes + 4 * largest, "for pages that hold the longest row");
    metadata.push(policy, RawPage(blob, state.schema).view());
    state.metadata->write(detail::encode_metadata(metadata.take().arrays()));
    state.raw->add(blob);
    monitor.advance(0);  // A long batch can be stopped between its pages.
  };
  detail::Schema& schema = *state.schema;
  std::vector<bool> has_values;
  const auto append = [&](const BatchView& batch) {
    detail::check_weights(policy, batch, schema.rows);
    schema.admit(batch, state.options, [&](std::uint64_t col) { return has_values[col]; });
    for (std::uint64_t col = 0; batch.layout != BatchLayout::sparse && col < has_values.size(); ++col)
      has_values[col] = has_values[col] || !detail::is_untyped(batch, col);
    for (std::uint64_t col = has_values.size(); col < batch.cols; ++col)
      has_values.push_back(!detail::is_untyped(batch, col));
    pager.append(batch, emit);
    schema.rows += batch.rows;
    monitor.advance(batch.rows);
  };
  source.for_each_batch([&](const BatchView& batch) {
    const std::uint64_t longest_row = check_cells(batch, schema.rows);
    if (batch.space == MemorySpace::host) return append(batch);
    // A cell takes 16 bytes at most, with its index, and a row's other parts seldom more than 64.
    const std::uint64_t step = std::max<std::uint64_t>(detail::page_bytes_of(state.store) / (16 * longest_row + 64), 1);
    std::vector<ColumnView> columns;
    for (std::uint64_t first = 0; first == 0 || first < batch.rows; first += step) {
      const BatchView piece = detail::slice_rows(batch, first, std::min(step, batch.rows - first), columns);
      append(detail::HostCells(piece, fetch).whole_batch());
    }
  });
  if (schema.types.empty()) throw DataError("the table has no columns");
  pager.finish(emit);
  static_cast<void>(metadata.finish());
  if (spill.memory != 0) state.store.memory -= prefetch * largest;  // The page in hand is charged as a batch.
  state.pages_written = state.raw->written();
  reader_.emplace(raw_pages(), rows(), ArrayView());
}

std::uint64_t PagedMatrix::rows() const { return state_->schema->rows; }
std::uint64_t PagedMatrix::features() const { return state_->schema->types.size(); }

std::uint64_t PagedMatrix::pages_written() const {
  const std::scoped_lock lock(state_->mutex);
  return state_->pages_written;
}

Pages<RawPage> PagedMatrix::raw_pages() const {
  return Pages<RawPage>(detail::feed_of(state_->raw->size(), prefetch,
                                        [spill = state_->raw, schema = state_->schema](std::uint64_t index) {
                                          return std::make_shared<const RawPage>(spill->blob(index), schema);
                                        }));
}

Pages<Metadata> PagedMatrix::metadata_pages() const {
  return Pages<Metadata>(
      detail::feed_of(state_->metadata->size(), prefetch, [spill = state_->metadata](std::uint64_t index) {
        return std::make_shared<const Metadata>(detail::decode_metadata(*spill->blob(index)));
      }));
}

Metadata PagedMatrix::metadata() const {
  return detail::join_metadata(metadata_pages(), detail::feature_info(state_->schema->types, state_->schema->names));
}

Pages<ColumnPage> PagedMatrix::columns(bool sorted) const {
  const std::scoped_lock lock(state_->mutex);
  std::shared_ptr<const Spill>& kept = state_->columns[sorted ? 1 : 0];
  if (!kept) {
    const Options options = detail::checked(state_->options);
    const auto spill = std::make_shared<Spill>(state_->store.scratch);
    for (const auto& page : raw_pages()) spill->add(detail::transpose(state_->policy, *page, options, sorted));
    state_->pages_written += spill->written();
    kept = spill;
  }
  return Pages<ColumnPage>(detail::feed_of(kept->size(), prefetch, [spill = kept](std::uint64_t index) {
    return std::make_shared<const ColumnPage>(spill->blob(index));
  }));
}

Pages<ColumnPage> PagedMatrix::column_pages() const { return columns(false); }
Pages<ColumnPage> PagedMatrix::sorted_column_pages() const { return columns(true); }

PagedQuantizedMatrix PagedMatrix::cached_or(const BinRequest& request, Quantize make) const {
  const ArrayView& hessians = request.hessians;
  if (!hessians.empty() && (hessians.size != rows() || hessians.type == ElementType::string)) {
    throw DataError(
        detail::message("the matrix needs {} numbers as hessians, but {} were given", rows(), hessians.size));
  }
  Options options = state_->options;
  options.control = request.control;
  if (request.max_bin != 0) options.max_bin = request.max_bin;
  const std::pair wanted(options.max_bin, fingerprint_of(hessians));

  const std::scoped_lock lock(state_->mutex);
  if (!state_->binned || state_->binned_for != wanted) {
    detail::RawReader source(raw_pages(), rows(), hessians);
    state_->binned = make(source, state_->store, options);
    state_->binned_for = wanted;
    state_->gradient_index.reset();
    state_->pages_written += state_->binned->page_infos().size();
  }
  return *state_->binned;
}

PagedQuantizedMatrix PagedMatrix::quantized(const BinRequest& request) const {
  return quantized(state_->policy, request);
}

Pages<GradientIndex> PagedMatrix::gradient_index_pages(const BinRequest& request) const {
  const std::scoped_lock lock(state_->mutex);
  const PagedQuantizedMatrix binned = quantized(request);
  if (!state_->gradient_index) {
    state_->gradient_index = derive_gradient_index(state_->policy, binned, state_->store.scratch, request.control);
    state_->pages_written += state_->gradient_index->size();
  }
  return *state_->gradient_index;
}

}  // namespace quantbin
