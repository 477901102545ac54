/// Stages that compose with `|`. `a | stage` runs at once, and is the plain function of the same name.
export module quantbin.quantize:stages;

import quantbin.base;
import quantbin.core;
import quantbin.sketch;
import quantbin.pages;
import :workers;
import :driver;
import :calls;
import :diagnostics;

export namespace quantbin {
namespace detail {

template <SketchPolicy P>
class SketchStage : public PipeStage {
 public:
  SketchStage(P policy, Options options) : policy_(std::move(policy)), options_(std::move(options)) {}

  template <class Source>
  [[nodiscard]] friend Sketch<P> operator|(Source&& source, const SketchStage& stage) {
    if constexpr (constexpr Diagnostic cause = diagnose_source<Source, P, false>(); cause != Diagnostic::none) {
      refuse<cause>();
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
    if constexpr (constexpr Diagnostic cause = diagnose_sketch<Input>(); cause != Diagnostic::none) {
      refuse<cause>();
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
    if constexpr (constexpr Diagnostic cause = diagnose_source<Source, P, true>(); cause != Diagnostic::none) {
      refuse<cause>();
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

namespace detail {

class AllReduceStage : public PipeStage {
 public:
  explicit AllReduceStage(CommunicatorRef world) : world_(world) {}

  /// An lvalue sketch is changed in place and passed on by reference; an rvalue is passed on by value.
  template <class Input>
  friend Input operator|(Input&& input, const AllReduceStage& stage) {
    if constexpr (constexpr Diagnostic cause = diagnose_sketch<Input>(); cause != Diagnostic::none) {
      refuse<cause>();
    } else {
      quantbin::all_reduce(input, stage.world_);
      return std::forward<Input>(input);
    }
  }

 private:
  CommunicatorRef world_;
};

}  // namespace detail

/// This worker's `Sketch` to that of all workers' rows. It is collective, and borrows the communicator.
[[nodiscard]] inline detail::AllReduceStage all_reduce(CommunicatorRef world) { return detail::AllReduceStage(world); }

/// Specialize this to let `compress` make a page type of your own: give `static Page from(Ellpack<P>&&)`.
template <class Page>
struct PageTraits;

template <class P>
struct PageTraits<Ellpack<P>> {
  static Ellpack<P> from(Ellpack<P>&& page) { return std::move(page); }
};

template <>
struct PageTraits<GradientIndex> {
  template <class P>
  static GradientIndex from(const Ellpack<P>& page) {
    return to_gradient_index(page);
  }
};

template <>
struct PageTraits<ColumnMatrix> {
  template <class P>
  static ColumnMatrix from(const Ellpack<P>& page) {
    return to_column_matrix(to_gradient_index(page));
  }
};

template <class Page, class P>
concept PageFor = requires(Ellpack<P> packed) {
  { PageTraits<Page>::from(std::move(packed)) } -> std::same_as<Page>;
};

namespace detail {

template <class Page, PackPolicy P>
class CompressStage : public PipeStage {
 public:
  CompressStage(P policy, Cuts cuts, PackOptions options)
      : policy_(std::move(policy)), cuts_(std::move(cuts)), options_(std::move(options)) {}

  template <class Source>
  [[nodiscard]] friend Page operator|(Source&& source, const CompressStage& stage) {
    if constexpr (constexpr Diagnostic cause = diagnose_source<Source, P, false>(); cause != Diagnostic::none) {
      refuse<cause>();
    } else {
      return PageTraits<Page>::from(quantbin::quantize(stage.policy_, source, stage.cuts_, stage.options_));
    }
  }

 private:
  P policy_;
  Cuts cuts_;
  PackOptions options_;
};

}  // namespace detail

/// Source to page under given cuts, in one pass: `compress<GradientIndex>(policy, cuts)`.
template <class Page, PackPolicy P>
  requires PageFor<Page, P>
[[nodiscard]] detail::CompressStage<Page, P> compress(P policy, Cuts cuts, PackOptions options = {}) {
  return {std::move(policy), std::move(cuts), std::move(options)};
}

template <PageFor<Host> Page>
[[nodiscard]] detail::CompressStage<Page, Host> compress(Cuts cuts, PackOptions options = {}) {
  return {Host(), std::move(cuts), std::move(options)};
}

/// The same for a page that lives in the policy's memory: `compress<Ellpack>(policy, cuts)`.
template <template <class> class Page, PackPolicy P>
  requires PageFor<Page<P>, P>
[[nodiscard]] detail::CompressStage<Page<P>, P> compress(P policy, Cuts cuts, PackOptions options = {}) {
  return {std::move(policy), std::move(cuts), std::move(options)};
}

template <template <class> class Page>
  requires PageFor<Page<Host>, Host>
[[nodiscard]] detail::CompressStage<Page<Host>, Host> compress(Cuts cuts, PackOptions options = {}) {
  return {Host(), std::move(cuts), std::move(options)};
}

}  // namespace quantbin
