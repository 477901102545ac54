module;
#include <cstddef>
#include <cstdint>
#include <functional>
#include <iterator>
#include <memory>
#include <utility>

export module quantbin.store:pages;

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

void check_page_index(std::uint64_t index, std::uint64_t count);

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

}  // namespace quantbin
