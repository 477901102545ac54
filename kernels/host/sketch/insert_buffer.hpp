#pragma once

#include <algorithm>
#include <memory_resource>
#include <quantbin/api/batch.hpp>
#include <quantbin/host/sketch/feature_summary.hpp>
#include <span>
#include <utility>

namespace quantbin::host {

/// One feature's latest values, held back until there are enough to be worth counting or sorting.
class InsertBuffer {
 public:
  explicit InsertBuffer(std::pmr::memory_resource* memory) : memory_(memory) {}
  InsertBuffer(InsertBuffer&& other) noexcept
      : memory_(other.memory_),
        block_(std::exchange(other.block_, {})),
        size_(std::exchange(other.size_, 0)),
        is_weighted_(other.is_weighted_) {}
  InsertBuffer& operator=(InsertBuffer&&) = delete;
  ~InsertBuffer() { replace_block({}); }

  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] std::size_t key_bytes() const { return block_.key_bytes; }
  [[nodiscard]] bool is_weighted() const { return is_weighted_ && size_ != 0; }

  /// The keys as unsigned integers, which are their own keys.
  [[nodiscard]] ColumnView as_column() const {
    const ElementType type = key_bytes() == sizeof(std::uint64_t) ? ElementType::u64 : ElementType::u32;
    return {.values = {block_.keys(), size_, block_.key_bytes, type}};
  }

  /// Room for some keys, after that for their weights.
  struct Block {
    std::byte* data = nullptr;
    std::size_t capacity = 0;
    std::uint8_t key_bytes = sizeof(std::uint32_t);
    bool has_weights = false;
    bool is_borrowed = false;

    [[nodiscard]] double* weights() const { return reinterpret_cast<double*>(data); }
    [[nodiscard]] std::byte* keys() const { return data + (has_weights ? capacity * sizeof(double) : 0); }
    [[nodiscard]] std::size_t bytes() const {
      return detail::divide_up(capacity * (key_bytes + (has_weights ? sizeof(double) : 0)), sizeof(double)) *
             sizeof(double);
    }
  };

  /// For an empty buffer. The block's `data` must last until `release`.
  void borrow(Block block, std::byte* data) {
    block.data = data;
    block.is_borrowed = true;
    replace_block(block);
  }

  /// How a buffer is expected to grow, in keys, so that it is seldom copied and has little to spare.
  struct Growth {
    std::size_t soon;
    std::size_t at_most;
  };

  /// Returns room for `count` more keys, and for their weights if `weighted`. A feature keeps one key width.
  template <class Key>
  std::pair<Key*, double*> room_for(std::size_t count, bool weighted, Growth growth = {}) {
    const bool was_weighted = is_weighted();
    if (size_ + count > block_.capacity || sizeof(Key) != block_.key_bytes || (weighted && !block_.has_weights)) {
      std::size_t room = std::max({size_ + count, 2 * size_, growth.soon});
      if (size_ + count <= growth.at_most) room = std::min(room, growth.at_most);
      grow({.capacity = room, .key_bytes = sizeof(Key), .has_weights = weighted || was_weighted});
    }
    if (weighted && !was_weighted) std::fill_n(block_.weights(), size_, 1.0);
    if (was_weighted && !weighted) std::fill_n(block_.weights() + size_, count, 1.0);
    is_weighted_ = weighted || was_weighted;
    return {reinterpret_cast<Key*>(block_.keys()) + size_, weighted ? block_.weights() + size_ : nullptr};
  }

  /// Takes in the room that was last asked for, which the caller fills.
  void keep(std::size_t count) { size_ += count; }

  void clear() { size_ = 0; }

  /// Also gives back the memory.
  void release() {
    clear();
    replace_block({.key_bytes = block_.key_bytes});
  }

  /// Returns `use(run)` for a copy of the keys, which may be sorted while the buffer stays as it was.
  template <class Use>
  auto with_copy(Buffer<std::uint64_t, Host>& scratch, const Use& use) const {
    Host::copy(scratch.ensure(size_), block_.keys(), size_ * key_bytes());
    return detail::visit_key(key_bytes() == sizeof(std::uint64_t), [&]<class Key>(Key) {
      return use(
          RawRun<Key>{{reinterpret_cast<Key*>(scratch.data()), size_}, is_weighted() ? block_.weights() : nullptr});
    });
  }

 private:
  void grow(Block grown) {
    if (grown.capacity != 0) grown.data = static_cast<std::byte*>(memory_->allocate(grown.bytes()));
    Host::copy(grown.keys(), block_.keys(), size_ * grown.key_bytes);
    if (is_weighted()) Host::copy(grown.weights(), block_.weights(), size_ * sizeof(double));
    replace_block(grown);
  }

  void replace_block(Block block) {
    if (block_.data != nullptr && !block_.is_borrowed) memory_->deallocate(block_.data, block_.bytes());
    block_ = block;
  }

  std::pmr::memory_resource* memory_;
  Block block_;
  std::size_t size_ = 0;
  bool is_weighted_ = false;
};

}  // namespace quantbin::host
