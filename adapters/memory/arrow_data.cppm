/// Arrow's C data and stream interfaces. Their structs are matched by their members and never declared here,
/// so the caller's own declarations serve, from whichever header.
export module quantbin.adapters:arrow_data;

import quantbin.base;
import :shared_batch;

export namespace quantbin {

template <class T>
concept ArrowCSchema = requires(T& schema) {
  { schema.format } -> std::convertible_to<const char*>;
  { schema.children[0] } -> std::convertible_to<T*>;
  schema.release(&schema);
};

template <class T>
concept ArrowCArray = requires(T& array) {
  { array.buffers[0] } -> std::convertible_to<const void*>;
  { array.children[0] } -> std::convertible_to<T*>;
  array.release(&array);
};

template <class T>
concept ArrowCStream = requires(T& stream) {
  { stream.get_schema(&stream, nullptr) } -> std::same_as<int>;
  { stream.get_next(&stream, nullptr) } -> std::same_as<int>;
  stream.release(&stream);
};

/// What the columns are for, by name. A name that no column has is a `UsageError`.
struct ArrowRoles {
  std::vector<std::string> features{};  ///< Empty: every column not named below, and no pandas index.
  std::vector<std::string> ignore{};
  std::vector<std::string> labels{};
  std::string weight{};
  std::string group{};
  std::vector<std::string> keep{};  ///< Not features, unless listed there; `quantize_paged` stores them.
  /// Decimals that are read as their digits, which are categories. Kept columns always are.
  std::vector<std::string> text{};
};

/// The columns that hold a pandas frame's index, according to the metadata of its Arrow schema, which may be null.
[[nodiscard]] std::vector<std::string> pandas_index_columns(const char* metadata);

namespace detail {

/// An `ArrowArray` with its `ArrowSchema`. The buffers are borrowed.
struct ArrowNode {
  std::string format{};
  std::string name{};
  std::int64_t length = 0;
  std::int64_t null_count = 0;
  std::int64_t offset = 0;
  bool ordered = false;            ///< Of its dictionary.
  const char* metadata = nullptr;  ///< As the schema has it.
  std::vector<const void*> buffers{};
  std::vector<ArrowNode> children{};    ///< Of the top node, and of its lists.
  std::vector<ArrowNode> dictionary{};  ///< None or one.

  /// Of fixed size.
  [[nodiscard]] bool is_list() const { return format.starts_with("+w:"); }
};

[[noreturn]] void throw_malformed_arrow(const char* column, const char* fault);
[[noreturn]] void throw_arrow_stream_error(int code, const char* text);

/// The result keeps `owner` alive. Messages count rows from `first_row`.
SharedBatch import_arrow(const ArrowNode& table, const ArrowRoles& roles, std::uint64_t first_row,
                         std::shared_ptr<const void> owner);

template <ArrowCSchema Schema, ArrowCArray Array>
ArrowNode arrow_node(const Schema* schema, const Array* array, int depth = 0) {
  if (schema == nullptr || array == nullptr) throw_malformed_arrow(nullptr, "a child is a null pointer");
  if (schema->release == nullptr || array->release == nullptr) throw_malformed_arrow(nullptr, "it has been released");
  const char* name = schema->name == nullptr ? "" : schema->name;
  if (schema->format == nullptr) throw_malformed_arrow(name, "it has no format");
  if (schema->n_children != array->n_children || (schema->dictionary == nullptr) != (array->dictionary == nullptr)) {
    throw_malformed_arrow(name, "the array does not match its schema");
  }
  if ((array->n_buffers > 0 && array->buffers == nullptr) ||
      (array->n_children > 0 && (array->children == nullptr || schema->children == nullptr))) {
    throw_malformed_arrow(name, "its list of buffers or children is a null pointer");
  }
  ArrowNode node{schema->format,  name, array->length, array->null_count, array->offset, (schema->flags & 1) != 0,
                 schema->metadata};
  for (std::int64_t i = 0; i < array->n_buffers; ++i) node.buffers.push_back(array->buffers[i]);
  for (std::int64_t i = 0; (depth == 0 || (depth == 1 && node.is_list())) && i < array->n_children; ++i) {
    node.children.push_back(arrow_node<Schema, Array>(schema->children[i], array->children[i], depth + 1));
  }
  if (schema->dictionary != nullptr && depth < 4) {
    node.dictionary.push_back(arrow_node<Schema, Array>(schema->dictionary, array->dictionary, depth + 1));
  }
  return node;
}

/// A struct that a producer filled in, and that we must release.
template <class T>
struct ArrowOwner {
  ArrowOwner() = default;
  ArrowOwner(const ArrowOwner&) = delete;
  ArrowOwner& operator=(const ArrowOwner&) = delete;

  ~ArrowOwner() {
    if (value.release != nullptr) value.release(&value);
  }

  T value{};
};

}  // namespace detail

/// A record batch (a struct array) or one column, in host memory. It is borrowed, and never released.
/// Numbers are read in place. Dates, times, timestamps and durations become nanoseconds, as they do from files.
/// A column `v` of lists of fixed size is the features `v[0]`, `v[1]` and so on.
template <ArrowCSchema Schema, ArrowCArray Array>
[[nodiscard]] SharedBatch from_arrow(const Schema& schema, const Array& array, const ArrowRoles& roles = {}) {
  return detail::import_arrow(detail::arrow_node(&schema, &array), roles, 0, nullptr);
}

/// A single-pass source over a borrowed stream. It releases each array with the last copy of its batch, and leaves
/// the stream itself to the caller. A failure of the stream is an `IoError` with the producer's message.
template <ArrowCStream Source>
class ArrowStreamReader {
 public:
  explicit ArrowStreamReader(Source& stream, ArrowRoles roles = {}) : stream_(&stream), roles_(std::move(roles)) {}

  std::optional<SharedBatch> next() {
    if (stream_->release == nullptr) detail::throw_malformed_arrow(nullptr, "the stream has been released");
    const auto schema = fetch(stream_->get_schema);
    const auto array = fetch(stream_->get_next);
    if (array->value.release == nullptr) return std::nullopt;
    SharedBatch batch = detail::import_arrow(detail::arrow_node(&schema->value, &array->value), roles_, rows_, array);
    rows_ += batch.view().rows;
    return batch;
  }

 private:
  template <class T>
  std::shared_ptr<detail::ArrowOwner<T>> fetch(int (*get)(Source*, T*)) {
    auto out = detail::new_shared<detail::ArrowOwner<T>>();
    if (const int code = get(stream_, &out->value); code != 0) {
      out->value.release = nullptr;
      detail::throw_arrow_stream_error(code, stream_->get_last_error(stream_));
    }
    return out;
  }

  Source* stream_;
  ArrowRoles roles_;
  std::uint64_t rows_ = 0;
};

template <ArrowCStream Source>
[[nodiscard]] ArrowStreamReader<Source> from_arrow(Source& stream, ArrowRoles roles = {}) {
  return ArrowStreamReader<Source>(stream, std::move(roles));
}

}  // namespace quantbin
