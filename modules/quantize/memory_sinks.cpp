module;
#include <cstdint>
#include <optional>
#include <quantbin/api/internals.hpp>
#include <quantbin/api/operations.hpp>
#include <quantbin/host/host.hpp>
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

/// Packs all rows into one page, and may keep their metadata beside it.
template <PackPolicy P>
class MemorySink : public Sink {
 public:
  MemorySink(const P& policy, bool keeps_metadata) : policy_(policy), keeps_metadata_(keeps_metadata) {}

  void begin(const PackPlan& plan) override {
    builder_.emplace(policy_, plan.cuts, plan.options).reserve(plan.rows, plan.shape.value_or(PageShape()));
    own_cuts_ = plan.own_cuts;
    borrowed_ = plan.borrowed;
    present_ = plan.present;
    if (keeps_metadata_) metadata_ = MetadataBuilder(plan.options.group_weights);
  }

  void append(const BatchView& batch, Monitor& monitor, FingerprintTarget fingerprint) override {
    if (keeps_metadata_) metadata_.push(policy_, batch);
    builder_->append(batch, monitor, fingerprint, own_cuts_, borrowed_);
  }

  void finish(std::uint64_t first_row) override {
    internals(*builder_).first_row = first_row;
    page_.emplace(builder_->finish());
    if (!keeps_metadata_) return;
    // The matrix fills in the features' kinds and names.
    FeatureInfo features{.kinds = std::vector<FeatureKind>(page_->features()), .present = present_};
    matrix_.emplace(take_page(), metadata_.finish_in_place(std::move(features)));
  }

  [[nodiscard]] Ellpack<P> take_page() { return std::move(*page_); }
  [[nodiscard]] QuantizedMatrix<P> take_matrix() { return std::move(*matrix_); }

 private:
  P policy_;
  bool keeps_metadata_;
  bool own_cuts_ = false;
  bool borrowed_ = false;
  std::optional<std::uint64_t> present_;
  std::optional<EllpackBuilder<P>> builder_;
  MetadataBuilder metadata_;
  std::optional<Ellpack<P>> page_;
  std::optional<QuantizedMatrix<P>> matrix_;
};

}  // namespace

template <QuantizePolicy P>
Ellpack<P> run_to_page(const P& policy, SourceRef source, CommunicatorRef world, CutsRequest request) {
  MemorySink<P> sink(policy, false);
  run(policy, source, world, request, sink);
  return sink.take_page();
}

template <QuantizePolicy P>
QuantizedMatrix<P> run_to_matrix(const P& policy, SourceRef source, CommunicatorRef world, CutsRequest request) {
  MemorySink<P> sink(policy, true);
  run(policy, source, world, request, sink);
  return sink.take_matrix();
}

template Ellpack<QUANTBIN_POLICY> run_to_page(const QUANTBIN_POLICY&, SourceRef, CommunicatorRef, CutsRequest);
template QuantizedMatrix<QUANTBIN_POLICY> run_to_matrix(const QUANTBIN_POLICY&, SourceRef, CommunicatorRef,
                                                        CutsRequest);

}  // namespace quantbin::detail
