module;
#include <utility>

export module quantbin.stages:all_reduce;

import quantbin.workers;
import :misfit;

export namespace quantbin {
namespace detail {

class AllReduceStage : public PipeStage {
 public:
  explicit AllReduceStage(CommunicatorRef world) : world_(world) {}

  /// An lvalue sketch is changed in place and passed on by reference; an rvalue is passed on by value.
  template <class Input>
  friend Input operator|(Input&& input, const AllReduceStage& stage) {
    if constexpr (constexpr Misfit cause = sketch_misfit<Input>(); cause != Misfit::none) {
      refuse_misfit<cause>();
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

}  // namespace quantbin
