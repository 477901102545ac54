export module quantbin.store:file;

import quantbin.base;

export namespace quantbin {
namespace detail {

/// An open file. Every failure is an `IoError` that names it.
class File {
 public:
  /// Adopts the descriptor. `name` is for messages.
  File(int descriptor, std::string name) : descriptor_(descriptor), name_(std::move(name)) {}
  File(File&& other) noexcept : descriptor_(std::exchange(other.descriptor_, -1)), name_(std::move(other.name_)) {}
  File& operator=(File&&) = delete;
  ~File();

  /// A regular file, for reading.
  static File open(const std::string& path);

  /// A file with no name, which therefore goes with its last descriptor. An empty `folder` is the system's.
  static File scratch(const std::string& folder);

  /// The same file, under another descriptor.
  [[nodiscard]] File duplicate() const;

  /// Any number of threads may read at once. A file that ends too soon is a `FormatError`.
  void read(std::uint64_t offset, std::span<std::byte> into) const;
  [[nodiscard]] std::vector<std::byte> read(std::uint64_t offset, std::uint64_t size) const;

  void append(std::span<const std::byte> bytes) const;

  /// Any number of threads may write at once. What is passed over reads as zeros.
  void write(std::uint64_t offset, std::span<const std::byte> bytes) const;

  /// Sends what has been written on its way to the disk without waiting, so that a later sync has little to do.
  void start_sync() const;

  [[nodiscard]] std::uint64_t size() const;
  [[nodiscard]] int descriptor() const { return descriptor_; }
  [[nodiscard]] const std::string& name() const { return name_; }

 private:
  int descriptor_;
  std::string name_;
};

}  // namespace detail

enum class Durability : std::uint8_t {
  synced,  ///< The call waits until the file is on the disk.
  cached,  ///< It does not, so a power cut can damage the file. For one that is read at once and then removed.
};

/// A file that appears whole or not at all: until `commit`, the path keeps what it had. Where the file system
/// allows, the file has no name until then, so that even a killed process leaves nothing behind.
/// Every failure is an `IoError`.
class OutputFile {
 public:
  /// Fails at once if the folder cannot be written, or if the path is something other than a regular file.
  /// A symbolic link is followed.
  explicit OutputFile(const std::string& path, Durability durability = Durability::synced);
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  ~OutputFile();

  /// Not buffered: write large pieces.
  void write(std::span<const std::byte> bytes) { file_.append(bytes); }
  void write(std::string_view text) { write(std::as_bytes(std::span(text))); }

  /// Syncs the file to the disk, unless it is `cached`, then puts it in place.
  void commit();

 private:
  friend detail::Access;
  [[nodiscard]] const detail::File& internals() const { return file_; }

  std::string target_;
  std::string temporary_;  ///< Empty while the file has no name, and once it is in place.
  detail::File file_;
  Durability durability_;
};

}  // namespace quantbin
