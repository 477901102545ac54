/// Arrow's C data and stream interfaces. Their structs are matched by their members, so the caller's own
/// declarations serve, from whichever header.
export module quantbin.frames;

import quantbin.base;
import quantbin.core;
import quantbin.adapters;
import quantbin.files;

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

/// What the columns are for, as in `FileOptions`.
struct ArrowRoles {
  std::vector<std::string> features{};
  std::vector<std::string> ignore{};
  std::vector<std::string> labels{};
  std::string weight{};
  std::string group{};
  std::vector<std::string> keep{};
};

namespace detail::files {

/// The one importer of Arrow data. `path` is empty for a table in memory.
std::unique_ptr<Input> open_arrow(std::unique_ptr<ArrowBatches> batches, const std::string& path,
                                  const FileOptions& options);

/// Borrows an `ArrowArrayStream`.
std::unique_ptr<ArrowBatches> stream_batches(void* stream);

/// Borrows an `ArrowSchema` and an `ArrowArray`, which `owner` may keep alive.
std::unique_ptr<ArrowBatches> one_batch(const void* schema, const void* array, std::shared_ptr<const void> owner = {});

/// Arrow data in memory, under a plan.
class ArrowReader {
 public:
  ArrowReader(std::unique_ptr<ArrowBatches> batches, const FileOptions& options);
  ArrowReader(std::unique_ptr<ArrowBatches> batches, const ArrowRoles& roles);

  std::optional<SharedBatch> next();

  /// All the batches. Only so can the classes of a label be found.
  std::vector<SharedBatch> rest();

  [[nodiscard]] const PlannedTable& planned() const { return *planned_; }

 private:
  std::shared_ptr<PlannedTable> planned_;
  std::shared_ptr<Input> input_;
  std::vector<ColumnRequest> requests_;
};

}  // namespace detail::files

/// A record batch (a struct array) or one column, in host memory. It is borrowed, and never released.
/// Numbers are read in place. Dates, times, timestamps and durations become nanoseconds, as they do from files.
/// A column `v` of lists of one length is the features `v[0]`, `v[1]` and so on.
template <ArrowCSchema Schema, ArrowCArray Array>
[[nodiscard]] SharedBatch from_arrow(const Schema& schema, const Array& array, const ArrowRoles& roles = {}) {
  return detail::files::ArrowReader(detail::files::one_batch(&schema, &array), roles).next().value();
}

/// A single-pass source over a borrowed stream. It releases each array with the last copy of its batch, and leaves
/// the stream itself to the caller. A failure of the stream is an `IoError` with the producer's message.
template <ArrowCStream Source>
class ArrowStreamReader {
 public:
  explicit ArrowStreamReader(Source& stream, const ArrowRoles& roles = {})
      : reader_(detail::files::stream_batches(&stream), roles) {}

  std::optional<SharedBatch> next() { return reader_.next(); }

 private:
  detail::files::ArrowReader reader_;
};

template <ArrowCStream Source>
[[nodiscard]] ArrowStreamReader<Source> from_arrow(Source& stream, const ArrowRoles& roles = {}) {
  return ArrowStreamReader<Source>(stream, roles);
}

/// All the batches of a stream, held without a copy, and read as a file of them would be under the same options. Unlike
/// `from_arrow`, it can be read twice, numbers a label of text, and gives cuts that remember how it was read. The
/// stream itself stays the caller's, and may be released at once.
class ArrowTable {
 public:
  static constexpr bool stable = true;

  template <ArrowCStream Source>
  explicit ArrowTable(Source& stream, const FileOptions& options = {})
      : reader_(detail::files::stream_batches(&stream), options), batches_(reader_.rest()) {}

  [[nodiscard]] const SharedBatch* begin() const { return batches_.data(); }
  [[nodiscard]] const SharedBatch* end() const { return batches_.data() + batches_.size(); }

  // As in `FileSource`.
  [[nodiscard]] Options complete(Options options) const { return reader_.planned().complete(std::move(options)); }
  [[nodiscard]] std::vector<LabelInfo> labels() const { return reader_.planned().labels(); }

 private:
  detail::files::ArrowReader reader_;
  std::vector<SharedBatch> batches_;
};

}  // namespace quantbin
