module;
#include <cstdint>
#include <deque>
#include <exception>
#include <future>
#include <memory>
#include <quantbin/api/error.hpp>
#include <quantbin/api/message.hpp>
#include <utility>

module quantbin.store;

namespace quantbin::detail {

void check_page_index(std::uint64_t index, std::uint64_t count) {
  if (index >= count) throw UsageError(message("there is no page {}; the matrix has {}", index, count));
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

}  // namespace quantbin::detail
