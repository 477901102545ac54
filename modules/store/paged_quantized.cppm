/// Reading a quantized table from its file, a page at a time.
export module quantbin.store:paged_quantized;

import quantbin.base;
import quantbin.core;
import quantbin.sketch;
import quantbin.pages;
import :budget;
import :qbin;

export namespace quantbin {
namespace detail {

using AnyPage = std::shared_ptr<const void>;

/// The slow part of reading a page. It runs once, on any thread.
using PageJob = std::function<AnyPage()>;

/// Where the pages of a range come from.
struct PageFeed {
  std::uint64_t count = 0;
  unsigned prefetch = 0;
  /// Called on the reader's thread, so that this is where a page's memory is allocated.
  std::function<PageJob(std::uint64_t)> prepare{};

  /// Throws `UsageError` if there is no such page.
  [[nodiscard]] AnyPage read(std::uint64_t index) const;
};

/// One reader's sweep. At most `prefetch + 1` pages are in its hands at once.
class PageCursor {
 public:
  explicit PageCursor(PageFeed feed);
  PageCursor(PageCursor&&) noexcept;
  PageCursor& operator=(PageCursor&&) noexcept;
  ~PageCursor();

  /// Waits for the page, or rethrows what went wrong with it.
  [[nodiscard]] AnyPage page() const;
  void advance();
  [[nodiscard]] bool done() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// For pages that need no preparing. `read` is called on any thread.
PageFeed feed_of(std::uint64_t count, unsigned prefetch, std::function<AnyPage(std::uint64_t)> read);

/// The job for a page that need not be read.
PageJob ready_page(AnyPage page);

}  // namespace detail

/// A range of shared pointers to pages, in row order. A page stays valid for as long as it is held, and the range
/// keeps its file open. Each `begin()` starts a sweep of its own that reads ahead in the background, so any number
/// of threads may read at once. A page that could not be read throws when its iterator is dereferenced.
template <class Page>
class Pages {
 public:
  using value_type = std::shared_ptr<const Page>;

  class Iterator {
   public:
    using value_type = std::shared_ptr<const Page>;
    using difference_type = std::ptrdiff_t;

    explicit Iterator(const detail::PageFeed& feed) : cursor_(feed) {}

    value_type operator*() const { return std::static_pointer_cast<const Page>(cursor_.page()); }

    Iterator& operator++() {
      cursor_.advance();
      return *this;
    }

    void operator++(int) { cursor_.advance(); }
    bool operator==(std::default_sentinel_t /*end*/) const { return cursor_.done(); }

   private:
    detail::PageCursor cursor_;
  };

  explicit Pages(detail::PageFeed feed) : feed_(std::move(feed)) {}

  [[nodiscard]] Iterator begin() const { return Iterator(feed_); }
  [[nodiscard]] std::default_sentinel_t end() const { return {}; }
  [[nodiscard]] std::uint64_t size() const { return feed_.count; }

  /// Reads one page, on the calling thread.
  [[nodiscard]] value_type operator[](std::uint64_t index) const {
    return std::static_pointer_cast<const Page>(feed_.read(index));
  }

 private:
  detail::PageFeed feed_;
};

struct OpenOptions {
  std::uint32_t max_bin = 0;  ///< If not 0, a file made for another `max_bin` is a `UsageError`.
  /// For workers: the rows are divided into `parts` even runs, and only run `part` is opened. A run ends later where it
  /// would split a ranking group, so one may be empty. A page that it has only some rows of is copied to a scratch
  /// file.
  std::uint32_t part = 0;
  std::uint32_t parts = 1;
};

/// How one reader takes pages.
struct ReadOptions {
  unsigned prefetch = 2;  ///< Pages read ahead, each on a thread of its own.
  /// The most bytes of the policy's memory for a sweep's pages and the cuts; 0 is no limit. Fewer pages are read
  /// ahead if need be, and too little for one is a `LimitError`. Pages that the caller keeps are extra.
  std::uint64_t memory = 0;
  /// The host memory that pages cross on their way from the disk to a device: `pinned_memory()` for the link's
  /// full rate. Null is the default resource.
  std::pmr::memory_resource* staging = nullptr;
};

namespace detail {

/// Each page's words, or none for one that is not held.
using PageCache = std::vector<Buffer<std::uint32_t, Host>>;

/// Gets pages' words from a cache if it has them, or else from the file. Any number of threads may use it.
class WordSource {
 public:
  WordSource(std::shared_ptr<const QuantizedFile> file, std::shared_ptr<const PageCache> cache,
             std::pmr::memory_resource* staging);

