export module quantbin.adapters:shared_batch;

import quantbin.base;

export namespace quantbin {

/// A batch that keeps alive whatever its adapter had to convert. Copies share that.
class SharedBatch {
 public:
  explicit SharedBatch(std::shared_ptr<const BatchView> view) : view_(std::move(view)) {}

  [[nodiscard]] const BatchView& view() const { return *view_; }

 private:
  std::shared_ptr<const BatchView> view_;
};

namespace detail {

/// Makes a range out of a cursor whose `next()` gives a shared view, or null at the end. Sources are ranges
/// and not readers so that a const one can be read, and by several threads.
template <class Cursor, bool Multipass>
class CursorIterator {
 public:
  using value_type = SharedBatch;
  using difference_type = std::ptrdiff_t;
  using iterator_concept = std::conditional_t<Multipass, std::forward_iterator_tag, std::input_iterator_tag>;

  CursorIterator() = default;
  explicit CursorIterator(Cursor cursor) : cursor_(std::move(cursor)), current_(cursor_.next()) {}

  SharedBatch operator*() const { return SharedBatch(current_); }

  CursorIterator& operator++() {
    current_.reset();  // First, so that the cursor can reuse a block that nobody else holds.
    current_ = cursor_.next();
    ++index_;
    return *this;
  }

  std::conditional_t<Multipass, CursorIterator, void> operator++(int) {
    if constexpr (Multipass) {
      CursorIterator before = *this;
      ++*this;
      return before;
    } else {
      ++*this;
    }
  }

  bool operator==(const CursorIterator& other) const { return index_ == other.index_; }
  bool operator==(std::default_sentinel_t /*end*/) const { return current_.get() == nullptr; }

 private:
  Cursor cursor_;
  std::shared_ptr<const BatchView> current_;
  std::size_t index_ = 0;
};

}  // namespace detail
}  // namespace quantbin
