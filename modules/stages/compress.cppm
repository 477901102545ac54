module;
#include <concepts>
#include <quantbin/host/operations.hpp>
#include <utility>

export module quantbin.stages:compress;

import quantbin.core;
import quantbin.policies;
import quantbin.cuts;
import quantbin.pages;
import quantbin.pipeline;
import quantbin.layouts;
import :misfit;

export namespace quantbin {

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
    if constexpr (constexpr Misfit cause = source_misfit<Source, P, false>(); cause != Misfit::none) {
      refuse_misfit<cause>();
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
