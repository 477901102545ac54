#pragma once

// What the C functions share. The last header of each file: it ends in imports.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <exception>
#include <memory>
#include <mutex>
#include <optional>
#include <quantbin/api/arrow_batches.hpp>
#include <quantbin/api/batch.hpp>
#include <quantbin/api/cuts_view.hpp>
#include <quantbin/api/error.hpp>
#include <quantbin/api/function_ref.hpp>
#include <quantbin/api/message.hpp>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "quantbin.h"

import quantbin;

#ifdef QUANTBIN_C_CUDA
import quantbin.cuda;
#endif

namespace quantbin::capi {

/// One of the policies that this build has, or something made with one.
#ifdef QUANTBIN_C_CUDA
using AnyPolicy = std::variant<Host, Cuda>;
using AnyMatrix = std::variant<QuantizedMatrix<Host>, QuantizedMatrix<Cuda>>;
using AnySketch = std::variant<Sketch<Host>, Sketch<Cuda>>;
#else
using AnyPolicy = std::variant<Host>;
using AnyMatrix = std::variant<QuantizedMatrix<Host>>;
using AnySketch = std::variant<Sketch<Host>>;
#endif

struct CallbackError : Error {
  using Error::Error;
};

/// Turns whatever `work` throws into a status and this thread's message.
qb_status guard(detail::FunctionRef<void()> work) noexcept;

/// Throws `CallbackError` unless the result is 0.
void check_callback(int result, const char* name);

template <class T>
T& required(T* pointer, const char* name) {
  if (pointer == nullptr) throw UsageError(detail::message("{} is null", name));
  return *pointer;
}

template <class T>
std::span<const T> array(const T* first, std::uint64_t count, const char* name) {
  return {count == 0 ? first : &required(first, name), count};
}

/// Throws `UsageError` unless the struct is of this version's header.
void check_size(std::size_t given, std::size_t ours, const char* name);

template <class T>
const T& read_struct(const T* given, const char* name) {
  check_size(required(given, name).struct_size, sizeof(T), name);
  return *given;
}

/// Null means all defaults.
template <class T>
T read_options(const T* given, const char* name) {
  return given == nullptr ? T{} : read_struct(given, name);
}

template <class T>
void write_struct(T* wanted, const T& ours) {
  check_size(required(wanted, "out").struct_size, sizeof(T), "out");
  *wanted = ours;
  wanted->struct_size = sizeof(T);
}

/// Sets `*out` to a new handle, or to null if `make` throws.
template <class Handle, class Make>
qb_status create(Handle** out, const Make& make) noexcept {
  return guard([&] {
    required(out, "out") = nullptr;
    *out = new Handle{make()};  // NOLINT(bugprone-unhandled-exception-at-new): guard catches it.
  });
}

/// Contiguous elements.
ArrayView typed_array(const void* values, qb_type type, std::uint64_t count, const char* name);
Scalar scalar_at(const ArrayView& values, std::uint64_t index);
std::vector<std::string> copy_strings(const char* const* strings, std::uint64_t count, const char* name);

std::vector<FeatureOptions> feature_options(const qb_feature_options* first, std::uint32_t count);

/// Reads as many formats as this build of the library can.
FileSource open_table(const std::vector<std::string>& paths, const FileOptions& options);

/// Sets `*length`, and fills the caller's buffer unless that is null. `what` names the contents, in the plural.
void hand_over(std::span<const std::byte> contents, void* buffer, std::size_t capacity, std::size_t* length,
               const char* what);

/// A `qb_communicator` as a `Communicator`.
struct CallbackWorld {
  explicit CallbackWorld(const qb_communicator* given);

  qb_communicator calls;

  [[nodiscard]] int rank() const { return calls.rank; }
  [[nodiscard]] int size() const { return calls.size; }
  void send(int to, std::span<const std::byte> bytes) const;
  void receive(int from, std::span<std::byte> bytes) const;
};

/// For work where a batch is, on its stream.
AnyPolicy policy_of(const BatchView& batch);

/// A `qb_options` in the library's terms. Only the constructor's checks come before a collective call.
class Settings {
 public:
  explicit Settings(const qb_options* given);

  [[nodiscard]] AnyPolicy policy() const;
  [[nodiscard]] Options options() const;
  [[nodiscard]] PackOptions pack_options() const;
  [[nodiscard]] const Cuts* reference() const;
  [[nodiscard]] std::uint32_t max_bin() const { return given_.max_bin; }
  [[nodiscard]] bool stable_source() const { return given_.stable_source != 0; }
  [[nodiscard]] bool single_batch() const { return given_.single_batch != 0; }
  [[nodiscard]] CommunicatorRef world() const;
  [[nodiscard]] Control control() const;

  /// For calls that make one pass on one worker. Throws `UsageError` for options that need more.
  [[nodiscard]] Options sketch_options() const;

 private:
  qb_options given_;
  std::optional<CallbackWorld> world_;
};

}  // namespace quantbin::capi

struct qb_batch {
  std::optional<quantbin::BatchLayout> layout;
  quantbin::BatchView described;
  std::vector<quantbin::ColumnView> columns;
  std::vector<std::string> names;
  std::vector<std::vector<std::string>> texts;
  std::vector<std::vector<std::string_view>> dictionaries;
  std::vector<std::size_t> empty_dictionaries;  ///< The columns that have one.
  std::exception_ptr failure;

  [[nodiscard]] const quantbin::BatchView& view() const { return described; }
};

struct qb_cuts {
  explicit qb_cuts(quantbin::Cuts its_cuts);

  quantbin::Cuts cuts;
  std::vector<double> values;
  /// Each is made on its first use, under the lock.
  mutable std::optional<quantbin::Encoder<float>> float_encoder;
  mutable std::optional<quantbin::Encoder<double>> double_encoder;
  mutable std::mutex lock;
};

struct qb_matrix {
  quantbin::capi::AnyMatrix any;
};

struct qb_paged {
  quantbin::PagedQuantizedMatrix table;
  quantbin::capi::AnyPolicy policy;
};

namespace quantbin::capi {

/// A `qb_source` as a `BatchSource`. One with no `reset` must be read only once.
class CallbackSource {
 public:
  explicit CallbackSource(const qb_source* source) : calls_(read_struct(source, "source")) {}

  [[nodiscard]] bool replayable() const { return calls_.reset != nullptr; }
  void reset() const;
  const qb_batch* next();

  /// For a source that is said to have one batch. It lasts until the next callback. Null for a `qb_table`, whose
  /// batches the caller cannot know.
  const qb_batch* only_batch();

  // Those of the `qb_table` that the source came from, if it did.
  [[nodiscard]] Options complete(Options options) const;
  [[nodiscard]] std::vector<LabelInfo> labels() const;

 private:
  [[nodiscard]] bool is_table() const;

  qb_source calls_;
  qb_batch batch_;
};

/// The same as a `StableSource`.
struct StableCallbackSource : CallbackSource {
  static constexpr bool stable = true;
};

}  // namespace quantbin::capi