  [[nodiscard]] const PageInfo& info(std::uint64_t page) const { return file_->pages()[page]; }

  /// Into host memory.
  void read(std::uint64_t page, std::uint32_t* words) const;

  /// Calls `use` with the words in host memory that is not the caller's. Staging buffers are used again, because
  /// freeing pinned memory stalls the device.
  void lend(std::uint64_t page, FunctionRef<void(const std::uint32_t*)> use) const;

 private:
  [[nodiscard]] bool is_cached(std::uint64_t page) const { return cache_ && (*cache_)[page].size() != 0; }

  struct Staging;
  std::shared_ptr<const QuantizedFile> file_;
  std::shared_ptr<const PageCache> cache_;
  std::shared_ptr<Staging> staging_;
};

/// A policy that can queue work beside its own.
template <class P>
concept HasSideStreams = requires(const P& policy) { P::with_own_stream(policy.options()).wait_for(policy.stream()); };

/// A matrix's first pages, which stay on a device. Their memory is freed in the order of one stream, so only readers on
/// that stream may have them.
struct DevicePages {
  int device = -1;
  Stream stream = nullptr;
  std::vector<AnyPage> pages{};
};

/// The page's memory is allocated, and later freed, in the order of the reader's stream. Only the copy is on
/// another, so that it overlaps the kernels queued after this call.
template <DevicePolicy P>
PageJob prepare_page(const WordSource& source, const ResidentCuts<P>& cuts, std::uint64_t index) {
  const PageInfo& info = source.info(index);
  Buffer<std::uint32_t, P> buffer(cuts.policy(), info.bytes / sizeof(std::uint32_t));
  std::uint32_t* const words = buffer.data();
  const AnyPage page = detail::new_shared<const Ellpack<P>>(cuts, info.format, info.extent, std::move(buffer));
  P mover = cuts.policy();
  if constexpr (HasSideStreams<P>) {
    mover = P::with_own_stream(mover.options());
    mover.wait_for(cuts.policy().stream());
  }
  return [source, index, words, page, mover] {
    if (P::space == MemorySpace::host) {
      source.read(index, words);
    } else {
      source.lend(index, [&](const std::uint32_t* staged) {
        mover.copy(words, staged, source.info(index).bytes);
        mover.wait();
      });
    }
    return AnyPage(page);
  };
}

}  // namespace detail

/// Cuts, metadata and ELLPACK pages in a `.qbin` file, a folder of them, or a scratch file that goes with the last
/// copy. Immutable: copies share the file, and any number of threads may read them. Each page is checked as it is read;
/// damage is a `FormatError`.
class PagedQuantizedMatrix {
 public:
  explicit PagedQuantizedMatrix(std::shared_ptr<const detail::QuantizedFile> file) : file_(std::move(file)) {}

  /// Reads and checks the cuts and the list of pages. Replacing the file afterwards does not disturb the matrix.
  /// A folder's parts are opened again for each page, so replacing those is an error when that is read.
  [[nodiscard]] static PagedQuantizedMatrix open(const std::string& path, const OpenOptions& options = {});

  [[nodiscard]] const Cuts& cuts() const { return file_->cuts(); }
  [[nodiscard]] std::uint32_t features() const { return cuts().features(); }
  [[nodiscard]] std::uint64_t rows() const { return file_->extent().rows; }
  [[nodiscard]] std::uint64_t first_row() const { return file_->extent().first_row; }
  [[nodiscard]] std::uint64_t unseen() const { return file_->extent().unseen; }
  [[nodiscard]] std::uint64_t file_bytes() const { return file_->size(); }

  /// As given in `StoreOptions::labels`.
  [[nodiscard]] std::span<const LabelInfo> label_infos() const { return file_->labels(); }

  /// One for each page. No page is empty.
  [[nodiscard]] std::span<const PageInfo> page_infos() const { return file_->pages(); }

  /// The pages, each complete in the policy's memory by the time that it is handed over.
  template <DevicePolicy P>
  [[nodiscard]] Pages<Ellpack<P>> pages(const P& policy, const ReadOptions& options = {}) const {
    const unsigned prefetch = affordable_prefetch(options);
    std::shared_ptr<const detail::DevicePages> kept;
    if constexpr (detail::HasSideStreams<P>) {
      if (on_device_ && on_device_->device == policy.options().device && on_device_->stream == policy.stream())
        kept = on_device_;
    }
    return Pages<Ellpack<P>>({page_infos().size(), prefetch,
                              [kept, source = detail::WordSource(file_, cache_, options.staging),
                               resident = ResidentCuts<P>(policy, cuts())](std::uint64_t index) {
                                return kept && index < kept->pages.size()
                                           ? detail::ready_page(kept->pages[index])
                                           : detail::prepare_page(source, resident, index);
                              }});
  }

