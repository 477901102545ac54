module;
#include <concepts>
#include <quantbin/host/operations.hpp>
#include <type_traits>

/// Overloads that are chosen only when a plain call is wrong, to say why.
export module quantbin.stages:calls;

import quantbin.core;
import quantbin.policies;
import quantbin.sketch;
import quantbin.cuts;
import quantbin.pages;
import :misfit;

export namespace quantbin {
namespace detail {

/// Policies and options are left to the overloads that make stages.
template <class S, class P, bool Replayed>
concept UnfitSource = !DevicePolicy<std::remove_cvref_t<S>> && !std::same_as<std::remove_cvref_t<S>, Options> &&
                      (source_misfit<S, P, Replayed>() != Misfit::none);

}  // namespace detail

template <DevicePolicy P, detail::UnfitSource<P, true> S>
Ellpack<P> quantize(const P& /*policy*/, S&& /*source*/, const Options& /*options*/ = {}) {
  detail::refuse_misfit<detail::source_misfit<S, P, true>()>();
}

template <DevicePolicy P, detail::UnfitSource<P, false> S>
Ellpack<P> quantize(const P& /*policy*/, S&& /*source*/, const Cuts& /*cuts*/, const PackOptions& /*options*/ = {}) {
  detail::refuse_misfit<detail::source_misfit<S, P, false>()>();
}

template <detail::UnfitSource<Host, true> S>
Ellpack<Host> quantize(S&& /*source*/, const Options& /*options*/ = {}) {
  detail::refuse_misfit<detail::source_misfit<S, Host, true>()>();
}

template <detail::UnfitSource<Host, false> S>
Ellpack<Host> quantize(S&& /*source*/, const Cuts& /*cuts*/, const PackOptions& /*options*/ = {}) {
  detail::refuse_misfit<detail::source_misfit<S, Host, false>()>();
}

template <SketchPolicy P, detail::UnfitSource<P, false> S>
Sketch<P> sketch(const P& /*policy*/, S&& /*source*/, const Options& /*options*/ = {}) {
  detail::refuse_misfit<detail::source_misfit<S, P, false>()>();
}

template <detail::UnfitSource<Host, false> S>
Sketch<Host> sketch(S&& /*source*/, const Options& /*options*/ = {}) {
  detail::refuse_misfit<detail::source_misfit<S, Host, false>()>();
}

}  // namespace quantbin
