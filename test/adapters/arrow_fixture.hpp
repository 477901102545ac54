#pragma once

// A producer of Arrow C data, with its own declarations of the structs, as a user's program would have.

#include <cstdint>
#include <deque>
#include <memory>
#include <string>
#include <utility>
#include <vector>

struct ArrowSchema {
  const char *format, *name, *metadata;
  std::int64_t flags, n_children;
  ArrowSchema **children, *dictionary;
  void (*release)(ArrowSchema*);
  void* private_data;
};

struct ArrowArray {
  std::int64_t length, null_count, offset, n_buffers, n_children;
  const void** buffers;
  ArrowArray **children, *dictionary;
  void (*release)(ArrowArray*);
  void* private_data;
};

struct ArrowArrayStream {
  int (*get_schema)(ArrowArrayStream*, ArrowSchema*);
  int (*get_next)(ArrowArrayStream*, ArrowArray*);
  const char* (*get_last_error)(ArrowArrayStream*);
  void (*release)(ArrowArrayStream*);
  void* private_data;
};

namespace fixture {

struct Node {
  ArrowSchema schema{};
  ArrowArray array{};
};

/// Owns all that it makes. `outstanding` counts the structs that its stream has lent and not had back.
class Producer {
 public:
  int outstanding = 0;

  template <class T>
  T* keep(std::vector<T> values) {
    const auto kept = std::make_shared<std::vector<T>>(std::move(values));
    owned_.push_back(kept);
    return kept->data();
  }

  /// "101" is a bitmap whose second bit is clear; "" is a null pointer.
  const void* bits(const std::string& pattern) {
    std::vector<std::uint8_t> bytes((pattern.size() + 7) / 8);
    for (std::size_t i = 0; i < pattern.size(); ++i) {
      if (pattern[i] == '1') bytes[i / 8] |= static_cast<std::uint8_t>(1U << (i % 8));
    }
    return pattern.empty() ? nullptr : keep(bytes);
  }

  Node& node(const char* format, const char* name, std::size_t length, const std::vector<const void*>& buffers) {
    Node& made = nodes_.emplace_back();
    made.schema = {format, name, nullptr, 0, 0, nullptr, nullptr, release<ArrowSchema>, this};
    made.array.length = static_cast<std::int64_t>(length);
    made.array.null_count = -1;
    made.array.n_buffers = static_cast<std::int64_t>(buffers.size());
    made.array.buffers = keep(buffers);
    made.array.release = release<ArrowArray>;
    made.array.private_data = this;
    return made;
  }

  template <class T>
  Node& numbers(const char* format, const char* name, const std::vector<T>& values, const std::string& valid = "") {
    return node(format, name, values.size(), {bits(valid), keep(values)});
  }

  template <class Offset = std::int32_t>
  Node& strings(const char* name, const std::vector<std::string>& values, const std::string& valid = "") {
    std::vector<Offset> offsets{0};
    std::vector<char> text;
    for (const std::string& value : values) {
      text.insert(text.end(), value.begin(), value.end());
      offsets.push_back(static_cast<Offset>(text.size()));
    }
    return node(sizeof(Offset) == 4 ? "u" : "U", name, values.size(), {bits(valid), keep(offsets), keep(text)});
  }

  static Node& coded(Node& codes, Node& dictionary) {
    codes.schema.dictionary = &dictionary.schema;
    codes.array.dictionary = &dictionary.array;
    return codes;
  }

  Node& table(const std::vector<Node*>& columns, const std::string& valid = "") {
    Node& made = node("+s", "", static_cast<std::size_t>(columns.front()->array.length), {bits(valid)});
    made.schema.n_children = made.array.n_children = static_cast<std::int64_t>(columns.size());
    made.schema.children = keep(std::vector<ArrowSchema*>(columns.size()));
    made.array.children = keep(std::vector<ArrowArray*>(columns.size()));
    for (std::size_t i = 0; i < columns.size(); ++i) {
      made.schema.children[i] = &columns[i]->schema;
      made.array.children[i] = &columns[i]->array;
    }
    return made;
  }

  static Node slice(Node whole, std::size_t first, std::size_t rows) {
    whole.array.offset += static_cast<std::int64_t>(first);
    whole.array.length = static_cast<std::int64_t>(rows);
    return whole;
  }

  /// After its batches the stream ends, or fails with `error` if that is not 0.
  ArrowArrayStream stream(const std::vector<Node>& batches, int error = 0) {
    schema_ = batches.front().schema;
    waiting_.assign(batches.begin(), batches.end());
    error_ = error;
    return {get_schema, get_next, [](ArrowArrayStream*) { return "the disk is on fire"; }, release<ArrowArrayStream>,
            this};
  }

 private:
  template <class T>
  static void release(T* released) {
    --static_cast<Producer*>(released->private_data)->outstanding;
    released->release = nullptr;
  }

  static int get_schema(ArrowArrayStream* stream, ArrowSchema* out) {
    Producer& self = *static_cast<Producer*>(stream->private_data);
    *out = self.schema_;
    ++self.outstanding;
    return 0;
  }

  static int get_next(ArrowArrayStream* stream, ArrowArray* out) {
    Producer& self = *static_cast<Producer*>(stream->private_data);
    out->release = nullptr;
    if (self.waiting_.empty()) return self.error_;
    *out = self.waiting_.front().array;
    self.waiting_.pop_front();
    ++self.outstanding;
    return 0;
  }

  std::vector<std::shared_ptr<void>> owned_;
  std::deque<Node> nodes_;
  std::deque<Node> waiting_;
  ArrowSchema schema_{};
  int error_ = 0;
};

}  // namespace fixture
