/// Works out why something cannot enter a stage. A failed concept would bury the cause in pages of candidates.
export module quantbin.quantize:diagnostics;

import quantbin.base;
import quantbin.core;
import quantbin.sketch;
import quantbin.pages;
import quantbin.store;
import :workers;
import :matrix;

export namespace quantbin::detail {

enum class Diagnostic : std::uint8_t {
  none,
  sketch_for_source,
  cuts_for_source,
  page_for_source,
  stage_for_source,
  not_a_sketch,
  const_sketch,
  device_memory,
  single_pass,
  no_ordering,
  no_shape,
  not_a_view,
  non_const_batch,
  const_reader,
  next_result,
  range_element,
  not_a_source,
};

template <Diagnostic Cause>
[[noreturn]] void refuse() {
  using enum Diagnostic;
  static_assert(Cause != sketch_for_source,
                "quantbin: wrong order of stages: this stage reads a source, not a sketch; make_cuts() comes next");
  static_assert(Cause != cuts_for_source,
                "quantbin: wrong order of stages: cuts are not a source; write source | compress<Page>(cuts)");
  static_assert(Cause != page_for_source, "quantbin: wrong order of stages: a page is the end of a pipeline");
  static_assert(Cause != stage_for_source, "quantbin: a pipeline starts with a source, not with a stage");
  static_assert(Cause != not_a_sketch, "quantbin: wrong order of stages: this stage must follow sketch(...)");
  static_assert(Cause != const_sketch, "quantbin: the sketch is const, but this stage finishes its pending work");
  static_assert(Cause != device_memory, "quantbin: the source is in device memory, which Host cannot read; use Cuda");
  static_assert(Cause != single_pass,
                "quantbin: quantize reads its source twice, but this one is single-pass; add reset(), or give cuts");
  static_assert(Cause != no_ordering, "quantbin: the cells' type has no ordering; specialize ScalarTraits for it");
  static_assert(Cause != no_shape, "quantbin: a batch read by batch(row, col) also needs rows() and cols()");
  static_assert(Cause != not_a_view, "quantbin: a batch's view() must give a BatchView");
  static_assert(Cause != non_const_batch, "quantbin: a batch's view(), rows(), cols() and operator() must be const");
  static_assert(Cause != const_reader, "quantbin: the source is const, but its next() is not");
  static_assert(Cause != next_result, "quantbin: a source's next() must give an optional batch or a pointer to one");
  static_assert(Cause != range_element,
                "quantbin: this range's elements are not batches; wrap it in dense(...) or records(...)");
  static_assert(Cause != not_a_source,
                "quantbin: this is not a BatchSource: a batch, a range of batches, or a type with next()");
  throw UsageError("not reached: every cause fails to compile");
}

/// The base of every stage.
struct PipeStage {};

template <class T>
inline constexpr bool is_sketch = false;

template <class P>
inline constexpr bool is_sketch<Sketch<P>> = true;

/// What keeps `B` from being a batch, or `otherwise` if it does not look like one at all.
template <class B>
consteval Diagnostic diagnose_batch(Diagnostic otherwise) {
  if constexpr (requires(const B& batch) { batch.view(); }) {
    return Diagnostic::not_a_view;
  } else if constexpr (requires(B& batch) { batch.view(); }) {
    return Diagnostic::non_const_batch;
  } else if constexpr (!requires(B& batch, std::size_t at) { batch(at, at); }) {
    return otherwise;
  } else if constexpr (!Quantizable<CellType<std::invoke_result_t<B&, std::size_t, std::size_t>>>) {
    return Diagnostic::no_ordering;
  } else if constexpr (requires(B& batch) { std::uint64_t(batch.rows()) * std::uint64_t(batch.cols()); }) {
    return Diagnostic::non_const_batch;
  } else {
    return Diagnostic::no_shape;
  }
}

/// What keeps `S` from being a source for the policy, in one pass or in several.
template <class S, class P, bool Replayed>
consteval Diagnostic diagnose_source() {
  using Plain = std::remove_cvref_t<S>;
  if constexpr (BatchSource<S>) {
    if (DeviceSource<S> && P::space == MemorySpace::host) return Diagnostic::device_memory;
    return Replayed && !ReplayableSource<S> ? Diagnostic::single_pass : Diagnostic::none;
  } else if constexpr (is_sketch<Plain>) {
    return Diagnostic::sketch_for_source;
  } else if constexpr (std::same_as<Plain, Cuts>) {
    return Diagnostic::cuts_for_source;
  } else if constexpr (std::derived_from<Plain, PipeStage>) {
    return Diagnostic::stage_for_source;
  } else if constexpr (requires(Plain& page) { page.cuts(); }) {
    return Diagnostic::page_for_source;
  } else if constexpr (BatchSource<Plain>) {
    return Diagnostic::const_reader;
  } else if constexpr (requires(Plain& reader) { *reader.next(); }) {
    return diagnose_batch<std::remove_cvref_t<decltype(*std::declval<Plain&>().next())>>(Diagnostic::next_result);
  } else if constexpr (requires(Plain& reader) { reader.next(); }) {
    return Diagnostic::next_result;
  } else if constexpr (std::ranges::input_range<S&>) {
    return diagnose_batch<std::ranges::range_value_t<S&>>(Diagnostic::range_element);
  } else {
    return diagnose_batch<Plain>(Diagnostic::not_a_source);
  }
}

template <class T>
consteval Diagnostic diagnose_sketch() {
  if (!is_sketch<std::remove_cvref_t<T>>) return Diagnostic::not_a_sketch;
  return std::is_const_v<std::remove_reference_t<T>> ? Diagnostic::const_sketch : Diagnostic::none;
}

/// Policies and options are left to the overloads that make stages.
template <class S, class P, bool Replayed>
concept UnfitSource = !DevicePolicy<std::remove_cvref_t<S>> && !std::same_as<std::remove_cvref_t<S>, Options> &&
                      (diagnose_source<S, P, Replayed>() != Diagnostic::none);

template <class S, class P, bool Replayed>
[[noreturn]] void refuse_source() {
  refuse<diagnose_source<S, P, Replayed>()>();
}

/// Whether a call with these arguments makes its own cuts, and so reads its source twice.
template <class... Arguments>
inline constexpr bool makes_cuts = !(std::convertible_to<const Arguments&, Cuts> || ...);

/// The type of options that are written in braces after this argument.
template <class Argument>
using OptionsAfter = std::conditional_t<makes_cuts<Argument>, Options, PackOptions>;

}  // namespace quantbin::detail

