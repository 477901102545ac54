#pragma once

#include <atomic>
#include <quantbin/algebra/fingerprint.hpp>
#include <quantbin/api/operations.hpp>
#include <vector>

namespace quantbin::host {

/// Collects one batch's part of a table's fingerprint from the threads that read its cells. Some columns of a dense or
/// columnar batch may be read twice, so it knows which are still wanted.
class BatchFingerprint {
 public:
  /// Wants nothing.
  BatchFingerprint() = default;

  BatchFingerprint(detail::FingerprintTarget target, const BatchView& batch) : target_(target) {
    if (target.sum == nullptr || batch.layout == BatchLayout::sparse) return;
    factors_.resize(batch.cols);
    for (std::uint64_t col = 0; col < batch.cols; ++col) factors_[col] = detail::column_hash(col);
  }

  [[nodiscard]] bool is_wanted() const { return target_.sum != nullptr; }
  [[nodiscard]] std::uint64_t first_row() const { return target_.first_row; }

  /// The column's hash, or 0 if it is not wanted.
  [[nodiscard]] std::uint64_t factor(std::uint64_t col) const { return factors_.empty() ? 0 : factors_[col]; }

  void add(std::uint64_t sum) const {
    if (sum != 0) std::atomic_ref(*target_.sum).fetch_add(sum, std::memory_order_relaxed);
  }

  /// Notes that all the cells of a column have been added.
  void finish(std::uint64_t col) {
    if (!factors_.empty()) factors_[col] = 0;
  }

  /// For a batch that is made of the listed columns of this one.
  [[nodiscard]] BatchFingerprint select(std::span<const std::uint32_t> columns) const {
    BatchFingerprint some;
    for (const std::uint32_t col : columns) {
      some.factors_.push_back(factor(col));
      if (factor(col) != 0) some.target_ = target_;
    }
    return some;
  }

 private:
  detail::FingerprintTarget target_;
  std::vector<std::uint64_t> factors_;
};

}  // namespace quantbin::host
