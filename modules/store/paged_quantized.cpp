module;
#include <algorithm>
#include <cstdint>
#include <deque>
#include <exception>
#include <functional>
#include <future>
#include <memory>
#include <memory_resource>
#include <mutex>
#include <optional>
#include <quantbin/api/cuts_view.hpp>
#include <quantbin/api/error.hpp>
#include <quantbin/api/function_ref.hpp>
#include <quantbin/api/internals.hpp>
#include <quantbin/api/message.hpp>
#include <quantbin/api/policy.hpp>
#include <quantbin/host/host.hpp>
#include <string>
#include <utility>
#include <vector>

module quantbin.store;

import quantbin.core;
import quantbin.sketch;
import quantbin.pages;

namespace quantbin::detail {

namespace {

void check_page_index(std::uint64_t index, std::uint64_t count) {
  if (index >= count) throw UsageError(message("there is no page {}; the matrix has {}", index, count));
}

/// About what the cuts take in memory; no less than they take on a device.
std::uint64_t cuts_bytes(const Cuts& cuts) {
  return gathered_size(cuts) + std::uint64_t{cuts.total_bins()} * 2 * sizeof(std::uint64_t);
}

}  // namespace

PageFeed feed_of(std::uint64_t count, unsigned prefetch, std::function<AnyPage(std::uint64_t)> read) {
  const auto shared = std::make_shared<const decltype(read)>(std::move(read));
  return {count, prefetch, [shared](std::uint64_t index) { return [shared, index] { return (*shared)(index); }; }};
}

PageJob ready_page(AnyPage page) {
  return [page = std::move(page)] { return page; };
}

AnyPage PageFeed::read(std::uint64_t index) const {
  check_page_index(index, count);
  return prepare(index)();
}

// A job blocks on the disk, so it gets a thread of its own and not one of the arena's.
struct PageCursor::State {
  struct Slot {
    PageJob job;
    std::shared_future<AnyPage> result;  ///< Waits for the job when destroyed.
  };

  explicit State(PageFeed its_feed) : feed(std::move(its_feed)) {}

  void read_ahead() {
    while (slots.size() <= feed.prefetch && current + slots.size() < feed.count) {
      const std::uint64_t index = current + slots.size();
      Slot& slot = slots.emplace_back();
      try {
        slot.job = feed.prepare(index);
        slot.result = std::async(feed.prefetch == 0 ? std::launch::deferred : std::launch::async,
                                 [job = &slot.job] { return (*job)(); });
      } catch (...) {
        std::promise<AnyPage> failed;
        failed.set_exception(std::current_exception());
        slot.result = failed.get_future();
      }
    }
  }

  PageFeed feed;
  std::uint64_t current = 0;
  std::deque<Slot> slots;
};

PageCursor::PageCursor(PageFeed feed) : state_(std::make_unique<State>(std::move(feed))) { state_->read_ahead(); }
PageCursor::PageCursor(PageCursor&&) noexcept = default;
PageCursor& PageCursor::operator=(PageCursor&&) noexcept = default;
PageCursor::~PageCursor() = default;

AnyPage PageCursor::page() const {
  check_page_index(state_->current, state_->feed.count);
  return state_->slots.front().result.get();
}

void PageCursor::advance() {
  check_page_index(state_->current, state_->feed.count);
  state_->slots.pop_front();
  ++state_->current;
  state_->read_ahead();
}

bool PageCursor::done() const { return state_->current == state_->feed.count; }

FeatureInfo feature_info(const std::vector<FeatureType>& types, const std::vector<std::string>& names) {
  FeatureInfo info{.names = names};
  for (const FeatureType type : types) info.kinds.push_back(type.kind);
  return info;
}

Metadata join_metadata(const Pages<Metadata>& pages, FeatureInfo features) {
  Metadata all;
  for (const auto& page : pages) all.append(*page);
  all.set_feature_info(std::move(features));
  return all;
}

struct WordSource::Staging {
  explicit Staging(std::pmr::memory_resource* memory) : host(memory) {}

  Host host;
  std::mutex mutex;
  PageCache idle;
};

WordSource::WordSource(std::shared_ptr<const QuantizedFile> file, std::shared_ptr<const PageCache> cache,
                       std::pmr::memory_resource* staging)
    : file_(std::move(file)),
      cache_(std::move(cache)),
      staging_(std::make_shared<Staging>(staging == nullptr ? std::pmr::get_default_resource() : staging)) {}

void WordSource::read(std::uint64_t page, std::uint32_t* words) const {
  if (is_cached(page)) return Host::copy(words, (*cache_)[page].data(), info(page).bytes);
  file_->read_words(page, words);
}

void WordSource::lend(std::uint64_t page, FunctionRef<void(const std::uint32_t*)> use) const {
  if (is_cached(page)) return use((*cache_)[page].data());
  Buffer<std::uint32_t, Host> buffer(staging_->host);
  if (const std::scoped_lock lock(staging_->mutex); !staging_->idle.empty()) {
    buffer = std::move(staging_->idle.back());
    staging_->idle.pop_back();
  }
  file_->read_words(page, buffer.ensure(file_->largest_page() / sizeof(std::uint32_t)));
  use(buffer.data());
  const std::scoped_lock lock(staging_->mutex);
  staging_->idle.push_back(std::move(buffer));
}

}  // namespace quantbin::detail