  [[nodiscard]] Pages<Ellpack<Host>> pages(const ReadOptions& options = {}) const;

  /// The labels, weights and groups of each page's rows. A group that spans pages is in each.
  [[nodiscard]] Pages<Metadata> metadata_pages() const;

  /// Those of all rows at once, with the features' names and kinds.
  [[nodiscard]] Metadata metadata() const;

  /// The columns that the source gave to be kept.
  [[nodiscard]] std::span<const KeptInfo> kept_infos() const { return file_->kept(); }

  /// Their cells in each page's rows.
  [[nodiscard]] Pages<std::vector<KeptColumn>> kept_pages() const;

  /// A copy that holds all its pages in `memory`, such as `pinned_memory()`, and reads them from there.
  [[nodiscard]] PagedQuantizedMatrix cached(std::pmr::memory_resource* memory) const;

  /// A copy that keeps its first pages on a device, as many as fit `device_bytes` with the cuts, and holds the others
  /// in `memory`. Readers with this policy get the first at no cost, and any others read those from the file.
  template <detail::HasSideStreams P>
  [[nodiscard]] PagedQuantizedMatrix cached(const P& policy, std::uint64_t device_bytes,
                                            std::pmr::memory_resource* memory) const {
    detail::DevicePages kept{policy.options().device, policy.stream()};
    if (const std::uint64_t count = pages_within(device_bytes); count != 0) {
      const Pages<Ellpack<P>> all = pages(policy);
      for (std::uint64_t index = 0; index < count; ++index) kept.pages.push_back(all[index]);
    }
    return cached_beside(std::move(kept), memory);
  }

  /// Reads, and so checks, every byte of the file.
  void verify() const;

 private:
  friend detail::Access;
  [[nodiscard]] const detail::QuantizedFile& internals() const { return *file_; }

  [[nodiscard]] unsigned affordable_prefetch(const ReadOptions& options) const;
  [[nodiscard]] std::uint64_t pages_within(std::uint64_t bytes) const;
  [[nodiscard]] PagedQuantizedMatrix cached_beside(detail::DevicePages kept, std::pmr::memory_resource* memory) const;

  std::shared_ptr<const detail::QuantizedFile> file_;
  std::shared_ptr<const detail::PageCache> cache_;
  std::shared_ptr<const detail::DevicePages> on_device_;
};

/// Makes one table of `.qbin` files in a folder, in the order of their names here, by writing its manifest as an
/// `OutputFile`. Until then the folder does not open, and other files in it are ignored. A ranking group may continue
/// in the next part; to check that none comes back, this reads the parts' metadata if they have groups. Throws
/// `UsageError` unless their cuts are equal, and `DataError` if their classes, kept columns or kinds of metadata
/// differ.
void finish_folder(const std::string& folder, std::span<const std::string> names);

/// As for one page, in a sweep of them all. The pages go to the gradients' policy, in whose memory the list is too.
template <PackPolicy P>
[[nodiscard]] GradientHistogram build_histogram(const PagedQuantizedMatrix& matrix, const Gradients<P>& gradients);

template <PackPolicy P>
[[nodiscard]] GradientHistogram build_histogram(const PagedQuantizedMatrix& matrix, const Gradients<P>& gradients,
                                                std::span<const std::uint64_t> rows);

/// The list is in the policy's memory, and is left as it was if a page cannot be read.
template <PackPolicy P>
std::size_t partition_rows(const P& policy, const PagedQuantizedMatrix& matrix, const Split& split,
                           std::span<std::uint64_t> rows);

inline std::size_t partition_rows(const PagedQuantizedMatrix& matrix, const Split& split,
                                  std::span<std::uint64_t> rows) {
  return partition_rows(Host(), matrix, split, rows);
}

namespace detail {

FeatureInfo feature_info(const std::vector<FeatureType>& types, const std::vector<std::string>& names);
Metadata join_metadata(const Pages<Metadata>& pages, FeatureInfo features);

}  // namespace detail
}  // namespace quantbin
