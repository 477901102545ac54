/// The `.qbin` file: a page store with two blocks to a page, its words and its rows' metadata.
export module quantbin.store:qbin;

import quantbin.base;
import quantbin.core;
import quantbin.sketch;
import quantbin.pages;
import :bytes;
import :file;
import :budget;

export namespace quantbin::detail {

/// Blocks start at multiples of this, so that a mapped file's arrays are aligned.
inline constexpr std::uint64_t block_alignment = 64;

/// Some bytes of a store.
struct Block {
  std::uint64_t offset = 0;
  std::uint64_t size = 0;
  std::uint64_t checksum = 0;
};

/// The one file layout behind every kind of page: checksummed blocks, then a directory that says what they are.
/// One thread at a time may append, while any number read what is already there.
class PageStore {
 public:
  /// For reading blocks whose places are known.
  PageStore(File file, std::uint32_t its_version);

  /// Starts a store in an empty file.
  static PageStore create(File file, std::uint32_t version = 1);

  /// Checks all of a finished store but the contents of its blocks, and gives the directory.
  static PageStore open(File file, std::vector<Block>& blocks, std::vector<std::byte>& directory);

  Block append(std::span<const std::byte> bytes);

  /// Ends the file, so that `open` accepts it. `blocks` are all that were appended, in order.
  void finish(std::span<const Block> blocks, FunctionRef<void(ByteWriter&)> put_directory);

  /// `into` has the block's size. Throws `FormatError` unless the bytes are those that were written.
  void read(const Block& block, std::span<std::byte> into) const;
  [[nodiscard]] std::vector<std::byte> read(const Block& block) const;

  [[nodiscard]] const File& file() const { return file_; }
  [[nodiscard]] std::uint32_t version() const { return version_; }

 private:
  File file_;
  std::uint32_t version_;
  std::uint64_t end_ = block_alignment;
};

Preamble preamble_of(const File& file);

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

export namespace quantbin {

/// What is known of a stored page without reading it.
struct PageInfo {
  PageExtent extent{};
  EllpackFormat format{};
  std::uint64_t offset = 0;  ///< Of its words in the file; a multiple of 64.
  std::uint64_t bytes = 0;   ///< Of its words.
};

/// What a kept column holds in all the pages of a file.
struct KeptInfo {
  std::string name{};
  std::optional<Domain> domain{};  ///< That of its numbers. Unset if it is text.
  TimeKind time = TimeKind::none;
};

/// A kept column's cells in one page: `numbers` if its `KeptInfo` has a domain, and otherwise `strings`.
struct KeptColumn {
  std::vector<Scalar> numbers{};  ///< NaN where missing.
  std::vector<std::optional<std::string>> strings{};
};

namespace detail {

/// Gathers the cells of kept columns for each page, and finds each column's type.
class KeptWriter {
 public:
  /// Takes `rows` rows from `first` on. Throws `DataError` if the batch has other columns than the first had.
  void push(const BatchView& batch, std::uint64_t first, std::uint64_t rows);

  /// The cells since the last call.
  [[nodiscard]] std::vector<std::byte> take() { return std::exchange(cells_, ByteWriter()).take(); }

  [[nodiscard]] const std::vector<KeptInfo>& infos() const { return infos_; }

 private:
  void put(std::size_t column, Scalar number);
  void put(std::size_t column, std::string_view text);

  bool started_ = false;
  std::vector<KeptInfo> infos_;
  std::vector<bool> typed_;  ///< Whether each column has had a cell.
  ByteWriter cells_;
};

/// A domain that holds every value of both, if there is one.
std::optional<Domain> common_kept_domain(Domain one, Domain two);

/// Adds the listed rows of a page's columns, as `KeptWriter` would.
void encode_kept(ByteWriter& out, std::span<const KeptColumn> columns, std::span<const std::uint64_t> rows);

/// Reads what `KeptWriter::take` gave, and trusts none of it.
std::vector<KeptColumn> decode_kept(ByteReader& in, std::span<const KeptInfo> infos, std::uint64_t rows);

/// The only feature that can have an unseen category, if there is just one. Its count then needs no storing.
std::optional<std::uint32_t> only_feature_with_unseen(const Cuts& cuts);

std::vector<std::byte> encode_metadata(const RowArrays& arrays);
Metadata decode_metadata(std::span<const std::byte> bytes);

/// Throws `FormatError` unless every symbol of a host page is one that packing could have written.
void check_symbols(const EllpackView& page);

/// Counts the rows in each bin over host pages with sound symbols, at a cost that follows the cells that are stored.
class BinCounter {
 public:
  BinCounter(const Host& policy, Cuts cuts);

  void add(const EllpackView& page);

  /// For each global bin.
  [[nodiscard]] std::vector<std::uint64_t> counts() const;