namespace quantbin {

PagedQuantizedMatrix PagedQuantizedMatrix::open(const std::string& path, const OpenOptions& options) {
  PagedQuantizedMatrix matrix(
      detail::open_share(detail::QuantizedFile::open(detail::open_stored(path)), options.part, options.parts));
  if (options.max_bin != 0 && options.max_bin != matrix.cuts().max_bin()) {
    throw UsageError(detail::message("{} was made with max_bin {}, not {}; quantize the table again", path,
                                     matrix.cuts().max_bin(), options.max_bin));
  }
  return matrix;
}

unsigned PagedQuantizedMatrix::affordable_prefetch(const ReadOptions& options) const {
  const std::uint64_t page = file_->largest_page();
  if (options.memory == 0 || page == 0) return options.prefetch;
  const std::uint64_t least = detail::cuts_bytes(cuts()) + page;
  detail::check_budget(options.memory, least, "for the cuts and one page");
  return static_cast<unsigned>(std::min<std::uint64_t>(options.prefetch, (options.memory - least) / page));
}

Pages<Ellpack<Host>> PagedQuantizedMatrix::pages(const ReadOptions& options) const { return pages(Host(), options); }

Pages<Metadata> PagedQuantizedMatrix::metadata_pages() const {
  return Pages<Metadata>(detail::feed_of(page_infos().size(), 1, [file = file_](std::uint64_t index) {
    return std::make_shared<const Metadata>(file->read_metadata(index));
  }));
}

Pages<std::vector<KeptColumn>> PagedQuantizedMatrix::kept_pages() const {
  return Pages<std::vector<KeptColumn>>(detail::feed_of(page_infos().size(), 1, [file = file_](std::uint64_t index) {
    return std::make_shared<const std::vector<KeptColumn>>(file->read_kept(index));
  }));
}

Metadata PagedQuantizedMatrix::metadata() const {
  const detail::CutsData& data = detail::internals(cuts());
  try {
    return detail::join_metadata(metadata_pages(), detail::feature_info(data.types, data.names));
  } catch (const DataError& error) {
    throw FormatError(detail::message("the stored pages contradict each other: {}", error.what()));
  }
}

PagedQuantizedMatrix PagedQuantizedMatrix::cached(std::pmr::memory_resource* memory) const {
  return cached_beside({}, memory);
}

std::uint64_t PagedQuantizedMatrix::pages_within(std::uint64_t bytes) const {
  std::uint64_t count = 0;
  for (std::uint64_t used = detail::cuts_bytes(cuts()); count < page_infos().size(); ++count) {
    used += page_infos()[count].bytes;
    if (used > bytes) break;
  }
  return count;
}

PagedQuantizedMatrix PagedQuantizedMatrix::cached_beside(detail::DevicePages kept,
                                                         std::pmr::memory_resource* memory) const {
  const Host host(memory);
  auto cache = std::make_shared<detail::PageCache>();
  for (std::uint64_t index = 0; index < page_infos().size(); ++index) {
    Buffer<std::uint32_t, Host>& words = cache->emplace_back(host);
    if (index >= kept.pages.size())
      file_->read_words(index, words.ensure(page_infos()[index].bytes / sizeof(std::uint32_t)));
  }
  PagedQuantizedMatrix copy(file_);
  copy.cache_ = std::move(cache);
  copy.on_device_ = std::make_shared<const detail::DevicePages>(std::move(kept));
  return copy;
}

void PagedQuantizedMatrix::verify() const {
  Buffer<std::uint32_t, Host> words(Host(), file_->largest_page() / sizeof(std::uint32_t));
  std::optional<detail::BinCounter> counter;
  if (!file_->bin_counts().empty()) counter.emplace(Host(), cuts());
  for (std::uint64_t index = 0; index < page_infos().size(); ++index) {
    const PageInfo& info = page_infos()[index];
    file_->read_words(index, words.data());
    if (counter) counter->add({words.data(), info.format, info.extent.rows, 0, cuts().view()});
    static_cast<void>(file_->read_metadata(index));
    static_cast<void>(file_->read_kept(index));
  }
  detail::naming_file(file_->name(), [&] {
    detail::require_sound(!counter || counter->counts() == file_->bin_counts(),
                          "its counts are not those of its pages");
  });
}

}  // namespace quantbin
