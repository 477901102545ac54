module quantbin.files:batch_cache;

import quantbin.base;
import quantbin.store;

namespace quantbin::detail::files {

/// Keeps one pass's batches in a scratch file that has no name, so that later passes need not decode them. The
/// system holds the file in whatever memory is spare. A table beyond the limit, or the disk's room, is not kept.
class BatchCache {
 public:
  /// A `limit` of 0 bytes keeps nothing. An empty `folder` is the system's.
  BatchCache(std::uint64_t limit, std::string folder) : limit_(limit), folder_(std::move(folder)) {}

  /// Starts a pass, and forgets one that was not finished.
  void rewind();

  /// Takes a batch of columns or sparse rows, whose text has dictionaries, and whose names outlive the cache.
  /// `position` is how far the reading has come with it.
  void write(const BatchView& batch, std::uint64_t position);
  void finish(std::uint64_t position);
  void give_up();

  /// Whether a whole pass has been kept. Only then may it be read.
  [[nodiscard]] bool complete() const { return complete_; }

  /// Valid until the next call. Throws `IoError` if the scratch file fails.
  std::optional<BatchView> read();
  [[nodiscard]] std::uint64_t position() const { return position_; }

 private:
  struct Entry {
    BatchView batch;  ///< Its pointers are stale, but for the names.
    std::uint64_t position = 0;
  };

  void put_batch(const BatchView& batch);
  void put(const void* data, std::size_t size);
  void put(const ArrayView& array);
  void get(void* data, std::size_t size);
  std::byte* get(std::size_t size);
  void get(ArrayView& array);

  /// Memory that lasts until the next `read`.
  std::byte* room(std::size_t size);

  std::uint64_t limit_;
  std::string folder_;
  std::optional<File> file_;
  std::uint64_t offset_ = 0;
  bool complete_ = false;
  std::vector<Entry> entries_;
  std::size_t next_ = 0;
  std::uint64_t position_ = 0;
  std::uint64_t end_position_ = 0;
  std::vector<std::vector<std::byte>> buffers_;
  std::size_t buffers_used_ = 0;
  std::vector<std::byte> narrowed_;
  std::vector<ColumnView> columns_;
  std::vector<std::vector<std::string_view>> dictionaries_;
};

}  // namespace quantbin::detail::files
