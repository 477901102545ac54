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

/// Packs all rows into one page.
template <PackPolicy P>
class PageSink : public Sink {
 public:
  explicit PageSink(const P& policy) : policy_(policy) {}

  void begin(const PackPlan& plan) override {
    builder_.emplace(policy_, plan.cuts, plan.options).reserve(plan.rows, plan.shape.value_or(PageShape()));
    own_cuts_ = plan.own_cuts;
    borrowed_ = plan.borrowed;
  }

  void append(const BatchView& batch, Monitor& monitor, FingerprintTarget fingerprint) override {
    builder_->append(batch, monitor, fingerprint, own_cuts_, borrowed_);
  }

  void finish(std::uint64_t first_row) override {
    internals(*builder_).first_row = first_row;
    page_.emplace(builder_->finish());
  }

  [[nodiscard]] Ellpack<P> take() { return std::move(*page_); }

 private:
  P policy_;
  std::optional<EllpackBuilder<P>> builder_;
  bool own_cuts_ = false;
  bool borrowed_ = false;
  std::optional<Ellpack<P>> page_;
};

/// Packs all rows into one page, and keeps their metadata beside it.
template <PackPolicy P>
class MatrixSink : public Sink {
 public:
  explicit MatrixSink(const P& policy) : policy_(policy), page_(policy) {}

  void begin(const PackPlan& plan) override {
    page_.begin(plan);
    metadata_ = MetadataBuilder(plan.options.group_weights);
    // The matrix fills in the features' kinds and names.
    features_ = {.kinds = std::vector<FeatureKind>(plan.cuts.features()), .present = plan.present};
  }

  void append(const BatchView& batch, Monitor& monitor, FingerprintTarget fingerprint) override {
    metadata_.push(policy_, batch);
    page_.append(batch, monitor, fingerprint);
  }

  void finish(std::uint64_t first_row) override {
    page_.finish(first_row);
    matrix_.emplace(page_.take(), metadata_.finish_in_place(std::move(features_)));
  }

  [[nodiscard]] QuantizedMatrix<P> take() { return std::move(*matrix_); }

 private:
  P policy_;
  PageSink<P> page_;
  MetadataBuilder metadata_;
  FeatureInfo features_;
  std::optional<QuantizedMatrix<P>> matrix_;
};

}  // namespace

template <QuantizePolicy P>
Ellpack<P> run_to_page(const P& policy, SourceRef source, CommunicatorRef world, CutsRequest request) {
  PageSink<P> sink(policy);
  run(policy, source, world, request, sink);
  return sink.take();
}

template <QuantizePolicy P>
QuantizedMatrix<P> run_to_matrix(const P& policy, SourceRef source, CommunicatorRef world, CutsRequest request) {
  MatrixSink<P> sink(policy);
  run(policy, source, world, request, sink);
  return sink.take();
}

template Ellpack<QUANTBIN_POLICY> run_to_page(const QUANTBIN_POLICY&, SourceRef, CommunicatorRef, CutsRequest);
template QuantizedMatrix<QUANTBIN_POLICY> run_to_matrix(const QUANTBIN_POLICY&, SourceRef, CommunicatorRef,
                                                        CutsRequest);

}  // namespace quantbin::detail
