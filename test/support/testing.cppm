module;
#include <cstdint>
#include <memory_resource>
#include <span>
#include <string>
#include <vector>

#include "support/oracle.hpp"

/// Helpers that need the library's own types.
export module quantbin.testing;

import quantbin;

export namespace testing {

using Bins = std::vector<std::uint32_t>;
inline constexpr std::uint32_t M = quantbin::missing_bin;

/// `Host()`, or `Cuda` on a non-blocking stream of its own.
template <class P>
P make_policy() {
  if constexpr (P::space == quantbin::MemorySpace::host) {
    return P();
  } else {
    return P::with_own_stream();
  }
}

/// A copy of the values in the policy's memory.
template <class T, class P>
quantbin::Buffer<T, P> place(const P& policy, const std::vector<T>& values) {
  return quantbin::Buffer<T, P>(policy, std::span<const T>(values));
}

/// Marks a batch over `place`d arrays as being where they are.
template <class P, class B>
auto resident(const P& policy, const B& batch) {
  if constexpr (P::space == quantbin::MemorySpace::host) {
    return batch;
  } else {
    return quantbin::on_device(batch, policy.stream());
  }
}

/// Every cell's bin, row-major.
Bins bins_of(const quantbin::EllpackView& on_host);

template <class P>
Bins bins_of(const quantbin::Ellpack<P>& page) {
  return bins_of(page.to(quantbin::Host()).view());
}

oracle::Value value_of(quantbin::Scalar scalar);
std::vector<oracle::Value> cuts_of(const quantbin::Cuts& cuts, std::uint64_t feature);

/// A row-major table as the oracle reads it.
struct Truth {
  std::vector<oracle::Value> cells;
  std::size_t cols;
  std::vector<double> weights{};

  template <class T>
  Truth(const std::vector<T>& values, std::size_t its_cols, std::vector<double> its_weights = {})
      : cells(values.begin(), values.end()), cols(its_cols), weights(std::move(its_weights)) {}

  [[nodiscard]] std::vector<oracle::Value> column(std::size_t col) const;

  /// What a plain search of these numeric cuts gives, row-major.
  [[nodiscard]] Bins bins(const quantbin::Cuts& cuts) const;

  /// Empty if the cuts keep the contract: the right count of bins, none empty, the true minimum and maximum,
  /// representatives in their bins, and true error <= certified error <= `max_error` bins. Otherwise the first breach.
  [[nodiscard]] std::string breach(const quantbin::Cuts& cuts, double max_error = 0.125) const;

  /// Empty if the cuts are exactly the rule's, with a certified error of 0.
  [[nodiscard]] std::string departure_from_rule(const quantbin::Cuts& cuts) const;
};

/// Counts the bytes in use, and throws `std::bad_alloc` once `allocations_left` runs out.
class CountingMemory final : public std::pmr::memory_resource {
 public:
  std::size_t in_use = 0;
  std::size_t peak = 0;
  std::size_t allocations_left = ~std::size_t{0};

 private:
  void* do_allocate(std::size_t bytes, std::size_t alignment) override;
  void do_deallocate(void* data, std::size_t bytes, std::size_t alignment) override;
  [[nodiscard]] bool do_is_equal(const memory_resource& other) const noexcept override { return this == &other; }
};

}  // namespace testing
