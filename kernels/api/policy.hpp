#pragma once

#include <concepts>
#include <cstddef>
#include <limits>
#include <quantbin/api/error.hpp>
#include <quantbin/api/portable.hpp>
#include <span>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

namespace quantbin {

/// The only door to a device: memory, copy and wait. A policy is a cheap handle, and its work is
/// ordered. `copy` takes host or policy memory on either side; host memory may be read or written
/// until `wait` returns.
template <class P>
concept DevicePolicy = std::copyable<P> && requires(const P& policy, void* to, const void* from, std::size_t bytes) {
  { P::space } -> std::convertible_to<MemorySpace>;
  { policy.allocate(bytes) } -> std::same_as<void*>;
  { policy.deallocate(to, bytes) } noexcept;
  policy.copy(to, from, bytes);
  policy.zero(to, bytes);
  policy.wait();
};

/// Move-only, uninitialised elements in a policy's memory.
template <class T, class Policy>
  requires std::is_trivially_copyable_v<T>
class Buffer {
 public:
  explicit Buffer(Policy policy, std::size_t size = 0) : policy_(std::move(policy)), size_(size) {
    if (size > std::numeric_limits<std::ptrdiff_t>::max() / sizeof(T)) {
      throw LimitError("cannot address " + std::to_string(size) + " elements");
    }
    if (size != 0) data_ = static_cast<T*>(policy_.allocate(bytes()));
  }

  /// Copies `values`, from host or policy memory, and waits for the copy.
  Buffer(Policy policy, std::span<const T> values) : Buffer(std::move(policy), values.size()) {
    policy_.copy(data_, values.data(), bytes());
    policy_.wait();
  }

  Buffer(Buffer&& other) noexcept
      : policy_(other.policy_),  // NOLINT(performance-move-constructor-init): the source stays usable.
        data_(std::exchange(other.data_, nullptr)),
        size_(std::exchange(other.size_, 0)) {}

  Buffer& operator=(Buffer&& other) noexcept {
    Buffer taken(std::move(other));
    std::swap(policy_, taken.policy_);
    std::swap(data_, taken.data_);
    std::swap(size_, taken.size_);
    return *this;
  }

  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;

  ~Buffer() {
    if (data_ != nullptr) policy_.deallocate(data_, bytes());
  }

  [[nodiscard]] T* data() { return data_; }
  [[nodiscard]] const T* data() const { return data_; }
  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] std::size_t bytes() const { return size_ * sizeof(T); }
  [[nodiscard]] std::span<T> span() { return {data_, size_}; }
  [[nodiscard]] std::span<const T> span() const { return {data_, size_}; }
  [[nodiscard]] const Policy& policy() const { return policy_; }

  /// Makes room for at least `size` elements. Growing discards the contents.
  T* ensure(std::size_t size) {
    if (size > size_) {
      *this = Buffer(policy_);
      *this = Buffer(policy_, size);
    }
    return data_;
  }

  /// Waits, and returns a copy in host memory.
  [[nodiscard]] std::vector<T> to_vector() const {
    std::vector<T> values(size_);
    policy_.copy(values.data(), data_, bytes());
    policy_.wait();
    return values;
  }

 private:
  Policy policy_;
  T* data_ = nullptr;
  std::size_t size_;
};

}  // namespace quantbin
