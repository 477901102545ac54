module;
#include <utility>

export module quantbin.stages:all_reduce;

import quantbin.workers;
import :misfit;

export namespace quantbin {

class AllReduceStage : public detail::PipeStage {
 public:
  explicit AllReduceStage(CommunicatorRef world) : world_(world) {}

  /// An lvalue sketch is changed in place and passed on by reference; an rvalue is passed on by value.
  template <class Input>
  friend Input operator|(Input&& input, const AllReduceStage& stage) {
    if constexpr (constexpr detail::Misfit cause = detail::sketch_misfit<Input>(); cause != detail::Misfit::none) {
      detail::refuse_misfit<cause>();
    } else {
      quantbin::all_reduce(input, stage.world_);
      return std::forward<Input>(input);
    }
  }

 private:
  CommunicatorRef world_;
};

/// This worker's `Sketch` to that of all workers' rows. It is collective, and borrows the communicator.
[[nodiscard]] inline AllReduceStage all_reduce(CommunicatorRef world) { return AllReduceStage(world); }

}  // namespace quantbin
