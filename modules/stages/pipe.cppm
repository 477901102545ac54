module;
#include <quantbin/host/operations.hpp>
#include <utility>

/// `a | stage` runs at once, and is the plain function of the same name.
export module quantbin.stages:pipe;

import quantbin.core;
import quantbin.policies;
import quantbin.sketch;
import quantbin.cuts;
import quantbin.pages;
import quantbin.pipeline;
import :misfit;

export namespace quantbin {
namespace detail {

template <SketchPolicy P>
class SketchStage : public PipeStage {
 public:
  SketchStage(P policy, Options options) : policy_(std::move(policy)), options_(std::move(options)) {}

  template <class Source>
  [[nodiscard]] friend Sketch<P> operator|(Source&& source, const SketchStage& stage) {
    if constexpr (constexpr Misfit cause = source_misfit<Source, P, false>(); cause != Misfit::none) {
      refuse_misfit<cause>();
    } else {
      return quantbin::sketch(stage.policy_, source, stage.options_);
    }
  }

 private:
  P policy_;
  Options options_;
};

class MakeCutsStage : public PipeStage {
 public:
  explicit MakeCutsStage(CutOptions options) : options_(options) {}

  template <class Input>
  [[nodiscard]] friend Cuts operator|(Input&& input, const MakeCutsStage& stage) {
    if constexpr (constexpr Misfit cause = sketch_misfit<Input>(); cause != Misfit::none) {
      refuse_misfit<cause>();
    } else {
      return quantbin::make_cuts(input, stage.options_);
    }
  }

 private:
  CutOptions options_;
};

template <QuantizePolicy P>
class QuantizeStage : public PipeStage {
 public:
  QuantizeStage(P policy, Options options) : policy_(std::move(policy)), options_(std::move(options)) {}

  template <class Source>
  [[nodiscard]] friend Ellpack<P> operator|(Source&& source, const QuantizeStage& stage) {
    if constexpr (constexpr Misfit cause = source_misfit<Source, P, true>(); cause != Misfit::none) {
      refuse_misfit<cause>();
    } else {
      return quantbin::quantize(stage.policy_, source, stage.options_);
    }
  }

 private:
  P policy_;
  Options options_;
};

}  // namespace detail

/// Source to `Sketch`, in one pass.
template <SketchPolicy P>
[[nodiscard]] detail::SketchStage<P> sketch(P policy, Options options = {}) {
  return {std::move(policy), std::move(options)};
}

[[nodiscard]] inline detail::SketchStage<Host> sketch(Options options = {}) { return {Host(), std::move(options)}; }

/// `Sketch` to `Cuts`.
[[nodiscard]] inline detail::MakeCutsStage make_cuts(CutOptions options = {}) { return detail::MakeCutsStage(options); }

/// Replayable source to `Ellpack`, in two passes.
template <QuantizePolicy P>
[[nodiscard]] detail::QuantizeStage<P> quantize(P policy, Options options = {}) {
  return {std::move(policy), std::move(options)};
}

[[nodiscard]] inline detail::QuantizeStage<Host> quantize(Options options = {}) { return {Host(), std::move(options)}; }

}  // namespace quantbin
