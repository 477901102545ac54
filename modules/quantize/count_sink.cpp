module;
#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <quantbin/api/batch.hpp>
#include <quantbin/api/ellpack_view.hpp>
#include <quantbin/api/function_ref.hpp>
#include <quantbin/api/operations.hpp>
#include <quantbin/api/slice.hpp>
#include <quantbin/host/host.hpp>
#include <quantbin/host/runtime/ledger.hpp>
#include <utility>
#include <vector>

#include QUANTBIN_POLICY_HEADER

module quantbin.quantize;

import quantbin.base;
import quantbin.core;
import quantbin.sketch;
import quantbin.pages;
import quantbin.store;

namespace quantbin::detail {

namespace {

/// Packs rows into pages of bounded size, counts the bins of each, and keeps only the counts.
template <PackPolicy P>
class CountSink : public Sink {
 public:
  explicit CountSink(const P& policy) : policy_(policy) {}

  void begin(const PackPlan& plan) override {
    // Closing a page visits every feature, so a wide table gets larger ones.
    std::uint64_t wanted = std::max<std::uint64_t>(1U << 20U, std::uint64_t{16} * plan.cuts.features());
    if constexpr (P::space == MemorySpace::host) {
      // Counting one also wakes every thread, and brings the count of every bin into the cache.
      wanted =
          std::max({wanted, std::uint64_t{policy_.concurrency()} << 19U, std::uint64_t{8} * plan.cuts.total_bins()});
      counter_.emplace(policy_, plan.cuts);
    } else {
      wanted = std::max<std::uint64_t>(wanted, policy_.options().scratch_bytes / 2);
    }
    const Ledger* budget = ledger_of(policy_);
    const std::uint64_t page_bytes =
        page_bytes_of({.memory = budget == nullptr ? 0 : budget->limit, .page_bytes = wanted});
    builder_.emplace(policy_, plan.cuts, plan.options);
    splitter_.emplace(plan.cuts, page_bytes, plan.rows, plan.shape);
  }

  void append(const BatchView& batch, Monitor& monitor, FingerprintTarget /*fingerprint*/) override {
    if (batch.rows == 0) return builder_->append(batch, monitor);
    await_batch(policy_, batch);
    std::vector<ColumnView> columns;
    for (std::uint64_t first = 0, rows = 0; first < batch.rows; first += rows) {
      rows = splitter_->admit(batch, first, 0, Fetcher<P>{&policy_, batch.space});
      if (rows == 0) {
        close_page();
        continue;
      }
      builder_->reserve(splitter_->expected_rows(), splitter_->shape());
      builder_->append(slice_rows(batch, first, rows, columns), monitor);
    }
  }

  void finish(std::uint64_t /*first_row*/) override { close_page(); }

  [[nodiscard]] BinCounts take(const Cuts& cuts) {
    if (!counter_) counts_.resize(cuts.total_bins());  // There may have been no page.
    return complete_counts(cuts, {.rows = rows_, .outside = new_shared<const OutsideCounts>(std::move(outside_))},
                           counter_ ? counter_->counts() : std::move(counts_));
  }

 private:
  void close_page() {
    if (builder_->rows() == 0) return;
    const Ellpack<P> page = builder_->finish();
    if constexpr (P::space == MemorySpace::host) {
      counter_->add(page.view());
    } else {
      std::vector<std::uint64_t> counts = count_page(page);
      for (std::size_t bin = 0; bin < counts_.size(); ++bin) counts[bin] += counts_[bin];
      counts_ = std::move(counts);
    }
    rows_ += page.rows();
    outside_.add(outside_of(page.extent()));
    splitter_->next_page();
  }

  P policy_;
  std::optional<EllpackBuilder<P>> builder_;
  std::optional<PageSplitter> splitter_;
  std::optional<BinCounter> counter_;  ///< On the host.
  std::vector<std::uint64_t> counts_;  ///< On a device.
  std::uint64_t rows_ = 0;
  OutsideCounts outside_;
};

}  // namespace

template <QuantizePolicy P>
BinCounts run_to_counts(const P& policy, SourceRef source, const Cuts& cuts, const PackOptions& options) {
  CountSink<P> sink(policy);
  run(policy, source, CommunicatorRef::alone(), {cuts, options}, sink);
  return sink.take(cuts);
}

template BinCounts run_to_counts(const QUANTBIN_POLICY&, SourceRef, const Cuts&, const PackOptions&);

}  // namespace quantbin::detail
