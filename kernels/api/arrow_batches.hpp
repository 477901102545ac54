#pragma once

// How Arrow's record batches reach the library, from memory or from a decoder of Parquet or Feather: through Arrow's C
// interfaces, whose specification fixes the layout of these structs. Not part of the API.

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

namespace quantbin::detail {

struct CSchema {
  const char *format, *name, *metadata;
  std::int64_t flags, n_children;
  CSchema **children, *dictionary;
  void (*release)(CSchema*);
  void* private_data;
};

struct CArray {
  std::int64_t length, null_count, offset, n_buffers, n_children;
  const void** buffers;
  CArray **children, *dictionary;
  void (*release)(CArray*);
  void* private_data;
};

struct CStream {
  int (*get_schema)(CStream*, CSchema*);
  int (*get_next)(CStream*, CArray*);
  const char* (*get_last_error)(CStream*);
  void (*release)(CStream*);
  void* private_data;
};

/// Calls one of those callbacks. The interface has each side declare the structs for itself, so the callback's type
/// names other structs than ours, which Clang's checks of indirect calls would take for a fault.
template <class Result, class... Structs>
#ifdef __clang__
[[clang::no_sanitize("function", "cfi-icall")]]
#endif
Result call_producer(Result (*callback)(Structs*...), Structs*... arguments) {
  return callback(arguments...);
}

/// An empty struct for a producer to fill in. It is released with the last pointer to it.
template <class T>
std::shared_ptr<T> new_released() {
  return {new T{}, [](T* value) {
            if (value->release != nullptr) call_producer(value->release, value);
            delete value;
          }};
}

struct ArrowData {
  std::shared_ptr<const CSchema> schema{};
  std::shared_ptr<const CArray> array{};
};

class ArrowBatches {
 public:
  ArrowBatches() = default;
  ArrowBatches(const ArrowBatches&) = delete;
  ArrowBatches& operator=(const ArrowBatches&) = delete;
  virtual ~ArrowBatches() = default;

  /// A file starts again, with only these columns and about `bytes` in a batch. A stream cannot: it returns false, and
  /// goes on with all of them.
  virtual bool select(std::span<const std::size_t> /*positions*/, std::size_t /*bytes*/) { return false; }

  /// It has no array at the end.
  virtual ArrowData next() = 0;

  /// How far into the file on disk the reading is.
  [[nodiscard]] virtual std::uint64_t position() const { return 0; }

  std::shared_ptr<const CSchema> schema;  ///< Of the whole table.
};

}  // namespace quantbin::detail
