module;
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <quantbin/api/source.hpp>
#include <ranges>
#include <type_traits>
#include <utility>

/// Works out why something cannot enter a stage. A failed concept would bury the cause in pages of candidates.
export module quantbin.stages:misfit;

import quantbin.core;
import quantbin.sketch;
import quantbin.cuts;

export namespace quantbin::detail {

enum class Misfit : std::uint8_t {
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

template <Misfit Cause>
[[noreturn]] void refuse_misfit() {
  using enum Misfit;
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
consteval Misfit batch_misfit(Misfit otherwise) {
  if constexpr (requires(const B& batch) { batch.view(); }) {
    return Misfit::not_a_view;
  } else if constexpr (requires(B& batch) { batch.view(); }) {
    return Misfit::non_const_batch;
  } else if constexpr (!requires(B& batch, std::size_t at) { batch(at, at); }) {
    return otherwise;
  } else if constexpr (!Quantizable<CellType<std::invoke_result_t<B&, std::size_t, std::size_t>>>) {
    return Misfit::no_ordering;
  } else if constexpr (requires(B& batch) { std::uint64_t(batch.rows()) * std::uint64_t(batch.cols()); }) {
    return Misfit::non_const_batch;
  } else {
    return Misfit::no_shape;
  }
}

/// What keeps `S` from being a source for the policy, in one pass or in several.
template <class S, class P, bool Replayed>
consteval Misfit source_misfit() {
  using Plain = std::remove_cvref_t<S>;
  if constexpr (BatchSource<S>) {
    if (DeviceSource<S> && P::space == MemorySpace::host) return Misfit::device_memory;
    return Replayed && !ReplayableSource<S> ? Misfit::single_pass : Misfit::none;
  } else if constexpr (is_sketch<Plain>) {
    return Misfit::sketch_for_source;
  } else if constexpr (std::same_as<Plain, Cuts>) {
    return Misfit::cuts_for_source;
  } else if constexpr (std::derived_from<Plain, PipeStage>) {
    return Misfit::stage_for_source;
  } else if constexpr (requires(Plain& page) { page.cuts(); }) {
    return Misfit::page_for_source;
  } else if constexpr (BatchSource<Plain>) {
    return Misfit::const_reader;
  } else if constexpr (requires(Plain& reader) { *reader.next(); }) {
    return batch_misfit<std::remove_cvref_t<decltype(*std::declval<Plain&>().next())>>(Misfit::next_result);
  } else if constexpr (requires(Plain& reader) { reader.next(); }) {
    return Misfit::next_result;
  } else if constexpr (std::ranges::input_range<S&>) {
    return batch_misfit<std::ranges::range_value_t<S&>>(Misfit::range_element);
  } else {
    return batch_misfit<Plain>(Misfit::not_a_source);
  }
}

template <class T>
consteval Misfit sketch_misfit() {
  if (!is_sketch<std::remove_cvref_t<T>>) return Misfit::not_a_sketch;
  return std::is_const_v<std::remove_reference_t<T>> ? Misfit::const_sketch : Misfit::none;
}

}  // namespace quantbin::detail
