#include "boundary.hpp"

namespace quantbin::capi {
namespace {

template <class T>
std::vector<T> copy_of(const T* first, std::uint64_t count, const char* name) {
  const std::span<const T> values = array(first, count, name);
  return {values.begin(), values.end()};
}

}  // namespace

void CallbackWorld::send(int to, std::span<const std::byte> bytes) const {
  check_callback(calls.send(calls.user, to, bytes.data(), bytes.size()), "send");
}

void CallbackWorld::receive(int from, std::span<std::byte> bytes) const {
  check_callback(calls.receive(calls.user, from, bytes.data(), bytes.size()), "receive");
}

Settings::Settings(const qb_options* given) : given_(read_options(given, "options")) {
  if (given_.communicator == nullptr) return;
  world_ = CallbackWorld{read_struct(given_.communicator, "communicator")};
  required(world_->calls.send, "send");
  required(world_->calls.receive, "receive");
}

AnyPolicy Settings::policy() const {
  if (given_.device == QB_HOST) return given_.threads == 0 ? Host() : Host::with_threads(given_.threads);
  if (given_.device != QB_CUDA) {
    throw UsageError(detail::message("device is {}; it must be QB_HOST or QB_CUDA", given_.device));
  }
#ifdef QUANTBIN_C_CUDA
  return Cuda(static_cast<Stream>(given_.stream));
#else
  throw DeviceError("this quantbin was built without CUDA");
#endif
}

Options Settings::options() const {
  Options result{.absent = given_.absent_is_zero != 0 ? Absent::zero : Absent::missing,
                 .categorical = copy_of(given_.categorical, given_.categorical_count, "categorical"),
                 .group_weights = copy_of(given_.group_weights, given_.group_weight_count, "group_weights"),
                 .exact = given_.exact != 0,
                 .control = control()};
  if (given_.max_bin != 0) result.max_bin = given_.max_bin;
  if (given_.max_error != 0) result.max_error = given_.max_error < 0 ? 0 : given_.max_error;
  for (std::uint32_t at = 0; at < given_.missing_count; ++at) {
    result.missing.push_back(scalar_at(typed_array(given_.missing, given_.missing_type, at + 1, "missing"), at));
  }
  return result;
}

PackOptions Settings::pack_options() const {
  return {.max_bin = given_.max_bin,
          .unseen = given_.unseen_is_error != 0 ? Unseen::error : Unseen::missing,
          .group_weights = copy_of(given_.group_weights, given_.group_weight_count, "group_weights"),
          .control = control()};
}

const Cuts* Settings::reference() const { return given_.reference == nullptr ? nullptr : &given_.reference->cuts; }

CommunicatorRef Settings::world() const { return world_ ? CommunicatorRef(*world_) : CommunicatorRef::alone(); }

Control Settings::control() const {
  static_assert(QB_STAGE_PACK == static_cast<int>(Stage::pack));
  if (given_.progress == nullptr) return {};
  const std::stop_source stop;
  const auto report = [stop, call = given_.progress, user = given_.progress_user](const Progress& now) {
    if (call(user, static_cast<std::int32_t>(now.stage), now.rows_done, now.rows_total) == 0) return;
    std::stop_source(stop).request_stop();
  };
  return {.stop = stop.get_token(), .progress = report};
}

}  // namespace quantbin::capi

int32_t qb_device_count() {
#ifdef QUANTBIN_C_CUDA
  return quantbin::cuda_device_count();
#else
  return 0;
#endif
}