export namespace quantbin {

// These overloads are chosen only when a call is wrong, to say why. `A` and `B` stand for whichever of the
// communicator, the cuts and the options it has.

template <DevicePolicy P, class S, class A = Options, class B = detail::OptionsAfter<A>>
  requires detail::UnfitSource<S, P, detail::makes_cuts<A, B>>
Ellpack<P> quantize(const P&, S&&, const A& = {}, const B& = {}, const PackOptions& = {}) {
  detail::refuse_source<S, P, detail::makes_cuts<A, B>>();
}

template <class S, class A = Options, class B = detail::OptionsAfter<A>>
  requires detail::UnfitSource<S, Host, detail::makes_cuts<A, B>>
Ellpack<Host> quantize(S&&, const A& = {}, const B& = {}, const PackOptions& = {}) {
  detail::refuse_source<S, Host, detail::makes_cuts<A, B>>();
}

template <DevicePolicy P, class S, class A = Options, class B = detail::OptionsAfter<A>>
  requires detail::UnfitSource<S, P, detail::makes_cuts<A, B>>
QuantizedMatrix<P> quantize_matrix(const P&, S&&, const A& = {}, const B& = {}, const PackOptions& = {}) {
  detail::refuse_source<S, P, detail::makes_cuts<A, B>>();
}

template <class S, class A = Options, class B = detail::OptionsAfter<A>>
  requires detail::UnfitSource<S, Host, detail::makes_cuts<A, B>>
QuantizedMatrix<Host> quantize_matrix(S&&, const A& = {}, const B& = {}, const PackOptions& = {}) {
  detail::refuse_source<S, Host, detail::makes_cuts<A, B>>();
}

template <DevicePolicy P, class S, class A = Options, class B = detail::OptionsAfter<A>>
  requires detail::UnfitSource<S, P, detail::makes_cuts<A, B>>
PagedQuantizedMatrix quantize_paged(const P&, S&&, const StoreOptions&, const A& = {}, const B& = {},
                                    const PackOptions& = {}) {
  detail::refuse_source<S, P, detail::makes_cuts<A, B>>();
}

template <class S, class A = Options, class B = detail::OptionsAfter<A>>
  requires detail::UnfitSource<S, Host, detail::makes_cuts<A, B>>
PagedQuantizedMatrix quantize_paged(S&&, const StoreOptions&, const A& = {}, const B& = {}, const PackOptions& = {}) {
  detail::refuse_source<S, Host, detail::makes_cuts<A, B>>();
}

template <SketchPolicy P, detail::UnfitSource<P, false> S>
Sketch<P> sketch(const P&, S&&, const Options& = {}) {
  detail::refuse_source<S, P, false>();
}

template <detail::UnfitSource<Host, false> S>
Sketch<Host> sketch(S&&, const Options& = {}) {
  detail::refuse_source<S, Host, false>();
}

}  // namespace quantbin
