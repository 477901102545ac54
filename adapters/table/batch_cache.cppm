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
  void rewind() {
    next_ = 0;
    if (!complete_) ends_.resize(1);
  }

  /// Takes what `put_batch` does.
  void write(const BatchView& batch) {
    if (limit_ == 0) return;
    std::uint64_t end = ends_.back();
    const auto append = [&](std::span<const std::byte> bytes) {
      if (end + bytes.size() > limit_) give_up();
      if (file_) file_->write(std::exchange(end, end + bytes.size()), bytes);
    };
    try {
      if (!file_) file_.emplace(File::scratch(folder_));
      const ByteSink sink = append;
      ByteWriter out(&sink);
      put_batch(out, batch, true);
      append(out.bytes());
      ends_.push_back(end);
    } catch (const IoError&) {
      give_up();
    }
  }

  void give_up() {
    limit_ = 0;
    file_.reset();
  }

  void finish() {
    complete_ = file_.has_value() && ends_.size() > 1;
    next_ = ends_.size() - 1;
  }

  /// Whether a whole pass has been kept. Only then may it be read.
  [[nodiscard]] bool complete() const { return complete_; }
  [[nodiscard]] double share_read() const {
    return static_cast<double>(ends_[next_]) / static_cast<double>(ends_.back());
  }

  /// Valid until the next call. Throws `IoError` if the scratch file fails.
  std::optional<BatchView> read(std::span<const std::string> names) {
    if (next_ + 1 == ends_.size()) return std::nullopt;
    bytes_.resize(ends_[next_ + 1] - ends_[next_]);
    file_.value().read(ends_[next_++], bytes_);
    ByteReader in(bytes_);
    BatchView batch = stored_.read(in);
    batch.names = names;
    return batch;
  }

 private:
  std::uint64_t limit_;
  std::string folder_;
  std::optional<File> file_;
  std::vector<std::uint64_t> ends_{0};  ///< 0, and then where each batch ends in the file.
  bool complete_ = false;
  std::size_t next_ = 0;
  std::vector<std::byte> bytes_;
  ScratchBatch stored_;
};

}  // namespace quantbin::detail::files