 private:
  Cuts cuts_;
  Buffer<std::uint64_t, Host> by_symbol_;  ///< By the symbols that a sparse page under these cuts would have.
  std::uint64_t rows_ = 0;
};

/// One of a folder's files, as its manifest lists it.
struct PartInfo {
  std::string name{};
  std::uint64_t rows = 0;
  std::uint64_t checksum = 0;  ///< Of its list of blocks.
};

/// Whether it can only name a file in the folder itself.
bool is_part_name(std::string_view name);

/// What a file says of its table, apart from the pages' contents.
struct Directory {
  Cuts cuts;
  std::uint64_t first_row = 0;
  std::vector<std::uint64_t> parts{};  ///< Which metadata every page has.
  std::vector<PageInfo> pages{};
  std::vector<LabelInfo> labels{};
  std::vector<std::uint64_t> bin_counts{};  ///< Empty if the file has none.
  std::vector<KeptInfo> kept{};
  OutsideCounts outside{};  // Before a member whose copy can throw, it draws a false warning from GCC 15 at -O3.
  std::optional<std::vector<PartInfo>> files{};  ///< Set in a folder's manifest, which has no pages of its own.
  bool is_share = false;                         ///< Whether other workers have other rows. It is not stored.
};

/// Writes a file without pages, as an `OutputFile`.
void save_manifest(const std::string& path, const Directory& directory);

/// The one file, or the several, that a table's blocks are in.
struct PageStores {
  using OfPage = std::function<std::shared_ptr<const PageStore>(std::uint64_t)>;

  std::string name{};  ///< The table's, for messages.
  std::uint64_t bytes = 0;
  OfPage of_page{};
};

/// An open file whose directory has been checked, or pages of several. Any number of threads may read it.
class QuantizedFile {
 public:
  static std::shared_ptr<const QuantizedFile> open(File file);

  /// The symbols of a `trusted` file, one that this process has just written, are not checked.
  QuantizedFile(PageStores its_stores, std::vector<Block> its_blocks, Directory its_directory, bool trusted);

  /// Its `outside` has moved to `extent()`.
  [[nodiscard]] const Directory& directory() const { return directory_; }
  [[nodiscard]] const PageStores& stores() const { return stores_; }
  [[nodiscard]] std::span<const Block> blocks() const { return blocks_; }
  [[nodiscard]] bool has_groups() const;
  [[nodiscard]] const Cuts& cuts() const { return directory_.cuts; }
  [[nodiscard]] const PageExtent& extent() const { return extent_; }
  [[nodiscard]] std::span<const PageInfo> pages() const { return directory_.pages; }
  [[nodiscard]] std::span<const LabelInfo> labels() const { return directory_.labels; }
  [[nodiscard]] const std::vector<std::uint64_t>& bin_counts() const { return directory_.bin_counts; }
  [[nodiscard]] std::span<const KeptInfo> kept() const { return directory_.kept; }
  [[nodiscard]] const std::string& name() const { return stores_.name; }
  [[nodiscard]] std::uint64_t largest_page() const { return largest_page_; }
  [[nodiscard]] std::uint64_t size() const { return stores_.bytes; }

  /// `words` is host memory with room for the page.
  void read_words(std::uint64_t page, std::uint32_t* words) const;
  [[nodiscard]] Metadata read_metadata(std::uint64_t page) const;
  [[nodiscard]] std::vector<KeptColumn> read_kept(std::uint64_t page) const;

 private:
  PageStores stores_;
  std::vector<Block> blocks_;
  Directory directory_;
  PageExtent extent_;
  std::uint64_t largest_page_ = 0;
  /// Once a page's symbols have passed, its checksum vouches for them.
  mutable std::vector<std::atomic<bool>> checked_;
};

/// The file itself, or a folder's manifest. Throws `FormatError` for a folder that has none.
File open_stored(const std::string& path);

/// The rows of a file, or of the parts that a manifest lists, that `OpenOptions` describes.
std::shared_ptr<const QuantizedFile> open_share(std::shared_ptr<const QuantizedFile> head, std::uint32_t part,
                                                std::uint32_t parts);

/// Writes each page in the background while the next is packed. Without `commit` it leaves nothing.
class QuantizedWriter {
 public:
  explicit QuantizedWriter(const StoreOptions& options);
  QuantizedWriter(const QuantizedWriter&) = delete;
  QuantizedWriter& operator=(const QuantizedWriter&) = delete;
  ~QuantizedWriter();

  /// Before the first page.
  void start(const Cuts& cuts);

  /// Waits for the page before, and throws if that could not be written.
  void add(Ellpack<Host> page, Metadata metadata, std::vector<std::byte> kept_cells);
  void finish(std::uint64_t first_row, std::vector<KeptInfo> kept);

  /// Puts the finished file in place.
  [[nodiscard]] std::shared_ptr<const QuantizedFile> commit();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace detail
}  // namespace quantbin
