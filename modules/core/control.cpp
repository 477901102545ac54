module;
#include <array>
#include <chrono>
#include <quantbin/api/error.hpp>

module quantbin.core;

namespace quantbin::detail {
namespace {

double now() { return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count(); }

void throw_if_stopped(const Control& control) {
  if (control.stop.stop_requested()) throw Cancelled("stopped at the caller's request");
}

}  // namespace

Monitor::Monitor(const Control& control, Stage stage, std::uint64_t rows_total)
    : control_(&control), progress_{stage, 0, rows_total}, start_seconds_(now()) {
  throw_if_stopped(control);
}

Monitor::~Monitor() {
  if (control_->times == nullptr) return;
  constexpr std::array fields{&StageTimes::sketch, &StageTimes::reduce, &StageTimes::cuts, &StageTimes::refine,
                              &StageTimes::pack};
  control_->times->*fields[static_cast<std::size_t>(progress_.stage)] += now() - start_seconds_;
}

void Monitor::advance(std::uint64_t rows) {
  progress_.rows_done += rows;
  if (control_->progress) control_->progress(progress_);
  throw_if_stopped(*control_);
}

}  // namespace quantbin::detail
