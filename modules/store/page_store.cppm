module;
#include <cstddef>
#include <cstdint>
#include <quantbin/api/error.hpp>
#include <span>
#include <string>
#include <vector>

/// The one file layout behind every kind of page: checksummed blocks, then a directory that says what they are.
export module quantbin.store:page_store;

import quantbin.bytes;
import :file;

export namespace quantbin::detail {

/// Blocks start at multiples of this, so that a mapped file's arrays are aligned.
inline constexpr std::uint64_t block_alignment = 64;

/// Some bytes of a store.
struct Block {
  std::uint64_t offset = 0;
  std::uint64_t size = 0;
  std::uint64_t checksum = 0;
};

/// One thread at a time may append, while any number read what is already there.
class PageStore {
 public:
  /// Starts a store in an empty file.
  static PageStore create(File file);

  /// Checks all of a finished store but the contents of its blocks, and gives the directory.
  static PageStore open(File file, std::vector<Block>& blocks, std::vector<std::byte>& directory);

  Block append(std::span<const std::byte> bytes);

  /// Ends the file, so that `open` accepts it. `blocks` are all that were appended, in order.
  void finish(std::span<const Block> blocks, std::span<const std::byte> directory);

  /// `into` has the block's size. Throws `FormatError` unless the bytes are those that were written.
  void read(const Block& block, std::span<std::byte> into) const;
  [[nodiscard]] std::vector<std::byte> read(const Block& block) const;

  [[nodiscard]] const File& file() const { return file_; }

 private:
  explicit PageStore(File file);

  File file_;
  std::uint64_t end_ = block_alignment;
};

StoredKind kind_of(const File& file);

/// Puts the file's name before the message of any `FormatError` from `read()`.
template <class Read>
auto naming_file(const std::string& name, const Read& read) {
  try {
    return read();
  } catch (const FormatError& error) {
    throw FormatError(name + ": " + error.what());
  }
}

}  // namespace quantbin::detail
