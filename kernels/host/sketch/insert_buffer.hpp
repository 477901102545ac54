#pragma once

#include <algorithm>
#include <memory_resource>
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

  template <class Key>
  [[nodiscard]] std::span<const Key> keys() const {
    return {reinterpret_cast<const Key*>(bytes_.data()), size_};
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
    if (weighted || !weights_.empty()) weights_.resize(size_ + count, 1.0);
    if ((size_ + count) * sizeof(Key) > bytes_.size()) {
      std::size_t room = std::max({size_ + count, 2 * size_, growth.soon});
      if (size_ + count <= growth.at_most) room = std::min(room, growth.at_most);
      auto* grown = static_cast<std::byte*>(memory()->allocate(room * sizeof(Key)));
      Host::copy(grown, bytes_.data(), size_ * sizeof(Key));
      replace_bytes({grown, room * sizeof(Key)});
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

  /// Sorts a copy, so the buffer is as it was.
  const Summary& summarize(Summarizer& summarizer, Buffer<std::uint64_t, Host>& scratch, detail::FeatureRule rule,
                           double allowance) const {
    Host::copy(scratch.ensure(size_), bytes_.data(), size_ * key_bytes_);
    const double* weights = is_weighted() ? weights_.data() : nullptr;
    return *detail::visit_key(key_bytes_ == sizeof(std::uint64_t), [&]<class Key>(Key) {
      return &summarizer.summarize(RawRun<Key>{{reinterpret_cast<Key*>(scratch.data()), size_}, weights}, rule,
                                   allowance);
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
