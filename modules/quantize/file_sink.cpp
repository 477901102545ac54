module;
#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <quantbin/api/batch.hpp>
#include <quantbin/api/ellpack_view.hpp>
#include <quantbin/api/function_ref.hpp>
#include <quantbin/api/internals.hpp>
#include <quantbin/api/operations.hpp>
#include <quantbin/api/slice.hpp>
#include <quantbin/host/host.hpp>
#include <quantbin/host/runtime/ledger.hpp>
#include <utility>
#include <vector>

#include QUANTBIN_POLICY_HEADER

module quantbin.quantize;

import quantbin.core;
import quantbin.sketch;
import quantbin.pages;
import quantbin.store;

namespace quantbin::detail {

namespace {

/// At its most: as if each row were a group, with an offset, an id and a weight.
std::uint64_t metadata_bytes_per_row(const RowData& data) {
  const auto width = [](const ArrayView& part, std::uint64_t columns) { return part.empty() ? 0 : columns; };
  return sizeof(double) * (width(data.labels.first_column, data.labels.columns) +
                           width(data.base_margins.first_column, data.base_margins.columns) + width(data.weights, 1) +
                           width(data.label_lower_bounds, 2) + width(data.groups, 3));
}

/// Packs rows into pages of bounded size, and writes each with its metadata.
template <PackPolicy P>
class FileSink : public Sink {
 public:
  /// Borrows the options and the ledger.
  FileSink(const P& policy, const StoreOptions& store, Ledger& ledger)
      : policy_(policy), store_(&store), cuts_charge_(&ledger), metadata_charge_(&ledger) {}

  [[nodiscard]] bool bounds_memory() const override { return true; }

  void open() override { writer_.emplace(*store_); }

  void begin(const PackPlan& plan) override {
    const std::uint64_t page_bytes = page_bytes_of(*store_);
    // A device's pages come to the host outside its policy: one is copied while the last is written.
    cuts_charge_.raise_to(memory_of(plan.cuts) + (P::space == MemorySpace::host ? 0 : 2 * page_bytes));
    own_cuts_ = plan.own_cuts;
    writer_->start(plan.cuts);
    builder_.emplace(policy_, plan.cuts, plan.options);
    metadata_ = MetadataBuilder(plan.options.group_weights);
    splitter_.emplace(plan.cuts, page_bytes, plan.rows, plan.shape);
  }

  void append(const BatchView& batch, Monitor& monitor, FingerprintTarget fingerprint) override {
    if (batch.rows == 0) {
      if (!batch.kept.empty()) kept_.push(batch, 0, 0);
      return builder_->append(batch, monitor);
    }
    const std::uint64_t row_bytes = metadata_bytes_per_row(batch.row_data) + kept_row_bytes(batch);
    await_batch(policy_, batch);
    std::vector<ColumnView> columns;
    for (std::uint64_t first = 0, rows = 0; first < batch.rows; first += rows) {
      rows = splitter_->admit(batch, first, row_bytes, Fetcher<P>{&policy_, batch.space});
      if (rows == 0) {
        close_page(metadata_.take());
        continue;
      }
      // Metadata is held as it grows, and the last page's as it is encoded and written.
      metadata_charge_.raise_to(4 * splitter_->metadata_bytes());
      const BatchView part = slice_rows(batch, first, rows, columns);
      builder_->reserve(splitter_->expected_rows(), splitter_->shape());
      builder_->append(part, monitor, fingerprint.from(first), own_cuts_);
      kept_.push(batch, first, rows);
      metadata_.push(policy_, part);
    }
  }

  void finish(std::uint64_t first_row) override {
    close_page(metadata_.finish());
    writer_->finish(first_row, kept_.infos());
  }

  void commit() override { file_ = writer_->commit(); }

  [[nodiscard]] PagedQuantizedMatrix take() { return PagedQuantizedMatrix(std::move(file_)); }

 private:
  void close_page(Metadata metadata) {
    if (builder_->rows() == 0) return;
    if constexpr (P::space == MemorySpace::host) {
      writer_->add(builder_->finish(), std::move(metadata), kept_.take());
    } else {
      writer_->add(builder_->finish().to(Host()), std::move(metadata), kept_.take());
    }
    splitter_->next_page();
  }

  P policy_;
  const StoreOptions* store_;
  Charge cuts_charge_;
  Charge metadata_charge_;
  std::optional<QuantizedWriter> writer_;
  std::optional<EllpackBuilder<P>> builder_;
  MetadataBuilder metadata_;
  KeptWriter kept_;
  bool own_cuts_ = false;
  std::optional<PageSplitter> splitter_;
  std::shared_ptr<const QuantizedFile> file_;
};

}  // namespace

template <QuantizePolicy P>
PagedQuantizedMatrix run_to_file(const P& policy, SourceRef source, const StoreOptions& store, CommunicatorRef world,
                                 CutsRequest request) {
  MemoryBudget budget(store.memory);
  const P confined = budget.confine(policy);
  FileSink<P> sink(confined, store, internals(budget));
  run(confined, source, world, request, sink);
  return sink.take();
}

template PagedQuantizedMatrix run_to_file(const QUANTBIN_POLICY&, SourceRef, const StoreOptions&, CommunicatorRef,
                                          CutsRequest);

}  // namespace quantbin::detail
