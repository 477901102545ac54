#include "boundary.hpp"

namespace quantbin::capi {
namespace {

template <class T>
std::vector<T> copy_of(const T* first, std::uint64_t count, const char* name) {
  const std::span<const T> values = array(first, count, name);
  return {values.begin(), values.end()};
}

std::vector<Scalar> scalars(const void* values, qb_type type, std::uint32_t count, const char* name) {
  std::vector<Scalar> copies;
  copies.reserve(count);
  for (std::uint32_t at = 0; at < count; ++at) copies.push_back(scalar_at(typed_array(values, type, count, name), at));
  return copies;
}

AnyPolicy cuda_on([[maybe_unused]] Stream stream) {
#ifdef QUANTBIN_C_CUDA
  return Cuda(stream);
#else
  throw DeviceError("this quantbin was built without CUDA");
#endif
}

}  // namespace

std::vector<FeatureOptions> feature_options(const qb_feature_options* first, std::uint32_t count) {
  std::vector<FeatureOptions> all;
  for (const qb_feature_options& own : array(first, count, "per_feature")) {
    read_struct(&own, "per_feature");
    all.push_back({own.feature, own.max_bin, scalars(own.forced_cuts, own.type, own.forced_cut_count, "forced_cuts"),
                   scalars(own.special, own.type, own.special_count, "special"),
                   scalars(own.missing, own.type, own.missing_count, "missing"), own.max_categories,
                   copy_strings(own.special_words, own.special_word_count, "special_words"),
                   copy_strings(own.missing_words, own.missing_word_count, "missing_words")});
  }
  return all;
}

CallbackWorld::CallbackWorld(const qb_communicator* given) : calls(read_struct(given, "communicator")) {
  required(calls.send, "send");
  required(calls.receive, "receive");
}

void CallbackWorld::send(int to, std::span<const std::byte> bytes) const {
  check_callback(calls.send(calls.user, to, bytes.data(), bytes.size()), "send");
}

void CallbackWorld::receive(int from, std::span<std::byte> bytes) const {
  check_callback(calls.receive(calls.user, from, bytes.data(), bytes.size()), "receive");
}

Settings::Settings(const qb_options* given) : given_(read_options(given, "options")) {
  if (given_.communicator != nullptr) world_.emplace(given_.communicator);
}

AnyPolicy policy_of(const BatchView& batch) {
  return batch.space == MemorySpace::host ? Host() : cuda_on(batch.stream);
}

AnyPolicy Settings::policy() const {
  if (given_.device == QB_HOST) return given_.threads == 0 ? Host() : Host::with_threads(given_.threads);
  if (given_.device != QB_CUDA) {
    throw UsageError(detail::message("device is {}; it must be QB_HOST or QB_CUDA", given_.device));
  }
  return cuda_on(static_cast<Stream>(given_.stream));
}

Options Settings::options() const {
  if (reference() != nullptr &&
      (given_.exact != 0 || given_.max_error != 0 || given_.per_feature_count != 0 || given_.max_categories != 0)) {
    throw UsageError(
        "exact, max_error, per_feature and max_categories make cuts, and a reference brings its own; leave them 0");
  }
  Options result{.missing = scalars(given_.missing, given_.missing_type, given_.missing_count, "missing"),
                 .absent = given_.absent_is_zero != 0 ? Absent::zero : Absent::missing,
                 .categorical = copy_of(given_.categorical, given_.categorical_count, "categorical"),
                 .per_feature = feature_options(given_.per_feature, given_.per_feature_count),
                 .group_weights = copy_of(given_.group_weights, given_.group_weight_count, "group_weights"),
                 .exact = given_.exact != 0,
                 .control = control(),
                 .max_categories = given_.max_categories};
  if (given_.max_bin != 0) result.max_bin = given_.max_bin;
  if (given_.max_error != 0) result.max_error = given_.max_error < 0 ? 0 : given_.max_error;
  return result;
}

Options Settings::sketch_options() const {
  if (given_.exact != 0 || given_.reference != nullptr || world_)
    throw UsageError("this call takes none of exact, reference and communicator");
  return options();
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
  return {.progress = [call = given_.progress, user = given_.progress_user](const Progress& now) {
    if (call(user, static_cast<std::int32_t>(now.stage), now.rows_done, now.rows_total) == 0) return;
    throw Cancelled("stopped at the caller's request");
  }};
}

}  // namespace quantbin::capi

int32_t qb_device_count() {
#ifdef QUANTBIN_C_CUDA
  return quantbin::cuda_device_count();
#else
  return 0;
#endif
}
