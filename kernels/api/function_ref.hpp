#pragma once

#include <concepts>
#include <memory>
#include <type_traits>
#include <utility>

namespace quantbin::detail {

template <class Signature>
class FunctionRef;

/// A borrowed callable: how thin templates hand a loop body to compiled code without allocating.
template <class Result, class... Args>
class FunctionRef<Result(Args...)> {
 public:
  template <class F>
    requires(!std::same_as<std::remove_cvref_t<F>, FunctionRef> && std::is_invocable_r_v<Result, const F&, Args...>)
  FunctionRef(const F& function)  // NOLINT(google-explicit-constructor)
      : function_(std::addressof(function)), call_(&invoke<F>) {}

  Result operator()(Args... args) const { return call_(function_, std::forward<Args>(args)...); }

 private:
  template <class F>
  static Result invoke(const void* function, Args... args) {
    return static_cast<Result>((*static_cast<const F*>(function))(std::forward<Args>(args)...));
  }

  const void* function_;
  Result (*call_)(const void*, Args...);
};

}  // namespace quantbin::detail
