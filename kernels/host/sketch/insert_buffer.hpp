#pragma once

#include <algorithm>
#include <memory_resource>
#include <quantbin/api/batch.hpp>
#include <quantbin/host/sketch/feature_summary.hpp>
#include <span>
#include <utility>
#include <vector>

namespace quantbin::host {

/// One feature's latest values, held back until there are enough to be worth counting or sorting.
class InsertBuffer {
 public:
  explicit InsertBuffer(std::pmr::memory_resource* memory) : weights_(memory) {}
  InsertBuffer(InsertBuffer&& other) noexcept
      : bytes_(std::exchange(other.bytes_, {})),
        weights_(std::move(other.weights_)),
        size_(std::exchange(other.size_, 0)),
        key_bytes_(other.key_bytes_) {}
  InsertBuffer& operator=(InsertBuffer&&) = delete;
  ~InsertBuffer() { replace_bytes({}); }

  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] std::size_t key_bytes() const { return key_bytes_; }
  [[nodiscard]] bool is_weighted() const { return !weights_.empty(); }

  /// The keys as unsigned integers, which are their own keys.
  [[nodiscard]] ColumnView as_column() const {
    const ElementType type = key_bytes_ == sizeof(std::uint64_t) ? ElementType::u64 : ElementType::u32;
    return {.values = {bytes_.data(), size_, static_cast<std::int64_t>(key_bytes_), type}};
  }

  /// How a buffer is expected to grow, in keys, so that it is seldom copied and has little to spare.
  struct Growth {
    std::size_t soon;
    std::size_t at_most;
  };

  /// Returns room for `count` more keys, and for their weights if `weighted`. A feature keeps one key width.
  template <class Key>
  std::pair<Key*, double*> room_for(std::size_t count, bool weighted, Growth growth = {}) {
    key_bytes_ = sizeof(Key);
    if (weights_.size() > size_) weights_.resize(size_);
    if ((size_ + count) * sizeof(Key) > bytes_.size()) {
      std::size_t room = std::max({size_ + count, 2 * size_, growth.soon});
      if (size_ + count <= growth.at_most) room = std::min(room, growth.at_most);
      auto* grown = static_cast<std::byte*>(memory()->allocate(room * sizeof(Key)));
      Host::copy(grown, bytes_.data(), size_ * sizeof(Key));
      replace_bytes({grown, room * sizeof(Key)});
    }
    if (weighted || !weights_.empty()) {
      weights_.reserve(bytes_.size() / sizeof(Key));
      weights_.resize(size_ + count, 1.0);
    }
    return {reinterpret_cast<Key*>(bytes_.data()) + size_, weighted ? weights_.data() + size_ : nullptr};
  }

  /// Takes in the room that was last asked for, which the caller fills.
  void keep(std::size_t count) { size_ += count; }

  void clear() {
    size_ = 0;
    weights_.clear();
  }

  /// Also gives back the memory.
  void release() {
    clear();
    replace_bytes({});
    weights_ = std::pmr::vector<double>(memory());
  }

  /// Returns `use(run)` for a copy of the keys, which may be sorted while the buffer stays as it was.
  template <class Use>
  auto with_copy(Buffer<std::uint64_t, Host>& scratch, const Use& use) const {
    Host::copy(scratch.ensure(size_), bytes_.data(), size_ * key_bytes_);
    return detail::visit_key(key_bytes_ == sizeof(std::uint64_t), [&]<class Key>(Key) {
      return use(
          RawRun<Key>{{reinterpret_cast<Key*>(scratch.data()), size_}, is_weighted() ? weights_.data() : nullptr});
    });
  }

 private:
  [[nodiscard]] std::pmr::memory_resource* memory() const { return weights_.get_allocator().resource(); }

  void replace_bytes(std::span<std::byte> bytes) {
    if (!bytes_.empty()) memory()->deallocate(bytes_.data(), bytes_.size());
    bytes_ = bytes;
  }

  std::span<std::byte> bytes_;  ///< Owned. A vector would zero them, or copy them one by one.
  std::pmr::vector<double> weights_;
  std::size_t size_ = 0;
  std::size_t key_bytes_ = sizeof(std::uint32_t);
};

}  // namespace quantbin::host
